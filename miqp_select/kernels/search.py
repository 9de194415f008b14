"""Depth-first branch and bound below one node, for a limited amount of work.

`validation` and `folds` are None unless they give the loss. Numba compiles the search once for
each of the three cases, and drops the code of the other two.
"""

import numpy as np

from miqp_select.kernels.branching import choose_term
from miqp_select.kernels.compiling import entry, small
from miqp_select.kernels.decisions import fill_slots, settle
from miqp_select.kernels.fold_bound import load_fold_bound
from miqp_select.kernels.leaves import can_screen, leaf_terms, screen_leaves, screening_work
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

# These affect only speed.
_SWEEPS_AFTER_SPLIT = 3
_FAST = 0.15  # sweeps go on while each closes this share of the gap that is left
_BARRIER_BY_PRICE, _BARRIER_BY_GAP = 0.04, 0.4
_MOST_STEPS, _STEPS_UNBOUNDED = 24.0, 50.0


@entry
def search(
    whole: Tree, validation: bool | None, folds: Folds | None, nodes: Node, budget: float
) -> int:
    """Search below the bottom node of the stack, and return how many nodes are left open on it.

    The caller fills in that node's STATE, TILT, MULTIPLIER, bounds and sweeps. The child that
    includes a term goes first, and its sibling waits in the parent's place.
    """
    tree, stack = refer(whole), refer(nodes)
    tally, depth = tree.scratch.tally[0], 0
    fill_slots(tree.space, node_at(stack, 0))
    while depth >= 0:
        node = node_at(stack, depth)
        choice = examine(tree, validation, folds, node, budget)
        tally.nodes += 1
        if choice == CLOSED:
            depth -= 1
        else:
            node.info.sweeps = _SWEEPS_AFTER_SPLIT if choice == SPLIT else 1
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
    info, scratch = node.info, tree.scratch
    outcome, gap, gap_before, overflowed = DECIDED, 0.0, 0.0, False
    while True:
        if (outcome == DECIDED and not settle(tree, folds, node)) or not narrow(tree, node):
            return CLOSED
        terms = leaf_terms(tree, node)
        work = screening_work(tree, node, terms)
        screens = not overflowed and can_screen(validation, node, terms, work)
        if folds is None:
            if screens and work < node_work(info.width):
                if screen_leaves(tree, validation, node):
                    return CLOSED
                overflowed, screens = True, False
        elif info.stale and not load_fold_bound(tree, folds, node):
            return CLOSED
        if validation is not None:
            load_validation_bound(tree.space, node, scratch)
        elif folds is None and info.stale and worth_loading(node, tree.space.fit_rows, work):
            load_residual_bound(tree.space, tree.ranking, node, scratch)
        outcome, gap = apply_bound(tree, validation, node) if info.loaded else (UNDECIDED, 0.0)
        if outcome == CLOSED:
            return CLOSED
        if outcome == DECIDED:
            continue
        if not info.loaded:
            break
        t = choose_price(tree, node, band_end(tree, node))
        wanted = info.sweeps > 0 or gap_before - gap > _FAST * gap
        if not wanted or t <= 0 or scratch.tally[0].work > 2 * budget:
            if band_end(tree, node) < info.high and not info.loose:
                return SPLIT
            break
        barrier = _BARRIER_BY_PRICE * t * t + _BARRIER_BY_GAP * min(gap, 100 * t * t) / info.width
        sweep(tree.space.starts, node, scratch, t, barrier)
        info.sweeps, gap_before = info.sweeps - 1, gap
    if folds is None and screens:
        branching_work = steps_to_close(tree, node, gap) * node_work(info.width)
        if work < branching_work and screen_leaves(tree, validation, node):
            return CLOSED
    return choose_term(tree, node)


@small
def steps_to_close(tree: Tree, node: Node, gap: float) -> float:
    """Roughly how many exclusions it would take for the bound to close the node."""
    if not node.info.loaded:
        return _STEPS_UNBOUNDED
    top = gap / _MOST_STEPS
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
        tune_multipliers(tree.space, node, scratch, t, target(tree, node, t), tree.rows)
        if not info.loaded:
            return UNDECIDED, np.inf
    gap, outcome = target(tree, node, t) - height(node, t), UNDECIDED
    if gap <= 0:
        return CLOSED, gap
    price_terms(tree.space.starts, node, scratch, t)
    if validation is not None:
        raise_in_costs(tree.space, node, scratch)
    for j in range(1, info.width):
        needed = at(scratch.lines, (OUT_COST, j)) >= gap
        useless = at(scratch.lines, (IN_COST, j)) >= gap
        if needed or useless:
            term, choice = node.index[TERM, j], IN if needed else OUT
            if (needed and useless) or node.index[STATE, term] == -choice:
                return CLOSED, gap
            node.index[STATE, term], outcome = choice, DECIDED
    return outcome, gap
