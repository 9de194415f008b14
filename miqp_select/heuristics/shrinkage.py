"""Coefficient paths of the shrinkage methods.

Each takes a factor of [y, X] whose columns have unit length, and `top`, the least lasso penalty
that keeps no column on all the rows, which fixes one grid for every fold. A penalty `alpha` is on
the scale of scikit-learn's ElasticNet, with both X and y standardised.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import enet_path, ridge_regression

from miqp_select.arrays import Floats
from miqp_select.heuristics.lasso import lasso_knots, quietly

_GRID, _TRACE = 100, 1e-5


class Fits(NamedTuple):
    """One row for each setting, the simplest first."""

    coefs: Floats
    settings: list[dict[str, float]]


Method = Callable[[Floats, float], Fits]


def elastic_net(data: Floats, top: float, l1_ratio: float = 0.5) -> Fits:
    alphas = top / l1_ratio * np.geomspace(1, 1e-3, _GRID)
    # scikit-learn divides the RSS by the number of rows that it sees.
    data = np.asfortranarray(data * np.sqrt(len(data)))
    X, y = data[:, 1:], data[:, 0]
    with quietly():
        coefs = enet_path(X, y, l1_ratio=l1_ratio, alphas=alphas, tol=1e-5, precompute=True)[1]
    return Fits(coefs.T, [{"alpha": alpha} for alpha in alphas.tolist()])


def lasso(data: Floats, top: float) -> Fits:
    """By LARS, since coordinate descent crawls on correlated columns."""
    alphas = top * np.geomspace(1, 1e-3, _GRID)
    # LARS can fail on dependent columns, and a trace of ridge makes them independent.
    ridge_rows = np.eye(data.shape[1])[1:] * _TRACE
    for rows in data, np.vstack([data, ridge_rows]):
        knots, coefs = lasso_knots(rows, 20 * data.shape[1], alphas[-1])
        between = np.array([np.interp(-alphas, -knots, column) for column in coefs.T]).T
        between[np.abs(between) < 1e-12] = 0.0  # rounding at a knot must not select a column
        slopes = (data[:, 0] - between @ data[:, 1:].T) @ data[:, 1:]
        if (np.abs(slopes).max(axis=1) <= 1.001 * alphas).all():
            return Fits(between, [{"alpha": alpha} for alpha in alphas.tolist()])
    return elastic_net(data, top, l1_ratio=1.0)


def relaxed_lasso(data: Floats, top: float) -> Fits:
    """Blends of the lasso, with weight `gamma`, and least squares on the lasso's columns."""
    shrunk, gammas = lasso(data, top), np.linspace(1, 0, 10)
    supports, which = np.unique(shrunk.coefs != 0, axis=0, return_inverse=True)
    refits = np.zeros(supports.shape)
    for refit, support in zip(refits, supports, strict=True):
        refit[support] = np.linalg.lstsq(data[:, 1:][:, support], data[:, 0], rcond=None)[0]
    coefs = [gamma * shrunk.coefs + (1 - gamma) * refits[which.ravel()] for gamma in gammas]
    settings = [own | {"gamma": gamma} for gamma in gammas.tolist() for own in shrunk.settings]
    return Fits(np.vstack(coefs), settings)


def ridge(data: Floats, top: float) -> Fits:
    alphas = np.geomspace(1e3, 1e-6, _GRID)
    coefs = ridge_regression(data[:, 1:], np.tile(data[:, :1], _GRID), alphas, solver="svd")
    return Fits(coefs, [{"alpha": alpha} for alpha in alphas.tolist()])


def pcr(data: Floats, top: float) -> Fits:
    """By a plain SVD: scikit-learn's PCA would centre the factor, which is centred already."""
    left, values, right = np.linalg.svd(data[:, 1:], full_matrices=False)
    rank, width = int((values > 1e-10).sum()), data.shape[1]
    steps = np.zeros((width, width - 1))
    steps[1 : rank + 1] = ((data[:, 0] @ left)[:rank] / values[:rank])[:, None] * right[:rank]
    return Fits(steps.cumsum(axis=0), [{"components": count} for count in range(width)])
