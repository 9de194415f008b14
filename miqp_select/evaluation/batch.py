"""Many searches as one job: one time limit, one progress line and one Ctrl-C."""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any, TypeVar

from miqp_select.errors import NotProvenWarning
from miqp_select.kernels.compiling import clock
from miqp_select.options import Options, Progress, refuse
from miqp_select.progress import StatusLine
from miqp_select.result import Status
from miqp_select.workers import one_blas_thread, open_executor, worker_count

Item = TypeVar("Item")
Found = TypeVar("Found")


class _Watch:
    """The callback of every search in a batch. It travels to a cluster's workers too."""

    def __init__(self, client: Any) -> None:
        self.latest: Progress | None = None
        if client is None:
            self.stop: Any = threading.Event()
        else:
            from distributed import Event

            self.stop = Event(client=client)

    def __call__(self, state: Progress) -> bool:
        self.latest = state
        return self.stop.is_set()


class Batch:
    """Runs folds or subsamples side by side, on threads or on the user's cluster."""

    def __init__(self, function: str, options: Options) -> None:
        remedy = "That option is for a single search: see best_subset."
        refuse(options, function, ("callback", "checkpoint"), remedy)
        self.options, self.began, self.interrupted = options, clock(), False
        self._line = StatusLine(options.progress)

    def run(
        self,
        task: Callable[[Item, Options], Found],
        items: Sequence[Item],
        label: str,
        share: float = 1.0,
    ) -> list[Found]:
        """`task(item, options)` for each item in order, within that share of the time left.

        Once time is up or Ctrl-C is pressed, searches under way return what they have, and no
        more begin, so the list may be short. The first item always runs. A lone item runs here,
        and its search gets all the workers.
        """
        options, alone = self.options, len(items) == 1
        limit = math.inf if options.time_limit is None else options.time_limit
        # A search with no time at all returns junk, so an earlier overrun cannot take it all.
        budget = share * max(self.began + limit - clock(), limit / 10)
        deadline = clock() + budget
        place = replace(options, n_jobs=1, client=None) if alone else options
        workers, watch = worker_count(place), _Watch(place.client)
        least = budget / math.ceil(len(items) / workers) / 2
        # The design holds the data by now, and a cluster should not be sent it twice.
        own = replace(options, data=None, weights=None, test=None, progress=False, callback=watch)
        own = own if alone else replace(own, n_jobs=1, client=None)
        tasks: list[Future[Found]] = []
        running: set[Future[Found]] = set()

        def may_begin() -> bool:
            goes_on = not tasks or (clock() < deadline and not self.interrupted)
            return goes_on and len(tasks) < len(items) and len(running) < workers

        with open_executor(place) as executor, one_blas_thread:
            try:
                while running or may_begin():
                    try:
                        if self.interrupted:
                            watch.stop.set()
                        while may_begin():
                            waves = math.ceil((len(items) - len(tasks)) / workers)
                            timed = replace(
                                own, time_limit=max((deadline - clock()) / waves, least)
                            )
                            tasks.append(executor.submit(task, items[len(tasks)], timed))
                            running.add(tasks[-1])
                        done, running = wait(running, 0.2, FIRST_COMPLETED)
                        for finished in done:
                            finished.result()  # a fault ends the batch at once
                        count = f"{len(tasks) - len(running)} of {len(items)} done"
                        gap = f", gap {watch.latest.gap:.2%}" if watch.latest else ""
                        self._line.show(f"{label}{'' if alone else f': {count}'}{gap}")
                    except KeyboardInterrupt:
                        if self.interrupted:
                            raise
                        self.interrupted = True
            except BaseException:
                watch.stop.set()
                raise
            finally:
                self._line.close()
        return [finished.result() for finished in tasks]

    def status(self, statuses: Sequence[Status], planned: int) -> Status:
        """Optimal only if all the planned searches ran, and were proven."""
        if len(statuses) < planned:
            return Status.INTERRUPTED if self.interrupted else Status.TIME_LIMIT
        return next((status for status in statuses if status != Status.OPTIMAL), Status.OPTIMAL)


def proof_count(proven: int, planned: int, status: Status) -> str:
    count = f"{proven} of {planned} searches proven optimal"
    return count if status == Status.OPTIMAL else f"NOT PROVEN ({status}): {count}"


def warn_unless_all_proven(proven: int, planned: int, status: Status) -> None:
    """For public functions to call."""
    if status != Status.OPTIMAL:
        remedy = " Raise time_limit or lower the size cap." * (status == Status.TIME_LIMIT)
        message = f"{proof_count(proven, planned, status)}.{remedy}"
        warnings.warn(message, NotProvenWarning, stacklevel=3)
