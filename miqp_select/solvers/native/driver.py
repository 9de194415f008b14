"""Deals open subtrees out to workers, and gathers their subsets and bounds.

The driver owns the best subsets and the open subtrees. A subtree counts as open until its report
arrives, so stopping, losing a worker and writing a checkpoint all leave the bound valid.
"""

import itertools
import os
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np

from miqp_select.search.space import IN
from miqp_select.solvers.native import checkpoint
from miqp_select.solvers.native.subtrees import Instance, Report, Subtree, explore
from miqp_select.solvers.run import Run
from miqp_select.solvers.warm_start import WarmStart
from miqp_select.workers import open_executor, worker_count

# Budgets are in rough processor cycles. Early ones are small, so that a better subset is soon
# polished and shared; later ones are a tenth of a second or so.
_FIRST_BUDGET = 1e7
_FULL_BUDGET = 4e8
_LASSO_AFTER = 3e9  # importing scikit-learn takes longer than most searches
_TIE_BUDGET = 2e9  # for choosing among ties, once the proof is complete
_CHECKPOINT_SECONDS = 5.0
_BATCH = 64


def solve(run: Run) -> None:
    driver = _Driver(run)
    driver.work_alone()
    if driver.goes_on:
        driver.work_together()
    # Not after an exception, which may have come while a subtree was changing hands.
    driver.save()


class _Driver:
    def __init__(self, run: Run) -> None:
        self.run, self.instance, self.starts = run, Instance.of(run.problem), WarmStart(run)
        self.waiting = [Subtree.root(run.problem, run.bounds)]
        self.running: dict[Future[Report], list[Subtree]] = {}
        self.work = self.tie_work = self.saved_at = self.polished_at = 0.0
        self.goes_on = True
        path = run.settings.search.checkpoint
        if path is not None and os.path.exists(path):
            self.waiting = checkpoint.resume(path, run)
        if path is not None:  # so that a path that cannot be written fails now
            checkpoint.write(path, run, self.waiting)
        tiny = run.problem.n_terms <= run.problem.loss.quick_below
        if not tiny or run.settings.search.start is not None:
            self.starts.stepwise()

    @property
    def budget(self) -> float:
        return min(max(_FIRST_BUDGET, 2 * self.work), _FULL_BUDGET)

    def work_alone(self) -> None:
        """Most searches end before workers would be worth starting."""
        settings = self.run.settings
        while self.goes_on:
            batch, self.waiting = self.waiting, []
            self.absorb(explore(self.instance, batch, self.run.pool, self.budget))
            self.review()
            if self.goes_on and (settings.search.client is not None or worker_count(settings) > 1):
                return

    def work_together(self) -> None:
        settings = self.run.settings
        with open_executor(settings) as executor:
            while self.goes_on:
                # On a cluster, a second task for each worker hides the trip to the scheduler.
                workers = executor.count * (1 if settings.search.client is None else 2)
                while self.waiting and len(self.running) < workers:
                    batch, budget = self.deal(workers)
                    pool = self.run.pool.with_fits(0)
                    task = executor.submit(explore, self.instance, batch, pool, budget)
                    self.running[task] = batch
                for task in wait(self.running, 0.2, FIRST_COMPLETED).done:
                    self.absorb(task.result())
                    del self.running[task]
                self.review()

    def deal(self, workers: int) -> tuple[list[Subtree], float]:
        """A worker's subtrees and budget."""
        if len(self.waiting) < 2 * workers:
            # A short turn on the shallowest subtree splits it, so that no worker runs dry.
            depths = [np.count_nonzero(subtree.state == IN) for subtree in self.waiting]
            return [self.waiting.pop(int(np.argmin(depths)))], self.budget / 20
        # Otherwise a share of the newest, which keeps the number of open ones small.
        share = slice(-1, -1 - _BATCH * workers, -workers)
        batch = self.waiting[share][::-1]
        del self.waiting[share]
        return batch, self.budget

    def absorb(self, report: Report) -> None:
        self.run.accept(report.found)
        self.waiting += report.open
        self.run.nodes += report.nodes
        self.work += report.work

    def open_subtrees(self) -> list[Subtree]:
        return [*self.waiting, *itertools.chain.from_iterable(self.running.values())]

    def review(self) -> None:
        """Update the bound, decide whether to go on, and give the heuristics their turn."""
        run, subtrees = self.run, self.open_subtrees()
        closed = np.full(len(run.bounds), np.inf)
        run.bounds = np.min([closed, *(subtree.bounds for subtree in subtrees)], axis=0)
        self.goes_on = bool(subtrees) and not run.should_stop()
        if self.goes_on and run.is_proven():
            self.tie_work = self.tie_work or self.work
            self.goes_on = self.work < self.tie_work + _TIE_BUDGET
        if not self.goes_on:
            return
        if not run.starts:
            self.starts.stepwise()
        if self.work > _LASSO_AFTER and "lasso" not in run.starts and run.seconds_left > 1:
            self.starts.lasso()
        # A poor incumbent costs most early on, so the heuristics' share of the time falls.
        share = 0.02 + 0.1 / (1 + run.seconds)
        self.starts.improve(min(share * (run.seconds - self.polished_at), 0.1))
        self.polished_at = run.seconds
        if run.seconds > self.saved_at + _CHECKPOINT_SECONDS:
            self.save()

    def save(self) -> None:
        run, self.saved_at = self.run, self.run.seconds
        if run.settings.search.checkpoint is not None:
            try:
                checkpoint.write(run.settings.search.checkpoint, run, self.open_subtrees())
                run.notes.clear()
            except OSError as error:  # the search is worth more than its checkpoint
                run.notes[:] = [f"The checkpoint is out of date: {error}."]
