"""The usual heuristics, on the same data, options and results as `best_subset`.

The selecting methods take its objectives and its rules. The shrinkage methods take its data and
terms. None proves anything, so every result has the status "heuristic".
"""

import functools
from dataclasses import fields, replace
from typing import Any

from miqp_select.errors import InputError
from miqp_select.heuristics import shrinkage
from miqp_select.kernels.compiling import clock
from miqp_select.options import ConstraintOptions, Options, check_number, refuse
from miqp_select.problem import build_problem
from miqp_select.problem.splits import make_splits
from miqp_select.rivals import selecting
from miqp_select.rivals.result import RivalResult
from miqp_select.rivals.shrinking import shrink
from miqp_select.solvers.run import Run
from miqp_select.terms import build_design
from miqp_select.workers import one_blas_thread

__all__ = [
    "RivalResult",
    "backward",
    "elastic_net",
    "forward",
    "full_ols",
    "genetic",
    "lasso",
    "lasso_refit",
    "pcr",
    "relaxed_lasso",
    "replacement",
    "ridge",
    "stepwise",
]

_EXACT_ONLY = ("solver", "start", "gap", "n_best", "n_jobs", "client", "checkpoint")
_SELECTING_ONLY = (
    *("k", "criterion", "gamma", "variance", "ridge", "include", "groups", "needs", "not_both"),
    *("time_limit", "callback", *(field.name for field in fields(ConstraintOptions))),
)


def forward(X: Any, y: Any = None, *, p_enter: float | None = None, **options: Any) -> RivalResult:
    """Add the best term while that improves the objective, up to `k` terms.

    With criterion="pvalue", add it while its p-value is below `p_enter`, 0.15 by default.
    """
    return _walk("forward", X, y, options, False, p_enter=p_enter)


def backward(
    X: Any, y: Any = None, *, p_remove: float | None = None, **options: Any
) -> RivalResult:
    """From the full model, drop terms down to `k`, then while that improves the objective.

    With criterion="pvalue", drop while the largest p-value is above `p_remove`, 0.05 by default.
    """
    return _walk("backward", X, y, options, True, p_remove=p_remove)


def stepwise(
    X: Any,
    y: Any = None,
    *,
    from_full: bool = False,
    p_enter: float | None = None,
    p_remove: float | None = None,
    **options: Any,
) -> RivalResult:
    """Make the best addition or removal while it improves the objective, from either end.

    With criterion="pvalue", alternate the moves of `forward` and `backward`.
    """
    return _walk("stepwise", X, y, options, from_full, p_enter=p_enter, p_remove=p_remove)


def replacement(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """Sequential replacement: after each addition, swap terms until no swap helps."""
    return selecting.replacement(_run("replacement", X, y, Options.parse(**options)))


def genetic(
    X: Any,
    y: Any = None,
    *,
    population: int = 100,
    patience: int = 50,
    seed: int = 0,
    **options: Any,
) -> RivalResult:
    """Evolve `population` subsets until `patience` generations in a row bring nothing better."""
    check_number("population", population, whole=True, least=2, optional=False)
    check_number("patience", patience, whole=True, least=1, optional=False)
    check_number("seed", seed, whole=True, optional=False)
    run = _run("genetic", X, y, Options.parse(**options))
    return selecting.genetic(run, population, patience, seed)


def lasso_refit(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """The subset on the lasso path whose least-squares fit has the best objective."""
    return selecting.lasso_refit(_run("lasso_refit", X, y, Options.parse(**options)))


def full_ols(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """Least squares on every term, less those that earlier ones or the rules shut out."""
    parsed = Options.parse(**options)
    refuse(parsed, "full_ols", ["k"], "It keeps every term: leave k out, or use backward.")
    return selecting.full_ols(_run("full_ols", X, y, parsed, by_loss=parsed.criterion is None))


def lasso(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """The lasso on standardised columns.

    Like each shrinkage method, it is tuned on `validation` rows if there are any, and otherwise
    by cross-validation with `folds` and `row_groups`, as in `best_subset_cv`.
    """
    return _shrink("lasso", shrinkage.lasso, X, y, **options)


def relaxed_lasso(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """A blend of the lasso and least squares on its columns. Penalty and blend are both tuned."""
    return _shrink("relaxed_lasso", shrinkage.relaxed_lasso, X, y, **options)


def elastic_net(X: Any, y: Any = None, *, l1_ratio: float = 0.5, **options: Any) -> RivalResult:
    """The elastic net, with that share of lasso in its penalty. It is tuned as `lasso` is."""
    check_number("l1_ratio", l1_ratio, least=0.001, most=1, optional=False)
    method = functools.partial(shrinkage.elastic_net, l1_ratio=l1_ratio)
    return _shrink("elastic_net", method, X, y, **options)


def ridge(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """Ridge regression on every column. It is tuned as `lasso` is."""
    return _shrink("ridge", shrinkage.ridge, X, y, **options)


def pcr(X: Any, y: Any = None, **options: Any) -> RivalResult:
    """Least squares on the leading principal components, whose number is tuned as in `lasso`."""
    return _shrink("pcr", shrinkage.pcr, X, y, **options)


def _run(method: str, X: Any, y: Any, options: Options, by_loss: bool = False) -> Run:
    began = clock()
    refuse(options, method, _EXACT_ONLY, "That option is for the exact search: leave it out.")
    design = build_design(X, y, options)
    if by_loss and options.k is None:
        options = replace(options, k=len(design.schema.terms))
    return Run(build_problem(design, options), options, began)


def _walk(
    method: str, X: Any, y: Any, options: dict[str, Any], from_full: bool, **levels: float | None
) -> RivalResult:
    for name, level in levels.items():
        check_number(name, level, most=1)
        if level is not None and options.get("criterion") != "pvalue":
            raise InputError(f"{name}={level!r} needs criterion='pvalue'. Give both, or neither.")
    if options.get("criterion") != "pvalue":
        run = _run(method, X, y, Options.parse(**options))
        return selecting.walk(run, method, from_full=from_full, both_ways=len(levels) == 2)
    parsed = Options.parse(**options | {"criterion": None})
    remedy = "F tests need a least-squares fit, judged on its own rows: leave that out."
    refuse(parsed, "criterion='pvalue'", ("validation", "ridge", "coef_bounds", "signs"), remedy)
    defaults = {"p_enter": 0.15, "p_remove": 0.05}
    used = {name: defaults[name] if level is None else level for name, level in levels.items()}
    return selecting.walk_by_p_values(
        _run(method, X, y, parsed, by_loss=True),
        method,
        from_full=from_full,
        enter=used.get("p_enter"),
        remove=used.get("p_remove"),
    )


def _shrink(
    name: str,
    method: shrinkage.Method,
    X: Any,
    y: Any,
    /,
    folds: Any = None,
    row_groups: Any = None,
    **options: Any,
) -> RivalResult:
    began, parsed = clock(), Options.parse(**options)
    remedy = "It shrinks each column on its own. Leave that out, or use a selecting method."
    refuse(parsed, name, _EXACT_ONLY + _SELECTING_ONLY, remedy)
    if parsed.validation is not None and not (folds is None and row_groups is None):
        raise InputError(f"{name} is tuned on validation= or by folds=. Give one of them.")
    design = build_design(X, y, parsed)
    if design.schema.rules:
        raise InputError(
            f"{name} cannot honour hierarchy={parsed.hierarchy!r}. Pass hierarchy='none'."
        )
    splits = [] if design.validation else make_splits(design, folds, row_groups)
    with one_blas_thread:
        return replace(shrink(design, parsed, name, method, splits), seconds=clock() - began)
