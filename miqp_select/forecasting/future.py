"""Rows for the periods after the data ends."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.offsets import BDay, BMonthBegin, BMonthEnd, MonthEnd

from miqp_select.arrays import Ints, Mask
from miqp_select.errors import InputError, say
from miqp_select.terms.kinds import as_dates
from miqp_select.terms.source import Table

_RECENT = 30  # times, which set the step to the next
_MOST_ROWS = 10_000_000
_MONTHLY = [
    step
    for n in (1, 3, 6, 12)
    for step in (MonthEnd(n), pd.DateOffset(months=n), BMonthEnd(n), BMonthBegin(n))
]


def series_of(table: Table) -> Ints:
    if table.panel is None:
        return np.zeros(table.n, np.int64)
    return pd.factorize(table.column(table.panel), sort=True)[0]


def steps_ahead(table: Table, known: Mask) -> Ints:
    """How many periods each row comes after the last `known` row of its series, or else 0."""
    periods = pd.Series(table.periods)
    last = periods.where(known).groupby(series_of(table)).transform("max")
    return (periods - last).clip(lower=0).fillna(0).to_numpy(np.int64)


def extended(table: Table, known: Mask, periods: int) -> tuple[pd.DataFrame, Ints]:
    """The frame with rows for that many periods after the last known one, and where those are.

    Rows that it already has for them are kept. A series that has ended gets none.
    """
    frame, series, now = table.frame.reset_index(drop=True), series_of(table), table.periods
    ends = pd.Series(now[known]).groupby(series[known]).max()
    if table.time is not None:
        ends = pd.Series(ends.max(), np.unique(series[now == ends.max()]))
    if len(ends) * periods > _MOST_ROWS:
        raise InputError(say("{periods=} makes too many rows. Give fewer.", periods=periods))
    which = ends.index.to_numpy().repeat(periods)
    when = (ends.to_numpy()[:, None] + np.arange(1, periods + 1)).ravel()
    places = pd.Series(np.arange(table.n), pd.MultiIndex.from_arrays([series, now]))
    places = places[~places.index.duplicated()].reindex(pd.MultiIndex.from_arrays([which, when]))
    lacking = places.isna().to_numpy()
    new = pd.DataFrame(index=range(lacking.sum()))
    if table.panel is not None:  # what never changes within a series is its for good
        groups = frame.drop(columns=table.time or []).groupby(series)
        lasting = (groups.nunique().max() == 1) & (groups.count().max() > 1)
        lasting[table.panel] = True
        new = groups.first().loc[which[lacking], lasting].reset_index(drop=True)
    if table.time is not None:
        frame[table.time] = column = _as_times(table.time, frame[table.time])
        times = _continued(table.time, pd.Index(column).unique().sort_values(), when.max() + 1)
        new[table.time] = times[when[lacking]]
    places[lacking] = table.n + np.arange(len(new))
    return pd.concat([frame, new], ignore_index=True), places.to_numpy(np.int64)


def _as_times(name: str, column: pd.Series) -> pd.Series:
    as_it_is = column.dtype.kind in "iufmM" or isinstance(column.dtype, pd.PeriodDtype)
    return (
        column
        if as_it_is or getattr(column.dtype, "ordered", False)
        else as_dates(name, column, True)
    )


def _continued(name: str, times: pd.Index, count: int) -> pd.Index:
    """At least that many times, of which any new ones keep the step of the latest."""
    if count <= len(times):
        return times
    if (step := _step(times[-_RECENT:])) is None:
        template = (
            "The latest values of {name!r} are too few or not evenly spaced, so the next ones are "
            "unknown. Add a row to the data for each period ahead, with its time."
        )
        raise InputError(say(template, name=name))
    return times.append(pd.Index([times[-1] + step * k for k in range(1, count - len(times) + 1)]))


def _step(times: pd.Index) -> Any:
    if isinstance(times, pd.CategoricalIndex) or len(times) < 2:
        return None
    if isinstance(times, pd.DatetimeIndex):
        wall = times.tz_localize(None)  # a day may have 23 or 25 hours
        days = pd.DateOffset(days=max((wall[-1] - wall[-2]).days, 1))
        for step in (*_MONTHLY, days, BDay()):
            if (wall[:-1] + step == wall[1:]).all():
                return step
    steps = times[1:] - times[:-1]
    even = (
        np.allclose(steps, steps[-1], 1e-2, 0) if times.dtype.kind == "f" else steps.nunique() == 1
    )
    return None if not even else np.mean(steps) if times.dtype.kind == "f" else steps[-1]
