"""Constant, copied and dependent columns among the candidates."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.basis.reduction import RANK_TOLERANCE, Reduction
from miqp_select.errors import listing
from miqp_select.numerics import simd
from miqp_select.search.fitting import Bench, rank_of
from miqp_select.search.space import Space

_MOST_NAMED = 5


@dataclass(frozen=True)
class Dependencies:
    """Columns are numbered as in Space.data."""

    constant: Mask  # by column
    dependent: Ints  # columns that lie in the span of the rest, constants aside
    rank: int
    full_rss: float  # of the model with every term
    least_rss: float  # below that of any subset, even of columns that are only nearly dependent

    @classmethod
    def of(cls, reduction: Reduction, starts: Ints) -> "Dependencies":
        factor, width = reduction.factor, int(starts[-1])
        constant = np.count_nonzero(factor, axis=0) == 0
        constant[0] = False
        if len(factor) == width:
            inverse, failed = lapack.dtrtri(factor)
            with np.errstate(all="ignore"):  # 1 / each column's residual on all the others
                inflation = np.einsum("ij,ij->i", inverse, inverse)
            tolerance = np.maximum(reduction.tolerance[:width], 1e-12)
            if not failed and (inflation * tolerance < 1).all():
                rss = float(1 / inflation[0])
                return cls(constant, np.zeros(0, np.int64), width - 1, rss, max(rss - 1e-8, 0.0))
        space = plain_space(reduction, starts)
        bench = Bench.of(space)
        rank_of(space, np.ones(len(starts) - 1, bool), bench)
        residuals = bench.data[: len(factor), 0]
        aliased = np.zeros(width, bool)
        aliased[bench.columns[1:width]] = bench.inflation[1:width] == 0
        rank = width - 1 - int(aliased.sum())
        dependent, full_rss = np.flatnonzero(aliased & ~constant), float((residuals**2).sum())
        return cls(constant, dependent, rank, full_rss, least_rss(factor))

    def notes(self, data: Floats, names: list[str], saturated: bool) -> list[str]:
        notes = []
        if self.constant.any():
            constants = listing(names[j] for j in np.flatnonzero(self.constant))
            notes.append(f"Constant, so never used: {constants}.")
        if saturated and len(self.dependent):
            return [*notes, f"There are more columns than the rows can fit (rank {self.rank})."]
        for column in self.dependent[:_MOST_NAMED]:
            basis = np.setdiff1d(np.flatnonzero(~self.constant)[1:], self.dependent)
            weights = np.abs(np.linalg.lstsq(data[:, basis], data[:, column], rcond=None)[0])
            others = listing((names[j] for j in basis[weights > 1e-7 * weights.max(initial=0)]), 4)
            notes.append(f"Linearly dependent: {names[column]} on {others}.")
        if (more := len(self.dependent) - _MOST_NAMED) > 0:
            notes.append(f"{more} more columns depend linearly on others.")
        return notes

    def copies(self, data: Floats, plain: Ints, precision: Floats) -> list[int]:
        """Those of the `plain` columns that repeat an earlier one, to rounding, in every row."""
        found = []
        for column in np.intersect1d(self.dependent, plain):
            earlier = plain[plain < column]
            if len(earlier):
                match = earlier[np.abs(data[:, column] @ data[:, earlier]).argmax()]
                sign = np.sign(data[:, column] @ data[:, match])
                distance = np.linalg.norm(data[:, column] - sign * data[:, match])
                if distance <= min(16 * precision[[column, match]].min(), RANK_TOLERANCE):
                    found.append(int(column))
        return found


def plain_space(reduction: Reduction, starts: Ints) -> Space:
    """The training rows alone."""
    rows = len(reduction.factor)
    return Space(
        simd.stacked(reduction.factor), rows, rows, starts, reduction.tolerance, np.zeros(0)
    )


def least_rss(rows: Floats) -> float:
    """No coefficients fit column 0 better than this, however nearly dependent the others are.

    Householder's QR is exact for columns that differ in their last digits, which is all the
    precision that a proof claims. A dependent column only adds a direction of noise to the fit.
    """
    if len(rows) < rows.shape[1]:
        return 0.0
    rss = float(np.asarray(np.linalg.qr(np.roll(rows, -1, axis=1), mode="r"))[-1, -1] ** 2)
    # Coefficients as large as the rank tolerance allows magnify that difference to this.
    return max(np.sqrt(rss) - 1e-4 * float(np.linalg.norm(rows[:, 0])), 0.0) ** 2
