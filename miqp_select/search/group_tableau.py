"""Estimates of the loss after each one-term change, where terms have several columns.

They come from the Gram matrix, as in tableau.py, and only put the moves in order.
"""

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics.compiling import entry, kernel
from miqp_select.search.tableau import Tableau, flip

_LEAST_PIVOT = 1e-9


@kernel
def sweep_term(tableau: Tableau, starts: Ints, term: int, wanted: bool) -> None:
    """Here the tableau's `subset` is by column. One that adds nothing is left out."""
    for j in range(starts[term], starts[term + 1]):
        if tableau.subset[j - 1] != wanted and tableau.matrix[j, j] > _LEAST_PIVOT:
            flip(tableau, j - 1)


@kernel
def flipped(
    tableau: Tableau, starts: Ints, term: int, used: bool, block: Floats
) -> tuple[float, int]:
    """The loss with the term flipped, and how many columns change. `block` is room for them."""
    matrix, first, width = tableau.matrix, starts[term], starts[term + 1] - starts[term]
    loss, changed, held_out = matrix[0, 0], 0, len(tableau.subset) + 1
    for a in range(width):
        for b in range(a + 1):
            block[a, b] = matrix[first + a, first + b]
        block[width, a] = matrix[first + a, 0]
    for a in range(width):
        counts = tableau.subset[first + a - 1] == used and block[a, a] > _LEAST_PIVOT
        over = 1 / block[a, a] if counts else 0.0
        loss, changed = loss + (2 * used - 1) * block[width, a] ** 2 * over, changed + counts
        for b in range(width, a, -1):
            slope = block[b, a] * over
            for c in range(a + 1, min(b + 1, width)):
                block[b, c] -= slope * block[c, a]
            block[b, a] = slope
    if len(matrix) == held_out:
        return loss, changed
    loss = 0.0
    for a in range(width - 1, -1, -1):
        for b in range(a + 1, width):
            block[width, a] -= block[b, a] * block[width, b]
    for r in range(held_out, len(matrix)):
        error = matrix[r, 0]
        for a in range(width):
            error -= matrix[r, first + a] * block[width, a]
        loss += error * error
    return loss, changed


@entry
def estimate_moves(
    tableau: Tableau, starts: Ints, subset: Mask, block: Floats, losses: Floats, ranks: Ints
) -> None:
    """As `tableau.price_moves`, with each move's rank."""
    for wanted in (False, True):
        for term in range(len(subset)):
            if subset[term] == wanted:
                sweep_term(tableau, starts, term, wanted)
    dropped = -1
    for row in range(len(losses)):
        while row and (dropped < 0 or not subset[dropped]):
            dropped += 1
        if row:
            sweep_term(tableau, starts, dropped, False)
        rank = 0
        for column in tableau.subset:
            rank += column
        for term in range(len(subset)):
            losses[row, term], changed = np.inf, 0
            if not (row and subset[term]):
                losses[row, term], changed = flipped(tableau, starts, term, subset[term], block)
            ranks[row, term] = rank - changed if subset[term] else rank + changed
        if row:
            sweep_term(tableau, starts, dropped, True)
            dropped += 1
