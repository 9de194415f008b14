"""Every method of a comparison, fitted on one set of rows and judged on another."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from miqp_select.arrays import Floats
from miqp_select.clock import clock
from miqp_select.design import Design, Sample
from miqp_select.errors import InputError, say
from miqp_select.evaluation.batch import time_allowed
from miqp_select.evaluation.held_out import linear_predictor
from miqp_select.heuristics import selecting, shrinkage
from miqp_select.heuristics.rival_fit import RivalResult, Stopped
from miqp_select.heuristics.tuning import shrink
from miqp_select.options import Settings
from miqp_select.problem import build_problem
from miqp_select.result import Result, Status
from miqp_select.solvers.dispatch import solve
from miqp_select.solvers.run import Run
from miqp_select.splits import Split, fold, make_splits
from miqp_select.workers import unless_stopped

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
FOR_ANY_FAMILY = (*SELECTING, "lasso", "full_ols")

_RIVALS_SHARE = 2 / 3  # of the time. The exact search has the rest, and whatever they leave.


class Fit(NamedTuple):
    result: Result | None
    predicted: Floats  # the linear predictor of each unseen row
    seconds: float


class Contest(NamedTuple):
    exact: Result
    fits: dict[str, Fit]
    failed: dict[str, str]  # why a method has no fit
    cut_short: bool  # whether that is for lack of time
    unseen: Sample  # without its columns
    sat_out: list[int]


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
    began, limit = clock(), time_allowed(settings)
    if split is None:
        unseen, sat_out = design.test or design.train.take(slice(0)), list[int]()
    else:
        design, unseen, sat_out = fold(design, split)
    problem = build_problem(design, settings, sparse_default=split is not None)

    def rival(name: str, seconds: float) -> Result | Floats:
        run = Run(problem, settings.but(time_limit=seconds))
        stop = functools.partial(_must_stop, run)
        if stop():
            raise Stopped
        if contenders[name] is not None:
            work: Any = functools.partial(_predictions, contenders[name], design, unseen)
        elif name in SHRINKING:
            splits = [] if design.validation else make_splits(design, None, row_groups, inner_folds)
            work = functools.partial(
                shrink, design, settings, name, getattr(shrinkage, name), splits, stop
            )
        elif name in SELECTING:
            work = functools.partial(SELECTING[name], run)
        else:
            own = run.settings.but(k=None)
            work = functools.partial(
                selecting.full_ols, Run(problem.ranked_by(problem.objective, own), own)
            )
        found = unless_stopped(work, stop)
        if found is None or getattr(found, "stopped_early", False):
            raise Stopped
        return found

    def judged(found: Result | Floats, start: float) -> Fit:
        if isinstance(found, Result):
            return Fit(found, linear_predictor(found, unseen), clock() - start)
        return Fit(None, found, clock() - start)

    fits, failed, cut_short = {}, {}, False
    for place, name in enumerate(contenders, 1):
        start = clock()
        left = max(began + _RIVALS_SHARE * limit - start, 0.0)
        try:  # one slow method must not starve the rest
            fits[name] = judged(rival(name, left if place == len(contenders) else left / 2), start)
        except InputError as error:
            failed[name], cut_short = error.message, cut_short or isinstance(error, Stopped)
    start = clock()
    exact = solve(problem, settings.but(time_limit=max(began + limit - start, min(limit, 0.1))))
    fits["exact"] = judged(exact, start)
    cut_short |= exact.status == Status.INTERRUPTED
    return Contest(
        exact, fits, failed, cut_short, unseen._replace(X=unseen.X[:, :0].copy()), sat_out
    )


def _must_stop(run: Run) -> bool:
    """As `run.should_stop`, but it leaves alone a run that another thread is working on."""
    callback: Any = run.settings.search.callback
    return run.seconds_left == 0 or bool(callback(None))


def _predictions(estimator: Any, design: Design, unseen: Sample) -> Floats:
    """The estimator sees the coded columns of the eligible terms, as the other methods do."""
    train, terms = design.train, design.schema.terms
    columns = [j for t in np.flatnonzero(~design.schema.ruled_out) for j in terms[t].columns]
    weights = {} if train.weights is None else {"sample_weight": train.weights}
    if weights and not has_fit_parameter(estimator, "sample_weight"):
        template = "Its fit takes no sample_weight. Drop {weights=}, or use one that does."
        raise InputError(say(template))
    family, X = design.schema.family, unseen.X[:, columns]
    if family != "gaussian" and train.offset is not None:
        raise InputError("It cannot be given the offset.")
    if family == "binomial" and not (
        hasattr(estimator, "predict_proba") and np.isin(train.y, (0, 1)).all()
    ):
        raise InputError("It must be a classifier with predict_proba, and the response 0 or 1.")
    y = train.y if train.offset is None else train.y - train.offset
    fitted = clone(estimator, safe=False).fit(train.X[:, columns], y, **weights)
    if not len(X):
        return unseen.y
    if family == "binomial":
        return logit(np.clip(fitted.predict_proba(X) @ fitted.classes_, 1e-15, 1 - 1e-15))
    predicted = np.ravel(fitted.predict(X))
    if family != "gaussian":
        return np.log(np.maximum(predicted, 1e-300))
    return predicted if unseen.offset is None else predicted + unseen.offset
