"""The least-squares fit of one subset under bounds on its coefficients."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import folded, kernel, operation, provide, small
from miqp_select.numerics.dense import sum_squares
from miqp_select.search.fitting import Bench, admit, orthogonalise
from miqp_select.search.rules import Rules, obeys
from miqp_select.search.scratch import MAX_LEAF_TERMS
from miqp_select.search.space import Space

# How a loss's bound can see the coefficients of the included columns: see box_multipliers.
UNSEEN, FITTED, PROJECTED = range(3)
MOST_TRACKS = 16
_HELD, _TRIED = 1, 2  # bits of Box.marks


class Box(NamedTuple):
    """Bounds by column, which hold while the column is used. With no budget either, it is None."""

    lower: Floats
    upper: Floats
    # No eligible subset has a coefficient held at a bound, so its plain fit must be inside. That
    # is so for signs on terms that no rule calls for: a term held at 0 adds nothing.
    strict: bool
    included: int  # UNSEEN, FITTED or PROJECTED
    marks: Ints  # by column, during one fit
    pivots: Floats  # by rank; a node shares its rows with its descendants. See box_multipliers
    # These three are for one screen by signed_leaves.
    tracks: Floats
    signs: Floats
    traces: Floats

    @classmethod
    def of(cls, lower: Floats, upper: Floats, strict: bool, included: int, rank: int) -> "Box":
        marks = np.zeros(len(lower), np.int64)
        tracks = simd.zeros(MAX_LEAF_TERMS, MOST_TRACKS if rank else 0, len(lower))
        room = (
            np.zeros((rank + 1, rank + 1)),
            tracks,
            np.zeros(MOST_TRACKS),
            np.zeros(MAX_LEAF_TERMS),
        )
        return cls(lower, upper, strict, included, marks, *room)


@folded
def fit_subset(space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench) -> int:
    """The rank, or -1 if the subset is not eligible. Its coefficients are in bench.fit, and its
    residuals in place 0 of bench.data."""
    rank, width = admit(space, rules, subset, bench)
    return rank if rank < 0 or keep_inside(box, space, rules, subset, bench, width) else -1


@operation
def keep_inside(
    box: Box | None, space: Space, rules: Rules, subset: Mask, bench: Bench, width: int
) -> bool:
    """Turn the plain fit that `admit` left into the best one in the box. False if ineligible."""
    return True


def _keep_inside(
    box: Box, space: Space, rules: Rules, subset: Mask, bench: Bench, width: int
) -> bool:
    if is_inside(box, bench, width):
        return True
    if box.strict or not fit_within(box, space, bench, width):
        return False
    return not has_term_at_zero(space.starts, rules, subset, bench)


provide(Box, keep_inside=_keep_inside)


@small
def is_inside(box: Box, bench: Bench, width: int) -> bool:
    inside = True
    for i in range(1, width):
        column = bench.columns[i]
        inside &= box.lower[column] <= bench.fit[column] <= box.upper[column]
    return inside


@kernel
def has_term_at_zero(starts: Ints, rules: Rules, subset: Mask, bench: Bench) -> bool:
    """Whether some term has only zeros for coefficients, and no rule calls for it."""
    for term in range(len(subset)):
        idle = subset[term]
        for column in range(starts[term], starts[term + 1]):
            idle &= bench.fit[column] == 0
        if idle:
            subset[term] = False
            idle = obeys(rules, subset, bench.paid)
            subset[term] = True
            if idle:
                return True
    return False


@kernel
def fit_within(box: Box, space: Space, bench: Bench, width: int) -> bool:
    """An active-set method, from the coefficients in bench.fit. False if none are allowed.

    Each round fits the columns that are not held at a bound, and moves towards that fit until a
    bound stops it. Once it arrives, it lets go of a column whose gradient points inwards. No
    column is let go twice unless the loss has fallen, so it ends, and only where none is left.
    """
    data, fit, marks, rows = bench.data, bench.fit, box.marks, len(space.data)
    if not start_inside(box, space.total, bench, width):
        return False
    least = np.inf
    while True:
        first = hold_first(box, space.total, bench, width)
        orthogonalise(space.data, space.fit_rows, rows, space, bench, first, width)
        for i in range(1, first):
            for r in range(rows + width - first):
                data[r, 0] -= fit[bench.columns[i]] * data[r, i]
        if not advance(box, bench, rows, first, width, len(space.total) > 0):
            continue
        loss, best, top = sum_squares(data, 0, space.fit_rows, 0), -1, 0.0
        for i in range(1, width if loss < least else 0):
            marks[bench.columns[i]] &= _HELD
        least = min(least, loss)
        for i in range(1, first):
            column, along = bench.columns[i], 0.0
            for r in range(space.fit_rows):
                along += data[r, i] * data[r, 0]
            norm = sum_squares(data, 0, space.fit_rows, i)
            inwards = (
                fit[column] < box.upper[column] if along > 0 else fit[column] > box.lower[column]
            )
            wanted = inwards and marks[column] == _HELD and norm > 100 * space.tolerance[column]
            if wanted and along * along > top * norm:
                best, top = column, along * along / norm
        if best < 0:
            fit[0] = sum_squares(data, 0, space.factor_rows, 0)
            return True
        marks[best] = _TRIED


@small
def start_inside(box: Box, total: Floats, bench: Bench, width: int) -> bool:
    fit, lacking, size = bench.fit, total[0] if len(total) else 0.0, 0.0
    for i in range(1, width):
        column = bench.columns[i]
        fit[column] = min(max(fit[column] * (not len(total)), box.lower[column]), box.upper[column])
        if len(total):
            lacking -= total[column] * fit[column]
            size += abs(total[column] * fit[column]) + abs(total[0])
    for i in range(1, width):
        column = bench.columns[i]
        if len(total) and total[column] != 0:
            moved = fit[column] + lacking / total[column]
            moved = min(max(moved, box.lower[column]), box.upper[column])
            lacking, fit[column] = lacking - total[column] * (moved - fit[column]), moved
        inside = box.lower[column] < fit[column] < box.upper[column]
        box.marks[column] = 0 if inside else _HELD
    return abs(lacking) <= 1e-13 * size


@small
def hold_first(box: Box, total: Floats, bench: Bench, width: int) -> int:
    """Put the held columns in the first places, and return the place after them. One column is
    left free to make up a total."""
    columns, first, spare, lacks = bench.columns, 1, 0, len(total) > 0
    for i in range(1, width if lacks else 0):
        if total[columns[i]] != 0:
            spare, lacks = columns[i], lacks and box.marks[columns[i]] & _HELD != 0
    if lacks and spare:
        box.marks[spare] &= _TRIED
    for i in range(1, width):
        if box.marks[columns[i]] & _HELD:
            columns[first], columns[i] = columns[i], columns[first]
            first += 1
    return first


@small
def advance(box: Box, bench: Bench, rows: int, first: int, width: int, summed: bool) -> bool:
    """Move the free coefficients towards their fit. False if a bound stopped one, now held."""
    fit, step, stopped, limit, weighty = bench.fit, 1.0, -1, 0.0, 0
    for i in range(first, width):
        column, goal = bench.columns[i], -bench.data[rows + width - 1 - i, 0]
        edge = min(max(goal, box.lower[column]), box.upper[column])
        weighty += bench.inflation[i] > 0
        if edge != goal and (edge - fit[column]) / (goal - fit[column]) < step:
            step, stopped, limit = (edge - fit[column]) / (goal - fit[column]), column, edge
    if summed and not weighty and stopped == bench.columns[width - 1]:
        step, stopped = 1.0, -1  # the total leaves it no freedom, so only rounding moved it
    for i in range(first, width):
        column, goal = bench.columns[i], -bench.data[rows + width - 1 - i, 0]
        moved = goal if stopped < 0 else fit[column] + step * (goal - fit[column])
        fit[column] = min(max(moved, box.lower[column]), box.upper[column])
    if stopped >= 0:
        fit[stopped] = limit
        box.marks[stopped] |= _HELD
    return stopped < 0
