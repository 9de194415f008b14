"""Run each tool on each case that it takes, one process a run, and keep the results as CSV."""

import importlib
import multiprocessing
import time
import warnings
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.speed.cases import CASES, MAP, Case
from benchmarks.speed.rivals import RIVALS

RESULTS = Path(__file__).with_name("results")
LIMIT, MAP_LIMIT = 30.0, 60.0


def race(name: str) -> None:
    rival, rows = RIVALS[name], []
    if not rival.installed:
        print(f"{name}: skipped, since {rival.needs} is not installed")
        (RESULTS / f"{name}.csv").unlink(missing_ok=True)
        return
    for case in CASES + MAP:
        if rival.takes(case, *case.load()[0].shape):
            limit = MAP_LIMIT if case.series == "map" else LIMIT
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                try:
                    row = pool.apply_async(_timed, (name, case, limit)).get(limit + 12)
                except multiprocessing.TimeoutError:
                    row = {"seconds": limit, "outcome": "timeout"}
                except Exception as error:  # a peer's own crash is a result too
                    print(name, "failed:", error)
                    row = {"seconds": limit, "outcome": "failed"}
            rows.append({"series": case.series, "case": case.label, **row})
            print(name, *rows[-1].values(), sep="  ", flush=True)
    pd.DataFrame(rows).to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.10g")


def _timed(name: str, case: Case, limit: float) -> dict:
    """The best of up to seven warm runs; a run that takes over half a second is not repeated."""
    warnings.simplefilter("ignore")
    rival, (X, y), best = RIVALS[name], case.load(), float("inf")
    importlib.import_module("sklearn.linear_model")
    with threadpool_limits(1):
        warm_up = Case("main", "", "k", 2, {"p": 6, "real": 2}, case.ridge)
        rival.solve(warm_up, *warm_up.load(), limit)
        for _ in range(7):
            began = time.perf_counter()
            answer = rival.solve(case, X, y, limit)
            best = min(best, answer.seconds or time.perf_counter() - began)
            if best > 0.5 or rival.needs.startswith("R:"):
                break
    proven = answer.proven and best < limit
    outcome = "proven" if proven else "timeout" if best > 0.95 * limit else "unproven"
    score = case.score(answer.supports) if answer.supports else None
    return {"seconds": min(best, limit), "outcome": outcome, "score": score}
