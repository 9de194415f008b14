"""The quadratic for the loss on validation rows.

With A and c from the training rows, b is some subset's training fit only if b_j (Ab - c)_j = 0 for
each j. Adding any multiples of these to the validation loss changes nothing at such a b, and the
multipliers are chosen to raise the quadratic's minimum while it stays convex. Using column j also
forces (Ab - c)_j = 0, which raises the bound by (Au - c)_j² / (AVA)_jj.
"""

import math

from miqp_select.arrays import Floats
from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.dense import add_row, invert, mirror, multiply, rounding, set_row
from miqp_select.kernels.node import (
    COLUMN,
    FIT,
    MULTIPLIER,
    PULL,
    SCALE,
    TILT,
    WEIGHT,
    Node,
    Scratch,
    doubtful,
)
from miqp_select.kernels.relaxation import (
    IN_COST,
    PIVOTS,
    SPARE,
    height,
    load_quadratic,
)
from miqp_select.kernels.simd import LANES, at, load, spread, store
from miqp_select.kernels.space import Space

TRAIN, HELD_OUT, SUMMED, PRODUCT, TRANSPOSED, CURVATURE = range(6)  # of Scratch.squares
POINT, SLACK, STEP, BEFORE = range(SPARE, SPARE + 4)  # of Scratch.lines: u, Au - c, ...
# These two affect only speed: in noise variances, and as a share of the gap.
_LEAST_BARRIER, _LEAST_PROMISE = 0.005, 0.2
SAFE_MULTIPLIER = 0.5  # equal multipliers add a multiple of A, which is convex


@kernel
def form_grams(space: Space, node: Node, scratch: Scratch) -> None:
    squares, width = scratch.squares, node.info.width
    multiply(squares[TRAIN], node.data, node.data, 0, space.fit_rows, width, True)
    multiply(squares[HELD_OUT], node.data, node.data, space.fit_rows, len(node.data), width, True)
    mirror(squares[TRAIN], width)
    for j in range(width):
        squares[HELD_OUT, 0, j] = squares[HELD_OUT, j, 0]
    scratch.tally[0].work += len(node.data) * width * (width + 8) / 24


@kernel
def load_validation_bound(space: Space, node: Node, scratch: Scratch) -> None:
    lines, width = node.lines, node.info.width
    form_grams(space, node, scratch)
    for attempt in range(0 if node.info.trouble < 0 else 2, 4):
        if load_multipliers(space, node, scratch):
            return
        keep = 0.9 if attempt == 0 else 0.5 if attempt == 1 else 0.0
        for j in range(1, width):
            lines[MULTIPLIER, j] = keep * lines[MULTIPLIER, j] + (1 - keep) * SAFE_MULTIPLIER
            lines[TILT, j] *= keep


@kernel
def load_multipliers(space: Space, node: Node, scratch: Scratch) -> bool:
    train, held_out = scratch.squares[TRAIN], scratch.squares[HELD_OUT]
    summed, lines, width = scratch.squares[SUMMED], node.lines, node.info.width
    lines[MULTIPLIER, 0], largest = 0.0, 0.0
    for i in range(width):
        largest = max(largest, abs(lines[MULTIPLIER, i]))
    for i in range(width):
        own = lines[MULTIPLIER, i]
        for j in range(0, i + 1, LANES):
            mean = 0.5 * (own + load(lines, (MULTIPLIER, j)))
            store(summed, (i, j), load(held_out, (i, j)) + mean * load(train, (i, j)))
        # The parts may cancel, so the allowance for rounding is on their sizes, not on the sum.
        lines[SCALE, i], lines[WEIGHT, i] = held_out[i, i] + largest * train[i, i], 1.0
        summed[i, i] -= rounding(width) * lines[SCALE, i]
    return load_quadratic(space.starts, summed, width, node, scratch)


@small
def log_determinant(pivots: Floats, width: int) -> float:
    total, product = 0.0, 1.0
    for j in range(1, width):
        product *= pivots[j]
        if j % 8 == 0 or j == width - 1:
            total, product = total + math.log(product), 1.0
    return total


@kernel
def tune_multipliers(
    space: Space, node: Node, scratch: Scratch, t: float, goal: float, rows: float
) -> None:
    """Damped Newton steps on the bound plus a log-determinant barrier, straight after a load.

    Unless the bound has reached `goal`, it leaves what `raise_in_costs` needs.
    """
    lines, spare, width = node.lines, scratch.lines, node.info.width
    # A barrier of about the gap over the width leaves children a well-centred start.
    least = _LEAST_BARRIER * min(goal, 1e3) / rows
    barrier = least + min(max(goal - height(node, t), 0.0), 1e3 * least) / width
    steps = 30 if node.info.sweeps > 5 else 1
    merit = height(node, t) + barrier * log_determinant(spare[PIVOTS], width)
    for step in range(steps + 1):
        shortfall = goal - height(node, t)
        differentiate(node, scratch, t)
        if step == steps or shortfall <= 0:
            return
        if not newton_step(node, scratch, barrier) > _LEAST_PROMISE * shortfall:
            return
        set_row(spare, BEFORE, lines, MULTIPLIER, 1.0, width)
        for halvings in range(7):
            length = 0.5**halvings if halvings < 6 else 0.0
            set_row(lines, MULTIPLIER, spare, BEFORE, 1.0, width)
            add_row(lines, MULTIPLIER, spare, STEP, length, width)
            if load_multipliers(space, node, scratch):
                reached = height(node, t) + barrier * log_determinant(spare[PIVOTS], width)
                if reached > merit:
                    merit = reached
                    break
        else:
            steps = step + 1
        if not node.info.loaded:
            return


@kernel
def differentiate(node: Node, scratch: Scratch, t: float) -> None:
    """u, Au - c and VA."""
    train, spare, width = scratch.squares[TRAIN], scratch.lines, node.info.width
    set_row(spare, POINT, node.lines, FIT, 1.0, width)
    add_row(spare, POINT, node.lines, PULL, -t, width)
    set_row(spare, SLACK, train, 0, -1.0, width)
    for j in range(1, width):
        add_row(spare, SLACK, train, j, spare[POINT, j], width)
    multiply(scratch.squares[PRODUCT], node.inverse, train, 1, width, width, False)
    scratch.tally[0].work += width**3 / 12 + 2 * width**2


@kernel
def newton_step(node: Node, scratch: Scratch, barrier: float) -> float:
    """Put the Newton direction in STEP, and return twice the gain that it promises."""
    squares, spare, width = scratch.squares, scratch.lines, node.info.width
    product, transposed, curvature = squares[PRODUCT], squares[TRANSPOSED], squares[CURVATURE]
    multiply(curvature, squares[TRAIN], product, 1, width, width, True)
    for i in range(1, width):
        for j in range(1, i + 1):
            transposed[i, j] = at(product, (j, i))
    for i in range(1, width):
        point, slack = spare[POINT, i], spare[SLACK, i]
        for j in range(0, i + 1, LANES):
            v, ava = load(node.inverse, (i, j)), load(curvature, (i, j))
            va, av = load(product, (i, j)), load(transposed, (i, j))
            of_bound = (slack * v + point * av) * load(spare, (SLACK, j))
            of_bound += (slack * va + point * ava) * load(spare, (POINT, j))
            store(curvature, (i, j), 0.5 * (of_bound + barrier * (va * av + v * ava)))
        curvature[i, 0] = point * slack + barrier * product[i, i]
        curvature[i, i] *= 1 + 1e-10
    curvature[0, 0] = 0.0
    scratch.tally[0].work += width**3 / 8 + 150 * width
    if invert(curvature, spare, width, spare[PIVOTS]):
        return 0.0
    for j in range(width):
        spare[STEP, j] = curvature[j, 0]
    return curvature[0, 0]


@kernel
def raise_in_costs(space: Space, node: Node, scratch: Scratch) -> None:
    train, product = scratch.squares[TRAIN], scratch.squares[PRODUCT]
    spare, width = scratch.lines, node.info.width
    for j in range(0, width, LANES):
        curve = spread(0.0)
        for r in range(1, width):
            curve += load(train, (r, j)) * load(product, (r, j))
        store(spare, (STEP, j), curve)
    cancelled = 0.0  # bounds what cancellation can take from (AVA)_jj, as a share of A_jj
    for j in range(1, width):
        cancelled += rounding(width) * node.inverse[j, j] * train[j, j]
    for j in range(1, width):
        cost = spare[SLACK, j] ** 2 / (spare[STEP, j] + cancelled * train[j, j])
        # A dependent column is held at 0, and need not meet its normal equation.
        if cost > spare[IN_COST, j] and train[j, j] > doubtful(space, node, node.index[COLUMN, j]):
            spare[IN_COST, j] = cost
