"""What the text in a column means: numbers, levels, or numbers gone wrong."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from miqp_select.cli.overrides import Reading
from miqp_select.terms.kinds import Kind, describe
from miqp_select.terms.notation import MISSING, NARROW, is_number, is_plain, number

UNCALCULATED = "a formula that was never calculated"
_WORDS = dict.fromkeys(MISSING, (np.nan, "")) | {"true": (1.0, ""), "false": (0.0, "")}
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s.,][^\d]{0,9}\d?")
_FEW = 10  # so few values such as 1st, 2nd or 5mg may well be levels

# The columns that stay text: spelt as any levels given, or for None exactly as written
Levels = Mapping[str, Collection[str] | None]


class Job(NamedTuple):
    flags: Reading
    levels: Levels
    wanted: set[str]
    notes: dict[str, list[Any]]  # each sentence, and what to list at its {}


def trimmed(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell


def tidy(cell: Any) -> Any:
    """Text without the differences that the eye cannot see."""
    return " ".join(unicodedata.normalize("NFC", cell).split()) if isinstance(cell, str) else cell


def _read(cell: Any, decimal: str) -> tuple[float, str] | None:
    if isinstance(cell, str):
        return _WORDS.get(cell.lower()) or number(cell, decimal)
    return (float(cell), "") if isinstance(cell, int | float | np.number) else None


def value(cell: Any, decimal: str | None = None) -> float | None:
    """The cell's number, NaN if it is missing, or None."""
    return (_read(cell, decimal or ".") or [None])[0]


def decimal_mark(rows: list[list[Any]]) -> str | None:
    """By a vote of the cells that are numbers with only one of the two."""
    texts = {cell.strip() for cell in chain(*rows) if isinstance(cell, str)}
    votes = Counter("".join(mark for mark in ".," if number(text, mark)) for text in texts)
    return max(".,", key=votes.__getitem__) if votes["."] or votes[","] else None


def mapped(column: pd.Series, convert: Callable[[Any], Any]) -> pd.Series:
    """`convert` sees each distinct value once, and no missing one. Empty text is missing."""
    codes, distinct = pd.factorize(column)
    values = [None if new == "" else new for new in map(convert, distinct.tolist())]
    return pd.Series(np.array([*values, None], object)[codes], column.index, object, column.name)


def interpreted(
    column: pd.Series, decimal: str | None, typed: bool, job: Job
) -> tuple[pd.Series, str]:
    """The column as numbers or as levels, and what is wrong with it, if anything."""
    name, held = column.name, pd.api.types.infer_dtype(column)
    if typed and held in ("mixed", "unknown-array"):
        return column.map(str), f"Column {name!r} holds lists or records. Leave it out with --drop."
    if column.dtype == object and column.isin([UNCALCULATED]).any():
        return column, f"{_at(column, UNCALCULATED)}. Recalculate the workbook, and save it."
    if (known := job.levels.get(name, ())) is None:
        return _as_text(column), ""
    if is_text := held == "string" or (column.dtype == object and not typed):
        column = mapped(column, tidy)
    marks = [spelt for mark in job.flags.na or () for spelt in (mark, value(mark, decimal))]
    column, fault = column.mask(column.isin(marks)) if marks else column, ""
    if name in job.levels and (known or held != "categorical"):
        column = _as_levels(_as_text(column), known, decimal)
    elif is_text and not typed:
        column, fault = _as_numbers(column, decimal, job)
        column = column.mask(column.isin(marks))
    if (
        fault
        or known
        or not is_text
        or column.dtype.kind != "O"
        or not (alike := _lookalikes(column))
    ):
        return column, fault
    if name not in job.levels:
        return column, f"{alike}. Spell them alike, or name it in --factors to keep two levels."
    job.notes["{}. They stay two levels."].append(alike)
    return column, ""


def _as_text(column: pd.Series) -> pd.Series:
    return mapped(column, lambda v: str(int(v) if isinstance(v, float) and v.is_integer() else v))


def _as_levels(column: pd.Series, known: Collection[str], decimal: str | None) -> pd.Series:
    """Spelt as any `known` levels are: a spreadsheet turns 01 into 1, and 1 may come as 1.0."""
    if known:
        counts = Counter(map(value, known))
        same = {value(level): level for level in known if counts[value(level)] == 1} | {None: ""}
        spelt = dict.fromkeys(MISSING, "") | {tidy(level): level for level in known}
        return mapped(column, lambda cell: spelt.get(cell, same.get(value(cell, decimal)) or cell))
    codes = {cell: value(cell, decimal) for cell in sorted(column.dropna().unique())}
    if None in codes.values():
        return column
    # 2 comes before 10, as it would among numbers, since the first level is the baseline.
    order = pd.Series(codes, dtype=float).dropna().sort_values(kind="stable").index
    return column.where(column.isin(order)).astype(pd.CategoricalDtype(order))


def _as_numbers(column: pd.Series, decimal: str | None, job: Job) -> tuple[pd.Series, str]:
    """As text, unless all cells are numbers of one unit that can be read in only one way."""
    codes, cells = pd.factorize(column)
    tries = (takewhile(bool, (_read(cell, mark) for cell in cells)) for mark in decimal or ".,")
    ways: list[Any] = [way for way in map(list, tries) if len(way) == len(cells)]
    if not ways:
        return (column := _as_text(column)), _stray(column, decimal)
    present = [one for one in zip(cells, ways[0], ways[-1], strict=True) if not np.isnan(one[1][0])]
    for cell, found, other in present:
        if found != other:
            fault = "which can be read in two ways. Give --decimal . or --decimal , for its mark."
        elif found[1] != present[0][1][1]:
            fault = f"but also {present[0][0]!r}. Give all its values one unit."
        else:
            continue
        return _as_text(column), f"{_at(column, cell)}, {fault}"
    for cell, (found, _), _ in present:
        if isinstance(cell, str) and not (cell.isalnum() or is_plain(cell, decimal)):
            job.notes["read {}, and so on."].append(f"{cell!r} as {found:.15g} in {column.name}")
            break
    numbers = pd.Series(np.array([*(found for found, _ in ways[0]), np.nan])[codes], column.index)
    is_whole = (numbers.clip(-1e15, 1e15) // 1 == numbers).all()
    return numbers.astype("int64") if is_whole else numbers, ""


def _stray(column: pd.Series, decimal: str | None) -> str:
    """Why a column of text looks meant as numbers, and the remedy. Empty if it does not."""
    values = {cell: value(cell, decimal) for cell in column.dropna().unique()}
    words = [cell for cell, found in values.items() if found is None]
    fractions = sum((found or 0) % 1 > 0 for found in values.values())
    if all(map(is_number, words)):
        cause = "whose decimal mark is not the file's. Use one mark throughout, or give --decimal"
    elif len(words) > max(_FEW, len(values) / 2) and all(map(_WITH_UNIT.fullmatch, words)):
        cause = "which looks like a number with a unit. Take the units out of the cells"
    elif fractions > len(words) or describe(str(column.name), column).kind == Kind.STRAY:
        cause = f"which is not a number. Correct it, or make it missing with --na {words[0]!r}"
        if np.flatnonzero(column == words[0]).tolist() == [0]:
            cause += ". If that row holds units, delete it"
    else:
        return ""
    otherwise = "Otherwise --drop the column, or name it in --factors if its values are levels."
    return f"{_at(column, words[0])}, {cause}. {otherwise}"


def _lookalikes(column: pd.Series) -> str:
    """They are not merged, since aa and Aa may well be two levels."""
    seen: dict[str, str] = {}
    for cell in column.value_counts().index:
        if (usual := seen.setdefault(cell.translate(NARROW).casefold().rstrip("."), cell)) != cell:
            return f"{_at(column, cell)}, and also {usual!r}"
    return ""


def _at(column: pd.Series, cell: Any) -> str:
    return f"Column {column.name!r} has {cell!r} at row {(column == cell).idxmax()}"
