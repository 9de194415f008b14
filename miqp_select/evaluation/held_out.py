"""Errors on rows that a fit did not see."""

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.design import Sample
from miqp_select.result import Result


def linear_predictor(fit: Result, sample: Sample) -> Floats:
    columns, offset = fit.used_columns, 0.0 if sample.offset is None else sample.offset
    return fit.intercept + sample.X[:, columns] @ fit.coef[columns] + offset


def means(fit: Result, sample: Sample) -> Floats:
    return linear_predictor(fit, sample)


def row_losses(fit: Result, sample: Sample) -> Floats:
    return (sample.y - linear_predictor(fit, sample)) ** 2


def mean_and_error(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the rows of `values`, and its standard error: NaN for a single row."""
    mean = np.average(values, axis=0, weights=weights)
    spread = np.average((values - mean) ** 2, axis=0, weights=weights)
    return mean, np.sqrt(spread / (len(values) - 1 or np.nan))
