"""The user's frame, and the values of expressions on it."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.linalg import eigvalsh_tridiagonal

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.errors import InputError, Row, say, suggestion
from miqp_select.terms import values
from miqp_select.terms.expressions import (
    ARITHMETIC,
    MISSING_LEVEL,
    SEASONS,
    Call,
    Expression,
    call,
    product_of,
)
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
        self._absent: dict[Expression, dict[str | None, Mask]] = {}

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

    def with_column(self, name: str, numbers: Floats) -> "Table":
        """As if that column held these numbers, with the same levels and periods."""
        changed = copy.copy(self)
        changed._columns = self._columns | {name: pd.Series(numbers)}
        changed._levels, changed._absent = dict(self._levels), dict(self._absent)
        return changed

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
                # A comparison would hide a missing value.
                return np.where(np.isnan(given).any(axis=0), np.nan, found)
            case Call("missing", (inner,)):
                return self.is_missing(inner).astype(float)
            case Call(function):
                wanted = "takes a column" if function in SEASONS else "cannot be used as a number"
                raise InputError(f"{function}() {wanted}. Compute that variable in the frame.")
        return np.full(self.n, expression)

    def learnt(self, expression: Expression) -> Expression:
        """With this table's means and spreads as numbers, so that new rows are scaled alike."""
        if not isinstance(expression, Call):
            return expression
        arguments = tuple(map(self.learnt, expression.arguments))
        if expression.function not in ("mean", "spread"):
            return Call(expression.function, arguments)
        x = self._finite(arguments[0])
        if expression.function == "mean":
            return average(x)
        return float(np.linalg.norm(x) / np.sqrt(max(len(x) - 1, 1))) or 1.0

    def polynomials(self, name: str, poly: Call) -> list[Expression]:
        """The columns of R's poly(): powers, or polynomials that are orthonormal on this table."""
        variable, degree, raw = poly.arguments
        orders = range(1, int(cast(float, degree)) + 1)
        if raw:
            return [call("power", variable, float(order)) for order in orders]
        x = self._finite(variable)
        if (count := len(np.unique(x))) <= len(orders):
            raise InputError(
                f"{name} needs more than {len(orders)} different values, and has {count}. Lower "
                "the degree."
            )
        # The three-term recurrence gives a matrix whose eigenvalues are the polynomial's roots.
        # As a product over those, it is accurate and needs nothing but arithmetic.
        centre, constant = average(x), float(len(x) ** -0.5)
        x, before, last = x - centre, np.zeros(len(x)), np.full(len(x), constant)
        shifts, norms, found = [], [0.0], []
        for _ in orders:
            shifts.append(x @ last**2)
            following = (x - shifts[-1]) * last - norms[-1] * before
            norms.append(float(np.linalg.norm(following)))
            before, last = last, following / norms[-1]
            roots = (centre + eigvalsh_tridiagonal(shifts, norms[1:-1])).tolist()
            factors = (
                call("divide", call("subtract", variable, root), norm)
                for root, norm in zip(roots, norms[1:], strict=True)
            )
            found.append(product_of([constant, *factors]))
        return found

    def _finite(self, expression: Expression) -> Floats:
        numbers = self.numbers(expression)
        return numbers[np.isfinite(numbers)]

    def vector(self, argument: str, given: Any) -> Floats:
        """The numbers of an expression, or those that were given apart, one for each row."""
        if isinstance(given, Expression):
            return self.numbers(given)
        values.check_aligned(**{"X": self.frame if self.indexed else None, argument: given})
        return values.as_vector(argument, given, self.n)

    def levels(self, expression: Expression) -> tuple[Ints, list[str]]:
        """Each row's level, or -1 if it is missing, and the levels in order."""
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
        self, factors: Sequence[Expression], rows: Ints, fills: Mapping[Expression, Any]
    ) -> tuple[Ints, list[tuple[str, ...]]]:
        """Like `levels`, for the combinations of levels that occur in those rows.

        A factor in `fills` has that level where it is missing.
        """
        codes = np.zeros(len(rows), np.int64)
        cells: list[tuple[str, ...]] = [()]
        for factor in factors:
            own, levels = self.levels(factor)
            if factor in fills:
                levels = list(dict.fromkeys([*levels, fills[factor]]))
                own = np.where(self.is_missing(factor), levels.index(fills[factor]), own)
            own, count = own[rows], len(levels)
            present = (codes >= 0) & (own >= 0)
            codes[present], seen = pd.factorize((codes * count + own)[present], sort=True)
            codes[~present] = -1
            cells = [(*cells[pair // count], levels[pair % count]) for pair in seen.tolist()]
        return codes, cells

    def absent(self, expressions: Iterable[Expression]) -> dict[str | None, Mask]:
        """The rows that lack a value, by the column at fault. None is for too short a history."""
        found: dict[str | None, Mask] = {}
        for expression in dict.fromkeys(expressions):
            if expression not in self._absent:
                own = self._absent_from(expression)
                self._absent[expression] = {k: mask for k, mask in own.items() if mask.any()}
            found |= {k: found.get(k, False) | m for k, m in self._absent[expression].items()}
        return found

    def _absent_from(self, expression: Expression) -> dict[str | None, Mask]:
        match expression:
            case str():
                return {expression: np.asarray(pd.isna(self.column(expression).array))}
            case Call("lag", (inner, float(steps))):
                earlier = self.earlier(steps)
                own = {k: v[earlier] & (earlier >= 0) for k, v in self.absent([inner]).items()}
                return own | {None: own.get(None, False) | (earlier < 0)}
            case Call(_, arguments):
                return self.absent(arguments)
        return {}

    def is_missing(self, *expressions: Expression) -> Mask:
        """The rows in which any of them reads a missing value."""
        masks = (mask for name, mask in self.absent(expressions).items() if name is not None)
        return functools.reduce(np.logical_or, masks, np.zeros(self.n, bool))

    def some_values(self, expression: Expression, rows: Ints) -> set[Any]:
        """Enough of the values in these rows to tell whether there are none, one or several."""
        if self.is_factor(expression):
            return set(self.cells([expression], rows, {})[1])
        if isinstance(expression, Call) and expression.function == "poly":
            expression = expression.arguments[0]
        numbers = self.numbers(expression)[rows]
        numbers = numbers[~np.isnan(numbers)]
        return {numbers.min(), numbers.max()} if len(numbers) else set()

    def fill(
        self, expression: Expression, rows: Ints, weights: Floats | None, folds: Ints | None
    ) -> float | str:
        """What to put for a missing value, by these rows: a number's mean, or a factor's level.

        The level is one of its own, unless the rows could not fit that: then it is the commonest.
        """
        if self.is_factor(expression):
            codes, levels = self.levels(expression)
            if can_be_fitted(lacking := codes[rows] < 0, folds) or lacking.all():
                return MISSING_LEVEL
            return levels[np.bincount(codes[rows] + 1, weights)[1:].argmax()]
        numbers = self.numbers(expression)[rows]
        known = np.isfinite(numbers)
        return average(numbers[known], None if weights is None else weights[known])

    def check_finite(
        self,
        name: str,
        numbers: Floats,
        rows: Ints,
        expressions: Iterable[Expression],
        imputed: bool = False,
    ) -> None:
        """Refuse values at those rows that are not finite, unless a missing value explains it."""
        bad = ~np.isfinite(numbers)
        if bad.any():
            for column, mask in self.absent(expressions).items():
                if column is None or not imputed:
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


def can_be_fitted(marked: Mask, folds: Ints | None) -> bool:
    """Whether a dummy for these rows has some to be fitted on, whichever fold is held out."""
    return bool(marked.any() if folds is None else len(np.unique(folds[marked])) > 1)


def average(numbers: Floats, weights: Floats | None = None) -> float:
    """Exact for a constant, and 0 where there are no numbers."""
    if not len(numbers):
        return 0.0
    return float(numbers[0] + np.average(numbers - numbers[0], weights=weights))


def level_name(value: Any) -> str:
    """Levels are text, and 4 is the same level as 4.0, which a missing value turns it into."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _factorized(column: Any) -> tuple[Ints, list[str]]:
    codes, distinct = pd.factorize(column, sort=True)
    texts = [level_name(value) for value in distinct.tolist()]
    merged, levels = pd.factorize(np.array(texts, object))
    return np.append(merged, -1)[codes], levels.tolist()
