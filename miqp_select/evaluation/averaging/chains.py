"""Markov chains that visit each model in proportion to its weight.

Every move is accepted or refused on the loss's own `score`, so eligibility and weights are those
of the search. What makes it quick is the proposal: hundreds of steps on a sweep tableau, which
prices each in a few operations. Those steps are reversible for the tableau's own weights, so the
move is right once the error in those weights is put into the acceptance ratio. Where the tableau
is no guide, as on dependent columns, plain proposals still reach every model.

Between groups of good models that no small step connects, a chain has two more ways: hotter copies
of itself, which weigh the fit less, and jumps by the difference of two local optima.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.evaluation.averaging.weighing import Draws, Weighing, add_model, fitness, offer
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import entry, kernel, small
from miqp_select.numerics.dense import copy
from miqp_select.numerics.reference import refer
from miqp_select.problem import Problem
from miqp_select.search.box import Box
from miqp_select.search.fitting import Bench
from miqp_select.search.pool import Scores, count
from miqp_select.search.rules import Rules, obeys
from miqp_select.search.seam import score
from miqp_select.search.space import Space
from miqp_select.search.tableau import Tableau, flip

_HEATS = (1.0, 0.75, 0.5, 0.3)  # the power of the fit in each copy's weights
_SELDOM = 16  # the hot copies move once in this many turns
_PARTNERS = 4
_LONGEST = 10  # steps for each term, in one proposal
_LEAST_PIVOT = 1e-8  # the tableau has lost too many digits below this
_LEAST_LOSS = 1e-9


class Guide(NamedTuple):
    """What all chains share. It depends on no chain's state, so proposals are symmetric."""

    gram: Floats
    starts: Ints
    partners: Ints  # by term: those most correlated with it
    jumps: Mask  # sets of terms to flip together
    unit: float  # the loss for each unit of the tableau's

    @classmethod
    def of(cls, problem: Problem, best: Mask, jumps: Mask) -> "Guide":
        rows, starts = problem.loss.local_rows(best)[0], problem.loss.space.starts
        gram = rows.T @ rows
        lengths = np.sqrt(gram.diagonal()) + 1e-300
        alike = np.abs(gram) / lengths / lengths[:, None]
        for axis in (0, 1):
            alike = np.maximum.reduceat(alike, starts[:-1], axis)
        np.fill_diagonal(alike, -1)
        partners = np.argsort(-alike, axis=1, kind="stable")[:, :_PARTNERS].copy()
        unit = 1.0 if problem.loss.prices_moves else _unit_of(problem, rows, best)
        return cls(simd.stacked(gram), starts, partners, jumps, unit)

    def cost(self, columns: int) -> float:
        """Of a proposal from a model of that many columns, as in `cost_of_score`."""
        width = len(self.gram)
        return 50 * _LONGEST * width + (columns + width) * width**2 / 4


def _unit_of(problem: Problem, rows: Floats, best: Mask) -> float:
    """The loss for each unit of the rows' sum of squares, as a few changes to `best` show it."""
    some = np.linspace(0, problem.n_terms - 1, min(problem.n_terms, 15)).astype(int)
    subsets = np.vstack([best, best ^ np.eye(problem.n_terms, dtype=bool)[some]])
    squares = np.zeros(len(subsets))
    for i, subset in enumerate(subsets):
        y, X = rows[:, 0], rows[:, 1:][:, subset[problem.owners]]
        squares[i] = ((y - X @ np.linalg.lstsq(X, y, rcond=None)[0]) ** 2).sum()
    losses = problem.score(subsets)[0]
    with np.errstate(all="ignore"):
        ratios = (losses - losses[0]) / (squares - squares[0])
    ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
    return float(np.median(ratios)) if len(ratios) else 1.0


class Chain(NamedTuple):
    copies: Scores  # by heat
    steps: Floats  # by heat: how many steps on the tableau make a proposal
    draws: Draws

    @classmethod
    def at(cls, problem: Problem, subset: Mask, draws: Draws) -> "Chain":
        return cls(
            problem.evaluate(np.tile(subset, (len(_HEATS), 1))), np.full(len(_HEATS), 8.0), draws
        )


class _Room(NamedTuple):
    tableau: Tableau  # its subset is over columns
    trial: Mask


def advance(
    problem: Problem,
    weighing: Weighing,
    guide: Guide,
    chain: Chain,
    turns: int,
    seed: int,
    tuning: bool,
    sums: Floats,
) -> None:
    """Add a model to the sums at each turn. While `tuning`, they are not yet a fair sample.

    It seeds its thread's generator in Numba, so it is not for a thread that users' code runs on.
    """
    width = len(guide.gram)
    tableau = Tableau(simd.zeros(width, width), np.zeros(width - 1, bool), simd.zeros(2, width))
    room, parts = _Room(tableau, np.zeros(problem.n_terms, bool)), problem.scorer.parts(False)
    _advance(*parts, weighing, guide, chain, room, turns, seed, tuning, sums)


@entry
def _advance(
    loss: Any,
    space: Space,
    rules: Rules,
    box: Box | None,
    bench: Bench,
    weighing: Weighing,
    guide: Guide,
    chain: Chain,
    room: _Room,
    turns: int,
    seed: int,
    tuning: bool,
    sums: Floats,
) -> None:
    np.random.seed(seed)  # noqa: NPY002
    (subsets, losses, ranks, fits), steps, trial = chain.copies, chain.steps, room.trial
    own, own_rules, own_bench = refer(weighing), refer(rules), refer(bench)
    for turn in range(turns):
        everything = turn % _SELDOM == 0
        for move in range(2 * len(_HEATS) if everything else 1 + (steps[0] < len(trial))):
            if weighing.stop[0]:
                return
            level, guided = move // 2, move % 2 == 0
            heat, odds, moved = _HEATS[level], 0.0, False
            for term in range(len(trial)):
                trial[term] = subsets[level, term]
            if guided:
                odds = _wander(
                    refer(guide), own, own_rules, own_bench, refer(room), heat, steps[level]
                )
            else:
                _leap(refer(guide), trial)
            for term in range(len(trial)):
                moved |= trial[term] != subsets[level, term]
            accepted = odds > -np.inf
            if moved and accepted and count(trial) <= weighing.max_terms:
                value, rank = score(
                    refer(loss), refer(space), own_rules, refer(box), trial, own_bench
                )
                odds += heat * (fitness(own, value) - fitness(own, losses[level]))
                accepted = _accepts(odds + weighing.prior[rank] - weighing.prior[ranks[level]])
                if accepted:
                    losses[level], ranks[level] = value, rank
                    for term in range(len(trial)):
                        subsets[level, term] = trial[term]
                    for j in range(len(bench.fit)):
                        fits[level, j] = bench.fit[j]
            if tuning and guided:
                longest = min(_LONGEST * len(trial), 4000)
                steps[level] = min(max(steps[level] * (1.2 if accepted else 0.8), 2), longest)
        for hot in range(len(_HEATS) - 1 if everything else 0, 0, -1):
            gain = fitness(own, losses[hot]) - fitness(own, losses[hot - 1])
            if _accepts((_HEATS[hot - 1] - _HEATS[hot]) * gain):
                _exchange(refer(chain.copies), hot - 1, hot)
        add_model(sums, subsets[0], fits[0], 1.0)
        offer(refer(chain.draws), fits[0], 1e-9 if tuning else 1.0)


@small
def _uniform() -> float:
    return np.random.random()  # noqa: NPY002


@small
def _below(limit: int) -> int:
    return int(_uniform() * limit)


@small
def _accepts(log_odds: float) -> bool:
    return log_odds >= 0 or (log_odds > -40 and _uniform() < math.exp(log_odds))


@kernel
def _exchange(copies: Scores, a: int, b: int) -> None:
    subsets, losses, ranks, fits = copies.subsets, copies.losses, copies.ranks, copies.fits
    losses[a], losses[b], ranks[a], ranks[b] = losses[b], losses[a], ranks[b], ranks[a]
    for term in range(subsets.shape[1]):
        subsets[a, term], subsets[b, term] = subsets[b, term], subsets[a, term]
    for j in range(fits.shape[1]):
        fits[a, j], fits[b, j] = fits[b, j], fits[a, j]


@kernel
def _pick(guide: Guide, trial: Mask, size: int) -> tuple[int, int]:
    """A term to flip, and another or -1: its partner, or any one that it can swap with."""
    first, kind = _below(len(trial)), _uniform()
    if kind < 0.7:
        return first, -1
    if kind < 0.93:
        second = guide.partners[first, _below(guide.partners.shape[1])]
        return first, -1 if second == first else second
    if size == 0 or size == len(trial):
        return -1, -1
    second = _below(len(trial))
    while trial[second] == trial[first]:
        second = _below(len(trial))
    return first, second


@kernel
def _leap(guide: Guide, trial: Mask) -> None:
    """A proposal that needs no tableau."""
    if len(guide.jumps) and _uniform() < 0.4:
        jump = guide.jumps[_below(len(guide.jumps))]
        for term in range(len(trial)):
            trial[term] ^= jump[term]
        return
    while True:
        for term in _pick(guide, trial, count(trial)):
            if term >= 0:
                trial[term] = not trial[term]
        if _uniform() < 0.8:
            return


@kernel
def _wander(
    guide: Guide,
    weighing: Weighing,
    rules: Rules,
    bench: Bench,
    room: _Room,
    heat: float,
    steps: float,
) -> float:
    """Move room.trial by Metropolis steps on the tableau. Returns the log of its first weight
    there over its last, or -inf if either end is too near to singular, in any order of terms."""
    tableau, trial, starts, prior = room.tableau, room.trial, guide.starts, weighing.prior
    copy(tableau.matrix, guide.gram, len(guide.gram), len(guide.gram), False)
    for column in range(len(tableau.subset)):
        tableau.subset[column] = False
    for term in range(len(trial)):
        if trial[term] and not _toggle(tableau, starts, term):
            return -np.inf
    if not _is_regular(tableau):
        return -np.inf
    size, width = count(trial), count(tableau.subset)
    value = max(tableau.matrix[0, 0], _LEAST_LOSS) * guide.unit
    first = now = heat * fitness(weighing, value) + prior[width]
    if first == -np.inf:
        return first
    for _ in range(int(steps)):
        a, b = _pick(guide, trial, size)
        # Dropping comes first, and a step back takes the same two terms in the opposite order.
        if b >= 0 and (trial[b] if trial[a] != trial[b] else (a < b) == trial[a]):
            a, b = b, a
        new_size, new_width = size, width
        for term in (a, b):
            if term >= 0:
                sign = 1 - 2 * trial[term]
                new_size += sign
                new_width += sign * (starts[term + 1] - starts[term])
        if a < 0 or new_size > weighing.max_terms:
            continue
        value = max(_price(tableau, starts, a, b), _LEAST_LOSS) * guide.unit
        new = heat * fitness(weighing, value) + prior[new_width]
        if _accepts(new - now):
            _flip_both(trial, a, b)
            if not obeys(rules, trial, bench.paid):
                _flip_both(trial, a, b)
                continue
            if not (_toggle(tableau, starts, a) and (b < 0 or _toggle(tableau, starts, b))):
                return -np.inf
            size, width, now = new_size, new_width, new
    return first - now if _is_regular(tableau) else -np.inf


@small
def _flip_both(trial: Mask, a: int, b: int) -> None:
    trial[a] = not trial[a]
    if b >= 0:
        trial[b] = not trial[b]


@small
def _is_sound(pivot: float) -> bool:
    """A column's diagonal is its residual sum of squares while out, and the inverse while in."""
    return _LEAST_PIVOT < pivot < 1 / _LEAST_PIVOT


@kernel
def _is_regular(tableau: Tableau) -> bool:
    regular = True
    for column in range(len(tableau.subset)):
        regular &= not tableau.subset[column] or _is_sound(tableau.matrix[column + 1, column + 1])
    return regular


@kernel
def _toggle(tableau: Tableau, starts: Ints, term: int) -> bool:
    """Flip a term's columns. False, with nothing changed, if a pivot is not sound."""
    first, last, step = starts[term], starts[term + 1] - 1, 1
    if tableau.subset[first - 1]:
        first, last, step = last, first, -1
    for column in range(first, last + step, step):
        if not _is_sound(tableau.matrix[column, column]):
            for done in range(column - step, first - step, -step):
                flip(tableau, done - 1)
            return False
        flip(tableau, column - 1)
    return True


@kernel
def _price(tableau: Tableau, starts: Ints, a: int, b: int) -> float:
    """The loss after flipping term a and then any term b, or infinity."""
    matrix, i, j = tableau.matrix, starts[a], starts[b]
    if starts[a + 1] > i + 1 or (b >= 0 and starts[b + 1] > j + 1):
        if not _toggle(tableau, starts, a):
            return np.inf
        value = matrix[0, 0] if b < 0 else np.inf
        if b >= 0 and _toggle(tableau, starts, b):
            value = matrix[0, 0]
            _toggle(tableau, starts, b)
        _toggle(tableau, starts, a)
        return value
    if not _is_sound(matrix[i, i]):
        return np.inf
    over = 1 / matrix[i, i]
    value = matrix[0, 0] - matrix[0, i] * matrix[i, 0] * over
    if b < 0:
        return value
    pivot = matrix[j, j] - matrix[j, i] * matrix[i, j] * over
    along = matrix[0, j] - matrix[0, i] * matrix[i, j] * over
    down = matrix[j, 0] - matrix[j, i] * matrix[i, 0] * over
    return value - along * down / pivot if _is_sound(pivot) else np.inf
