"""The native bound's part: split subproblems until HiGHS can take them, or the bound closes them.

HiGHS cannot retune the tilt as it branches, so it is quick only with a few free columns. Branching
as the native search does would seldom leave so few: the bound closes most subtrees while they are
still wide. So a promising subproblem is *narrowed* around its best known subset: the terms that are
least in doubt are settled first, and those that are most in doubt are left to HiGHS.
"""

from dataclasses import fields

import numpy as np

from miqp_select.arrays import Ints, Mask
from miqp_select.heuristics.neighbours import Neighbours
from miqp_select.problem import Problem
from miqp_select.problem.restrictions import Constraints
from miqp_select.search.descent import node_work
from miqp_select.search.pool import Pool, insert_all
from miqp_select.search.space import FREE, IN, OUT
from miqp_select.solvers.mip.linear_rows import WithRows
from miqp_select.solvers.native.subtrees import Instance, Subtree, explore

# These affect only speed, and who does the work.
_TURN_BUDGET = 3e8  # rough processor cycles
_PROBE_NODES = 30  # in which the bound must rule out a term's other choice, to settle it
_DOUBT = 8.0  # in noise variances: a choice that may be within this of the cutoff is in doubt
_SPARE_PLACES = 1000


class _Blind(Exception):
    """The kernels lowered their cutoffs for subsets that added rows spoil."""


class Turn:
    """A bounded amount of splitting. It shares nothing, so any thread can `work` on it.

    Once it has, the given subtrees have become those in `open`, `narrowing`, `small` and `blind`.
    """

    def __init__(
        self, problem: Problem, pool: Pool, subtrees: list[Subtree], few: int, narrows: bool
    ) -> None:
        """HiGHS is to get subproblems with at most `few` free columns."""
        self.problem, self.given, self.few, self.narrows = problem, subtrees, few, narrows
        self.before, self.pool = pool.with_fits(0), pool.with_fits(len(problem.owners) + 2)
        self.open: list[Subtree] = []
        self.narrowing: list[Subtree] = []
        self.small: list[Subtree] = []
        self.blind: list[Subtree] = []  # the bound is no help with these, so HiGHS gets them whole
        self.closed, self.nodes, self.cycles = 0, 0, 0.0

    def work(self) -> None:
        try:
            if self.narrows:
                self._narrow(*self.given)
            else:
                self.open, halted = self._explore(self.given, _TURN_BUDGET, self.few)
                self.small = [self.open.pop()] if halted else []
        except _Blind:
            improved = (self.pool.cutoff < self.before.cutoff).any()
            self.open, self.blind = (self.given, []) if improved else ([], self.given)

    def _narrow(self, subtree: Subtree) -> None:
        left, halted = self._explore([subtree], _TURN_BUDGET, len(self.problem.owners), eased=True)
        self.open += left
        if not halted:
            return
        subtree, budget = self.open.pop(), self.cycles + _TURN_BUDGET
        if self._columns(subtree) <= self.few:
            self.small = [subtree]
            return
        centre, order = _doubts(self.problem, self.pool, subtree)
        for term in order[subtree.state[order] == FREE]:
            columns, usual = self._columns(subtree), IN if centre[term] else OUT
            if columns <= self.few or self.cycles > budget:
                break
            probe = _PROBE_NODES * node_work(columns + 10)
            if self._explore([decided(subtree, term, -usual)], min(probe, _TURN_BUDGET), 1)[0]:
                # Even that is too much in doubt, so branch once as the native search would.
                for part in self._explore([subtree], _TURN_BUDGET, columns - 1, eased=True)[0]:
                    agrees = (part.state * np.where(centre, IN, OUT) >= 0).all()
                    (self.narrowing if agrees else self.open).append(part)
                return
            subtree = decided(subtree, term, usual)
        self.narrowing = [subtree]

    def _columns(self, subtree: Subtree) -> int:
        return int(self.problem.field.widths @ (subtree.state == FREE))

    def _explore(
        self, subtrees: list[Subtree], budget: float, few: int, eased: bool = False
    ) -> tuple[list[Subtree], bool]:
        """What is left open, and whether the last of that has few free columns.

        Higher cutoffs only close less, so with `eased` ones the terms in doubt stay free. Added
        rows only remove subsets and raise losses, so the kernels' bound holds under them. But what
        the kernels decide after lowering their cutoffs is valid only if ours turn out as low.
        """
        problem, pool, instance = self.problem, self.pool, Instance.of(self.problem)
        if eased:
            subtrees = [with_sizes(subtree, subtree.bounds < pool.cutoff) for subtree in subtrees]
            pool = pool._replace(cutoff=pool.cutoff * (1 + _DOUBT / problem.loss.rows))
        if isinstance(problem, WithRows):
            pool, instance = _with_spare_places(pool), instance._replace(scorer=problem.relaxed)
        report = explore(instance, subtrees, pool, budget, few)
        found = report.found
        if isinstance(problem, WithRows):
            found = problem.evaluate(found.subsets)
        insert_all(self.pool, problem.ranking, found)
        if (report.cutoff < self.pool.cutoff).any() and isinstance(problem, WithRows):
            raise _Blind
        # Each node is closed, or split in two, or is where the search halted.
        self.closed += (report.nodes - report.halted + len(subtrees) - len(report.open)) // 2
        self.nodes, self.cycles = self.nodes + report.nodes, self.cycles + report.work
        return report.open, report.halted


def decided(subtree: Subtree, term: int, decision: int) -> Subtree:
    state = subtree.state.copy()
    state[term] = decision
    return subtree._replace(state=state)


def with_sizes(subtree: Subtree, sizes: Mask) -> Subtree:
    return subtree._replace(bounds=np.where(sizes, subtree.bounds, np.inf))


def holds(problem: Problem, pool: Pool, rows: Ints, subtrees: list[Subtree]) -> Mask:
    """By subtree, then by those rows of the pool's scores: whether it has that subset open."""
    subsets, states = pool.scores.subsets[rows], np.array([s.state for s in subtrees], float)
    sizes = subsets.sum(axis=1) if problem.ranking.counts_terms else pool.scores.ranks[rows]
    agree = states @ np.where(subsets, IN, OUT).T == np.abs(states).sum(axis=1, keepdims=True)
    return agree & (np.array([subtree.bounds for subtree in subtrees]) < pool.cutoff)[:, sizes]


def holds_best(problem: Problem, pool: Pool, subtrees: list[Subtree]) -> Mask:
    """By subtree, then by list that has a best subset."""
    return holds(problem, pool, pool.rows[np.isfinite(pool.keys[:, 0]), 0], subtrees)


def _doubts(problem: Problem, pool: Pool, subtree: Subtree) -> tuple[Mask, Ints]:
    """A good subset of the subtree, and the terms from the least in doubt to the most.

    Doubt is by the best addition, removal or swap that the term takes part in. This is only a
    guide, so it ignores the constraints on coefficients, which would make it slow.
    """
    free, leaders = subtree.state == FREE, np.flatnonzero(np.isfinite(pool.keys[:, 0]))
    held = holds_best(problem, pool, [subtree])[0]
    wanted = problem.ranking.lists[(subtree.bounds < pool.cutoff).argmax()]
    centre = pool.best(leaders[held.argmax()] if held.any() else wanted)
    centre, key = np.where(free, centre, subtree.state == IN), -np.inf if held.any() else np.inf
    parts = {field.name: getattr(problem, field.name) for field in fields(Problem)}
    parts |= {"constraints": Constraints(), "scorer": problem.scorer._replace(bounds=None)}
    neighbours = Neighbours(Problem(**parts))
    while True:
        moves = neighbours.moves(centre, swaps=True)
        keys = np.where(np.outer(np.append(True, free[centre]), free), moves.keys, np.inf)
        if problem.is_path:  # only a move towards the wanted size may change it
            keys[0, np.where(centre, centre.sum() <= wanted, centre.sum() >= wanted)] = np.inf
        row, term = np.unravel_index(keys.argmin(), keys.shape)
        if not keys[row, term] < key:
            break
        centre, key = moves.take(int(row), int(term)), keys[row, term]
    nearest = keys.min(axis=0)
    nearest[centre] = np.minimum(nearest[centre], keys[1:].min(axis=1))
    return centre, np.argsort(-nearest, kind="stable")


def _with_spare_places(pool: Pool) -> Pool:
    """The last place many times over, so that the first subsets to join lower no cutoff."""
    keys, last = np.repeat(pool.keys[:, -1:], _SPARE_PLACES, axis=1), pool.rows[:, -1]
    scores = pool.scores.take(np.repeat(last, _SPARE_PLACES))
    return Pool(keys, np.arange(keys.size).reshape(keys.shape), pool.cutoff, scores)
