"""Which rows of a table every model is fitted or scored on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.design import Sample
from miqp_select.errors import WITH_DROP, Advice, InputError, listing, say
from miqp_select.terms import values
from miqp_select.terms.coding import Origin, TermCoding
from miqp_select.terms.expressions import Call, Expression, Variable
from miqp_select.terms.source import Table, level_name
from miqp_select.terms.values import Vectors


class Rows(NamedTuple):
    """The usable rows of a table."""

    table: Table
    positions: Ints
    y: Floats  # like the weights and the offset, over all the table's rows
    weights: Floats | None
    offset: Floats | None
    notes: tuple[str, ...]
    folds: Ints | None = None  # of each position, if the objective holds each fold out in turn

    def take(self, some: Ints) -> "Rows":
        return self._replace(positions=self.positions[some])

    @property
    def origin(self) -> Origin:
        return Origin(self.table, self.positions)

    def at(self, vector: Floats | None) -> Floats | None:
        return None if vector is None else vector[self.positions]

    def sample(self, X: Floats, imputed: bool = False) -> Sample:
        y, origin = self.y[self.positions], self.origin if imputed else None
        return Sample(X, y, self.at(self.weights), self.at(self.offset), origin)


def usable_rows(
    coding: TermCoding,
    table: Table,
    given: Vectors,
    expressions: Iterable[Expression],
    missing: str | None,
) -> Rows:
    """The rows with weight, and with values for what is `given` and for all the `expressions`.

    `given.y` is a Variable or a vector. With `missing` as None, rows with missing values are
    dropped unless they are the majority. With "impute", the `expressions` need only a history.
    """
    if not table.n:
        raise InputError(f"{table.label} has no rows.")
    values.check_aligned(X=table.frame if table.indexed else None, **given._asdict())
    absent = table.absent(expressions)
    if missing == "impute":
        absent = {name: mask for name, mask in absent.items() if name is None}
    imputable = set(absent)

    def read(argument: str, part: Any, numbers: Floats | None = None) -> Floats:
        numbers = table.vector(argument, part) if numbers is None else numbers
        own = (
            table.absent([part]) if isinstance(part, Expression) else {argument: np.isnan(numbers)}
        )
        imputable.difference_update(own)
        absent.update({name: absent.get(name, False) | mask for name, mask in own.items()})
        return numbers

    name, y = given.y[:2] if isinstance(given.y, Variable) else ("y", given.y)
    y = read("y", y, _response(coding, name, *_holder(table, y)))
    offsets = [read("offset", part) for part in coding.offset_parts(table.label, given.offset)]
    wanted, weights = np.ones(table.n, bool), None
    if given.weights is not None:
        weights = read("weights", given.weights)
        if (bad := (weights < 0) | np.isinf(weights)).any():
            template = (
                "{label}: {--weights} has {value:g} at {row}. Give finite weights of 0 or more."
            )
            row = table.row(int(bad.argmax()))
            raise InputError(say(template, label=table.label, value=weights[bad.argmax()], row=row))
        wanted = weights != 0
    positions, notes = _complete(table, wanted, absent, imputable, missing)
    offset = np.sum(offsets, axis=0) if offsets else None
    table.check_finite(name, y[positions], positions, ())
    if offset is not None:
        table.check_finite("offset", offset[positions], positions, ())
    if (bad := values.out_of_range(y[positions], coding.family, weights is not None)).any():
        first = positions[bad.argmax()]
        template = "{label}: {name!r} is {value:g} at {row}, but {family=} takes " + (
            "0 and 1, two levels, or shares from 0 to 1 with the numbers of trials as {--weights}."
            " For two other numbers, say which is the {--event}."
            if coding.family == "binomial"
            else "counts, which are never negative. Correct or remove such rows."
        )
        where = {"label": table.label, "name": name, "value": y[first], "row": table.row(first)}
        raise InputError(say(template, family=coding.family, **where))
    return Rows(table, positions, y, weights, offset, notes)


def other_rows(
    coding: TermCoding,
    label: str,
    X: Any,
    given: Vectors,
    expressions: Iterable[Expression],
    missing: str | None,
) -> Rows:
    """The usable rows of data other than the fit's own. `y` may be None if X has the response."""
    if (y := given.y) is None:
        if coding.response is None:
            raise InputError(f"{label} has no response. Give both X and y, as in the fit.")
        y = Variable("the response", coding.response)
    elif isinstance(coding.response, Call):
        raise InputError(
            f"{label} comes with a y, whose scale is unclear since the formula transforms the "
            "response. Give one frame that has the response's column."
        )
    elif isinstance(y, str):
        y = Variable(y, y)
    return usable_rows(coding, coding.read(label, X), given._replace(y=y), expressions, missing)


def outcomes(table: Table, y: Any, family: str, event: Any) -> tuple[str, ...]:
    """The levels of a binomial response that stand for 0 and 1; none if it is coded already."""
    if family != "binomial":
        if event is not None:
            raise InputError(say("{event=} goes with {family=}.", event=event, family="binomial"))
        return ()
    name, y = y[:2] if isinstance(y, Variable) else ("y", y)
    table, y = _holder(table, y)
    if table.holds_numbers(y):
        if event is None:
            return ()
        event = {"true": 1, "false": 0}.get(str(event).lower(), event)
    levels = _levels(table, y)[1]
    if len(levels) != 2:
        template = (
            "With {family=}, {name!r} must have two levels, and has {count:,}: {levels}. Recode "
            "it, or remove the other rows."
        )
        found = listing(map(repr, levels)) or "none"
        raise InputError(say(template, family=family, name=name, count=len(levels), levels=found))
    if event is None:
        # The second level, as in R, whose order ignores case.
        as_text = isinstance(y, str) and table.column(y).dtype != "category"
        return tuple(sorted(levels, key=str.casefold) if as_text else levels)
    if level_name(event) not in levels:
        template = "{event=} is no level of {name!r}. Give {levels}."
        choice = " or ".join(map(repr, levels))
        raise InputError(say(template, event=event, name=name, levels=choice))
    return tuple(sorted(levels, key=level_name(event).__eq__))


def _holder(table: Table, y: Any) -> tuple[Table, Expression]:
    """The response as an expression, with a table of its own if it was given apart."""
    if isinstance(y, Expression) and not isinstance(y, float):
        return table, y
    column = values.as_column("y", y, table.n)
    return Table(table.label, {"y": y if hasattr(y, "cat") else column}), "y"


def _levels(table: Table, y: Expression) -> tuple[Ints, list[str]]:
    """Booleans count as the numbers 0 and 1."""
    return table.levels(Call("I", (y,)) if table.holds_numbers(y) else y)


def _response(coding: TermCoding, name: str, table: Table, y: Expression) -> Floats:
    if not coding.outcomes:
        if not table.holds_numbers(y) and len(levels := table.levels(y)[1]) == 2:
            template = (
                "{name!r} must hold numbers here, but has the levels {first!r} and {second!r}."
            )
            if coding.family != "binomial":
                template += " For a logistic model, pass {family=}."
            fields = {"name": name, "first": levels[0], "second": levels[1]}
            raise InputError(say(template, family="binomial", **fields))
        return table.numbers(y)
    codes, levels = _levels(table, y)
    for level in levels:
        if level not in coding.outcomes:
            raise InputError(
                f"{table.label}: the response has the level {level!r}, where the model knows "
                f"{' and '.join(map(repr, coding.outcomes))}. Recode or remove such rows."
            )
    return np.array([*map(coding.outcomes.index, levels), np.nan])[codes]


def _complete(
    table: Table,
    wanted: Mask,
    absent: dict[str | None, Mask],
    imputable: set[str | None],
    missing: str | None,
) -> tuple[Ints, tuple[str, ...]]:
    """The `wanted` rows from which nothing is `absent`, and notes on the rest."""
    notes = []
    if (early := absent.pop(None, False) & wanted).any():
        notes.append(f"{table.label}: {early.sum():,} rows serve only as history for the lags.")
        wanted = wanted & ~early
    if absent := {name: mask & wanted for name, mask in absent.items() if (mask & wanted).any()}:
        lost = np.logical_or.reduce(list(absent.values()))
        counts, can_impute = (int(lost.sum()), int(wanted.sum())), bool(imputable & absent.keys())
        notes.append(_dropped(table, absent, *counts, can_impute, missing))
        wanted = wanted & ~lost
    if not wanted.any():
        cause = notes[-1] if notes else "All the weights are 0."
        raise InputError(say("{label} has no usable rows. {cause}", label=table.label, cause=cause))
    return np.flatnonzero(wanted), tuple(notes)


def _dropped(
    table: Table,
    absent: dict[str | None, Mask],
    lost: int,
    total: int,
    can_impute: bool,
    missing: str | None,
) -> str:
    """The note on rows with missing values, if they may be dropped."""
    worst_first = sorted(absent, key=lambda column: -absent[column].sum())
    fields = {
        "label": table.label,
        "rows": f"{lost:,} of {total:,} rows",
        "columns": listing(f"{column} ({absent[column].sum():,})" for column in worst_first),
        "keep": say(" To keep such rows, pass {missing=}.", missing="impute") if can_impute else "",
        "how": WITH_DROP,
        "missing": "drop",
    }
    if missing == "raise":
        template = (
            "{label}: {first!r} is missing (NaN) at {row}. Columns with missing values: {columns}. "
            "Fill them in, exclude them{how}, or pass {missing=}.{keep}"
        )
        row = table.row(int(absent[worst_first[0]].argmax()))
        raise InputError(say(template, first=worst_first[0], row=row, **fields))
    if missing is None and total > lost > total / 2:
        template = (
            "{label}: {rows} have missing values, in {columns}. Exclude those columns{how}, or "
            "pass {missing=} to fit the rest.{keep}{spelt}"
        )
        spelt = Advice(
            " If a level is spelt None or NA, read the file with keep_default_na=False and "
            "na_values=['']."
        )
        raise InputError(say(template, spelt=spelt, **fields))
    return say("{label}: dropped {rows} for missing values in {columns}.{keep}", **fields)
