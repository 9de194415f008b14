"""A quadratic below the cross-validated error, which charges each free column for its leverage.

Let W be the response and the free columns, with the included ones projected out, and G = W'W. A
subset's residuals on all rows are e = Wx, where x is 1 and then minus its coefficients. On one
fold let C = W'W, and let G - P be what G would be on the other folds' rows. Leaving the fold out
changes the fit by some u on its rows, and the coefficients of W by (G - P)⁻¹Px on the subset's
columns. The fold's error is |e|² + 2e'u + |u|², and

    e'u  >=  x'(P - C)x + 2d'Px - d'(G - P)d     for any d that is zero outside the subset,
    |u|² >=  2v'u - |v|²                         for any v.

Take d = az, where z is 1 on the columns in use and a is any vector. Let g = W'v, and let f be the
same with the included columns refitted on the other folds, as P is to C. Completing the square,

    error  >=  x'(2P - C)x + 2x'(f - g) + 4d'(Px + f/2) - 2d'(G - P)d - f'(G - P)⁻¹f / 2 - |v|².

That is a quadratic in x and z. Both a and v are chosen for a *typical* subset, which has each term
with some chance; the choice affects only how tight the bound is.

A column that nearly depends on others is *loose*: it has no a, and its x is never held at zero. So
the loose columns can be replaced by an orthogonal basis of their span.
"""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.losses.folds.leave_out import (
    BLOCK,
    Folds,
    clear,
    combine,
    express,
    invert_fold,
    most_growth,
    row_leverage,
    set_frame,
)
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import (
    EPSILON,
    add_products,
    add_row,
    clear_row,
    copy,
    dot,
    invert,
    mirror,
    multiply,
    set_row,
    sum_squares,
)
from miqp_select.numerics.simd import LANES, at, first_lanes, load, spread, store, total
from miqp_select.search.fitting import list_columns, orthogonalise
from miqp_select.search.node import COLUMN, DIAGONAL, SCALE, WEIGHT, Node
from miqp_select.search.tree import Tree, mark_subset

# Rows of Node.lines, which are free while no V is loaded.
INFLATION, CHANCE = DIAGONAL, WEIGHT  # and SCALE is the column's sum of squares, or 0 if loose

# Charges.squares, by slot. The quadratic is x'(XX)x + 2z'(ZX)x + z'(ZZ)z, where z[0] is 0.
XX, ZX, ZZ = range(3)
COVARIANCE = 3  # of z in the typical subset, whose mean is CHANCE. The caller fills both in
_GRAM, _SOLVER, _HELD, _LEVERS, _SPARE = range(4, 9)  # G, see `expect`, P, and (I - Q'Q)⁻¹Q'W
# Charges.lines, by slot.
_X, _VARYING = 0, 1  # see `expect`
_TIGHT, _OVER = 2, 3  # CHANCE, or 0 for a loose column; and 1 / the diagonal of G
_LINEAR = 4  # the sum of f - g, with half the constant added to entry 0
_A, _SHIFT, _G, _F = range(5, 9)  # within one fold
_ONES, _LEFT = 9, 10

_MOST_INFLATION = 1e8
_LEAST_SCALE = 1e-4  # a column that is smaller than this has lost digits to the included ones
_SHARE = 1e-9  # of the loss, that is given up to cover the rounding of x'(XX)x


class Charges(NamedTuple):
    """Room to build the quadratic."""

    squares: Floats
    lines: Floats
    blocks: Floats  # for some rows at a time
    growths: Floats  # their 1 / (1 - leverage), or 0 where that is too much
    order: Ints  # 0, 1, 2 and so on

    @classmethod
    def of(cls, width: int) -> "Charges":
        squares = simd.zeros(_SPARE + 1, simd.padded(width), width)
        lines = simd.zeros(_LEFT + 1, width)
        lines[_ONES] = 1.0
        return cls(squares, lines, simd.zeros(4, BLOCK, width), np.zeros(BLOCK), np.arange(width))


@small
def building_work(folds: Folds, node: Node, charged: bool) -> float:
    free, fitted = node.info.width + 4, node.info.rank + node.info.aliased + 4
    rows, width = folds.starts[-1], free + fitted
    if len(folds.leverage):
        return rows * (width * (fitted / 10 + 2) + free * free * (0.05 + 0.3 * charged) + 40)
    each = width * fitted * width / 10 + (free**3 / 16 + 200 * free) * charged + 150 * fitted
    return rows * width * (fitted / 10 + width / 20 + 1) + each * len(folds.starts)


@kernel
def build(folds: Folds, room: Charges, tree: Tree, node: Node, charged: bool) -> tuple[float, bool]:
    """Fill in the quadratic; unless `charged`, only XX, with a and v at 0.

    Returns the relative error to allow for, which is infinite if there is no quadratic, and
    whether a fold had too much leverage to be charged at all.
    """
    space, bench, squares, free = tree.space, tree.bench, room.squares, node.info.width
    for j in range(free):
        bench.columns[j] = node.index[COLUMN, j]
    mark_subset(tree.scratch, node, tree.scratch.picks, 0)
    width = list_columns(space.starts, tree.scratch.subset, bench.columns, free)
    orthogonalise(space.data, space.fit_rows, len(space.data), space, bench, free, width)
    tree.scratch.tally[0].work += len(space.data) * width * (width + 16) / 4
    loose = loosen(folds, room, tree, node, width) if charged else 0
    if is_hopeless(loose, free) or (charged and not expect(folds, room, node)):
        return np.inf, False
    error, mixed = set_frame(folds, space, bench, free, width), 1 if loose else free
    for part in range(XX, ZZ + 1):
        clear(squares[part], free, free)
    clear_row(room.lines, _LINEAR, free)
    most = most_growth(error, 1e-6)  # which the drift allows for
    if len(folds.leverage):
        growth, strained = add_rows(folds, room, mixed, free, width, most, charged)
    else:
        growth, strained = add_folds(folds, room, mixed, free, width, most, charged)
    if charged and space.fit_rows > space.factor_rows:
        add_ridge(room, tree, free)
    # A search that is handed back loses its quadratic, so one build must not use up its budget.
    tree.scratch.tally[0].work += min(building_work(folds, node, charged), 0.7 * tree.budget)
    # An error of r in a column moves the loss by at most _SHARE of itself plus r²x² / _SHARE.
    quadratic, drift = squares[XX], _SHARE + 8 * error * growth
    for j in range(free):
        size = 0.0
        for i in range(width):
            size += abs(at(folds.frame, (i, j)))
        quadratic[j, j] *= 1 - 16 * EPSILON * (free + 8) * growth
        quadratic[j, j] -= free * growth * (4 * EPSILON * size) ** 2 / _SHARE
        quadratic[j, j] += size == 0
        squares[ZZ, j, j] -= (1e-7 + free * drift) * abs(squares[ZZ, j, j])
    for j in range(free):
        quadratic[j, 0] += room.lines[_LINEAR, j] * (1 + (j == 0))
    return drift, strained


@small
def is_hopeless(loose: int, free: int) -> bool:
    return 2 * loose > free + 8


@kernel
def loosen(folds: Folds, room: Charges, tree: Tree, node: Node, width: int) -> int:
    """Fill in SCALE, INFLATION and G. Returns how many columns are loose."""
    space, data, lines, free = tree.space, tree.bench.data, node.lines, node.info.width
    gram, inverse, loose, found = room.squares[_GRAM], room.squares[_SPARE], 0, 1
    for j in range(free):
        lines[SCALE, j] = 1.0
    while found:
        multiply(gram, data, data, 0, space.factor_rows, free, True)
        copy(inverse, gram, free, free, True)
        for j in range(1, free):
            if lines[SCALE, j] > 0:
                lines[SCALE, j] = max(gram[j, j], _LEAST_SCALE)
            size = max(lines[SCALE, j], gram[j, j])
            inverse[j, j] += 1e-12 * size + (size == 0)
        failed, found = invert(inverse, folds.waiting, free, folds.waiting[-1]), 0
        for j in range(1, free):
            lines[INFLATION, j] = inverse[j, j] * gram[j, j]
            inflated = j == failed if failed else inverse[j, j] * lines[SCALE, j] > _MOST_INFLATION
            if inflated and lines[SCALE, j] > 0:
                lines[SCALE, j] = 0.0
                found += 1
        loose += found
        if is_hopeless(loose, free):
            return loose
        if found:
            separate(room, tree, node, width)
    if space.fit_rows > space.factor_rows:
        add_products(gram, data, data, space.factor_rows, space.fit_rows, free, True)
    for j in range(1, free):
        gram[j, j] += gram[j, j] == 0
    mirror(gram, free)
    return loose


@kernel
def separate(room: Charges, tree: Tree, node: Node, width: int) -> None:
    """Make the loose columns on the bench orthogonal, largest first, and zero what is noise."""
    space, data, left, free = tree.space, tree.bench.data, room.lines[_LEFT], node.info.width
    rows = len(space.data) + width
    for j in range(free):
        left[j] = node.lines[SCALE, j] == 0
    while True:
        pivot, norm, noise = 0, -1.0, 0.0
        for j in range(1, free):
            own = sum_squares(data, 0, space.factor_rows, j) if left[j] else -1.0
            if own > norm:
                pivot, norm = j, own
        if not pivot:
            return
        left[pivot], noise = 0.0, 1e-28 * sum_squares(data, len(space.data), rows, pivot)
        for r in range(0 if norm > noise else rows):
            data[r, pivot] = 0.0
        for j in range(1, free if norm > noise else 0):
            if left[j]:
                along = 0.0
                for r in range(space.factor_rows):
                    along += at(data, (r, j)) * at(data, (r, pivot))
                for r in range(rows):
                    data[r, j] -= along / norm * at(data, (r, pivot))
        tree.scratch.tally[0].work += 3 * rows * free


@kernel
def expect(folds: Folds, room: Charges, node: Node) -> bool:
    """The typical subset's x, and the inverse of the mean of G z z', which gives a.

    _VARYING is what x differs by, times the chance, in the subsets that have the column.
    """
    gram, solver, lines = room.squares[_GRAM], room.squares[_SOLVER], room.lines
    free, chance = node.info.width, node.lines[CHANCE]
    for i in range(free):
        for j in range(i + 1):
            both = chance[i] * at(chance, (j,)) + at(room.squares, (COVARIANCE, i, j))
            solver[i, j] = at(gram, (i, j)) * both
    if invert(solver, folds.waiting, free, folds.waiting[-1]):
        return False
    lines[_X, 0], lines[_VARYING, 0], lines[_TIGHT, 0], solver[0, 0] = 1.0, 0.0, 0.0, 0.0
    for j in range(1, free):
        lines[_X, j], lines[_VARYING, j] = -chance[j] * solver[j, 0], (chance[j] - 1) * solver[j, 0]
        lines[_TIGHT, j], solver[j, 0] = chance[j] * (node.lines[SCALE, j] > 0), 0.0
        lines[_OVER, j] = 1 / gram[j, j]
    lines[_OVER, 0] = 0.0
    mirror(solver, free)
    for i in range(free):
        for j in range(free):
            solver[i, j] *= lines[_TIGHT, i] * (at(lines, (_TIGHT, j)) > 0)
    return True


@small
def along(matrix: Floats, i: int, lines: Floats, line: int, width: int) -> float:
    products = spread(0.0)
    for j in range(0, width, LANES):
        products += first_lanes(load(matrix, (i, j)) * load(lines, (line, j)), width - j)
    return total(products)


@kernel
def add_ridge(room: Charges, tree: Tree, free: int) -> None:
    """Under a ridge, x does not make the errors least, so the bound must be told where it is.

    Gx is zero on a subset's columns. Add the multiples of zGx that cancel the errors' slope.
    """
    data, lines, squares = tree.bench.data, room.lines, room.squares
    clear_row(lines, _G, free)
    for r in range(tree.space.factor_rows, tree.space.fit_rows):
        e = along(data, r, lines, _X, free)
        for j in range(0, free, LANES):
            w = load(data, (r, j))
            store(lines, (_G, j), load(lines, (_G, j)) + w * (e + w * load(lines, (_VARYING, j))))
    clear_row(lines, _A, free)
    for j in range(1, free):
        add_row(lines, _A, squares[_SOLVER], j, lines[_G, j], free)
    for j in range(1, free):
        add_row(squares[ZX], j, squares[_GRAM], j, lines[_A, j], free)


@kernel
def add_rows(
    folds: Folds, room: Charges, mixed: int, free: int, width: int, most: float, charged: bool
) -> tuple[float, bool]:
    """Where each fold is one row w with leverage h, P = sww' for s = 1 / (1 - h), and f = swv."""
    block, lines, squares, count = folds.block, room.lines, room.squares, len(folds.leverage)
    scaled, slopes, moves, pulls = room.blocks[0], room.blocks[1], room.blocks[2], room.blocks[3]
    growths, greatest, strained = room.growths, 1.0, False
    clear(squares[_HELD], free, free)
    for top in range(0, count, BLOCK):
        rows = min(BLOCK, count - top)
        express(folds, top, rows, mixed, width)
        for r in range(rows):
            s = 1 / max(1 - row_leverage(block, r, free, width), 1e-30)
            strained, s = strained or not s < most, s if s < most else 0.0
            growths[r], greatest = s, max(greatest, s)
            set_row(scaled, r, block, r, max(2 * s - 1, 1.0), free)
        add_products(squares[XX], block, scaled, 0, rows, free, True)
        if not charged:
            continue
        for r in range(rows):
            s, e = growths[r], along(block, r, lines, _X, free)
            for j in range(0, free, LANES):
                w = load(block, (r, j))
                store(scaled, (r, j), s * w * (e + w * load(lines, (_VARYING, j))))
        clear(slopes, rows, free)
        combine(slopes, scaled, rows, room.order, squares[_SOLVER], 1, free, free)
        for r in range(rows):
            s, e = growths[r], along(block, r, lines, _X, free)
            for j in range(0, free, LANES):
                w = load(block, (r, j))
                own = s * w * w * load(lines, (_OVER, j))
                a = load(slopes, (r, j)) * (1.0 + own)
                store(slopes, (r, j), a)
                store(moves, (r, j), a * w)
            set_row(pulls, r, moves, r, 2 * s, free)
            h = folds.leverage[top + r]
            if s > 0 and h < 1:  # f'(G - P)⁻¹f is at most `spill` times v²
                spill = max(1 / (1 - h) - s, 0.0)
                v = ((s - 1) * e + s * along(moves, r, lines, _TIGHT, free)) / (1 + spill / 2)
                add_row(lines, _LINEAR, block, r, (s - 1) * v, free)
                lines[_LINEAR, 0] -= (1 + spill / 2) * v * v / 2
                block[r, 0] += v / 2
        add_products(squares[ZX], pulls, block, 0, rows, free, False)
        add_products(squares[ZZ], pulls, moves, 0, rows, free, True)
        add_products(squares[_HELD], slopes, slopes, 0, rows, free, True)
    for i in range(free * charged):
        for j in range(0, i + 1, LANES):
            both = load(squares, (_HELD, i, j)) * load(squares, (_GRAM, i, j))
            store(squares, (ZZ, i, j), load(squares, (ZZ, i, j)) - 2.0 * both)
    return greatest, strained


@kernel
def add_folds(
    folds: Folds, room: Charges, mixed: int, free: int, width: int, most: float, charged: bool
) -> tuple[float, bool]:
    """With L = (I - Q'Q)⁻¹Q'W on a fold, P = C + W'QL."""
    gram, squares, fitted = folds.gram, room.squares, width + 1 - free
    held, levers, greatest, strained = squares[_HELD], squares[_LEVERS], 1.0, False
    for fold in range(len(folds.starts) - 1):
        growth = invert_fold(folds, fold, mixed, free, width)
        copy(held, gram, free, free, True)
        if growth < most:
            mirror(folds.inverse, fitted + 1)
            clear(levers, fitted, free)
            shifted = gram[free - 1 :]  # so that Q's rows count from 1, as in the inverse
            combine(levers, folds.inverse[1:], fitted, room.order, shifted, 1, fitted + 1, free)
            add_products(held, gram[free:], levers, 0, fitted, free, True)
        strained, greatest = strained or not growth < most, max(greatest, min(growth, most))
        for i in range(free):
            add_row(squares[XX], i, held, i, 2.0, i + 1)
            add_row(squares[XX], i, gram, i, -1.0, i + 1)
        if charged and growth < most:
            charge_fold(folds, room, free, fitted)
    return greatest, strained


@kernel
def charge_fold(folds: Folds, room: Charges, free: int, fitted: int) -> None:
    gram, squares, lines, width = folds.gram, room.squares, room.lines, free + fitted
    held, levers, rest = squares[_HELD], squares[_LEVERS], squares[_SPARE]
    mirror(held, free)
    clear_row(lines, _A, free)
    for j in range(1, free):
        pull = along(held, j, lines, _X, free) + held[j, j] * lines[_VARYING, j]
        add_row(lines, _A, squares[_SOLVER], j, pull, free)
    # v is the typical subset's u: [W, Q] times _SHIFT.
    for j in range(free):
        lines[_A, j] /= max(1 - held[j, j] * lines[_OVER, j], 0.1)
        lines[_SHIFT, j] = lines[_A, j] * lines[_TIGHT, j]
    for i in range(fitted):
        shift = along(levers, i, lines, _X, free) + along(levers, i, lines, _SHIFT, free)
        lines[_SHIFT, free + i] = shift
    clear_row(lines, _G, width)
    for i in range(width):
        for j in range(0, i, LANES):
            part = first_lanes(lines[_SHIFT, i] * load(gram, (i, j)), i - j)
            store(lines, (_G, j), load(lines, (_G, j)) + part)
        lines[_G, i] += along(gram, i, lines, _SHIFT, i + 1)
    set_row(lines, _F, lines, _G, 1.0, free)
    for i in range(fitted):
        add_row(lines, _F, levers, i, lines[_G, free + i], free)
    for i in range(free):
        set_row(rest, i, squares[_GRAM], i, 1.0, i + 1)
        add_row(rest, i, held, i, -1.0, i + 1)
        for j in range(0, i + 1, LANES):
            both = -2 * lines[_A, i] * load(lines, (_A, j)) * load(rest, (i, j))
            store(squares, (ZZ, i, j), load(squares, (ZZ, i, j)) + both)
        add_row(squares[ZX], i, held, i, 2 * lines[_A, i], free)
        rest[i, i] -= 1e-10 * squares[_GRAM, i, i]
        rest[i, 0] = lines[_F, i]
    rest[0, 0], length = 0.0, dot(lines, _SHIFT, _G, _ONES, width)
    if invert(rest, folds.waiting, free, folds.waiting[-1]) or not length > 0:
        return
    share = length / (length + rest[0, 0] / 2)  # of v that is worth taking
    for j in range(free):
        lines[_LINEAR, j] += share * (lines[_F, j] - lines[_G, j])
        squares[ZX, j, 0] += share * lines[_A, j] * lines[_F, j]
    lines[_LINEAR, 0] -= share * length * (1 + 1e-6) / 2
