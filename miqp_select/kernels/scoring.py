"""The loss of one subset, by orthogonalisation. No subset is accepted on any other evidence."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.kernels import simd
from miqp_select.kernels.compiling import entry, kernel
from miqp_select.kernels.dense import clear_row, project, sum_squares
from miqp_select.kernels.folds import fold_loss
from miqp_select.kernels.reference import refer
from miqp_select.kernels.rules import obeys
from miqp_select.kernels.space import Folds, Space

UNDETERMINED = 1e4  # a dependency fails on validation rows past this many (squared) tolerances


class Bench(NamedTuple):
    """Room to fit a subset."""

    data: Floats
    spare: Floats
    columns: Ints
    inflation: Floats  # 1 / the residual sum of squares of each column on all the others

    @classmethod
    def for_problem(cls, space: Space, folds: Folds | None) -> "Bench":
        width = int(space.starts[-1]) + 1
        fold_rows = 0 if folds is None else len(folds.data)
        rows = max(len(space.data), fold_rows) + width
        data, spare = simd.zeros(rows, width), simd.zeros(fold_rows, width)
        return cls(data, spare, np.zeros(width, np.int64), np.zeros(width))


@kernel
def list_columns(starts: Ints, subset: Mask, columns: Ints, width: int) -> int:
    """Append the subset's columns, the first one last. Returns the new width."""
    for term in range(len(subset) - 1, -1, -1):
        if subset[term]:
            for column in range(starts[term + 1] - 1, starts[term] - 1, -1):
                columns[width] = column
                width += 1
    return width


@kernel
def orthogonalise(
    source: Floats, fit_rows: int, tolerance: Floats, bench: Bench, first: int, width: int
) -> int:
    """Gather bench.columns, and project out places width-1 down to `first`. Returns their rank.

    A column that depends on those before it is zeroed. The rank is -1 if the fit is not
    determined: that dependency fails on the validation rows, or another shows only in a
    different order of the columns. Further rows track the coefficients, from the last place.
    """
    data, rows, rank = bench.data, len(source), 0
    for r in range(rows):
        for i in range(width):
            data[r, i] = simd.at(source, (r, bench.columns[i]))
    for i in range(width):
        clear_row(data, rows + i, width)
        data[rows + i, width - 1 - i], bench.inflation[i] = 1.0, 0.0
    determined = True
    for j in range(width - 1, first - 1, -1):
        norm, least = sum_squares(data, 0, fit_rows, j), tolerance[bench.columns[j]]
        if norm > least:
            rank += 1
            for i in range(j, width):
                bench.inflation[i] += data[rows + width - 1 - i, j] ** 2 / norm
            project(data, fit_rows, rows + width - j, j, j, norm)
        else:
            determined &= sum_squares(data, fit_rows, rows, j) <= UNDETERMINED * least
            for r in range(rows + width):
                data[r, j] = 0.0
    for i in range(first, width):
        determined &= bench.inflation[i] * tolerance[bench.columns[i]] < 1
    return rank if determined else -1


@kernel
def score(space: Space, folds: Folds | None, subset: Mask, bench: Bench) -> tuple[float, int]:
    """The subset's loss and rank. The loss is infinite if the subset is not eligible."""
    if not obeys(space.rule_starts, space.literals, subset):
        return np.inf, 0
    loss, rank, width = fit(space, subset, bench)
    if rank < 0 or (rank < width - 1 and has_idle_term(space, subset, bench, rank)):
        return np.inf, 0
    if folds is not None:
        width = list_columns(space.starts, subset, bench.columns, 1)
        orthogonalise(folds.data, len(folds.data), space.tolerance, bench, 1, width)
        for r in range(len(folds.data)):
            bench.data[r, width] = folds.intercept[r]
        loss = fold_loss(folds, bench.data, bench.spare, width + 1)
    return loss, rank


@kernel
def fit(space: Space, subset: Mask, bench: Bench) -> tuple[float, int, int]:
    """The loss on the training or validation rows, the rank, and 1 + the number of columns."""
    bench.columns[0], rows = 0, len(space.data)
    width = list_columns(space.starts, subset, bench.columns, 1)
    rank = orthogonalise(space.data, space.fit_rows, space.tolerance, bench, 1, width)
    first = space.fit_rows if rows > space.fit_rows else 0
    return sum_squares(bench.data, first, rows, 0), rank, width


@kernel
def has_idle_term(space: Space, subset: Mask, bench: Bench, rank: int) -> bool:
    """Whether some term adds nothing to the rank, and no rule calls for it."""
    for term in range(len(subset)):
        if subset[term]:
            subset[term] = False
            idle = obeys(space.rule_starts, space.literals, subset)
            idle = idle and fit(space, subset, bench)[1] >= rank
            subset[term] = True
            if idle:
                return True
    return False


@entry
def score_all(
    space: Space, folds: Folds | None, subsets: Mask, bench: Bench, losses: Floats, ranks: Ints
) -> None:
    for i in range(len(subsets)):
        losses[i], ranks[i] = score(refer(space), folds, subsets[i], refer(bench))


@entry
def fit_all(space: Space, subsets: Mask, bench: Bench, residuals: Floats, coefs: Floats) -> None:
    """Each subset's residuals on the rows of space.data, and its coefficients by column."""
    rows = len(space.data)
    for i in range(len(subsets)):
        width = fit(refer(space), subsets[i], refer(bench))[2]
        for r in range(rows):
            residuals[i, r] = bench.data[r, 0]
        for j in range(1, width):
            coefs[i, bench.columns[j]] = 0.0 - bench.data[rows + width - 1 - j, 0]
