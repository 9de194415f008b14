"""The bound: a convex quadratic below the loss, tilted to charge for each term that is used.

At a node, the loss of every subset is at least a - 2c'b + b'Ab, where b is the subset's
coefficients on the free columns. For any vector s on a term's columns, any t and any weight w,

    (tw)² [the term is used]  >=  2tw s'b - (s'b)²,

since both sides are 0 for an unused term, and the difference is (tw - s'b)² for a used one. Let w²
be the term's share of the size, add this up over the terms, and let V be the inverse of A less
each term's ss'. While V is positive definite, a subset that adds at most q to the size has

    loss  >=  a - (c - tws)'V(c - tws) - t²q.

Any such *tilt* s is valid, so it need not converge. With u = V(c - tws), leaving a term out raises
the bound by u'V⁻¹u on its block, and using it raises the bound by (tw - s'u)² / (1 + s'Vs).

V changes only by rank-one updates. Each may be off by EPSILON * sqrt(V_ii * V_jj) in an entry,
which changes the quadratic by a share of at most EPSILON * sum(V_jj * A_jj). That sum is added up
as the node's `drift`, and nothing is pruned within it.
"""

import math

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import (
    BATCH,
    EPSILON,
    add_row,
    clear_row,
    copy,
    current_row,
    dot,
    invert,
    mirror,
    rounding,
    set_row,
)
from miqp_select.numerics.simd import LANES, at, load, store
from miqp_select.search.node import (
    COLUMN,
    DIAGONAL,
    FIT,
    PULL,
    SCALE,
    SLOT,
    SURCHARGE,
    TERM,
    TILT,
    WEIGHT,
    Node,
    flush,
)
from miqp_select.search.scratch import IMAGE, IN_COST, OUT_COST, Scratch

# These affect only speed.
_LEAST_GAIN = 0.11  # in barriers, for a change of tilt to be worth its update
_OVERSHOOT = 1.28  # each change goes this much further, as the others' changes will ask of it


@kernel
def load_quadratic(starts: Ints, gram: Floats, width: int, node: Node, scratch: Scratch) -> bool:
    """Set V from the quadratic [[a, c'], [c, A]] and the node's tilt, if that is convex.

    The caller sets WEIGHT and SCALE. Slots from the node's own width up to `width` are
    minimised over at no charge.
    """
    inverse, lines, index, info = node.inverse, node.lines, node.index, node.info
    copy(inverse, gram, width, width, True)
    for j in range(width):
        inverse[j, j] *= 1 - rounding(width)
    for j in range(1, info.width):
        for column in range(starts[index[TERM, j]], starts[index[TERM, j] + 1]):
            if index[SLOT, column] <= j:
                inverse[j, index[SLOT, column]] -= lines[TILT, j] * lines[TILT, index[SLOT, column]]
    scratch.tally[0].work += width**3 / 16 + 150 * width
    failed = invert(inverse, scratch.pending, width, scratch.pivots)
    info.loaded, info.waiting, info.drift, info.noise = failed == 0, 0, 0.0, 0.0
    info.added, info.dropped, info.allowance, info.lift = 0, 0, 0.0, 0.0
    info.released = 0
    info.trouble = index[TERM, failed] if 0 < failed < info.width else -1
    if failed:
        return False
    mirror(inverse, info.width)
    clear_row(lines, PULL, info.width)
    clear_row(lines, SURCHARGE, info.width)
    lines[FIT, 0], lines[TILT, 0] = inverse[0, 0], 0.0
    for j in range(1, info.width):
        lines[FIT, j], lines[DIAGONAL, j] = inverse[j, 0], inverse[j, j]
        add_row(lines, PULL, inverse, j, lines[WEIGHT, j] * lines[TILT, j], info.width)
    allow_for_rounding(node)
    return bool(info.loaded)


@kernel
def load_easing(starts: Ints, gram: Floats, width: int, node: Node, scratch: Scratch) -> bool:
    """`load_quadratic`, with less of the tilt if all of it is too much."""
    node.info.stale = False
    for attempt in range(3):
        if load_quadratic(starts, gram, width, node, scratch):
            return True
        set_row(node.lines, TILT, node.lines, TILT, 0.7 * (attempt == 0), node.info.width)
    return False


@small
def moments(node: Node) -> tuple[float, float]:
    """(ws)'Vc and (ws)'V(ws)."""
    lines, width = node.lines, node.info.width
    return dot(lines, WEIGHT, TILT, FIT, width), dot(lines, WEIGHT, TILT, PULL, width)


@small
def height(node: Node, t: float) -> float:
    """The least value of the quadratic tilted by t."""
    along, curve = moments(node)
    return t * (2 * along - t * curve) - node.lines[FIT, 0]


@small
def allow_for_rounding(node: Node) -> None:
    lines, total = node.lines, 0.0
    for j in range(1, node.info.width):
        diagonal = at(lines, (DIAGONAL, j))
        total += diagonal * at(lines, (SCALE, j)) if diagonal > 0 else np.inf
    node.info.drift += 4 * EPSILON * total
    node.info.noise += 16 * EPSILON * abs(lines[FIT, 0])
    if not node.info.drift + node.info.noise < 1e30:
        node.info.loaded, node.info.waiting, node.info.stale = False, 0, True


@small
def update(node: Node, factor: float, pull: float) -> None:
    """V += factor * vv', where v is the first unused waiting row; PULL gains pull * v."""
    lines, count = node.lines, node.info.waiting
    fit = factor * lines[count, 0]
    for j in range(0, node.info.width, LANES):
        v = load(lines, (count, j))
        store(lines, (BATCH + count, j), factor * v)
        store(lines, (FIT, j), load(lines, (FIT, j)) + fit * v)
        store(lines, (PULL, j), load(lines, (PULL, j)) + pull * v)
        store(lines, (DIAGONAL, j), load(lines, (DIAGONAL, j)) + factor * v * v)
    node.info.waiting = count + 1
    if count + 1 == BATCH:
        flush(node)


@small
def fetch(node: Node, slot: int) -> float:
    """Put V's row in the first unused waiting row, and return its diagonal entry."""
    current_row(node.inverse, node.lines, node.info.waiting, slot, node.info.width)
    node.lines[node.info.waiting, 0] = node.lines[FIT, slot]
    return node.lines[node.info.waiting, slot]


@kernel
def hold_at_zero(node: Node, slot: int) -> None:
    """Update V for a column that is left out."""
    diagonal = fetch(node, slot)
    if diagonal > 0:
        update(node, -1 / diagonal, -node.lines[PULL, slot] / diagonal)
    else:
        node.info.drift = np.inf


@kernel
def shift_tilt(starts: Ints, node: Node, spare: Floats, term: int, sign: float) -> None:
    """Apply (+1) or take back (-1) the tilt that node.lines has for a term."""
    lines, width, count = node.lines, node.info.width, node.info.waiting
    clear_row(spare, IMAGE, width)
    curve, pull, weight = 0.0, 0.0, 0.0
    for column in range(starts[term], starts[term + 1]):
        slot = node.index[SLOT, column]
        fetch(node, slot)
        add_row(spare, IMAGE, lines, count, lines[TILT, slot], width)
    for column in range(starts[term], starts[term + 1]):
        slot = node.index[SLOT, column]
        curve += lines[TILT, slot] * spare[IMAGE, slot]
        pull += lines[TILT, slot] * lines[PULL, slot]
        weight = lines[WEIGHT, slot]
    set_row(lines, count, spare, IMAGE, 1.0, width)
    if curve >= 0 and sign * curve < 1:
        factor = sign / (1 - sign * curve)
        update(node, factor, sign * weight + factor * (pull + sign * weight * curve))
    else:
        node.info.drift = np.inf


@kernel
def solve_block(
    starts: Ints, node: Node, scratch: Scratch, term: int, t: float
) -> tuple[float, float]:
    """A group's out-cost and in-cost. Column 0 of scratch.block is left holding V⁻¹u."""
    block, lines, first = scratch.block, node.lines, starts[term] - 1
    width, along, curve, weight = starts[term + 1] - first, 0.0, 0.0, 0.0
    block[0, 0] = 0.0
    for a in range(1, width):
        i = node.index[SLOT, first + a]
        block[a, 0] = lines[FIT, i] - t * lines[PULL, i]
        along, weight = along + lines[TILT, i] * block[a, 0], lines[WEIGHT, i]
        for b in range(1, a + 1):
            j = node.index[SLOT, first + b]
            entry = at(node.inverse, (max(i, j), min(i, j)))
            for r in range(node.info.waiting):
                entry += at(lines, (BATCH + r, i)) * at(lines, (r, j))
            block[a, b] = entry
            curve += (1 + (a != b)) * lines[TILT, i] * lines[TILT, j] * entry
    scratch.tally[0].work += 20 * width**2 + 150 * width
    failed = invert(block, scratch.pending, width, scratch.pivots)
    return 0.0 if failed else block[0, 0], (t * weight - along) ** 2 / (1 + max(curve, 0.0))


@small
def price_terms(starts: Ints, node: Node, scratch: Scratch, t: float) -> None:
    """By slot, how much the bound rises if the slot's term is left out, and if it is used."""
    lines, costs, width = node.lines, scratch.lines, node.info.width
    for j in range(0, width, LANES):
        u = load(lines, (FIT, j)) - t * load(lines, (PULL, j))
        tilt, diagonal = load(lines, (TILT, j)), load(lines, (DIAGONAL, j))
        slack = t * load(lines, (WEIGHT, j)) - tilt * u
        store(costs, (OUT_COST, j), u * u / diagonal)
        store(costs, (IN_COST, j), slack * slack / (1.0 + tilt * tilt * diagonal))
    for j in range(1, width if node.info.free < width - 1 else 0):
        term = node.index[TERM, j]
        if node.index[COLUMN, j] == starts[term] and starts[term + 1] > starts[term] + 1:
            out_cost, in_cost = solve_block(starts, node, scratch, term, t)
            for column in range(starts[term], starts[term + 1]):
                slot = node.index[SLOT, column]
                costs[OUT_COST, slot], costs[IN_COST, slot] = out_cost, in_cost


@small
def best_share(gain: float, price: float, barrier: float) -> float:
    """The share x of the most that a term can be tilted which is best for the bound.

    With the term untilted, `gain` is the square root of its out-cost and `price` is tw. The bound
    holds -(gain - price x)² / (1 - x²), and a barrier keeps x below 1, leaving room for the rest.
    """
    product = gain * price
    middle = gain * gain + price * price + barrier
    root = math.sqrt(middle * middle - 4 * product * (product + barrier))
    return min(2 * product / (middle + root), 0.999)


@kernel
def sweep(starts: Ints, node: Node, scratch: Scratch, t: float, barrier: float) -> None:
    """One round of coordinate ascent on the tilt."""
    lines, width, changes = node.lines, node.info.width, 0
    grouped = node.info.free < width - 1
    for j in range(1, width):
        term, weight = at(node.index, (TERM, j)), at(lines, (WEIGHT, j))
        if grouped and starts[term + 1] > starts[term] + 1:
            if node.index[COLUMN, j] == starts[term]:
                retilt_group(starts, node, scratch, term, t, barrier)
                changes += 2 * (starts[term + 1] - starts[term])
            continue
        old, pull, over = at(lines, (TILT, j)), at(lines, (PULL, j)), 1 / at(lines, (DIAGONAL, j))
        most = math.sqrt(over + old * old)
        slope = t * weight * old + (at(lines, (FIT, j)) - t * pull) * over
        new = math.copysign(best_share(abs(slope) / most, t * weight, barrier) * most, slope)
        halfway = (most + abs(new)) / 2
        new = max(min(old + _OVERSHOOT * (new - old), halfway), -halfway)
        room = most * most * (most * most - max(new * new, old * old))
        if (new - old) ** 2 * ((t * most) ** 2 + slope**2) > _LEAST_GAIN * barrier * room:
            diagonal, change, step = fetch(node, j), new * new - old * old, weight * (new - old)
            if change * diagonal < 1:
                factor = change / (1 - change * diagonal)
                update(node, factor, step + factor * (pull + step * diagonal))
                lines[TILT, j] = new
                changes += 1
    scratch.tally[0].work += 60 * width + changes * (width * (width / 16 + 3) + 100)


@kernel
def retilt_group(
    starts: Ints, node: Node, scratch: Scratch, term: int, t: float, barrier: float
) -> None:
    """The best tilt of a group points along V⁻¹u, taken with the group untilted."""
    lines, first = node.lines, starts[term]
    shift_tilt(starts, node, scratch.lines, term, -1.0)
    gain = math.sqrt(solve_block(starts, node, scratch, term, t)[0])
    share = best_share(gain, t * lines[WEIGHT, node.index[SLOT, first]], barrier)
    for column in range(first, starts[term + 1]):
        direction = scratch.block[column - first + 1, 0]
        lines[TILT, node.index[SLOT, column]] = share * direction / gain if gain > 0 else 0.0
    shift_tilt(starts, node, scratch.lines, term, 1.0)
