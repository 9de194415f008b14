"""The loss after each one-term change to a subset, for heuristics.

This works on the Gram matrix, which is quick but loses digits on collinear data. It only
proposes: whatever a heuristic keeps is scored from the data.
"""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics.compiling import entry, kernel
from miqp_select.numerics.dense import add_row, column_norms, set_row
from miqp_select.numerics.reference import refer
from miqp_select.numerics.simd import LANES, at, load, spread, store
from miqp_select.search.rules import Rules, obeys

LEAST_PIVOT = 1e-13


class Tableau(NamedTuple):
    """The Gram matrix of [y, X] swept on the columns of `subset`, over any validation rows."""

    matrix: Floats
    subset: Mask
    lines: Floats


@kernel
def flip(tableau: Tableau, term: int) -> None:
    """The sweep operator, which is its own inverse."""
    matrix, j, width = tableau.matrix, term + 1, len(tableau.subset) + 1
    over = 1 / matrix[j, j]
    set_row(matrix, j, matrix, j, over, width)
    for i in range(len(matrix)):
        if i != j:
            factor = -matrix[i, j]
            add_row(matrix, i, matrix, j, factor, width)
            matrix[i, j] = factor * over
    matrix[j, j] = over
    tableau.subset[term] = not tableau.subset[term]


@kernel
def price_flips(tableau: Tableau, losses: Floats) -> None:
    matrix, lines, width = tableau.matrix, tableau.lines, len(tableau.subset) + 1
    held_out = matrix[width:]
    for j in range(0, width if len(held_out) else 0, LANES):
        along = spread(0.0)
        for r in range(len(held_out)):
            along += at(held_out, (r, 0)) * load(held_out, (r, j))
        store(lines, (0, j), along)
    column_norms(lines, 1, held_out, len(held_out), width)
    for j in range(1, width):
        step = matrix[j, 0] / matrix[j, j]
        if not matrix[j, j] > LEAST_PIVOT:
            losses[j - 1] = np.inf
        elif len(held_out):
            losses[j - 1] = lines[1, 0] - step * (2 * lines[0, j] - step * lines[1, j])
        else:
            losses[j - 1] = matrix[0, 0] - step * matrix[0, j]


@kernel
def move_to(tableau: Tableau, subset: Mask) -> None:
    for wanted in (False, True):
        for term in range(len(subset)):
            changes = subset[term] == wanted and tableau.subset[term] != wanted
            if changes and tableau.matrix[term + 1, term + 1] > LEAST_PIVOT / 10:
                flip(tableau, term)


@entry
def add_best(tableau: Tableau, subsets: Mask, losses: Floats) -> int:
    """Make each row of `subsets` the one before it with the best term added, and put its loss in
    losses[0]. Returns how many rows are filled. losses[1] is room."""
    for step in range(1, len(subsets)):
        move_to(tableau, subsets[step - 1])
        price_flips(tableau, losses[1])
        best, least = -1, np.inf
        for term in range(subsets.shape[1]):
            subsets[step, term] = subsets[step - 1, term]
            if not subsets[step, term] and losses[1, term] < least:
                best, least = term, losses[1, term]
        if best < 0:
            return step
        subsets[step, best], losses[0, step] = True, least
    return len(subsets)


@entry
def price_moves(tableau: Tableau, subset: Mask, losses: Floats) -> None:
    """losses[0, t] is the loss with term t flipped. Any further row i has the loss when the
    subset's i-th term is dropped and term t is added."""
    matrix, width = tableau.matrix, len(subset) + 1
    move_to(tableau, subset)
    price_flips(tableau, losses[0])
    row = 0
    for term in range(len(subset) if len(losses) > 1 else 0):
        row += subset[term]
        if not (subset[term] and tableau.subset[term]):
            continue
        if len(matrix) > width:
            flip(tableau, term)
            price_flips(tableau, losses[row])
            flip(tableau, term)
            continue
        i = term + 1
        over = 1 / matrix[i, i]
        without = matrix[0, 0] + matrix[i, 0] ** 2 * over
        for j in range(1, width):
            slope = at(matrix, (i, j)) * over
            pivot = at(matrix, (j, j)) + slope * at(matrix, (i, j))
            along = at(matrix, (0, j)) + slope * matrix[i, 0]
            losses[row, j - 1] = without - along * along / pivot if pivot > LEAST_PIVOT else np.inf


@entry
def allow_moves(rules: Rules, subset: Mask, paid: Ints, allowed: Mask) -> None:
    """Of the moves that are marked, as in `price_moves`, unmark those that break a rule."""
    own, dropped = refer(rules), -1
    for row in range(len(allowed)):
        while row and (dropped < 0 or not subset[dropped]):
            dropped += 1
        if row:
            subset[dropped] = False
        for term in range(len(subset)):
            if allowed[row, term]:
                subset[term] = not subset[term]
                allowed[row, term] = obeys(own, subset, paid)
                subset[term] = not subset[term]
        if row:
            subset[dropped] = True
            dropped += 1
