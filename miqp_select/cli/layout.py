"""Where the table is in a file: its separator, its header and its last row."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from miqp_select.cli.cells import Job, mapped, tidy, value
from miqp_select.errors import InputError
from miqp_select.terms.notation import MISSING, is_number

ONE_COLUMN, UNUSED_MARK = "\x1f", "\x1e"  # as separator and decimal mark, they match nothing
_PROSE = re.compile(r"[*#(©†`]|.*: |(\S+ ){3}")
_DELIMITED = re.compile(r'(?:[^"]|"[^"]*")*?([;|\t]|(?<!\d),|,\D)')  # outside quotes and numbers
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
csv.field_size_limit(2**31 - 1)


def records(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    lines = (line.strip().expandtabs() + "\n" for line in lines) if sep == " " else lines
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def widths(lines: Iterator[str], sep: str) -> Iterator[int]:
    """As `records` would give them, but without splitting the lines that need no parser."""
    for line in lines:
        if '"' in line or sep == " ":
            yield len(next(records(itertools.chain([line], lines), sep)))
        else:
            yield line.count(sep) + 1


def extent(row: Iterable[Any]) -> int:
    return max((j for j, cell in enumerate(row, 1) if str(cell).strip()), default=0)


def separator(lines: list[str]) -> str:
    """The one that leaves the most digits in numbers, in rows of one length under a header."""
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', "".join(lines[:1])):
        return stated[1]

    def score(sep: str) -> tuple[int, int]:
        some = itertools.filterfalse(_DELIMITED.match, lines) if sep == " " else lines
        rows = [row for row in records(some, sep) if extent(row)]
        usual = statistics.mode([len(row) for row in rows[::-1] if len(row) > 1] or [0])
        headed = any(
            len(row) >= max(usual - 1, 2) and (row is rows[0] or not all(map(is_number, row)))
            for row in rows
            if sep != " " or not any(map(is_number, row))
        )
        alike = [row[:50] for row in rows if len(row) == usual]
        digits = sum(len(cell.strip()) for row in alike for cell in row if is_number(cell))
        return (digits, len(alike)) if headed and (digits or sep != " ") else (0, 0)

    return max(ONE_COLUMN + "\t;|, ", key=score)


def header(rows: Sequence[Sequence[Any]], job: Job) -> int:
    """Its number. A later row must have more wanted names, or as many and more names in all."""
    skip, wanted = job.flags.skip, {name.casefold() for name in job.wanted}
    filled = (i for i in range(skip or 0, len(rows)) if extent(rows[i]))
    if not (top := list(itertools.islice(filled, 100 if skip is None else 1))):
        raise InputError("There are no rows of data.")
    names = {i: {tidy(str(cell)).casefold() for cell in rows[i]} - {""} for i in top}
    words = {i: {n for n in names[i] - MISSING if not is_number(n)} for i in top}
    best, numeric = top[0], [i for i in top if words[i] != names[i]] or top
    width = statistics.mode(len(rows[i]) for i in reversed(numeric))
    for i in top[1 : top.index(numeric[-1]) + 1]:
        hits, size = len(words[best] & wanted), len(names[best])
        if words[i] != names[i]:
            if hits and len(names[i]) == size:
                break  # the data has begun
            size *= 2  # for data can be fuller than its header
        elif extent(rows[best]) > width:
            size = width // 2  # a title too long to be a header
        elif not hits and not extent(rows[i - 1]):
            size -= 1  # a blank line settles a tie
        if extent(rows[i]) <= width and (len(words[i] & wanted), len(names[i])) > (hits, size):
            best = i
    if best != top[0]:
        job.notes["took row {} as the header. --skip chooses another."].append(best + 1)
    return best + 1


def table(
    body: pd.DataFrame, names: list[str], fields: Any, decimal: str | None, job: Job
) -> pd.DataFrame:
    """The rows of data. `fields` is the length of each row.

    Blank lines go, but rows of empty cells stay, so that predictions line up with the table.
    """
    present, named, footer = body.notna().to_numpy(), extent(names), job.flags.footer
    filled, fields = present.any(axis=1), np.broadcast_to(fields, len(body))
    ragged = (fields < named) & filled | present[:, len(names) :].any(axis=1)
    end = last = len(np.trim_zeros(filled, "b"))
    for i in range(last - 1, 0, -1)[:50] if footer is None and sum(map(bool, names)) > 1 else ():
        texts = [str(cell) for cell in body.iloc[i].dropna().unique()]
        if len(texts) > 1 and not ragged[i]:
            break
        apart = len(texts) == 1 and (ragged[i] or not filled[i - 1]) and texts[0][0].isalpha()
        if apart or (texts and _PROSE.match(texts[0]) and not _PROSE.match(str(body.iat[0, 0]))):
            end = i
    if end < last:
        job.notes["ignored the notes from row {}. --footer overrides this."] = [body.index[end]]
    end = len(np.trim_zeros(filled[: max(end - (footer or 0), 0)], "b"))
    for i in np.flatnonzero(ragged[:end])[:1]:
        remedy = f"give --footer {last - i}" if ragged[i:end].all() else "check --skip and --sep"
        raise InputError(
            f"Row {body.index[i]} has {fields[i]} field(s), but the header has {len(names)}. "
            f"Correct it (a value that holds the separator needs quotes), or {remedy}."
        )
    body, kept = body.iloc[:end, : len(names)], (filled | (fields > 1) | (named < 2))[:end]
    return _without_totals(body if kept.all() else body[kept], decimal, last - end, job)


def _without_totals(body: pd.DataFrame, decimal: str | None, after: int, job: Job) -> pd.DataFrame:
    """A row of totals would pass for an observation, and would dominate the fit."""
    if job.flags.footer == 0 or len(body) < 3:
        return body
    last, others, sums = body.iloc[-1], body.iloc[:-1], []
    labelled = any(_SUMMARY.fullmatch(str(v)) and v not in set(others[j]) for j, v in last.items())
    for j, column in others.items():
        # The 0 of a design's centre point shows nothing, nor does a value that other rows have.
        if abs(total := value(last[j], decimal) or 0) > 0:
            if column.dtype.kind == "O":
                column = mapped(column, lambda cell: value(cell, decimal)).astype(float)
            if (column.abs() > 0).sum() > (1 if labelled else 4):
                sums.append(abs(column.sum() / total - 1) < 1e-3 and total not in column.values)
    if (adds_up := sum(sums) > len(sums) / 4) and labelled:
        job.notes["ignored the totals in row {}. --footer 0 keeps them."].append(last.name)
        return others
    if (adds_up or labelled) and job.flags.footer is None:
        raise InputError(
            f"Row {last.name}, the last, looks like a summary of the others. Give --footer "
            f"{after + 1} to ignore it, or --footer {after} to keep it."
        )
    return body
