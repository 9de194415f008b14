"""The fit of one subset, by Newton's method. Under separation it ends at the infimum.

Its loss is that of actual coefficients, so it is never a lower bound.
"""

import math
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.losses.glm.rows import CHANGE, LINEAR, OFFSET, START, Rows, expand
from miqp_select.losses.glm.triangle import (
    NORM,
    SOLUTION,
    TARGET,
    Triangle,
    combine,
    factor,
    solve,
)
from miqp_select.numerics.compiling import folded, kernel, operation, provide, small
from miqp_select.numerics.dense import add_row, clear_row, set_row
from miqp_select.numerics.simd import LANES, greater, load, spread, total
from miqp_select.search.box import Box, fit_within, has_term_at_zero, start_inside
from miqp_select.search.fitting import Bench, admit
from miqp_select.search.rules import Rules
from miqp_select.search.space import Space

COEFFICIENT, MULTIPLIER = 0, 1  # rows of Likelihood.places
_PRECISION = 1e-14  # of a loss, as a share of it
_MOST_STEPS = 500
_MOST_GROWTH = 1e6  # of a step that goes on gaining


class Likelihood(NamedTuple):
    """The rows, and room to work on them."""

    rows: Rows
    triangle: Triangle
    lines: Floats  # by row: see rows.py
    places: Floats
    local: Space  # a step's least-squares problem, under constraints
    recalled: Floats  # the rest are for minorant.py
    recalled_lines: Floats
    slots: Floats


def score(
    loss: Likelihood, space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench
) -> tuple[float, int]:
    rank, width = admit(space, rules, subset, bench)
    columns, count, rows = loss.triangle.columns, 1, loss.rows
    columns[0], limited = 0, is_limited(box, space, bench.columns, width)
    for i in range(width - 1, 0, -1):
        if bench.inflation[i] > 0 or limited:  # under limits, a dependent column matters too
            columns[count] = bench.columns[i]
            count += 1
    if rank < 0:
        return np.inf, 0
    value = minimise(loss, box, bench, count, rows.given[START:], _PRECISION, 0.1 * rows.floor)
    penalty = 0.0
    for i in range(rows.end, rows.length):
        penalty += loss.lines[LINEAR, i] ** 2
    for place in range(1, count):
        bench.fit[columns[place]] = loss.places[COEFFICIENT, place]
    bench.fit[0], bench.fit[-1] = value - penalty, loss.places[COEFFICIENT, 0]
    if not value < np.inf or (limited and not keeps_terms(box, space, rules, subset, bench)):
        return np.inf, 0
    return value, rank


@kernel
def minimise(
    loss: Likelihood,
    box: Box | None,
    bench: Bench,
    count: int,
    start: Floats,
    precision: float,
    enough: float,
) -> float:
    """Fit the triangle's columns, leaving COEFFICIENT and LINEAR. The first step is from the
    predictor start[0], which may be any. It stops early at a loss that is low `enough`."""
    rows, triangle, lines, length = loss.rows, loss.triangle, loss.lines, loss.rows.length
    clear_row(triangle.lines, SOLUTION, count)
    if not find_start(box, loss, bench, count):
        return np.inf
    set_row(loss.places, COEFFICIENT, triangle.lines, SOLUTION, 1.0, count)
    combine(triangle, rows.data, lines, LINEAR, length, count)
    add_row(lines, LINEAR, rows.given, OFFSET, 1.0, length)
    set_row(lines, CHANGE, start, 0, 1.0, rows.end)
    add_row(lines, CHANGE, lines, LINEAR, -1.0, rows.end)
    for i in range(rows.end, length):
        lines[CHANGE, i] = 0.0
    value = expand(rows, lines, 0.0)
    expand(rows, lines, 1.0)
    add_row(lines, TARGET, lines, CHANGE, 1.0, length)
    for turn in range(_MOST_STEPS):
        factor(triangle, rows.data, lines, length, count)
        gain, most = find_step(box, loss, bench, count)
        combine(triangle, rows.data, lines, CHANGE, length, count)
        longest = longest_change(rows, lines)
        size, after = search_line(loss, value, gain if turn else np.inf, longest, most)
        add_row(lines, LINEAR, lines, CHANGE, size, length)
        add_row(loss.places, COEFFICIENT, triangle.lines, SOLUTION, size, count)
        # After a short step, what is left to gain is a share of about its square.
        left, value = max(gain * min(longest * longest, 1.0), 0.0), after
        if value <= enough or (turn and not (size and left > precision * value)):
            break
    return value


@small
def longest_change(rows: Rows, lines: Floats) -> float:
    """At least the greatest change in any row's predictor, and less than three times that."""
    squares = spread(0.0)
    for i in range(0, rows.end, LANES):
        squares = greater(load(lines, (CHANGE, i)) * load(lines, (CHANGE, i)), squares)
    return math.sqrt(total(squares))


@folded
def search_line(
    loss: Likelihood, value: float, gain: float, longest: float, most: float
) -> tuple[float, float]:
    """A multiple of the step, up to `most`, that lowers the loss from `value`, and that loss. It
    goes further where the loss fell by more than the `gain` foreseen, as under separation."""
    size, best, least, growing = 1.0, 0.0, value * (1 + 1e-13), True
    while True:
        after = expand(loss.rows, loss.lines, size)
        loss.triangle.work[0] += 8 * loss.rows.end
        if size == best:
            return size, after
        if after < least:
            growing &= value - after > 1.15 * gain and 2 * size <= most
            if not growing:
                return size, after
            best, least, size = size, after * (1 - 1e-13), 2 * size
        elif best or not size * longest > 1e-6:
            size = best
        else:
            size, growing = size / 2, False


@operation
def is_limited(box: Box | None, space: Space, columns: Ints, count: int) -> bool:
    """Whether there is a total, or a bound on one of columns[1:count]."""
    return False


@operation
def find_start(box: Box | None, loss: Likelihood, bench: Bench, count: int) -> bool:
    """Move SOLUTION from zeros to coefficients that are allowed. False if there are none."""
    return True


@operation
def find_step(box: Box | None, loss: Likelihood, bench: Bench, count: int) -> tuple[float, float]:
    """Put the step in SOLUTION. Returns its gain, and the greatest multiple of it allowed."""
    return solve(loss.triangle, count), _MOST_GROWTH


@operation
def keeps_terms(box: Box | None, space: Space, rules: Rules, subset: Mask, bench: Bench) -> bool:
    """False if a bound holds a term at 0, which leaves it idle."""
    return True


def _find_start(box: Box, loss: Likelihood, bench: Bench, count: int) -> bool:
    columns = loss.triangle.columns
    for place in range(1, count):
        bench.columns[place], bench.fit[columns[place]] = columns[place], 0.0
    allowed = start_inside(box, loss.local.total, bench, count)
    for place in range(1, count):
        loss.triangle.lines[SOLUTION, place] = bench.fit[columns[place]]
    return allowed


def _find_step(box: Box, loss: Likelihood, bench: Bench, count: int) -> tuple[float, float]:
    """Past the intercept's row, the triangle is a least-squares problem in the other columns."""
    triangle, data, now = loss.triangle, loss.local.data, loss.places[COEFFICIENT]
    upper, columns, step = triangle.upper, triangle.columns, triangle.lines[SOLUTION]
    if not is_limited(box, loss.local, columns, count):
        return solve(triangle, count), _MOST_GROWTH
    longest = 1e-300
    for place in range(1, count):
        longest = max(longest, triangle.lines[NORM, place])
    over = 1 / math.sqrt(longest)  # the space's tolerances are for columns of unit length
    for i in range(len(data)):
        data[i, 0] = upper[i, count] * over if 0 < i < count else 0.0
        for place in range(1, count):
            data[i, columns[place]] = upper[i, place] * over if 0 < i <= place else 0.0
            data[i, 0] += data[i, columns[place]] * now[place]
    for place in range(1, count):
        bench.columns[place], bench.fit[columns[place]] = columns[place], now[place]
    fit_within(box, loss.local, bench, count)
    gain, most, rest = upper[0, count] ** 2, _MOST_GROWTH, upper[0, count]
    for place in range(1, count):
        column = columns[place]
        step[place] = bench.fit[column] - now[place]
        rest -= upper[0, place] * step[place]
        if step[place]:
            edge = box.upper[column] if step[place] > 0 else box.lower[column]
            most = min(most, (edge - now[place]) / step[place])
    step[0] = rest / upper[0, 0] if upper[0, 0] else 0.0
    for i in range(1, count):
        moved = 0.0
        for place in range(i, count):
            moved += upper[i, place] * step[place]
        gain += moved * (2 * upper[i, count] - moved)
    triangle.work[0] += 2000 + len(data) * count * count
    return gain, most


def _keeps_terms(box: Box, space: Space, rules: Rules, subset: Mask, bench: Bench) -> bool:
    for term in range(len(subset)):  # adding up the steps may have rounded past a bound
        for j in range(space.starts[term], space.starts[term + 1] if subset[term] else 0):
            bench.fit[j] = min(max(bench.fit[j], box.lower[j]), box.upper[j])
    return not has_term_at_zero(space.starts, rules, subset, bench)


def _is_limited(box: Box, space: Space, columns: Ints, count: int) -> bool:
    limited = len(space.total) > 0
    for i in range(1, count):
        limited |= box.upper[columns[i]] < np.inf or box.lower[columns[i]] > -np.inf
    return limited


provide(
    Box,
    is_limited=_is_limited,
    find_start=_find_start,
    find_step=_find_step,
    keeps_terms=_keeps_terms,
)
