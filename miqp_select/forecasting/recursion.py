"""Predictions that feed on earlier ones, and how an error spreads through them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.errors import InputError
from miqp_select.forecasting.future import series_of
from miqp_select.forecasting.units import Units, stabilised
from miqp_select.result import Result
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.expressions import Call, Expression
from miqp_select.terms.source import Table

_PATH = "(path)"  # a column that tells the copies of the series apart
_MOST_ROWS = 100_000_000  # that are coded, over all periods and copies


def expressions_of(model: Result) -> list[Expression]:
    """All that a prediction in the response's own units reads."""
    coding = cast(TermCoding, model.schema.coding)
    read = [part for j in model.used_columns for part in coding.reads(coding.columns[j])]
    undone = Units.of(coding.response, model.schema.family).to_level
    return [*read, *coding.offsets, *(other for step in undone for other in step.others)]


def walk_ahead(
    model: Result, table: Table, ahead: Ints, shock: float, offset: str | None
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """For each period with rows `ahead`: those rows, their levels, and the errors' effects.

    Each prediction stands in for the response in later periods. Beside that path, one copy of the
    series for each step has an error of size `shock` at that step alone. `effects[j]` is by how
    much each row's level moves for a unit of error at step j + 1. That is exact where the model
    is linear in its lagged response. With no `shock` there are no copies.
    """
    schema, coding = model.schema, cast(TermCoding, model.schema.coding)
    units, series = Units.of(coding.response, schema.family), series_of(table)
    name, periods, memory = cast(str, units.reached), table.periods, _memory(expressions_of(model))
    copies = 1 + int(ahead.max()) * bool(shock)
    if np.count_nonzero(ahead) * copies * (memory + 1) > _MOST_ROWS:
        raise InputError("That is too far ahead for so many series. Forecast fewer at a time.")
    coding = replace(coding, panel=_PATH)
    model = replace(model, schema=replace(schema, coding=coding))
    responses, slot = np.full((copies, np.count_nonzero(ahead)), np.nan), (ahead > 0).cumsum() - 1
    observed = table.numbers(name)
    for period in np.unique(periods[ahead > 0]):
        rows = np.flatnonzero((period - memory <= periods) & (periods <= period))
        now = (periods[rows] == period) & (ahead[rows] > 0)
        frame = table.frame.iloc[np.tile(rows, copies)].copy()
        frame[_PATH] = (np.arange(copies)[:, None] * table.n + series[rows]).ravel()
        frame[name] = np.where(ahead[rows] > 0, responses[:, slot[rows]], observed[rows]).ravel()
        shocks = shock * (np.arange(copies)[:, None] == ahead[rows])
        predicted = stabilised(schema.family, model.predict(frame, offset=offset))
        levels = units.level(predicted + shocks.ravel(), coding.read(table.label, frame))
        levels = levels.reshape(copies, -1)[:, now]
        responses[:, slot[rows[now]]] = units.own(levels, table)
        yield rows[now], levels[0], (levels[1:] - levels[0]) / (shock or 1.0)


def _memory(expressions: Iterable[Expression]) -> int:
    """How many periods back they look."""
    calls = (expression for expression in expressions if isinstance(expression, Call))
    lags = (
        _memory(call.arguments)
        + (int(cast(float, call.arguments[1])) if call.function == "lag" else 0)
        for call in calls
    )
    return max(lags, default=0)
