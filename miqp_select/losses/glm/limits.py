"""How the bound learns of limits on the coefficients, and of their total.

For a limit l on a'b, and a multiplier v that is positive for a lower limit and negative for an
upper one, -2v(a'b - l) is never positive, so a quadratic stays below the loss when that is added.
In a triangle it moves q by v R⁻ᵀa. The total is the limit in place 0, which the intercept does
not need.
"""

from typing import Any

import numpy as np

from miqp_select.losses.glm.newton import MULTIPLIER, Likelihood
from miqp_select.losses.glm.triangle import NORM, SOLUTION, SPARE, Triangle, solve
from miqp_select.numerics.compiling import kernel, operation, provide, small
from miqp_select.numerics.dense import add_row, clear_row
from miqp_select.search.box import Box
from miqp_select.search.box_multipliers import best_multiplier

_ROUNDS = 5  # affects only speed


@operation
def tune_limits(box: Box | None, loss: Likelihood, included: int, count: int) -> None:
    """Find good multipliers, and add their terms to the triangle. The first places are included."""


@operation
def add_limits(box: Box | None, loss: Likelihood, included: int, count: int) -> None:
    """Add the same terms to another triangle, but for the free columns, which the search tunes."""


@small
def limits_of(box: Box, loss: Likelihood, place: int, included: int) -> tuple[float, float]:
    total, column = loss.local.total, loss.triangle.columns[place]
    if place == 0:
        return (total[0], total[0]) if len(total) else (-np.inf, np.inf)
    lower, upper = box.lower[column], box.upper[column]
    return (lower, upper) if place < included else (min(lower, 0.0), max(upper, 0.0))


@kernel
def find_direction(loss: Likelihood, place: int, count: int) -> tuple[float, float]:
    """Put R⁻ᵀa in SPARE. Returns a'b at the minimiser, and how it moves with the multiplier:
    0 if a dependent column takes part, along which the quadratic would have no minimum."""
    triangle, value, give = loss.triangle, 0.0, 0.0
    upper, lines = triangle.upper, triangle.lines
    triangle.work[0] += count * (count / 8 + 20)
    clear_row(lines, SPARE, count + 1)
    for i in range(1, count):
        lines[SPARE, i] = 1.0 * (i == place) if place else loss.local.total[triangle.columns[i]]
    for i in range(place, count):
        own = lines[SPARE, i]
        if own:
            if not upper[i, i] ** 2 > 1e-10 * lines[NORM, i]:
                return 0.0, 0.0
            own /= upper[i, i]
            add_row(lines, SPARE, upper, i, -own, count)
            lines[SPARE, i], value, give = own, value + own * upper[i, count], give + own * own
    return value, give


@kernel
def shift(
    triangle: Triangle, count: int, step: float, value: float, give: float, to: float
) -> None:
    """Add -2 step a'b, and the constant `to`."""
    for i in range(count):
        triangle.upper[i, count] += step * triangle.lines[SPARE, i]
    size = abs(to) + abs(step) * (abs(value) + abs(step) * give)
    triangle.upper[count, count] += to - step * (2 * value + step * give) - 1e-9 * size


@small
def lift(multiplier: float, lower: float, upper: float) -> float:
    return 2 * multiplier * (lower if multiplier > 0 else upper) if multiplier else 0.0


def _tune_limits(box: Box, loss: Any, included: int, count: int) -> None:
    triangle, own = loss.triangle, loss.places[MULTIPLIER]
    clear_row(loss.places, MULTIPLIER, count)
    for _ in range(_ROUNDS):
        solve(triangle, count)
        moved = False
        for place in range(count):
            lower, upper = limits_of(box, loss, place, included)
            inside = lower <= triangle.lines[SOLUTION, place] <= upper
            if own[place] or (not inside if place else lower == upper):
                value, give = find_direction(loss, place, count)
                if give > 0:
                    old, moved = own[place], True
                    new = own[place] = best_multiplier(lower, upper, old, value, give)
                    raised = lift(new, lower, upper) - lift(old, lower, upper)
                    shift(triangle, count, new - old, value, give, raised)
        if not moved:
            break


def _add_limits(box: Box, loss: Any, included: int, count: int) -> None:
    for place in range(included):
        own = loss.places[MULTIPLIER, place]
        if own:
            value, give = find_direction(loss, place, count)
            if give > 0:
                lower, upper = limits_of(box, loss, place, included)
                shift(loss.triangle, count, own, value, give, lift(own, lower, upper))


provide(Box, tune_limits=_tune_limits, add_limits=_add_limits)
