"""The solver's part: show that no subset in one subproblem beats the cutoff of its size.

A solver's subsets are only suggestions: each is refitted from the data, and then cut off. So the
model stays a relaxation of the subsets not yet fitted, and every round removes at least one.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.search.pool import insert_all
from miqp_select.search.space import FREE, IN
from miqp_select.solvers.mip.master import LEVEL, PRECISION, Answer, Master, Watch
from miqp_select.solvers.mip.region import Untrusted, ceiling, find_region
from miqp_select.solvers.mip.splitting import holds
from miqp_select.solvers.native.subtrees import Subtree
from miqp_select.solvers.run import Run

_ROUND_EFFORT = 30  # for setting out, in nodes of a small model
_SMALL = 30  # columns, from which the cost of a node grows with their cube


class Solver(Protocol):
    def solve(self, watch: Watch) -> Answer:
        """From the start that the master's binaries hold, if any."""


# From a master with no objective yet, a tilt and any start's fit, both by scaled column.
MakeSolver = Callable[[Master, Floats, Floats | None], Solver]


class Attempt:
    """Any thread can `work` on it, while another reads `subsets`, `nodes` and `subtree`."""

    def __init__(
        self, run: Run, subtree: Subtree, met: list[Mask], make: MakeSolver, most_effort: float
    ) -> None:
        """`met` are subsets that have been fitted, and so can be cut off from the outset."""
        self.run, self.problem, self.pool = run, run.problem, run.pool.with_fits(0)
        self.subtree, self.met, self.make, self.most_effort = subtree, met, make, most_effort
        self.subsets: list[Mask] = []  # the bounds in `subtree` hold for all but these
        self.nodes, self.effort, self.rounds = 0, float(_ROUND_EFFORT), 0
        self.closed = self.abandoned = False
        self.cause: Untrusted | None = None

    @property
    def failed(self) -> bool:
        """Otherwise it is closed, or a better subset has made a tighter model possible."""
        return not self.closed and (self.cause is not None or self.effort > self.most_effort)

    def work(self) -> None:
        try:
            self.closed = self._close()
        except Untrusted as cause:
            self.cause = cause

    def _close(self) -> bool:
        problem, pool, (state, multipliers, bounds) = self.problem, self.pool, self.subtree[:3]
        # Twice the ceiling, so that a subset which reaches it is not taken for a tie.
        cutoffs = np.minimum(pool.cutoff, 2 * ceiling(problem, state))
        cutoffs[bounds >= pool.cutoff] = -np.inf
        region = None
        if FREE in state:
            if (region := find_region(problem, state, multipliers[1, 1:], cutoffs.max())) is None:
                return True
            state = region.state
        if region is None or FREE not in state:
            self.subsets.append(state == IN)
            return True
        master, rows = Master(problem, region, cutoffs), pool.rows[np.isfinite(pool.keys)]
        rows = rows[holds(problem, pool, rows, [self.subtree._replace(state=state)])[0]]
        kept, start, fit = list(pool.scores.subsets[rows]), None, None
        if kept:
            fit = problem.evaluate(kept[0][None]).fits[0, 1:-1]
            # A subset can be the solver's start only if it is the one that sets the cutoffs.
            start = kept.pop() if self.run.n_best == 1 and not problem.ranking.gap else None
        for subset in (*kept, *self.met):
            if start is None or (subset != start).any():
                master.forbid(subset)
        return self._solve(master, self.make(master, multipliers[0, 1:], fit), start)

    def _solve(self, master: Master, solver: Solver, start: Mask | None) -> bool:
        before, forbidden = self.pool.cutoff.copy(), set[bytes]()
        node_effort = 1 + (len(master.x) / _SMALL) ** 3

        def watch(answer: Answer) -> bool:
            self.subsets += answer.subsets[len(self.subsets) - count :]
            self.nodes = nodes + answer.nodes
            self.effort = (self.nodes + self.rounds * _ROUND_EFFORT) * node_effort
            # The big-Ms hold only below the cutoffs, so the bound says nothing above them.
            reached = (master.cutoffs + min(answer.bound, 0.0) - PRECISION) * master.level / LEVEL
            bounds = self.subtree.bounds.copy()
            bounds[master.sizes] = np.maximum(bounds[master.sizes], reached)
            self.subtree = self.subtree._replace(bounds=bounds)
            return self.abandoned or self.run.must_stop or self.effort > self.most_effort

        while True:
            count, nodes, self.rounds = len(self.subsets), self.nodes, self.rounds + 1
            master.start_from(start)
            answer = solver.solve(watch)
            if start is not None and answer.bound > PRECISION:
                raise Untrusted("it exceeded the loss of a subset that is known to be feasible")
            if watch(answer) or answer.bound >= -PRECISION:
                return answer.bound >= -PRECISION
            # The start stays for the next round, unless it is what keeps the bound down.
            found = {subset.tobytes(): subset for subset in answer.subsets}
            if start is not None and len(found) > 1:
                found.pop(start.tobytes(), None)
            elif start is not None and start.tobytes() in found:
                start = None
            if not found.keys() - forbidden:
                raise Untrusted("the solver ended with neither a proof nor a new subset")
            forbidden |= found.keys()
            scores = self.problem.evaluate(np.array(list(found.values())))
            insert_all(self.pool, self.problem.ranking, scores)
            if (self.pool.cutoff < before).any():
                return False
            for subset in found.values():
                master.forbid(subset)
