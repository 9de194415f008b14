"""Cross-validated error from the fit on all rows.

With e the residuals on all rows and H a fold's block of the hat matrix, the errors of the fit
that leaves the fold out are (I - H)^-1 e.
"""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics.compiling import kernel
from miqp_select.numerics.dense import copy, project, sum_squares
from miqp_select.numerics.simd import LANES, at, load, spread, store
from miqp_select.search.box import Box, fit_subset
from miqp_select.search.fitting import Bench, list_columns, orthogonalise
from miqp_select.search.rules import Rules
from miqp_select.search.space import Space

# I - H is formed by subtraction, so its inverse loses as many digits as this has.
MAX_GROWTH = 1e4


class Folds(NamedTuple):
    data: Floats  # training rows by fold, then a ridge: Space.data's columns, then the intercept's
    starts: Ints
    errors: Floats  # from one `fit_folds` to the next
    growth: Floats  # likewise, by fold: see `leave_out`


def score_folds(
    folds: Folds, space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench
) -> tuple[float, int]:
    rank = fit_subset(space, rules, box, subset, bench)
    return fold_loss(space, folds, subset, bench) if rank >= 0 else np.inf, max(rank, 0)


@kernel
def fit_folds(space: Space, folds: Folds, subset: Mask, bench: Bench, first: int) -> int:
    """Fit the intercept and the subset on all rows, after the `first` columns in bench.columns,
    and put all those columns' errors when left out in folds.errors. Returns the width."""
    width = list_columns(space.starts, subset, bench.columns, first) + 1
    bench.columns[width - 1] = space.starts[-1]
    orthogonalise(folds.data, 0, 0, space, bench, first, width)
    for j in range(first, width):  # again, since leaving out magnifies what rounding left of each
        norm = sum_squares(bench.data, 0, len(folds.data), j)
        if norm > 0:
            project(bench.data, len(folds.data), len(folds.data), 1, j, norm)
    leave_out(folds, bench.data, folds.errors, folds.growth, first, width)
    return width


@kernel
def fold_loss(space: Space, folds: Folds, subset: Mask, bench: Bench) -> float:
    bench.columns[0] = 0
    width, loss, rows = fit_folds(space, folds, subset, bench, 1), 0.0, len(folds.data)
    for fold in range(len(folds.growth)):
        top, bottom = folds.starts[fold], folds.starts[fold + 1]
        if folds.growth[fold] < MAX_GROWTH:
            loss += sum_squares(folds.errors, top, bottom, 0)
        elif orthogonalise(folds.data, top, bottom, space, bench, 1, width) < 0:
            return np.inf
        else:  # the fold has too much leverage for the formula, so it was refitted
            loss += sum_squares(bench.data, rows - (bottom - top), rows, 0)
    return loss


@kernel
def leave_out(
    folds: Folds, data: Floats, result: Floats, growth: Floats, first: int, width: int
) -> None:
    """result = (I - H)^-1 data, fold by fold.

    H is the hat matrix of columns first..width-1, which are orthogonal or zero. It gains one
    column at a time, by the Sherman-Morrison formula, and `growth` gets what that adds to the
    trace of the inverse. Past MAX_GROWTH, a fold's H is left smaller than it should be.
    """
    rows = len(folds.data)
    copy(result, data, rows, width, False)
    for fold in range(len(growth)):
        growth[fold] = 0.0
    for column in range(first, width):
        norm = sum_squares(data, 0, rows, column)
        for fold in range(len(growth) if norm > 0 else 0):
            top, bottom = folds.starts[fold], folds.starts[fold + 1]
            left, length = norm, 0.0
            for r in range(top, bottom):
                left -= at(data, (r, column)) * at(result, (r, column))
                length += at(result, (r, column)) ** 2
            growth[fold] += length / left if left > 0 else 2 * MAX_GROWTH
            if not growth[fold] < MAX_GROWTH:
                continue
            # The vector that holds `column` goes last, since the others read it.
            own, vectors = column // LANES, (width + LANES - 1) // LANES
            for turn in range(1, vectors + 1):
                j = LANES * (own + turn if own + turn < vectors else own + turn - vectors)
                slope = spread(0.0)
                for r in range(top, bottom):
                    slope += at(result, (r, column)) * load(data, (r, j))
                slope *= 1 / left
                for r in range(top, bottom):
                    store(result, (r, j), load(result, (r, j)) + at(result, (r, column)) * slope)
