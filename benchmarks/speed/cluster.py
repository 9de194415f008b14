"""An estimate of a cluster's speed-up, from one core.

The real driver deals out real tasks. Each runs here at once, and its CPU time is booked to a
simulated worker. The driver sees its report only when that worker would have delivered it.
"""

import contextlib
import functools
import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any
from unittest import mock

from benchmarks.speed.instances import synthetic
from benchmarks.speed.timing import on_cpu_time, save
from miqp_select import Result, best_subset
from miqp_select.solvers.native import driver

RECIPE, SHORT, LONG = {"n": 100, "p": 256}, 6, 7  # the data, and two values of k
WORKERS = 128
TRIP = 0.01  # seconds from the driver through the scheduler to a worker, and back
CLIENT, SCHEDULER = 0.001, 0.001  # seconds that Dask spends on each task, in each of them


class Simulation:
    """Stands in for the driver's clock, its executor and its wait for tasks."""

    def __init__(self, count: int) -> None:
        self.count, self.tasks, self.busy, self.longest = count, 0, 0.0, 0.0
        self._skipped, self._scheduler = -time.process_time(), 0.0
        self._due: dict[Future, float] = {}

    def now(self) -> float:
        return time.process_time() + self._skipped

    def bind(self, task: Callable[..., Any], first: Any) -> Callable[..., Any]:
        return functools.partial(task, first)

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Future:
        sent, trips = pickle.dumps(arguments), 1
        if self.tasks < 2 * self.count:  # the worker may not have the problem, and must ask for it
            pickle.dumps((task, arguments))
            trips = 2
        self._skipped += trips * CLIENT
        self._scheduler = max(self._scheduler, self.now()) + trips * SCHEDULER
        began, future = time.process_time(), Future()
        future.set_result(pickle.dumps(task(*pickle.loads(sent))))
        seconds = time.process_time() - began
        self._skipped -= seconds
        self._due[future] = self._scheduler + trips * TRIP + seconds
        self.tasks, self.busy = self.tasks + 1, self.busy + seconds
        self.longest = max(self.longest, seconds)
        return future

    def wait(self, running: dict, timeout: float, *_: object) -> SimpleNamespace:
        self._skipped += min(max(min(self._due.values()) - self.now(), 0), timeout)
        now = self.now()
        done = [future for future, due in self._due.items() if due <= now]
        for future in done:
            del self._due[future]
            future.result = functools.partial(pickle.loads, future.result())
        return SimpleNamespace(done=done)

    def search(self, *data: Any, **options: Any) -> Result:
        with (
            on_cpu_time(self.now),
            mock.patch.object(driver, "wait", self.wait),
            mock.patch.object(driver, "open_executor", lambda _: contextlib.nullcontext(self)),
        ):
            return best_subset(*data, client=SimpleNamespace(get_executor=None), **options)


def measure() -> None:
    """The short search also runs on one core, which shows how much work the splitting adds."""
    data = synthetic(**RECIPE)
    with on_cpu_time():
        best_subset(*data, k=2)
        alone = best_subset(*data, k=SHORT, n_jobs=1)
    save([simulate(data, SHORT) | {"alone": alone.seconds}, simulate(data, LONG)], "cluster")


def simulate(data: tuple, k: int) -> dict:
    cluster = Simulation(WORKERS)
    found = cluster.search(*data, k=k)
    assert found.status == "optimal"
    tasks = {"tasks": cluster.tasks, "busy": cluster.busy, "longest": cluster.longest}
    return {"k": k, "seconds": found.seconds, "nodes": found.nodes, **tasks}
