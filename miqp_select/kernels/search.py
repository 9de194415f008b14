"""Depth-first branch and bound below one node, for a limited amount of work.

`validation` and `folds` are None unless they give the loss. Numba compiles the search once for
each of the three cases, and drops the code of the other two.
"""

import math
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.kernels.compiling import entry, kernel, small
from miqp_select.kernels.dense import column_norms, copy, project, sum_squares
from miqp_select.kernels.fold_bound import load_fold_bound
from miqp_select.kernels.leaves import MAX_LEAF_TERMS, form_gram, leaf_work, screen
from miqp_select.kernels.node import (
    COLUMN,
    DIAGONAL,
    FIT,
    SCALE,
    SLOT,
    STATE,
    TERM,
    TILT,
    Node,
    Scratch,
    node_at,
    push,
    vacate,
)
from miqp_select.kernels.pool import Pool, insert
from miqp_select.kernels.reference import refer
from miqp_select.kernels.relaxation import (
    IN_COST,
    OUT_COST,
    SPARE,
    allow_for_rounding,
    hold_at_zero,
    moments,
    price_terms,
    shift_tilt,
    sweep,
)
from miqp_select.kernels.residual_bound import load_residual_bound
from miqp_select.kernels.rules import propagate
from miqp_select.kernels.scoring import UNDETERMINED, Bench, score
from miqp_select.kernels.simd import LANES, at, load, spread, store
from miqp_select.kernels.space import FREE, IN, OUT, Folds, Ranking, Space
from miqp_select.kernels.validation_bound import (
    height,
    load_validation_bound,
    raise_in_costs,
    tune_multipliers,
)

CLOSED, SPLIT = -1, -2  # what `examine` returns, other than a term to branch on


class Tree(NamedTuple):
    space: Space
    ranking: Ranking
    pool: Pool
    scratch: Scratch
    bench: Bench
    suspects: Ints
    rows: float  # how many rows the loss is measured on, which gives the scale of its noise
    tune: Floats


@entry
def search(
    whole: Tree, validation: bool | None, folds: Folds | None, nodes: Node, budget: float
) -> int:
    """Search below the bottom node of the stack, and return how many nodes are left open on it.

    The caller fills in that node's STATE, TILT, MULTIPLIER and bounds.
    """
    tree, stack = refer(whole), refer(nodes)
    tally, depth, node = tree.scratch.tally[0], 0, node_at(stack, 0)
    fill_slots(tree.space, node)
    node.info.sweeps = int(tree.tune[0])
    while depth >= 0:
        node = node_at(stack, depth)
        choice = examine(tree, validation, folds, node, budget)
        tally.nodes += 1
        if choice == CLOSED:
            depth -= 1
        else:
            node.info.sweeps = int(tree.tune[1])
            push(stack, depth)
            depth += 1
            child = node_at(stack, depth)
            if choice == SPLIT:
                child.info.high = band_end(tree, node)
                node.info.low = child.info.high + 1
                child.info.sweeps, node.info.sweeps = int(tree.tune[2]), int(tree.tune[2])
            else:
                child.index[STATE, choice], node.index[STATE, choice] = IN, OUT
        if tally.work > budget or depth + 1 == len(stack.info):
            break
    return depth + 1


@small
def fill_slots(space: Space, node: Node) -> None:
    info, width = node.info, space.starts[-1]
    info.width, info.free, info.terms, info.rank = width, len(space.starts) - 1, 0, 0
    info.low, info.high, info.trouble = 0, len(node.bounds) - 1, -1
    info.waiting, info.loaded, info.stale, info.loose = 0, False, True, 0
    copy(node.data, space.data, len(space.data), width, False)
    node.index[COLUMN, 0] = 0
    for term in range(info.free):
        for j in range(space.starts[term], space.starts[term + 1]):
            node.index[COLUMN, j], node.index[SLOT, j], node.index[TERM, j] = j, j, term


@kernel
def examine(
    tree: Tree, validation: bool | None, folds: Folds | None, node: Node, budget: float
) -> int:
    """Tighten the node's bound and decide what it can. Returns CLOSED, SPLIT or a term."""
    space, scratch, info = tree.space, tree.scratch, node.info
    decided, screened = True, False
    while True:
        if decided:
            if not settle(tree, folds, node):
                return CLOSED
            if validation is not None or folds is not None:
                info.loaded, info.waiting, info.stale = False, 0, True
        size = info.terms if tree.ranking.counts_terms else info.rank
        if not narrow(tree, node, size):
            return CLOSED
        work = 1e300
        if validation is None and folds is None:
            work = screening_work(tree, node, size)
            if not screened and work < tree.tune[3] * node_work(info.width):
                if screen_leaves(tree, node, size):
                    return CLOSED
                screened = True
        if info.stale:
            if validation is not None:
                load_validation_bound(space, node, scratch)
            elif folds is not None:
                if not load_fold_bound(space, folds, node, scratch, tree.bench):
                    return CLOSED
            elif worth_loading(tree, node, work):
                load_residual_bound(space, tree.ranking, node, scratch)
                info.sweeps = max(info.sweeps, int(tree.tune[4]))
                info.stale = False
            if validation is not None or folds is not None:
                info.stale = False
            if info.loaded and not narrow(tree, node, size):
                return CLOSED
        decided = False
        if info.loaded:
            t = choose_price(tree, node, size, info.high)
            if validation is not None:
                goal = target(tree, node, size, t)
                barrier = tree.tune[10] * min(goal, 1e3) / tree.rows
                steps = int(tree.tune[11]) if info.sweeps < 5 else 30
                tune_multipliers(space, node, scratch, t, goal, barrier, steps, tree.tune[12])
                if info.loaded:
                    allow_for_rounding(node)
        if info.loaded:
            gap = target(tree, node, size, t) - height(node, t)
            if gap <= 0:
                return CLOSED
            price_terms(space.starts, node, scratch, t)
            if validation is not None:
                raise_in_costs(node, scratch)
            for j in range(1, info.width):
                needed = at(scratch.lines, (OUT_COST, j)) >= gap
                useless = at(scratch.lines, (IN_COST, j)) >= gap
                if needed or useless:
                    term, choice = node.index[TERM, j], IN if needed else OUT
                    if (needed and useless) or node.index[STATE, term] == -choice:
                        return CLOSED
                    node.index[STATE, term], decided = choice, True
            if decided:
                continue
            if info.sweeps > 0 and scratch.tally[0].work < 2 * budget:
                t = choose_price(tree, node, size, band_end(tree, node))
                if t > 0:
                    sweep(space.starts, node, scratch, t, tree.tune[5] * t * t, tree.tune[6])
                    info.sweeps -= 1
                    info.stale |= validation is not None
                    continue
            if band_end(tree, node) < info.high and not info.loose:
                return SPLIT
        if work < tree.tune[7] * node_work(info.width) and not screened:
            if screen_leaves(tree, node, size):
                return CLOSED
        return choose_term(tree, node)


@small
def node_work(width: int) -> float:
    return width**3 / 32 + 200.0 * width


@small
def worth_loading(tree: Tree, node: Node, work: float) -> bool:
    rows, width = tree.space.fit_rows, node.info.width
    if width - 1 >= rows - node.info.rank and node.info.free == width - 1:
        return False  # the free columns fit the rows exactly
    cost = width**2 * (rows + width) / 8
    return work > cost * (tree.tune[8] if node.info.loose else 2.0)


@kernel
def settle(tree: Tree, folds: Folds | None, node: Node) -> bool:
    """Act on the decisions in STATE, and on those that follow. False if they are not viable."""
    space, info, index, lines = tree.space, node.info, node.index, node.lines
    if not propagate(space.rule_starts, space.literals, index[STATE]):
        return False
    grew = info.free == len(space.starts) - 1
    for wanted in (OUT, IN):
        for slot in range(info.width - 1, 0, -1):
            term = at(index, (TERM, slot))
            if slot >= info.width or at(index, (STATE, term)) != wanted:
                continue
            rank = info.rank
            if wanted == IN and info.loaded:
                shift_tilt(space.starts, node, tree.scratch.lines, term, -1.0)
            for column in range(space.starts[term], space.starts[term + 1]):
                own = index[SLOT, column]
                if info.loose and lines[SCALE, own] == 0:
                    info.loose, info.stale = info.loose - 1, info.stale or wanted == OUT
                if wanted == OUT and info.loaded:
                    hold_at_zero(node, own)
                vacate(node, own)
                if wanted == IN and not project_out(space, node, space.tolerance[column]):
                    return False
                spent = info.width * (info.width / 16 + len(node.data) / 2 * (wanted == IN))
                tree.scratch.tally[0].work += spent + 3 * len(node.data) + 300
            info.free -= 1
            if wanted == IN:
                info.terms, grew = info.terms + 1, True
                if info.rank == rank and not is_called_for(space.literals, term):
                    return False
    if info.terms > tree.ranking.max_terms:
        return False
    size = info.terms if tree.ranking.counts_terms else info.rank
    if grew and info.low <= size <= info.high and node.bounds[size] < tree.pool.cutoff[size]:
        first = space.fit_rows if len(node.data) > space.fit_rows else 0
        loss = sum_squares(node.data, first, len(node.data), 0) if folds is None else 0.0
        if loss * (1 - 1e-4) < tree.pool.cutoff[size]:
            offer(tree, folds, node, tree.suspects[0], 0)
    return True


@small
def project_out(space: Space, node: Node, tolerance: float) -> bool:
    """Fit the column that `vacate` left just past the last slot. False if it is undetermined."""
    rows, width = len(node.data), node.info.width
    norm = sum_squares(node.data, 0, space.fit_rows, width)
    if norm <= tolerance:
        return sum_squares(node.data, space.fit_rows, rows, width) <= UNDETERMINED * tolerance
    project(node.data, space.fit_rows, rows, width, width, norm)
    node.info.rank += 1
    return True


@small
def is_called_for(literals: Ints, term: int) -> bool:
    found = False
    for i in range(len(literals)):
        found |= literals[i] == term + 1
    return found


@kernel
def offer(tree: Tree, folds: Folds | None, node: Node, slots: Ints, count: int) -> None:
    """Fit the included terms with those in the first `count` slots, and keep them if good."""
    subset = tree.scratch.subset
    for term in range(len(subset)):
        subset[term] = at(node.index, (STATE, term)) == IN
    for i in range(count):
        subset[node.index[TERM, slots[i]]] = True
    loss, rank = score(tree.space, folds, subset, tree.bench)
    insert(tree.pool, tree.ranking, subset, loss, rank)
    tree.scratch.tally[0].work += 500 + len(tree.bench.data) * rank * (rank / 4 + 4)


@kernel
def narrow(tree: Tree, node: Node, size: int) -> bool:
    """Raise the node's bound for each size, and close sizes at both ends. False if none is left."""
    info, ranking, cutoff, bounds = node.info, tree.ranking, tree.pool.cutoff, node.bounds
    room = min(ranking.max_terms - info.terms, info.free)
    if room <= 0:
        return False
    if not ranking.counts_terms:
        room += info.width - 1 - info.free
    info.low, info.high = max(info.low, size + ranking.step), min(info.high, size + room)
    if info.loaded:
        allow_for_rounding(node)
    if info.loaded:
        along, curve = moments(node)
        base, shrink = -node.lines[FIT, 0] - info.noise, 1 / (1 + info.drift)
        for total in range(info.low, info.high + 1):
            bound = (base + along * along / (max(curve, 0.0) + total - size + 1e-30)) * shrink
            if bound > bounds[total]:
                bounds[total] = bound
    while info.low <= info.high and bounds[info.high] >= cutoff[info.high]:
        info.high -= 1
    while info.low <= info.high and bounds[info.low] >= cutoff[info.low]:
        info.low += 1
    tree.scratch.tally[0].work += 300 + 15 * info.width
    return info.low <= info.high


@kernel
def band_end(tree: Tree, node: Node) -> int:
    """The last size that one price serves well along with the first: the cutoff falls evenly."""
    cutoff, low = tree.pool.cutoff, node.info.low
    if low == node.info.high:
        return low
    first = cutoff[low] - cutoff[low + 1]
    if abs(first) <= 1e-9 * cutoff[low] and cutoff[node.info.high] >= (1 - 1e-8) * cutoff[low]:
        return node.info.high
    for size in range(low + 1, node.info.high):
        if not abs(cutoff[size] - cutoff[size + 1] - first) <= tree.tune[9] * abs(first):
            return size if size > low + 1 or tree.tune[13] else low
    return node.info.high


@kernel
def choose_price(tree: Tree, node: Node, size: int, high: int) -> float:
    """The t that does most for the sizes from the node's lowest to `high`."""
    cutoff, low = tree.pool.cutoff, node.info.low
    along, curve = moments(node)
    slope = (cutoff[low] - cutoff[high]) / (high - low) if high > low else 0.0
    even = math.sqrt(slope) if 1e-9 * cutoff[low] < slope < 1e30 else 0.0
    if along > 0 and curve > 0:
        return min(max(even, along / (curve + high - size)), along / (curve + low - size))
    if even == 0 and high - size < node.info.free:
        return math.sqrt(min(cutoff[high], 1.0) / tree.rows)
    return even


@kernel
def target(tree: Tree, node: Node, size: int, t: float) -> float:
    """What `height` must reach to close every open size."""
    info, cutoff, goal = node.info, tree.pool.cutoff, -np.inf
    for total in range(info.low, info.high + 1):
        if node.bounds[total] < cutoff[total]:
            goal = max(goal, cutoff[total] * (1 + info.drift) + t * t * (total - size))
    return goal + info.noise


@small
def leaf_terms(tree: Tree, node: Node, size: int) -> int:
    room = min(tree.ranking.max_terms - node.info.terms, node.info.free)
    return min(room, node.info.high - size) if tree.ranking.step else room


@small
def screening_work(tree: Tree, node: Node, size: int) -> float:
    terms, width = leaf_terms(tree, node, size), node.info.width
    if node.info.free < width - 1:
        return 1e300
    work = leaf_work(width - 1, terms) if terms > 1 else 0.0
    return work if terms <= MAX_LEAF_TERMS and work < 1e8 else max(work, 1e9)


@kernel
def screen_leaves(tree: Tree, node: Node, size: int) -> bool:
    """Offer every subset under the node that may beat its cutoff. False if there are too many."""
    info, cutoff, most = node.info, tree.pool.cutoff, leaf_terms(tree, node, size)
    if most > MAX_LEAF_TERMS:
        return False
    form_gram(tree.space.tolerance, node, tree.scratch)
    for terms in range(1, most + 1):
        # Where a term may add nothing to the size, these sets may have any size that is open.
        limit, least = -np.inf, size + terms * tree.ranking.step
        for total in range(max(least, info.low), min(size + terms, info.high) + 1):
            if node.bounds[total] < cutoff[total]:
                limit = max(limit, cutoff[total])
        if limit > -np.inf:
            count = screen(tree.scratch, info.width, terms, limit, tree.suspects)
            if count < 0:
                return False
            for i in range(count):
                offer(tree, None, node, tree.suspects[i], terms)
            if tree.ranking.step:
                node.bounds[size + terms] = np.inf
    return True


@kernel
def choose_term(tree: Tree, node: Node) -> int:
    info, costs, lines = node.info, tree.scratch.lines, node.lines
    if not info.loaded and info.trouble >= 0 and node.index[STATE, info.trouble] == FREE:
        return info.trouble
    best, top = 1, -1.0
    if info.loaded and not info.loose:
        mode = int(tree.tune[14])
        for j in range(1, info.width):
            out_cost, in_cost = at(costs, (OUT_COST, j)), at(costs, (IN_COST, j))
            if mode == 0:
                merit = out_cost * lines[DIAGONAL, j] * lines[TILT, j] ** 2
            elif mode == 1:
                merit = out_cost * (in_cost + tree.tune[15] * out_cost)
            elif mode == 2:
                merit = out_cost * (1 + tree.tune[15] * lines[DIAGONAL, j] * lines[TILT, j] ** 2)
            else:
                merit = out_cost * (lines[DIAGONAL, j] * lines[SCALE, j]) ** tree.tune[15]
            if merit > top:
                best, top = j, merit
        return node.index[TERM, best]
    rows = tree.space.fit_rows
    column_norms(costs, SPARE, node.data, rows, info.width)
    for j in range(0, info.width, LANES):
        along = spread(0.0)
        for r in range(rows):
            along += at(node.data, (r, 0)) * load(node.data, (r, j))
        store(costs, (SPARE, j), along * along / load(costs, (SPARE, j)))
    for j in range(1, info.width):
        if costs[SPARE, j] > top and (not info.loose or lines[SCALE, j] == 0):
            best, top = j, costs[SPARE, j]
    return node.index[TERM, best]
