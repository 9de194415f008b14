"""The subsets on the lasso path."""

import warnings

import numpy as np

from miqp_select.arrays import Mask
from miqp_select.held_out import ruled_out
from miqp_select.problem import Problem


def lasso_subsets(problem: Problem, most: int) -> Mask:
    """One row for each knot, up to about `most` terms. Forced terms are in all, unpenalised.

    A group counts as chosen once any of its columns is. Banned terms are in none, and other
    rules are not taken into account.
    """
    from sklearn.linear_model import lars_path

    space, forced = problem.space, problem.forced
    data = space.data[: space.fit_rows, : space.starts[-1]]
    if (banned := ruled_out(problem.schema)).any():
        data = data * np.append(True, ~banned[problem.owners])
    if forced.any():
        fixed = data[:, 1:][:, forced[problem.owners]]
        data = data - fixed @ np.linalg.lstsq(fixed, data, rcond=None)[0]
    with warnings.catch_warnings(action="ignore"):  # a poor path only makes a poor start
        # LARS stops at an absolute penalty, so the response is scaled well above it.
        coefs = lars_path(data[:, 1:], 1e4 * data[:, 0], method="lasso", max_iter=most + 2)[2]
    return np.logical_or.reduceat(coefs != 0, space.starts[:-1] - 1).T | forced
