"""The flags that override what the reader works out from a file."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer


def _flag(text: str, metavar: str, **settings: Any) -> Any:
    return typer.Option(
        help=text, metavar=metavar, rich_help_panel="Reading files", show_default=False, **settings
    )


@dataclass(frozen=True)
class Reading:
    sep: Annotated[str | None, _flag("Between fields: a character, tab or space.", "CHAR")] = None
    decimal: Annotated[str | None, _flag("The decimal mark: . or ,", "CHAR")] = None
    thousands: Annotated[str, _flag("Between thousands: , . or a space.", "CHAR")] = ""
    encoding: Annotated[str, _flag("If not UTF-8: cp1252, utf-16...", "NAME")] = "utf-8"
    sheet: Annotated[str | None, _flag("The workbook's sheet.", "NAME")] = None
    skip: Annotated[int, _flag("Rows to ignore above the header.", "N", min=0)] = 0
    footer: Annotated[int | None, _flag("Rows to ignore at the end.", "N", min=0)] = None
    na: Annotated[list[str] | None, _flag("Marks a missing value. Repeat for more.", "TEXT")] = None
