"""How the tilted bound and the screen of the leaves learn of bounds on the coefficients.

For a coefficient b with a limit l, and a multiplier v that is positive for a lower limit and
negative for an upper one, -2v(b - l) is never positive. Adding it to the quadratic keeps that
below the loss, and only shifts its linear part, so V stays as it is.

An included column has been projected out. Its coefficient is then -r[0] + r[1:] @ b, in the free
coefficients b, where r is a row of node.data that began as that column's unit vector. Where the
loss is what the coefficients are FITTED to, it may leave that value at a cost, so the multipliers
v of the included columns move it by Dv, and lower the quadratic by v'Dv. D is the inverse of their
Gram matrix, and equals P'P for P = box.pivots. Where they are PROJECTED by another fit, D is 0.
"""

import math
from typing import Any

import numpy as np

from miqp_select.numerics.compiling import kernel, operation, provide, small
from miqp_select.numerics.dense import add_row, clear_row, rounding, set_row, times_symmetric
from miqp_select.numerics.simd import at
from miqp_select.search.box import FITTED, UNSEEN, Box
from miqp_select.search.node import (
    BASIS,
    COLUMN,
    DIAGONAL,
    FIT,
    OF_BOUNDS,
    PULL,
    SCALE,
    SLOT,
    STATE,
    TERM,
    TILT,
    Node,
    flush,
)
from miqp_select.search.scratch import IMAGE, IN_COST, OUT_COST, VECTOR
from miqp_select.search.space import FREE, IN
from miqp_select.search.tilt import fetch, shift_tilt

Tree = Any  # tree.Tree

_MOST_FRAGILITY = 1e-13  # past this, the tracked coefficients have too few digits
_ROUNDS, _LEAST_GAIN = 12, 0.02  # these affect only speed; the gain is in noise variances


@operation
def track(box: Box | None, tree: Tree, node: Node, norm: float) -> None:
    """Start a row for the column that is about to be projected out."""


@operation
def restore_multipliers(box: Box | None, tree: Tree, node: Node) -> None:
    """Shift a quadratic that has just been loaded."""


@operation
def tune_multipliers(box: Box | None, tree: Tree, node: Node, t: float) -> None:
    """Coordinate ascent on the multipliers."""


@operation
def raise_out_costs(box: Box | None, tree: Tree, node: Node) -> None:
    """A column that is left out is exactly 0, so the bound need no longer allow for its limit.
    One that is used must meet a limit that 0 does not."""


@operation
def shift_gram(box: Box | None, tree: Tree, node: Node) -> None:
    """Shift scratch.gram by the included columns' multipliers."""


def _track(box: Box, tree: Tree, node: Node, norm: float) -> None:
    info, first = node.info, len(tree.space.data)
    if box.included != UNSEEN and info.rows == first + info.rank < len(node.data):
        clear_row(node.data, info.rows, info.width)
        node.data[info.rows, info.width] = 1.0
        info.rows += 1
        over = 1 / math.sqrt(norm) if box.included == FITTED else 0.0
        for i in range(info.rank + 1):
            box.pivots[info.rank, i] = node.data[first + i, info.width] * over


@small
def tracked(tree: Tree, node: Node) -> int:
    """How many of the included coefficients are known: all, or none."""
    info = node.info
    sound = not info.aliased and info.fragility < _MOST_FRAGILITY
    return info.rank if sound and info.rows == len(tree.space.data) + info.rank else 0


@kernel
def included_value(box: Box, tree: Tree, node: Node, i: int) -> tuple[float, float]:
    """The i-th included coefficient when the free ones are 0, and D[i, i]."""
    value, own = -node.data[len(tree.space.data) + i, 0], 0.0
    for k in range(i, node.info.rank):
        along = 0.0
        for m in range(k + 1):
            along += box.pivots[k, m] * node.multipliers[OF_BOUNDS, node.index[BASIS, m]]
        value, own = value + box.pivots[k, i] * along, own + box.pivots[k, i] ** 2
    return value, own


@small
def best_multiplier(lower: float, upper: float, old: float, value: float, give: float) -> float:
    """For a coefficient that is at `value`, and moves by `give` for each unit of multiplier."""
    unheld = value - old * give
    new = (min(max(unheld, lower), upper) - unheld) / give
    return new if abs(new) < 1e30 else old


@kernel
def gather_shift(box: Box, tree: Tree, node: Node) -> tuple[float, float]:
    """Put in VECTOR what the included columns' multipliers add to c. Returns what they take from
    the constant, their limits aside, and the size of its parts."""
    spare, first, taken, size = tree.scratch.lines, len(tree.space.data), 0.0, 0.0
    clear_row(spare, VECTOR, node.info.width)
    for i in range(tracked(tree, node)):
        own = node.multipliers[OF_BOUNDS, node.index[BASIS, i]]
        if own != 0:
            add_row(spare, VECTOR, node.data, first + i, own, node.info.width)
            plain, moved = -node.data[first + i, 0], included_value(box, tree, node, i)[0]
            taken += own * (plain + moved)
            size += abs(own) * (abs(plain) + abs(moved))
    return taken, size


@kernel
def shift_fit(node: Node, spare: Any, step: float, taken: float) -> None:
    """c += step * VECTOR, whose product with V is IMAGE, and the constant falls by `taken`."""
    lines, gain, size = node.lines, taken, abs(taken)
    for j in range(1, node.info.width):
        part = step * spare[VECTOR, j] * (2 * lines[FIT, j] + step * spare[IMAGE, j])
        gain, size = gain + part, size + abs(part)
        lines[FIT, j] += step * spare[IMAGE, j]
    lines[FIT, 0] += gain
    node.info.noise += (rounding(node.info.width) + node.info.drift) * 16 * size


@kernel
def update_lift(box: Box, tree: Tree, node: Node) -> None:
    """Add 2vl to the constant. A free column may yet be 0, and an excluded one is."""
    starts, lift, size = tree.space.starts, 0.0, 0.0
    for term in range(len(starts) - 1):
        state = node.index[STATE, term]
        for column in range(starts[term], starts[term + 1] if state >= FREE else 0):
            own = node.multipliers[OF_BOUNDS, column]
            if own != 0:
                part = 2 * own * (box.lower[column] if own > 0 else box.upper[column])
                lift, size = lift + (part if state == IN else min(part, 0.0)), size + abs(part)
    node.lines[FIT, 0] -= lift - node.info.lift
    node.info.lift, node.info.noise = lift, node.info.noise + rounding(len(starts)) * size


def _restore_multipliers(box: Box, tree: Tree, node: Node) -> None:
    info, own, spare = node.info, node.multipliers[OF_BOUNDS], tree.scratch.lines
    # An uncharged column has no curvature, so a shift along it would leave no minimum.
    for column in range(len(box.marks)):
        box.marks[column] = 0
    for i in range(0 if info.uncharged else tracked(tree, node)):
        box.marks[node.index[BASIS, i]] = 1
    for j in range(1, info.width):
        box.marks[node.index[COLUMN, j]] = node.lines[SCALE, j] > 0
    for column in range(len(box.marks)):
        own[column] *= box.marks[column]
    taken, size = gather_shift(box, tree, node)
    for j in range(1, info.width):
        spare[VECTOR, j] += own[node.index[COLUMN, j]]
    times_symmetric(spare, IMAGE, node.inverse, VECTOR, info.width)
    shift_fit(node, spare, 1.0, taken)
    info.noise += rounding(info.width) * size
    update_lift(box, tree, node)


def _tune_multipliers(box: Box, tree: Tree, node: Node, t: float) -> None:
    least = _LEAST_GAIN * min(abs(node.lines[FIT, 0]) / tree.rows, t * t + 1e-300)
    for _ in range(_ROUNDS):
        gain = tune_free(box, tree, node, t, least)
        # An uncharged column that was included has changed the data, but not V.
        if not (node.info.uncharged or node.info.stale):
            gain += tune_included(box, tree, node, t, least)
        if not gain > 20 * least:
            break
    update_lift(box, tree, node)


@small
def tune_free(box: Box, tree: Tree, node: Node, t: float, least: float) -> float:
    lines, spare, starts, width = node.lines, tree.scratch.lines, tree.space.starts, node.info.width
    own, gained = node.multipliers[OF_BOUNDS], 0.0
    for j in range(1, width):
        column, term = at(node.index, (COLUMN, j)), at(node.index, (TERM, j))
        lower, upper = min(box.lower[column], 0.0), max(box.upper[column], 0.0)
        forbidden = lines[TILT, j] < 0 if lower == 0 else lines[TILT, j] > 0 and upper == 0
        if forbidden and starts[term + 1] == starts[term] + 1:  # it only takes the others' room
            shift_tilt(starts, node, spare, term, -1.0)
            lines[TILT, j] = 0.0
        value, give = lines[FIT, j] - t * lines[PULL, j], lines[DIAGONAL, j]
        new = best_multiplier(lower, upper, own[column], value, give)
        step = new - own[column]
        if step * step * give > least and lines[SCALE, j] > 0:
            fetch(node, j)
            size = abs(step * lines[FIT, j]) + step * step * give
            gain = lines[FIT, 0] + step * (2 * lines[FIT, j] + step * give)
            add_row(lines, FIT, lines, node.info.waiting, step, width)
            lines[FIT, 0], own[column], gained = gain, new, gained + step * step * give
            node.info.noise += (rounding(width) + node.info.drift) * 16 * size
            tree.scratch.tally[0].work += 3 * width + 100
    tree.scratch.tally[0].work += 20 * width
    return gained


@small
def tune_included(box: Box, tree: Tree, node: Node, t: float, least: float) -> float:
    lines, spare, first, width = (
        node.lines,
        tree.scratch.lines,
        len(tree.space.data),
        node.info.width,
    )
    own, gained = node.multipliers[OF_BOUNDS], 0.0
    for i in range(tracked(tree, node)):
        column = node.index[BASIS, i]
        if box.lower[column] == -np.inf and box.upper[column] == np.inf:
            continue
        alone, slack = included_value(box, tree, node, i)
        value = alone
        for j in range(1, width):
            value += at(node.data, (first + i, j)) * (lines[FIT, j] - t * lines[PULL, j])
        tree.scratch.tally[0].work += 3 * width + node.info.rank**2
        if own[column] == 0 and box.lower[column] <= value <= box.upper[column]:
            continue
        flush(node)
        set_row(spare, VECTOR, node.data, first + i, 1.0, width)
        times_symmetric(spare, IMAGE, node.inverse, VECTOR, width)
        give = slack + 1e-6
        for j in range(1, width):
            give += spare[VECTOR, j] * spare[IMAGE, j]
        new = best_multiplier(box.lower[column], box.upper[column], own[column], value, give)
        step = new - own[column]
        if step * step * give > least:
            shift_fit(node, spare, step, step * (2 * alone + step * slack))
            own[column], gained = new, gained + step * step * give
        tree.scratch.tally[0].work += width * (width / 8 + 10)
    return gained


def _raise_out_costs(box: Box, tree: Tree, node: Node) -> None:
    starts, costs = tree.space.starts, tree.scratch.lines
    for j in range(1, node.info.width):
        column, term = at(node.index, (COLUMN, j)), at(node.index, (TERM, j))
        own = node.multipliers[OF_BOUNDS, column]
        if own != 0:
            paid = -2 * own * (box.lower[column] if own > 0 else box.upper[column])
            for other in range(starts[term], starts[term + 1]):
                costs[OUT_COST if paid > 0 else IN_COST, node.index[SLOT, other]] += abs(paid)


def _shift_gram(box: Box, tree: Tree, node: Node) -> None:
    if box.strict and box.included == FITTED:  # signed_leaves.py does better, from the plain fit
        return
    gram, spare, width = tree.scratch.gram, tree.scratch.lines, node.info.width
    own, count = node.multipliers[OF_BOUNDS], tracked(tree, node)
    for j in range(1, width):
        if not gram[j, j] > 0:  # it may depend on the included columns, and stand in for them
            return
    # With no bound to have tuned them, those of the included columns' own fit will do.
    for turn in range(_ROUNDS * count if box.included == FITTED and not node.info.loaded else 0):
        column = node.index[BASIS, turn % count]
        value, give = included_value(box, tree, node, turn % count)
        lower, upper = box.lower[column], box.upper[column]
        own[column] = best_multiplier(lower, upper, own[column], value, give)
    taken, size = gather_shift(box, tree, node)
    for i in range(count):
        column = node.index[BASIS, i]
        if own[column] != 0:
            part = 2 * own[column] * (box.lower[column] if own[column] > 0 else box.upper[column])
            taken, size = taken - part, size + abs(part)
    gram[0, 0] -= taken + 1e3 * rounding(width) * size
    for j in range(1, width):
        gram[j, 0] += spare[VECTOR, j]


provide(
    Box,
    track=_track,
    restore_multipliers=_restore_multipliers,
    tune_multipliers=_tune_multipliers,
    raise_out_costs=_raise_out_costs,
    shift_gram=_shift_gram,
)
