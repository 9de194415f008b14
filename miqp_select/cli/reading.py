"""From a CSV, TSV, Excel or Parquet file to a frame. Its index is each row's number in the file."""

import csv
import io
import itertools
import re
import statistics
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from miqp_select.cli import cells
from miqp_select.cli.overrides import Reading
from miqp_select.cli.terminal import note
from miqp_select.errors import InputError, listing
from miqp_select.terms.names import find

_SEPARATORS = ",;\t|"
# Before version 3.1, pandas loses the last digits of numbers unless it is asked not to.
_IS_OLD = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _IS_OLD else {}
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


class Sheet(NamedTuple):
    path: Path
    frame: pd.DataFrame
    faults: dict[str, str]  # by column. They count only if the column is used.

    def check(self, used: Iterable[str]) -> None:
        for name in used:
            if name in self.faults:
                raise InputError(f"{self.path}: {self.faults[name]}")


def read(
    path: Path, flags: Reading, levels: Mapping[str, Collection[str]], wanted: Collection[str]
) -> Sheet:
    """The columns in `levels` stay text, and take the spelling of any levels given for them.

    A header that differs from a `wanted` name only in letter case takes that name.
    """
    notation = cells.Notation(flags.decimal or ".", flags.thousands)
    if notation not in cells.NOTATIONS:
        raise InputError(
            f"{notation.flags}: the decimal mark is '.' or ',', and thousands are separated by "
            "the other one or by a space."
        )
    try:
        return _sheet(path, flags, notation, levels, {*wanted, *levels})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _sheet(
    path: Path,
    flags: Reading,
    notation: cells.Notation,
    levels: Mapping[str, Collection[str]],
    wanted: set[str],
) -> Sheet:
    suffix, semicolons = path.suffix.lower(), False
    if is_typed := suffix in (".parquet", ".pq"):
        grid = _parquet(path)
    else:
        if suffix in (".xlsx", ".xlsm"):
            grid = _excel(path, flags)
        elif suffix in (".xls", ".ods", ".gz", ".zip"):
            raise InputError("This kind of file is not read. Save it as .csv, .xlsx or .parquet.")
        else:
            grid, semicolons = _delimited(path, flags, notation, levels)
    names = [str(cells.tidy(name)) for name in grid.columns]
    respelt = _respelt(names, wanted)
    names = [respelt.get(name, name) for name in names]
    columns, faults = [], {}
    for name, (_, column) in zip(names, grid.items(), strict=True):
        if not is_typed:
            column = cells.cleaned(column, flags.na or ())
        elif flags.na:
            column = cells.cleaned(column, flags.na).infer_objects()
        if name in levels:
            known = levels[name]
            column = cells.as_levels(column, known, notation) if known else cells.as_text(column)
        elif not is_typed:
            ambiguous = cells.ambiguity(name, column) if semicolons and not flags.decimal else ""
            column = cells.typed(column, notation)
            faults[name] = (
                cells.fault(name, column, notation) if column.dtype == object else ambiguous
            )
        columns.append(column)
    frame = pd.concat(columns, axis=1).set_axis(names, axis=1) if columns else grid
    filled = np.flatnonzero(frame.notna().any(axis=1))
    if not len(filled):
        raise InputError("There are no rows of data.")
    # Empty rows within the table stay, so that predictions line up with it.
    frame = frame if is_typed else frame.iloc[: filled[-1] + 1]
    frame, notes = _named(frame, flags)
    if flags.footer is None and not is_typed:
        _check_last_row(frame)
    for name in frame.columns[frame.columns.duplicated()]:
        faults[name] = f"Several columns are named {name!r}. Rename them, or --drop them all."
    if respelt:
        notes.append(f"read {listing(f'{old!r} as {new!r}' for old, new in respelt.items())}.")
    for text in notes:
        note(f"{path}: {text}")
    return Sheet(path, frame, {name: text for name, text in faults.items() if text})


def _respelt(names: list[str], wanted: set[str]) -> dict[str, str]:
    """Only where no other header, and no other wanted name, could be meant."""
    headers, asked = (Counter(map(str.casefold, some)) for some in (set(names), wanted))
    spelling = {name.casefold(): name for name in wanted}
    return {
        name: spelling[key]
        for name in names
        if name not in wanted and headers[key := name.casefold()] == asked[key] == 1
    }


def _parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(io.BytesIO(path.read_bytes()))
    except ValueError:
        raise InputError("This is not a Parquet file, or it is cut off.") from None
    frame = frame.reset_index([name for name in frame.index.names if name is not None])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _excel(path: Path, flags: Reading) -> pd.DataFrame:
    content = io.BytesIO(path.read_bytes())
    try:
        # openpyxl warns of styles and extensions, which hold no data.
        with warnings.catch_warnings(action="ignore"):
            sheets = pd.read_excel(
                content, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except Exception as error:  # each layer of the format has errors of its own
        raise InputError(f"This is not an Excel workbook, or it is damaged ({error}).") from None
    if flags.sheet is not None:
        chosen = [find("--sheet", flags.sheet, sheets, "sheet")]
    elif len(chosen := [name for name, sheet in sheets.items() if sheet.size]) > 1:
        raise InputError(f"Choose a sheet with --sheet. There are: {listing(chosen)}.")
    grid = sheets[chosen[0]].iloc[flags.skip :] if chosen else pd.DataFrame()
    grid.index += 1
    filled = np.flatnonzero(grid.map(cells.tidy).ne("").any(axis=1))
    if not len(filled):
        return pd.DataFrame()
    body = grid.iloc[filled[0] + 1 : max(filled[-1] + 1 - (flags.footer or 0), 0)]
    return body.set_axis(grid.iloc[filled[0]].tolist(), axis=1)


def _delimited(
    path: Path, flags: Reading, notation: cells.Notation, as_text: Collection[str]
) -> tuple[pd.DataFrame, bool]:
    """The cells under the header, and whether semicolons separate them."""
    lines = io.StringIO(_text(path, flags.encoding)).readlines()[flags.skip :]
    sep = {"tab": "\t", "\\t": "\t"}.get(flags.sep or "", flags.sep) or _separator(lines)
    if len(sep) != 1 or sep in '"\n\r':
        raise InputError(f"--sep {sep!r}: give one character, or 'tab'.")
    # pandas pads short rows and takes long ones to have an index, so the shape is checked first.
    rows = _rows(lines, sep, flags.skip)
    filled = [i for i, row in enumerate(rows) if row.filled]
    if len(filled) < 2:
        return pd.DataFrame(), False
    head, *body = rows[filled[0] : max(filled[-1] - (flags.footer or 0), filled[0]) + 1]
    if body := [row for row in body if row.width > 1 or row.filled or head.width == 1]:
        _check_widths(head, body)
    width = max(row.width for row in (head, *body))
    header = next(_records(lines[head.lines], sep))
    header += [""] * (width - len(header))
    # pandas reads clean columns of numbers itself, unless their text has more to tell.
    keys = {name.casefold() for name in as_text}
    textual = [
        j for j, name in enumerate(header) if sep == ";" or cells.tidy(name).casefold() in keys
    ]
    grid = pd.read_csv(
        io.StringIO("".join(line for row in body for line in lines[row.lines])),
        sep=sep,
        names=range(width),
        dtype=dict.fromkeys(textual, object),
        decimal=notation.decimal,
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT,
    )
    return grid.set_axis([row.number for row in body]).set_axis(header, axis=1), sep == ";"


def _text(path: Path, encoding: str) -> str:
    remedy = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"This is not {encoding} text. {remedy}") from None
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. {remedy}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} has a NUL character, which text does not. {remedy}")
    return text


def _records(lines: Iterable[str], sep: str) -> Any:
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The one that splits the most rows alike. A tie goes against commas, which numbers have."""
    sample = [line[:100_000] for line in itertools.islice(filter(str.strip, lines), 50)] or [""]

    def score(sep: str) -> tuple[int, bool, int]:
        widths = [len(record) for line in sample for record in _records([line], sep)]
        usual = statistics.mode(widths)
        return widths.count(usual) * (usual > 1), (sep != ",") == (usual > 1), usual

    return max(_SEPARATORS, key=score)


class _Row(NamedTuple):
    number: int  # of its first line in the file
    lines: slice
    width: int
    filled: int  # the width without empty fields at the end


def _rows(lines: list[str], sep: str, skipped: int) -> list[_Row]:
    # The line after the last one is swallowed only by a quote that was never closed.
    rows, start, reader = [], 0, _records([*lines, "\n"], sep)
    try:
        for record in reader:
            if start < len(lines) < reader.line_num:
                raise csv.Error
            width = len(record)
            while record and not record[-1].strip():
                record.pop()
            rows.append(
                _Row(skipped + start + 1, slice(start, reader.line_num), width, len(record))
            )
            start = reader.line_num
    except csv.Error:
        raise InputError(f"A quote in row {skipped + start + 1} is not closed. Close it.") from None
    return rows


def _check_widths(head: _Row, body: list[_Row]) -> None:
    usual = statistics.mode(row.width for row in body)
    if head.width < usual - 1 or (head.width == 1 and usual > 1):
        return  # a title, which `_named` explains
    for row in body:
        if row.filled > head.width or (row.filled and row.width < head.filled):
            remedy = (
                f"If it is a footer, give --footer {len(body) - body.index(row)}."
                if all(later.width < head.filled for later in body[body.index(row) :])
                else "If that is a title, give --skip. If the separator is another, give --sep."
            )
            raise InputError(
                f"Row {row.number} has {row.width} field(s), but the header in row {head.number} "
                f"has {head.width}. {remedy} Otherwise correct it: a value that holds the "
                "separator needs quotes."
            )


def _named(frame: pd.DataFrame, flags: Reading) -> tuple[pd.DataFrame, list[str]]:
    """Without empty nameless columns, nor the row names that R and pandas write."""
    frame, notes = frame.loc[:, (frame.columns != "") | frame.notna().any().to_numpy()], []
    first = frame.iloc[:, 0].dropna()
    if first.name == "" and first.is_unique and (first.dtype == object or not (first % 1).any()):
        frame, notes = frame.iloc[:, 1:], ["ignored the first column, which has no name."]
    if "" in frame.columns:
        complete = frame.index[frame.notna().all(axis=1)]
        skip = complete[0] - 1 if len(complete) else flags.skip + 1
        raise InputError(
            f"The header leaves {sum(frame.columns == '')} column(s) without a name. If it is a "
            f"title and the names are in row {skip + 1}, give --skip {skip}. Otherwise name them."
        )
    return frame, notes


def _check_last_row(frame: pd.DataFrame) -> None:
    """A row of totals would pass for an observation, and would dominate the fit."""
    numbers = frame.select_dtypes("number")
    numbers = numbers.loc[:, (numbers.fillna(0) != 0).sum() > 5].dropna(
        axis=1, subset=frame.index[-1:]
    )
    sums = np.isclose(numbers.iloc[:-1].sum(), numbers.iloc[-1], rtol=1e-3, atol=0)
    labelled = any(
        _SUMMARY.fullmatch(str(column.iloc[-1])) and (column == column.iloc[-1]).sum() == 1
        for _, column in frame.items()
    )
    if labelled or sums.sum() > len(sums) / 4:
        raise InputError(
            f"Row {frame.index[-1]}, the last, looks like a summary of the others. Give "
            "--footer 1 to ignore it, or --footer 0 to keep it."
        )
