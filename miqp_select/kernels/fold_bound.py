"""The quadratic for a cross-validated loss.

A fold's error is |(I - H)⁻¹e|², which is at least e'[2(I - H)⁻¹ - I]e because x² >= 2x - 1. That
form only grows with H, and H only grows as columns are added. So with the H of the included
columns alone, it is a weighted sum of squares below the loss of every subset under the node.
"""

import numpy as np

from miqp_select.kernels.compiling import kernel
from miqp_select.kernels.dense import add_row, multiply, set_row, sum_squares
from miqp_select.kernels.folds import MAX_GROWTH
from miqp_select.kernels.node import COLUMN, SCALE, STATE, WEIGHT, Node
from miqp_select.kernels.relaxation import load_easing
from miqp_select.kernels.scoring import fit_folds, fold_loss
from miqp_select.kernels.space import IN, Folds
from miqp_select.kernels.tree import Tree


@kernel
def load_fold_bound(tree: Tree, folds: Folds, node: Node) -> bool:
    """False if no subset under the node is eligible."""
    space, scratch, bench = tree.space, tree.scratch, tree.bench
    data, weighted, gram, free = bench.data, bench.spare, scratch.squares[0], node.info.width
    for j in range(free):
        bench.columns[j] = node.index[COLUMN, j]
    for term in range(len(scratch.subset)):
        scratch.subset[term] = node.index[STATE, term] == IN
    width, strained = fit_folds(space, folds, scratch.subset, bench, free), False
    scratch.tally[0].work += len(folds.data) * width * (2 * (width - free) + width / 16)
    for fold in range(len(bench.growth)):
        strained |= not bench.growth[fold] < MAX_GROWTH
    for r in range(folds.starts[-1]):
        set_row(weighted, r, weighted, r, 2.0, width)
        add_row(weighted, r, data, r, -1.0, width)
    multiply(gram, data, weighted, 0, folds.starts[-1], width, True)
    for j in range(free, width):
        gram[j, j] += sum_squares(data, 0, len(folds.data), j) == 0
    for j in range(free):
        node.lines[SCALE, j], node.lines[WEIGHT, j] = gram[j, j], 1.0
    load_easing(space.starts, gram, width, node, scratch)
    return not strained or fold_loss(space, folds, scratch.subset, bench) < np.inf
