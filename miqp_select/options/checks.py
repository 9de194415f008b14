"""Checks on the value of one option."""

import math
from numbers import Integral, Real
from typing import Any

from miqp_select.errors import InputError, suggestion


def check_number(
    name: str,
    value: Any,
    *,
    whole: bool = False,
    least: float = 0,
    most: float = math.inf,
    optional: bool = True,
) -> None:
    if value is None and optional:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and math.isfinite(value)):
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name}={value!r}: give a {'whole ' * whole}number {span}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{name}={value!r}: choose from {allowed}.{suggestion(value, choices)}")
