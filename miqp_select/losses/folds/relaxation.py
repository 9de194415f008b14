"""The least value of the quadratic in x and z, raised by multipliers.

A subset has z² = z, and x(1 - z) = 0 for each column, so any multiples of those can be added. So
can a price times the number of terms less the subset's size; and, where a coefficient has a limit,
a multiple of its distance from z times that limit, with the sign that makes it negative. While the
sum is convex, its least value over all real x and z is a bound.

Node.memory holds the inverse of its matrix, as `invert` leaves it, over a list of *variables*. It
serves the whole subtree: a decision fixes variables, which is an update of rank one for each.
Rounding is allowed for as in search/tilt.py.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.losses.folds.charges import CHANCE, COVARIANCE, XX, ZX, ZZ
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import kernel, operation, provide, small
from miqp_select.numerics.dense import (
    BATCH,
    EPSILON,
    add_row,
    apply_waiting,
    clear_row,
    current_row,
    dot,
    invert,
    rounding,
    set_row,
    times_symmetric,
)
from miqp_select.numerics.simd import LANES, at, load, store
from miqp_select.search.box import Box
from miqp_select.search.node import COLUMN, OWN, PULL, SCALE, SLOT, STATE, TERM, Node
from miqp_select.search.scratch import IN_COST, OUT_COST
from miqp_select.search.sizes import even_price
from miqp_select.search.space import FREE, IN
from miqp_select.search.tree import Tree

# Rows of Node.lines: the multiplier of 2x(1 - z), the coefficient of z² in the slot of the term's
# first column, and the multiplier of the limit.
LINK, CURVE, HOLD = OWN, OWN + 1, PULL

# The first rows of Node.memory, by variable. The matrix follows.
LEAST = 0  # where the least value is; entry 0 has that value
ITS_TERM, ITS_COLUMN = 1, 2  # the column is 0 for a z, and -1 for a loose one
_SIZE = 3  # the diagonal before inverting
CHARGE = 4  # the slopes that `price_constraints` can take back; entry 0 has their constant
HEAD = 5

SLOPES, _IMAGE, _ONES, CLAIM, _PIVOTS = range(2 * BATCH, 2 * BATCH + 5)  # Relaxation.lines
X_OF, Z_OF = 0, 1  # Relaxation.places

# These affect only speed.
_EASE, _ATTEMPTS = 0.04, 12  # what is added to the curves, in noise variances; each try triples it
_LEAST_GAIN = 0.09  # in barriers, for a change to be worth its update
# The typical subset lies between the best so far and the least point, and is sure of no term.
_TRUST, _RAREST, _COMMONEST, _CORRELATION = 0.7, 0.16, 0.78, 0.36


class Relaxation(NamedTuple):
    lines: Floats  # by variable: updates that wait, within one call; then a few vectors
    places: Ints  # by slot, the variables. From `follow` until the node changes

    @classmethod
    def of(cls, width: int) -> "Relaxation":
        lines = simd.zeros(_PIVOTS + 1, 2 * width)
        lines[_ONES] = 1.0
        return cls(lines, np.zeros((2, width), np.int64))


@operation
def limits(box: Box | None, column: int) -> tuple[float, float]:
    return -np.inf, np.inf


provide(Box, limits=lambda box, column: (box.lower[column], box.upper[column]))


@small
def limit_held(tree: Tree, column: int, hold: float) -> float:
    """The multiplier adds 2 hold (x + z limit)."""
    lower, upper = limits(tree.box, column)
    return lower if hold > 0 else upper if hold < 0 else 0.0


@small
def leads(tree: Tree, node: Node, slot: int) -> bool:
    return bool(node.index[COLUMN, slot] == tree.space.starts[node.index[TERM, slot]])


@small
def variables(node: Node) -> Any:
    return len(node.memory) - node.info.idle_rows - HEAD


@small
def resize(node: Node, count: int) -> None:
    node.info.idle_rows = len(node.memory) - HEAD - count
    node.info.idle_columns = node.memory.shape[1] - count


@kernel
def relax(room: Relaxation, squares: Floats, tree: Tree, node: Node, variance: float) -> bool:
    """Start from a new quadratic and the node's multipliers, eased until the sum is convex."""
    info, memory, lines, free, count = node.info, node.memory, node.lines, node.info.width, 0
    matrix, places, index = memory[HEAD:], room.places[Z_OF], node.index
    for j in range(1, free):
        memory[ITS_TERM, j] = index[TERM, j]
        memory[ITS_COLUMN, j] = index[COLUMN, j] if lines[SCALE, j] > 0 else -1
        if lines[SCALE, j] == 0:
            lines[LINK, j] = lines[HOLD, j] = 0.0
        if leads(tree, node, j):
            places[j] = free + count
            memory[ITS_TERM, free + count], memory[ITS_COLUMN, free + count] = index[TERM, j], 0
            count += 1
    for j in range(1, free):
        places[j] = places[index[SLOT, tree.space.starts[index[TERM, j]]]]
    count, ease = count + free, _EASE
    for _ in range(_ATTEMPTS):
        for i in range(count):
            clear_row(matrix, i, i + 1)
            if i < free:
                set_row(matrix, i, squares[XX], i, 1.0, i + 1)
        for i in range(1, free):
            z, link, hold = places[i], lines[LINK, i] * max(1 - ease / 5, 0.5), lines[HOLD, i]
            for j in range(free):
                matrix[z, j] += at(squares, (ZX, i, j))
            for j in range(1, i + 1):
                other = at(places, (j,))
                twice = 2.0 if other == z and j < i else 1.0
                matrix[max(z, other), min(z, other)] += twice * at(squares, (ZZ, i, j))
            lines[LINK, i] = link
            matrix[i, 0] += link + hold
            matrix[z, i] -= link
            matrix[z, 0] += hold * limit_held(tree, index[COLUMN, i], hold)
        for j in range(1, free):
            if leads(tree, node, j):
                z, unit = places[j], variance + abs(matrix[places[j], places[j]]) / 2
                lines[CURVE, j] += unit * (ease if lines[CURVE, j] else 2.0)
                matrix[z, 0] -= (lines[CURVE, j] - matrix[z, z]) / 2
                matrix[z, z] = lines[CURVE, j]
        for i in range(1, count):
            memory[_SIZE, i] = matrix[i, i]
            matrix[i, i] *= 1 - rounding(count)
        constant = abs(matrix[0, 0])
        failed = invert(matrix, room.lines, count, room.lines[_PIVOTS])
        tree.scratch.tally[0].work += count**3 / 16 + 200 * count
        if not failed:
            for i in range(count):
                memory[LEAST, i] = -matrix[i, 0]
            info.noise, info.price = rounding(count) * (constant + abs(matrix[0, 0])), 0.0
            clear_row(memory, CHARGE, count)
            resize(node, count)
            return True
        if failed < free:
            return False
        ease *= 3
    return False


@small
def apply(room: Relaxation, node: Node, waiting: int) -> int:
    if waiting:
        apply_waiting(node.memory[HEAD:], room.lines, waiting, variables(node))
    return 0


@kernel
def fetch(room: Relaxation, node: Node, waiting: int, variable: int) -> None:
    current_row(node.memory[HEAD:], room.lines, waiting, variable, variables(node))
    room.lines[waiting, 0] = 0.0


@kernel
def follow(room: Relaxation, tree: Tree, node: Node) -> None:
    """Fix and drop the variables of the terms that have been decided, and find the others."""
    memory, matrix, lines, waiting = node.memory, node.memory[HEAD:], room.lines, 0
    count = variables(node)
    for i in range(count - 1, 0, -1):
        state, column = node.index[STATE, int(memory[ITS_TERM, i])], memory[ITS_COLUMN, i]
        if state == FREE and column >= 0:
            continue
        if column == 0 or (column > 0 and state != IN):  # otherwise it may take any value
            fetch(room, node, waiting, i)
            own, step = lines[waiting, i], (state == IN) - memory[LEAST, i]
            add_row(memory, LEAST, lines, waiting, step / own, count)
            memory[LEAST, 0] += step * step / own if own > 0 else np.nan
            set_row(lines, BATCH + waiting, lines, waiting, -1 / own, count)
            waiting = waiting + 1 if waiting + 1 < BATCH else apply(room, node, BATCH)
        if column == 0:
            memory[CHARGE, 0] += memory[CHARGE, i] * (state == IN)
        elif state == IN and memory[CHARGE, i] != 0:  # so what was added must stay
            clear_row(memory, CHARGE, count)
        count -= 1
        for row in range(HEAD):
            memory[row, i] = memory[row, count]
        for r in range(waiting):
            lines[r, i], lines[BATCH + r, i] = lines[r, count], lines[BATCH + r, count]
        for j in range(i):
            matrix[i, j] = at(matrix, (count, j))
        for j in range(i + 1, count):
            matrix[j, i] = at(matrix, (count, j))
        matrix[i, i] = matrix[count, count]
        resize(node, count)
        tree.scratch.tally[0].work += count * (count / 16 + 6)
    apply(room, node, waiting)
    for j in range(node.info.width):
        room.places[X_OF, j] = 0
    for i in range(1, count):
        term, column = int(memory[ITS_TERM, i]), int(memory[ITS_COLUMN, i])
        if column:
            room.places[X_OF, node.index[SLOT, column]] = i
        else:
            for own in range(tree.space.starts[term], tree.space.starts[term + 1]):
                room.places[Z_OF, node.index[SLOT, own]] = i


@kernel
def set_typical(room: Relaxation, squares: Floats, tree: Tree, node: Node, known: bool) -> None:
    """Fill in CHANCE and COVARIANCE. If `known`, the last quadratic has been followed."""
    pool, chance, places = tree.pool, node.lines[CHANCE], room.places[Z_OF]
    best = pool.scores.subsets[pool.rows[tree.ranking.lists[node.info.high], 0]]
    matrix, weights, term = node.memory[HEAD:], room.lines[SLOPES], node.index[TERM]
    chance[0], squares[COVARIANCE, 0, 0] = 1.0, 0.0
    for i in range(1, node.info.width):
        used, z = 1.0 * best[term[i]], places[i] * known
        if known:
            used += _TRUST * (min(max(node.memory[LEAST, z], 0.0), 1.0) - used)
        chance[i] = _RAREST + (_COMMONEST - _RAREST) * used
        variance, squares[COVARIANCE, i, 0] = chance[i] * (1 - chance[i]), 0.0
        weights[i] = math.sqrt(_CORRELATION * variance / matrix[z, z]) if known else 0.0
        for j in range(1, i + 1):
            other = at(places, (j,))
            both = weights[i] * weights[j] * matrix[max(z, other), min(z, other)] if known else 0.0
            squares[COVARIANCE, i, j] = variance if at(term, (j,)) == term[i] else both


@kernel
def measure(room: Relaxation, tree: Tree, node: Node, constant: float) -> tuple[float, float]:
    """A linear function with the slopes in SLOPES: its value where the quadratic is least, and
    twice what that value falls by for each multiple of it that is added to the quadratic."""
    lines, count = room.lines, variables(node)
    for i in range(1, count):
        constant += at(lines, (SLOPES, i)) * at(node.memory, (LEAST, i))
    times_symmetric(lines, _IMAGE, node.memory[HEAD:], SLOPES, count)
    tree.scratch.tally[0].work += count * (count / 8 + 20)
    return constant, dot(lines, SLOPES, _IMAGE, _ONES, count)


@small
def add_linear(room: Relaxation, node: Node, times: float, value: float, give: float) -> None:
    """Add a multiple of the function that was last measured."""
    memory, count = node.memory, variables(node)
    add_row(memory, LEAST, room.lines, _IMAGE, -times / 2, count)
    rise = times * (value - times * give / 4)
    memory[LEAST, 0] += rise
    node.info.noise += 16 * EPSILON * abs(memory[LEAST, 0]) + node.info.drift * abs(rise)


@kernel
def bound_sizes(room: Relaxation, tree: Tree, node: Node, high: int) -> float:
    """Raise the node's bounds, set the price that suits the sizes up to `high`, and return how far
    the least value then is from closing every size."""
    info, memory, lines, cutoff = node.info, node.memory, room.lines, tree.pool.cutoff
    count, strain = variables(node), 0.0
    for i in range(1, count):
        own = at(memory, (HEAD + i, i))
        strain += own * at(memory, (_SIZE, i)) if own > 0 else np.inf
        lines[SLOPES, i] = at(memory, (ITS_COLUMN, i)) == 0
    info.drift += 16 * EPSILON * strain
    size, give = measure(room, tree, node, float(info.terms))
    if not (give > 0 and info.drift < 1):
        return np.inf
    # Adding `change` to the price takes change * give / 2 from the size at the least value.
    change = even_price(tree, node, high) - info.price
    change = min(max(change, 2 * (size - high) / give), 2 * (size - info.low) / give)
    add_linear(room, node, change, size, give)
    info.price, size = info.price + change, size - change * give / 2
    least, short = memory[LEAST, 0], -np.inf
    for terms in range(info.low, info.high + 1):
        level = least - info.price * terms
        level -= info.noise + info.drift * (abs(least) + abs(info.price) * terms)
        bound = (level + (size - terms) ** 2 / give) / (1 + info.drift)
        if bound > node.bounds[terms]:
            node.bounds[terms] = bound
        if node.bounds[terms] < cutoff[terms]:
            short = max(short, cutoff[terms] * (1 + info.drift) - level)
    return short if abs(least) < np.inf else np.inf


@kernel
def price_decisions(room: Relaxation, tree: Tree, node: Node) -> None:
    """OUT_COST and IN_COST, of which a term has the greatest of its columns'."""
    least, matrix, costs = node.memory[LEAST], node.memory[HEAD:], tree.scratch.lines
    for j in range(1, node.info.width):
        x, z = room.places[X_OF, j], room.places[Z_OF, j]
        used, give = least[z], matrix[z, z]
        costs[IN_COST, j], costs[OUT_COST, j] = (1 - used) ** 2 / give, used * used / give
        if x:
            slope = matrix[max(x, z), min(x, z)] / give
            left = matrix[x, x] - slope * slope * give
            if left > 0:
                costs[OUT_COST, j] += (least[x] - slope * used) ** 2 / left


@kernel
def sweep(room: Relaxation, tree: Tree, node: Node, barrier: float) -> None:
    """One round of coordinate ascent on the multipliers, under a log-determinant barrier.

    Minimised over the other variables, the quadratic in one x and its z has the matrix
    [[a, b], [b, c]] and the slopes -2(p, q) at 0. Multipliers change neither its value at 0, nor
    its least value where z = 1, which is at x = `alone` and is `rise` more. They are best when
    they make it rise * z + a(x - alone * z)² + curve * (z² - z), with the curve near |rise|.
    """
    memory, matrix, lines, own = node.memory, node.memory[HEAD:], room.lines, node.lines
    count, waiting, changes = variables(node), 0, 0
    for j in range(1, node.info.width):
        x, z, column = room.places[X_OF, j], room.places[Z_OF, j], node.index[COLUMN, j]
        xx, xz, zz = matrix[x, x], matrix[max(x, z), min(x, z)], matrix[z, z]
        for r in range(waiting):
            xx += at(lines, (BATCH + r, x)) * at(lines, (r, x))
            xz += at(lines, (BATCH + r, x)) * at(lines, (r, z))
            zz += at(lines, (BATCH + r, z)) * at(lines, (r, z))
        old_x, old_z = memory[LEAST, x], memory[LEAST, z]
        if not x:  # a loose column has only its z
            xx, xz, old_x = 1.0, 0.0, 0.0
        if not xx * zz - xz * xz > 1e-9 * xx * zz > 0:
            continue
        over = 1 / (xx * zz - xz * xz)
        a, b, c = zz * over, -xz * over, xx * over
        p, q, hold = a * old_x + b * old_z, b * old_x + c * old_z, own[HOLD, j]
        drop = p * old_x + q * old_z
        unheld = (p + hold - b) / a
        lower, upper = limits(tree.box, column)
        alone = min(max(unheld, -upper), -lower) if x else 0.0
        new_hold = a * (unheld - alone)
        q += hold * limit_held(tree, column, hold) - new_hold * limit_held(tree, column, new_hold)
        rise = c - 2 * q - a * alone * alone
        curve = 2 * barrier + math.sqrt(4 * barrier * barrier + rise * rise)
        new_z = (curve - rise) / (2 * curve)
        gain = drop - curve * new_z * new_z
        if not gain + barrier * math.log(curve * zz) > _LEAST_GAIN * barrier:
            continue
        own[LINK, j], own[HOLD, j] = own[LINK, j] + b + a * alone, new_hold
        lead = node.index[SLOT, tree.space.starts[node.index[TERM, j]]]
        own[CURVE, lead] += a * alone * alone + curve - c
        memory[_SIZE, z] = max(memory[_SIZE, z], own[CURVE, lead])
        # The other variables keep their regression on these two, whose own inverse changes.
        clear_row(lines, BATCH + waiting, count)
        first, second = waiting, waiting + 1
        if x:
            fetch(room, node, first, x)
        else:
            clear_row(lines, first, count)
        fetch(room, node, second, z)
        d_xx, d_xz, d_zz = 1 / a + alone * alone / curve - xx, alone / curve - xz, 1 / curve - zz
        d_x, d_z = alone * new_z - old_x, new_z - old_z
        for i in range(0, count, LANES):
            row_x, row_z = load(lines, (first, i)), load(lines, (second, i))
            on_x, on_z = a * row_x + b * row_z, b * row_x + c * row_z
            store(lines, (first, i), on_x)
            store(lines, (second, i), on_z)
            store(lines, (BATCH + first, i), d_xx * on_x + d_xz * on_z)
            store(lines, (BATCH + second, i), d_xz * on_x + d_zz * on_z)
            store(memory, (LEAST, i), load(memory, (LEAST, i)) + d_x * on_x + d_z * on_z)
        memory[LEAST, 0] += gain
        node.info.drift += 16 * EPSILON * a * xx
        waiting = waiting + 2 if waiting + 2 < BATCH else apply(room, node, BATCH)
        changes += 1
    apply(room, node, waiting)
    tree.scratch.tally[0].work += 100 * node.info.width + changes * (count * (count / 8 + 6) + 100)
