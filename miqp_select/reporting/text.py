"""Names, figures and tables as text that is safe to show, and quick to read."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

# Control characters drive a terminal and are illegal in SVG and Excel. The others reorder text.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WIDTH, _NARROWEST = 100, 36


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shown(value: Any) -> str:
    """A cell of a table. A missing value is empty, and so is a no."""
    import pandas as pd  # which --help does not wait for

    if pd.isna(value) or value is False:
        return ""
    if value is True:
        return "yes"
    return f"{value:.8g}" if isinstance(value, float) else printable(value)


def figure(value: float | None, precision: int | str = 4) -> str:
    """With that many significant digits but no whole digit lost, or in that format."""
    if value is None or math.isnan(value):
        return ""
    if isinstance(precision, str):
        return format(value, "z" + precision)
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:z.{precision}g}"
    whole = int(f"{value:.{precision - 1}e}".partition("e")[2]) + 1
    return f"{value:.{max(precision - whole, 0)}f}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


class Figures(list[str]):
    """A column of numbers, which is set to the right."""


def figures(values: Iterable[float | None], precision: int | str = 4) -> Figures:
    return Figures(figure(value, precision) for value in values)


class Table(NamedTuple):
    title: str
    columns: Mapping[str, list[str]]  # a column with nothing in it is not shown
    caption: str = ""
    printed: int | None = None  # a printout stops after this many rows; with 0, it has no table

    @property
    def filled(self) -> dict[str, list[str]]:
        return {name: cells for name, cells in self.columns.items() if any(cells)}


def columns_of(frame: "pd.DataFrame", **precisions: int | str) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for name, values in frame.reset_index().items():
        if values.dtype.kind in "iuf":
            precision = precisions.get(str(name), 4 if values.dtype.kind == "f" else ".0f")
            columns[str(name)] = figures(values.astype(float), precision)
        else:
            columns[str(name)] = [shown(value) for value in values.tolist()]
    return columns


class Outline(NamedTuple):
    """What is said of a result, in a printout and on a page alike."""

    lines: list[str]  # the first is the verdict
    tables: list[Table]
    effort: str  # how it was found
    notes: tuple[str, ...]
    settled: bool  # proven, or for an estimate, as precise as was asked


def as_text(outline: Outline) -> str:
    parts = [[printable(line) for line in outline.lines]]
    for table in (own for own in outline.tables if own.printed != 0 and own.filled):
        parts.append([printable(table.title), *_grid(table), *_wrapped(table.caption, "")])
    parts.append(_wrapped(outline.effort))
    parts.append([line for note in outline.notes for line in _wrapped(note)])
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _wrapped(text: str, indent: str = "  ") -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _grid(table: Table) -> list[str]:
    """Only a last column of words is wrapped: a figure that was cut would be another figure."""
    padded, wraps, more = [], False, 0
    for name, cells in table.filled.items():
        texts = [printable(text) for text in (name, *cells[: table.printed])]
        width, wraps = max(map(len, texts)), not isinstance(cells, Figures)
        padded.append([text.ljust(width) if wraps else text.rjust(width) for text in texts])
        more = len(cells) + 1 - len(texts)
    lines = []
    for *first, last in zip(*padded, strict=True):
        start = "  ".join(["", *first, ""])
        room = max(_WIDTH - len(start), _NARROWEST)
        pieces = textwrap.wrap(last, room, break_long_words=False, break_on_hyphens=False)
        head, *rest = pieces if wraps and pieces else [last]
        lines += [(start + head).rstrip(), *(" " * len(start) + piece for piece in rest)]
    return lines + [f"  ... and {more:,} more"] * bool(more)
