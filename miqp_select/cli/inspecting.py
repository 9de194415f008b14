"""The inspect command."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from miqp_select.cli.exits import Exit
from miqp_select.cli.flags import Columns
from miqp_select.cli.messages import in_flags
from miqp_select.cli.overrides import Reading
from miqp_select.cli.task import names, read_training
from miqp_select.cli.terminal import print_json, print_lines, print_table, records
from miqp_select.errors import InputError, listing
from miqp_select.options import Options
from miqp_select.problem import build_problem
from miqp_select.terms import build_design
from miqp_select.terms.kinds import Kind, as_numbers, describe
from miqp_select.terms.names import find


def inspect(file: Path, reading: Reading, columns: Columns, as_json: bool) -> Exit:
    sheet = read_training(file, reading, columns)
    known = list(sheet.frame)
    dropped = [find("--drop", name, known, "column") for name in names(columns.drop, known)]
    frame = sheet.frame.drop(columns=dropped)
    rows, findings, usable = [], [], []
    for name, column in frame.items():
        kind, fault = describe(name, column)
        if name in sheet.faults:
            kind, fault = Kind.OTHER, sheet.faults[name]
        findings += [in_flags(fault)] if fault else []
        usable += [] if fault else [name]
        rows.append((name, str(kind), column.isna().sum(), *_values(name, column, kind)))
    table = pd.DataFrame(rows, columns=["column", "kind", "missing", "distinct", "values"])
    lost = len(frame) - len(frame.dropna())
    findings += _redundancies(frame[usable], columns.target)
    findings = list(dict.fromkeys(findings))
    if as_json:
        counts = {"rows_read": len(frame), "rows_dropped": lost}
        print_json(counts | {"columns": records(table), "findings": findings})
    else:
        print_lines(f"{len(frame):,} rows, {lost:,} with missing values; {len(table)} columns")
        print_table(table)
        if findings:
            print_lines("", *findings)
    return Exit.DONE


def _values(name: str, column: pd.Series, kind: Kind) -> tuple[Any, str]:
    """How many there are, and their range or the commonest."""
    if kind == Kind.NUMERIC and column.notna().any():
        numbers = as_numbers(name, column)
        return column.nunique(), f"{np.nanmin(numbers):.8g} to {np.nanmax(numbers):.8g}"
    counts = column.dropna().astype(str).value_counts()
    return len(counts), listing(counts.index, 4)


def _redundancies(frame: pd.DataFrame, target: str | None) -> list[str]:
    """Constants are judged on all rows, and dependencies on the complete ones, as a fit has."""
    candidates = [name for name in frame if name != target]
    constant = [name for name in candidates if frame[name].nunique() < 2]
    findings = [f"Constant, so never used: {listing(constant)}."] if constant else []
    complete = frame.drop(columns=constant).dropna()
    varying = [name for name in candidates if name in complete and complete[name].nunique() > 1]
    hidden = [name for name in candidates if name not in {*constant, *varying}]
    if hidden and len(complete) > 1:
        findings.append(
            f"Varying only in rows where another column has a missing value: {listing(hidden)}."
        )
    return findings + [in_flags(text) for text in _dependencies(complete[varying])]


def _dependencies(candidates: pd.DataFrame) -> list[str]:
    """What a fit would note of dependent columns. No response bears on that."""
    if candidates.empty:
        return []
    options = Options.parse(k=0)
    try:
        design = build_design(candidates, np.arange(len(candidates), dtype=float), options)
        return list(build_problem(design, options.settings).schema.notes)
    except InputError as error:
        return [error.message]
