"""What each option costs: a dozen problems, with one option switched on at a time."""

import contextlib
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmarks.speed.instances import coded, frame_of, synthetic
from benchmarks.speed.timing import on_cpu_time, save, timed
from miqp_select import BestSubsetRegressor, InputError, best_subset, best_subset_path
from miqp_select.cli import main

PLAIN = "plain"
# An option gets this many times the plain problem's time, within these seconds.
PATIENCE, LEAST, MOST = 20, 2.0, 4.0

# A real data set's name or a recipe, and whether the products of all pairs are candidates too.
PROBLEMS: dict[str, tuple[str | dict, bool]] = {
    "hitters": ("hitters", False),
    "college": ("college", False),
    "chicago": ("chicago", False),
    "attrition": ("attrition", False),
    "caravan": ("caravan", False),
    "concrete²": ("concrete", True),
    "carseats²": ("carseats", True),
    "auto²": ("auto", True),
    "A": ({"p": 50, "seed": 1}, False),
    "B": ({"p": 100, "rho": 0.6, "seed": 2}, False),
    "C": ({"n": 2000, "p": 200, "seed": 3}, False),
    "D²": ({"n": 300, "p": 12, "real": 4, "seed": 4}, True),
}


class Data(NamedTuple):
    given: pd.DataFrame  # with its factors, and no products
    X: np.ndarray  # coded, with any products, and standardised
    y: np.ndarray  # standardised
    products: bool

    @classmethod
    def of(cls, source: str | dict, products: bool) -> "Data":
        given, y = frame_of(source) if isinstance(source, str) else synthetic(**source)
        given = pd.DataFrame(given)
        given.columns = [f"x{j}" for j in range(given.shape[1])]
        X = coded(given)
        if products:
            X = np.column_stack([X, *(a * b for a, b in itertools.combinations(X.T, 2))])
        X, y = X[:, X.std(axis=0) > 0], np.asarray(y, float)
        return cls(given, (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std(), products)


def variants(data: Data, folder: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Each takes the options of a search, and gives its result."""
    given, X, y, products = data
    (n, p), random = X.shape, np.random.default_rng(0)
    threes = [[j, j + 1, j + 2] for j in range(0, p - 2, 3)]
    counts = random.poisson(np.exp(2 * rankdata(y) / n))
    for name, response, options in [
        (PLAIN, y, {}),
        ("`k=8`", y, {"k": 8}),
        ("AIC", y, {"criterion": "aic"}),
        ("hold-out", y, {"validation": 0.3}),
        ("PRESS", y, {"criterion": "press"}),
        ("10-fold", y, {"criterion": "kfold"}),
        ("binomial", y > np.median(y), {"family": "binomial"}),
        ("Poisson", counts, {"family": "poisson"}),
        ("`signs`", y, {"signs": {j: "+-"[int(X[:, j] @ y < 0)] for j in range(p)}}),
        ("`coef_bounds`", y, {"coef_bounds": (-0.25, 0.25)}),
        ("`coef_sum`", y, {"coef_sum": 1}),
        ("`budget`", y, {"costs": random.integers(1, 6, p).tolist(), "budget": 15}),
        ("`at_most_one`", y, {"at_most_one": threes}),
        ("`at_least_one`", y, {"at_least_one": threes[:3]}),
        ("`max_correlation`", y, {"max_correlation": 0.5}),
        ("`include`", y, {"include": [0, 1]}),
        ("`groups`", y, {"groups": threes}),
        ("`n_best=20`", y, {"n_best": 20}),
        ("`within=2`", y, {"within": 2}),
        ("`weights`", y, {"weights": random.uniform(0.5, 2, n)}),
        ("`k=8, ridge=1`", y, {"k": 8, "ridge": 1}),
    ]:
        yield name, lambda y=response, own=options, **search: best_subset(X, y, **own, **search)
    yield "path to 10", lambda **search: best_subset_path(X, y, max_k=10, **search)
    if products:
        for kind in "none", "weak", "strong":
            terms = {"interactions": True, "hierarchy": kind}
            yield f"hierarchy: {kind}", lambda t=terms, **s: best_subset(given, y, **t, **s)
    elif coded(given).shape[1] > given.shape[1]:
        yield "factors", lambda **search: best_subset(given, y, **search)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    frame.to_csv(file := Path(folder, "data.csv"), index=False)
    yield "frame", lambda **search: best_subset(frame, "y", **search)
    yield "formula", lambda **search: best_subset("y ~ .", data=frame, **search)
    yield "estimator", lambda **search: BestSubsetRegressor(**search).fit(X, y).result_
    yield "command", lambda time_limit, n_jobs: _command(file, time_limit, n_jobs)


def _command(file: Path, time_limit: float, n_jobs: int) -> bool:
    flags = ["--target=y", f"--time-limit={time_limit}", f"--jobs={n_jobs}", "--quiet"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return main(["fit", str(file), *flags]) == 0


def _row(search: Callable[..., Any], limit: float) -> dict:
    try:
        seconds, found = timed(lambda: search(time_limit=limit, n_jobs=1), once_above=0.05)
    except InputError:
        return {"seconds": np.nan, "outcome": "refused"}
    if isinstance(found, bool):
        return {"seconds": seconds, "outcome": "proven" if found else "timeout"}
    fits = getattr(found, "fits", [found])
    proven = all(fit.status == "optimal" for fit in fits)
    outcome = "proven" if proven else "timeout"
    return {"seconds": seconds, "outcome": outcome, "gap": max(fit.gap for fit in fits)}


def measure() -> None:
    rows = []
    with on_cpu_time(), tempfile.TemporaryDirectory() as folder:
        for _, search in variants(Data.of({"n": 60, "p": 4, "real": 2}, True), folder):
            _row(search, LEAST)  # compiles and imports
        for problem, recipe in PROBLEMS.items():
            data, limit = Data.of(*recipe), MOST
            for option, search in variants(data, folder):
                row = _row(search, limit)
                if option == PLAIN:
                    plain = row["seconds"]
                    limit = float(np.clip(PATIENCE * plain, LEAST, MOST))
                shape = dict(zip("np", data.X.shape, strict=True))
                rows.append({"problem": problem, **shape, "option": option, **row})
                ratio = f"{row['seconds'] / plain:.1f}x"
                print(problem, option, ratio, *row.values(), sep="  ", flush=True)
    save(rows, "cliffs")
