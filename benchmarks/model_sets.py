"""The speed of long lists of models and of averages, and the error of an estimated average.

    python -m benchmarks.model_sets [FILE.csv RESPONSE]

The generated data has the shape of a cross-country growth study: 72 rows, and 41 correlated
candidates with many weak effects. A file's numeric columns can stand in for it.
"""

import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from miqp_select import average_models, best_subset
from miqp_select.evaluation import averaging

SEEDS = 8


def generated() -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X = random.normal(size=(72, 41)) + random.normal(size=(72, 4)) @ random.normal(size=(4, 41)) / 2
    return X, X[:, :20] @ (0.9 ** np.arange(20)) + random.normal(size=72)


def timed(title: str, function: Callable[..., Any], *data: Any, **options: Any) -> Any:
    wall, cpu = time.perf_counter(), time.process_time()
    found = function(*data, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    status = found.models[-1].status if function is best_subset else found.status
    print(f"| {title} | {status} | {wall:.2f} | {cpu:.2f} |", flush=True)
    return found


def report_errors(title: str, estimates: list[Any], truth: Any) -> None:
    errors = np.array([found.importance - truth for found in estimates])
    stated = np.array([found.importance_se for found in estimates])
    ratio = np.sqrt((errors**2).sum() / (stated**2).sum())
    print(f"{title}: largest error {abs(errors).max():.4f}; actual over stated error {ratio:.2f}")


def main() -> None:
    X, y = generated()
    if len(sys.argv) > 1:
        frame = pd.read_csv(sys.argv[1]).select_dtypes("number")
        X, y = frame.drop(columns=sys.argv[2]).to_numpy(), frame[sys.argv[2]].to_numpy()
    average_models(X, y, max_se=1)  # compiles
    print("| Task | Status | Seconds | CPU seconds |\n|---|---|---|---|")
    timed("`within=2`", best_subset, X, y, within=2)
    for count in (1000, 10_000):
        timed(f"`n_best={count}`", best_subset, X, y, n_best=count)
    noise = np.random.default_rng(0).normal(size=len(y))
    timed("Average of 25 terms, on a response of noise", average_models, X[:, :25], noise)
    exact = timed("Average of 25 terms", average_models, X[:, :25], y)
    whole = [timed(f"Average of all {X.shape[1]} terms", average_models, X, y)]

    print(f"\nImportances over {SEEDS} seeds")
    with mock.patch.object(averaging, "exact_sums", return_value=None):
        estimates = [average_models(X[:, :25], y, seed=seed) for seed in range(SEEDS)]
    report_errors("25 terms, against the exact sums", estimates, exact.importance)
    whole += [average_models(X, y, seed=seed) for seed in range(1, SEEDS)]
    long = average_models(X, y, seed=SEEDS, max_se=0.0008, time_limit=600)
    report_errors("All terms, against a long run", whole, long.importance)


if __name__ == "__main__":
    main()
