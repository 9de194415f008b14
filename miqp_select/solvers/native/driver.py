"""Deals open subtrees out to workers, and gathers their subsets and bounds.

The driver owns the best subsets and the open subtrees. A subtree counts as open until its report
arrives, so stopping, losing a worker and writing a checkpoint all leave the bound valid.
"""

import bisect
import itertools
import os
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np

from miqp_select.solvers.native import checkpoint
from miqp_select.solvers.native.scouting import Scout
from miqp_select.solvers.native.subtrees import Instance, Report, Subtree, explore
from miqp_select.solvers.run import Run
from miqp_select.solvers.warm_start import WarmStart
from miqp_select.workers import open_executor, worker_count

# Budgets are in rough processor cycles. Early ones are small, so that a better subset is soon
# polished and shared; later ones are a tenth of a second or so.
_FIRST_BUDGET = 8e7
_FULL_BUDGET = 4e8
_LASSO_AFTER = 3e9  # importing scikit-learn takes longer than most searches
_SCOUT_AFTER, _SCOUT_SHARE = 1.0, 0.06  # seconds, and its share of the driver's time after them
_TIE_BUDGET = 2e9  # for choosing among ties, once the proof is complete
_CHECKPOINT_SECONDS = 5.0
_REVIEW_SECONDS = 0.2  # at most, between reviews
# A worker's task is sized in seconds. Those on a cluster are longer, since the trip takes a while.
_LOCAL_SECONDS, _REMOTE_SECONDS = 0.1, 0.5
_SECONDS_EACH = 0.004  # at least, for each task under way, or the driver could not supply them all
_MOST_SECONDS = 1.0  # which is also how long an abandoned task may go on
_BATCH = 32  # subtrees in a task, at most
_PIECES = 16  # into which a task splits what it leaves, when workers are short of subtrees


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
        self.scout, self.scouted = Scout(run, self.instance), 0.0
        self.work = self.tie_work = self.saved_at = self.polished_at = 0.0
        self.goes_on, self.pace = True, _FULL_BUDGET / _LOCAL_SECONDS  # a worker's work in a second
        self.least_budget = min(run.problem.loss.least_budget, _FULL_BUDGET)
        path = run.settings.search.checkpoint
        if path is not None and os.path.exists(path):
            self.waiting = checkpoint.resume(path, run)
        if path is not None:  # so that a path that cannot be written fails now
            checkpoint.write(path, run, self.waiting)
        tiny = run.problem.n_terms <= run.problem.loss.quick_below
        if not tiny or run.settings.search.start is not None:
            self.starts.stepwise()

    def work_alone(self) -> None:
        """Most searches end before workers would be worth starting."""
        settings = self.run.settings
        while self.goes_on:
            batch, self.waiting = self.waiting, []
            budget = min(max(_FIRST_BUDGET, self.least_budget, 2 * self.work), _FULL_BUDGET)
            report = explore(self.instance, batch, self.run.pool, budget)
            self.waiting = report.open
            self.absorb(report)
            self.review()
            if self.goes_on and (settings.search.client is not None or worker_count(settings) > 1):
                return

    def work_together(self) -> None:
        """Here `waiting` is kept in order of depth."""
        run, review_at = self.run, 0.0
        self.waiting.sort(key=Subtree.depth)
        with open_executor(run.settings) as executor:
            explorer = executor.bind(explore, self.instance)
            while self.goes_on:
                pool = run.pool.with_fits(0)
                while self.waiting and len(self.running) < executor.count:
                    batch, budget, pieces = self.deal(executor.count)
                    self.running[executor.submit(explorer, batch, pool, budget, 0, pieces)] = batch
                # A review reads every open subtree, so it comes when the workers have their tasks,
                # and has a small share of the time.
                if (began := run.seconds) >= review_at or run.must_stop or not self.running:
                    self.review()
                    review_at = run.seconds + min(20 * (run.seconds - began), _REVIEW_SECONDS)
                if self.goes_on:
                    self.collect()

    def collect(self) -> None:
        for task in wait(self.running, _REVIEW_SECONDS, FIRST_COMPLETED).done:
            self.absorb(report := task.result())
            for subtree in report.open:
                bisect.insort(self.waiting, subtree, key=Subtree.depth)
            del self.running[task]
            if report.open and report.seconds > 0:  # it spent its whole budget
                self.pace += (report.work / report.seconds - self.pace) / 8

    def deal(self, workers: int) -> tuple[list[Subtree], float, int]:
        """A worker's subtrees, its budget, and into how many pieces it splits what is left."""
        least = self.pace * min(_SECONDS_EACH * (len(self.running) + 1), _MOST_SECONDS)
        least = max(least, self.least_budget)
        if len(self.waiting) < 2 * workers:
            # A short turn on the shallowest subtree splits it, so that no worker runs dry.
            return [self.waiting.pop(0)], least, min(_PIECES, 2 * workers)
        # Otherwise a share of the deepest, which keeps the number of open ones small.
        share = slice(-1, -1 - _BATCH * workers, -workers)
        batch = self.waiting[share][::-1]
        del self.waiting[share]
        # At the end, workers wait for the last task. So none is long beside the search so far.
        full = _LOCAL_SECONDS if self.run.settings.search.client is None else _REMOTE_SECONDS
        return batch, max(least, min(self.work / (8 * workers), self.pace * full)), 0

    def absorb(self, report: Report) -> None:
        self.run.accept(report.found)
        self.run.nodes += report.nodes
        self.work += report.work

    def open_subtrees(self) -> list[Subtree]:
        return [*self.waiting, *itertools.chain.from_iterable(self.running.values())]

    def review(self) -> None:
        """Update the bound, decide whether to go on, and give the heuristics their turn."""
        run, subtrees = self.run, self.open_subtrees()
        self.update_bounds(subtrees)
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
        # A poor incumbent costs most early on, so after the first few turns this share falls.
        share = (0.02 + 0.04 / (1 + run.seconds)) * (self.work > _FULL_BUDGET)
        self.starts.improve(min(share * (run.seconds - self.polished_at), 0.1))
        self.polished_at = run.seconds
        self.let_scout(subtrees)
        if run.seconds > self.saved_at + _CHECKPOINT_SECONDS:
            self.save()

    def update_bounds(self, subtrees: list[Subtree]) -> None:
        closed = np.full(len(self.run.bounds), np.inf)
        lowest = np.min([closed, *(subtree.bounds for subtree in subtrees)], axis=0)
        self.run.bounds = np.maximum(lowest, self.scout.bounds)

    def let_scout(self, subtrees: list[Subtree]) -> None:
        run, budget = self.run, max(_FULL_BUDGET / 8, self.least_budget)
        if self.scouted < _SCOUT_SHARE * (run.seconds - _SCOUT_AFTER) and not run.must_stop:
            began = run.seconds
            if report := self.scout.advance(subtrees, budget):
                run.accept(report.found)
                run.nodes += report.nodes
                self.update_bounds(subtrees)
            self.scouted += run.seconds - began

    def save(self) -> None:
        run, self.saved_at = self.run, self.run.seconds
        if run.settings.search.checkpoint is not None:
            subtrees = [
                subtree._replace(bounds=np.maximum(subtree.bounds, self.scout.bounds))
                for subtree in self.open_subtrees()
            ]
            try:
                checkpoint.write(run.settings.search.checkpoint, run, subtrees)
                run.notes.clear()
            except OSError as error:  # the search is worth more than its checkpoint
                run.notes[:] = [f"The checkpoint is out of date: {error}."]
