"""The exact search beside its rivals: on the objective, and on rows that none of them saw."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from miqp_select.arrays import Floats
from miqp_select.clock import clock
from miqp_select.design import Design
from miqp_select.errors import InputError, listing, say
from miqp_select.evaluation.batch import Batch, warn_unless_all_proven
from miqp_select.evaluation.contest import (
    FOR_ANY_FAMILY,
    METHODS,
    SELECTING,
    SHRINKING,
    Contest,
    contest,
)
from miqp_select.evaluation.held_out import area_under_curve, log_losses, mean_and_error, row_losses
from miqp_select.evaluation.reports import Report
from miqp_select.heuristics.tuning import check_applies
from miqp_select.options import Options, calls, check_choice, takes
from miqp_select.result import Result, Status
from miqp_select.splits import Splits, make_splits, sat_out_note
from miqp_select.terms import build_design


class Entry(NamedTuple):
    """One method in a comparison."""

    method: str
    result: Result | None  # on all the training rows; None for the user's own estimator
    seconds: float  # for that fit
    mse: float  # on rows that it did not see; see Comparison.measure
    se: float
    difference: float  # from the exact search's error on the same rows
    paired_se: float
    ignores: tuple[str, ...]  # the constraints that it cannot honour
    auc: float | None = None  # for a yes/no response


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Report):
    """`entries` starts with the exact search, whose result on all rows is `result`."""

    result: Result
    entries: tuple[Entry, ...]
    n_folds: int | None  # the outer folds that were done, or None with test rows
    status: Status  # optimal only if every exact search was proven
    n_proven: int
    n_searches: int
    seconds: float
    notes: tuple[str, ...]

    @property
    def measure(self) -> str:
        """What the entries' `mse` holds."""
        family = self.result.schema.family
        return {"gaussian": "MSE", "binomial": "log loss"}.get(family, "deviance")

    def optimisation(self) -> pd.DataFrame:
        """Each selecting method against the exact search, with the same objective and size cap."""
        exact, rows = self.result, {}
        for entry in self.entries:
            if entry.method in ("exact", *SELECTING) and (fit := entry.result):
                worse = (fit.objective - exact.objective) * (-1 if fit.criterion == "adjr2" else 1)
                rows[entry.method] = {
                    "size": fit.size,
                    "objective": fit.objective,
                    "worse_by": worse if fit.terms != exact.terms else 0.0,
                    "status": str(fit.status),
                    "seconds": entry.seconds,
                    "missed": tuple(term for term in exact.terms if term not in fit.terms),
                    "added": tuple(term for term in fit.terms if term not in exact.terms),
                }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("method")

    def prediction(self) -> pd.DataFrame:
        """Each method's error on unseen rows, and its paired difference from the exact search."""
        table = pd.DataFrame(self.entries).set_index("method")
        table["size"] = pd.array([fit and fit.size for fit in table["result"]], "Int64")
        table["ignores"] = table["ignores"].map(", ".join)
        auc = ["auc"] * (self.result.schema.family == "binomial")
        table = table[["size", "mse", "se", "difference", "paired_se", *auc, "seconds", "ignores"]]
        return table.rename(columns={"mse": self.measure.lower().replace(" ", "_")})

    def table(self) -> pd.DataFrame:
        """Both tables in one, with a row for each method."""
        return self.prediction().join(self.optimisation().drop(columns=["size", "seconds"]))


@takes(calls.Compare)
def compare(call: calls.Compare) -> Comparison:
    """Run the exact search and its rivals on one problem, given by the options of `best_subset`.

    `methods` names the rivals, and `estimators` adds scikit-learn estimators by name. Prediction
    is measured on the `test` rows if there are any. Otherwise every method is run afresh in each
    of `outer_folds` (5 by default; given as in `best_subset_cv`, with `row_groups`). Shrinkage
    methods are tuned on the `validation` rows, or else by `inner_folds` folds of their training
    rows. `time_limit` is for the whole.
    """
    options = call.options(time_limit=call.time_limit)
    contenders = _contenders(call.methods, call.estimators or {}, call.family)
    batch = Batch(options.settings)
    design = build_design(call.X, call.y, options)
    if design.test is None:
        splits = make_splits(design, call.outer_folds, call.row_groups, default=5)
    elif call.outer_folds is None:
        design, splits = _testable(design), Splits(0, [])
    else:
        template = "Prediction is measured on {test=} or by {outer_folds=}. Give one of them."
        raise InputError(say(template))

    task = functools.partial(contest, design, contenders, call.inner_folds, call.row_groups)
    whole = batch.run(task, [None], "all rows", share=0.35 if splits else 1.0)[0]
    folds = []
    if splits and batch.seconds_left:
        contenders = {name: own for name, own in contenders.items() if name in whole.fits}
        task = functools.partial(contest, design, contenders, call.inner_folds, call.row_groups)
        least = 3 * sum(whole.fits[name].seconds for name in contenders)
        folds = list(batch.run(task, splits, "outer folds", least=least).values())
    # A fold that was cut short would pair unlike with unlike.
    folds = [part for part in folds if not part.cut_short] or folds * (not batch.interrupted)
    names = sorted(whole.fits, key=lambda name: name != "exact")
    errors, weights = _fold_errors(folds, names) if splits else _row_errors(whole, names)
    scores = [*mean_and_error(errors, weights), *mean_and_error(errors - errors[:, :1], weights)]
    entries = []
    for name, (mse, se, *paired) in zip(names, np.transpose(scores).tolist(), strict=True):
        (result, _, seconds), ignores = whole.fits[name], _ignored(name, design, options)
        auc = _auc(folds if splits else [whole], name) if call.family == "binomial" else None
        entries.append(Entry(name, result, seconds, mse, se, paired[0], paired[1], ignores, auc))

    notes = [*whole.exact.notes, *splits.notes]
    notes += sat_out_note(design.schema, (term for part in folds for term in part.sat_out))
    failed = {name: why for part in (*folds, whole) for name, why in part.failed.items()}
    for name, why in failed.items():
        fate = "failed in a fold" if name in names else "is left out"
        notes.append(say("{name} {fate}. {why}", name=name, fate=fate, why=why))
    statuses, planned = [part.exact.status for part in (whole, *folds)], 1 + len(splits)
    status, proven = batch.status(statuses, planned), statuses.count(Status.OPTIMAL)
    warn_unless_all_proven(proven, planned, status)
    n_folds, seconds = len(folds) if splits else None, clock() - batch.began
    exact = replace(whole.exact, options=options.settings.plain())  # not the batch's own
    return Comparison(
        exact, tuple(entries), n_folds, status, proven, planned, seconds, tuple(notes)
    )


def _row_errors(part: Contest, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Errors by unseen row and then by method, NaN if it failed, and the rows' weights."""
    y = part.unseen.y
    predicted = [part.fits[name].predicted if name in part.fits else y * np.nan for name in names]
    family, linear = part.exact.schema.family, np.array(predicted)
    with np.errstate(invalid="ignore"):
        errors = log_losses(y, linear) if family == "binomial" else row_losses(family, y, linear)
    return errors.T, part.unseen.row_weights


def _auc(parts: Sequence[Contest], name: str) -> float:
    """The mean over the parts that have both outcomes."""
    if any(name not in part.fits for part in parts):
        return np.nan
    areas = [
        area_under_curve(part.unseen.y, part.fits[name].predicted, part.unseen.row_weights)
        for part in parts
    ]
    return float(pd.Series(areas, dtype=float).mean())


def _fold_errors(folds: Sequence[Contest], names: Sequence[str]) -> tuple[Floats, Floats]:
    """Likewise by fold. All NaN if no fold was done."""
    by_row = [_row_errors(part, names) for part in folds]
    errors = [np.average(own, axis=0, weights=weights) for own, weights in by_row]
    weights = [weights.sum() for _, weights in by_row]
    return np.array(errors or [np.full(len(names), np.nan)]), np.array(weights or [1.0])


def _contenders(
    methods: Sequence[str] | None, estimators: Mapping[str, Any], family: str
) -> dict[str, Any]:
    """By name, None for one of our methods, or else the user's estimator."""
    if methods is None:
        methods = METHODS if family == "gaussian" else FOR_ANY_FAMILY
    methods = [methods] if isinstance(methods, str) else list(methods)
    for method in methods:
        check_choice("methods", method, METHODS)
        if method in SHRINKING:
            check_applies(method, family)
    for name, estimator in estimators.items():
        if name in ("exact", *METHODS):
            raise InputError(
                say("{--estimators}: {name!r} is a method here. Use another name.", name=name)
            )
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError(
                say("{--estimators}: {name!r} has no fit and predict. Give a regressor.", name=name)
            )
    return dict.fromkeys(methods) | dict(estimators)


def _testable(design: Design) -> Design:
    """Without the test rows that have a new level, so that all methods are judged on the same."""
    schema, new = design.schema, design.new_in_test
    if design.test is None or new is None or not new.any():
        return design
    names = listing(schema.terms[term].name for term, _ in schema.untestable)
    if new.all():
        template = (
            "Every test row has a level of {names} that the training rows lack. Name that in "
            "{--exclude}, or give other rows."
        )
        raise InputError(say(template, names=names))
    note = f"Prediction leaves out the {new.sum():,} test rows that have a new level of {names}."
    schema = replace(schema, untestable=(), notes=(*schema.notes, note))
    test = design.test.take(np.flatnonzero(~new))
    return replace(design, schema=schema, test=test, new_in_test=None)


def _ignored(method: str, design: Design, options: Options) -> tuple[str, ...]:
    if method in ("exact", *SELECTING):
        return ()
    schema, k = design.schema, options.settings.objective.k
    asked = {"k": k is not None and k < len(schema.terms)}
    if method != "full_ols":
        asked |= {
            "include": any(not rule.given for rule in schema.rules),
            "hierarchy or needs": any(rule.given and rule.one_of for rule in schema.rules),
            "not_both": options.terms.not_both is not None,
            "whole factors or groups": any(len(term.columns) > 1 for term in schema.terms),
            "constraints": options.settings.constraints.constrained,
        }
    return tuple(name for name, given in asked.items() if given)
