"""One adapter for each tool. Each gives its subsets, and whether it claims a proof."""

import functools
import importlib.util
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import miqp_select
from benchmarks.speed.cases import Case


class Answer(NamedTuple):
    supports: list[list[int]]
    proven: bool
    seconds: float | None = None  # if the tool timed itself, to leave out starting R


class Rival(NamedTuple):
    solve: Callable[[Case, np.ndarray, np.ndarray, float], Answer]
    takes: Callable[[Case, int, int], bool]  # given n and p
    needs: str  # a Python module, or "R:" and a package

    @property
    def installed(self) -> bool:
        if not self.needs.startswith("R:"):
            return importlib.util.find_spec(self.needs) is not None
        command = ["Rscript", "-e", f"library({self.needs[2:]})"]
        return (
            bool(shutil.which("Rscript"))
            and not subprocess.run(command, capture_output=True).returncode
        )


def ours(solver: str, case: Case, X: np.ndarray, y: np.ndarray, limit: float) -> Answer:
    options = {"solver": solver, "n_jobs": 1, "time_limit": limit, "ridge": case.ridge}
    if case.task == "path":
        fits = miqp_select.best_subset_path(X, y, max_k=case.k, **options).fits[1:]
    else:
        choice = {"k": case.k} if case.task == "k" else {"criterion": case.task}
        fits = [miqp_select.best_subset(X, y, **choice, **options)]
    supports = [np.flatnonzero(fit.support).tolist() for fit in fits]
    return Answer(supports, all(fit.status == "optimal" for fit in fits))


def in_r(package: str, case: Case, X: np.ndarray, y: np.ndarray, limit: float) -> Answer:
    """R has `limit` seconds of CPU time. If it is stopped sooner, the answer says what it got."""
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, X]).T.tofile(data := Path(folder, "data"))
        script, before = Path(__file__).with_name("peers.R"), os.times()
        limited = ["sh", "-c", f'ulimit -t {limit + 1:.0f}; exec "$@"', "sh", "Rscript"]
        arguments = [*limited, script, package, data, *X.shape, case.task, case.k]
        done = subprocess.run(list(map(str, arguments)), text=True, stdout=subprocess.PIPE)
    if done.returncode < 0:
        return Answer([], False, sum(os.times()[2:4]) - sum(before[2:4]))
    done.check_returncode()
    seconds, *lines = done.stdout.splitlines()
    return Answer([[int(j) - 1 for j in line.split()] for line in lines], True, float(seconds))


def gurobi(case: Case, X: np.ndarray, y: np.ndarray, limit: float) -> Answer:
    """The textbook MIQP, with our warm start and the big-Ms of docs/miqp.md."""
    import gurobipy

    start = miqp_select.best_subset(X, y, k=case.k, time_limit=0.002 + limit / 600, n_jobs=1)
    X, y = _standardised(X), y - y.mean()
    full, (least,) = np.linalg.lstsq(X, y)[:2]
    gram = X.T @ X * len(y) / least
    reach = np.sqrt((start.rss / least - 1 + 1e-9) * len(y) * np.diag(np.linalg.inv(gram)))
    began = time.perf_counter()
    settings = {"OutputFlag": 0, "Threads": 1, "TimeLimit": limit, "MIPGap": 1e-6}
    with gurobipy.Env(params=settings) as env, gurobipy.Model(env=env) as model:
        beta = model.addMVar(len(full), lb=full - reach, ub=full + reach)
        z = model.addMVar(len(full), vtype="B")
        z.Start = start.support
        model.addConstr(beta <= (full + reach) * z)
        model.addConstr(beta >= (full - reach) * z)
        model.addConstr(z.sum() <= case.k)
        model.setObjective(
            beta @ gram @ beta - 2 * full @ gram @ beta + full @ gram @ full + len(y)
        )
        model.optimize()
        proven = model.Status == gurobipy.GRB.OPTIMAL
        return Answer([np.flatnonzero(z.X > 0.5).tolist()], proven, time.perf_counter() - began)


def okridge(case: Case, X: np.ndarray, y: np.ndarray, limit: float) -> Answer:
    from okridge.tree import BNBTree

    tree = BNBTree(_standardised(X), y - y.mean(), lambda2=case.ridge)
    _, beta, gap, *_ = tree.solve(case.k, gap_tol=1e-6, time_limit=limit)
    return Answer([np.flatnonzero(beta).tolist()], gap <= 1e-6)


def mlxtend(case: Case, X: np.ndarray, y: np.ndarray, limit: float) -> Answer:
    from mlxtend.feature_selection import ExhaustiveFeatureSelector
    from sklearn.linear_model import LinearRegression

    sizes = range(1 if case.task == "path" else case.k, case.k + 1)
    settings = {"scoring": "r2", "cv": 0, "print_progress": False}
    fits = (
        ExhaustiveFeatureSelector(LinearRegression(), k, k, **settings).fit(X, y) for k in sizes
    )
    return Answer([list(fit.best_idx_) for fit in fits], True)


def abess(case: Case, X: np.ndarray, y: np.ndarray, limit: float) -> Answer:
    from abess.linear import LinearRegression

    if case.k:
        sizes = range(1 if case.task == "path" else case.k, case.k + 1)
        models = [LinearRegression(support_size=[k]) for k in sizes]
    else:
        models = [LinearRegression(support_size=range(X.shape[1] + 1), ic_type=case.task)]
    return Answer([np.flatnonzero(model.fit(X, y).coef_).tolist() for model in models], False)


def _standardised(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def _tables(case: Case, n: int, p: int) -> bool:
    return case.series in ("main", "ridge")


def _plain(case: Case, n: int, p: int) -> bool:
    return case.series == "main" and p < n


RIVALS = {
    "native": Rival(functools.partial(ours, "native"), lambda *_: True, "numba"),
    "lmSubsets": Rival(
        functools.partial(in_r, "lmSubsets"),
        lambda case, n, p: case.series not in ("ridge", "map") and p < n,
        "R:lmSubsets",
    ),
    "leaps": Rival(
        functools.partial(in_r, "leaps"),
        lambda case, n, p: _plain(case, n, p) and (p < 65 or 0 < case.k <= 10),
        "R:leaps",
    ),
    "Gurobi": Rival(
        gurobi,
        lambda case, n, p: (
            case.task == "k" and not case.ridge and p <= 100 and case.series != "map"
        ),
        "gurobipy",
    ),
    "SCIP": Rival(functools.partial(ours, "scip"), _plain, "pyscipopt"),
    "OKRidge": Rival(okridge, lambda case, *_: case.series == "ridge", "okridge"),
    "mlxtend": Rival(
        mlxtend,
        lambda case, n, p: _plain(case, n, p) and case.k > 0 and case.subsets(p) < 1e6,
        "mlxtend",
    ),
    "highs": Rival(functools.partial(ours, "highs"), _tables, "highspy"),
    "enumerate": Rival(
        functools.partial(ours, "enumerate"),
        lambda case, n, p: _tables(case, n, p) and case.subsets(p) < 1e8,
        "numba",
    ),
    "abess": Rival(abess, lambda case, *_: case.series == "main", "abess"),
}
OURS = ("native", "highs", "enumerate")
EXACT_PEERS = ("lmSubsets", "leaps", "Gurobi", "SCIP", "OKRidge", "mlxtend")
