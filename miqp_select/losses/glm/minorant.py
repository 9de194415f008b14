"""The bound: a weighted least-squares problem that lies below the deviance of every winner.

A subset that can still win keeps each row's linear predictor inside an interval, and there a
parabola lies below the row's deviance (rows.py). Their sum is the *minorant*. It holds throughout
the node's subtree, so the search tilts it and branches on it as it does for least squares, with no
pass over the rows. Now and then it is *refreshed*:

1. Every winner lies in a level set of the tilted minorant. That ellipsoid shortens the intervals.
2. A Newton step moves the parabolas' centres to the minimum of the tilted deviance.
3. The shorter intervals give steeper parabolas, and so a higher bound.

The first intervals are *guessed*, about a fit of all the node's columns, and grown until the level
set of their own minorant is strictly inside them. The deviance's level set is convex and has a
point inside, so it cannot reach their edge. A row that the columns separate has no interval, and
is left out.
"""

import math
from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.losses.glm.limits import add_limits, tune_limits
from miqp_select.losses.glm.newton import MULTIPLIER, Likelihood, minimise
from miqp_select.losses.glm.rows import (
    CENTRE,
    CHANGE,
    FAR,
    HIGH,
    LINEAR,
    LOW,
    NEAR,
    OFFSET,
    START,
    set_parabolas,
)
from miqp_select.losses.glm.triangle import (
    NORM,
    ROOT,
    TARGET,
    cholesky,
    combine,
    factor,
    predict_rows,
    solve,
)
from miqp_select.losses.least_squares.residual_bound import load_rows
from miqp_select.numerics.compiling import folded, kernel, small
from miqp_select.numerics.dense import clear_row, multiply, set_row
from miqp_select.numerics.simd import (
    LANES,
    all_positive,
    greater,
    lesser,
    load,
    root,
    spread,
    store,
)
from miqp_select.numerics.simd import where_positive as where
from miqp_select.search.leaves import leaf_terms, subsets
from miqp_select.search.node import COLUMN, FIT, SLOT, STATE, TERM, TILT, WEIGHT, Node
from miqp_select.search.pool import NO_CUTOFF
from miqp_select.search.sizes import target
from miqp_select.search.space import IN
from miqp_select.search.tilting import tilt_further
from miqp_select.search.tree import Tree

# Node.memory has the intervals' three rows. The rows after them run on as one list: these facts,
# and then each column of the minorant's triangle, with the response's last.
FACTS = 3
(
    HEIGHT,  # of those columns; 0 while there is no minorant
    CONSTANT,
    STEEPEST,  # as `load_rows` needs it
    LEFT_OUT,  # the share of the rows
    GUESSED,  # how many columns the node had when intervals were last guessed
    SHORT,  # how far the bound was from closing before the last refresh
    COLUMNS,  # and how many columns the node had then
    DUE,  # a refresh is wanted
) = range(8)

# These affect only speed.
_GUESSES, _GROWTH = 12, 1.5
_LONGEST_MOVE = 2.0  # of a centre, at one refresh
_MUCH_LEFT_OUT = 0.1
_EASED = 0.92  # the share of the tilt that gives the shortest intervals
_LEAST_GAIN = 0.22  # of the shortfall since the last refresh, for another to be worth making
_CAUTION = 0.55  # less than in least squares, since a higher bound also shortens the intervals
_SWEEPS = 5  # of the tilt, after a refresh


def memory_shape(width: int, rows: int) -> tuple[int, int]:
    entries = LANES + (width + 1) * (width + -width % LANES)
    return FACTS + -(-entries // rows), rows


def load_minorant(loss: Likelihood, tree: Tree, node: Node) -> bool:
    facts, info, columns = node.memory[FACTS], node.info, node.info.width + node.info.rank
    viable, refreshing = True, facts[DUE] > 0 and info.loaded > 0
    if refreshing:
        viable = refresh(loss, tree, node)
    elif (
        (not facts[HEIGHT] or (facts[LEFT_OUT] > _MUCH_LEFT_OUT and info.stale and info.loaded))
        and facts[GUESSED] != columns
        and worth_guessing(loss, tree, node)
    ):
        facts[GUESSED] = columns
        guess(loss, tree, node)
    facts[DUE] = 0.0
    if viable and (refreshing or info.stale) and facts[HEIGHT]:
        included, _, count = list_columns(loss, tree, node)
        if not refreshing:
            recall(loss, node, count)
        load_triangle(loss, tree, node, included, count)
    tree.scratch.tally[0].work += loss.triangle.work[0] + node.memory.size / 8
    loss.triangle.work[0] = 0.0
    return viable


def improve_minorant(loss: Likelihood, tree: Tree, node: Node, short: float, before: float) -> bool:
    """Tilt while that pays, and then ask for a refresh if it would."""
    if tilt_further(tree, node, short, before, _CAUTION):
        return True
    facts, info = node.memory[FACTS], node.info
    # The further a node is from closing, the more nodes share in even a small gain.
    columns, prices = info.width + info.rank, short / info.price**2 if info.price > 0 else 0.0
    gained = max(_LEAST_GAIN / (1 + prices / 3), 0.005)
    if not (short < (1 - gained) * facts[SHORT] or columns < facts[COLUMNS]):
        return False
    facts[DUE], facts[SHORT], facts[COLUMNS] = 1.0, short, columns
    return True


def included_loss(loss: Likelihood, tree: Tree, node: Node) -> float:
    if not node.memory[FACTS, HEIGHT]:
        return 0.0
    included = list_columns(loss, tree, node)[0]
    recall(loss, node, included)
    return loss.triangle.upper[included, included]


@small
def pass_work(rows: int, columns: int) -> float:
    return (rows + 4 * columns) * (columns * (0.04 * columns + 1) + 10)


@folded
def worth_guessing(loss: Likelihood, tree: Tree, node: Node) -> bool:
    """Not if fitting the subsets is quicker, or if some size has no cutoff as yet."""
    info, terms = node.info, leaf_terms(tree, node)
    if info.width + info.rank > tree.rows or not highest_cutoff(tree, node) < NO_CUTOFF:
        return False
    # After a failure, each attempt has only the subsets of one branch to pay for it.
    fits = subsets(info.free, terms - (node.memory[FACTS, GUESSED] > 0)) * tree.leaf_cost
    return fits * pass_work(loss.rows.length, info.rank + terms) > 3 * pass_work(
        loss.rows.length, info.rank + info.width
    )


@small
def highest_cutoff(tree: Tree, node: Node) -> float:
    highest = 0.0
    for size in range(node.info.low, node.info.high + 1):
        highest = max(highest, tree.pool.cutoff[size])
    return highest


@kernel
def list_columns(loss: Likelihood, tree: Tree, node: Node) -> tuple[int, int, int]:
    """Give places to the intercept and the included columns, then to the free ones with no tilt,
    then to the rest. Returns where each of those ends."""
    columns, starts, count = loss.triangle.columns, tree.space.starts, 1
    columns[0] = 0
    for term in range(len(starts) - 1):
        for column in range(starts[term], starts[term + 1] * (node.index[STATE, term] == IN)):
            columns[count] = column
            count += 1
    included = untilted = count
    for tilted in range(2):
        untilted = count
        for slot in range(1, node.info.width):
            if (node.lines[TILT, slot] != 0) == tilted:
                columns[count] = node.index[COLUMN, slot]
                count += 1
    return included, untilted, count


@small
def place_in_memory(node: Node, column: int) -> tuple[int, int]:
    return divmod(LANES + column * int(node.memory[FACTS, HEIGHT]), node.memory.shape[1])


@kernel
def remember(loss: Likelihood, node: Node, count: int) -> None:
    triangle, memory, height = loss.triangle, node.memory, count + -count % LANES
    memory[FACTS, HEIGHT], memory[FACTS, CONSTANT] = height, triangle.upper[count, count]
    for place in range(count + 1):
        column = triangle.columns[place] if place < count else len(loss.recalled)
        row, j = place_in_memory(node, column)
        for i in range(height):
            memory[FACTS + row, j] = triangle.upper[i, place] if i < min(place + 1, count) else 0.0
            row, j = (row, j + 1) if j + 1 < memory.shape[1] else (row + 1, 0)


@kernel
def recall(loss: Likelihood, node: Node, count: int) -> None:
    """The minorant's triangle for the columns that now have places."""
    triangle, memory, height = loss.triangle, node.memory, int(node.memory[FACTS, HEIGHT])
    for place in range(count + 1):
        column = triangle.columns[place] if place < count else len(loss.recalled)
        row, j = place_in_memory(node, column)
        copied, own = (loss.recalled, column) if place < count else (loss.recalled_lines, TARGET)
        for i in range(0, height, LANES):
            store(copied, (own, i), load(memory, (FACTS + row, j)))
            row, j = (row, j + LANES) if j + LANES < memory.shape[1] else (row + 1, 0)
    factor(triangle, loss.recalled, loss.recalled_lines, height, count)
    triangle.upper[count, count] += memory[FACTS, CONSTANT]


@folded
def load_triangle(loss: Likelihood, tree: Tree, node: Node, included: int, count: int) -> None:
    """The rows past the included columns' are a least-squares problem in the free ones."""
    triangle, slots, least = loss.triangle, loss.slots, loss.triangle.upper[count, count]
    for place in range(included, count + 1):
        slot = node.index[SLOT, triangle.columns[place]] if place < count else 0
        for i in range(included, count):
            slots[i - included, slot] = triangle.upper[i, place] if i <= place else 0.0
    load_rows(tree, node, slots, count - included, node.memory[FACTS, STEEPEST])
    # The search allows for errors as a share of the bound, which a negative part would shrink.
    node.lines[FIT, 0] -= min(least, 1.001 * least)


@kernel
def add_tilt(loss: Likelihood, node: Node, first: int, count: int, t: float, share: float) -> bool:
    """Add that share of the tilt, as in search.tilt. False, and spoilt, if that is not convex."""
    triangle, gram, index = loss.triangle, loss.slots, node.index
    upper, least = triangle.upper, triangle.upper[count, count]
    multiply(gram, upper, upper, first, count, count + 1, False)
    triangle.work[0] += (count - first) * count * count / 12
    for i in range(first, count + 1):
        set_row(upper, i, gram, i, 1.0, count + 1)
        triangle.lines[NORM, i] = upper[i, i]
    grouped = node.info.free < node.info.width - 1
    for i in range(first, count):
        slot = index[SLOT, triangle.columns[i]]
        tilt = share * node.lines[TILT, slot]
        upper[i, count] -= t * node.lines[WEIGHT, slot] * tilt
        for j in range(i, count if grouped else i + 1):
            other = index[SLOT, triangle.columns[j]]
            if index[TERM, other] == index[TERM, slot]:
                upper[i, j] -= tilt * share * node.lines[TILT, other]
        triangle.lines[NORM, i] += 1e-300  # a tilted column is never taken for zeros
    convex = cholesky(triangle, first, count, 0.0)
    upper[count, count] += least
    return convex


@kernel
def set_minorant(loss: Likelihood, node: Node, count: int, below: bool) -> None:
    """Factor the parabolas. The facts are changed, so the minorant must then be remembered."""
    rows, facts = loss.rows, node.memory[FACTS]
    constant, steepest, facts[LEFT_OUT] = set_parabolas(rows, loss.lines, node.memory, below)
    facts[STEEPEST] = max(steepest, rows.flattest, 1.0 * (rows.length > rows.end)) * rows.stretch
    factor(loss.triangle, rows.data, loss.lines, rows.length, count)
    loss.triangle.upper[count, count] += constant
    loss.triangle.work[0] += 20 * rows.end


@kernel
def imply_intervals(loss: Likelihood, node: Node, count: int, slack: float) -> None:
    """Put in TARGET the middle of each row's range on the triangle's level set, `slack` above its
    minimum, and in ROOT its radius. The margin allows for the largest coefficients of any fit."""
    rows, lines = loss.rows, loss.lines
    null = 1e-12 * math.sqrt(node.memory[FACTS, STEEPEST])
    predict_rows(loss.triangle, rows.data, lines, rows.end, count, null)
    for i in range(0, rows.end, LANES):
        store(lines, (ROOT, i), root(slack * 1.001 * load(lines, (ROOT, i))) + NEAR)
        store(lines, (TARGET, i), load(lines, (TARGET, i)) + load(rows.given, (OFFSET, i)))


@folded
def refresh(loss: Likelihood, tree: Tree, node: Node) -> bool:
    """False if no subset under the node can win."""
    rows, lines, memory, triangle = loss.rows, loss.lines, node.memory, loss.triangle
    included, untilted, count = list_columns(loss, tree, node)
    t = node.info.price
    recall(loss, node, count)
    if add_tilt(loss, node, untilted, count, t, _EASED):
        tune_limits(tree.box, loss, included, count)
        slack = target(tree, node, t) - triangle.upper[count, count]
        if slack <= 0:
            return False
        imply_intervals(loss, node, count, slack)
        for i in range(0, rows.end, LANES):
            middle, radius = load(lines, (TARGET, i)), load(lines, (ROOT, i))
            low = greater(middle - radius, load(memory, (LOW, i)))
            high = lesser(middle + radius, load(memory, (HIGH, i)))
            if not all_positive(high - low):
                return False
            store(memory, (LOW, i), low)
            store(memory, (HIGH, i), high)
    clear_row(loss.places, MULTIPLIER, count)
    set_minorant(loss, node, count, False)
    if add_tilt(loss, node, untilted, count, t, 1.0):
        tune_limits(tree.box, loss, included, count)
        solve(triangle, count)
        combine(triangle, rows.data, lines, CHANGE, rows.end, count)
        for i in range(0, rows.end, LANES):
            centre = load(memory, (CENTRE, i))
            move = load(lines, (CHANGE, i)) + load(rows.given, (OFFSET, i)) - centre
            move = lesser(greater(move, -_LONGEST_MOVE), spread(_LONGEST_MOVE))
            store(memory, (CENTRE, i), centre + move)
    set_minorant(loss, node, count, True)
    add_limits(tree.box, loss, included, count)
    remember(loss, node, count)
    node.info.sweeps = _SWEEPS
    return True


@folded
def guess(loss: Likelihood, tree: Tree, node: Node) -> None:
    """Find first intervals, and their minorant. If there are none, the node has no bound."""
    rows, lines, memory, triangle = loss.rows, loss.lines, node.memory, loss.triangle
    facts, count = memory[FACTS], list_columns(loss, tree, node)[2]
    start: Floats = memory[CENTRE:] if facts[HEIGHT] else rows.given[START:]
    value = minimise(loss, None, tree.bench, count, start, 1e-7, rows.separated)
    facts[HEIGHT], node.info.loaded, node.info.waiting, node.info.uncharged = 0.0, False, 0, 0
    node.info.stale = True
    if not value > rows.separated:
        return
    level = max(highest_cutoff(tree, node), value) * (1 + 1e-9)
    facts[STEEPEST] = rows.flattest * rows.stretch
    imply_intervals(loss, node, count, level - value)
    for i in range(0, rows.end, LANES):
        store(lines, (CHANGE, i), lesser(_GROWTH * load(lines, (ROOT, i)) + NEAR, spread(20.0)))
    for _ in range(_GUESSES):
        for i in range(0, rows.end, LANES):
            fitted, radius = load(lines, (LINEAR, i)), load(lines, (CHANGE, i))
            store(memory, (CENTRE, i), fitted)
            store(memory, (LOW, i), fitted - radius)
            store(memory, (HIGH, i), fitted + radius)
        set_minorant(loss, node, count, True)
        imply_intervals(loss, node, count, max(level - triangle.upper[count, count], 0.0))
        if grow_guesses(loss, memory):
            remember(loss, node, count)
            facts[SHORT], facts[COLUMNS] = np.inf, count
            return


@folded
def grow_guesses(loss: Any, memory: Floats) -> bool:
    """Grow the radii in CHANGE. True if none needed to: the intervals are then those implied."""
    lines, inside = loss.lines, True
    for i in range(0, loss.rows.end, LANES):
        middle, implied = load(lines, (TARGET, i)), load(lines, (ROOT, i))
        off, radius = middle - load(lines, (LINEAR, i)), load(lines, (CHANGE, i))
        reach = lesser(greater(off, 0.0 - off) + implied, spread(1e100))
        inside &= all_positive(where(radius - 0.6 * FAR, 1.0, radius - reach))
        grown = greater(_GROWTH * reach * root(greater(reach / radius, 1.0)), radius)
        store(lines, (CHANGE, i), where(grown - 0.4 * FAR, FAR, grown))
        store(memory, (LOW, i), greater(middle - implied, -1e100))
        store(memory, (HIGH, i), lesser(middle + implied, spread(1e100)))
    return inside
