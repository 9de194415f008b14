"""From the scale on which a model's errors are measured, back to the response's own units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.terms.expressions import Call, Expression, sources

if TYPE_CHECKING:
    from miqp_select.terms.source import Table

_COUNTS = ("poisson", "quasipoisson")
# By function and by the argument that holds the response: that argument, from the function's
# value and its other argument. All are monotone, so the ends of an interval map to ends.
_INVERSES: dict[tuple[str, int], Callable[..., Floats]] = {
    ("I", 0): np.positive,
    ("negative", 0): np.negative,
    ("log", 0): np.exp,
    ("log2", 0): np.exp2,
    ("log10", 0): lambda value: 10.0**value,
    ("log1p", 0): np.expm1,
    ("exp", 0): lambda value: np.log(np.maximum(value, 0)),
    ("sqrt", 0): lambda value: np.maximum(value, 0) ** 2,
    ("add", 0): np.subtract,
    ("add", 1): np.subtract,
    ("subtract", 0): np.add,
    ("subtract", 1): lambda value, other: other - value,
    ("multiply", 0): np.divide,
    ("multiply", 1): np.divide,
    ("divide", 0): np.multiply,
    ("divide", 1): lambda value, other: other / np.maximum(value, 0),
    ("power", 0): lambda value, other: np.maximum(value, 0) ** (1 / other),
    ("counts", 0): lambda value: np.maximum((np.maximum(value, 0) / 2) ** 2 - 3 / 8, 0),
}


def stabilised(family: str, values: Floats) -> Floats:
    """Responses or means, on a scale where errors have about the same spread at every mean.

    For counts that is Anscombe's square root.
    """
    return 2 * np.sqrt(values + 3 / 8) if family in _COUNTS else values


class _Step(NamedTuple):
    function: tuple[str, int]
    others: tuple[Expression, ...]


class Units(NamedTuple):
    """The steps that undo a model's left side, outermost first.

    `to_level` goes as far as the last that needs earlier rows, as a difference does, so errors add
    up over time on the scale that it reaches. `to_own` does the rest.
    """

    to_level: tuple[_Step, ...]
    to_own: tuple[_Step, ...]
    reached: Expression | None  # the response's column, unless some step cannot be undone

    @classmethod
    def of(cls, response: Expression | None, family: str) -> "Units":
        steps, cut = [_Step(("counts", 0), ())] * (family in _COUNTS), 0
        while isinstance(response, Call):
            current = [i for i, part in enumerate(response.arguments) if sources(part, False)]
            if len(current) != 1 or (key := (response.function, current[0])) not in _INVERSES:
                break
            others = tuple(part for i, part in enumerate(response.arguments) if i not in current)
            if key[0] == "power" and isinstance(others[0], int | float) and others[0] % 2 == 0:
                break  # which has lost the sign
            steps.append(_Step(key, others))
            cut = len(steps) if any(map(sources, others)) else cut
            response = response.arguments[current[0]]
        return cls(tuple(steps[:cut]), tuple(steps[cut:]), response)

    def level(self, values: Floats, table: "Table") -> Floats:
        """For each row of the table."""
        return _undone(self.to_level, values, table.numbers)

    def own(self, levels: Floats, table: "Table") -> Floats:
        return _undone(self.to_own, levels, lambda constant: table.numbers(constant)[0])


def _undone(steps: tuple[_Step, ...], values: Floats, read: Callable[..., Floats]) -> Floats:
    with np.errstate(all="ignore"):
        for function, others in steps:
            values = _INVERSES[function](values, *map(read, others))
    return values
