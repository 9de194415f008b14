"""A node of the search tree: its free columns, with the included ones projected out.

Columns sit in *slots*. Slot 0 is the response; when a column is decided, the last slot takes its
place, so the free columns always fill slots 1 to width - 1.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.kernels import simd
from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.dense import BATCH, apply_waiting, copy
from miqp_select.kernels.reference import refer
from miqp_select.kernels.space import Space

# Rows of Node.lines, by slot. The rows before them hold updates that wait to be applied to V.
# See relaxation.py for the symbols.
FIT = 2 * BATCH  # Vc; slot 0 holds minus the least value of the tilted quadratic
PULL = FIT + 1  # V times the weighted tilt
DIAGONAL = FIT + 2  # of V
TILT = FIT + 3
WEIGHT = FIT + 4  # the square root of the term's share of the size
SCALE = FIT + 5  # the diagonal of the matrix that V came from; 0 for a loose column
MULTIPLIER = FIT + 6  # of the column's normal equation, for a validation loss
LINES = FIT + 7

# Rows of Node.index.
COLUMN, TERM = 0, 1  # by slot
SLOT = 2  # by column
STATE = 3  # by term: OUT, FREE or IN
BASIS = 4  # the columns that have been projected out, in order

INFO = np.dtype(
    [
        ("width", "i8"),
        ("free", "i8"),  # terms
        ("terms", "i8"),  # included
        ("rank", "i8"),
        ("low", "i8"),  # the least and the greatest size still open
        ("high", "i8"),
        ("waiting", "i8"),
        ("loaded", "i8"),  # V is in use
        ("stale", "i8"),  # V is valid, but loading it afresh would give a better bound
        ("loose", "i8"),  # columns that the bound treats as included for free
        ("trouble", "i8"),  # a term that stands in the way of a bound, or -1
        ("sweeps", "i8"),  # left to do before branching
        ("fragility", "f8"),  # the greatest tolerance / residual of a column when it was included
        ("drift", "f8"),  # relative error allowed for in the bound
        ("noise", "f8"),  # absolute error allowed for
    ]
)
TALLY = np.dtype([("work", "f8"), ("nodes", "i8")])  # work is in rough processor cycles
SQUARES = 7


class Node(NamedTuple):
    data: Floats  # Space.data's rows, by slot
    inverse: Floats  # V
    lines: Floats
    index: Ints  # type: ignore[assignment]
    bounds: Floats  # by size, on the loss of any subset below this node
    info: Any


class Scratch(NamedTuple):
    """Room that no node keeps."""

    squares: Floats
    data: Floats
    lines: Floats
    subset: Mask
    picks: Ints
    tally: Any


def allocate(space: Space, sizes: int, depth: int) -> tuple[Node, Scratch]:
    """A stack of nodes, as a Node whose arrays have one more dimension."""
    width = int(space.starts[-1]) + 2  # one spare slot, and one for the intercept
    side, rows = simd.padded(width), len(space.data)
    stack = Node(
        simd.zeros(depth, rows, width),
        simd.zeros(depth, side, width),
        simd.zeros(depth, LINES, width),
        np.zeros((depth, BASIS + 1, width), np.int64),
        np.zeros((depth, sizes)),
        np.zeros(depth, INFO),
    )
    scratch = Scratch(
        simd.zeros(SQUARES, side, width),
        simd.zeros(rows, width),
        simd.zeros(2 * BATCH + 16, width),
        np.zeros(len(space.starts) - 1, bool),
        np.zeros(width + SQUARES, np.int64),
        np.zeros(1, TALLY),
    )
    return stack, scratch


@numba.njit(inline="always")  # so that the reference lives in the caller
def node_at(stack: Node, depth: int) -> Node:
    node = Node(
        stack.data[depth],
        stack.inverse[depth],
        stack.lines[depth],
        stack.index[depth],
        stack.bounds[depth],
        stack.info[depth],
    )
    return refer(node)


@small
def doubtful(space: Space, node: Node, column: int) -> float:
    """Up to this residual sum of squares, the column may yet depend on the included ones.

    Nearly dependent columns among those give it large coefficients, which magnify their own
    tolerances. Only `scoring.orthogonalise` can tell.
    """
    return max(1e10 * space.tolerance[column], 1e3 * node.info.fragility)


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
    copy(child.data, node.data, len(node.data), width, False)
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
        for r in range(len(data)):
            data[r, slot], data[r, last] = data[r, last], data[r, slot]
    else:
        for r in range(len(data)):
            data[r, slot] = data[r, last]
    for r in range(LINES):
        lines[r, slot] = lines[r, last]
    if node.info.loaded:
        for i in range(slot):
            inverse[slot, i] = simd.at(inverse, (last, i))
        for i in range(slot + 1, last):
            inverse[i, slot] = simd.at(inverse, (last, i))
        inverse[slot, slot] = inverse[last, last]
    index[COLUMN, slot], index[TERM, slot] = index[COLUMN, last], index[TERM, last]
    index[SLOT, index[COLUMN, slot]] = slot
