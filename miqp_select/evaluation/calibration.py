"""The held-out errors that prediction intervals are made from.

Each comes from a model that was selected and fitted without its row, so the errors include the
luck of the selection, which the final model's own residuals hide.
"""

import functools
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.clock import clock
from miqp_select.design import Design, Sample
from miqp_select.errors import InputError, say
from miqp_select.evaluation.batch import Batch, time_allowed
from miqp_select.evaluation.held_out import means
from miqp_select.forecasting.units import stabilised
from miqp_select.options import Settings
from miqp_select.problem import build_problem
from miqp_select.result import Result
from miqp_select.solvers.dispatch import solve
from miqp_select.splits import Split, fold, make_splits

_ROWS = 20_000  # over all the folds. More would not move a quantile that matters.
_QUANTILES = 1999  # at most, are kept
_SMALL_MEAN, _FEWEST = 2.0, 100  # counts with a lower mean serve only to make up this many
_PATIENCE = 1.0  # seconds that a fold may take beyond twice the search on all the rows


class HeldOut(NamedTuple):
    """One fold's held-out rows, or an even sample of them."""

    y: Floats
    predicted: Floats  # means, by fit and then by row
    weights: Floats
    trained_on: int  # rows

    @classmethod
    def of(cls, fits: Iterable[Result], part: Design, held: Sample) -> "HeldOut":
        stride = (len(part.rows) + len(held.y)) // _ROWS + 1
        some = held.take(np.arange(0, len(held.y), stride))
        predicted = np.array([means(fit, some) for fit in fits])
        return cls(some.y, predicted, some.row_weights * stride, len(part.rows))


def pooled(folds: Collection[HeldOut], settings: Settings) -> tuple[float, ...]:
    """The errors of each fold's last fit in order, or evenly spaced quantiles if they are many."""
    if settings.family == "binomial":
        return ()
    # The first windows of a time series train on so few rows that they say little of the model.
    most = max(one.trained_on for one in folds)
    rows = [(one.y, one.predicted[-1], one.weights) for one in folds if 2 * one.trained_on >= most]
    y, predicted, counts = np.hstack(rows)
    if _are_not_counts(settings, y):
        return ()
    if settings.family != "gaussian":
        # A count whose mean is near 0 is nearly always 0. Its tiny error would narrow the intervals
        # of all the other rows.
        largest = np.argsort(-predicted)[: max(np.sum(predicted >= _SMALL_MEAN), _FEWEST)]
        y, predicted, counts = y[largest], np.minimum(predicted[largest], 1e300), counts[largest]
    values = stabilised(settings.family, y) - stabilised(settings.family, predicted)
    if settings.objective.weight_type != "frequency":
        counts = np.ones(len(values))
    order, total = np.argsort(values), counts.sum()
    kept = min(max(round(total), len(values)), _QUANTILES)
    places = np.searchsorted(counts[order].cumsum(), total * (np.arange(kept) + 0.5) / kept)
    return tuple(values[order][places].tolist())


def _are_not_counts(settings: Settings, y: Floats) -> bool:
    return settings.family == "poisson" and bool((y % 1).any())


def solve_with_errors(design: Design, settings: Settings, began: float) -> Result:
    """The best subset, with the errors of the same search repeated in folds."""
    if settings.family == "binomial":
        template = (
            "A yes/no outcome has no useful prediction interval: its predicted probability already "
            "says how likely each value is. Leave {intervals=} out."
        )
        raise InputError(say(template))
    if _are_not_counts(settings, design.train.y):
        template = (
            "Poisson intervals are for whole counts. Give the counts with their exposure as an "
            "offset, or use {family=}."
        )
        raise InputError(say(template, family="quasipoisson"))
    splits = make_splits(design, None, default=10)
    if design.periods is not None:
        splits = splits[len(splits) * 2 // 5 :]  # see `pooled`
    batch = Batch(settings.but(checkpoint=None, n_best=1, within=None, start=None), began)
    first = (
        settings if settings.search.time_limit is None else settings.but(time_limit=batch.limit / 2)
    )
    result = solve(build_problem(design, settings), first, began)
    if result.status == "interrupted":
        note = "The search was interrupted, so the model has no held-out errors for intervals."
        return replace(result, notes=(*result.notes, note))
    search = functools.partial(_search_fold, design, 2 * result.seconds + _PATIENCE)
    folds = batch.run(search, splits, "folds for the intervals")
    notes: tuple[str, ...] = ()
    if len(folds) < len(splits):
        notes += (f"The intervals rest on only {len(folds)} of the {len(splits)} folds.",)
    errors = pooled(folds.values(), settings)
    return replace(
        result, held_out_errors=errors, notes=result.notes + notes, options=settings.plain()
    )


def _search_fold(design: Design, patience: float, split: Split, settings: Settings) -> HeldOut:
    began, (part, held, _) = clock(), fold(design, split)
    problem = build_problem(part, settings, sparse_default=True)
    fit = solve(problem, settings.but(time_limit=min(time_allowed(settings), patience)), began)
    return HeldOut.of([fit], part, held)
