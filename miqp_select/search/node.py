"""A node of the search tree: its free columns, with the included ones projected out.

Columns sit in *slots*. Slot 0 is the response; when a column is decided, the last slot takes its
place, so the free columns always fill slots 1 to width - 1.
"""

from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import folded, kernel, small
from miqp_select.numerics.dense import BATCH, apply_waiting, copy
from miqp_select.numerics.reference import refer
from miqp_select.search.space import Space

# Rows of Node.lines, by slot. The rows before them hold updates that wait to be applied to V.
# See tilt.py for the symbols.
FIT = 2 * BATCH  # Vc; slot 0 holds minus the least value of the quadratic
PULL = FIT + 1  # V times the weighted tilt
DIAGONAL = FIT + 2  # of V
WEIGHT = FIT + 3  # the square root of what the term is charged, in units of the size
SURCHARGE = FIT + 4  # the part of that charge which is for the budgets
SCALE = FIT + 5  # the diagonal of the matrix that V came from; 0 for an uncharged column
# These last as long as the subtree does, even from one task to the next. All start at 0.
TILT = FIT + 6
OWN, OWN_ROWS = FIT + 7, 2  # the loss's own multipliers
LINES = OWN + OWN_ROWS

# Rows of Node.multipliers.
OF_BOUNDS, OF_BUDGETS = 0, 1  # by column, and by budget

# Rows of Node.index.
COLUMN, TERM = 0, 1  # by slot
SLOT = 2  # by column
STATE = 3  # by term: OUT, FREE or IN
BASIS = 4  # the columns that have been projected out, in order

_PRESSING = 1.0  # affects only speed
NO_DIRECTION = 1e-28  # a residual sum of squares that is only rounding noise

INFO = np.dtype(
    [
        ("width", "i8"),
        ("free", "i8"),  # terms
        ("terms", "i8"),  # included
        ("rank", "i8"),
        ("aliased", "i8"),  # included columns that added nothing to the rank
        ("rows", "i8"),  # of Node.data that are in use
        ("affordable", "i8"),  # the most terms that the budgets can still pay for
        ("low", "i8"),  # the least and the greatest size still open
        ("high", "i8"),
        ("waiting", "i8"),
        ("loaded", "i8"),  # V is in use
        ("stale", "i8"),  # V is valid, but loading it afresh would give a better bound
        ("added", "i8"),  # terms included, and terms excluded, since the bound was last loaded
        ("dropped", "i8"),
        ("uncharged", "i8"),  # columns that the bound treats as included, at no charge
        ("released", "i8"),  # of those, how many have been excluded since the bound was loaded
        ("trouble", "i8"),  # a term that stands in the way of a bound, or -1
        ("sweeps", "i8"),  # rounds of improvement that are left to do before branching
        ("stage", "i8"),  # the loss's own; 0 at the start of a task
        ("idle_rows", "i8"),  # the last rows and columns of Node.memory, which are not in use
        ("idle_columns", "i8"),
        ("fragility", "f8"),  # the greatest tolerance / residual of a column when it was included
        ("drift", "f8"),  # relative error allowed for in the bound
        ("noise", "f8"),  # absolute error allowed for
        ("price", "f8"),  # the latest t
        ("allowance", "f8"),  # the most that the surcharges of the added terms can come to
        ("lift", "f8"),  # what the bounds on coefficients have added to the quadratic's constant
    ]
)


class Node(NamedTuple):
    data: Floats  # by slot: Space.data's rows, then any that track the included coefficients
    inverse: Floats  # V
    lines: Floats
    index: Ints  # type: ignore[assignment]
    bounds: Floats  # by size, on the loss of any subset below this node
    multipliers: Floats  # empty without constraints
    memory: Floats  # the loss's own, in any rows. Children inherit it; other tasks do not
    info: Any


def allocate(
    space: Space, sizes: int, depth: int, tracked: int, multipliers: int, memory: tuple[int, int]
) -> Node:
    """A stack of nodes, as a Node whose arrays have one more dimension."""
    width = int(space.starts[-1]) + 2  # one spare slot, and one for an intercept
    return Node(
        simd.zeros(depth, len(space.data) + tracked, width),
        simd.zeros(depth, simd.padded(width), width),
        simd.zeros(depth, LINES, width),
        np.zeros((depth, BASIS + 1, width), np.int64),
        np.zeros((depth, sizes)),
        np.zeros((depth, 2, multipliers)),
        simd.zeros(depth, *memory),
        np.zeros(depth, INFO),
    )


@folded  # so that the reference lives in the caller
def node_at(stack: Node, depth: int) -> Node:
    node = Node(
        stack.data[depth],
        stack.inverse[depth],
        stack.lines[depth],
        stack.index[depth],
        stack.bounds[depth],
        stack.multipliers[depth],
        stack.memory[depth],
        stack.info[depth],
    )
    return refer(node)


@small
def doubtful(space: Space, node: Node, column: int) -> float:
    """Up to this residual sum of squares, the column may yet depend on the included ones.

    Nearly dependent columns among those give it large coefficients, which magnify their own
    tolerances. Only `fitting.orthogonalise` can tell.
    """
    return max(1e10 * space.tolerance[column], 1e3 * node.info.fragility)


@kernel
def is_pressing(space: Space, node: Node, term: int) -> bool:
    """Whether the bound is too blind to a free term: it is charged for no column and adds
    something, or it has an uncharged column that explains more than the price of a term."""
    blind, length, worth = True, 0.0, _PRESSING * node.info.price**2
    for column in range(space.starts[term], space.starts[term + 1]):
        slot, along, norm = node.index[SLOT, column], 0.0, 0.0
        blind &= node.lines[SCALE, slot] == 0
        for r in range(space.fit_rows if node.lines[SCALE, slot] == 0 else 0):
            own = simd.at(node.data, (r, slot))
            along, norm = along + own * simd.at(node.data, (r, 0)), norm + own * own
        if norm > NO_DIRECTION and along * along > worth * norm:
            return True
        length += norm
    return blind and length > NO_DIRECTION


@small
def flush(node: Node) -> None:
    if node.info.waiting:
        apply_waiting(node.inverse, node.lines, node.info.waiting, node.info.width)
        node.info.waiting = 0


@small
def push(stack: Node, depth: int) -> None:
    """Copy the node at `depth` to the next."""
    node, child = node_at(stack, depth), node_at(stack, depth + 1)
    flush(node)
    width = node.info.width
    stack.info[depth + 1] = stack.info[depth]
    copy(child.data, node.data, node.info.rows, width, False)
    rows, length = node.memory.shape
    rows, length = rows - node.info.idle_rows, length - node.info.idle_columns
    copy(child.memory, node.memory, rows, length, False)
    for i in range(node.multipliers.shape[1]):
        child.multipliers[0, i], child.multipliers[1, i] = (
            node.multipliers[0, i],
            node.multipliers[1, i],
        )
    copy(child.lines[FIT:], node.lines[FIT:], LINES - FIT, width, False)
    copy(child.inverse, node.inverse, width * node.info.loaded, width, True)
    for row in range(BASIS + 1):
        for i in range(node.index.shape[1]):
            child.index[row, i] = simd.at(node.index, (row, i))
    for size in range(node.info.low, node.info.high + 1):
        child.bounds[size] = node.bounds[size]


@kernel
def vacate(node: Node, slot: int, keep: bool) -> None:
    """Drop a slot, moving the last one into it. With `keep`, its data goes just past the end."""
    data, inverse, lines, index = node.data, node.inverse, node.lines, node.index
    last = node.info.width = node.info.width - 1
    if slot == last:
        return
    if keep:
        for r in range(node.info.rows):
            data[r, slot], data[r, last] = data[r, last], data[r, slot]
    else:
        for r in range(node.info.rows):
            data[r, slot] = data[r, last]
    for r in range(node.info.waiting):
        lines[r, slot], lines[BATCH + r, slot] = lines[r, last], lines[BATCH + r, last]
    for r in range(FIT, LINES):
        lines[r, slot] = lines[r, last]
    if node.info.loaded:
        for i in range(slot):
            inverse[slot, i] = simd.at(inverse, (last, i))
        for i in range(slot + 1, last):
            inverse[i, slot] = simd.at(inverse, (last, i))
        inverse[slot, slot] = inverse[last, last]
    index[COLUMN, slot], index[TERM, slot] = index[COLUMN, last], index[TERM, last]
    index[SLOT, index[COLUMN, slot]] = slot
