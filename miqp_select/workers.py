"""Where parallel work runs: threads here, or the user's cluster."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from miqp_select.options import Settings

Found = TypeVar("Found")

_TICK = 0.1  # seconds between looks at a cluster, or at work that may be given up
_SILENCE = 1.0  # a scheduler that takes longer than this to answer is not relied on


def worker_count(settings: Settings) -> int:
    """The threads that `n_jobs` allows on this machine."""
    if settings.search.n_jobs in (None, -1):
        from joblib import cpu_count  # knows of affinity and of containers' quotas

        return int(cpu_count())
    return int(settings.search.n_jobs or 1)


class Threads:
    """Runs tasks here. `count` of them run at once, and they may watch `stop`."""

    def __init__(self, count: int) -> None:
        self.count, self.stop = count, threading.Event()
        self._pool = ThreadPoolExecutor(count, "miqp-select")

    def submit(self, task: Callable[..., Found], *arguments: Any) -> Future[Found]:
        return self._pool.submit(task, *arguments)

    def bind(self, task: Callable[..., Found], first: Any) -> Callable[..., Found]:
        """The task with its first argument, which each worker of a cluster is sent only once."""
        return functools.partial(task, first)

    def close(self) -> None:
        self.stop.set()
        self._pool.shutdown(wait=False, cancel_futures=True)


class _SharedEvent(threading.Event):
    """Arrives on a worker as the scheduler's event of that name."""

    def __init__(self) -> None:
        super().__init__()
        self.name, self.sent = f"miqp-select-{uuid.uuid4().hex}", False

    def publish(self, client: Any) -> None:
        from distributed import Event

        with contextlib.suppress(Exception):  # then there is no cluster left to stop
            Event(self.name, client).set()

    def __reduce__(self) -> tuple[Any, ...]:
        from distributed import Event

        self.sent = True
        return Event, (self.name,)


_KEPT: dict[str, Callable[..., Any]] = {}  # on a worker, the bound tasks that it has been sent
_MOST_KEPT = 4  # since a client that is killed cannot ask to have them forgotten


class _Unknown:
    """A worker's answer to the name of a task that it has not been sent."""


def _run_kept(name: str, task: Callable[..., Any] | None, arguments: tuple[Any, ...]) -> Any:
    """Dask's own shared data would draw every task to the few workers that hold it."""
    if task is not None:
        _KEPT[name] = task
        _forget(list(_KEPT)[:-_MOST_KEPT])
    task = _KEPT.get(name, task)
    return _Unknown() if task is None else task(*arguments)


def _forget(names: list[str]) -> None:
    for name in names:
        _KEPT.pop(name, None)


class Cluster(Threads):
    """Runs tasks on a Dask cluster, and here whenever the cluster cannot.

    A task stays on offer to a cluster with no workers, so that an adaptive one grows, and the
    first answer counts. A task that fails there is run again here, where a real fault shows again.
    Calls that wait for the scheduler are left to a thread of their own.
    """

    def __init__(self, client: Any, count_here: int) -> None:
        super().__init__(count_here)
        self.stop = self._shared = _SharedEvent()
        self._client, self._remote = client, client.get_executor(pure=False)
        self._count_here, self._closed = count_here, threading.Event()
        self._away: dict[Future[Any], Callable[[], Any]] = {}  # tasks that only the cluster has
        self._names: dict[Callable[..., Any], str] = {}  # of the bound tasks
        self._look()
        _in_background(self._watch)

    def submit(self, task: Callable[..., Found], *arguments: Any) -> Future[Found]:
        answer: Future[Found] = Future()
        self._away[answer] = lambda: task(*arguments)
        if name := self._names.get(task):
            brief, whole = (functools.partial(_run_kept, name, t, arguments) for t in (None, task))
            self._send(answer, brief, whole)
        else:
            self._send(answer, functools.partial(task, *arguments))
        if not self._threads:
            self._run_here(answer)
        return answer

    def bind(self, task: Callable[..., Found], first: Any) -> Callable[..., Found]:
        self._names[bound := super().bind(task, first)] = uuid.uuid4().hex
        return bound

    def close(self) -> None:
        super().close()
        self._closed.set()

    def _send(self, answer: Future[Any], call: Callable[[], Any], whole: Any = None) -> None:
        try:
            remote = self._remote.submit(call)
            remote.add_done_callback(functools.partial(self._returned, answer, whole))
        except Exception:  # the client is closed, or the task cannot be sent
            self._run_here(answer)

    def _returned(self, answer: Future[Any], whole: Any, remote: Future[Any]) -> None:
        if remote.cancelled() or remote.exception() is not None:
            self._run_here(answer)
        elif isinstance(remote.result(), _Unknown):
            self._send(answer, whole)
        else:
            self._away.pop(answer, None)
            _settle(answer, remote.result)

    def _run_here(self, answer: Future[Any]) -> None:
        if (call := self._away.pop(answer, None)) is not None:
            with contextlib.suppress(RuntimeError):  # closed meanwhile, so nobody waits for it
                self._pool.submit(_settle, answer, call)

    def _look(self) -> None:
        try:
            self._threads = sum(self._client.nthreads(callback_timeout=_SILENCE).values())
        except Exception:  # Dask has many ways to say that a cluster is gone
            self._threads = 0
        self.count = self._threads or self._count_here

    def _watch(self) -> None:
        closed = told = False
        while not closed:
            closed = self._closed.wait(_TICK)
            self._look()
            for answer in [] if self._threads else list(self._away):
                self._run_here(answer)
            if self._threads and self._shared.sent and self.stop.is_set() and not told:
                told = True
                _in_background(self._shared.publish, self._client)
        with contextlib.suppress(Exception):
            self._remote.shutdown(wait=False)
            if self._names and self._threads:
                self._client.run(_forget, list(self._names.values()), on_error="ignore")


def _in_background(function: Callable[..., object], *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, name="miqp-select", daemon=True).start()


def _settle(answer: Future[Found], call: Callable[[], Found]) -> None:
    """Give the future the outcome of that call, unless it has one."""
    with contextlib.suppress(InvalidStateError):
        try:
            found = answer.result() if answer.done() else call()
        except Exception as error:
            answer.set_exception(error)
        else:
            answer.set_result(found)


@contextlib.contextmanager
def open_executor(settings: Settings) -> Iterator[Threads]:
    """On leaving, work that is under way is told to stop, and is not waited for."""
    client, count = settings.search.client, worker_count(settings)
    with contextlib.closing(Threads(count) if client is None else Cluster(client, count)) as place:
        yield place


def unless_stopped(call: Callable[[], Found], should_stop: Callable[[], bool]) -> Found | None:
    """Wait for a call that cannot be cut short, or give up on it and leave it to end unheard."""
    answer: Future[Found] = Future()
    _in_background(_settle, answer, call)
    while not wait([answer], _TICK).done:
        if should_stop():
            return None
    return answer.result()


class _OneBlasThread:
    """For small factorisations, on which BLAS threads spend their time waiting for each other.

    Only the thread that set a limit can lift it: threadpoolctl ignores the others. So the first of
    our threads to enter does both, and those that overlap with it change nothing.
    """

    def __init__(self) -> None:
        self._lock, self._own = threading.Lock(), threading.local()

    @functools.cached_property
    def _pools(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with contextlib.ExitStack() as undo:
            if self._lock.acquire(blocking=False):
                undo.callback(self._lock.release)
                undo.enter_context(self._pools.limit(limits=1))
            vars(self._own).setdefault("undo", []).append(undo.pop_all())

    def __exit__(self, *_: object) -> None:
        self._own.undo.pop().close()


one_blas_thread = _OneBlasThread()
