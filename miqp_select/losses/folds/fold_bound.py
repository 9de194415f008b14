"""The quadratic for a cross-validated loss.

A fold's error is |(I - H)⁻¹e|², which is at least e'[2(I - H)⁻¹ - I]e because x² >= 2x - 1. That
form only grows with H, and H only grows as columns are added. So with the H of the included
columns alone, it is a weighted sum of squares below the loss of every subset under the node.
"""

import numpy as np

from miqp_select.losses.folds.leave_out import MAX_GROWTH, Folds, fit_folds, fold_loss
from miqp_select.numerics.dense import add_row, multiply, set_row, sum_squares
from miqp_select.search.node import COLUMN, SCALE, WEIGHT, Node
from miqp_select.search.tilting import load_tilted
from miqp_select.search.tree import Tree, mark_subset


def load_fold_bound(folds: Folds, tree: Tree, node: Node) -> bool:
    """False if no subset under the node is eligible."""
    if not (node.info.stale or node.info.added):
        return True
    space, scratch, bench = tree.space, tree.scratch, tree.bench
    data, weighted, gram, free = bench.data, folds.errors, scratch.gram, node.info.width
    for j in range(free):
        bench.columns[j] = node.index[COLUMN, j]
    mark_subset(scratch, node, scratch.picks, 0)
    width, strained = fit_folds(space, folds, scratch.subset, bench, free), False
    scratch.tally[0].work += len(folds.data) * width * (2 * (width - free) + width / 16)
    for fold in range(len(folds.growth)):
        strained |= not folds.growth[fold] < MAX_GROWTH
    for r in range(folds.starts[-1]):
        set_row(weighted, r, weighted, r, 2.0, width)
        add_row(weighted, r, data, r, -1.0, width)
    multiply(gram, data, weighted, 0, folds.starts[-1], width, True)
    for j in range(free, width):
        gram[j, j] += sum_squares(data, 0, len(folds.data), j) == 0
    for j in range(free):
        node.lines[SCALE, j], node.lines[WEIGHT, j] = gram[j, j], 1.0
    load_tilted(tree, node, gram, width)
    if len(space.total) and not node.info.rank:  # no subset is fitted by these terms alone
        return True
    return not strained or fold_loss(space, folds, scratch.subset, bench) < np.inf
