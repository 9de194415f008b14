"""From a data file to a frame. Its index is each row's number in the file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from miqp_select.cli import cells, formats, layout
from miqp_select.cli.overrides import Reading
from miqp_select.cli.terminal import note
from miqp_select.errors import InputError, listing


class Sheet(NamedTuple):
    path: Path
    frame: pd.DataFrame
    faults: dict[str, str]  # by column. They count only if the column is used.
    remembered: dict[str, Any]  # what a saved model keeps, so that new rows are read alike

    def check(self, used: Iterable[str]) -> None:
        for name in filter(self.faults.get, used):
            raise InputError(f"{self.path}: {self.faults[name]}")


def read(
    path: Path, flags: Reading, levels: cells.Levels, wanted: Collection[str], earlier: Any = None
) -> Sheet:
    """`wanted` names help to find the header, and `earlier` is what a model remembers."""
    earlier = earlier or {"sep": None, "decimal": None, "na": []}
    flags = replace(flags.resolved(), na=[*(flags.na or ()), *earlier["na"]])
    job = cells.Job(flags, levels, {*wanted, *levels}, defaultdict(list))
    try:
        grid = formats.grid(path, job)
        decimal = grid.decimal or (earlier["decimal"] if grid.sep == earlier["sep"] else None)
        if not decimal and grid.sep in (" ", layout.ONE_COLUMN) and earlier["decimal"] != ",":
            decimal = "."
        if decimal == "," and not flags.decimal:
            job.notes["read {} as the decimal mark."].append("the comma")
        frame, faults = _frame(grid._replace(decimal=decimal), job)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    finally:
        for text, items in job.notes.items():
            note(f"{path}: {text.format(listing(items))}")
    return Sheet(path, frame, faults, {"sep": grid.sep, "decimal": decimal, "na": flags.na})


def _frame(grid: formats.Grid, job: cells.Job) -> tuple[pd.DataFrame, dict[str, str]]:
    names, body = _respelt([cells.tidy(str(name)) for name in grid.names], job), grid.body
    if not grid.typed:
        for j in body.select_dtypes(exclude="number"):
            body[j] = cells.mapped(body[j], cells.trimmed)
        body = layout.table(body, names, grid.widths, grid.decimal, job)
    columns, faults = list[pd.Series](), {}
    for j, (name, (_, raw)) in enumerate(zip(names, body.items(), strict=True), 1):
        column, fault = cells.interpreted(raw.rename(name), grid.decimal, grid.typed, job)
        if name not in job.wanted and column.isna().all():
            if name and len(body):
                job.notes["ignored {}, with no values."].append(name)
        elif not (name or columns) and _names_rows(column):
            job.notes["ignored column {}, which holds row names."].append(j)
        else:
            if not name:
                name = f"column_{j}"
                fault = f"Column {j} has no name. Name it, check --skip, or --drop {name}."
            columns.append(column.rename(name))
            faults[name] = fault
    if not (columns and len(body)):
        raise InputError("There are no rows of data.")
    frame = pd.concat(columns, axis=1)
    for name in frame.columns[frame.columns.duplicated()]:
        faults[name] = f"Several columns are named {name!r}. Rename them, or --drop them all."
    return frame, {name: fault for name, fault in faults.items() if fault}


def _names_rows(column: pd.Series) -> bool:
    return column.dropna().is_unique and (column.dtype.kind == "O" or not (column % 1).any())


def _respelt(names: list[str], job: cells.Job) -> list[str]:
    """A header takes the letter case of a wanted name, where no other of either could be meant."""
    headers, asked = (Counter(map(str.casefold, some)) for some in (set(names), job.wanted))
    spelling = {name.casefold(): name for name in job.wanted}
    for j, name in enumerate(names):
        if name not in job.wanted and headers[key := name.casefold()] == asked[key] == 1:
            names[j] = spelling[key]
            job.notes["read {}."].append(f"{name!r} as {names[j]!r}")
    return names
