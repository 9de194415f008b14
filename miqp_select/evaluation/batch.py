"""Many searches as one job: one time limit, one progress line and one Ctrl-C."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

from miqp_select.errors import say, warn
from miqp_select.kernels.compiling import clock
from miqp_select.options import Progress, Settings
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

    def __init__(self, settings: Settings) -> None:
        self.settings, self.began, self.interrupted = settings, clock(), False
        self._line = StatusLine(settings.search.progress)

    def run(
        self,
        task: Callable[[Item, Settings], Found],
        items: Sequence[Item],
        label: str,
        share: float = 1.0,
    ) -> list[Found]:
        """`task(item, options)` for each item in order, within that share of the time left.

        Once time is up or Ctrl-C is pressed, searches under way return what they have, and no
        more begin, so the list may be short. The first item always runs. A lone item runs here,
        and its search gets all the workers.
        """
        settings, alone = self.settings, len(items) == 1
        limit = math.inf if settings.search.time_limit is None else settings.search.time_limit
        # A search with no time at all returns junk, so an earlier overrun cannot take it all.
        budget = share * max(self.began + limit - clock(), limit / 10)
        deadline = clock() + budget
        place = settings.but(n_jobs=1, client=None) if alone else settings
        workers, watch = worker_count(place), _Watch(place.search.client)
        least = budget / math.ceil(len(items) / workers) / 2
        own = settings.but(progress=False, callback=watch)
        own = own if alone else own.but(n_jobs=1, client=None)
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
                            timed = own.but(time_limit=max((deadline - clock()) / waves, least))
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
        remedy = (
            say(" Raise {--time_limit} or lower the size cap.")
            if status == Status.TIME_LIMIT
            else ""
        )
        warn(say("{count}.{remedy}", count=proof_count(proven, planned, status), remedy=remedy))
