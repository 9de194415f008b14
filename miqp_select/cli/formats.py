"""From the bytes of each kind of file to a grid of cells."""

import gzip
import itertools
import re
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from miqp_select.cli import cells, layout
from miqp_select.errors import InputError, listing
from miqp_select.terms.names import find
from miqp_select.terms.notation import MISSING, is_number, is_plain

_SAMPLE_CHARACTERS, _PIECE_CELLS = 2**18, 2**23
# Before version 3.1, pandas loses the last digits of numbers unless it is asked not to.
_IS_OLD = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _IS_OLD else {}
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file",
    rb"PK\x03\x04": "a workbook or an archive",
    rb"%PDF-": "a PDF file",
    rb"\$FL[23]@": "an SPSS file",
    rb"(?!\xff\xfe|\xfe\xff).*[\x01-\x08]": "a binary file",  # those two start UTF-16
}


class Grid(NamedTuple):
    names: list[Any]
    body: pd.DataFrame  # its index is each row's number in the file
    sep: str = ""
    decimal: str | None = None  # None if the file does not show it
    widths: Any = 2**30  # the fields in each row of delimited text
    typed: bool = False  # whether the format says which columns are numbers


def grid(path: Path, job: cells.Job) -> Grid:
    readers = dict.fromkeys((".parquet", ".pq", ".dta"), _typed)
    readers |= dict.fromkeys((".xlsx", ".xlsm"), _workbook)
    try:
        # The libraries warn of styles, which hold no data, and of mixed types, which are expected.
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            path = _unpacked(path, Path(folder))
            return readers.get(path.suffix.lower(), _delimited)(path, job)
    except Exception as error:  # each layer of each format has errors of its own
        if isinstance(error, InputError | MemoryError) or getattr(error, "strerror", None):
            raise
        remedy = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        if isinstance(error, UnicodeError):
            cause = getattr(error, "reason", error)
            raise InputError(f"This is not {job.flags.encoding} text ({cause}). {remedy}") from None
        if str(error).startswith("unknown encoding"):
            raise InputError(f"There is no encoding {job.flags.encoding!r}. {remedy}") from None
        raise InputError(f"This is not a {path.suffix} file, or it is damaged ({error}).") from None


def _unpacked(path: Path, folder: Path) -> Path:
    """A file that can be read from its start again: what an archive or a pipe holds is copied."""
    if (suffix := path.suffix.lower()) not in (".gz", ".zip") and path.is_file():
        return path
    name = path.name.lower().removesuffix(".gz")
    with path.open("rb") as packed:
        source: Any = gzip.open(packed) if suffix == ".gz" else packed  # noqa: SIM115
        if suffix == ".zip":
            archive = zipfile.ZipFile(packed)
            inside = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", n)]
            if len(inside) != 1:
                raise InputError(f"It holds {len(inside)} files, not one. Extract the one to read.")
            name, source = inside[0], archive.open(inside[0])
        with (copy := folder / f"data{Path(name).suffix}").open("wb") as target:
            shutil.copyfileobj(source, target)
    return copy


def _typed(path: Path, job: cells.Job) -> Grid:
    with path.open("rb") as stream:
        frame = (pd.read_stata if path.suffix.lower() == ".dta" else pd.read_parquet)(stream)
    frame = frame.reset_index([name for name in frame.index.names if name is not None])
    return Grid(list(frame), frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), typed=True)


def _workbook(path: Path, job: cells.Job) -> Grid:
    from openpyxl import load_workbook

    with path.open("rb") as stream:
        sheets = {sheet.title: sheet for sheet in load_workbook(stream, data_only=True).worksheets}
        shown = [name for name in sheets if sheets[name].sheet_state == "visible"]
        chosen = [n for n in shown if any(map(is_number, itertools.chain(*sheets[n].values)))]
        if job.flags.sheet is not None:
            chosen = [find("--sheet", job.flags.sheet, sheets, "sheet")]
        if len(chosen := chosen or shown) != 1:
            raise InputError(f"Choose a sheet with --sheet. There are: {listing(chosen)}.")
        if job.flags.sheet is None and len(sheets) > 1:
            job.notes["read the sheet {}. --sheet chooses another."] = chosen
        sheet, written = sheets[chosen[0]], load_workbook(stream, read_only=True)[chosen[0]]
        written.reset_dimensions()
        results = [sheet[c.coordinate] for row in written.rows for c in row if c.data_type == "f"]
    # A program that writes formulas leaves all their results out, or puts 0 for each.
    placeholders = all(cell.value in (0, None) for cell in results)
    for cell in results:
        if cell.data_type == "n" and (placeholders or cell.value is None):
            cell.value = cells.UNCALCULATED
    rows = [["" if c.value is None or c.data_type == "e" else c.value for c in r] for r in sheet]
    for span in sheet.merged_cells.ranges:
        for row, column in span.cells:
            rows[row - 1][column - 1] = rows[span.min_row - 1][span.min_col - 1]
    top = layout.header(rows, job)
    body = pd.DataFrame(rows[top:], range(top + 1, len(rows) + 1), range(len(rows[0])), object)
    return Grid(rows[top - 1], body, decimal=job.flags.decimal or cells.decimal_mark(rows[top:]))


def _delimited(path: Path, job: cells.Job) -> Grid:
    """The first lines decide the layout, and pandas reads the body."""
    flags, textual = job.flags, {name.casefold() for name in job.levels}
    with path.open("rb") as stream:
        start = stream.read(512)
    for signature, kind in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"This is {kind}. Save it as .csv, .xlsx, .parquet or .dta.")
    with path.open(encoding=flags.encoding) as text:
        lines = text.readlines(_SAMPLE_CHARACTERS) + list(itertools.islice(text, 5))
        if line := next((i for i, line in enumerate(lines, 1) if "\0" in line), 0):
            raise UnicodeError(f"Line {line} has a NUL character")
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        sep = flags.sep or layout.separator(lines[flags.skip or 0 :][:200])
        rows = list(itertools.islice(layout.records(itertools.chain(lines, text), sep), len(lines)))
        top = layout.header(rows, job)
        names, widths = rows[top - 1], [len(row) for row in rows[top:]]
        # R's write.table gives the row names no field in the header.
        is_short = len(names) not in widths and len(names) + 1 in map(layout.extent, rows[top:])
        if is_short and (sep in " \t" or lines[top - 1].startswith('"')):
            names = ["", *names]
        decimal = flags.decimal or cells.decimal_mark(rows[top:]) or ("." if sep == "," else None)
        # Columns that start as plain numbers are left to pandas. Codes such as 01 come as text.
        marks = MISSING | {*(flags.na or ())}
        is_numeric = [
            cells.tidy(name).casefold() not in textual
            and not {*some} <= marks
            and all(is_plain(c, decimal) and not re.match(r"0\d", c) for c in {*some} - marks)
            for name, *some in itertools.zip_longest(names, *rows[top:], fillvalue="")
        ]

        def rewound() -> Any:
            text.seek(0)
            list(itertools.islice(layout.records(text, sep), top))
            return text

        def parse() -> pd.DataFrame:
            # One to spare: pandas 2 cuts a long row short if it is the first of a piece.
            columns = range(max([len(names), *widths]) + 1)
            # Not by its path: pandas would map the whole file into memory, beside the numbers.
            pieces = pd.read_csv(
                rewound(),
                chunksize=_PIECE_CELLS // len(names),
                sep=r"\s+" if sep == " " else sep,
                names=columns,
                dtype={j: object for j, numeric in enumerate(is_numeric) if not numeric},
                na_values={j: marks if any(is_numeric[j : j + 1]) else {""} for j in columns},
                keep_default_na=False,
                decimal=decimal or layout.UNUSED_MARK,
                skipinitialspace=True,
                skip_blank_lines=False,
                **_EXACT,
            )
            # A copy is one large block, which the system gets back, unlike pandas' many small ones.
            return pd.concat([piece.copy() for piece in pieces])

        try:
            body = parse()
        except pd.errors.ParserError:  # a row longer than any in the sample, or an open quote
            widths = list(layout.widths(rewound(), sep))
            try:
                body = parse()
            except pd.errors.ParserError:
                raise InputError(f"A quote in row {top + len(widths)} is not closed.") from None
        # pandas pads a short row, so fields are counted if a last value is missing or extra.
        last, spare = (body.iloc[len(widths) :, j] for j in (layout.extent(names) - 1, -1))
        if last.isna().any() or spare.notna().any():
            widths = list(layout.widths(rewound(), sep))
    body.index += top + 1
    return Grid(names, body, sep, decimal, widths + [len(names)] * (len(body) - len(widths)))
