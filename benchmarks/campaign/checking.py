"""Solve one drawn problem in some way, and hold the answer against the oracle."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd

import miqp_select
from benchmarks.campaign import likelihoods, oracle
from benchmarks.campaign.oracle import Table
from benchmarks.campaign.problems import Case
from miqp_select.solvers.native import driver, subtrees

# Small problems would otherwise be settled by the warm start and one screen of the leaves.
MODES = ("default", "bad start", "bounds only", "threads", "early stop", "gap", "screens only")
_FAIR_REFUSALS = ("include:", "cannot judge", "must be in the model", "with every term")


def exhaust(case: Case, tolerance: float) -> Table:
    return (likelihoods if "family" in case.options else oracle).exhaust(case, tolerance)


def check(case: Case, solver: str = "native", mode: str = "default") -> str:
    """Returns "proven", "unproven" or "refused"; raises AssertionError on any false claim."""
    tolerance = 1e-8 if solver in ("native", "enumerate") else 1e-6
    with np.errstate(all="ignore"):
        table = exhaust(case, tolerance)
    try:
        found = solve(case, solver, mode)
    except miqp_select.InputError as refusal:
        unsure = mode == "early stop" or "No subset that meets" in str(refusal)
        fair = any(cause in str(refusal) for cause in _FAIR_REFUSALS)
        fair |= "SCIP: error in LP solver" in str(refusal)  # its own failure, which is passed on
        fair |= "saturated" in str(refusal) and _may_saturate(case)
        assert fair or unsure or not table.sure.any(), f"refused: {refusal}"
        return "refused"
    if case.is_path:
        for k in range(found.first_k, found.max_k + 1):
            _judge(case, table, [found[k]], table.size <= k)
        for fit in found:
            _judge(case, table, fit.models, table.size == fit.size)
        _judge_choice(case, table, found, tolerance)
    else:
        _judge(case, table, found.models, table.size >= 0)
    if "within" in case.options and found.status == "optimal":
        best, listed = min(table.low[table.possible]), {_number(case, fit) for fit in found.models}
        wanted = np.flatnonzero(table.sure & (table.high < best + case.options["within"]))
        assert found.rss == 0 or len(listed) == 10_000 or listed >= set(wanted), "one is missing"
        reach = case.options["within"] + 1e-6 + 2e-9 * abs(found.objective)  # ties count as within
        assert abs(found.models[-1].objective - found.objective) <= reach
    if solver in ("native", "enumerate") and mode not in ("early stop", "gap"):
        assert found.status == "optimal", f"status {found.status}"
        for fit in found if case.is_path else [found]:
            eligible = (table.sure & ((table.size == fit.size) | (not case.is_path))).sum()
            assert len(fit.models) >= min(case.options.get("n_best", 1), eligible), "too few models"
    return "proven" if found.status == "optimal" else "unproven"


def solve(case: Case, solver: str, mode: str):
    options = {"solver": solver, "n_jobs": 2 if mode == "threads" else 1, **case.options}
    if solver == "scip":
        options["time_limit"] = 5
    if mode != "default":
        options["start"] = []
    if mode == "early stop":
        calls = iter(range(len(case.y) % 6, -99, -1))
        options["callback"] = lambda _: next(calls, 0) <= 0
    if mode == "gap":
        options["gap"] = 0.1
    X, y = case.X, case.y
    if "hierarchy" in options:
        X = _formula(case, options)
        y = None
    search = miqp_select.best_subset_path if case.is_path else miqp_select.best_subset
    if case.is_path:
        options["max_k"] = options.pop("k", None)
    with warnings.catch_warnings(), _strained(mode):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", miqp_select.NotProvenWarning)
        return search(X, y, **options)


def _formula(case: Case, options: dict) -> str:
    names = [f"x{j}" for j in range(case.X.shape[1] - 2)]

    def frame(X, y):
        return pd.DataFrame(X[:, :-2], columns=names).assign(y=y)

    options["data"] = frame(case.X, case.y)
    if "validation" in options:
        X, y, *weights = options["validation"]
        held = frame(X, y)
        options["validation"] = (held, held.y, *weights)
    return f"y ~ {' + '.join(names)} + x0:x1 + x1:x2"


@contextlib.contextmanager
def _strained(mode: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if mode not in ("default", "bad start"):
            cost = 1e-6 if mode == "screens only" else 1e12
            stack.enter_context(mock.patch.object(subtrees, "LEAF_COST", cost))
        if mode in ("threads", "early stop"):  # so that the search is cut and resumed many times
            stack.enter_context(mock.patch.multiple(driver, _FIRST_BUDGET=2e4, _FULL_BUDGET=2e4))
            stack.enter_context(mock.patch.multiple(driver, _SCOUT_AFTER=0, _SCOUT_SHARE=1))
        yield


def _may_saturate(case: Case) -> bool:
    kept = case.options.get("weights", np.ones(len(case.y))) > 0
    rows = len(np.unique(np.column_stack([case.X, case.y])[kept], axis=0))
    widest = sorted(map(len, case.terms), reverse=True)[: case.options.get("k")]
    return sum(widest) + case.options.get("fit_intercept", True) >= rows


def _judge_choice(case: Case, table: Table, path, tolerance: float) -> None:
    """`path.best` by some criterion, and the row that `path.table` marks for it."""
    name = path.criteria[len(case.y) % len(path.criteria)] if path.criteria else None
    if name is None and case.objective == "rss":
        return
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if name is not None:
            case = replace(case, objective=name)
            table = exhaust(case, tolerance)
        try:
            best = path.best(name)
        except miqp_select.InputError as refusal:
            undefined = "No subset" in str(refusal) and not table.sure.any()
            assert undefined or path.status != "optimal" or _may_saturate(case), (
                f"refused: {refusal}"
            )
            return
        marks = path.table()["best_by"].str.split()
    _judge(case, table, [best], table.size >= 0)
    assert best.status == "optimal" or path.status != "optimal" or tolerance > 1e-8, "not proven"
    for fit, names in zip(path, marks, strict=True):
        marked = (name or "selection_score") in names
        assert marked == (fit.terms == best.terms) or best.status != "optimal", "another is marked"


def _number(case: Case, model) -> int:
    return sum(1 << t for t, term in enumerate(case.terms) if model.support[term[0]])


def _judge(case: Case, table: Table, models, among: np.ndarray) -> None:
    sign = -1 if case.objective == "adjr2" else 1
    # The n-th best eligible subset is at least this good.
    reachable = np.sort(table.high[table.sure & among])
    seen = set()
    for place, model in enumerate(models):
        subset = _number(case, model)
        objective, bound = sign * model.objective, sign * model.bound
        assert table.possible[subset] and among[subset], f"{model.selected} is not eligible"
        assert subset not in seen, f"{model.selected} is listed twice"
        seen.add(subset)
        assert table.low[subset] <= objective <= table.high[subset], (
            f"objective {objective} is outside {table.low[subset]} to {table.high[subset]}"
        )
        assert bound <= objective, f"bound {bound} is past the objective {objective}"
        if place < len(reachable):
            assert bound <= reachable[place], f"bound {bound} is past {reachable[place]}"
            if model.status == "optimal":
                assert objective <= reachable[place], f"false optimal: {objective}"
