"""Options that a function cannot honour are refused, never ignored."""

from collections.abc import Iterable

from miqp_select.errors import InputError
from miqp_select.options import Options


def refuse(options: Options, function: str, names: Iterable[str], remedy: str) -> None:
    """Raise if any of the named options differs from its default."""
    for name in names:
        value, default = getattr(options, name), getattr(Options, name)
        if value is not None if default is None else value != default:
            shown = repr(value) if isinstance(value, str | int | float) else "..."
            raise InputError(f"{function} cannot honour {name}={shown}. {remedy}")
