"""Depth-first branch and bound below one node, for a limited amount of work.

`validation` and `folds` are None unless they give the loss. Numba compiles the search once for
each of the three cases, and drops the code of the other two.
"""

import numpy as np

from miqp_select.kernels.branching import choose_term
from miqp_select.kernels.compiling import entry, small
from miqp_select.kernels.decisions import fill_slots, settle
from miqp_select.kernels.fold_bound import load_fold_bound
from miqp_select.kernels.leaves import screen_leaves, screening_work
from miqp_select.kernels.node import STATE, TERM, Node, node_at, push
from miqp_select.kernels.reference import refer
from miqp_select.kernels.relaxation import (
    IN_COST,
    OUT_COST,
    height,
    price_terms,
    sweep,
)
from miqp_select.kernels.residual_bound import load_residual_bound, worth_loading
from miqp_select.kernels.simd import at
from miqp_select.kernels.sizes import band_end, choose_price, narrow, target
from miqp_select.kernels.space import IN, OUT, Folds
from miqp_select.kernels.tree import Tree
from miqp_select.kernels.validation_bound import (
    load_validation_bound,
    raise_in_costs,
    tune_multipliers,
)

CLOSED, SPLIT, DECIDED, UNDECIDED = -1, -2, -3, -4  # outcomes, other than a term to branch on


@entry
def search(
    whole: Tree,
    validation: bool | None,
    folds: Folds | None,
    nodes: Node,
    sweeps: int,
    budget: float,
) -> int:
    """Search below the bottom node of the stack, and return how many nodes are left open on it.

    The caller fills in that node's STATE, TILT, MULTIPLIER and bounds.
    """
    tree, stack = refer(whole), refer(nodes)
    tally, depth, node = tree.scratch.tally[0], 0, node_at(stack, 0)
    fill_slots(tree.space, node)
    node.info.sweeps = sweeps
    while depth >= 0:
        node = node_at(stack, depth)
        choice = examine(tree, validation, folds, node, budget)
        tally.nodes += 1
        if choice == CLOSED:
            depth -= 1
        else:
            node.info.sweeps = int(tree.tune[2]) if choice == SPLIT else 1
            push(stack, depth)
            depth += 1
            child = node_at(stack, depth)
            if choice == SPLIT:
                child.info.high = band_end(tree, node)
                node.info.low = child.info.high + 1
            else:
                child.index[STATE, choice], node.index[STATE, choice] = IN, OUT
        if tally.work > budget or depth + 1 == len(stack.info):
            break
    return depth + 1


@small
def examine(
    tree: Tree, validation: bool | None, folds: Folds | None, node: Node, budget: float
) -> int:
    """Tighten the node's bound and decide what it can. Returns CLOSED, SPLIT or a term."""
    info, tally = node.info, tree.scratch.tally[0]
    outcome, gap, gap_before, screens = DECIDED, 0.0, 0.0, True
    while True:
        if (outcome == DECIDED and not settle(tree, folds, node)) or not narrow(tree, node):
            return CLOSED
        if folds is None:
            work = screening_work(tree, validation, node)
            if screens and work < node_work(info.width):
                if screen_leaves(tree, validation, node):
                    return CLOSED
                screens = False
        if validation is not None:
            load_validation_bound(tree.space, node, tree.scratch)
        elif folds is not None:
            if info.stale and not load_fold_bound(tree, folds, node):
                return CLOSED
        elif info.stale and worth_loading(node, tree.space.fit_rows, work, tree.tune[8]):
            load_residual_bound(tree.space, tree.ranking, node, tree.scratch)
        if not info.loaded:
            break
        outcome, gap = apply_bound(tree, validation, node)
        if outcome == CLOSED:
            return CLOSED
        if outcome == DECIDED:
            continue
        if not info.loaded:
            break
        if gap_before - gap > tree.tune[26] * gap:  # it is closing fast
            info.sweeps = max(info.sweeps, 1)
        t = choose_price(tree, node, band_end(tree, node))
        if info.sweeps <= 0 or t <= 0 or tally.work > 2 * budget:
            if band_end(tree, node) < info.high and not info.loose:
                return SPLIT
            break
        barrier = tree.tune[5] * t * t + tree.tune[24] * min(gap, 100 * t * t) / info.width
        sweep(tree.space.starts, node, tree.scratch, t, barrier, tree.tune[6])
        info.sweeps, gap_before = info.sweeps - 1, gap
    if validation is None and folds is None:
        steps = steps_to_close(tree, node, gap) if info.loaded else 50.0
        if (
            screens
            and work < tree.tune[7] * steps * node_work(info.width)
            and screen_leaves(tree, validation, node)
        ):
            return CLOSED
    return choose_term(tree, node)


@small
def steps_to_close(tree: Tree, node: Node, gap: float) -> float:
    """Roughly how many exclusions it would take for the bound to close the node."""
    top = gap / tree.tune[13]
    for j in range(1, node.info.width):
        top = max(top, at(tree.scratch.lines, (OUT_COST, j)))
    return gap / top


@small
def node_work(width: int) -> float:
    return width**3 / 32 + 200.0 * width


@small
def apply_bound(tree: Tree, validation: bool | None, node: Node) -> tuple[int, float]:
    """Decide each term that the bound can. Also returns how far the bound is from closing."""
    info, scratch = node.info, tree.scratch
    t = choose_price(tree, node, info.high)
    if validation is not None:
        steps = int(tree.tune[11]) if info.sweeps < 5 else 30
        tune_multipliers(
            tree.space, node, scratch, t, target(tree, node, t), tree.rows, steps, tree.tune
        )
        if not info.loaded:
            return UNDECIDED, np.inf
    gap, outcome = target(tree, node, t) - height(node, t), UNDECIDED
    if gap <= 0:
        return CLOSED, gap
    price_terms(tree.space.starts, node, scratch, t)
    if validation is not None:
        raise_in_costs(node, scratch)
    for j in range(1, info.width):
        needed = at(scratch.lines, (OUT_COST, j)) >= gap
        useless = at(scratch.lines, (IN_COST, j)) >= gap
        if needed or useless:
            term, choice = node.index[TERM, j], IN if needed else OUT
            if (needed and useless) or node.index[STATE, term] == -choice:
                return CLOSED, gap
            node.index[STATE, term], outcome = choice, DECIDED
    return outcome, gap
