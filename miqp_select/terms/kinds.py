"""What a column holds, and whether it can be a candidate as it stands."""

import contextlib
import re
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from miqp_select.arrays import Floats
from miqp_select.errors import WITH_DROP, Advice, InputError, say
from miqp_select.terms.notation import MISSING, is_number

MAX_TEXT_LEVELS = 100  # past this, text is a factor only if the user says so
_FEW = 10  # so few distinct values may be codes, or the levels of a small experiment

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DATES = ("datetime64", "datetime", "date", "period")
_DATE = re.compile(r"(\d{4}-\d\d|\d{1,4}([-/. ])(\d\d?|[A-Z][a-z]{2})\2\d{2,4})([ T]\d\d?:\d\d.*)?")
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y")
_MARKS = MISSING | {"missing"}
_ID_NAME = re.compile(r"|unnamed: 0|rownames|(.*[_ .])?id", re.IGNORECASE)


class Kind(StrEnum):
    NUMERIC = "numeric"
    FACTOR = "factor"
    ID = "likely ID"
    STRAY = "stray value"  # numbers held as text
    DATE = "date"
    OTHER = "unusable"


class Description(NamedTuple):
    kind: Kind
    fault: str = ""  # why it cannot be a candidate, and the remedy


def describe(name: str, column: "pd.Series") -> Description:
    """The column's kind. Only numeric columns and factors have no fault."""
    held = _held(column)
    if held in _NUMERIC:
        if _ID_NAME.fullmatch(name) and _numbers_rows(column):
            return Description(
                Kind.ID,
                say(
                    "Column {name!r} looks like an ID or a row number. Exclude it{how}, or "
                    "rename it if it is a measurement.",
                    name=name,
                    how=WITH_DROP,
                ),
            )
        return Description(Kind.NUMERIC)
    if held in _DATES:
        return _date(name)
    if held in ("string", "categorical") or (
        held in ("mixed", "mixed-integer") and all(map(pd.api.types.is_scalar, column))
    ):
        counts = column.value_counts(sort=False)
        return _describe_text(name, column, counts[counts > 0], held == "categorical")
    return Description(
        Kind.OTHER,
        say(
            "Column {name!r} holds {held} values. Convert it to numbers, or exclude it{how}.",
            name=name,
            held=held,
            how=WITH_DROP,
        ),
    )


def is_numeric(column: "pd.Series") -> bool:
    return _held(column) in _NUMERIC


def as_numbers(name: str, values: Any) -> Floats:
    """Numbers or booleans as floats, with NaN for missing values."""
    column = values if isinstance(values, pd.Series) else pd.Series(values)
    if column.dtype == float:
        return column.to_numpy()
    if is_numeric(column):
        return column.to_numpy(float, na_value=np.nan)
    found = describe(name, column)
    if found.kind == Kind.STRAY:
        raise InputError(found.fault)
    examples = column.dropna().head(1).tolist()
    if not examples:
        return np.full(len(column), np.nan)
    raise InputError(
        f"{name!r} must hold numbers here, but has {column.dtype} values such as {examples[0]!r}. "
        "Convert it to numbers."
    )


def as_dates(name: str, column: "pd.Series", local: bool = False) -> "pd.Series":
    """Text with offsets, which a clock change varies, is taken to UTC unless `local` is set."""
    held = _held(column)
    if held == "period":
        return column.dt.to_timestamp()
    if local and held == "string":
        column = column.str.replace(r"(:[\d.]+) ?(Z|[-+]\d\d(:?\d\d)?)$", r"\1", regex=True)
    forms = ["ISO8601", *(day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S"))]
    found = []
    for form in forms if held == "string" else forms[: held in _DATES]:
        with contextlib.suppress(ValueError):
            found.append(pd.to_datetime(column, format=form, utc=not local))
    if found and found[0].equals(found[-1]):
        return found[0]
    cause = "has dates whose day and month could be swapped" if found else "must hold dates here"
    raise InputError(f"Column {name!r} {cause}. Write them as in 2024-03-31.")


def _held(column: "pd.Series") -> str:
    if column.dtype.kind in "biuf":
        return "floating"
    return str(pd.api.types.infer_dtype(column, skipna=True))


def _numbers_rows(column: "pd.Series") -> bool:
    numbers = as_numbers("", column)
    return len(numbers) > 2 and column.is_unique and bool((numbers == numbers.round()).all())


def _date(name: str) -> Description:
    return Description(
        Kind.DATE,
        say(
            "Column {name!r} holds dates. Exclude it{how}, turn it into a number, or use it "
            "through {time=} or {seasons=}.",
            name=name,
            how=WITH_DROP,
            time=name,
            seasons={name: "month"},
        ),
    )


def _describe_text(
    name: str, column: "pd.Series", counts: "pd.Series", declared: bool
) -> Description:
    levels, rows = len(counts), int(counts.sum())
    if not declared and levels:
        # The first values are enough to judge by, and an ID column may have millions.
        some = counts.head(5000)
        if all(_DATE.fullmatch(str(value)) for value in some.index):
            return _date(name)
        if fault := _stray(name, column, some):
            return Description(Kind.STRAY, fault)
    mostly_distinct = levels == rows > 2 or levels > max(_FEW, rows / 2)
    if mostly_distinct or (levels > MAX_TEXT_LEVELS and not declared):
        return Description(
            Kind.ID,
            say(
                "{count}, so it looks like an ID or a name. Exclude it{how}, or if it is a "
                "factor, put it in C() in {formula}.",
                count=f"Column {name!r} has {levels:,} different values in {rows:,} rows",
                how=WITH_DROP,
                formula=Advice("a formula", "--formula"),
            ),
        )
    return Description(Kind.FACTOR)


def _stray(name: str, column: "pd.Series", counts: "pd.Series") -> str:
    """The fault of text that is meant as numbers. Levels such as 1, 2 and 3+ have none."""
    words = [value for value in counts.index if not is_number(value)]
    numbers = len(counts) - len(words)
    marked = bool(words) and {str(word).lower().strip(" ?.*-") for word in words} <= {
        *MISSING,
        "missing",
    }
    one_slip = len(words) == 1 and counts[words[0]] == 1 and counts.sum() > 2 * _FEW
    if not (numbers > max(_FEW, len(words)) or (numbers > 1 and (marked or one_slip))):
        return ""
    otherwise = "If it is a factor, make it categorical."
    if not words:
        return (
            f"Column {name!r} holds numbers as text, such as {counts.index[0]!r}. Convert it to "
            f"numbers. {otherwise}"
        )
    return (
        f"Column {name!r} holds numbers, but has {words[0]!r} at row "
        f"{column.isin(words[:1]).argmax()}. Correct it or make it missing, and convert the column "
        f"to numbers. {otherwise}"
    )
