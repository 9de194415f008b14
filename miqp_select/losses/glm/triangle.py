"""Weighted least squares on some columns of many rows, through a triangular factor.

The factor comes from the Gram matrix where that keeps enough digits, and otherwise from
Householder reflections, which are several times slower. Either way its quadratic is not above the
true one. Columns sit in *places*, and the response takes the place after the last.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import add_multiples, clear_row, load_four, rounding
from miqp_select.numerics.simd import LANES, WIDE, at, first_lanes, load, spread, store, total

ROOT, TARGET = 0, 1  # rows of `lines`: the square root of each row's weight, and its response
STRIDE = 8 * LANES  # rows that `predict_rows` takes at a time, at most
# Rows of Triangle.lines, by place: sums of squares of the columns, and what `solve` finds.
NORM, SOLUTION, SPARE = range(3)

_BLOCK = 512 if WIDE else 256  # rows that stay in the cache
_LEAST_PIVOT = 1e-8  # as a share of the column's sum of squares, for the Gram matrix to do
_NOISE = 1e-29  # a share that is no direction at all


class Triangle(NamedTuple):
    """With R the first `count` rows and columns of `upper`, and q the column after them, the
    quadratic in b is |q - Rb|² + upper[count, count]. A dependent column's row is zeros."""

    upper: Floats
    columns: Ints  # by place
    lines: Floats
    block: Floats  # by place, then by row
    work: Floats  # one number: rough processor cycles, until the search takes note of them

    @classmethod
    def of(cls, width: int, rows: int) -> "Triangle":
        side = simd.padded(width + 1)
        upper, block = simd.zeros(side, side + 4), simd.zeros(side, min(max(rows, side), _BLOCK))
        return cls(upper, np.zeros(side, np.int64), simd.zeros(3, side), block, np.zeros(1))


@kernel
def factor(triangle: Triangle, data: Floats, lines: Floats, length: int, count: int) -> None:
    """From `length` rows of data[column], a whole number of vectors."""
    upper, block, width = triangle.upper, triangle.block, count + 1
    for attempt in range(2):
        for i in range(width + -width % 4):
            clear_row(upper, i, width)
        for top in range(0, length, _BLOCK):
            rows = min(_BLOCK, length - top)
            for place in range(width):
                source, own = (data, triangle.columns[place]) if place < count else (lines, TARGET)
                for i in range(0, rows, LANES):
                    weighted = load(lines, (ROOT, top + i)) * load(source, (own, top + i))
                    store(block, (place, i), weighted)
            if attempt:
                reflect(triangle, width, rows)
            else:
                add_gram(upper, block, width, rows)
        triangle.work[0] += (length + 60) * width * (width * (0.04 + 0.2 * attempt) + 0.5) + 300
        if not attempt:
            for place in range(width):
                triangle.lines[NORM, place] = upper[place, place]
            if cholesky(triangle, 0, count, _LEAST_PIVOT):
                return
    for place in range(count):
        if upper[place, place] ** 2 <= _NOISE * width * triangle.lines[NORM, place]:
            for j in range(width):  # what its row holds of the later columns is folded back in
                store(block, (j, 0), first_lanes(spread(upper[place, j]), int(j > place)))
                upper[place, j] = 0.0
            reflect(triangle, width, LANES)
    upper[count, count] **= 2


@small
def load_run(array: Floats, row: int, i: int) -> tuple[Any, ...]:
    """Four vectors of one row, from entry i on."""
    a, b = load(array, (row, i)), load(array, (row, i + LANES))
    return a, b, load(array, (row, i + 2 * LANES)), load(array, (row, i + 3 * LANES))


@small
def add_totals(upper: Floats, i: int, j: int, sums: Any) -> None:
    store(upper, (i, j), load(upper, (i, j)) + simd.totals(sums[0], sums[1], sums[2], sums[3]))


@small
def add_gram(upper: Floats, block: Floats, width: int, rows: int) -> None:
    """Four columns by as many at a time as stay in registers."""
    for j in range(0, width, 4):  # these stay in the nearest cache
        for i in range(0, min(j + 4, width), 4 if WIDE else 1):
            zero = spread(0.0)
            a = b = c = d = zero, zero, zero, zero
            for r in range(0, rows, LANES):
                right = load_four(block, j, r)
                a = add_multiples(a, right, load(block, (i, r)))
                if WIDE:
                    left = load_four(block, i, r)
                    b, c = add_multiples(b, right, left[1]), add_multiples(c, right, left[2])
                    d = add_multiples(d, right, left[3])
            add_totals(upper, i, j, a)
            if WIDE:
                add_totals(upper, i + 1, j, b)
                add_totals(upper, i + 2, j, c)
                add_totals(upper, i + 3, j, d)


@kernel
def cholesky(triangle: Triangle, first: int, count: int, least: float) -> bool:
    """Factor the Gram matrix in the rows from `first` on, deflated by its rounding errors. False
    if a pivot is not above that share of NORM, unless the column is all zeros."""
    upper, width = triangle.upper, count + 1
    triangle.work[0] += (width - first) * ((width - first) ** 2 / 16 + 60)
    for i in range(first, width):
        norm, edge = triangle.lines[NORM, i], i - i % LANES
        upper[i, i] -= 2 * rounding(width) * norm
        for j in range(edge, width, LANES):
            even, odd = load(upper, (i, j)), spread(0.0)
            for r in range(first, i):
                even, odd = odd, even - at(upper, (r, i)) * load(upper, (r, j))
            store(upper, (i, j), even + odd)
        if i < count:
            if not (upper[i, i] > least * norm or norm == 0):
                return False
            over = 1 / math.sqrt(upper[i, i]) if norm else 0.0
            for j in range(0, width, LANES):
                row = over * load(upper, (i, j))
                store(upper, (i, j), simd.where_positive(first_lanes(spread(1.0), i - j), 0.0, row))
    return True


@kernel
def reflect(triangle: Triangle, width: int, rows: int) -> None:
    """Fold the block's rows into the triangle."""
    upper, block = triangle.upper, triangle.block
    for i in range(width):
        pivot = shrink = 0.0
        for j in range(i, width):
            even = odd = spread(0.0)
            for r in range(0, rows, LANES):
                even, odd = odd, even + load(block, (i, r)) * load(block, (j, r))
            along = total(even + odd)
            if j == i:
                if not along > 1e-280:
                    break
                length = math.sqrt(upper[i, i] ** 2 + along)
                pivot = upper[i, i] + math.copysign(length, upper[i, i])
                shrink, upper[i, i] = 1 / (length * abs(pivot)), -math.copysign(length, pivot)
                continue
            slope = (along + pivot * upper[i, j]) * shrink
            upper[i, j] -= slope * pivot
            for r in range(0, rows, LANES):
                store(block, (j, r), load(block, (j, r)) - slope * load(block, (i, r)))


@kernel
def solve(triangle: Triangle, count: int) -> float:
    """Put the minimiser in SOLUTION, with 0 for a dependent column. Returns |q|²."""
    upper, lines, gain = triangle.upper, triangle.lines, 0.0
    clear_row(lines, SOLUTION, count + 1)
    for i in range(count - 1, -1, -1):
        known = spread(0.0)
        for j in range(i - i % LANES, count, LANES):
            known += first_lanes(load(upper, (i, j)) * load(lines, (SOLUTION, j)), count - j)
        lines[SOLUTION, i] = (upper[i, count] - total(known)) / upper[i, i] if upper[i, i] else 0.0
        gain += upper[i, count] ** 2
    return gain


@kernel
def combine(
    triangle: Triangle, data: Floats, lines: Floats, line: int, length: int, count: int
) -> None:
    """lines[line] = the columns times SOLUTION."""
    triangle.work[0] += length * count / 6
    clear_row(lines, line, length)
    for place in range(count):
        column, slope = triangle.columns[place], triangle.lines[SOLUTION, place]
        for i in range(0, length if slope else 0, LANES):
            store(lines, (line, i), load(lines, (line, i)) + slope * load(data, (column, i)))


@kernel
def predict_rows(
    triangle: Triangle, data: Floats, lines: Floats, length: int, count: int, null: float
) -> None:
    """Put in TARGET each row's value at the minimiser, and in ROOT the square of how far that can
    move while the quadratic rises by 1. A dependent column is given the pivot `null`, so a row
    that does not share the dependency can move very far."""
    upper, block, half = triangle.upper, triangle.block, STRIDE // 2
    triangle.work[0] += length * count * (count * 0.04 + 0.8)
    for i in range(count):
        triangle.lines[SPARE, i] = 1 / (upper[i, i] or null)
    step = STRIDE if WIDE else half
    for top in range(0, length, step):
        for i in range(count):
            column = triangle.columns[i]
            a = load_run(data, column, top)
            b = load_run(data, column, top + half) if WIDE else a
            for r in range(i):
                slope = -at(upper, (r, i))
                a = add_multiples(a, load_run(block, r, 0), slope)
                if WIDE:
                    b = add_multiples(b, load_run(block, r, half), slope)
            store_run(block, i, 0, triangle.lines[SPARE, i], a)
            if WIDE:
                store_run(block, i, half, triangle.lines[SPARE, i], b)
        for j in range(0, step, LANES):
            value = square = spread(0.0)
            for i in range(count):
                own = load(block, (i, j))
                value, square = value + at(upper, (i, count)) * own, square + own * own
            store(lines, (TARGET, top + j), value)
            store(lines, (ROOT, top + j), square)


@small
def store_run(array: Floats, row: int, i: int, factor: float, parts: Any) -> None:
    store(array, (row, i), factor * parts[0])
    store(array, (row, i + LANES), factor * parts[1])
    store(array, (row, i + 2 * LANES), factor * parts[2])
    store(array, (row, i + 3 * LANES), factor * parts[3])
