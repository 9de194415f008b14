"""The two main functions."""

from typing import Any

from miqp_select.criteria import Criterion
from miqp_select.errors import InputError
from miqp_select.kernels.compiling import clock
from miqp_select.options import Options, check_number
from miqp_select.problem import build_problem
from miqp_select.result import Path, Result
from miqp_select.solvers.dispatch import solve, solve_path, warn_unless_proven
from miqp_select.terms import build_design


def best_subset(
    X: Any,
    y: Any = None,
    *,
    k: int | None = None,
    criterion: Criterion | None = None,
    **options: Any,
) -> Result:
    """Find the best subset of terms for a linear model, and prove it.

    X is an array or a data frame, or else a formula with `data=` in place of y.

        best_subset(X, y)                            # lowest BIC
        best_subset(X, y, k=10)                      # lowest RSS with at most 10 terms
        best_subset(X, y, criterion="aic", k=15)     # lowest AIC with at most 15 terms
        best_subset(X, y, validation=(X_val, y_val)) # lowest MSE on other rows
        best_subset("price ~ .", data=houses)

    `criterion` is "aic", "aicc", "bic", "ebic", "hq", "cp", "adjr2", "press", "kfold", or the
    penalty for each parameter. Common options are `include`, `exclude`, `weights`,
    `fit_intercept`, `n_best`, `ridge`, `time_limit`, `n_jobs` and `solver`; docs/api.md has all.

    The result's `status` is "optimal" only with a proof. Otherwise it has the best subset found,
    a valid `bound` and the `gap`, and a NotProvenWarning is issued. Bad input raises ValueError.
    """
    began, parsed = clock(), Options.parse(k=k, criterion=criterion, **options)
    result = solve(build_problem(build_design(X, y, parsed), parsed), parsed, began)
    warn_unless_proven(result)
    return result


def best_subset_path(X: Any, y: Any = None, *, max_k: int | None = None, **options: Any) -> Path:
    """Find the best subset of each size up to `max_k`, with the options of `best_subset`.

    `path[7]` is the best 7-term model, `path.best("cp")` the best by a criterion, and
    `path.table()` a data frame of them all.
    """
    if "k" in options:
        raise InputError("A path takes max_k=, not k=.")
    check_number("max_k", max_k, whole=True)
    began, parsed = clock(), Options.parse(k=max_k, **options)
    path = solve_path(build_problem(build_design(X, y, parsed), parsed, path=True), parsed, began)
    warn_unless_proven(path)
    return path
