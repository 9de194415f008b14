"""Constant, copied and dependent columns among the candidates."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.errors import listing
from miqp_select.kernels.scoring import Bench, fit_all
from miqp_select.kernels.space import Space
from miqp_select.problem.reduction import RANK_TOLERANCE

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
    def of(cls, space: Space, bench: Bench) -> "Dependencies":
        """`space` has the training rows' triangular factor alone."""
        width = int(space.starts[-1])
        constant = np.count_nonzero(space.data[:, :width], axis=0) == 0
        constant[0] = False
        if len(space.data) == width:
            inverse, failed = lapack.dtrtri(space.data[:, :width])
            with np.errstate(all="ignore"):  # 1 / each column's residual on all the others
                inflation = np.einsum("ij,ij->i", inverse, inverse)
            if not failed and (inflation * np.maximum(space.tolerance[:width], 1e-12) < 1).all():
                rss = float(1 / inflation[0])
                return cls(constant, np.zeros(0, np.int64), width - 1, rss, max(rss - 1e-8, 0.0))
        residuals, coefs = np.zeros((1, len(space.data))), np.zeros((1, width))
        fit_all(space, np.ones((1, len(space.starts) - 1), bool), bench, residuals, coefs)
        aliased = np.zeros(width, bool)
        aliased[bench.columns[1:width]] = bench.inflation[1:width] == 0
        rank = width - 1 - int(aliased.sum())
        dependent, full_rss = np.flatnonzero(aliased & ~constant), float((residuals**2).sum())
        return cls(constant, dependent, rank, full_rss, 0.0)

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
