"""The lasso path of a logistic or a Poisson model.

It minimises half the mean deviance plus `alpha` times the absolute coefficients of standardised
columns, as glmnet does. Each Newton step is a least-squares lasso, which scikit-learn solves.
"""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import lasso_path

from miqp_select import families
from miqp_select.arrays import Floats, Ints
from miqp_select.design import Sample
from miqp_select.heuristics.lasso import quietly

_GRID, _STEPS = 50, 25


class LassoPath(NamedTuple):
    """One row for each penalty, the largest first, in the user's units."""

    alphas: Floats
    intercepts: Floats
    coefs: Floats


def likelihood_lasso(
    family: str, sample: Sample, columns: Ints, intercept: bool, alphas: Floats | None = None
) -> LassoPath:
    """With no `alphas`, they fall from the least that keeps no column."""
    y, weights = sample.y, sample.row_weights / sample.row_weights.sum()
    X = sample.X[:, columns]
    centre = (X[0] + weights @ (X - X[0])) * intercept
    scale = np.sqrt(weights @ (X - centre) ** 2)
    scale[scale == 0] = np.inf
    X = (X - centre) / scale
    offset = np.zeros(len(y)) if sample.offset is None else sample.offset

    def objective(alpha: float, level: float, coef: Floats) -> float:
        deviances = families.row_deviances(family, y, offset + level + X @ coef)
        return float(weights @ deviances / 2 + alpha * np.abs(coef).sum())

    def fit(alpha: float, level: float, coef: Floats) -> tuple[float, Floats]:
        now = objective(alpha, level, coef)
        for _ in range(_STEPS):
            linear = offset + level + X @ coef
            curve = np.maximum(families.variance(family, linear), 1e-8)
            working = linear - offset + (y - families.mean(family, linear)) / curve
            new = _least_squares_lasso(X, working, weights * curve, intercept, alpha, coef)
            for share in 0.5 ** np.arange(30):  # a full step may overshoot
                trial = level + share * (new[0] - level), coef + share * (new[1] - coef)
                if (reached := objective(alpha, *trial)) <= now:
                    break
            else:
                break
            (level, coef), gain, now = trial, now - reached, reached
            if gain <= 1e-8 * now:
                break
        return level, coef

    start = 0.0
    if family != "binomial" and intercept:  # Newton's steps are slow from far above the counts
        start = float(np.log(max(weights @ y, 1e-300) / (weights @ np.exp(offset))))
    fits = [fit(1e300, start, np.zeros(len(columns)))]
    if alphas is None:
        slopes = (weights * (y - families.mean(family, offset + fits[0][0]))) @ X
        least = 1e-3 if len(y) > len(columns) else 1e-2
        alphas = max(np.abs(slopes).max(), 1e-12) * np.geomspace(1 + 1e-6, least, _GRID)
    for alpha in alphas:
        fits.append(fit(alpha, *fits[-1]))
    levels, coefs = (np.array(part) for part in zip(*fits[1:], strict=True))
    return LassoPath(alphas, levels - coefs / scale @ centre, coefs / scale)


def _least_squares_lasso(
    X: Floats, y: Floats, weights: Floats, intercept: bool, alpha: float, start: Floats
) -> tuple[float, Floats]:
    means, level = (np.average(x, 0, weights) * intercept for x in (X, y))
    roots = np.sqrt(weights * len(y))  # scikit-learn divides the RSS by the number of rows
    X, y = np.asfortranarray((X - means) * roots[:, None]), (y - level) * roots
    gram = X.T @ X if len(y) > len(start) else False
    given = {"precompute": gram, "Xy": X.T @ y, "coef_init": start.copy(), "check_input": False}
    with quietly():
        coef = lasso_path(X, y, alphas=[alpha], tol=1e-7, **given)[1][:, 0]
    return float(level - means @ coef), coef
