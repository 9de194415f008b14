"""Errors on rows that a fit did not see."""

import numpy as np
from scipy.special import entr

from miqp_select import families
from miqp_select.arrays import Floats
from miqp_select.design import Sample
from miqp_select.result import Result

_CERTAIN = np.log(1e5)
_OVERFLOW = 300.0  # so that the square of a deviance is still a float


def linear_predictor(fit: Result, sample: Sample) -> Floats:
    columns, offset = fit.used_columns, 0.0 if sample.offset is None else sample.offset
    return fit.intercept + sample.X[:, columns] @ fit.coef[columns] + offset


def means(fit: Result, sample: Sample) -> Floats:
    return families.mean(fit.schema.family, linear_predictor(fit, sample))


def row_losses(family: str, y: Floats, linear: Floats) -> Floats:
    """Squared errors, or deviances.

    A fit that separates its rows is certain, and one miss would outweigh all other rows. So no
    prediction counts as less than 1 in 100,000 of the count, or of either share, that was observed.
    """
    if family != "gaussian":
        with np.errstate(divide="ignore"):
            ceiling = _CERTAIN - np.log1p(-y) if family == "binomial" else _OVERFLOW
            linear = np.clip(linear, np.log(y) - _CERTAIN, ceiling)
    return families.row_deviances(family, y, linear)


def log_losses(y: Floats, linear: Floats) -> Floats:
    return row_losses("binomial", y, linear) / 2 + entr(y) + entr(1 - y)


def area_under_curve(y: Floats, linear: Floats, weights: Floats) -> float:
    """The chance that an event outranks a non-event. NaN unless there are both."""
    ranks = np.unique(linear, return_inverse=True)[1]
    events, others = np.bincount(ranks, weights * y), np.bincount(ranks, weights * (1 - y))
    pairs = events.sum() * others.sum()
    if not pairs:
        return np.nan
    return float(events @ (others.cumsum() - others / 2) / pairs)


def mean_and_error(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the rows of `values`, and its standard error: NaN for a single row."""
    mean = np.average(values, axis=0, weights=weights)
    spread = np.average((values - mean) ** 2, axis=0, weights=weights)
    return mean, np.sqrt(spread / (len(values) - 1 or np.nan))
