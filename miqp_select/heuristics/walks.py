"""The textbook walks among subsets: forward, backward, stepwise and sequential replacement.

Each yields where it starts and then every subset that it moves to.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import fdtrc

from miqp_select.arrays import Floats, Mask
from miqp_select.errors import InputError
from miqp_select.heuristics.local_search import descend, greedy
from miqp_select.heuristics.neighbours import Neighbours
from miqp_select.options import Settings
from miqp_select.problem import Problem

Stop = Callable[[], bool]


def keys_of(problem: Problem, subsets: Mask) -> Floats:
    return problem.keys(*problem.score(subsets), subsets.sum(axis=1))


def uncapped(problem: Problem, settings: Settings) -> Problem:
    return problem.ranked_by(problem.objective, settings.but(k=None))


def fullest(problem: Problem, stop: Stop) -> Mask:
    """Every term, less those that earlier ones make redundant or that a rule keeps out."""
    if problem.rank + problem.schema.intercept >= problem.criteria.n:
        raise InputError(
            f"The model with every term fits all {problem.criteria.n:g} rows exactly. Use a "
            "method that starts from the empty model, or exclude some terms."
        )
    subset, count = np.ones(problem.n_terms, bool), -1
    if np.isfinite(problem.score(subset[None])[0][0]):
        return subset
    subset = problem.forced
    while count < (count := int(subset.sum())):
        for term in np.flatnonzero(~subset):
            subset[term] = True
            subset[term] = not stop() and np.isfinite(problem.score(subset[None])[0][0])
    return subset


def by_objective(
    problem: Problem, settings: Settings, stop: Stop, *, from_full: bool, both_ways: bool
) -> Iterator[Mask]:
    """Move while the objective improves. From the full model, first drop terms down to the cap."""
    subset = fullest(problem, stop) if from_full else problem.forced
    yield subset
    if (surplus := int(subset.sum()) - problem.ranking.max_terms) > 0:
        drops = greedy(Neighbours(uncapped(problem, settings), stop), subset, adding=False)
        for _, (subset, _) in zip(range(surplus), drops, strict=False):
            yield subset
    neighbours, key = Neighbours(problem, stop), keys_of(problem, subset[None])[0]
    if both_ways:
        steps = descend(neighbours, subset, key, swap=False)
    else:
        steps = greedy(neighbours, subset, adding=not from_full)
    for moved, new_key in steps:
        if new_key >= key:
            return
        key = new_key
        yield moved


def by_replacement(problem: Problem, stop: Stop) -> Iterator[Mask]:
    """Add a term and swap until no swap helps, for as long as that improves the objective."""
    neighbours, subset = Neighbours(problem, stop), problem.forced
    key = keys_of(problem, subset[None])[0]
    yield subset
    while added := next(greedy(neighbours, subset, adding=True), None):
        steps = [added, *descend(neighbours, *added, resize=False)]
        if steps[-1][1] >= key:
            return
        subset, key = steps[-1]
        yield from (moved for moved, _ in steps)


def by_p_values(
    problem: Problem,
    settings: Settings,
    stop: Stop,
    *,
    from_full: bool,
    enter: float | None,
    remove: float | None,
) -> Iterator[tuple[Mask, float]]:
    """Each round adds the term with the least p-value below `enter`, then drops those above
    `remove` or beyond the cap. With each subset comes the p-value of the F test that led to it.

    A term between the two thresholds would enter and leave for ever, so the walk ends once a
    round brings it back to where it has been.
    """
    neighbours, cap = Neighbours(uncapped(problem, settings), stop), problem.ranking.max_terms
    subset = fullest(problem, stop) if from_full else problem.forced
    yield subset, np.nan
    seen: set[bytes] = set()
    while len(subset) and subset.tobytes() not in seen and not stop():
        seen.add(subset.tobytes())
        if enter is not None and subset.sum() < cap:
            moved, p_value = _tested_move(neighbours, subset, adding=True)
            if p_value < enter:
                yield (subset := moved), p_value
        while remove is not None and not stop():
            moved, p_value = _tested_move(neighbours, subset, adding=False)
            if not p_value > (remove if subset.sum() <= cap else -1):
                break
            yield (subset := moved), p_value


def _tested_move(neighbours: Neighbours, subset: Mask, adding: bool) -> tuple[Mask, float]:
    """The most significant addition or the least significant removal. NaN if there is none."""
    problem, moves = neighbours.problem, neighbours.moves(subset)
    [loss], [rank] = problem.score(subset[None])
    losses = np.maximum(moves.losses[0], problem.ranking.floor)
    loss, ranks = max(loss, problem.ranking.floor), moves.ranks[0]
    tested = np.abs(ranks - rank)
    spare = problem.criteria.n - problem.schema.intercept - np.maximum(ranks, rank)
    terms = np.flatnonzero((subset != adding) & np.isfinite(losses) & (spare > 0))
    if not len(terms):
        return subset, np.nan
    with np.errstate(all="ignore"):
        ratio = np.abs(losses - loss) / tested / (np.minimum(losses, loss) / spare)
    p_values = np.nan_to_num(fdtrc(tested, spare, ratio), nan=1.0)[terms]
    # Small p-values underflow to a tie, which the loss breaks.
    best = np.lexsort((losses[terms], p_values if adding else -p_values))[0]
    return moves.take(0, terms[best]), float(p_values[best])
