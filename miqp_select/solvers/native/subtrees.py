"""Open subtrees, and a bounded amount of search on them as a pure function."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.clock import clock
from miqp_select.problem import Problem
from miqp_select.problem.core import Scorer
from miqp_select.search import node as layout
from miqp_select.search.descent import descend
from miqp_select.search.pool import Pool, Scores
from miqp_select.search.scratch import Scratch
from miqp_select.search.space import IN, Ranking
from miqp_select.search.tree import Tree

LEAF_COST = 1.0  # tests raise it, to make small problems exercise the bounds
KEPT_LINES = slice(layout.TILT, layout.LINES)
_STACK_BYTES, _KEPT_BYTES = 48 * 2**20, 8 * 2**20
_SWEEPS_AT_ROOT, _SWEEPS_TO_RESUME = 60, 1


class Subtree(NamedTuple):
    """All that is needed to take up the search below a node."""

    state: Ints  # by term
    multipliers: Floats  # by column: the tilt, then the loss's own
    bounds: Floats  # by size; infinite for a size that is closed or is another subtree's
    rates: Floats | None = None  # Node.multipliers, which are only a head start
    memory: Floats | None = None  # Node.memory, likewise, for a loss that keeps it

    @classmethod
    def root(cls, problem: Problem, bounds: Floats) -> "Subtree":
        multipliers = np.zeros((1 + layout.OWN_ROWS, len(problem.owners) + 1))
        return cls(np.zeros(problem.n_terms, np.int64), multipliers, bounds.copy())

    def depth(self) -> int:
        """How many terms it includes. The fewer they are, the larger it tends to be."""
        return int(np.count_nonzero(self.state == IN))


class Instance(NamedTuple):
    """The part of a Problem that a worker needs."""

    scorer: Scorer
    ranking: Ranking

    @classmethod
    def of(cls, problem: Problem) -> "Instance":
        return cls(problem.scorer, problem.ranking)


class Report(NamedTuple):
    open: list[Subtree]
    found: Scores  # the subsets that joined the pool
    cutoff: Floats  # what that made of its cutoffs
    nodes: int
    work: float
    seconds: float
    halted: bool  # at the last open subtree, which has few free columns


def explore(
    instance: Instance,
    subtrees: list[Subtree],
    pool: Pool,
    budget: float,
    few: int = 0,
    pieces: int = 0,
) -> Report:
    """Search the subtrees, last first, until about `budget` processor cycles are spent.

    With `few`, it only splits the problem for another solver: it screens no leaves, and halts at
    the first node that its bound leaves open with at most that many free columns.

    With `pieces`, the second half of the budget goes on splitting the shallowest subtree, at most
    that many times, so that other workers can take up the parts.
    """
    (scorer, ranking), subtrees = instance, list(subtrees)
    loss, width = scorer.loss, int(scorer.loss.space.starts[-1])
    own, stack = pool.with_fits(width + 1), _allocate(instance, budget)
    scratch = Scratch.of(loss.space, scorer.rules.costs.shape[1])
    parts = *scorer.parts(searching=True), ranking, own, scratch
    descent = budget / 2 if pieces else float(budget)
    tree = Tree(*parts, float(loss.rows), 1e12 if few else LEAF_COST, descent, int(few))
    tally, began = scratch.tally[0], clock()
    while subtrees and tally["work"] <= budget and not tally["halted"]:
        if tally["work"] > descent:
            if (pieces := pieces - 1) < 0:
                break
            # With room for two nodes, the search stops at its first branching.
            tree, stack = tree._replace(budget=2 * descent), layout.Node._make(a[:2] for a in stack)
            subtrees.sort(key=Subtree.depth, reverse=True)
        state, multipliers, bounds, rates, memory = subtrees.pop()
        stack.info[0], stack.multipliers[0] = 0, 0.0 if rates is None else rates
        if loss.keeps_memory:
            stack.memory[0] = 0.0 if memory is None else memory
        stack.index[0, layout.STATE, : len(state)] = state
        stack.lines[0, KEPT_LINES, :width], stack.bounds[0] = multipliers, bounds
        is_root = not (multipliers[0].any() or state.any())
        stack.info["sweeps"][0] = _SWEEPS_AT_ROOT if is_root else _SWEEPS_TO_RESUME
        subtrees += [
            _subtree(stack, level, len(state), width, loss.keeps_memory)
            for level in range(descend(tree, stack))
        ]
        if loss.keeps_memory:  # the subtrees that will wait longest start afresh
            older = slice(-max(_KEPT_BYTES // stack.memory[0].nbytes, 2))
            subtrees[older] = [subtree._replace(memory=None) for subtree in subtrees[older]]
    spent = int(tally["nodes"]), float(tally["work"]), clock() - began, bool(tally["halted"])
    return Report(subtrees, own.since(pool), own.cutoff, *spent)


def _allocate(instance: Instance, budget: float) -> layout.Node:
    (loss, rules, bounds, _), ranking = instance
    width, (rows, length) = int(loss.space.starts[-1]), loss.memory
    tracked = 0 if bounds is None else loss.basis.rank + 1
    multipliers = max(width, len(rules.budgets)) * (bounds is not None or len(rules.budgets) > 0)
    floats = (width + 16) * (width + len(loss.space.data) + tracked + 64) + rows * length
    depth = min(_STACK_BYTES // (8 * floats), ranking.max_terms + 4)
    if loss.keeps_memory:  # a full stack then loses nothing but a little time
        depth = min(depth, _KEPT_BYTES // (8 * rows * length))
    depth = max(depth, 3)
    depth = int(min(depth, 3 + budget / (50 * floats)))  # clearing it takes time too
    return layout.allocate(loss.space, len(ranking.scale), depth, tracked, multipliers, loss.memory)


def _subtree(stack: layout.Node, level: int, terms: int, width: int, keeps: bool) -> Subtree:
    info, index = stack.info[level], stack.index[level]
    slots, sizes = slice(info["width"]), slice(info["low"], info["high"] + 1)
    multipliers, bounds = (
        np.zeros((1 + layout.OWN_ROWS, width)),
        np.full(stack.bounds.shape[1], np.inf),
    )
    multipliers[:, index[layout.COLUMN, slots]] = stack.lines[level, KEPT_LINES, slots]
    bounds[sizes] = stack.bounds[level, sizes]
    state = index[layout.STATE, :terms].copy()
    memory = stack.memory[level].copy() if keeps else None
    return Subtree(state, multipliers, bounds, stack.multipliers[level].copy(), memory)
