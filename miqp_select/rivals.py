"""The usual heuristics, on the same data, options and results as `best_subset`.

The selecting methods take its objectives and its rules. The shrinkage methods take its data and
terms. None proves anything, so every result has the status "heuristic".
"""

import functools
from dataclasses import replace

from miqp_select.clock import clock
from miqp_select.errors import Function, InputError, Option, say
from miqp_select.heuristics import selecting, shrinkage
from miqp_select.heuristics.rival_fit import RivalResult
from miqp_select.heuristics.tuning import shrink
from miqp_select.options import Options, calls, takes
from miqp_select.options.records import CoefficientConstraints
from miqp_select.problem import build_problem
from miqp_select.solvers.run import Run
from miqp_select.splits import make_splits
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


@takes(calls.Forward)
def forward(call: calls.Forward) -> RivalResult:
    """Add the best term while that improves the objective, up to `k` terms.

    With criterion="pvalue", add it while its p-value is below `p_enter`, 0.15 by default.
    """
    return _walk("forward", call, False, p_enter=call.p_enter)


@takes(calls.Backward)
def backward(call: calls.Backward) -> RivalResult:
    """From the full model, drop terms down to `k`, then while that improves the objective.

    With criterion="pvalue", drop while the largest p-value is above `p_remove`, 0.05 by default.
    """
    return _walk("backward", call, True, p_remove=call.p_remove)


@takes(calls.Stepwise)
def stepwise(call: calls.Stepwise) -> RivalResult:
    """Make the best addition or removal while it improves the objective, from either end.

    With criterion="pvalue", alternate the moves of `forward` and `backward`.
    """
    return _walk("stepwise", call, call.from_full, p_enter=call.p_enter, p_remove=call.p_remove)


@takes(calls.Selecting)
def replacement(call: calls.Selecting) -> RivalResult:
    """Sequential replacement: after each addition, swap terms until no swap helps."""
    return selecting.replacement(_run(call, call.options()))


@takes(calls.Genetic)
def genetic(call: calls.Genetic) -> RivalResult:
    """Evolve `population` subsets until `patience` generations in a row bring nothing better."""
    run = _run(call, call.options())
    return selecting.genetic(run, call.population, call.patience, call.seed)


@takes(calls.Selecting)
def lasso_refit(call: calls.Selecting) -> RivalResult:
    """The subset on the lasso path whose least-squares fit has the best objective."""
    return selecting.lasso_refit(_run(call, call.options()))


@takes(calls.FullOls)
def full_ols(call: calls.FullOls) -> RivalResult:
    """Least squares on every term, less those that earlier ones or the rules shut out."""
    return selecting.full_ols(_run(call, call.options(), by_loss=call.criterion is None))


@takes(calls.Shrinking)
def lasso(call: calls.Shrinking) -> RivalResult:
    """The lasso on standardised columns, for any family.

    Like each shrinkage method, it is tuned on `validation` rows if there are any, and otherwise
    by cross-validation with `folds` and `row_groups`, as in `best_subset_cv`.
    """
    return _shrink("lasso", shrinkage.lasso, call)


@takes(calls.Shrinking)
def relaxed_lasso(call: calls.Shrinking) -> RivalResult:
    """A blend of the lasso and least squares on its columns. Penalty and blend are both tuned."""
    return _shrink("relaxed_lasso", shrinkage.relaxed_lasso, call)


@takes(calls.ElasticNet)
def elastic_net(call: calls.ElasticNet) -> RivalResult:
    """The elastic net, with that share of lasso in its penalty. It is tuned as `lasso` is."""
    method = functools.partial(shrinkage.elastic_net, l1_ratio=call.l1_ratio)
    return _shrink("elastic_net", method, call)


@takes(calls.Shrinking)
def ridge(call: calls.Shrinking) -> RivalResult:
    """Ridge regression on every column. It is tuned as `lasso` is."""
    return _shrink("ridge", shrinkage.ridge, call)


@takes(calls.Shrinking)
def pcr(call: calls.Shrinking) -> RivalResult:
    """Least squares on the leading principal components, whose number is tuned as in `lasso`."""
    return _shrink("pcr", shrinkage.pcr, call)


def _run(call: calls.OnData, options: Options, by_loss: bool = False) -> Run:
    began, settings = clock(), options.settings
    design = build_design(call.X, call.y, options)
    if by_loss and settings.objective.k is None:
        settings = settings.but(k=len(design.schema.terms))
    return Run(build_problem(design, settings), settings, began)


def _walk(method: str, call: calls.Walk, from_full: bool, **levels: float | None) -> RivalResult:
    if call.criterion != "pvalue":
        for name, level in levels.items():
            if level is not None:
                template = "{level} needs {criterion=}. Give both, or neither."
                raise InputError(say(template, level=Option(name, level), criterion="pvalue"))
        run = _run(call, call.options(criterion=call.criterion))
        return selecting.walk(run, method, from_full=from_full, both_ways=len(levels) == 2)
    if call.family != "gaussian":
        template = "{criterion=} uses the F tests of least squares. With {family=}, use {aic}."
        aic = Option("criterion", "aic")
        raise InputError(say(template, criterion="pvalue", family=call.family, aic=aic))
    for name in ("validation", "ridge", *CoefficientConstraints.declared):
        if (value := getattr(call, name)) is not None and (name != "ridge" or value):
            raise InputError(
                say(
                    "{criterion=} cannot honour {given}. F tests need a least-squares fit, judged "
                    "on its own rows: leave that out.",
                    criterion="pvalue",
                    given=Option(name, value),
                )
            )
    defaults = {"p_enter": 0.15, "p_remove": 0.05}
    used = {name: defaults[name] if level is None else level for name, level in levels.items()}
    return selecting.walk_by_p_values(
        _run(call, call.options(), by_loss=True),
        method,
        from_full=from_full,
        enter=used.get("p_enter"),
        remove=used.get("p_remove"),
    )


def _shrink(name: str, method: shrinkage.Method, call: calls.Shrinking) -> RivalResult:
    began, options = clock(), call.options()
    if call.validation is not None and not (call.folds is None and call.row_groups is None):
        template = "{method} is tuned on {validation=} or by {folds=}. Give one of them."
        raise InputError(say(template, method=Function(name)))
    design = build_design(call.X, call.y, options)
    if design.schema.rules:
        template, given = (
            "{method} cannot honour {given}. Pass {hierarchy=}.",
            Option("hierarchy", call.hierarchy),
        )
        raise InputError(say(template, method=Function(name), given=given, hierarchy="none"))
    splits = [] if design.validation else make_splits(design, call.folds, call.row_groups)
    with one_blas_thread:
        found = shrink(design, options.settings, name, method, splits)
    return replace(found, seconds=clock() - began)
