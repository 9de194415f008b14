"""What an option's value may be. Whether a name is in the data is checked where data is read.

These are schemas of pydantic's core, which imports in a third of the time that pydantic takes.
"""

import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schemas

from miqp_select.errors import InputError, Option, say, suggestion


@dataclass(frozen=True)
class Check:
    schema: Any
    wanted: str  # ends the sentence "give ..."
    choices: tuple[str, ...] = ()

    @functools.cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(self.schema)

    def __call__(self, name: str, value: Any, key: Any = None) -> Any:
        """The value, with NumPy's scalars and arrays as Python's numbers and lists."""
        value = _scalar(value)
        try:
            checked = self._validator.validate_python(value)
        except ValidationError:
            if self.choices and (isinstance(value, str) or not self.wanted):
                allowed = ", ".join(map(repr, self.choices))
                remedy = f"choose from {allowed}" + f", or give {self.wanted}" * bool(self.wanted)
                hint = suggestion(value, self.choices) if isinstance(value, str) else ""
            else:
                remedy, hint = f"give {self.wanted}", ""
            given = Option(name, value, key)
            raise InputError(
                say("{given}: {remedy}.{hint}", given=given, remedy=remedy, hint=hint)
            ) from None
        return value if isinstance(value, int | tuple) else checked


def _scalar(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


def _span(least: float, most: float) -> str:
    if most < math.inf:
        return f" from {least:g} to {most:g}"
    return f" of at least {least:g}" if least > -math.inf else ""


@functools.lru_cache
def whole(least: int = 0, most: float = math.inf) -> Check:
    schema = schemas.int_schema(ge=least, le=None if most == math.inf else int(most), strict=True)
    return Check(schema, f"a whole number{_span(least, most)}")


@functools.lru_cache
def number(least: float = 0, most: float = math.inf, *, finite: bool = True) -> Check:
    schema = schemas.float_schema(ge=least, le=most, allow_inf_nan=not finite, strict=True)
    return Check(schema, f"a number{_span(least, most)}")


def choice(*choices: str, any_case: bool = False) -> Check:
    text = schemas.str_schema(strict=True, to_lower=any_case)
    return Check(schemas.chain_schema([text, schemas.literal_schema(list(choices))]), "", choices)


def either(wanted: str, *checks: Check) -> Check:
    schema = schemas.union_schema([check.schema for check in checks], mode="left_to_right")
    return Check(schema, wanted, tuple(name for check in checks for name in check.choices))


def several(wanted: str, item: Check | None = None, most: int | None = None) -> Check:
    """A list, or anything else that can be read as one: a tuple, a set, an array or an index."""
    inner = schemas.any_schema() if item is None else item.schema
    each = schemas.no_info_before_validator_function(_scalar, inner)
    return Check(schemas.list_schema(each, max_length=most), wanted)


def by_name(wanted: str) -> Check:
    """A dict, or a pandas Series."""

    def as_dict(value: Any) -> Any:
        return dict(value) if hasattr(value, "keys") else value

    return Check(schemas.no_info_before_validator_function(as_dict, schemas.dict_schema()), wanted)


def such_that(wanted: str, holds: Callable[[Any], bool]) -> Check:
    def validate(value: Any) -> Any:
        if not holds(value):
            raise ValueError(wanted)
        return value

    return Check(schemas.no_info_plain_validator_function(validate), wanted)


def text(wanted: str) -> Check:
    return Check(schemas.str_schema(strict=True), wanted)


ANYTHING = Check(schemas.any_schema(), "")
SWITCH = Check(schemas.bool_schema(strict=True), "True or False")
COLUMN = text("the name of a column")
FILE = such_that("a file's path", lambda value: isinstance(value, str | os.PathLike))
_NAME = either("", COLUMN, Check(schemas.int_schema(strict=True), ""))
NAMES = either("names, or positions", _NAME, several("", _NAME))


def check_number(
    name: str,
    value: Any,
    *,
    whole: bool = False,
    least: float = 0,
    most: float = math.inf,
    optional: bool = True,
    key: Any = None,
) -> None:
    """For a limit that depends on the data, or for the entry `key` of a dict."""
    if value is not None or not optional:
        (_whole(int(least), most) if whole else number(least, most))(name, value, key)


_whole = whole


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    choice(*choices)(name, value)
