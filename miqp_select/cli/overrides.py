"""The flags that override what the reader works out from a file."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import typer

from miqp_select.errors import InputError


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
    skip: Annotated[int | None, _flag("Rows to ignore above the header.", "N", min=0)] = None
    footer: Annotated[int | None, _flag("Rows to ignore at the end.", "N", min=0)] = None
    na: Annotated[list[str] | None, _flag("Marks a missing value. Repeat for more.", "TEXT")] = None

    def resolved(self) -> Self:
        """With the separator as a character, and the decimal mark that --thousands implies."""
        sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.sep or "", self.sep)
        if sep and (len(sep) != 1 or sep in '"\n\r'):
            raise InputError(f"--sep {sep!r}: give one character, 'tab' or 'space'.")
        decimal = self.decimal or {",": ".", ".": ","}.get(self.thousands)
        if decimal not in (None, ".", ",") or self.thousands not in {"", *" .,"} - {decimal}:
            raise InputError("--decimal is '.' or ',', and --thousands is the other or a space.")
        return replace(self, sep=sep, decimal=decimal)
