"""Cross-validated error from the fit on all rows.

With e the residuals on all rows and H a fold's block of the hat matrix, the errors of the fit
that leaves the fold out are (I - H)^-1 e.
"""

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.kernels.compiling import kernel
from miqp_select.kernels.dense import copy, sum_squares
from miqp_select.kernels.simd import LANES, at, load, spread, store
from miqp_select.kernels.space import Folds

# I - H is formed with errors of about 1e-16, so this is as near to singular as can be told apart.
LEVERAGE_TOLERANCE = 1e-11


@kernel
def leave_out(folds: Folds, data: Floats, result: Floats, first: int, width: int) -> bool:
    """result = (I - H)^-1 data, fold by fold; False if some fold's training rows lose rank.

    H is the hat matrix of columns first..width-1, which are orthogonal or zero. It grows by one
    column at a time, by the Sherman-Morrison formula.
    """
    rows = len(folds.data)
    copy(result, data, rows, width, False)
    for column in range(first, width):
        norm = sum_squares(data, 0, rows, column)
        for fold in range(len(folds.starts) - 1 if norm > 0 else 0):
            top, bottom = folds.starts[fold], folds.starts[fold + 1]
            left = norm
            for r in range(top, bottom):
                left -= at(data, (r, column)) * at(result, (r, column))
            if not left > LEVERAGE_TOLERANCE * norm:
                return False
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
    return True


@kernel
def fold_loss(folds: Folds, data: Floats, result: Floats, width: int) -> float:
    """The error of the model whose residuals are column 0 and whose basis is the rest."""
    if not leave_out(folds, data, result, 1, width):
        return np.inf
    return sum_squares(result, 0, folds.starts[-1], 0)
