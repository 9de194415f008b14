"""Every method of a comparison, fitted on one set of rows and judged on another."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from miqp_select.arrays import Floats
from miqp_select.design import Design, Sample
from miqp_select.errors import InputError
from miqp_select.evaluation.held_out import (
    rule_out,
    squared_errors,
    unfittable,
)
from miqp_select.heuristics import selecting, shrinkage
from miqp_select.heuristics.rival_fit import RivalResult
from miqp_select.heuristics.tuning import shrink
from miqp_select.kernels.compiling import clock
from miqp_select.options import Settings
from miqp_select.problem import build_problem
from miqp_select.result import Result
from miqp_select.solvers.dispatch import solve
from miqp_select.solvers.run import Run
from miqp_select.splits import Split, make_splits

SELECTING: dict[str, Callable[[Run], RivalResult]] = {
    "forward": lambda run: selecting.walk(run, "forward", from_full=False, both_ways=False),
    "backward": lambda run: selecting.walk(run, "backward", from_full=True, both_ways=False),
    "stepwise": lambda run: selecting.walk(run, "stepwise", from_full=False, both_ways=True),
    "replacement": selecting.replacement,
    "genetic": selecting.genetic,
    "lasso_refit": selecting.lasso_refit,
}
SHRINKING = ("lasso", "relaxed_lasso", "elastic_net", "ridge", "pcr")
METHODS = (*SELECTING, *SHRINKING, "full_ols")


class Fit(NamedTuple):
    result: Result | None
    errors: Floats  # squared, one for each unseen row
    seconds: float


class Contest(NamedTuple):
    exact: Result
    fits: dict[str, Fit]
    failed: dict[str, str]  # why a method has no fit
    weights: Floats  # of the unseen rows


def contest(
    design: Design,
    contenders: Mapping[str, Any],
    inner_folds: int,
    row_groups: Any,
    split: Split | None,
    settings: Settings,
) -> Contest:
    """On one outer fold, or with no split on all the training rows and any test rows.

    `contenders` has None for each of our methods, and the user's estimators. The exact search goes
    last, since it can use whatever time is left.
    """
    began, unseen = clock(), design.test or design.train.take(slice(0))
    if split is not None:
        design = rule_out(design, unfittable(design, [split]), "a fold's training rows")
        design, unseen = design.take(split[0]), design.train.take(split[1])
    problem, fits, failed = build_problem(design, settings), {}, {}

    def fit(name: str) -> Result:
        limit = math.inf if settings.search.time_limit is None else settings.search.time_limit
        if name == "exact":
            left = max(began + limit - clock(), limit / 3)
            return solve(problem, settings.but(time_limit=left))
        if name in SHRINKING:
            splits = [] if design.validation else make_splits(design, inner_folds, row_groups)
            return shrink(design, settings, name, getattr(shrinkage, name), splits)
        if name in SELECTING:
            found = SELECTING[name](Run(problem, settings.but(time_limit=limit / 3)))
        else:
            own = settings.but(k=None, time_limit=None)
            found = selecting.full_ols(Run(problem.ranked_by(problem.objective, own), own))
        if found.stopped_early:
            raise InputError("It was stopped before it ended. Allow it more time.")
        return found

    for name in (*contenders, "exact"):
        start = clock()
        try:
            if contenders.get(name) is None:
                result = fit(name)
                fits[name] = Fit(result, squared_errors(result, unseen), clock() - start)
            else:
                errors = _estimator_errors(contenders[name], design, unseen)
                fits[name] = Fit(None, errors, clock() - start)
        except InputError as error:
            if name == "exact":
                raise
            failed[name] = error.message
    return Contest(result, fits, failed, unseen.row_weights)


def _estimator_errors(estimator: Any, design: Design, unseen: Sample) -> Floats:
    """The estimator sees the coded columns of the eligible terms, as the other methods do."""
    train, terms = design.train, design.schema.terms
    columns = [j for t in np.flatnonzero(~design.schema.ruled_out) for j in terms[t].columns]
    weights = {} if train.weights is None else {"sample_weight": train.weights}
    if weights and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError("Its fit takes no sample_weight. Drop weights=, or use one that does.")
    fitted = clone(estimator, safe=False).fit(train.X[:, columns], train.y, **weights)
    if not len(unseen.y):
        return unseen.y
    return (unseen.y - np.ravel(fitted.predict(unseen.X[:, columns]))) ** 2
