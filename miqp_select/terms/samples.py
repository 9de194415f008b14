"""Which rows of a table every model is fitted or scored on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.design import Sample
from miqp_select.errors import WITH_DROP, Advice, InputError, listing, say
from miqp_select.terms import values
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.expressions import Call, Expression, Variable
from miqp_select.terms.table import Table


class Rows(NamedTuple):
    """The usable rows of a table."""

    table: Table
    positions: Ints
    y: Floats  # like the weights, over all the table's rows
    weights: Floats | None
    notes: tuple[str, ...]

    def take(self, some: Ints) -> "Rows":
        return self._replace(positions=self.positions[some])

    def sample(self, X: Floats) -> Sample:
        weights = None if self.weights is None else self.weights[self.positions]
        return Sample(X, self.y[self.positions], weights)


def usable_rows(
    table: Table, y: Any, weights: Any, expressions: Iterable[Expression], missing: str | None
) -> Rows:
    """The rows with weight, and with values for `y` and all the `expressions`.

    `y` is a Variable or a vector, and `weights` a name, a vector or None. With `missing` as None,
    rows with gaps are dropped unless they are the majority.
    """
    if not table.n:
        raise InputError(f"{table.label} has no rows.")
    values.check_aligned(X=table.frame if table.indexed else None, y=y, weights=weights)
    if isinstance(weights, str):
        weights = Variable(weights, weights)
    gaps: dict[str | None, Mask] = table.gaps(expressions)
    name, y = _vector(table, "y", y, gaps)
    wanted = np.ones(table.n, bool)
    if weights is not None:
        weights = _vector(table, "weights", weights, gaps)[1]
        if (bad := (weights < 0) | np.isinf(weights)).any():
            raise InputError(
                say(
                    "{label}: weights has {weight:g} at {row}. Give finite weights of 0 or more.",
                    label=table.label,
                    weight=weights[bad.argmax()],
                    row=table.row(int(bad.argmax())),
                )
            )
        wanted = weights != 0
    notes = []
    if (early := gaps.pop(None, False) & wanted).any():
        notes.append(f"{table.label}: {early.sum():,} rows serve only as history for the lags.")
        wanted &= ~early
    if gaps := {column: mask & wanted for column, mask in gaps.items() if (mask & wanted).any()}:
        lost = np.logical_or.reduce(list(gaps.values()))
        notes.append(_dropped(table, gaps, int(lost.sum()), int(wanted.sum()), missing))
        wanted &= ~lost
    if not wanted.any():
        cause = " ".join(notes) or "All the weights are 0."
        raise InputError(f"{table.label} has no usable rows. {cause}")
    positions = np.flatnonzero(wanted)
    table.check_finite(name, y[positions], positions, ())
    return Rows(table, positions, y, weights, tuple(notes))


def other_rows(
    coding: TermCoding,
    label: str,
    X: Any,
    y: Any,
    weights: Any,
    expressions: Iterable[Expression],
    missing: str | None,
) -> Rows:
    """The usable rows of data other than the fit's own. `y` may be None if X has the response."""
    if y is None:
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
    return usable_rows(coding.read(label, X), y, weights, expressions, missing)


def _vector(
    table: Table, argument: str, given: Any, gaps: dict[str | None, Mask]
) -> tuple[str, Floats]:
    """Its name and its values. Its gaps are added to the others."""
    if isinstance(given, Variable):
        name, numbers = given.name, table.numbers(given.expression)
        own = table.gaps([given.expression])
    else:
        name, numbers = argument, values.as_vector(argument, given, table.n)
        own = {name: np.isnan(numbers)}
    gaps |= {column: gaps.get(column, False) | mask for column, mask in own.items()}
    return name, numbers


def _dropped(
    table: Table, gaps: dict[str | None, Mask], lost: int, total: int, missing: str | None
) -> str:
    """The note on rows with gaps, if they may be dropped."""
    worst_first = sorted(gaps, key=lambda column: -gaps[column].sum())
    columns = listing(f"{column} ({gaps[column].sum():,})" for column in worst_first)
    if missing == "raise":
        first = worst_first[0]
        raise InputError(
            say(
                "{label}: {first!r} is missing (NaN) at {row}. Columns with gaps: {columns}. "
                "Fill them in, exclude them{how}, or pass {missing=}.",
                label=table.label,
                first=first,
                row=table.row(int(gaps[first].argmax())),
                columns=columns,
                how=WITH_DROP,
                missing="drop",
            )
        )
    if missing is None and total > lost > total / 2:
        raise InputError(
            say(
                "{count} Exclude those columns{how}, or pass {missing=} to fit the rest.{spelt}",
                count=f"{table.label}: {lost:,} of {total:,} rows have gaps, in {columns}.",
                how=WITH_DROP,
                missing="drop",
                spelt=Advice(
                    " If a level is spelt None or NA, read the file with "
                    "keep_default_na=False and na_values=['']."
                ),
            )
        )
    return f"{table.label}: dropped {lost:,} of {total:,} rows for gaps in {columns}."
