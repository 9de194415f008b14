"""The quadratic for the loss on validation rows.

With A and c from the training rows, b is some subset's training fit only if b_j (Ab - c)_j = 0 for
each j. Adding any multiples of these to the validation loss changes nothing at such a b, and the
multipliers are chosen to raise the quadratic's minimum while it stays convex. Using column j also
forces (Ab - c)_j = 0, which raises the bound by (Au - c)_j² / (AVA)_jj.
"""

import math
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import add_row, invert, mirror, multiply, rounding, set_row
from miqp_select.numerics.simd import LANES, at, load, spread, store
from miqp_select.search.box_multipliers import tune_multipliers
from miqp_select.search.node import COLUMN, FIT, OWN, PULL, SCALE, TILT, WEIGHT, Node, doubtful
from miqp_select.search.scratch import IN_COST, Scratch
from miqp_select.search.sizes import choose_price, target
from miqp_select.search.space import Space
from miqp_select.search.tilt import height, load_quadratic
from miqp_select.search.tilting import restore_constraints, shortfall_at
from miqp_select.search.tree import Tree

MULTIPLIER = OWN  # a row of Node.lines
BY_EQUATIONS, BY_OWN_FIT = 1, 2  # a node's stage: which bound it has
# Of Validation.squares. The two Gram matrices last from `form_grams` until the next decision, and
# the others within one `equations_shortfall`.
TRAIN, HELD_OUT, PRODUCT, TRANSPOSED, CURVATURE = range(5)
POINT, SLACK, STEP, BEFORE = range(4)  # of Validation.lines, within one bound: u, Au - c, ...
# These two affect only speed: in noise variances, and as a share of the shortfall.
_LEAST_BARRIER, _LEAST_PROMISE = 0.005, 0.2
SAFE_MULTIPLIER = 0.5  # equal multipliers add a multiple of A, which is convex


class Validation(NamedTuple):
    scoring: Space  # the training rows, then the validation rows
    first: int  # where the validation rows start in a node's data
    squares: Floats
    lines: Floats
    copied: Floats  # a node's validation rows, within one load

    @classmethod
    def of(cls, scoring: Space, first: int, searching: bool) -> "Validation":
        width = (int(scoring.starts[-1]) + 2) * searching
        squares, lines = simd.zeros(5, simd.padded(width), width), simd.zeros(4, width)
        return cls(scoring, first, squares, lines, simd.zeros(len(scoring.data), width))


@kernel
def form_grams(loss: Validation, space: Space, node: Node, scratch: Scratch) -> None:
    squares, width = loss.squares, node.info.width
    multiply(squares[TRAIN], node.data, node.data, 0, space.fit_rows, width, True)
    multiply(squares[HELD_OUT], node.data, node.data, space.fit_rows, len(space.data), width, True)
    mirror(squares[TRAIN], width)
    for j in range(width):
        squares[HELD_OUT, 0, j] = squares[HELD_OUT, j, 0]
    scratch.tally[0].work += len(space.data) * width * (width + 8) / 24


@kernel
def load_equations(loss: Validation, tree: Tree, node: Node) -> None:
    lines, width, blank = node.lines, node.info.width, True
    form_grams(loss, tree.space, node, tree.scratch)
    for j in range(1, width):
        blank &= lines[MULTIPLIER, j] == 0
    for j in range(1, width if blank else 0):
        lines[MULTIPLIER, j] = SAFE_MULTIPLIER
    for attempt in range(0 if node.info.trouble < 0 else 2, 4):
        if load_multipliers(loss, tree, node):
            return
        keep = 0.9 if attempt == 0 else 0.5 if attempt == 1 else 0.0
        for j in range(1, width):
            lines[MULTIPLIER, j] = keep * lines[MULTIPLIER, j] + (1 - keep) * SAFE_MULTIPLIER
            lines[TILT, j] *= keep


@kernel
def load_multipliers(loss: Validation, tree: Tree, node: Node) -> bool:
    train, held_out = loss.squares[TRAIN], loss.squares[HELD_OUT]
    summed, lines, width = tree.scratch.gram, node.lines, node.info.width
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
    if load_quadratic(tree.space.starts, summed, width, node, tree.scratch):
        restore_constraints(tree, node)
    return bool(node.info.loaded)


@kernel
def equations_shortfall(loss: Validation, tree: Tree, node: Node) -> float:
    """For straight after `load_equations`."""
    t = node.info.price = choose_price(tree, node, node.info.high)
    tune_multipliers(tree.box, tree, node, t)
    tune_equations(loss, tree, node, t)
    if not node.info.loaded:
        return np.inf
    short = shortfall_at(tree, node, t)
    if short > 0:
        raise_in_costs(loss, tree.space, node, tree.scratch)
    return short


@small
def log_determinant(pivots: Floats, width: int) -> float:
    total, product = 0.0, 1.0
    for j in range(1, width):
        product *= pivots[j]
        if j % 8 == 0 or j == width - 1:
            total, product = total + math.log(product), 1.0
    return total


@kernel
def tune_equations(loss: Validation, tree: Tree, node: Node, t: float) -> None:
    """Damped Newton steps on the bound plus a log-determinant barrier, straight after a load.

    Unless the bound closes the node, it leaves what `raise_in_costs` needs.
    """
    lines, spare, scratch, width = node.lines, loss.lines, tree.scratch, node.info.width
    goal = target(tree, node, t)
    # A barrier of about the shortfall over the width leaves children a well-centred start.
    least = _LEAST_BARRIER * min(goal, 1e3) / tree.rows
    barrier = least + min(max(goal - height(node, t), 0.0), 1e3 * least) / width
    steps = 30 if node.info.sweeps > 5 else 1
    merit = height(node, t) + barrier * log_determinant(scratch.pivots, width)
    for step in range(steps + 1):
        shortfall = target(tree, node, t) - height(node, t)
        differentiate(loss, node, scratch, t)
        if step == steps or shortfall <= 0:
            return
        if not newton_step(loss, node, scratch, barrier) > _LEAST_PROMISE * shortfall:
            return
        set_row(spare, BEFORE, lines, MULTIPLIER, 1.0, width)
        for halvings in range(7):
            length = 0.5**halvings if halvings < 6 else 0.0
            set_row(lines, MULTIPLIER, spare, BEFORE, 1.0, width)
            add_row(lines, MULTIPLIER, spare, STEP, length, width)
            if load_multipliers(loss, tree, node):
                reached = height(node, t) + barrier * log_determinant(scratch.pivots, width)
                if reached > merit:
                    merit = reached
                    break
        else:
            steps = step + 1
        if not node.info.loaded:
            return


@kernel
def differentiate(loss: Validation, node: Node, scratch: Scratch, t: float) -> None:
    """u, Au - c and VA."""
    train, spare, width = loss.squares[TRAIN], loss.lines, node.info.width
    set_row(spare, POINT, node.lines, FIT, 1.0, width)
    add_row(spare, POINT, node.lines, PULL, -t, width)
    set_row(spare, SLACK, train, 0, -1.0, width)
    for j in range(1, width):
        add_row(spare, SLACK, train, j, spare[POINT, j], width)
    multiply(loss.squares[PRODUCT], node.inverse, train, 1, width, width, False)
    scratch.tally[0].work += width**3 / 12 + 2 * width**2


@kernel
def newton_step(loss: Validation, node: Node, scratch: Scratch, barrier: float) -> float:
    """Put the Newton direction in STEP, and return twice the gain that it promises."""
    squares, spare, width = loss.squares, loss.lines, node.info.width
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
    if invert(curvature, scratch.pending, width, scratch.pivots):
        return 0.0
    for j in range(width):
        spare[STEP, j] = curvature[j, 0]
    return curvature[0, 0]


@kernel
def raise_in_costs(loss: Validation, space: Space, node: Node, scratch: Scratch) -> None:
    train, product = loss.squares[TRAIN], loss.squares[PRODUCT]
    spare, width = loss.lines, node.info.width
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
        if (
            train[j, j] > doubtful(space, node, node.index[COLUMN, j])
            and cost > scratch.lines[IN_COST, j]
        ):
            scratch.lines[IN_COST, j] = cost
