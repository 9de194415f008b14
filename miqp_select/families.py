"""The response's distributions, each with its canonical link."""

import numpy as np
from scipy.special import betaln, expit, gammaln, xlogy

from miqp_select.arrays import Floats


def mean(family: str, linear: Floats) -> Floats:
    """The mean of the response at these values of the linear predictor."""
    if family == "gaussian":
        return linear
    with np.errstate(over="ignore"):
        return np.asarray(expit(linear) if family == "binomial" else np.exp(linear))


def variance(family: str, linear: Floats) -> Floats:
    """The variance of a response of weight 1, before any dispersion."""
    if family == "binomial":
        return np.asarray(expit(linear) * expit(-linear))
    return np.ones_like(linear) if family == "gaussian" else mean(family, linear)


def row_deviances(family: str, y: Floats, linear: Floats) -> Floats:
    """Each row's deviance, before its weight. For least squares that is its squared error."""
    if family == "gaussian":
        return (y - linear) ** 2
    if family == "binomial":
        loss = y * np.logaddexp(0, -linear) + (1 - y) * np.logaddexp(0, linear)
        return np.maximum(2 * (loss + xlogy(y, y) + xlogy(1 - y, 1 - y)), 0.0)
    excess = np.minimum(linear - np.log(np.where(y > 0, y, 1.0)), 700.0)
    with np.errstate(over="ignore"):
        return 2 * np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(excess))


def saturated(family: str, y: Floats, weights: Floats) -> float:
    """What turns a deviance into minus twice the log likelihood. A binomial row's weight is its
    number of trials."""
    if family != "binomial":
        return float(-2 * weights @ (xlogy(y, y) - y - gammaln(y + 1)))
    mixed = (y > 0) & (y < 1)
    share, trials = y[mixed], weights[mixed]
    events, others = trials * share, trials * (1 - share)
    orders = -np.log1p(trials) - betaln(events + 1, others + 1)
    return float(-2 * (orders + xlogy(events, share) + xlogy(others, 1 - share)).sum())
