"""The sums from independent chains, whose disagreement gives the standard errors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from miqp_select.arrays import Floats, Mask
from miqp_select.evaluation.averaging.chains import Chain, Guide, advance
from miqp_select.evaluation.averaging.weighing import (
    TERMS,
    Draws,
    Weighing,
    add_model,
    cost_of_score,
    fitness,
    no_sums,
)
from miqp_select.heuristics.local_search import polish
from miqp_select.heuristics.neighbours import Neighbours
from miqp_select.problem import Problem

_CHAINS = 16
_ROUND = 2e8  # nanoseconds for all the chains, as in `cost_of_score`
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 64
_LEAST_VISITS = 8  # by each chain, for a standard error
_RESTARTS, _POLISHING = 24, 2e9
_MOST_MODES = 12
_DEEPEST = 12.0  # a local optimum with a log weight this far below the best is not worth a jump

# Runs a function of each number below a count on other threads, showing a line of progress.
Spread = Callable[[Callable[[int], Any], int, str], list[Any]]


def estimated_sums(
    problem: Problem, weighing: Weighing, known: Mask, seed: int, max_se: float, spread: Spread
) -> tuple[Floats, Floats, list[Draws]]:
    """The sums, each importance's standard error, and the chains' draws. `known` are good models,
    the best first."""
    random = np.random.default_rng(seed)
    [modes] = spread(lambda _: _modes(problem, weighing, known, random), 1, "finding modes")
    first, second = np.triu_indices(len(modes), 1)
    guide = Guide.of(problem, known[0], np.vstack([modes[first] ^ modes[second], _needs(problem)]))
    chains = [
        Chain.at(problem, modes[i % len(modes)], Draws.of(problem, _CHAINS)) for i in range(_CHAINS)
    ]
    columns = known[0, problem.owners].sum()
    cost = cost_of_score(problem, columns) + guide.cost(columns)
    turns = int(np.clip(_ROUND / _CHAINS / cost, 16, 128))
    rounds: list[Floats] = []
    sums, errors = np.zeros((_CHAINS, *no_sums(problem).shape)), np.full(problem.n_terms, 0.5)
    tuning = -(-100 // turns)  # rounds
    while not weighing.stop[0]:
        seeds = random.integers(2**32, size=_CHAINS).tolist()
        rounds.append(np.zeros_like(sums))

        def run(i: int, seeds: Sequence[int] = seeds, turns: int = turns) -> None:
            early = len(rounds) <= tuning
            advance(problem, weighing, guide, chains[i], turns, seeds[i], early, rounds[-1][i])

        spread(run, _CHAINS, f"sampling models: standard error {errors.max():.4f}")
        if len(rounds) == _MOST_ROUNDS:  # so that neither memory nor the time to add them grows
            rounds[:] = [a + b for a, b in zip(rounds[::2], rounds[1::2], strict=True)]
            turns *= 2
        # The chains' start is left out, and more of it the longer they have needed.
        dropped = min(max(tuning, len(rounds) // 10), len(rounds) // 2)
        kept = np.array(rounds[dropped:])
        sums, errors = kept.sum(axis=0), _standard_errors(kept[:, :, TERMS], problem)
        if len(rounds) >= tuning + max(tuning, _LEAST_ROUNDS) and errors.max() <= max_se:
            break
    total = sums.sum(axis=0)
    if not total[TERMS, -1]:
        add_model(total, known[0], problem.evaluate(known[:1]).fits[0], 1.0)
    return total, errors, [chain.draws for chain in chains]


def _standard_errors(counts: Floats, problem: Problem) -> Floats:
    """From the counts by round and chain. Whole chains show slow mixing, but so few may agree by
    luck, so the rounds set a floor. A share is never surer than one visit in all that were made."""
    total, errors = counts.sum(axis=(0, 1)), np.full(problem.n_terms, 0.5)
    if counts[..., -1].sum(axis=0).min() >= _LEAST_VISITS:
        surprises = counts[..., :-2] - counts[..., -1:] * total[:-2] / total[-1]
        by_chain = (surprises.sum(axis=0) ** 2).sum(axis=0) * _CHAINS / (_CHAINS - 1)
        variances = np.maximum(by_chain, (surprises**2).sum(axis=(0, 1))) + 1
        errors = np.sqrt(variances[: problem.n_terms]) / total[-1]
    return np.where(problem.forced | problem.schema.ruled_out, 0.0, errors)


def _modes(problem: Problem, weighing: Weighing, known: Mask, random: np.random.Generator) -> Mask:
    """The best local optima: near the known models, and from far away. Terms that are useful only
    together are found from large models, and rivals of the best model's terms without those."""
    neighbours = Neighbours(problem, lambda: bool(weighing.stop[0]), guided=True)
    allowed, best, count = ~problem.schema.ruled_out, known[0], problem.n_terms
    share = min(0.8, min(weighing.max_terms, problem.rank, 60) / count)
    drawn = (random.random((_RESTARTS, count)) < share) & allowed
    drawn[::2] &= ~best | (random.random(drawn[::2].shape) < 0.5)
    starts = np.vstack([known, drawn | problem.forced])
    if problem.has_groups or problem.constraints.on_coefficients or not problem.loss.prices_moves:
        moves = 10 * count * (1 + best.sum())  # that polishing one start may have to fit
        affordable = int(_POLISHING / moves / cost_of_score(problem, best.sum())) + 1
        starts = random.permutation(starts)[:affordable]
    found = np.unique([best, *(polish(neighbours, start, np.inf)[0] for start in starts)], axis=0)
    losses, ranks = problem.score(found)
    weights = np.array([fitness(weighing, loss) for loss in losses]) + weighing.prior[ranks]
    weights[found.sum(axis=1) > weighing.max_terms] = -np.inf
    order = np.argsort(-weights, kind="stable")[:_MOST_MODES]
    return found[order[weights[order] > -_DEEPEST]]


def _needs(problem: Problem) -> Mask:
    """Each term that needs others, with all of those."""
    count = problem.n_terms
    pairs = [
        (*given, *one_of) for given, one_of in problem.clauses if len(given) == len(one_of) == 1
    ]
    tails, heads = np.array(pairs, np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), (tails, heads)), (count, count)).tocsr()
    sets = np.zeros((len(set(tails)), count), bool)
    for members, term in zip(sets, np.unique(tails), strict=True):
        members[breadth_first_order(graph, term, return_predecessors=False)] = True
    return sets & ~problem.forced
