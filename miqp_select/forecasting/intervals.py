"""Predictions with intervals that allow for the selection."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.errors import Advice, InputError, listing, say
from miqp_select.extraction import Fitted, one_model
from miqp_select.forecasting.future import extended, steps_ahead
from miqp_select.forecasting.recursion import expressions_of, walk_ahead
from miqp_select.forecasting.units import Units, stabilised
from miqp_select.options import check_number
from miqp_select.result import Result
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.expressions import Call, sources
from miqp_select.terms.source import Table

_DRAWS = 4000  # of the errors along a path
_OFFSET = "(offset)"
_WITHOUT = Advice("For the predictions alone, pass level=None.", "Leave --level out.")


def forecast(
    model: Fitted,
    data: Any,
    *,
    periods: int | None = None,
    level: float | None = 0.9,
    offset: Any = None,
) -> pd.DataFrame:
    """Predictions in the response's own units, with the `lower` and `upper` ends of an interval.

    There is one row for each row of `data`. With `periods`, `data` is the history, and there is one
    for each of that many periods after its last known response. Where the model has lags of the
    response, predictions stand in for the unknown ones, and the intervals widen.

    The intervals come from the held-out errors that `best_subset_cv` keeps, as does `best_subset`
    with intervals=True. With level=None there are none. `offset` is as in `predict`.
    """
    model = one_model(model)
    check_number("periods", periods, whole=True, least=1)
    check_number("level", level, least=0.001, most=0.999)
    coding, family = cast(TermCoding, model.schema.coding), model.schema.family
    errors = np.zeros(0) if level is None else _errors(model, level)
    tails = [] if level is None else [(1 - level) / 2, (1 + level) / 2]
    units, table = Units.of(coding.response, family), coding.read("The data", data)
    if offset is not None and not isinstance(offset, str):
        table.frame[_OFFSET], offset = table.vector("offset", offset), _OFFSET
    wanted, index = np.arange(table.n), table.frame.index
    if periods is not None:
        frame, wanted = extended(table, _known(table, units), periods)
        table = Table(table.label, frame, table.time, table.panel)
        index = _index(table, wanted, periods)
    # The frame's columns are now named as in the fit, whatever the data was.
    coding = replace(coding, named=True)
    model = replace(model, schema=replace(model.schema, coding=coding))

    predicted = stabilised(family, model.predict(table.frame, offset=offset))
    margins = [0.0, *(np.quantile(errors, tails, method="weibull") if tails else ())]
    levels = np.column_stack([units.level(predicted + margin, table) for margin in margins])
    if (ahead := _ahead(model, table, units)).max() > 1:
        for row, found in _further(model, table, ahead, errors, tails, offset):
            levels[row] = found

    values = units.own(levels[wanted], table)
    if periods is not None:
        steps = wanted.reshape(-1, periods)
        values[_incomplete(model, table, units, steps, np.isnan(values[:, 0])).ravel()] = np.nan
    values[:, 1:].sort(axis=1)  # a step of the way back may have turned them round
    if family == "poisson" and tails:
        lower, upper = np.ceil(values[:, 1] - 1e-9), np.floor(values[:, 2] + 1e-9)
        values[:, 1:] = np.sort([lower + 0.0, upper], axis=0).T
    return pd.DataFrame(values, index, ["prediction", "lower", "upper"][: values.shape[1]])


def _further(
    model: Result, table: Table, ahead: Ints, errors: Floats, tails: list[float], offset: Any
) -> Iterator[tuple[int, Floats]]:
    """For each row more than one period ahead, its level and the ends of its interval."""
    shock, draws, common = 0.0, np.zeros((0, 1)), np.zeros(1)
    if tails and (shock := float(errors.std())):
        # A row of draws for each age of error, so that a later step's sum extends an earlier one's.
        grid = np.quantile(errors, (np.arange(_DRAWS) + 0.5) / _DRAWS, method="weibull")
        random = np.random.default_rng(0)
        common = random.permutation(grid - grid.mean())
        draws = random.permuted(np.tile(grid, (ahead.max(), 1)), axis=1)
    # The share of an error's variance that is due to estimating the coefficients. It recurs in
    # every period, so the errors of two periods have about this correlation.
    shared = (model.size + 1) / (model.criteria.n + model.size + 1)
    for rows, centres, effects in walk_ahead(model, table, ahead, shock, offset):
        for row, centre, own in zip(rows, centres, effects.T, strict=True):
            if (step := ahead[row]) > 1:
                recurring = np.sqrt(shared * max(own.sum() ** 2 - own @ own, 0))
                sums = own[:step][::-1] @ draws[:step] + recurring * common
                yield row, centre + np.append(0, np.quantile(sums, tails))


def _errors(model: Result, level: float) -> Floats:
    if model.schema.family == "binomial":
        template = (
            "A yes/no outcome has no useful prediction interval: it is 0 or 1, and the predicted "
            "probability already says how likely each is. {without}"
        )
    elif not model.held_out_errors:
        template = (
            "This model has no held-out errors to make intervals from. Fit it with {intervals=}, "
            "or with {best_subset_cv()}. {without}"
        )
    elif len(model.held_out_errors) < (needed := math.ceil(2 / (1 - level) - 1 - 1e-9)):
        template = (
            "{level=} needs {needed} held-out errors, and the model has {n}. Lower {--level}."
        )
        raise InputError(say(template, level=level, needed=needed, n=len(model.held_out_errors)))
    else:
        return np.array(model.held_out_errors)
    raise InputError(say(template, intervals=True, without=_WITHOUT))


def _known(table: Table, units: Units) -> Mask:
    """The rows that have a response. Without its column, all of them are history."""
    if not isinstance(units.reached, str) or units.reached not in table.names:
        return np.ones(table.n, bool)
    if not (known := table.column(units.reached).notna().to_numpy()).any():
        raise InputError(f"The data has no value of {units.reached!r} to forecast from.")
    return known


def _ahead(model: Result, table: Table, units: Units) -> Ints:
    """Each row's steps after the last known response, if the model feeds on its own response."""
    name = units.reached
    if not isinstance(name, str) or not any(name in sources(e) for e in expressions_of(model)):
        return np.zeros(max(table.n, 1), np.int64)
    ahead = steps_ahead(table, _known(table, units))
    if model.schema.family == "binomial" and ahead.max() > 1:
        raise InputError(
            "A probability cannot stand in for a lagged yes/no outcome, so this model sees only "
            "one period ahead. To see further, fit it with longer lags alone."
        )
    return ahead


def _index(table: Table, rows: Ints, periods: int) -> pd.Index:
    keys = table.frame.iloc[rows][list(filter(None, [table.panel, table.time]))]
    if table.time is None:
        keys = keys.assign(ahead=np.arange(len(rows)) % periods + 1)
    return keys.set_index(list(keys)).index


def _incomplete(model: Result, table: Table, units: Units, rows: Ints, failed: Mask) -> Mask:
    """Which `rows`, by series and step, lack what the model needs. A step that all lack is refused.

    An unknown future value is not one for a model to impute.
    """
    absent = table.absent(expressions_of(model))
    lacking = {
        name: mask[rows] for name, mask in absent.items() if name not in (None, units.reached)
    }
    incomplete = np.any([failed.reshape(rows.shape), *lacking.values()], axis=0)
    if (steps := incomplete.all(axis=0)).any():
        names = [name for name, mask in lacking.items() if mask.any()]
        raise InputError(
            f"The forecast {steps.argmax() + 1} period(s) ahead needs values of "
            f"{listing(names) or 'the response or the offset'} that the data lacks. Give enough "
            "history, add rows with their future values, or fit with longer lags."
            + " A left side with two columns, such as y / pop, gives no forecast of either."
            * isinstance(units.reached, Call)
        )
    return np.asarray(incomplete)
