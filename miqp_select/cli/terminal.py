"""Results go to stdout, and everything else to stderr."""

import contextlib
import json
import sys
from typing import TYPE_CHECKING, Any

from miqp_select.reporting.text import printable, shown

if TYPE_CHECKING:
    import pandas as pd

_WRAP_FROM = 24


def note(message: str, kind: str = "note") -> None:
    with contextlib.suppress(OSError):  # a result is still worth delivering without stderr
        print(f"{kind}: {printable(message)}", file=sys.stderr, flush=True)


def print_lines(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), flush=True)


def records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    """For JSON: every digit, and None for what is not finite."""
    present = table.notna() & ~table.isin([float("inf"), -float("inf")])
    return table.astype(object).where(present, None).to_dict("records")


def print_table(table: "pd.DataFrame", title: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text  # which, unlike a string, is never read as markup

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    rows = [[Text(shown(value)) for value in row] for row in table.itertuples(index=False)]
    least = 0
    for j, (name, dtype) in enumerate(table.dtypes.items()):
        width = max([len(str(name)), *(row[j].cell_len for row in rows)])
        # Only long text is wrapped: a figure that was cut short would be another figure.
        wraps = width > _WRAP_FROM
        justify: Any = "right" if dtype.kind in "iuf" else "left"
        grid.add_column(str(name), justify=justify, no_wrap=not wraps, overflow="fold")
        least += min(width, _WRAP_FROM) + 2
    for row in rows:
        grid.add_row(*row)
    console = Console()
    console.width = max(console.width, least) if sys.stdout.isatty() else 100_000
    with console.capture() as capture:
        console.print(grid)
    print_lines(*["", title][: 1 + bool(title)])
    print(*map(str.rstrip, capture.get().splitlines()), sep="\n", flush=True)
