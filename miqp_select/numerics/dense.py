"""Linear algebra on small padded matrices.

A symmetric matrix is kept in its lower triangle. Library calls do not serve at these sizes: they
cost more than the work, and bring their own threads.
"""

from typing import Any

from miqp_select.arrays import Floats
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.simd import LANES, WIDE, at, first_lanes, load, spread, store, total

EPSILON = 2.220446049250313e-16
BATCH = 8  # rank-one updates that wait to be applied together


@small
def rounding(width: int) -> float:
    """A share of a Gram matrix's diagonal that outweighs the rounding errors in its factors.

    Those errors are a symmetric perturbation of about EPSILON * sqrt(G_ii * G_jj) an entry, whose
    norm is below this. A matrix deflated by it is therefore below the true one, and so is every
    residual sum of squares that is computed from it.
    """
    return 4 * EPSILON * (width + 8)


@small
def add_row(target: Floats, i: int, source: Floats, r: int, factor: float, width: int) -> None:
    """target[i] += factor * source[r]."""
    for j in range(0, width, LANES):
        store(target, (i, j), load(target, (i, j)) + factor * load(source, (r, j)))


@small
def set_row(target: Floats, i: int, source: Floats, r: int, factor: float, width: int) -> None:
    """target[i] = factor * source[r]."""
    for j in range(0, width, LANES):
        store(target, (i, j), factor * load(source, (r, j)))


@small
def clear_row(target: Floats, i: int, width: int) -> None:
    for j in range(0, width, LANES):
        store(target, (i, j), spread(0.0))


@kernel
def copy(target: Floats, source: Floats, rows: int, width: int, lower: bool) -> None:
    for i in range(rows):
        set_row(target, i, source, i, 1.0, i + 1 if lower else width)


@small
def load_four(matrix: Floats, i: int, j: int) -> tuple[Any, Any, Any, Any]:
    """The vectors at column j of four rows, from row i on."""
    a, b = load(matrix, (i, j)), load(matrix, (i + 1, j))
    return a, b, load(matrix, (i + 2, j)), load(matrix, (i + 3, j))


@small
def store_four(matrix: Floats, i: int, j: int, vectors: tuple[Any, Any, Any, Any]) -> None:
    store(matrix, (i, j), vectors[0])
    store(matrix, (i + 1, j), vectors[1])
    store(matrix, (i + 2, j), vectors[2])
    store(matrix, (i + 3, j), vectors[3])


@small
def add_multiples(sums: Any, factors: Any, part: Any) -> tuple[Any, Any, Any, Any]:
    """Each of four sums, plus its own factor times `part`."""
    a, b = sums[0] + factors[0] * part, sums[1] + factors[1] * part
    return a, b, sums[2] + factors[2] * part, sums[3] + factors[3] * part


@small
def across(matrix: Floats, i: int, j: int) -> tuple[float, float, float, float]:
    a, b = at(matrix, (i, j)), at(matrix, (i, j + 1))
    return a, b, at(matrix, (i, j + 2)), at(matrix, (i, j + 3))


@kernel
def add_products(
    target: Floats, left: Floats, right: Floats, first: int, last: int, width: int, lower: bool
) -> None:
    """target += left[first:last].T @ right[first:last], in blocks that stay in registers."""
    for i in range(0, width, LANES if WIDE else 4):
        for j in range(0, i + 1 if lower else width, LANES):
            near = load_four(target, i, j)
            far = load_four(target, i + 4, j) if WIDE else near
            for r in range(first, last):
                row = load(right, (r, j))
                near = add_multiples(near, across(left, r, i), row)
                if WIDE:
                    far = add_multiples(far, across(left, r, i + 4), row)
            store_four(target, i, j, near)
            if WIDE:
                store_four(target, i + 4, j, far)


@kernel
def multiply(
    target: Floats, left: Floats, right: Floats, first: int, last: int, width: int, lower: bool
) -> None:
    """target = left[first:last].T @ right[first:last]."""
    for i in range((width + LANES - 1) // LANES * LANES):
        clear_row(target, i, i + 1 if lower else width)
    for top in range(first, last, 128):  # rows that stay in the cache
        add_products(target, left, right, top, min(top + 128, last), width, lower)


@kernel
def mirror(matrix: Floats, width: int) -> None:
    """Fill the upper triangle from the lower."""
    for i in range(width):
        for j in range(i):
            matrix[j, i] = at(matrix, (i, j))


@kernel
def sum_squares(data: Floats, first: int, last: int, column: int) -> float:
    even, odd = 0.0, 0.0
    for r in range(first, last):
        even, odd = odd, even + at(data, (r, column)) ** 2
    return even + odd


@kernel
def column_norms(target: Floats, i: int, data: Floats, rows: int, width: int) -> None:
    """target[i] = the sum of squares of each column."""
    for j in range(0, width, LANES):
        even = odd = spread(0.0)
        for r in range(rows):
            even, odd = odd, even + load(data, (r, j)) * load(data, (r, j))
        store(target, (i, j), even + odd)


@small
def dot(lines: Floats, a: int, b: int, c: int, width: int) -> float:
    """The sum of the products of three rows."""
    products = spread(0.0)
    for j in range(0, width, LANES):
        product = load(lines, (a, j)) * load(lines, (b, j)) * load(lines, (c, j))
        products += first_lanes(product, width - j)
    return total(products)


@kernel
def project(data: Floats, fit_rows: int, rows: int, width: int, pivot: int, norm: float) -> None:
    """Replace columns 0..width-1 by their residuals on column `pivot`.

    The fit uses the first `fit_rows` rows, on which the pivot's sum of squares is `norm`. This is
    a step of modified Gram-Schmidt, so it is backward stable for least squares.
    """
    for j in range(0, width, LANES):
        a, b, c, d = spread(0.0), spread(0.0), spread(0.0), spread(0.0)
        for r in range(fit_rows):
            a, b, c, d = b, c, d, a + at(data, (r, pivot)) * load(data, (r, j))
        slope = first_lanes(((a + b) + (c + d)) * (1 / norm), width - j)
        for r in range(rows):
            store(data, (r, j), load(data, (r, j)) - at(data, (r, pivot)) * slope)


@kernel
def eliminate_by(data: Floats, rows: int, width: int, pivot: int, slopes: Floats) -> None:
    """Take slopes[j] times column `pivot` from each column j below `width`."""
    for r in range(rows):
        own = data[r, pivot]
        for j in range(width):
            data[r, j] -= own * slopes[j]


@kernel
def times_symmetric(lines: Floats, target: int, matrix: Floats, source: int, width: int) -> None:
    """lines[target] = matrix @ lines[source], over entries 1 to width - 1. Entry 0 becomes 0."""
    clear_row(lines, target, width)
    lines[source, 0] = 0.0
    for i in range(1, width):
        along, own = spread(0.0), lines[source, i]
        for j in range(0, i, LANES):
            entries = first_lanes(load(matrix, (i, j)), i - j)
            along += first_lanes(entries * load(lines, (source, j)), i - j)
            store(lines, (target, j), load(lines, (target, j)) + own * entries)
        lines[target, i] += total(along) + own * matrix[i, i]
    lines[target, 0] = 0.0


@small
def current_row(matrix: Floats, waiting: Floats, count: int, j: int, width: int) -> None:
    """Put row j of a symmetric matrix, with its `count` waiting updates, in waiting[count].

    Update r adds the outer product of waiting[r] and waiting[BATCH + r].
    """
    set_row(waiting, count, matrix, j, 1.0, j + 1)
    for i in range(j + 1, width):
        waiting[count, i] = at(matrix, (i, j))
    for i in range(0, width, LANES):
        row = load(waiting, (count, i))
        for r in range(count):
            row += at(waiting, (BATCH + r, j)) * load(waiting, (r, i))
        store(waiting, (count, i), row)


@small
def apply_waiting(matrix: Floats, waiting: Floats, count: int, width: int) -> None:
    add_products(matrix, waiting[BATCH:], waiting, 0, count, width, True)


@kernel
def invert(matrix: Floats, waiting: Floats, width: int, pivots: Floats) -> int:
    """Turn [[a, c'], [c, M]] into [[c'Vc - a, (Vc)'], [Vc, V]], where V is the inverse of M.

    Returns 0, or the row whose pivot shows that M is not positive definite.
    """
    count = 0
    for j in range(1, width):
        current_row(matrix, waiting, count, j, width)
        pivots[j] = waiting[count, j]
        if not pivots[j] > 0:
            return j
        set_row(waiting, BATCH + count, waiting, count, -1 / pivots[j], width)
        for i in range(j):
            matrix[j, i] = -at(waiting, (BATCH + count, i))
        for i in range(j + 1, width):
            matrix[i, j] = -at(waiting, (BATCH + count, i))
        matrix[j, j] = -1 / pivots[j]
        count += 1
        for r in range(count):  # row j is now up to date
            waiting[r, j] = waiting[BATCH + r, j] = 0.0
        if count == BATCH or j == width - 1:
            apply_waiting(matrix, waiting, count, width)
            count = 0
    for i in range(width):
        set_row(matrix, i, matrix, i, -1.0, i + 1)
    for i in range(1, width):
        matrix[i, 0] = -matrix[i, 0]
    return 0
