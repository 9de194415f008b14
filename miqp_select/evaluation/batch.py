"""Many searches as one job: one time limit, one progress line and one Ctrl-C."""

import contextlib
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol, TypeVar

from miqp_select.clock import clock
from miqp_select.errors import InputError, say, warn
from miqp_select.options import Progress, Settings
from miqp_select.progress import StatusLine
from miqp_select.result import Status
from miqp_select.workers import one_blas_thread, open_executor

_LEAST = 0.1  # seconds. A few searches that have this long beat many that return junk.
_GRACE = 0.7  # seconds that searches have to answer, once they should have stopped


class _Searched(Protocol):
    @property
    def status(self) -> Status: ...
    @property
    def seconds(self) -> float: ...


Item = TypeVar("Item")
Found = TypeVar("Found")
Searched = TypeVar("Searched", bound=_Searched)


class _Watch:
    """The callback of every search in a batch. It travels to a cluster's workers too."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop
        self.latest: Progress | None = None

    def __call__(self, state: Progress | None) -> bool:
        self.latest = state or self.latest
        return self.stop.is_set()


class Batch:
    """Runs folds or subsamples side by side, on threads or on the user's cluster."""

    def __init__(self, settings: Settings, began: float | None = None) -> None:
        self.settings, self.interrupted = settings, False
        self.began = clock() if began is None else began
        self.limit = time_allowed(settings)
        self._line = StatusLine(settings.search.progress)

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else max(self.began + self.limit - clock(), 0.0)

    def run(
        self,
        task: Callable[[Item, Settings], Found],
        items: Sequence[Item],
        label: str,
        share: float = 1.0,
        least: float = 0.0,
    ) -> dict[int, Found]:
        """`task(item, settings)` by each item's position, within that share of the time left.

        Each gets an equal part, and `least` seconds if that is more. Once time is up or Ctrl-C is
        pressed, searches under way return what they have, and no more begin, so items may be
        missing; but never all. A lone item runs here, and its search gets all the workers.
        """
        # A search with no time at all returns junk, so an earlier overrun cannot take it all.
        budget = share * max(self.seconds_left, min(self.limit / 10, 0.3))
        least = max(least, min(_LEAST, budget / 4))
        found = self._run(task, items, range(len(items)), label, budget, least)
        return found or self._run(task, items, [0], label, min(budget, _LEAST), 0.0)

    def prove(
        self,
        task: Callable[[Item, Settings], Searched],
        items: Sequence[Item],
        found: dict[int, Searched],
        label: str,
        seconds: float,
    ) -> dict[int, Searched]:
        """Search again, for longer each time, where time ran out before a proof."""
        deadline, least = clock() + seconds, _LEAST / 2
        while unproven := [i for i in found if found[i].status == Status.TIME_LIMIT]:
            least = 1.5 * max(least, *(found[i].seconds for i in unproven))
            if self.interrupted or deadline - clock() <= least:
                break
            again = self._run(task, items, unproven, label, deadline - clock(), least)
            found = found | {i: new for i, new in again.items() if new.status != Status.INTERRUPTED}
        return found

    def _run(
        self,
        task: Callable[[Item, Settings], Found],
        items: Sequence[Item],
        positions: Sequence[int],
        label: str,
        budget: float,
        least: float,
    ) -> dict[int, Found]:
        settings, alone, begun = self.settings, len(positions) == 1, 0
        deadline = clock() + budget
        here = settings.but(n_jobs=1, client=None)
        found: dict[int, Found] = {}
        running: dict[Future[Found], int] = {}

        def may_begin() -> bool:
            goes_on = not begun or (clock() + least < deadline and not self.interrupted)
            return goes_on and begun < len(positions) and len(running) < workers.count

        def worth_waiting() -> bool:
            # With nothing in hand, a thread here is sure to answer. A busy cluster is not.
            needed = not found and (alone or settings.search.client is None)
            return bool(running) and (needed or clock() < deadline + _GRACE)

        place = open_executor(here if alone else settings)
        with place as workers, one_blas_thread, contextlib.closing(self._line):
            watch = _Watch(workers.stop)
            own = (settings if alone else here).but(progress=False, callback=watch)
            while worth_waiting() or may_begin():
                try:
                    if self.interrupted:
                        workers.stop.set()
                    while may_begin():
                        left = max(deadline - clock(), 0.0)
                        waves = math.ceil((len(positions) - begun) / workers.count)
                        timed = own.but(time_limit=min(max(left / waves, least), left))
                        position = positions[begun]
                        running[workers.submit(task, items[position], timed)] = position
                        begun += 1
                    for done in wait(running, 0.1, FIRST_COMPLETED).done:
                        found[running[done]] = done.result()  # a fault ends the batch at once
                        del running[done]
                    count = "" if alone else f": {len(found)} of {len(positions)} done"
                    gap = f", gap {watch.latest.gap:.2%}" if watch.latest else ""
                    self._line.show(f"{label}{count}{gap}")
                except InputError as error:
                    if alone:
                        raise
                    raise InputError(
                        say("On a part of the rows: {why}", why=error.message)
                    ) from None
                except KeyboardInterrupt:
                    if self.interrupted:
                        raise
                    self.interrupted, deadline = True, clock()
        return dict(sorted(found.items()))

    def status(self, statuses: Sequence[Status], planned: int) -> Status:
        """Optimal only if all the planned searches ran, and were proven."""
        missing = Status.TIME_LIMIT if len(statuses) < planned else Status.OPTIMAL
        status = next((status for status in statuses if status != Status.OPTIMAL), missing)
        return Status.INTERRUPTED if self.interrupted and status != Status.OPTIMAL else status


def time_allowed(settings: Settings) -> float:
    return math.inf if settings.search.time_limit is None else settings.search.time_limit


def proof_count(proven: int, planned: int, status: Status) -> str:
    count = f"{proven} of {planned} searches proven optimal"
    return count if status == Status.OPTIMAL else f"NOT PROVEN ({status}): {count}"


def warn_unless_all_proven(proven: int, planned: int, status: Status) -> None:
    """For public functions to call."""
    if status != Status.OPTIMAL:
        remedy = (
            say(" Allow more time with {--time_limit}, or lower the size cap.")
            if status == Status.TIME_LIMIT
            else ""
        )
        warn(say("{count}.{remedy}", count=proof_count(proven, planned, status), remedy=remedy))
