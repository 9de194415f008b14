"""Which term to branch on."""

import math
from typing import Any

import numpy as np

from miqp_select.numerics.compiling import folded, kernel, small
from miqp_select.numerics.dense import clear_row, column_norms
from miqp_select.numerics.simd import LANES, at, first_lanes, load, spread, store, total
from miqp_select.search import seam
from miqp_select.search.node import DIAGONAL, SCALE, STATE, TERM, TILT, Node, flush, is_pressing
from miqp_select.search.rules import free_parent
from miqp_select.search.scratch import IMAGE, MERIT, NORM, OUT_COST, VECTOR
from miqp_select.search.space import FREE
from miqp_select.search.tree import Tree


@folded
def choose_term(tree: Tree, node: Node) -> int:
    info, merits = node.info, tree.scratch.lines
    if not info.loaded and info.trouble >= 0 and node.index[STATE, info.trouble] == FREE:
        return info.trouble
    seam.rate(tree.loss, tree, node)
    best, top = 1, -np.inf
    for j in range(1, info.width):
        if at(merits, (MERIT, j)) > top:
            best, top = j, merits[MERIT, j]
    # Leaving a parent out takes all its children with it.
    term = node.index[TERM, best]
    parent = free_parent(tree.rules, node.index[STATE], term)
    return term if parent < 0 else parent


@kernel
def is_blind(tree: Tree, node: Node) -> bool:
    for j in range(1, node.info.width if node.info.uncharged else 0):
        if node.lines[SCALE, j] == 0 and is_pressing(tree.space, node, node.index[TERM, j]):
            return True
    return False


@kernel
def rate_columns(loss: Any, tree: Tree, node: Node) -> None:
    """Terms that the bound is blind to go first, since each one left out tightens it."""
    info, spare, blind = node.info, tree.scratch.lines, is_blind(tree, node)
    column_norms(spare, NORM, node.data, tree.space.fit_rows, info.width)
    if info.loaded and not blind:
        rate_by_bound(tree, node)
    else:
        rate_by_fit(tree, node)
    for j in range(1, info.width if blind else 0):
        if node.lines[SCALE, j] != 0 or not is_pressing(tree.space, node, node.index[TERM, j]):
            spare[MERIT, j] = -1.0
    tree.scratch.tally[0].work += info.width * (info.width + tree.space.fit_rows) / 8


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
        store(spare, (VECTOR, j), 1.0 / load(lines, (DIAGONAL, j)))
    spare[VECTOR, 0] = 0.0
    for i in range(width - 1, 0, -1):
        own = spread(0.0)
        for j in range(0, i, LANES):
            entry = load(inverse, (i, j))
            squared = (
                first_lanes(entry * entry * load(spare, (VECTOR, j)), i - j) * spare[VECTOR, i]
            )
            store(spare, (MERIT, j), load(spare, (MERIT, j)) + squared)
            own += squared
        spare[IMAGE, i] = total(own)
    for j in range(1, width):
        diagonal, crowding = lines[DIAGONAL, j], 1 + spare[MERIT, j] + spare[IMAGE, j]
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
