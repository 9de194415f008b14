"""Cross-validated error from the fit on all rows.

With e the residuals on all rows and H a fold's block of the hat matrix, the errors of the fit
that leaves the fold out are (I - H)^-1 e.
"""

from miqp_select.arrays import Floats
from miqp_select.kernels.compiling import kernel
from miqp_select.kernels.dense import copy, sum_squares
from miqp_select.kernels.simd import LANES, at, load, spread, store
from miqp_select.kernels.space import Folds

# I - H is formed by subtraction, so its inverse loses as many digits as this has.
MAX_GROWTH = 1e4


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
