"""The quadratic for the residual sum of squares, on data of any conditioning.

A column that nearly depends on the others would leave V with no correct digits. Such a column is
made *loose*: it is projected out as if it were included at no charge, which can only lower the
bound. The search branches on loose columns first, and each one left out tightens the bound again.
"""

import math

from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.dense import column_norms, copy, invert, multiply, project
from miqp_select.kernels.node import COLUMN, SCALE, SLOT, TERM, TILT, WEIGHT, Node, Scratch
from miqp_select.kernels.relaxation import PIVOTS, SPARE, load_easing
from miqp_select.kernels.space import Ranking, Space

MAX_INFLATION = 1e10  # of a column's variance by the others, before it is made loose
ROUNDING_NOISE = 1e-28  # a residual sum of squares that is no direction at all


@small
def worth_loading(node: Node, rows: int, screening_work: float) -> bool:
    width = node.info.width
    if width - 1 >= rows - node.info.rank and node.info.free == width - 1:
        return False  # the free columns fit the rows exactly
    return screening_work > width**2 * (rows + width) / 8 * (10 if node.info.loose else 2)


@kernel
def load_residual_bound(space: Space, ranking: Ranking, node: Node, scratch: Scratch) -> None:
    data, gram, lines, index = scratch.data, scratch.squares[0], node.lines, node.index
    rows, width = space.fit_rows, node.info.width
    copy(data, node.data, rows, width, False)
    column_norms(lines, SCALE, data, rows, width)
    for j in range(1, width):
        # So that a column is loose if there is any doubt that it adds to the rank.
        least = MAX_INFLATION * max(100 * space.tolerance[index[COLUMN, j]], 1e-13)
        if not ranking.counts_terms:
            least = max(least, 1e3 * MAX_INFLATION * node.info.fragility)
        lines[SCALE, j] = max(lines[SCALE, j], least)
    node.info.loose, found = 0, 1
    while found:
        multiply(gram, data, data, 0, rows, width, True)
        for j in range(1, width):
            gram[j, j] += lines[SCALE, j] == 0
        found = loosen(node, scratch, rows)
        node.info.loose += found
        scratch.tally[0].work += width * (width * (rows + width) / 16 + found * rows)
    for j in range(1, width):
        term, tight = index[TERM, j], 0
        for column in range(space.starts[term], space.starts[term + 1]):
            tight += lines[SCALE, index[SLOT, column]] > 0
        # A column that is not loose depends on no others, so it adds one to the rank.
        lines[WEIGHT, j] = 1.0 if ranking.counts_terms else math.sqrt(max(tight, ranking.step))
        lines[TILT, j] *= lines[SCALE, j] > 0
    load_easing(space.starts, gram, width, node, scratch)
    node.info.sweeps = max(node.info.sweeps, 2)


@kernel
def loosen(node: Node, scratch: Scratch, rows: int) -> int:
    """Project the nearly dependent columns out of scratch.data, zero them, and count them."""
    data, inverse, lines, width = scratch.data, node.inverse, node.lines, node.info.width
    copy(inverse, scratch.squares[0], width, width, True)
    for j in range(1, width):
        inverse[j, j] += 1e-2 / MAX_INFLATION * lines[SCALE, j]
    failed = invert(inverse, scratch.lines, width, scratch.lines[PIVOTS])
    found = 0
    for j in range(1, width):
        inflated = j == failed if failed else inverse[j, j] * lines[SCALE, j] > MAX_INFLATION
        if inflated and lines[SCALE, j] > 0:
            lines[SCALE, j] = -1.0
            found += 1
    for _ in range(found):  # largest first, so that exact dependencies leave only noise
        column_norms(scratch.lines, SPARE, data, rows, width)
        pivot, norm = 0, -1.0
        for j in range(1, width):
            if lines[SCALE, j] < 0 and scratch.lines[SPARE, j] > norm:
                pivot, norm = j, scratch.lines[SPARE, j]
        lines[SCALE, pivot] = 0.0
        for r in range(rows):
            data[r, width], data[r, pivot] = data[r, pivot], 0.0
        if norm > ROUNDING_NOISE:
            project(data, rows, rows, width, width, norm)
    return found
