"""The user's frame, and the values of expressions on it."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.errors import InputError, Row, say, suggestion
from miqp_select.terms import values
from miqp_select.terms.expressions import ARITHMETIC, SEASONS, Call, Expression
from miqp_select.terms.kinds import Kind, as_dates, as_numbers, describe, is_numeric


def _as_frame(label: str, data: Any) -> pd.DataFrame:
    """A pandas frame of our own, with text for names, that shares the user's memory if it can."""
    if not values.is_frame(data):
        array = values.as_matrix(label, data)
        return pd.DataFrame(array, columns=values.array_names(array.shape[1]), copy=False)
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, dict) and not any(map(np.ndim, data.values())):
        data = [data]
    try:
        frame = pd.DataFrame(data).copy(deep=False)
    except ValueError as error:
        raise InputError(f"{label} cannot be made into a data frame: {error}.") from None
    frame.columns = [str(name) for name in frame.columns]
    return frame


class Table:
    """Columns are read only when asked for, so a fault in an unused one costs nothing."""

    def __init__(
        self, label: str, data: Any, time: str | None = None, panel: str | None = None
    ) -> None:
        self.label, self.frame, self.time, self.panel = label, _as_frame(label, data), time, panel
        self.indexed = hasattr(data, "iloc")  # whether the index is the user's
        self.n = len(self.frame)
        self._columns: dict[str, pd.Series] = {}
        self._kinds: dict[str, Kind] = {}
        self._levels: dict[Expression, tuple[Ints, list[str]]] = {}
        self._earlier: dict[float, Ints] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns.tolist())

    def column(self, name: str) -> pd.Series:
        if name not in self._columns:
            if name not in self.frame:
                hint = suggestion(name, self.names)
                raise InputError(f"{self.label} has no column {name!r}.{hint}")
            if (column := self.frame[name]).ndim > 1:
                raise InputError(
                    f"{self.label} has {column.shape[1]} columns named {name!r}. Rename or remove "
                    "the duplicates."
                )
            self._columns[name] = column
        return self._columns[name]

    def row(self, position: int) -> Row:
        [index] = self.frame.index[position : position + 1].tolist()
        return Row(int(position), None if str(index) == str(position) else index)

    def is_factor(self, expression: Expression) -> bool:
        """Also refuses a column that is neither numbers nor a factor."""
        if isinstance(expression, Call):
            if expression.function == "lag":
                return self.is_factor(expression.arguments[0])
            return expression.function in ("C", *SEASONS)
        if not isinstance(expression, str):
            return False
        if expression not in self._kinds:
            kind, fault = describe(expression, self.column(expression))
            if fault:
                raise InputError(fault)
            self._kinds[expression] = kind
        return self._kinds[expression] == Kind.FACTOR

    def holds_numbers(self, expression: Expression) -> bool:
        """Unlike `is_factor`, this refuses nothing that a column may hold."""
        if isinstance(expression, str):
            return is_numeric(self.column(expression))
        return not self.is_factor(expression)

    def numbers(self, expression: Expression) -> Floats:
        match expression:
            case str():
                return as_numbers(expression, self.column(expression))
            case Call("lag", (inner, float(steps))):
                return np.append(self.numbers(inner), np.nan)[self.earlier(steps)]
            case Call(part, (str(name),)) if part in SEASONS:
                dates = as_dates(name, self.column(name), local=True)
                return as_numbers(name, getattr(dates.dt, part))
            case Call(function, arguments) if function in ARITHMETIC:
                given = [self.numbers(argument) for argument in arguments]
                with np.errstate(all="ignore"):
                    found = ARITHMETIC[function](*given)
                # A comparison would hide a gap.
                return np.where(np.isnan(given).any(axis=0), np.nan, found)
            case Call(function):
                wanted = "cannot be used as a number" if function == "C" else "takes a column"
                raise InputError(f"{function}() {wanted}. Compute that variable in the frame.")
        return np.full(self.n, expression)

    def vector(self, argument: str, given: Any) -> Floats:
        """The numbers of an expression, or those that were given apart, one for each row."""
        if isinstance(given, Expression):
            return self.numbers(given)
        values.check_aligned(**{"X": self.frame if self.indexed else None, argument: given})
        return values.as_vector(argument, given, self.n)

    def levels(self, expression: Expression) -> tuple[Ints, list[str]]:
        """Each row's level, or -1 for a gap, and the levels in order."""
        if expression not in self._levels:
            match expression:
                case Call("C", (inner,)):
                    found = self.levels(inner)
                case Call("lag", (inner, float(steps))):
                    codes, levels = self.levels(inner)
                    found = np.append(codes, -1)[self.earlier(steps)], levels
                case str():
                    found = _factorized(self.column(expression))
                case _:
                    found = _factorized(self.numbers(expression))
            self._levels[expression] = found
        return self._levels[expression]

    def cells(
        self, factors: Sequence[Expression], rows: Ints
    ) -> tuple[Ints, list[tuple[str, ...]]]:
        """Like `levels`, for the combinations of levels that occur in those rows."""
        codes = np.zeros(len(rows), np.int64)
        cells: list[tuple[str, ...]] = [()]
        for factor in factors:
            own, levels = self.levels(factor)
            own, count = own[rows], len(levels)
            present = (codes >= 0) & (own >= 0)
            codes[present], seen = pd.factorize((codes * count + own)[present], sort=True)
            codes[~present] = -1
            cells = [(*cells[pair // count], levels[pair % count]) for pair in seen.tolist()]
        return codes, cells

    def gaps(self, expressions: Iterable[Expression]) -> dict[str | None, Mask]:
        """The rows that lack a value, by the column at fault. None is for too short a history."""
        found: dict[str | None, Mask] = {}
        for expression in dict.fromkeys(expressions):
            own: dict[str | None, Mask] = {}
            match expression:
                case str():
                    own = {expression: np.asarray(pd.isna(self.column(expression).array))}
                case Call("lag", (inner, float(steps))):
                    earlier = self.earlier(steps)
                    own = {k: v[earlier] & (earlier >= 0) for k, v in self.gaps([inner]).items()}
                    own[None] = own.get(None, False) | (earlier < 0)
                case Call(_, arguments):
                    own = self.gaps(arguments)
            found |= {k: found.get(k, False) | mask for k, mask in own.items() if mask.any()}
        return found

    def check_finite(
        self, name: str, numbers: Floats, rows: Ints, expressions: Iterable[Expression]
    ) -> None:
        """Refuse values at those rows that are not finite, unless a gap explains it."""
        bad = ~np.isfinite(numbers)
        if bad.any():
            for mask in self.gaps(expressions).values():
                bad &= ~mask[rows]
        if bad.any():
            raise InputError(
                say(
                    "{what} at {row}, and must be finite. Correct or remove such rows, or leave "
                    "that term out.",
                    what=f"{self.label}: {name!r} is {numbers[bad.argmax()]}",
                    row=self.row(rows[bad.argmax()]),
                )
            )

    @functools.cached_property
    def periods(self) -> Ints:
        """Each row's place among the distinct times; without a time column, within its series."""
        if self.time is None:
            return pd.Series(self._series).groupby(self._series).cumcount().to_numpy()
        column = self.column(self.time)
        in_order = column.dtype.kind in "iufm" or getattr(column.dtype, "ordered", False)
        return self._complete(self.time, column if in_order else as_dates(self.time, column))

    def earlier(self, steps: float) -> Ints:
        """The row of the same series that many periods before each row, or -1."""
        if steps not in self._earlier:
            keys = pd.Index(self._series * self.n + self.periods)
            if not keys.is_unique:
                raise InputError(
                    say(
                        "{label}: {time=} repeats at {row}, so lags are ambiguous. Remove the "
                        "repeats, or name the column that tells series apart in {panel=}.",
                        label=self.label,
                        time=self.time,
                        row=self.row(keys.duplicated().argmax()),
                    )
                )
            found = keys.get_indexer(keys - int(min(steps, self.n)))
            self._earlier[steps] = np.where(self.periods >= steps, found, -1)
        return self._earlier[steps]

    @functools.cached_property
    def _series(self) -> Ints:
        if self.panel is None:
            return np.zeros(self.n, np.int64)
        return self._complete(self.panel, self.column(self.panel))

    def _complete(self, name: str, column: pd.Series) -> Ints:
        codes = pd.factorize(column, sort=True)[0]
        if (codes < 0).any():
            raise InputError(
                say(
                    "{label}: {name!r} has a missing value at {row}, which leaves that row with "
                    "no place in time. Fill it in, or remove the row.",
                    label=self.label,
                    name=name,
                    row=self.row(codes.argmin()),
                )
            )
        return codes


def level_name(value: Any) -> str:
    """Levels are text, and 4 is the same level as 4.0, which a missing value turns it into."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _factorized(column: Any) -> tuple[Ints, list[str]]:
    codes, distinct = pd.factorize(column, sort=True)
    texts = [level_name(value) for value in distinct.tolist()]
    merged, levels = pd.factorize(np.array(texts, object))
    return np.append(merged, -1)[codes], levels.tolist()
