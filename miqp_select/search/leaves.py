"""Screening every way to add the last few columns.

A set of columns fails to beat a cutoff exactly when the Gram matrix of those columns and the
response, with the cutoff taken off the response's entry, is positive definite. The response is
eliminated first, so the screen asks only whether small principal minors are positive. The matrix
is deflated by more than its rounding errors, so a set that passes truly fails to beat the cutoff;
any other set is a *suspect*, to be fitted properly.
"""

from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.numerics.compiling import folded, kernel, operation, small
from miqp_select.numerics.dense import clear_row, load_four, multiply, rounding, set_row
from miqp_select.numerics.simd import (
    LANES,
    all_positive,
    at,
    first_lanes,
    greater,
    greatest,
    lesser,
    load,
    spread,
    store,
)
from miqp_select.search.box import Box
from miqp_select.search.box_multipliers import shift_gram
from miqp_select.search.group_leaves import screen_groups
from miqp_select.search.node import COLUMN, TERM, Node
from miqp_select.search.rules import obeys
from miqp_select.search.scratch import DIAGONALS, LEFT, MAX_LEAF_TERMS, OVER, PEAK, ROW, SLOPE
from miqp_select.search.tree import Tree, mark_subset, offer, room_of, size_of

_MOST_WORK = 3e8  # at one go, so that a stop is prompt
MOST_SUSPECTS = 12  # past this, branching is quicker than fitting them all
# Added to a test, row j lets through the lanes from j on, which are not pairs below the diagonal.
_WAIVERS = np.triu(np.full((LANES + 1, LANES), 1e300))


@small
def leaf_terms(tree: Tree, node: Node) -> int:
    """The most terms that a subset under the node can add."""
    room = room_of(tree, node)
    return min(room, node.info.high - size_of(tree, node)) if tree.ranking.step else room


@kernel
def leaves_work(tree: Tree, node: Node) -> float:
    """The rough cost of screening every subset under the node."""
    free, columns, terms = node.info.free, node.info.width - 1, leaf_terms(tree, node)
    if terms == 1:
        return tree.leaf_cost
    if free == columns:
        return tree.leaf_cost * leaf_work(free, terms)
    starts, wide = tree.space.starts, 0.0  # terms of over two columns are tested one at a time
    for j in range(1, columns + 1):
        term = at(node.index, (TERM, j))
        width = starts[term + 1] - starts[term]
        wide += (60 / width + width * (width / 3 + 3 + columns / free)) * (width > 2)
    in_vectors = 5 * leaf_work(free, terms) * (columns / free) ** 2 + 3 * columns * columns
    return tree.leaf_cost * (in_vectors + subsets(free, terms) * wide / free)


@kernel
def gram_screening_work(loss: Any, tree: Tree, node: Node) -> float:
    """`seam.screening_work`, for `screen_gram`."""
    work, terms = leaves_work(tree, node), leaf_terms(tree, node)
    if len(tree.space.total) and not node.info.rank:  # the columns do not yet know of the total
        return np.inf
    least = 2 if node.info.free < node.info.width - 1 else 3
    return work if terms <= least or (terms <= MAX_LEAF_TERMS and work < _MOST_WORK) else np.inf


@kernel
def screen_gram(tree: Tree, node: Node, first: int, last: int) -> bool:
    """`seam.screen`, for a loss that no subset has below its residual sum of squares on those
    rows of node.data."""
    form_gram(tree, node, first, last)
    return screen_formed(tree, node)


@kernel
def screen_formed(tree: Tree, node: Node) -> bool:
    """`seam.screen`, by scratch.gram as `form_gram` leaves it, or any like it below the loss."""
    if node.info.free < node.info.width - 1:
        return screen_groups(tree, node, leaf_terms(tree, node))
    for terms in range(1, leaf_terms(tree, node) + 1):
        cutoff = cutoff_for(tree, node, terms)
        count = list_suspects(tree, node, terms, cutoff) if cutoff > -np.inf else 0
        if count < 0:
            count = list_despite_signs(tree.box, tree, node, terms, cutoff)
        if not offer_suspects(tree, node, count, terms):
            return False
    return True


@operation
def list_despite_signs(box: Box | None, tree: Tree, node: Node, terms: int, cutoff: float) -> int:
    """`list_suspects`, for where that lists too many: see signed_leaves.py."""
    return -1


@kernel
def cutoff_for(tree: Tree, node: Node, terms: int) -> float:
    """What a subset that adds that many single columns must beat; -inf if none is wanted."""
    info, cutoff, size, limit = node.info, tree.pool.cutoff, size_of(tree, node), -np.inf
    # Where a term may add nothing to the size, these sets may have any size that is open.
    for total in range(max(size + terms * tree.ranking.step, info.low), size + terms + 1):
        if total <= info.high and node.bounds[total] < cutoff[total]:
            limit = max(limit, cutoff[total])
    return limit


@folded
def offer_suspects(tree: Tree, node: Node, count: int, terms: int) -> bool:
    for i in range(count):
        offer(tree, node, tree.scratch.suspects[i], terms)
    return count >= 0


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


@small
def form_gram(tree: Tree, node: Node, first: int, last: int) -> None:
    gram, width, tolerance = tree.scratch.gram, node.info.width, tree.space.tolerance
    multiply(gram, node.data, node.data, first, last, width, True)
    gram[0, 0] *= 1 - rounding(width)
    for j in range(1, width):
        gram[j, j] = gram[j, j] * (1 - rounding(width)) - tolerance[node.index[COLUMN, j]]
    shift_gram(tree.box, tree, node)
    tree.scratch.tally[0].work += (last - first) * width * (width + 8) / 24


@kernel
def list_suspects(tree: Tree, node: Node, terms: int, cutoff: float) -> int:
    """List, as slots, the sets of `terms` columns that may beat the cutoff. Returns their count.

    Returns -1 if there are too many. `form_gram` must have been called.
    """
    scratch, width = tree.scratch, node.info.width
    squares, picks, gram = scratch.minors, scratch.picks, scratch.gram
    lines, diagonals = scratch.lines, scratch.lines[DIAGONALS:]
    room, count = gram[0, 0] - cutoff, 0
    mark_subset(scratch, node, picks, 0)
    if terms == 1:
        for j in range(1, width):
            if not (room > 0 and gram[j, j] * room > gram[j, 0] ** 2):
                scratch.suspects[count, 0] = j
                count += is_allowed(tree, node, count, 1)
        return count
    if not room > 0:
        return -1
    for j in range(width):
        lines[ROW, j], diagonals[0, j] = gram[j, 0], gram[j, j]
    eliminate(squares, lines, 1, room, width)
    diagonals[1, 0] = 1.0  # slot 0 is now a column that is orthogonal to all the others
    for j in range(width):
        squares[1, j, 0] = 0.0
    if terms == 2:
        clear_row(lines, SLOPE, width)
        set_row(lines, LEFT, diagonals, 1, 1.0, width)
        return list_pairs(tree, node, 1, 0, width, 0, 2)
    # picks[level] runs over the slots below picks[level - 1], until three picks are left.
    patience = scratch.tally[0].work + 2 * _MOST_WORK  # for suspects that the constraints rule out
    level, picks[0], picks[1] = 1, width, terms - 1
    while level:
        if level == terms - 2:
            count = screen_triples(tree, node, level, picks[level - 1], count)
            if count < 0 or scratch.tally[0].work > patience:
                return -1
            picks[level] = width
        picks[level] += 1
        pick = picks[level]
        if pick >= picks[level - 1]:
            level -= 1
        elif not diagonals[level, pick] > 0:
            return -1
        else:
            set_row(lines, ROW, squares[level], pick, 1.0, pick)
            eliminate(squares, lines, level + 1, diagonals[level, pick], pick)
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
        left = load(lines, (DIAGONALS + level - 1, h)) - load(lines, (SLOPE, h)) * row
        store(lines, (DIAGONALS + level, h), left)
        for j in range(h, width):
            store(target, (j, h), load(source, (j, h)) - at(lines, (SLOPE, j)) * row)


@kernel
def screen_triples(tree: Tree, node: Node, level: int, width: int, count: int) -> int:
    """Eliminate each slot in turn, four at a time, and test the pairs of slots below it."""
    scratch, own = tree.scratch, DIAGONALS + level
    matrix, lines = scratch.minors[level], scratch.lines
    for j in range(width):
        if not at(lines, (own, j)) > 0:
            return -1
    measure_tiles(scratch.block, matrix, lines, own, width)
    tiles = 0
    for top in range(width - 1, 2, -4):
        for h in range(0, top, LANES):
            peak = spread(0.0)
            for turn in range(4):  # the lanes from `pick` on are made to pass
                pick = max(top - turn, 0)
                row = first_lanes(load(matrix, (pick, h)), pick - h)
                slope = at(lines, (OVER, pick)) * row
                left = first_lanes(load(lines, (own, h)) - slope * row, pick - h)
                store(lines, (ROW + turn, h), row)
                store(lines, (SLOPE + turn, h), slope)
                store(
                    lines, (LEFT + turn, h), left + (1e100 - first_lanes(spread(1e100), pick - h))
                )
                peak = greater(slope * row, peak)
            peak = first_lanes(peak * load(lines, (OVER, h)), top - h)
            store(lines, (PEAK, h), peak)
        tested = check_pairs(scratch.block, matrix, lines, top)
        tiles += abs(tested)
        for turn in range(4 if tested < 0 else 0):
            scratch.picks[level] = top - turn
            count = list_pairs(tree, node, level, turn, top - turn, count, level + 2)
            if count < 0:
                return -1
    scratch.tally[0].work += 100 * tiles + width * (width * (width / 200 + 1.5) + 10)
    return count


@small
def measure_tiles(tiles: Floats, matrix: Floats, lines: Floats, own: int, width: int) -> None:
    """tiles[i, h] = the greatest squared correlation of slot h with a later one of slots 8i to
    8i + 7. lines[OVER] = 1 / the diagonal."""
    for h in range(0, width, LANES):
        store(lines, (OVER, h), 1.0 / load(lines, (own, h)))
    for first in range(0, width, LANES):
        for h in range(0, first + 1, LANES):
            peak = spread(0.0)
            for j in range(first, min(first + LANES, width)):
                entry = first_lanes(load(matrix, (j, h)), j - h)
                peak = greater(at(lines, (OVER, j)) * entry * entry, peak)
            peak = first_lanes(peak * load(lines, (OVER, h)), width - h)
            store(tiles, (first // LANES, h), peak)


@small
def check_pairs(tiles: Floats, matrix: Floats, lines: Floats, width: int) -> int:
    """Whether, in each of four turns, the 2 x 2 minors of matrix - outer(SLOPE, ROW) are positive.
    Returns how many tiles of 8 x 8 pairs it had to test, or minus that if one failed.

    LEFT is the diagonal. The pairs with slot 0 test the 1 x 1 minors. Most tiles need no test:
    three slots whose squared correlations are at most a, b and c have a determinant of at least
    1 - a - b - c - 2√(abc).
    """
    even = odd = spread(1.0)
    tested = 0
    for first in range(0, width, LANES):
        a = greatest(load(lines, (PEAK, first)))
        for h in range(0, first + 1, LANES):
            b, c = load(lines, (PEAK, h)), load(tiles, (first // LANES, h))
            rest = (1 - 1e-6 - a) - b - c
            if all_positive(lesser(rest * rest - (4 * a) * b * c, rest)):
                continue
            tested += 1
            rows, lefts = load_four(lines, ROW, h), load_four(lines, LEFT, h)
            for j in range(first, min(first + LANES, width)):
                entry, waiver = load(matrix, (j, h)), load(_WAIVERS, (min(j - h, LANES), 0))
                even = lesser(minor(lines, 0, j, entry, rows[0], lefts[0], waiver), even)
                odd = lesser(minor(lines, 1, j, entry, rows[1], lefts[1], waiver), odd)
                even = lesser(minor(lines, 2, j, entry, rows[2], lefts[2], waiver), even)
                odd = lesser(minor(lines, 3, j, entry, rows[3], lefts[3], waiver), odd)
    return tested if all_positive(lesser(even, odd)) else -tested


@small
def minor(lines: Floats, turn: int, j: int, entry: Any, row: Any, left: Any, waiver: Any) -> Any:
    across = entry - at(lines, (SLOPE + turn, j)) * row
    return at(lines, (LEFT + turn, j)) * left + waiver - across * across


@kernel
def list_pairs(
    tree: Tree, node: Node, level: int, turn: int, width: int, count: int, terms: int
) -> int:
    scratch = tree.scratch
    matrix, lines, suspects = scratch.minors[level], scratch.lines, scratch.suspects
    scratch.tally[0].work += width * (width / 8 + 4)
    for j in range(2, width):
        slope, left = lines[SLOPE + turn, j], lines[LEFT + turn, j]
        for first in range(0, j, LANES):
            entry, waiver = load(matrix, (j, first)), load(_WAIVERS, (min(j - first, LANES), 0))
            row, lefts = load(lines, (ROW + turn, first)), load(lines, (LEFT + turn, first))
            if left > 0 and all_positive(minor(lines, turn, j, entry, row, lefts, waiver)):
                continue
            for h in range(max(first, 1), min(first + LANES, j)):
                across = at(matrix, (j, h)) - slope * at(lines, (ROW + turn, h))
                if not (left > 0 and left * at(lines, (LEFT + turn, h)) > across * across):
                    suspects[count, 0], suspects[count, 1] = j, h
                    for i in range(2, terms):
                        suspects[count, i] = scratch.picks[i - 1]
                    count += is_allowed(tree, node, count, terms)
                    if count > MOST_SUSPECTS:
                        return -1
    return count


@kernel
def is_allowed(tree: Tree, node: Node, suspect: int, terms: int) -> bool:
    """False if the constraints surely rule a suspect out. scratch.subset has the included terms."""
    subset, slots = tree.scratch.subset, tree.scratch.suspects[suspect]
    for i in range(terms):
        subset[node.index[TERM, slots[i]]] = True
    allowed = obeys(tree.rules, subset, tree.bench.paid)
    for i in range(terms):
        subset[node.index[TERM, slots[i]]] = False
    tree.scratch.tally[0].work += 100 + 3 * len(subset)
    return allowed
