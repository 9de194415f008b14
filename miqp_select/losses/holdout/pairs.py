"""Screening every way to add the last one or two columns, by the loss on validation rows.

The coefficients come from the Gram matrix, so their error grows with a pair's variance inflation.
A pair is passed over only if it misses the cutoff by more than that error can explain.
"""

import numpy as np

from miqp_select.losses.holdout.normal_equations import HELD_OUT, TRAIN, Validation, form_grams
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.dense import rounding
from miqp_select.numerics.simd import LANES, all_positive, first_lanes, lesser, load, store
from miqp_select.search.leaves import cutoff_for, is_allowed, leaf_terms, offer_suspects
from miqp_select.search.node import COLUMN, Node, doubtful
from miqp_select.search.tree import Tree, mark_subset

TRAIN_DIAGONAL, HELD_DIAGONAL, TOLERANCE, MARGIN = range(4)  # of Validation.lines, in one screen


@kernel
def screen_pairs(held_out: Validation, tree: Tree, node: Node) -> bool:
    """`seam.screen`, where it applies."""
    most = leaf_terms(tree, node)
    if most > 2 or node.info.free < node.info.width - 1 or not held_out.first:
        return False
    form_grams(held_out, tree.space, node, tree.scratch)
    for terms in range(1, most + 1):
        cutoff = cutoff_for(tree, node, terms)
        if cutoff > -np.inf and not offer_suspects(
            tree, node, list_by_error(held_out, tree, node, terms, cutoff), terms
        ):
            return False
    return True


@small
def list_by_error(held_out: Validation, tree: Tree, node: Node, terms: int, cutoff: float) -> int:
    """Like `leaves.list_suspects`, for one or two terms."""
    scratch, suspects, width = tree.scratch, tree.scratch.suspects, node.info.width
    train, held, lines = held_out.squares[TRAIN], held_out.squares[HELD_OUT], held_out.lines
    mark_subset(scratch, node, scratch.picks, 0)
    for j in range(width):
        lines[TRAIN_DIAGONAL, j], lines[HELD_DIAGONAL, j] = train[j, j], held[j, j]
        lines[TOLERANCE, j] = doubtful(tree.space, node, node.index[COLUMN, j])
    count, error = 0, 8 * rounding(len(tree.space.data))
    # A single column h is a pair whose column j is orthogonal to all else, and zero where held out.
    for j in range(2, width) if terms == 2 else range(width, width + 1):
        real = 1.0 * (terms == 2)
        row = j if terms == 2 else 0
        a_jj, c_j = train[row, row] * real + 1 - real, train[row, 0] * real
        b_jj, d_j = held[row, row] * real, held[row, 0] * real
        for h in range(0, j, LANES):
            a_hh, b_hh = load(lines, (TRAIN_DIAGONAL, h)), load(lines, (HELD_DIAGONAL, h))
            a_jh, b_jh = real * load(train, (row, h)), real * load(held, (row, h))
            c_h, d_h = load(train, (0, h)), load(held, (0, h))
            determinant = a_jj * a_hh - a_jh * a_jh
            over = 1.0 / determinant
            beta_j, beta_h = (a_hh * c_j - a_jh * c_h) * over, (a_jj * c_h - a_jh * c_j) * over
            squares = beta_j * beta_j * b_jj + beta_h * beta_h * b_hh
            products = beta_j * beta_h * b_jh - beta_j * d_j - beta_h * d_h
            loss = held[0, 0] + squares + 2.0 * products
            # The most that each coefficient could be, in training, times its size when held out.
            reach = train[0, 0] * (a_hh * b_jj + a_jj * b_hh) * over
            margin = error * a_jj * a_hh * over * (held[0, 0] + reach)
            dependent = a_jj * load(lines, (TOLERANCE, h)) + a_hh * (real * lines[TOLERANCE, row])
            slack = lesser(
                determinant - dependent - 100 * error * a_jj * a_hh, loss - margin - cutoff
            )
            store(lines, (MARGIN, 0), slack)
            if all_positive(first_lanes(slack - 1.0, j - h) + 1.0):
                continue
            for i in range(max(h, 1), min(h + LANES, j)):
                if not lines[MARGIN, i - h] > 0:
                    if count == len(suspects):
                        return -1
                    suspects[count, 0], suspects[count, 1] = i, row
                    count += is_allowed(tree, node, count, terms)
    scratch.tally[0].work += 2 * width * (width if terms == 2 else 4)
    return count
