"""Cross-validated error from the fit on all rows.

Let e be the residuals on all rows, and Q an orthonormal basis of the fitted columns. The errors of
the fit that leaves out a fold are e + Qd on that fold's rows, where d = (I - Q'Q)⁻¹Q'e there.

The subset is fitted on the triangular factor, which gives e and Q as combinations of the columns:
a *frame*. One pass over the folds' rows does the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import (
    BATCH,
    EPSILON,
    add_multiples,
    add_products,
    clear_row,
    invert,
    load_four,
    store_four,
    sum_squares,
)
from miqp_select.numerics.simd import LANES, WIDE, at, load, spread, total
from miqp_select.search.fitting import Bench, orthogonalise
from miqp_select.search.space import Space

BLOCK = 96  # rows at a time
LIGHT = 0.5  # a row with no more leverage than this is never refitted


class Folds(NamedTuple):
    """The rows, and room to work on them, which lasts until the next frame."""

    data: Floats  # by fold, then a spare vector of rows: Space.data's columns, then the intercept's
    starts: Ints
    leverage: Floats  # if every fold is one row: no subset gives the row more. Otherwise empty
    refits: Floats  # the first `heavy` folds as in `data`, then rows for all the rest and a ridge
    heavy: int
    frame: Floats  # column j has the weights of `columns` in place j
    columns: Ints
    block: Floats  # some rows, by place
    gram: Floats  # of one fold, by place
    inverse: Floats  # see `invert_fold`
    waiting: Floats  # for `invert`; the last row takes its pivots

    @classmethod
    def of(cls, rows: tuple[Floats, Ints, Floats, Floats, int], width: int) -> "Folds":
        side = simd.padded(width)
        frame, gram, inverse = simd.zeros(3, side, width)
        block, waiting = simd.zeros(BLOCK, width), simd.zeros(2 * BATCH + 1, width)
        return cls(*rows, frame, np.zeros(width, np.int64), block, gram, inverse, waiting)


@kernel
def set_frame(folds: Folds, space: Space, bench: Bench, first: int, width: int) -> float:
    """From the bench as `orthogonalise` left it. Q has the places from `first` to `width`, the
    last for the intercept. Returns the relative error in Q."""
    frame, last, error = folds.frame, len(space.data) + width - 1, 1.0
    clear_row(frame, width, width + 1)
    frame[width, width], folds.columns[width] = 1.0, space.starts[-1]
    for j in range(width):
        norm = sum_squares(bench.data, 0, space.fit_rows, j) if j >= first else 1.0
        over, size = 1 / math.sqrt(norm) if norm > 0 else 0.0, 0.0
        for i in range(width):
            frame[i, j] = over * at(bench.data, (last - i, j))
            size += abs(at(frame, (i, j)))
        frame[j, width], folds.columns[j] = 0.0, bench.columns[j]
        error = max(error, size * (j >= first))
    return 4 * EPSILON * error


@small
def most_growth(error: float, allowed: float) -> float:
    """I - Q'Q is formed by subtraction, so its inverse may magnify errors only this much."""
    return min(max(allowed / error, 4.0), 1e4)


@small
def down(matrix: Floats, i: int, j: int) -> tuple[float, float, float, float]:
    return (
        at(matrix, (i, j)),
        at(matrix, (i + 1, j)),
        at(matrix, (i + 2, j)),
        at(matrix, (i + 3, j)),
    )


@kernel
def combine(
    target: Floats,
    source: Floats,
    rows: int,
    columns: Ints,
    weights: Floats,
    first: int,
    last: int,
    width: int,
) -> None:
    """target += source[:, columns[first:last]] @ weights[first:last], for whole vectors of rows."""
    for r in range(0, rows, LANES if WIDE else 4):
        for j in range(0, width, LANES):
            near = load_four(target, r, j)
            far = load_four(target, r + 4, j) if WIDE else near
            for i in range(first, last):
                row, column = load(weights, (i, j)), at(columns, (i,))
                near = add_multiples(near, down(source, r, column), row)
                if WIDE:
                    far = add_multiples(far, down(source, r + 4, column), row)
            store_four(target, r, j, near)
            if WIDE:
                store_four(target, r + 4, j, far)


@kernel
def clear(matrix: Floats, rows: int, width: int) -> None:
    """Whole vectors of rows."""
    for i in range((rows + LANES - 1) // LANES * LANES):
        clear_row(matrix, i, width)


@kernel
def express(folds: Folds, top: int, rows: int, mixed: int, width: int) -> None:
    """folds.block = those rows in the frame, where no place before `mixed` enters another."""
    block, data, columns = folds.block, folds.data[top:], folds.columns
    clear(block, rows, width + 1)
    for r in range(rows):
        for j in range(mixed):
            block[r, j] = at(data, (r, at(columns, (j,))))
    combine(block, data, rows, columns, folds.frame, mixed, width + 1, width + 1)


@small
def row_leverage(block: Floats, r: int, first: int, width: int) -> float:
    """Reads up to a vector past the intercept's place."""
    squares = spread(0.0)
    for j in range(first, width + 1, LANES):
        entries = simd.first_lanes(load(block, (r, j)), width + 1 - j)
        squares += entries * entries
    return total(squares)


@kernel
def invert_fold(folds: Folds, fold: int, mixed: int, first: int, width: int) -> float:
    """Fill folds.gram. With r = Q'e and N = (I - Q'Q)⁻¹, folds.inverse = [[r'Nr, ·], [Nr, N]].

    Returns a bound on the norm of N.
    """
    gram, inverse, bottom = folds.gram, folds.inverse, folds.starts[fold + 1]
    clear(gram, width + 1, width + 1)
    for top in range(folds.starts[fold], bottom, BLOCK):
        rows = min(BLOCK, bottom - top)
        express(folds, top, rows, mixed, width)
        add_products(gram, folds.block, folds.block, 0, rows, width + 1, True)
    inverse[0, 0], size, growth = 0.0, width + 2 - first, 1.0
    for i in range(1, size):
        inverse[i, 0] = gram[first - 1 + i, 0]
        for j in range(1, i + 1):
            inverse[i, j] = (i == j) - at(gram, (first - 1 + i, first - 1 + j))
    if invert(inverse, folds.waiting, size, folds.waiting[-1]):
        return np.inf
    for i in range(1, size):
        growth += inverse[i, i] - 1
    return growth


@kernel
def fold_loss(folds: Folds, space: Space, subset: Mask, bench: Bench) -> float:
    """Of a subset that has just been fitted on the bench. Infinite if some fold cannot fit it."""
    width, loss, top, count = 1, 0.0, 0, len(folds.starts) - 1
    for term in range(len(subset)):
        width += subset[term] * (space.starts[term + 1] - space.starts[term])
    most = most_growth(set_frame(folds, space, bench, 1, width), 1e-10)
    for fold in range(count):
        if len(folds.leverage):
            if fold % BLOCK == 0:
                top = fold
                express(folds, top, min(BLOCK, count - top), 1, width)
            growth = 1 / max(1 - row_leverage(folds.block, fold - top, 1, width), 1e-30)
            error = (growth * folds.block[fold - top, 0]) ** 2
        else:
            growth = invert_fold(folds, fold, 1, 1, width)
            error = folds.gram[0, 0] + folds.inverse[0, 0]
            error += sum_squares(folds.inverse, 1, width + 1, 0)
        if fold < folds.heavy and not growth < most:
            error = refit(folds, space, bench, fold, width + 1)
        loss += error
        if not loss < np.inf:
            return np.inf
    return loss


@small
def refit(folds: Folds, space: Space, bench: Bench, fold: int, width: int) -> float:
    """The error on a fold that has too much leverage for the formula."""
    top, bottom, rows = folds.starts[fold], folds.starts[fold + 1], len(folds.refits)
    for j in range(width):
        bench.columns[j] = folds.columns[j]
    if orthogonalise(folds.refits, top, bottom, space, bench, 1, width) < 0:
        return np.inf
    return sum_squares(bench.data, rows - (bottom - top), rows, 0)
