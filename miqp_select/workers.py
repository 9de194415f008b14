"""Where parallel work runs: threads here, or the user's cluster."""

import contextlib
import functools
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from miqp_select.errors import InputError
from miqp_select.options import Options


def worker_count(options: Options) -> int:
    if options.client is not None:
        if not hasattr(options.client, "get_executor"):
            raise InputError(f"client={options.client!r}: give a dask.distributed.Client.")
        return max(sum(options.client.nthreads().values()), 1)
    if options.n_jobs in (None, -1):
        from joblib import cpu_count  # knows of affinity and of containers' quotas

        return int(cpu_count())
    return int(options.n_jobs or 1)


@contextlib.contextmanager
def open_executor(options: Options) -> Iterator[Executor]:
    """On leaving, work that is under way is abandoned, not waited for."""
    if options.client is None:
        executor = ThreadPoolExecutor(worker_count(options), "miqp-select")
    else:
        executor = options.client.get_executor(pure=False)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """For many small factorisations, on which BLAS threads spend their time waiting."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
