"""Room that no node keeps. Each part has one name, and says how long what it holds lasts."""

from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics import simd
from miqp_select.numerics.dense import BATCH
from miqp_select.search.space import Space

MAX_LEAF_TERMS = 7

# Rows of Scratch.lines, by slot.
# From a loss's `shortfall` until the node is branched on: how much the bound rises if the slot's
# term is left out, and if it is used. Then its `rate` sets the merit of branching on the term.
OUT_COST, IN_COST, MERIT = range(3)
# Within one call of any kernel that does not call another user of them: a vector, and its
# product with a matrix or the like.
VECTOR, IMAGE, NORM = range(3, 6)
# Within one screen of the leaves. The first three have a row for each of four picks at a time.
SLOPE, ROW, LEFT, DIAGONALS = range(6, 22, 4)  # the last, for each of Scratch.minors
# The sign that each coefficient must have, or 0, times its column's length; 1 / the last of the
# DIAGONALS; and each slot's greatest squared correlation with the four picks.
SIGN, OVER, PEAK, _LINES = range(DIAGONALS + MAX_LEAF_TERMS, DIAGONALS + MAX_LEAF_TERMS + 4)

# Work is in rough processor cycles. `halted` is set where the search stops for Tree.few.
TALLY = np.dtype([("work", "f8"), ("nodes", "i8"), ("halted", "i8")])


class Scratch(NamedTuple):
    lines: Floats
    gram: Floats  # a loss's quadratic, within one load or one screen
    minors: Floats  # within one screen: the Gram matrix, then what each elimination leaves of it
    block: Floats  # a few rows and columns of a matrix, within one call
    pending: Floats  # updates that wait, within one call of `invert`
    pivots: Floats  # from one call of `invert` to the next
    shares: Floats  # by item, within one change to the budgets' prices
    subset: Mask  # the included terms, and whichever others are being tried with them
    picks: Ints  # slots, within one screen
    order: Ints  # within one screen: see group_leaves
    suspects: Ints  # sets of slots, from a screen until they are offered
    tally: Any  # throughout a search

    @classmethod
    def of(cls, space: Space, items: int) -> "Scratch":
        width = int(space.starts[-1]) + 8  # room for an intercept, and for a vector at any slot
        side = simd.padded(width)
        squares = simd.zeros(MAX_LEAF_TERMS + 1, side, width)
        rows = simd.zeros(_LINES + 2 * BATCH + 1, width)
        return cls(
            rows[:_LINES],
            squares[1],
            squares[1:],
            squares[0],
            rows[_LINES:-1],
            rows[-1],
            np.zeros((2, items)),
            np.zeros(len(space.starts) - 1, bool),
            np.zeros(width + MAX_LEAF_TERMS, np.int64),
            np.zeros((7, width + MAX_LEAF_TERMS), np.int64),
            np.zeros((width + 64, MAX_LEAF_TERMS), np.int64),
            np.zeros(1, TALLY),
        )
