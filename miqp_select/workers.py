"""Where parallel work runs: threads here, or the user's cluster."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from miqp_select.options import Settings


def worker_count(settings: Settings) -> int:
    if settings.search.client is not None:
        return max(sum(settings.search.client.nthreads().values()), 1)
    if settings.search.n_jobs in (None, -1):
        from joblib import cpu_count  # knows of affinity and of containers' quotas

        return int(cpu_count())
    return int(settings.search.n_jobs or 1)


@contextlib.contextmanager
def open_executor(settings: Settings) -> Iterator[Executor]:
    """On leaving, work that is under way is abandoned, not waited for."""
    if settings.search.client is None:
        executor = ThreadPoolExecutor(worker_count(settings), "miqp-select")
    else:
        executor = settings.search.client.get_executor(pure=False)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)


class _OneBlasThread:
    """For small factorisations, on which BLAS threads spend their time waiting for each other.

    The limit is the whole process's, so the last of our threads to leave is the one to lift it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _pools(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._pools.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
