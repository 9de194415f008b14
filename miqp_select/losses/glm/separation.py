"""Which coefficients diverge."""

import numpy as np

from miqp_select.arrays import Floats, Mask

_FITTED = 1e-9  # of a row's deviance, as a share of a typical row's or else of the whole
_NULL = 1e-10  # of a singular value, for columns of unit length


def fitted_exactly(at_edge: Mask, deviances: Floats, weights: Floats) -> Mask:
    """The rows whose mean has reached a response at the edge of its range."""
    least = _FITTED * np.maximum(weights @ deviances / weights, 1.0)
    return at_edge & (deviances < np.minimum(least, 1e-4))


def diverging(columns: Floats, exact: Mask) -> Mask:
    """Of the columns, given one a row, those whose coefficients all the rows would determine, but
    those that are not fitted exactly do not."""
    if not exact.any():
        return np.zeros(len(columns), bool)
    rest, edge = (_triangle(columns, np.flatnonzero(rows)) for rows in (~exact, exact))
    # Lengths are from the other rows, where an outlier that is fitted exactly cannot swamp them.
    lengths, others = np.linalg.norm(rest, axis=0), np.linalg.norm(edge, axis=0)
    lengths = np.where(lengths > 0, lengths, np.where(others > 0, others, 1.0))
    _, values, directions = np.linalg.svd(rest / lengths)
    null = directions[(values > _NULL).sum() :]
    _, values, moving = np.linalg.svd(edge / lengths @ null.T, full_matrices=False)
    return np.asarray(np.linalg.norm(moving[values > 100 * _NULL] @ null, axis=0) > 1e-6)


def _triangle(columns: Floats, rows: np.ndarray) -> Floats:
    triangle = np.zeros((1, len(columns)))
    for top in range(0, len(rows), 8192):
        block = np.vstack([triangle, columns[:, rows[top : top + 8192]].T])
        triangle = np.asarray(np.linalg.qr(block, mode="r"))
    return triangle
