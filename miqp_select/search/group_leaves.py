"""Screening every way to add the last few terms, where some have several columns.

As in leaves.py, the Gram matrix is deflated, so a residual sum of squares from it is a lower bound
while its pivots are positive. It is first put in an order of *places*: the response, and then each
term's columns side by side, with the terms that rules call for last. Terms are picked from the last
down, so parents come before their children, and a pick that breaks a rule is dropped at once.

Once a column is picked, its exact copies can add nothing. They get a huge diagonal entry, which
holds their coefficients at 0.
"""

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.numerics.compiling import folded, kernel, small
from miqp_select.numerics.dense import add_row, set_row
from miqp_select.numerics.simd import (
    LANES,
    all_positive,
    at,
    first_lanes,
    lesser,
    load,
    spread,
    store,
)
from miqp_select.search.node import COLUMN, SLOT, STATE, Node, doubtful
from miqp_select.search.rules import Rules, obeys
from miqp_select.search.scratch import LEFT, ROW, SLOPE, Scratch
from miqp_select.search.space import FREE
from miqp_select.search.tree import Tree, mark_subset, offer, size_of

_HELD_AT_ZERO = 1e30
_MOST_OFFERS = 24  # past this, branching is quicker, unless only two terms are left to add
# Rows of Scratch.order. By turn, which is a term's position in the order: its term and first place.
TERMS, FIRST = 0, 1
TURN = 2  # by term; -1 unless it is free
SLOTS, OWNER, COPY = 3, 4, 5  # by place: its slot, its turn, and the next lower place that is equal
SIZES = 6  # by level: the least size that the picks so far can have
# Rows of Scratch.lines, by place. The entries on the diagonal, with the response, and with the
# place before: first before the last two picks, and then before the last one.
SQUARE, ALONG, BESIDE = ROW, ROW + 1, ROW + 2
REST = SLOPE - ROW
PAIRED, NARROW = LEFT, LEFT + 1  # 1 in a term's second column; 1 unless the term has over two


@kernel
def screen_groups(tree: Tree, node: Node, terms: int) -> bool:
    """Offer each set that may beat its cutoff. `form_gram` must have been called."""
    scratch, order, picks = tree.scratch, tree.scratch.order, tree.scratch.picks
    turns, level, offers = arrange(tree, node), 0, 0
    mark_subset(scratch, node, picks, 0)
    picks[0], order[SIZES, 0] = turns, size_of(tree, node)
    most = _MOST_OFFERS if terms > 2 else turns * turns
    read_lines(scratch, scratch.minors[1], order[FIRST, turns])
    while level >= 0 and offers <= most:
        if picks[level] < (picks[level - 1] if level else turns):
            scratch.subset[order[TERMS, picks[level]]] = False
        turn = picks[level] = picks[level] - 1
        if turn < 0:
            level -= 1
            continue
        scratch.subset[order[TERMS, turn]] = True
        if not may_complete(tree.rules, scratch, turn):
            continue
        matrix, width = scratch.minors[level + 1], order[FIRST, turn]
        count, gained, rest = factor_term(tree, node, matrix, turn)
        size = order[SIZES, level + 1] = order[SIZES, level] + gained
        if size > node.info.high:
            continue
        if not rest >= highest_cutoff(tree, node, size, size + (count - gained)):
            offers += try_picks(tree, node, level + 1)
        if level + 1 == terms or size + tree.ranking.step > node.info.high:
            continue
        if level + 2 == terms:
            offers += screen_last(tree, node, level, count, rest)
        elif not rest > -np.inf:
            return False
        else:
            level += 1
            picks[level] = turn
            eliminate_term(scratch, matrix, scratch.minors[level + 1], turn, count)
            if level + 2 == terms:
                read_lines(scratch, scratch.minors[level + 1], width)
    return offers <= most


@folded
def arrange(tree: Tree, node: Node) -> int:
    """Fill in the order and minors[1]. Columns that depend on the included ones get no place."""
    scratch, space, order, turn, place = tree.scratch, tree.space, tree.scratch.order, 0, 1
    gram, lines, order[SLOTS, 0] = scratch.gram, scratch.lines, 0
    lines[PAIRED, 0], lines[NARROW, 0] = 0.0, 1.0
    for parents in (False, True):
        for term in range(len(scratch.subset)):
            if node.index[STATE, term] != FREE:
                order[TURN, term] = -1
            elif tree.rules.called_for[term] == parents:
                order[TERMS, turn], order[FIRST, turn], order[TURN, term] = term, place, turn
                for column in range(space.starts[term], space.starts[term + 1]):
                    slot = node.index[SLOT, column]
                    if gram[slot, slot] > 0:
                        order[SLOTS, place], order[OWNER, place] = slot, turn
                        lines[PAIRED, place] = place == order[FIRST, turn] + 1
                        lines[NARROW, place] = place < order[FIRST, turn] + 2
                        place += 1
                turn += 1
    order[FIRST, turn] = place
    for i in range(place):
        slot, order[COPY, i] = order[SLOTS, i], 0
        for j in range(i + 1):
            other = at(order, (SLOTS, j))
            scratch.minors[1, i, j] = at(gram, (max(slot, other), min(slot, other)))
        for j in range(i if len(space.originals) else 0):
            other = at(node.index, (COLUMN, at(order, (SLOTS, j))))
            if at(space.originals, (other,)) == space.originals[node.index[COLUMN, slot]]:
                order[COPY, i] = j
    scratch.tally[0].work += 3 * place * place
    return turn


@small
def may_complete(rules: Rules, scratch: Scratch, turn: int) -> bool:
    """False if the pick breaks a clause that no later pick can mend."""
    term = scratch.order[TERMS, turn]
    for i in range(rules.watch_starts[2 * term], rules.watch_starts[2 * term + 1]):
        clause, holds = rules.watched[i], False
        for place in range(rules.starts[clause], rules.starts[clause + 1]):
            other, wanted = abs(rules.literals[place]) - 1, rules.literals[place] > 0
            holds |= scratch.subset[other] == wanted
            holds |= wanted and 0 <= scratch.order[TURN, other] < turn
        if not holds:
            return False
    return True


@kernel
def factor_term(tree: Tree, node: Node, matrix: Floats, turn: int) -> tuple[int, int, float]:
    """Put in scratch.block the rows of a Cholesky factor, for the term's columns. Returns their
    number, the least that the term adds to the size, and the RSS: -inf if a pivot fails."""
    order, block, count, sure = tree.scratch.order, tree.scratch.block, 0, 0
    rest = matrix[0, 0]
    for place in range(order[FIRST, turn + 1] - 1, order[FIRST, turn] - 1, -1):
        if matrix[place, place] < _HELD_AT_ZERO / 2:
            set_row(block, count, matrix, place, 1.0, place + 1)
            for a in range(count):
                add_row(block, count, block, a, -block[a, place], place + 1)
            pivot = block[count, place]
            sure += pivot > doubtful(tree.space, node, node.index[COLUMN, order[SLOTS, place]])
            set_row(block, count, block, count, 1 / np.sqrt(pivot), place + 1)
            rest = rest - block[count, 0] ** 2 if pivot > 0 else -np.inf
            count += 1
    tree.scratch.tally[0].work += 60 + count * (count + 1) * order[FIRST, turn] / 8
    if tree.ranking.counts_terms:
        return count, 1, rest
    return count, sure, rest if sure == count else -np.inf


@kernel
def highest_cutoff(tree: Tree, node: Node, least: int, most: int) -> float:
    """Among those sizes that are open. Under a number of terms, the size is the least."""
    limit, cutoff = -np.inf, tree.pool.cutoff
    for size in range(least, min(least if tree.ranking.counts_terms else most, node.info.high) + 1):
        if size >= node.info.low and node.bounds[size] < cutoff[size]:
            limit = max(limit, cutoff[size])
    return limit


@small
def eliminate_term(scratch: Scratch, source: Floats, target: Floats, turn: int, count: int) -> None:
    block, order, width = scratch.block, scratch.order, scratch.order[FIRST, turn]
    for i in range(width):
        for j in range(0, i + 1, LANES):
            entries = load(source, (i, j))
            for a in range(count):
                entries -= at(block, (a, i)) * load(block, (a, j))
            store(target, (i, j), entries)
    for place in range(width, order[FIRST, turn + 1]):
        copy = order[COPY, place]
        while copy:
            target[copy, copy], copy = _HELD_AT_ZERO, order[COPY, copy]
    scratch.tally[0].work += width * (width / 8 + 8) * (1 + count) / 2


@kernel
def read_lines(scratch: Scratch, matrix: Floats, width: int) -> None:
    lines = scratch.lines
    lines[SQUARE, 0], lines[ALONG, 0], lines[BESIDE, 0] = _HELD_AT_ZERO, 0.0, 0.0
    for i in range(1, width):
        lines[SQUARE, i], lines[ALONG, i] = at(matrix, (i, i)), at(matrix, (i, 0))
        lines[BESIDE, i] = at(matrix, (i, i - 1))


@folded
def screen_last(tree: Tree, node: Node, level: int, count: int, rest: float) -> int:
    """Try every last pick, after the term in scratch.block. Returns how many were offered.

    Each lane tests a column with, if it is a term's second, the one before it.
    """
    scratch, order, lines, block = (
        tree.scratch,
        tree.scratch.order,
        tree.scratch.lines,
        tree.scratch.block,
    )
    turn, size, offers, tried = scratch.picks[level], order[SIZES, level + 1], 0, -1
    width, least = order[FIRST, turn], size + tree.ranking.step
    room = rest - highest_cutoff(tree, node, least, node.info.high)
    lines[SQUARE + REST, 0], lines[ALONG + REST, 0] = _HELD_AT_ZERO, 0.0
    for h in range(1, width, LANES):
        square, along = load(lines, (SQUARE, h)), load(lines, (ALONG, h))
        beside = load(lines, (BESIDE, h))
        for a in range(count):
            row = load(block, (a, h))
            square, along = square - row * row, along - row * at(block, (a, 0))
            beside -= row * load(block, (a, h - 1))
        store(lines, (SQUARE + REST, h), square)
        store(lines, (ALONG + REST, h), along)
        store(lines, (BESIDE + REST, h), beside * load(lines, (PAIRED, h)))
    for place in range(width, order[FIRST, turn + 1]):
        copy = order[COPY, place]
        while copy:
            lines[SQUARE + REST, copy], copy = _HELD_AT_ZERO, order[COPY, copy]
    for h in range(1, width, LANES):
        d, c, e = (
            load(lines, (SQUARE + REST, h)),
            load(lines, (ALONG + REST, h)),
            load(lines, (BESIDE + REST, h)),
        )
        paired = load(lines, (PAIRED, h))
        d_before = paired * load(lines, (SQUARE + REST, h - 1)) + (1.0 - paired)
        c_before = paired * load(lines, (ALONG + REST, h - 1))
        determinant = d * d_before - e * e
        gain = c * (c * d_before - 2.0 * e * c_before) + c_before * c_before * d
        passes = lesser(lesser(d, determinant), room * determinant - gain) * load(
            lines, (NARROW, h)
        )
        if all_positive(
            first_lanes(passes, width - h) + (1.0 - first_lanes(spread(1.0), width - h))
        ):
            continue
        store(lines, (NARROW + 1, 0), passes)
        for place in range(h, min(h + LANES, width)):
            if not lines[NARROW + 1, place - h] > 0 and order[OWNER, place] != tried:
                tried = order[OWNER, place]
                offers += try_last(tree, node, level, tried, count, rest)
    # A term with no place adds nothing, but a rule may call for it.
    for last in range(turn if not room > 0 else 0):
        if order[FIRST, last] == order[FIRST, last + 1]:
            offers += try_last(tree, node, level, last, count, rest)
    scratch.tally[0].work += width * (1.5 + count / 2)
    return offers


@kernel
def try_last(tree: Tree, node: Node, level: int, turn: int, count: int, rest: float) -> int:
    """By a Cholesky factor of the term's own block, with the response as row 0."""
    scratch, order, block = tree.scratch, tree.scratch.order, tree.scratch.block
    matrix, own, first = scratch.minors[level + 1], scratch.gram, order[FIRST, turn] - 1
    width, size, most = (
        order[FIRST, turn + 1] - first,
        order[SIZES, level + 1],
        order[SIZES, level + 1],
    )
    scratch.tally[0].work += 60 + width * width * (width / 3 + count + 3)
    for a in range(1, width):
        for b in range(a + 1):
            place = first + b if b else 0
            entry = at(matrix, (first + a, place))
            for r in range(count):
                entry -= at(block, (r, first + a)) * at(block, (r, place))
            own[a, b] = entry
    for a in range(width - 1, 0, -1):
        if scratch.lines[SQUARE + REST, first + a] > _HELD_AT_ZERO / 2:
            continue
        pivot, column = own[a, a], node.index[COLUMN, order[SLOTS, first + a]]
        size, most = size + (pivot > doubtful(tree.space, node, column)), most + 1
        rest = rest - own[a, 0] ** 2 / pivot if pivot > 0 else -np.inf
        for b in range(1, a):
            for c in range(b + 1):
                own[b, c] -= own[a, b] * own[a, c] / pivot
    if tree.ranking.counts_terms:
        size = order[SIZES, level + 1] + 1
    elif not rest > -np.inf:  # the pivots say nothing of the rank
        size, most = order[SIZES, level + 1], node.info.high
    if rest >= highest_cutoff(tree, node, size, most):
        return 0
    scratch.picks[level + 1], scratch.subset[order[TERMS, turn]] = turn, True
    offers = try_picks(tree, node, level + 2)
    scratch.subset[order[TERMS, turn]] = False
    return offers


@kernel
def try_picks(tree: Tree, node: Node, count: int) -> int:
    """Offer scratch.subset, which has that many picks, if it obeys the rules."""
    scratch, slots = tree.scratch, tree.scratch.suspects[0]
    scratch.tally[0].work += 100 + 3 * len(scratch.subset)
    if not obeys(tree.rules, scratch.subset, tree.bench.paid):
        return 0
    for i in range(count):
        term = scratch.order[TERMS, scratch.picks[i]]
        slots[i] = node.index[SLOT, tree.space.starts[term]]
    offer(tree, node, slots, count)
    return 1
