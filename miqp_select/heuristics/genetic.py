"""A genetic algorithm over the inclusion vector."""

from collections.abc import Iterator

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.heuristics.walks import keys_of
from miqp_select.problem import Problem


def evolve(problem: Problem, population: int, patience: int, seed: int) -> Iterator[Mask]:
    """The best subset of each generation, until `patience` in a row bring nothing better.

    Parents win tournaments of two. A child takes each term from either parent, then mutates by a
    flip and a swap at random. The best distinct subsets among parents and children survive.
    """
    random, shape = np.random.default_rng(seed), (population, problem.n_terms)
    known: dict[bytes, float] = {}

    def survivors(subsets: Mask) -> tuple[Mask, Floats]:
        distinct = {subset.tobytes(): subset for subset in subsets}
        if new := [name for name in distinct if name not in known]:
            found = keys_of(problem, np.array([distinct[name] for name in new]))
            known.update(zip(new, found, strict=True))
        names = sorted(distinct, key=known.__getitem__)[:population]
        return np.array([distinct[n] for n in names]), np.array([known[n] for n in names])

    first = random.random(shape) < random.uniform(0, 0.5, (population, 1))
    parents, keys = survivors(np.vstack([problem.forced, _repaired(problem, first, random)]))
    best, idle = keys[0], 0
    yield parents[0]
    while idle < patience and problem.n_terms:
        # The parents are in order, so the lower of two places wins.
        mothers, fathers = parents[random.integers(len(parents), size=(2, 2, population)).min(0)]
        children = _mutated(np.where(random.random(shape) < 0.5, mothers, fathers), random)
        parents, keys = survivors(np.vstack([parents, _repaired(problem, children, random)]))
        best, idle = keys[0], 0 if keys[0] < best else idle + 1
        yield parents[0]


def _mutated(subsets: Mask, random: np.random.Generator) -> Mask:
    rows = np.flatnonzero(random.random(len(subsets)) < 0.5)
    order = random.random((len(rows), subsets.shape[1])) + subsets[rows]
    subsets[rows, order.argmax(axis=1)], subsets[rows, order.argmin(axis=1)] = False, True
    return subsets ^ (random.random(subsets.shape) < 1 / subsets.shape[1])


def _repaired(problem: Problem, subsets: Mask, random: np.random.Generator) -> Mask:
    """Add what the chosen terms need, cut down to the size cap, and drop what breaks a rule.

    Whatever is still not eligible has an infinite key, and dies out.
    """
    rules, forced = [rule for rule in problem.clauses if rule.given], problem.forced

    def broken(given: tuple[int, ...], one_of: tuple[int, ...]) -> Mask | np.bool_:
        return subsets[:, given].all(axis=1) & ~subsets[:, one_of].any(axis=1)

    subsets = (subsets | forced) & ~problem.schema.ruled_out
    for given, one_of in reversed(rules):
        if one_of:
            subsets[broken(given, one_of), one_of[random.integers(len(one_of))]] = True
    places = (-random.random(subsets.shape) - subsets - forced).argsort(axis=1).argsort(axis=1)
    subsets &= places < problem.ranking.max_terms
    for given, one_of in rules:
        subsets[broken(given, one_of), given[random.integers(len(given))]] = False
    return subsets
