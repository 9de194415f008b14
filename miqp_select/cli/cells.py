"""What the text in a column means: numbers, levels, or numbers gone wrong."""

import functools
import re
import unicodedata
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from miqp_select.terms.kinds import Kind, describe

# Gaps among numbers. Among levels, they are levels.
_GAP = re.compile(r"#?n/?a|<na>|nan|null", re.IGNORECASE)
_TRUTH = {"true": 1.0, "false": 0.0}
_WITH_UNIT = re.compile(r"[-+]?([$€£¥]\s?-?[\d.,]+|\d[\d.,]*\s?[^\d\s.,][^\d]{0,9}\d?)")
_FEW = 10  # so few values such as 1st, 2nd or 5mg may well be levels


class Notation(NamedTuple):
    decimal: str = "."
    thousands: str = ""

    def read(self, cell: Any) -> float | None:
        """The cell's number, NaN for a gap, or None."""
        if not isinstance(cell, str):
            return float(cell) if isinstance(cell, int | float) else None
        if _pattern(self).fullmatch(cell):
            digits = cell.replace(self.thousands, "").replace("−", "-")
            return float(digits.replace(self.decimal, "."))
        return np.nan if _GAP.fullmatch(cell) else _TRUTH.get(cell.lower())

    def fits(self, cells: Collection[Any]) -> bool:
        return all(self.read(cell) is not None for cell in cells)

    @property
    def flags(self) -> str:
        return f"--decimal '{self.decimal}'" + f" --thousands '{self.thousands}'" * (
            self.thousands != ""
        )


NOTATIONS = tuple(
    Notation(decimal, thousands)
    for decimal in ".,"
    for thousands in ("", ",", ".", " ")
    if thousands != decimal
)


@functools.cache
def _pattern(notation: Notation) -> re.Pattern[str]:
    point, group = map(re.escape, notation)
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)" if group else r"\d+"
    return re.compile(rf"(?i)[-+−]?(({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf(inity)?)")


def tidy(cell: Any) -> Any:
    """Text without the differences that the eye cannot see."""
    if not isinstance(cell, str):
        return cell
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _mapped(column: pd.Series, convert: Any) -> pd.Series:
    """`convert` sees each distinct value once, and no gap."""
    codes, distinct = pd.factorize(column)
    values = np.array([*map(convert, distinct.tolist()), None], object)
    return pd.Series(values[codes], column.index, object)


def cleaned(column: pd.Series, gaps: Collection[str]) -> pd.Series:
    """With tidy text, and with gaps for empty cells and for the marks in `gaps`."""
    if column.dtype.kind in "iuf":
        return column.mask(column.isin(pd.to_numeric(list(gaps), errors="coerce")))
    column = _mapped(column, tidy)
    numbers = [number for gap in gaps if (number := Notation().read(gap)) is not None]
    return column.mask(column.isin(["", *gaps, *numbers]))


def as_text(column: pd.Series) -> pd.Series:
    return _mapped(column, lambda v: str(int(v) if isinstance(v, float) and v.is_integer() else v))


def typed(column: pd.Series, notation: Notation) -> pd.Series:
    """As numbers if every cell is one, and otherwise as text."""
    if column.dtype.kind in "iuf":
        return column
    if notation.fits(column.dropna().unique()):
        return _mapped(column, notation.read).astype(float)
    return as_text(column)


def as_levels(column: pd.Series, levels: Collection[str], notation: Notation) -> pd.Series:
    """Spelt as a model's levels are: a spreadsheet turns 01 into 1, and 1 may come as 1.0."""
    by_number: dict[float | None, list[str]] = {}
    for level in levels:
        by_number.setdefault(Notation().read(level), []).append(level)
    by_number.pop(None, None)

    def level_of(cell: str) -> str | None:
        if cell in levels:
            return cell
        same = by_number.get(notation.read(cell), [])
        return same[0] if len(same) == 1 else None if _GAP.fullmatch(cell) else cell

    return _mapped(as_text(column), level_of)


def ambiguity(name: str, column: pd.Series) -> str:
    """For a file with semicolons, where 1.234 is as likely to be a whole number as not."""
    cells = column.dropna().unique()
    if not (Notation().fits(cells) and Notation(",", ".").fits(cells)):
        return ""
    for cell in cells:
        if "." in str(cell):
            return (
                f"Column {name!r} has {_at(column, cell)}, which can be read in two ways. Give "
                f"{Notation().flags}, or {Notation(',', '.').flags}."
            )
    return ""


def fault(name: str, column: pd.Series, notation: Notation) -> str:
    """Why a column of text looks meant as numbers, and the remedy. Empty if it does not."""
    cells = column.dropna().unique().tolist()
    words = [cell for cell in cells if notation.read(cell) is None]
    if not words:
        return ""
    found = f"Column {name!r} has {_at(column, words[0])}"
    otherwise = "If its values are levels, name it in --factors."
    if others := [other for other in NOTATIONS if other.fits(cells)]:
        plainest = {other.decimal: other.flags for other in reversed(others)}
        choices = ", or ".join(reversed(plainest.values()))
        return f"{found}. To read such numbers, give {choices}. {otherwise}"
    if len(cells) > _FEW and all(map(_WITH_UNIT.fullmatch, words)) and len(words) > len(cells) / 2:
        return (
            f"{found}, which looks like a number with a unit. Take the units out of the cells, or "
            f"leave the column out with --drop. {otherwise}"
        )
    fractions = sum((notation.read(cell) or 0) % 1 > 0 for cell in cells)
    if fractions > len(words) or describe(name, column).kind == Kind.STRAY:
        if words == [column.iloc[0]] and (column == words[0]).sum() == 1:
            otherwise = "If that row holds units or more of the header, delete it."
        return (
            f"{found}, which is not a number. Correct it, make it a gap with --na {words[0]!r}, "
            f"or leave the column out with --drop. {otherwise}"
        )
    return ""


def _at(column: pd.Series, cell: Any) -> str:
    return f"{cell!r} at row {(column == cell).idxmax()}"
