"""Variables as data: a column's name, a number, or one of a fixed set of functions of those."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from miqp_select.errors import InputError, say

MAX_TERMS = 10_000  # in a formula or an expansion, before exclusions
MAX_POWER = 20  # raw powers are numerically dependent long before this
MISSING_LEVEL = "(missing)"

_UFUNCS = (
    *("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan"),
    *("minimum", "maximum", "add", "subtract", "multiply", "divide", "power", "mod", "negative"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
)
ARITHMETIC: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _UFUNCS}
ARITHMETIC["I"] = np.positive
SEASONS = ("month", "quarter", "weekday", "hour")
ARITY = {name: getattr(np, name).nin for name in _UFUNCS}
ARITY |= dict.fromkeys(("I", "C", *SEASONS), 1) | {"lag": 2}
# No formula can call these as they stand. mean and spread are of a whole column, and become numbers
# before any row is coded. poly(x, degree, raw) stands for several columns.
_INTERNAL = {"mean": 1, "spread": 1, "poly": 3, "missing": 1}


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["str | float | Call", ...]

    def __post_init__(self) -> None:
        if (arity := ARITY.get(self.function) or _INTERNAL.get(self.function)) is None:
            raise InputError(f"There is no function {self.function!r}.")
        if len(self.arguments) != arity:
            raise InputError(f"{self.function}() takes {arity} argument(s).")
        if self.function == "lag" and not _is_count(self.arguments[1]):
            raise InputError("A lag is a whole number of at least 1, so that none looks ahead.")


Expression: TypeAlias = str | float | Call


class Variable(NamedTuple):
    name: str
    expression: Expression
    level: str | None = None  # of a split factor

    @property
    def key(self) -> tuple[Expression, str | None]:
        """What it is, however it was spelt."""
        return self.expression, self.level


Product: TypeAlias = tuple[Variable, ...]


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def product_of(factors: Iterable[Expression]) -> Expression:
    return functools.reduce(functools.partial(call, "multiply"), factors)


def check_terms(count: int, cause: str) -> None:
    if count > MAX_TERMS:
        template = (
            "{cause} gives more than {most:,} terms, which is the limit. Use fewer variables or a "
            "lower order."
        )
        raise InputError(say(template, cause=cause, most=MAX_TERMS))


def name_of(product: Product) -> str:
    return ":".join(v.name if v.level is None else f"{v.name}[{v.level}]" for v in product)


def key_of(product: Product) -> frozenset[Any]:
    return frozenset(variable.key for variable in product)


def distinct(products: Iterable[Product]) -> list[Product]:
    """Each product once, as it was first spelt."""
    found: dict[frozenset[Any], Product] = {}
    for product in products:
        found.setdefault(key_of(product), product)
    return list(found.values())


def sources(expression: Expression, lagged: bool = True) -> set[str]:
    """The columns that it reads, with or without those that it reads only at a lag."""
    if not isinstance(expression, Call):
        return {expression} if isinstance(expression, str) else set()
    if expression.function == "lag" and not lagged:
        return set()
    return set().union(*(sources(argument, lagged) for argument in expression.arguments))


def has_lag(expression: Expression) -> bool:
    return isinstance(expression, Call) and (
        expression.function == "lag" or any(map(has_lag, expression.arguments))
    )


def exponents(product: Product) -> Counter[Any]:
    """The product as a monomial, so that a:b and I(a * b) are both built from a and b."""
    found: Counter[Any] = Counter()
    pending = [(variable.expression, variable.level, 1) for variable in product]
    while pending:
        expression, level, times = pending.pop()
        match expression:
            case Call("I" | "multiply", arguments):
                pending += [(argument, None, times) for argument in arguments]
            case Call("power", (base, float(exponent))) if _is_count(exponent):
                pending.append((base, None, times * int(exponent)))
            case str() | Call():
                found[expression, level] += times
    return found


def degree(expression: Expression) -> int:
    """Above 1 for products and squares, however they are shifted or scaled."""
    match expression:
        case Call("multiply", arguments):
            return sum(map(degree, arguments))
        case Call("power", (base, float(exponent))) if _is_count(exponent):
            return degree(base) * int(exponent)
        case Call("divide", (top, bottom)):
            return max(degree(top), min(degree(bottom), 1))
        case Call("I" | "add" | "subtract" | "negative" | "lag", arguments):
            return max(map(degree, arguments))
    return int(bool(sources(expression)))


def _is_count(value: Expression) -> bool:
    return isinstance(value, float) and value >= 1 and value.is_integer()
