"""How a call is timed, and where the results are kept."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar
from unittest import mock

import pandas as pd
from threadpoolctl import threadpool_limits

from miqp_select.clock import clock

Found = TypeVar("Found")

RESULTS = Path(__file__).with_name("results")


def timed(job: Callable[[], Found], once_above: float = 0.5) -> tuple[float, Found]:
    """The best time of up to seven runs, without compiling, and what the last one gave."""
    best = float("inf")
    for _ in range(7):
        began = clock()
        found = job()
        if (best := min(best, clock() - began)) > once_above:
            break
    return best, found


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """One BLAS thread and no warnings, and no search pays for importing the lasso."""
    import sklearn.linear_model  # noqa: F401

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


@contextlib.contextmanager
def on_cpu_time(now: Callable[[], float] = time.process_time) -> Iterator[None]:
    """Times and time limits go by the process's CPU time, which a busy machine spares."""
    with quietly(), mock.patch("miqp_select.clock.time", SimpleNamespace(perf_counter=now)):
        yield


def save(rows: list[dict], name: str) -> None:
    pd.DataFrame(rows).to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.10g")
