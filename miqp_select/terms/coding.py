"""How each column of a design is computed from the user's data.

The description is plain data, so the same one fits, predicts, and is saved with a model.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.design import Sample
from miqp_select.errors import InputError, say
from miqp_select.terms import values
from miqp_select.terms.expressions import MISSING_LEVEL, Call, Expression

if TYPE_CHECKING:
    from miqp_select.terms.source import Table


@dataclass(frozen=True)
class Crossing:
    """One factor or several, and the combinations of their levels that the data had."""

    name: str
    factors: tuple[Expression, ...]
    cells: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Column:
    """The product of some numbers and, if there is a crossing, the dummy of one of its cells."""

    name: str
    numbers: tuple[Expression, ...]
    crossing: int | None = None
    cell: int = 0

    @property
    def marks(self) -> Expression | None:
        """For an indicator, the number whose missing values it marks."""
        match self.numbers:
            case (Call("missing", (marked,)), *_):
                return marked
        return None


@dataclass(frozen=True)
class Origin:
    """The rows of a table that a Sample was coded from."""

    table: "Table"
    rows: Ints

    def __getitem__(self, some: Ints | slice) -> "Origin":
        return Origin(self.table, self.rows[some])


@dataclass(frozen=True)
class TermCoding:
    columns: tuple[Column, ...]
    crossings: tuple[Crossing, ...] = ()
    positions: tuple[str, ...] = ()  # what an array's columns are; none after a formula
    named: bool = True  # whether those names came from the user
    response: Expression | None = None  # unless y was given apart
    weights: str | None = None
    time: str | None = None
    panel: str | None = None
    family: str = "gaussian"
    outcomes: tuple[str, ...] = ()  # the levels of the response that are coded as 0 and 1
    offsets: tuple[Expression, ...] = ()  # which add up
    offset_apart: bool = False  # whether a vector, which no data holds, was added to them
    fills: tuple[tuple[Expression, float | str], ...] = ()  # what is put for a missing value

    def encode(self, data: Any, columns: Sequence[int]) -> Floats:
        """A row has NaN where a value that it needs is missing, unless that is imputed."""
        if (picked := self._picked(data, columns)) is not None:
            return picked
        table = self.read("The data", data)
        return self.strictly(table, np.arange(table.n), columns)

    def offset_of(self, data: Any, offset: Any = None) -> Floats | None:
        """`offset` is a number, a vector or a column's name. See `offset_parts`."""
        if not (parts := self.offset_parts("The data", offset)):
            return None
        table = self.read("The data", data)
        total = np.zeros(table.n)
        for part in parts:
            total += table.vector("offset", part)
        read = [part for part in parts if isinstance(part, str | Call)]
        if not self.offset_apart and offset is None:
            table.check_finite("offset", total, np.arange(table.n), read)
        return total

    def offset_parts(self, label: str, given: Any) -> tuple[Any, ...]:
        """What is `given` stands for the fit's vector if it had one, or else for the whole."""
        if given is None:
            if self.offset_apart:
                template = (
                    "{label} needs an offset, since the model was fitted with a vector as "
                    "{offset=}. Give one for these rows too: as {offset=}, or in held-out rows as "
                    "(X, y, weights, offset)."
                )
                raise InputError(say(template, label=label))
            return self.offsets
        if not (self.offsets or self.offset_apart):
            raise InputError(f"{label} comes with an offset, but the model has none. Leave it out.")
        given = float(given) if isinstance(given, Real) else given
        return (*self.offsets, given) if self.offset_apart else (given,)

    def read(self, label: str, data: Any) -> "Table":
        """Other data, with its columns named as in the fit."""
        from miqp_select.terms.source import Table

        width = len(self.positions)
        if not values.is_frame(data):
            if not width:
                raise InputError(f"{label} is not a data frame, and a formula needs column names.")
            array = values.as_array(label, data)
            data = array[None] if array.ndim == 1 and width > 1 else array
        elif hasattr(data, "iloc") and data.ndim == 1 and data.index.inferred_type == "string":
            data = data if data.name in self.positions else dict(data.items())  # one row
        table = Table(label, data, self.time, self.panel)
        if values.is_frame(data) and (self.named or set(table.names) <= set(self.positions)):
            return table
        if len(table.names) != width:
            raise InputError(
                f"{label} has {len(table.names)} columns, but the model was given {width}. Give "
                "the same columns in the same order."
            )
        table.frame.columns = list(self.positions)
        return table

    def reads(self, column: Column) -> tuple[Expression, ...]:
        factors = () if column.crossing is None else self.crossings[column.crossing].factors
        return column.numbers + factors

    def strictly(self, table: "Table", rows: Ints, columns: Sequence[int]) -> Floats:
        matrix, unseen = self.compute(table, rows, columns)
        for reason in unseen.values():
            raise InputError(
                say(
                    "{reason} Recode or remove such rows, or refit without that term.",
                    reason=reason,
                )
            )
        return matrix

    def unknown(self, table: "Table", rows: Ints) -> Mask:
        """The rows with a level, or a combination of levels, that has no column."""
        found = np.zeros(len(rows), bool)
        for index in {column.crossing for column in self.columns if column.crossing is not None}:
            found |= self._locate(index, table, rows)[0] == -1
        return found

    def compute(
        self, table: "Table", rows: Ints, columns: Sequence[int], check: bool = True
    ) -> tuple[Floats, dict[int, str]]:
        """The matrix, and for each crossing with a cell that it does not know, which and where."""
        matrix, fills = np.ones((len(rows), len(columns)), order="F"), dict(self.fills)
        cells: dict[int, Floats] = {}
        unseen: dict[int, str] = {}
        for out, column in zip(matrix.T, (self.columns[j] for j in columns), strict=True):
            if (index := column.crossing) is not None:
                if index not in cells:
                    cells[index], reason = self._locate(index, table, rows)
                    unseen |= {index: reason} if reason else {}
                out[:] = np.where(np.isnan(cells[index]), np.nan, cells[index] == column.cell)
            for expression in column.numbers:
                numbers = table.numbers(expression)[rows]
                if expression in fills:
                    numbers[table.is_missing(expression)[rows]] = fills[expression]
                with np.errstate(all="ignore"):
                    out *= numbers
            if check:
                table.check_finite(column.name, out, rows, self.reads(column), bool(fills))
        return matrix, unseen

    def imputing(
        self,
        expressions: Iterable[Expression],
        origin: Origin,
        weights: Floats | None,
        folds: Ints | None = None,
    ) -> "TermCoding":
        table, rows = origin.table, origin.rows
        fills = tuple((e, table.fill(e, rows, weights, folds)) for e in dict.fromkeys(expressions))
        return replace(self, fills=fills)

    def refitted(self, sample: Sample) -> "TermCoding":
        table, rows = sample.origin.table, sample.origin.rows

        def kept(column: Column) -> Column:
            """Rows with no missing value would have no indicator, so it is zero for all others."""
            if column.marks is None or table.is_missing(column.marks)[rows].any():
                return column
            return replace(column, numbers=(column.numbers[0], 0.0))

        coding = self.imputing(dict(self.fills), sample.origin, sample.weights)
        return replace(coding, columns=tuple(map(kept, self.columns)))

    def recoded(self, sample: Sample) -> Sample:
        table, rows = sample.origin.table, sample.origin.rows
        imputed = [j for j, column in enumerate(self.columns) if table.absent(self.reads(column))]
        X = sample.X.copy(order="K")
        X[:, imputed] = self.compute(table, rows, imputed)[0]
        return sample._replace(X=X)

    def is_indicator(self, column: Column) -> bool:
        """Whether it marks the missing values of a number or of a factor."""
        cell = () if column.crossing is None else self.crossings[column.crossing].cells[column.cell]
        return bool(self.fills) and (column.marks is not None or MISSING_LEVEL in cell)

    def _picked(self, data: Any, columns: Sequence[int]) -> Floats | None:
        """Columns that an array holds as they are, without the cost of pandas."""
        if type(data) is not np.ndarray or data.dtype.kind not in "biuf":
            return None
        names = self.positions
        if data.shape[1:] != (len(names),) or any(
            j >= len(names) or self.reads(self.columns[j]) != (names[j],) for j in columns
        ):
            return None
        picked = data[:, columns].astype(float, copy=False)
        special = ~np.isfinite(picked) if self.fills else np.isinf(picked)
        return None if self.crossings or special.any() else picked

    def _locate(self, index: int, table: "Table", rows: Ints) -> tuple[Floats, str]:
        """Each row's cell: -1 if it is unknown, and NaN if missing. And the first unknown one."""
        crossing = self.crossings[index]
        codes, cells = table.cells(crossing.factors, rows, dict(self.fills))
        known = {cell: i for i, cell in enumerate(crossing.cells)}
        places = np.array([*(known.get(cell, -1) for cell in cells), np.nan])[codes]
        if not (places == -1).any():
            return places, ""
        first = int((places == -1).argmax())
        return places, say(
            "{label} has the level {level!r} of {name!r} at {row}, and the training rows do not.",
            label=table.label,
            level=":".join(cells[codes[first]]),
            name=crossing.name,
            row=table.row(rows[first]),
        )
