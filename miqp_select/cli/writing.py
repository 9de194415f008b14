"""Checking where output will go, and writing tables."""

import io
import os
import re
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from miqp_select.errors import InputError, listing
from miqp_select.files import write_atomically
from miqp_select.reporting.text import printable
from miqp_select.terms.notation import is_plain

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]")  # how a cell starts that a spreadsheet would run


def check_outputs(inputs: Iterable[Path | None], **outputs: Path | None) -> None:
    """Refuse now what would fail, or would destroy a file, after a long search."""
    taken = dict.fromkeys(filter(None, inputs), "an input")
    for flag, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            if _same(path, other):
                raise InputError(f"--{flag} {path} would overwrite {role}. Name another file.")
        taken[path] = f"the file for --{flag}"
        if flag == "table" and path.suffix.lower() not in _TABLES:
            raise InputError(f"--table {path}: end the name in one of {listing(_TABLES)}.")
        if obstacle := _obstacle(path):
            raise InputError(f"--{flag} {path} cannot be written: {obstacle}. Name another file.")


def _same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _obstacle(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            return "it is a folder or a device"
        if path.exists() and not os.access(path, os.W_OK):
            return "it is read-only"
        # Not tempfile, which on Windows takes a refusal for a clash of names, and tries again.
        trial = path.resolve().with_name(f".{secrets.token_hex(8)}.part")
        try:
            trial.write_bytes(b"0")
        finally:
            trial.unlink(missing_ok=True)
    except FileNotFoundError:
        return "there is no such folder"
    except OSError as error:
        return str(error.strerror).lower()
    return ""


def delimited(table: pd.DataFrame, sep: str = ",") -> str:
    """Text that a spreadsheet would run as a formula is marked as text, by a leading quote."""

    def inert(text: str) -> str:
        return "'" * bool(_FORMULA.match(text) and not is_plain(text, ".")) + printable(text)

    return str(_with_text(table, inert).to_csv(index=False, sep=sep, lineterminator="\n"))


def write_table(table: pd.DataFrame, path: Path) -> None:
    suffix, buffer = path.suffix.lower(), io.BytesIO()
    if suffix == ".parquet":
        table.to_parquet(buffer, index=False)
    elif suffix == ".xlsx":
        with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
            _with_text(table, printable).to_excel(writer, index=False)
            for row in writer.book.active.iter_rows():
                for cell in row:
                    if cell.data_type in "fe":  # openpyxl's guess for =1+1 and #N/A
                        cell.data_type = "s"
    else:
        buffer.write(delimited(table, "\t" if suffix == ".tsv" else ",").encode())
    write_atomically(path, buffer.getvalue())


def _with_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    table = table.rename(columns=change)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(lambda cell: change(cell) if isinstance(cell, str) else cell)
    return table
