"""A second, quicker search that only narrows the gap.

A depth-first search leaves its largest subtrees till last, so its bound hardly moves until it ends.
The scout searches a copy of all the open subtrees, but prunes whatever is within some gap of the
best subset. When it ends, no subset that it did not offer is below its cutoffs, and it starts again
with a smaller gap. It also ranges more widely, so it often finds the best subset first.
"""

import numpy as np

from miqp_select.search.pool import Pool, insert_all
from miqp_select.solvers.native.subtrees import Instance, Report, Subtree, explore
from miqp_select.solvers.run import Run

_NARROWING = 0.7  # each gap, as a share of the last


class Scout:
    def __init__(self, run: Run, instance: Instance) -> None:
        self.run, self.instance = run, instance
        self.waiting: list[Subtree] = []
        self.bounds = np.full(len(run.bounds), -np.inf)  # as Run.bounds

    def advance(self, subtrees: list[Subtree], budget: float) -> Report | None:
        """Go on with the search under way, or start one on the open `subtrees`, if that helps."""
        run = self.run
        if not self.waiting:
            gap = _NARROWING * run.progress().gap
            if run.n_best > 1 or gap <= run.problem.ranking.gap + run.tolerance:
                return None
            self.instance = self.instance._replace(ranking=run.problem.ranking._replace(gap=gap))
            self.waiting = sorted(subtrees, key=Subtree.depth)
        pool = Pool.empty(self.instance.ranking, run.problem.n_terms, 1)
        insert_all(pool, self.instance.ranking, run.pool.kept())
        report = explore(self.instance, self.waiting, pool, budget)
        self.waiting = report.open
        if not self.waiting:
            self.bounds = np.maximum(self.bounds, report.cutoff)
        return report
