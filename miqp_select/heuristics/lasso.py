"""The lasso path, and the subsets on it."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.problem import Problem

_SCALE = 1e4  # LARS stops at an absolute penalty, so the response is scaled well above it
_FILTERS = threading.Lock()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without scikit-learn's warnings of collinearity. Filters are global, so threads queue."""
    from sklearn.exceptions import ConvergenceWarning

    with _FILTERS, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


def lasso_knots(data: Floats, most: int, least: float = 0.0) -> tuple[Floats, Floats]:
    """The penalty and the coefficients at each knot, for columns [y, X] of unit length.

    There are about `most` knots at most, down to a penalty of `least` on half the RSS.
    """
    from sklearn.linear_model import lars_path

    X, y, unit = data[:, 1:], _SCALE * data[:, 0], _SCALE / len(data)
    with quietly():
        alphas, _, coefs = lars_path(X, y, method="lasso", max_iter=most, alpha_min=least * unit)
    return alphas / unit, coefs.T / _SCALE


def lasso_subsets(problem: Problem, most: int) -> Mask:
    """One row for each knot, up to about `most` terms. Forced terms are in all, unpenalised.

    A group counts as chosen once any of its columns is. Banned terms are in none, and other
    rules are not taken into account.
    """
    forced, firsts = problem.forced, problem.loss.basis.starts[:-1] - 1
    data = problem.loss.local_rows(forced)[0]
    data = data * np.append(True, ~problem.schema.ruled_out[problem.owners])
    if forced.any():
        fixed = data[:, 1:][:, forced[problem.owners]]
        data = data - fixed @ np.linalg.lstsq(fixed, data, rcond=None)[0]
    coefs = lasso_knots(data, most + 2)[1]
    return np.logical_or.reduceat(coefs != 0, firsts, axis=1) | forced
