"""The loss of one subset, by orthogonalisation. No subset is accepted on any other evidence."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.kernels import simd
from miqp_select.kernels.compiling import entry, kernel, small
from miqp_select.kernels.dense import clear_row, project, sum_squares
from miqp_select.kernels.folds import MAX_GROWTH, leave_out
from miqp_select.kernels.reference import refer
from miqp_select.kernels.rules import obeys
from miqp_select.kernels.space import Folds, Space

UNDETERMINED = 1e4  # a dependency fails on validation rows past this many (squared) tolerances


class Bench(NamedTuple):
    """Room to fit a subset."""

    data: Floats
    spare: Floats
    growth: Floats  # by fold: see folds.leave_out
    columns: Ints
    inflation: Floats  # 1 / the residual sum of squares of each column on all the others

    @classmethod
    def for_problem(cls, space: Space, folds: Folds | None) -> "Bench":
        width = int(space.starts[-1]) + 1
        fold_rows = 0 if folds is None else len(folds.data)
        rows = max(len(space.data), fold_rows) + width
        data, spare = simd.zeros(rows, width), simd.zeros(fold_rows, width)
        growth = np.zeros(0 if folds is None else len(folds.starts) - 1)
        return cls(data, spare, growth, np.zeros(width, np.int64), np.zeros(width))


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
    source: Floats, top: int, bottom: int, tolerance: Floats, bench: Bench, first: int, width: int
) -> int:
    """Gather bench.columns, and project out places width-1 down to `first`. Returns their rank.

    Rows top..bottom-1 are held out of the fit, and go last. Further rows track the coefficients,
    from the last place. A column that depends on those before it is zeroed. The rank is -1 if the
    fit is not determined: a dependency fails on the held-out rows, or is only just not one.
    """
    data, columns, rows = bench.data, bench.columns, len(source)
    fit_rows, tracks = rows - (bottom - top), rows + width - 1
    j, rank, determined, exchanges = width, 0, True, 0
    while j >= first:
        if j == width:
            gather(source, top, bottom, bench, width)
            j, rank, determined = j - 1, 0, True
            continue
        # A dependency counts if it is within the tolerance of any column that takes part, which
        # makes the rank the same in any order of the columns.
        norm, least, worst, weakest = sum_squares(data, 0, fit_rows, j), 0.0, 0.0, j
        for i in range(j, width):
            share = data[tracks - i, j] ** 2 * tolerance[columns[i]]
            least += share
            if share > worst:
                worst, weakest = share, i
        if norm > least:
            rank += 1
            for i in range(j, width):
                bench.inflation[i] += data[tracks - i, j] ** 2 / norm
            project(data, fit_rows, rows + width - j, j, j, norm)
        elif max(norm, 1e-4 * worst) > 100 * tolerance[columns[j]] and exchanges < width:
            # Zeroing this column would lose more than the tolerance, or keep a basis that is near
            # to singular, so the weakest column takes its turn.
            columns[j], columns[weakest] = columns[weakest], columns[j]
            j, exchanges = width + 1, exchanges + 1
        else:
            determined &= sum_squares(data, fit_rows, rows, j) <= UNDETERMINED * least
            for r in range(rows + width):
                data[r, j] = 0.0
        j -= 1
    for i in range(first, width):
        determined &= bench.inflation[i] * tolerance[columns[i]] < 1
    return rank if determined else -1


@small
def gather(source: Floats, top: int, bottom: int, bench: Bench, width: int) -> None:
    data, columns, rows = bench.data, bench.columns, len(source)
    fit_rows = rows - (bottom - top)
    for r in range(rows):
        own = r if r < top else r + bottom - top if r < fit_rows else r - fit_rows + top
        for i in range(width):
            data[r, i] = simd.at(source, (own, columns[i]))
    for i in range(width):
        clear_row(data, rows + i, width)
        data[rows + i, width - 1 - i], bench.inflation[i] = 1.0, 0.0


@kernel
def score(space: Space, folds: Folds | None, subset: Mask, bench: Bench) -> tuple[float, int]:
    """The subset's loss and rank. The loss is infinite if the subset is not eligible."""
    if not obeys(space.rule_starts, space.literals, subset):
        return np.inf, 0
    loss, rank, width = fit(space, subset, bench)
    if rank < 0 or (rank < width - 1 and has_idle_term(space, subset, bench, rank)):
        return np.inf, 0
    if folds is not None:
        loss = fold_loss(space, folds, subset, bench)
    return loss, rank


@kernel
def fit(space: Space, subset: Mask, bench: Bench) -> tuple[float, int, int]:
    """The loss on the training or validation rows, the rank, and 1 + the number of columns."""
    bench.columns[0], rows = 0, len(space.data)
    width = list_columns(space.starts, subset, bench.columns, 1)
    rank = orthogonalise(space.data, space.fit_rows, rows, space.tolerance, bench, 1, width)
    first = space.fit_rows if rows > space.fit_rows else 0
    return sum_squares(bench.data, first, rows, 0), rank, width


@kernel
def fit_folds(space: Space, folds: Folds, subset: Mask, bench: Bench, first: int) -> int:
    """Fit the intercept and the subset on all rows, after the `first` columns in bench.columns,
    and put all those columns' errors when left out in bench.spare. Returns the width."""
    width = list_columns(space.starts, subset, bench.columns, first) + 1
    bench.columns[width - 1] = space.starts[-1]
    orthogonalise(folds.data, 0, 0, space.tolerance, bench, first, width)
    for j in range(first, width):  # again, since leaving out magnifies what rounding left of each
        norm = sum_squares(bench.data, 0, len(folds.data), j)
        if norm > 0:
            project(bench.data, len(folds.data), len(folds.data), 1, j, norm)
    leave_out(folds, bench.data, bench.spare, bench.growth, first, width)
    return width


@kernel
def fold_loss(space: Space, folds: Folds, subset: Mask, bench: Bench) -> float:
    width, loss, rows = fit_folds(space, folds, subset, bench, 1), 0.0, len(folds.data)
    for fold in range(len(bench.growth)):
        top, bottom = folds.starts[fold], folds.starts[fold + 1]
        if bench.growth[fold] < MAX_GROWTH:
            loss += sum_squares(bench.spare, top, bottom, 0)
        elif orthogonalise(folds.data, top, bottom, space.tolerance, bench, 1, width) < 0:
            return np.inf
        else:  # the fold has too much leverage for the formula, so it was refitted
            loss += sum_squares(bench.data, rows - (bottom - top), rows, 0)
    return loss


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
