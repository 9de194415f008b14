"""Depth-first branch and bound below one node, for a limited amount of work."""

import numpy as np

from miqp_select.numerics.compiling import entry, folded, kernel, small
from miqp_select.numerics.reference import refer
from miqp_select.numerics.simd import at
from miqp_select.search import seam, signed_leaves  # noqa: F401  (it provides an operation)
from miqp_select.search.branching import choose_term, is_blind
from miqp_select.search.decisions import fill_slots, settle
from miqp_select.search.node import STATE, TERM, Node, node_at, push
from miqp_select.search.scratch import IN_COST, OUT_COST, Scratch
from miqp_select.search.sizes import band_end, narrow
from miqp_select.search.space import IN, OUT
from miqp_select.search.tree import Tree

CLOSED, SPLIT, DECIDED, UNDECIDED = -1, -2, -3, -4  # outcomes, other than a term to branch on

# These affect only speed.
_SWEEPS_IF_OUT = 2  # at least, after a term is left out; other nodes have one
_MOST_STEPS, _STEPS_UNBOUNDED = 36.0, 100.0


@entry
def descend(whole: Tree, nodes: Node) -> int:
    """Search below the bottom node of the stack, and return how many nodes are left open on it.

    The caller blanks that node's info, and fills in its STATE, multipliers, bounds and sweeps.
    The child that includes a term goes first, and its sibling waits in the parent's place.
    """
    tree, stack = refer(whole), refer(nodes)
    tally, depth = tree.scratch.tally[0], 0
    fill_slots(tree.space, node_at(stack, 0))
    while depth >= 0:
        node = node_at(stack, depth)
        choice = examine(tree, node)
        tally.nodes += 1
        if choice == CLOSED:
            depth -= 1
        elif choice != SPLIT and node.info.width - 1 <= tree.few:
            tally.halted = True
            break
        else:
            node.info.sweeps = 1
            push(stack, depth)
            depth += 1
            child = node_at(stack, depth)
            if choice == SPLIT:
                child.info.high = band_end(tree, node)
                node.info.low = child.info.high + 1
            else:
                child.index[STATE, choice], node.index[STATE, choice] = IN, OUT
                node.info.sweeps = _SWEEPS_IF_OUT
        if tally.work > tree.budget or depth + 1 == len(stack.info):
            break
    return depth + 1


@folded
def examine(tree: Tree, node: Node) -> int:
    """Tighten the node's bound and decide what it can. Returns CLOSED, SPLIT or a term."""
    loss, info = tree.loss, node.info
    outcome, short, before, overflowed = DECIDED, np.inf, 0.0, False
    while True:
        if (outcome == DECIDED and not settle(tree, node)) or not narrow(tree, node):
            return CLOSED
        work = np.inf if overflowed else seam.screening_work(loss, tree, node)
        if work < node_work(info.width):
            if seam.screen(loss, tree, node):
                return CLOSED
            overflowed, work = True, np.inf
        if not seam.load(loss, tree, node):
            return CLOSED
        short = seam.shortfall(loss, tree, node)
        if short <= 0:
            return CLOSED
        if not short < np.inf:
            break
        outcome = decide_terms(tree.scratch, node, short)
        if outcome == CLOSED:
            return CLOSED
        if outcome == UNDECIDED:
            overdue = tree.scratch.tally[0].work > 2 * tree.budget
            if overdue or not seam.improve(loss, tree, node, short, before):
                break
            info.sweeps, before = info.sweeps - 1, short
    if before == 0 and not narrow(tree, node):  # so that the children inherit a new bound
        return CLOSED
    if short < np.inf and band_end(tree, node) < info.high and not is_blind(tree, node):
        return SPLIT
    branching_work = steps_to_close(tree.scratch, node, short) * node_work(info.width) / 2
    if work < branching_work and seam.screen(loss, tree, node):
        return CLOSED
    return choose_term(tree, node)


@kernel
def decide_terms(scratch: Scratch, node: Node, short: float) -> int:
    """Decide each term whose exclusion or inclusion would close the node."""
    outcome = UNDECIDED
    for j in range(1, node.info.width):
        needed = at(scratch.lines, (OUT_COST, j)) >= short
        useless = at(scratch.lines, (IN_COST, j)) >= short
        if needed or useless:
            term, choice = node.index[TERM, j], IN if needed else OUT
            if (needed and useless) or node.index[STATE, term] == -choice:
                return CLOSED
            node.index[STATE, term], outcome = choice, DECIDED
    return outcome


@small
def steps_to_close(scratch: Scratch, node: Node, short: float) -> float:
    """Roughly how many exclusions it would take for the bound to close the node."""
    if not short < np.inf:
        return _STEPS_UNBOUNDED
    top = short / _MOST_STEPS
    for j in range(1, node.info.width):
        top = max(top, at(scratch.lines, (OUT_COST, j)))
    return short / top


@small
def node_work(width: int) -> float:
    return width**3 / 32 + 200.0 * width
