"""The least-squares fit and the rank of one subset, by orthogonalisation."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import entry, kernel, small
from miqp_select.numerics.dense import clear_row, eliminate_by, project, sum_squares
from miqp_select.numerics.reference import refer
from miqp_select.search.rules import Rules, obeys
from miqp_select.search.space import Space

UNDETERMINED = 1e4  # a dependency fails on held-out rows past this many (squared) tolerances


class Bench(NamedTuple):
    """Room to fit a subset. What it holds lasts until the next fit."""

    data: Floats  # by row, then by place; the last row is room for `gather`
    columns: Ints  # by place
    inflation: Floats  # by place: 1 / the column's residual sum of squares on all the others
    tangled: Mask  # by column: it takes part in a dependency. Only ever set
    fit: Floats  # as a row of Scores.fits
    paid: Ints  # for `obeys`

    @classmethod
    def of(cls, space: Space, rows: int = 0, items: int = 0) -> "Bench":
        """For the space's rows, or for any other matrix of up to that many."""
        width = int(space.starts[-1]) + 1
        data = simd.zeros(max(len(space.data), rows) + width + 1, width)
        columns, paid = np.zeros(width, np.int64), np.zeros(items, np.int64)
        return cls(data, columns, np.zeros(width), np.zeros(width, bool), np.zeros(width), paid)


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
    source: Floats, top: int, bottom: int, space: Space, bench: Bench, first: int, width: int
) -> int:
    """Gather bench.columns, and project out places width-1 down to `first`. Returns their rank.

    Rows top..bottom-1 are held out of the fit, and go last. Further rows track the coefficients,
    from the last place. A column that depends on those before it is zeroed. The rank is -1 if the
    fit is not determined: a dependency fails on the held-out rows, or is only just not one, or
    the coefficients cannot make up their total.
    """
    data, columns, rows, tolerance = bench.data, bench.columns, len(source), space.tolerance
    fit_rows, tracks = rows - (bottom - top), rows + width - 1
    j, rank, determined, exchanges = width, 0, True, 0
    while j >= first:
        if j == width:
            rank = gather(source, top, bottom, space.total, bench, first, width)
            j, determined = j - 1, rank > 0 or not len(space.total) or space.total[0] == 0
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
            for i in range(j, width):
                share = data[tracks - i, j] ** 2
                bench.tangled[columns[i]] |= share > 1e-4 * tolerance[columns[j]]
            for r in range(rows + width):
                data[r, j] = 0.0
        j -= 1
    for i in range(first, width):
        determined &= bench.inflation[i] * tolerance[columns[i]] < 1
    return rank if determined else -1


@small
def gather(
    source: Floats, top: int, bottom: int, total: Floats, bench: Bench, first: int, width: int
) -> int:
    """Returns 1 if a column was spent on the total: its coefficient makes up what the others
    lack, so it is substituted into them, and is left as zeros in the last place."""
    data, columns, rows, last = bench.data, bench.columns, len(source), width - 1
    for i in range(first, width if len(total) else 0):
        if abs(total[columns[i]]) > abs(total[columns[last]]):
            columns[i], columns[last] = columns[last], columns[i]
    fit_rows = rows - (bottom - top)
    for r in range(rows):
        own = r if r < top else r + bottom - top if r < fit_rows else r - fit_rows + top
        for i in range(width):
            data[r, i] = simd.at(source, (own, columns[i]))
    for i in range(width):
        clear_row(data, rows + i, width)
        data[rows + i, last - i], bench.inflation[i] = 1.0, 0.0
    if not len(total) or last < first or total[columns[last]] == 0:
        return 0
    for i in range(width):
        data[-1, i] = total[columns[i]] / total[columns[last]]
    eliminate_by(data, rows + 1, width, last, data[-1])
    return 1


@kernel
def fit_plainly(space: Space, subset: Mask, bench: Bench) -> tuple[int, int]:
    """The rank, and 1 + the number of columns. The residuals are in place 0 of bench.data."""
    bench.columns[0] = 0
    width = list_columns(space.starts, subset, bench.columns, 1)
    rank = orthogonalise(space.data, space.fit_rows, len(space.data), space, bench, 1, width)
    return rank, width


@kernel
def admit(space: Space, rules: Rules, subset: Mask, bench: Bench) -> tuple[int, int]:
    """`fit_plainly`, which also fills in bench.fit, with a rank of -1 if the subset is not
    eligible: it breaks a rule, or has a term that adds nothing and that no rule calls for."""
    if not obeys(rules, subset, bench.paid):
        return -1, 0
    for j in range(len(bench.tangled)):
        bench.tangled[j] = len(space.total) > 0
    rank, width = fit_plainly(space, subset, bench)
    refitted = False
    for term in range(len(subset) if 0 <= rank < width - 1 else 0):
        idle = subset[term] and space.starts[term + 1] - space.starts[term] < width - rank
        for column in range(space.starts[term], space.starts[term + 1]):
            idle &= bench.tangled[column]
        if idle:
            subset[term], refitted = False, True
            idle = obeys(rules, subset, bench.paid) and fit_plainly(space, subset, bench)[0] >= rank
            subset[term] = True
            if idle:
                return -1, 0
    if refitted:
        fit_plainly(space, subset, bench)
    for j in range(len(bench.fit)):
        bench.fit[j] = 0.0
    for i in range(1, width):
        bench.fit[bench.columns[i]] = 0.0 - bench.data[len(space.data) + width - 1 - i, 0]
    bench.fit[0] = sum_squares(bench.data, 0, space.factor_rows, 0)
    return rank, width


@entry
def rank_of(space: Space, subset: Mask, bench: Bench) -> int:
    """The bench is left as `orthogonalise` leaves it."""
    return fit_plainly(refer(space), subset, refer(bench))[0]
