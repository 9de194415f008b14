"""The two main functions."""

from miqp_select.clock import clock
from miqp_select.options import calls, takes
from miqp_select.path import Path
from miqp_select.problem import build_problem
from miqp_select.result import Result
from miqp_select.solvers.dispatch import solve, solve_path, warn_unless_proven
from miqp_select.terms import build_design


@takes(calls.BestSubset)
def best_subset(call: calls.BestSubset) -> Result:
    """Find the best subset of terms for a linear model, and prove it.

    X is an array or a data frame, or else a formula with `data=` in place of y.

        best_subset(X, y)                            # lowest BIC
        best_subset(X, y, k=10)                      # lowest RSS with at most 10 terms
        best_subset(X, y, criterion="aic", k=15)     # lowest AIC with at most 15 terms
        best_subset(X, y, validation=(X_val, y_val)) # lowest MSE on other rows
        best_subset("price ~ .", data=houses)

    The result's `status` is "optimal" only with a proof. Otherwise it has the best subset found,
    a valid `bound` and the `gap`, and a NotProvenWarning is issued. Bad input raises ValueError.
    """
    began, options = clock(), call.options()
    design, settings = build_design(call.X, call.y, options), options.settings
    if call.intervals:
        from miqp_select.evaluation.calibration import solve_with_errors

        result = solve_with_errors(design, settings, began)
    else:
        result = solve(build_problem(design, settings), settings, began)
    warn_unless_proven(result)
    return result


@takes(calls.BestSubsetPath)
def best_subset_path(call: calls.BestSubsetPath) -> Path:
    """Find the best subset of each size up to `max_k`.

    `path[7]` is the best 7-term model, `path.best("cp")` the best by a criterion, and
    `path.table()` a data frame of them all.
    """
    began, options = clock(), call.options(k=call.max_k)
    problem = build_problem(build_design(call.X, call.y, options), options.settings, path=True)
    path = solve_path(problem, options.settings, began)
    warn_unless_proven(path)
    return path
