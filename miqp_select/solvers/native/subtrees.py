"""Open subtrees, and a bounded amount of search on them as a pure function."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.kernels import node as layout
from miqp_select.kernels.leaves import MAX_LEAF_TERMS
from miqp_select.kernels.pool import Pool
from miqp_select.kernels.scoring import Bench
from miqp_select.kernels.search import search
from miqp_select.kernels.space import Folds, Ranking, Space
from miqp_select.kernels.tree import Tree
from miqp_select.kernels.validation_bound import SAFE_MULTIPLIER
from miqp_select.problem import Problem

LEAF_COST = 1.0  # tests raise it, to make small problems exercise the bounds
_STACK_BYTES = 48 * 2**20
_SWEEPS_AT_ROOT, _SWEEPS_TO_PROBE = 60, 10


class Subtree(NamedTuple):
    """All that is needed to take up the search below a node."""

    state: Ints  # by term
    multipliers: Floats  # by column: the tilt, and those of the normal equations
    bounds: Floats  # by size; infinite for a size that is closed or is another subtree's

    @classmethod
    def root(cls, problem: Problem) -> "Subtree":
        multipliers = np.zeros((2, problem.space.starts[-1]))
        multipliers[1] = SAFE_MULTIPLIER
        bounds = np.full(len(problem.ranking.scale), problem.least_loss)
        return cls(np.zeros(problem.n_terms, np.int64), multipliers, bounds)


class Instance(NamedTuple):
    """The part of a Problem that a worker needs."""

    space: Space
    folds: Folds | None
    ranking: Ranking
    rows: float

    @classmethod
    def of(cls, problem: Problem) -> "Instance":
        return cls(problem.space, problem.folds, problem.ranking, float(problem.loss_rows))


class Report(NamedTuple):
    open: list[Subtree]
    pool: Pool
    nodes: int
    work: float


def explore(
    instance: Instance, subtrees: list[Subtree], pool: Pool, budget: float, descend: bool = True
) -> Report:
    """Search the subtrees, last first, until about `budget` processor cycles are spent.

    Without `descend`, it bounds the last subtree's top node alone, and leaves its two children.
    """
    space, folds, ranking, rows = instance
    width, pool, subtrees = int(space.starts[-1]), pool.copy(), list(subtrees)
    fits = _STACK_BYTES // (8 * (width + 16) * (width + len(space.data) + 64))
    depth = max(min(fits, ranking.max_terms + 4), 3) if descend else 2
    stack, scratch = layout.allocate(space, len(ranking.scale), depth)
    suspects = np.zeros((width + 64, MAX_LEAF_TERMS), np.int64)
    bench = Bench.for_problem(space, folds)
    tree = Tree(space, ranking, pool, scratch, bench, suspects, rows, LEAF_COST)
    validation = True if len(space.data) > space.fit_rows else None
    lines, tally = [layout.TILT, layout.MULTIPLIER], scratch.tally[0]
    while subtrees and tally["work"] <= budget:
        state, multipliers, bounds = subtrees.pop()
        stack.index[0, layout.STATE, : len(state)] = state
        stack.lines[0, lines, :width], stack.bounds[0] = multipliers, bounds
        is_root = not (multipliers[0].any() or state.any())
        stack.info["sweeps"][0] = _SWEEPS_AT_ROOT if is_root else 1 if descend else _SWEEPS_TO_PROBE
        for level in range(search(tree, validation, folds, stack, budget)):
            info, index = stack.info[level], stack.index[level]
            multipliers, bounds = np.zeros((2, width)), np.full(len(bounds), np.inf)
            slots, sizes = slice(info["width"]), slice(info["low"], info["high"] + 1)
            multipliers[:, index[layout.COLUMN, slots]] = stack.lines[level, lines, slots]
            bounds[sizes] = stack.bounds[level, sizes]
            subtrees.append(Subtree(index[layout.STATE, : len(state)].copy(), multipliers, bounds))
        if not descend:
            break
    return Report(subtrees, pool, int(tally["nodes"]), float(tally["work"]))
