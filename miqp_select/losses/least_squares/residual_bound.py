"""The quadratic for the residual sum of squares, on data of any conditioning.

A column that nearly depends on the others would leave V with no correct digits. Such a column is
left *uncharged*: it is projected out as if it were included for nothing, which can only lower the
bound. The search branches on those first, and each one left out tightens the bound again.
"""

import math

from miqp_select.arrays import Floats
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import column_norms, copy, invert, multiply, project
from miqp_select.search.leaves import leaves_work
from miqp_select.search.node import COLUMN, NO_DIRECTION, SCALE, SLOT, TERM, TILT, WEIGHT, Node
from miqp_select.search.scratch import NORM, Scratch
from miqp_select.search.tilting import load_tilted
from miqp_select.search.tree import Tree

MAX_INFLATION = 1e10  # of a column's variance by the others, before it is left uncharged


@small
def worth_loading(tree: Tree, node: Node, rows: int) -> bool:
    """`rows` is how many directions are left for the free columns."""
    info, width = node.info, node.info.width
    if width - 1 >= rows and info.free == width - 1:
        return False  # the free columns fit the rows exactly
    loading_work = width**2 * (rows + info.rank + width) / 8 * (10 if info.uncharged else 2)
    return leaves_work(tree, node) > loading_work


@kernel
def load_residual_bound(tree: Tree, node: Node, first: int, last: int, data: Floats) -> None:
    """From those rows of node.data. `data` is room for a copy of them."""
    copy(data, node.data[first:], last - first, node.info.width, False)
    load_rows(tree, node, data, last - first, 1.0)


@kernel
def load_rows(tree: Tree, node: Node, data: Floats, rows: int, unit: float) -> None:
    """From rows by slot, which it spoils. No sum of their squares is above `unit` times the
    same sum in node.data."""
    space, ranking, scratch = tree.space, tree.ranking, tree.scratch
    gram, lines, index, width = scratch.gram, node.lines, node.index, node.info.width
    column_norms(lines, SCALE, data, rows, width)
    for j in range(1, width):
        # So that a column is uncharged if there is any doubt that it adds to the rank.
        least = MAX_INFLATION * max(100 * space.tolerance[index[COLUMN, j]], 1e-13)
        if not ranking.counts_terms:
            least = max(least, 1e3 * MAX_INFLATION * node.info.fragility)
        lines[SCALE, j] = max(lines[SCALE, j], least * unit)
    node.info.uncharged, found = 0, 1
    while found:
        multiply(gram, data, data, 0, rows, width, True)
        for j in range(1, width):
            gram[j, j] += lines[SCALE, j] == 0
        found = uncharge(node, scratch, data, rows, NO_DIRECTION * unit)
        node.info.uncharged += found
        scratch.tally[0].work += width * (width * (rows + width) / 16 + found * rows)
    for j in range(1, width):
        term, tight = index[TERM, j], 0
        for column in range(space.starts[term], space.starts[term + 1]):
            tight += lines[SCALE, index[SLOT, column]] > 0
        # A column that is charged depends on no others, so it adds one to the rank.
        lines[WEIGHT, j] = 1.0 if ranking.counts_terms else math.sqrt(max(tight, ranking.step))
        lines[TILT, j] *= lines[SCALE, j] > 0
    load_tilted(tree, node, gram, width)
    node.info.sweeps = max(node.info.sweeps, 2)


@kernel
def uncharge(node: Node, scratch: Scratch, data: Floats, rows: int, noise: float) -> int:
    """Project the nearly dependent columns out of `data`, zero them, and count them."""
    inverse, lines, width = node.inverse, node.lines, node.info.width
    copy(inverse, scratch.gram, width, width, True)
    for j in range(1, width):
        inverse[j, j] += 1e-2 / MAX_INFLATION * lines[SCALE, j]
    failed = invert(inverse, scratch.pending, width, scratch.pivots)
    found = 0
    for j in range(1, width):
        inflated = j == failed if failed else inverse[j, j] * lines[SCALE, j] > MAX_INFLATION
        if inflated and lines[SCALE, j] > 0:
            lines[SCALE, j] = -1.0
            found += 1
    for _ in range(found):  # largest first, so that exact dependencies leave only noise
        column_norms(scratch.lines, NORM, data, rows, width)
        pivot, norm = 0, -1.0
        for j in range(1, width):
            if lines[SCALE, j] < 0 and scratch.lines[NORM, j] > norm:
                pivot, norm = j, scratch.lines[NORM, j]
        lines[SCALE, pivot] = 0.0
        for r in range(rows):
            data[r, width], data[r, pivot] = data[r, pivot], 0.0
        if norm > noise:
            project(data, rows, rows, width, width, norm)
    return found
