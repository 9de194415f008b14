"""Screening every way to add the last few columns.

A set of columns fails to beat a cutoff exactly when the Gram matrix of those columns and the
response, with the cutoff taken off the response's entry, is positive definite. The response is
eliminated first, so the screen asks only whether small principal minors are positive. The matrix
is deflated by more than its rounding errors, so a set that passes truly fails to beat the cutoff;
any other set is a *suspect*, to be fitted properly.
"""

from typing import Any

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.dense import clear_row, multiply, rounding, set_row
from miqp_select.kernels.group_leaves import screen_groups
from miqp_select.kernels.node import COLUMN, SQUARES, Node, Scratch
from miqp_select.kernels.relaxation import SPARE
from miqp_select.kernels.simd import (
    LANES,
    all_positive,
    at,
    first_lanes,
    lesser,
    load,
    spread,
    store,
)
from miqp_select.kernels.tree import Tree, offer, size_of
from miqp_select.kernels.validation_bound import form_grams
from miqp_select.kernels.validation_leaves import screen_on_validation

MAX_LEAF_TERMS = SQUARES
_MOST_WORK = 3e8  # at one go, so that a stop is prompt
_MOST_SUSPECTS = 12  # past this, branching is quicker than fitting them all
# Rows of Scratch.lines, four of each. Row r, at the start, is the diagonal of Scratch.squares[r].
SLOPE, ROW, LEFT = range(SPARE, SPARE + 12, 4)
# Added to a test, row j lets through the lanes from j on, which are not pairs below the diagonal.
_WAIVERS = np.triu(np.full((LANES + 1, LANES), 1e300))


@small
def leaf_terms(tree: Tree, node: Node) -> int:
    """The most terms that a subset under the node can add."""
    room = min(tree.ranking.max_terms - node.info.terms, node.info.free)
    return min(room, node.info.high - size_of(tree, node)) if tree.ranking.step else room


@small
def can_screen(validation: bool | None, node: Node, terms: int, work: float) -> bool:
    grouped = node.info.free < node.info.width - 1
    if validation is not None:
        return terms <= 2 and not grouped
    return terms <= 2 if grouped else terms <= 3 or (terms <= MAX_LEAF_TERMS and work < _MOST_WORK)


@small
def screening_work(tree: Tree, node: Node, terms: int) -> float:
    """The rough cost of screening every subset under the node."""
    free, columns = node.info.free, node.info.width - 1
    if terms == 1:
        return tree.leaf_cost
    if free == columns:
        return tree.leaf_cost * leaf_work(free, terms)
    pair = 2 * columns / free
    return tree.leaf_cost * subsets(free, terms) * (60 + pair * pair * (pair + 8))


@kernel
def screen_leaves(tree: Tree, validation: bool | None, node: Node) -> bool:
    """Offer every subset under the node that may beat its cutoff. False if there are too many."""
    info, cutoff, size = node.info, tree.pool.cutoff, size_of(tree, node)
    if validation is None:
        form_gram(tree.space.tolerance, node, tree.scratch)
        if info.free < info.width - 1:
            screen_groups(tree, node, leaf_terms(tree, node))
            return True
    else:
        form_grams(tree.space, node, tree.scratch)
    for terms in range(1, leaf_terms(tree, node) + 1):
        # Where a term may add nothing to the size, these sets may have any size that is open.
        limit, least = -np.inf, size + terms * tree.ranking.step
        for total in range(max(least, info.low), min(size + terms, info.high) + 1):
            if node.bounds[total] < cutoff[total]:
                limit = max(limit, cutoff[total])
        if limit > -np.inf:
            if validation is None:
                count = screen(tree.scratch, info.width, terms, limit, tree.suspects)
            else:
                count = screen_on_validation(tree, node, terms, limit)
            if count < 0:
                return False
            for i in range(count):
                offer(tree, None, node, tree.suspects[i], terms)
    return True


@small
def leaf_work(columns: int, terms: int) -> float:
    """The rough cost of screening every set of `terms` columns."""
    share = terms / columns
    return subsets(columns, terms) * (0.2 + 2 * share + 30 * share * share)


@small
def subsets(free: int, terms: int) -> float:
    """How many there are of the most common size up to `terms`."""
    count = 1.0
    for i in range(min(terms, free // 2, 20)):
        count *= (free - i) / (i + 1)
    return count


@kernel
def form_gram(tolerance: Floats, node: Node, scratch: Scratch) -> None:
    gram, width = scratch.squares[0], node.info.width
    multiply(gram, node.data, node.data, 0, len(node.data), width, True)
    gram[0, 0] *= 1 - rounding(width)
    for j in range(1, width):
        gram[j, j] = gram[j, j] * (1 - rounding(width)) - tolerance[node.index[COLUMN, j]]
    scratch.tally[0].work += len(node.data) * width * (width + 8) / 24


@kernel
def screen(scratch: Scratch, width: int, terms: int, cutoff: float, suspects: Ints) -> int:
    """List, as slots, the sets of `terms` columns that may beat the cutoff. Returns their count.

    Returns -1 if there are too many. `form_gram` must have been called.
    """
    squares, lines, picks, gram = scratch.squares, scratch.lines, scratch.picks, scratch.squares[0]
    room, count = gram[0, 0] - cutoff, 0
    if terms == 1:
        for j in range(1, width):
            if not (room > 0 and gram[j, j] * room > gram[j, 0] ** 2):
                suspects[count, 0] = j
                count += 1
        return count
    if not room > 0:
        return -1
    for j in range(width):
        lines[ROW, j], lines[0, j] = gram[j, 0], gram[j, j]
    eliminate(squares, lines, 1, room, width)
    lines[1, 0] = 1.0  # slot 0 is now a column that is orthogonal to all the others
    for j in range(width):
        squares[1, j, 0] = 0.0
    scratch.tally[0].work += leaf_work(width - 1, terms)
    if terms == 2:
        clear_row(lines, SLOPE, width)
        set_row(lines, LEFT, lines, 1, 1.0, width)
        return list_pairs(scratch, 1, 0, width, suspects, 0, 2)
    # picks[level] runs over the slots below picks[level - 1], until three picks are left.
    level, picks[0], picks[1] = 1, width, terms - 1
    while level:
        if level == terms - 2:
            count = screen_triples(scratch, level, picks[level - 1], suspects, count)
            picks[level] = width
        picks[level] += 1
        pick = picks[level]
        if pick >= picks[level - 1]:
            level -= 1
        elif count < 0 or not lines[level, pick] > 0:
            return -1
        else:
            set_row(lines, ROW, squares[level], pick, 1.0, pick)
            eliminate(squares, lines, level + 1, lines[level, pick], pick)
            level += 1
            picks[level] = terms - level
    return count


@small
def eliminate(squares: Floats, lines: Floats, level: int, pivot: float, width: int) -> None:
    """squares[level] = the level before it, less the outer product of ROW over `pivot`."""
    source, target = squares[level - 1], squares[level]
    set_row(lines, SLOPE, lines, ROW, 1 / pivot, width)
    for h in range(0, width, LANES):
        row = load(lines, (ROW, h))
        store(lines, (level, h), load(lines, (level - 1, h)) - load(lines, (SLOPE, h)) * row)
        for j in range(h, width):
            store(target, (j, h), load(source, (j, h)) - at(lines, (SLOPE, j)) * row)


@kernel
def screen_triples(scratch: Scratch, level: int, width: int, suspects: Ints, count: int) -> int:
    """Eliminate each slot in turn, four at a time, and test the pairs of slots below it."""
    matrix, lines = scratch.squares[level], scratch.lines
    for top in range(width - 1, 2, -4):
        for turn in range(4):
            pick = max(top - turn, 0)
            if not lines[level, pick] > 0:
                return -1
            over = 1 / lines[level, pick]
            for h in range(0, top, LANES):  # the lanes from `pick` on are made to pass
                row = first_lanes(load(matrix, (pick, h)), pick - h)
                left = first_lanes(load(lines, (level, h)) - over * row * row, pick - h)
                store(lines, (ROW + turn, h), row)
                store(lines, (SLOPE + turn, h), over * row)
                store(
                    lines, (LEFT + turn, h), left + (1e100 - first_lanes(spread(1e100), pick - h))
                )
        if not pairs_pass(matrix, lines, top):
            for turn in range(4):
                scratch.picks[level] = top - turn
                count = list_pairs(scratch, level, turn, top - turn, suspects, count, level + 2)
                if count < 0:
                    return -1
    return count


@small
def pairs_pass(matrix: Floats, lines: Floats, width: int) -> bool:
    """Whether, in each of four turns, the 2 x 2 minors of matrix - outer(SLOPE, ROW) are positive.

    LEFT is the diagonal. The pairs with slot 0 test the 1 x 1 minors.
    """
    even = odd = spread(1.0)
    for h in range(0, width - 1, LANES):
        rows, lefts = four_rows(lines, ROW, h), four_rows(lines, LEFT, h)
        for j in range(h + 1, width):
            entry, waiver = load(matrix, (j, h)), load(_WAIVERS, (min(j - h, LANES), 0))
            even = lesser(minor(lines, 0, j, entry, rows[0], lefts[0], waiver), even)
            odd = lesser(minor(lines, 1, j, entry, rows[1], lefts[1], waiver), odd)
            even = lesser(minor(lines, 2, j, entry, rows[2], lefts[2], waiver), even)
            odd = lesser(minor(lines, 3, j, entry, rows[3], lefts[3], waiver), odd)
    return all_positive(lesser(even, odd))


@small
def four_rows(lines: Floats, first: int, h: int) -> tuple[Any, Any, Any, Any]:
    a, b = load(lines, (first, h)), load(lines, (first + 1, h))
    return a, b, load(lines, (first + 2, h)), load(lines, (first + 3, h))


@small
def minor(lines: Floats, turn: int, j: int, entry: Any, row: Any, left: Any, waiver: Any) -> Any:
    across = entry - at(lines, (SLOPE + turn, j)) * row
    return at(lines, (LEFT + turn, j)) * left + waiver - across * across


@kernel
def list_pairs(
    scratch: Scratch, level: int, turn: int, width: int, suspects: Ints, count: int, terms: int
) -> int:
    matrix, lines = scratch.squares[level], scratch.lines
    for j in range(2, width):
        slope, left = lines[SLOPE + turn, j], lines[LEFT + turn, j]
        for h in range(1, j):
            across = at(matrix, (j, h)) - slope * at(lines, (ROW + turn, h))
            if not (left > 0 and left * at(lines, (LEFT + turn, h)) > across * across):
                if count == _MOST_SUSPECTS:
                    return -1
                suspects[count, 0], suspects[count, 1] = j, h
                for i in range(2, terms):
                    suspects[count, i] = scratch.picks[i - 1]
                count += 1
    return count
