"""Which term to branch on."""

import math

from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.dense import clear_row, column_norms
from miqp_select.kernels.node import DIAGONAL, SCALE, STATE, TERM, TILT, Node, flush
from miqp_select.kernels.relaxation import OUT_COST, SPARE
from miqp_select.kernels.rules import free_parent
from miqp_select.kernels.simd import LANES, at, first_lanes, load, spread, store, total
from miqp_select.kernels.space import FREE
from miqp_select.kernels.tree import Tree

NORM, MERIT, OVER, ACROSS = range(SPARE, SPARE + 4)  # rows of Scratch.lines


@kernel
def choose_term(tree: Tree, node: Node) -> int:
    info, spare, lines = node.info, tree.scratch.lines, node.lines
    if not info.loaded and info.trouble >= 0 and node.index[STATE, info.trouble] == FREE:
        return info.trouble
    column_norms(spare, NORM, node.data, tree.space.fit_rows, info.width)
    if info.loaded and not info.loose:
        rate_by_bound(tree, node)
    else:
        rate_by_fit(tree, node)
    best, top = 1, -1.0
    for j in range(1, info.width):
        if at(spare, (MERIT, j)) > top and (not info.loose or lines[SCALE, j] == 0):
            best, top = j, spare[MERIT, j]
    tree.scratch.tally[0].work += info.width * (info.width + tree.space.fit_rows) / 8
    # Leaving a parent out takes all its children with it.
    space, term = tree.space, node.index[TERM, best]
    parent = free_parent(space.rule_starts, space.literals, node.index[STATE], term)
    return term if parent < 0 else parent


@small
def rate_by_bound(tree: Tree, node: Node) -> None:
    """The out-cost, weighted by how tangled the column is with the others.

    Near-dependencies are what keep the tilt small, so deciding a column that takes part in many
    tightens the bound for all the rest. Two measures of that are its variance inflation, and the
    sum of its squared correlations in V.
    """
    spare, lines, inverse, width = tree.scratch.lines, node.lines, node.inverse, node.info.width
    flush(node)
    clear_row(spare, MERIT, width)
    for j in range(0, width, LANES):
        store(spare, (OVER, j), 1.0 / load(lines, (DIAGONAL, j)))
    spare[OVER, 0] = 0.0
    for i in range(width - 1, 0, -1):
        own = spread(0.0)
        for j in range(0, i, LANES):
            entry = load(inverse, (i, j))
            squared = first_lanes(entry * entry * load(spare, (OVER, j)), i - j) * spare[OVER, i]
            store(spare, (MERIT, j), load(spare, (MERIT, j)) + squared)
            own += squared
        spare[ACROSS, i] = total(own)
    for j in range(1, width):
        diagonal, crowding = lines[DIAGONAL, j], 1 + spare[MERIT, j] + spare[ACROSS, j]
        untilted = math.sqrt(1 + diagonal * lines[TILT, j] ** 2)
        spare[MERIT, j] = spare[OUT_COST, j] * diagonal * spare[NORM, j] * crowding / untilted


@small
def rate_by_fit(tree: Tree, node: Node) -> None:
    """With no bound to go by: how much the column explains on its own."""
    spare, data = tree.scratch.lines, node.data
    for j in range(0, node.info.width, LANES):
        along = spread(0.0)
        for r in range(tree.space.fit_rows):
            along += at(data, (r, 0)) * load(data, (r, j))
        store(spare, (MERIT, j), along * along / (load(spare, (NORM, j)) + 1e-300))
