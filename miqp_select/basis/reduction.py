"""One pass over the rows, after which nothing depends on how many there were."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Ints
from miqp_select.design import Sample
from miqp_select.numerics.dense import EPSILON

RANK_TOLERANCE = 1e-11
_BLOCK_CELLS = 500_000  # a block of rows that stays in the cache


@dataclass(frozen=True)
class Reduction:
    """The training rows as a triangular factor of [y, X], centred, weighted and scaled.

    A value v in column j stands as (v - shift[j] - drift[j]) / scale[j]. The mean is kept in two
    parts because, for a column far from zero, one float cannot hold it precisely enough.
    """

    columns: Ints  # of the design, in the factor's order
    intercept: bool
    factor: Floats
    shift: Floats
    drift: Floats
    scale: Floats
    precision: Floats  # the error in each scaled column that storing it as floats may have caused
    weight: float  # of all the rows

    @classmethod
    def of(cls, sample: Sample, columns: Ints, intercept: bool) -> "Reduction":
        shift = np.zeros(len(columns) + 1)
        if intercept:
            # Any value near the mean will do: the factorisation removes the rest.
            some = sample.take(slice(None, None, len(sample.y) // 1000 + 1))
            values = np.column_stack([_response(some), some.X[:, columns]])
            shift = values[0] + np.average(values - values[0], axis=0, weights=some.weights)
        full = _triangle(sample, columns, shift, intercept)
        weight = float(len(sample.y) if sample.weights is None else sample.weights.sum())
        drift = full[0, 1:] / full[0, 0] if intercept else np.zeros_like(shift)
        factor = full[1:, 1:] if intercept else full
        if not len(factor):
            factor = np.zeros((1, len(shift)))
        length = np.hypot.reduce(factor, axis=0, initial=0.0)
        noise = 2 * EPSILON * (np.sqrt(weight) * np.abs(shift) + length)
        varies = length > noise
        scale = np.where(varies, length, 1.0)
        precision = np.where(varies, noise / scale, 0.0)
        return cls(
            columns, intercept, factor * varies / scale, shift, drift, scale, precision, weight
        )

    @property
    def tolerance(self) -> Floats:
        """The residual sum of squares below which each column, then the intercept, is dependent."""
        return np.maximum(RANK_TOLERANCE, np.append(self.precision, 0.0)) ** 2

    def apply(self, sample: Sample, compress: bool = True) -> tuple[Floats, Floats]:
        """Other rows, or a factor of them, in the same units; and the intercept's column."""
        reduce = _triangle if compress else _block
        rows = reduce(sample, self.columns, self.shift, True)
        return (rows[:, 1:] - np.outer(rows[:, 0], self.drift)) / self.scale, rows[:, 0]

    def mean_factor(self, sample: Sample, total: float) -> Floats:
        """A factor of other rows, with their weights rescaled to sum to `total`."""
        weight = len(sample.y) if sample.weights is None else sample.weights.sum()
        return self.apply(sample)[0] * np.sqrt(total / weight)


def _response(sample: Sample) -> Floats:
    return sample.y if sample.offset is None else sample.y - sample.offset


def _block(sample: Sample, columns: Ints, shift: Floats, ones: bool) -> Floats:
    """The weighted rows of [1, y - shift, X - shift], with or without the 1."""
    block = np.empty((len(sample.y), ones + len(shift)), order="F")
    block[:, 0] = 1.0
    np.subtract(_response(sample), shift[0], out=block[:, int(ones)])
    everything = np.array_equal(columns, np.arange(sample.X.shape[1]))
    np.subtract(sample.X if everything else sample.X[:, columns], shift[1:], block[:, ones + 1 :])
    if sample.weights is not None:
        block *= np.sqrt(sample.weights)[:, None]
    return block


def _triangle(sample: Sample, columns: Ints, shift: Floats, ones: bool) -> Floats:
    """The R of `_block`'s QR, a block of rows at a time, so that X is never copied whole."""
    width = ones + len(shift)
    step = max(_BLOCK_CELLS // width, 4 * width)
    first = _block(sample.take(slice(step)), columns, shift, ones)
    panel = min(16, *first.shape)
    triangle = np.triu(lapack.dgeqrt(panel, first, overwrite_a=True)[0][:width])
    for top in range(step, len(sample.y), step):
        block = _block(sample.take(slice(top, top + step)), columns, shift, ones)
        triangle = lapack.dtpqrt(0, panel, triangle, block, overwrite_b=True)[0]
    return triangle
