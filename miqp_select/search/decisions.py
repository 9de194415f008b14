"""Including and excluding terms at a node."""

import numpy as np

from miqp_select.numerics.compiling import folded, kernel, small
from miqp_select.numerics.dense import copy, eliminate_by, project, sum_squares
from miqp_select.numerics.simd import at
from miqp_select.search.box_multipliers import track
from miqp_select.search.budget_prices import spend
from miqp_select.search.fitting import orthogonalise
from miqp_select.search.node import (
    BASIS,
    COLUMN,
    NO_DIRECTION,
    SCALE,
    SLOT,
    STATE,
    SURCHARGE,
    TERM,
    Node,
    doubtful,
    is_pressing,
    vacate,
)
from miqp_select.search.rules import follow_clauses
from miqp_select.search.scratch import VECTOR
from miqp_select.search.seam import included_loss
from miqp_select.search.space import IN, OUT, Space
from miqp_select.search.tilt import hold_at_zero, shift_tilt
from miqp_select.search.tree import Tree, offer, size_of

_RELOAD = 0.2  # of the uncharged columns; affects only speed


@small
def fill_slots(space: Space, node: Node) -> None:
    """Start a blank node with every term free. `settle` then acts on its STATE."""
    info, width = node.info, space.starts[-1]
    info.width, info.rows, info.high = width, len(space.data), len(node.bounds) - 1
    info.free = info.affordable = len(space.starts) - 1
    info.stale, info.trouble = True, -1
    copy(node.data, space.data, len(space.data), width, False)
    node.index[COLUMN, 0] = 0
    for term in range(info.free):
        for j in range(space.starts[term], space.starts[term + 1]):
            node.index[COLUMN, j], node.index[SLOT, j], node.index[TERM, j] = j, j, term


@kernel
def settle(tree: Tree, node: Node) -> bool:
    """Act on the decisions in STATE, and on those that follow. False if they are not viable."""
    rules, info, index, state = tree.rules, node.info, node.index, node.index[STATE]
    known, terms = info.terms, len(rules.called_for)
    if info.free == terms:
        known = -1
        if not follow_clauses(rules, 2 * terms, state):
            return False
    while True:
        spend(tree.box, tree, node)
        free = info.free
        for wanted in (OUT, IN):  # exclusions first leave less to project
            slot = 1
            while slot < info.width:
                term = at(index, (TERM, slot))
                if at(index, (STATE, term)) != wanted:
                    slot += 1
                    continue
                last = at(index, (TERM, info.width - 1))  # if it must go too, it need not move
                term = last if at(index, (STATE, last)) == wanted else term
                info.free -= 1
                viable = follow_clauses(rules, 2 * term + (wanted == OUT), state)
                if not (viable and remove(tree, node, term, wanted == IN)):
                    return False
        if info.terms > tree.ranking.max_terms or info.affordable < 0:
            return False
        if free == info.free or not len(rules.literals) + len(rules.budgets):
            break
    size, cutoff = size_of(tree, node), tree.pool.cutoff
    if info.terms > known and info.low <= size <= info.high and node.bounds[size] < cutoff[size]:  # noqa: SIM102
        if not included_loss(tree.loss, tree, node) * (1 - 1e-4) >= cutoff[size]:
            offer(tree, node, tree.scratch.picks, 0)
    return True


@folded
def remove(tree: Tree, node: Node, term: int, included: bool) -> bool:
    """Take a term out of the free slots. False if no eligible subset can include it here."""
    space, info, rank = tree.space, node.info, node.info.rank
    info.stale |= not included and info.uncharged > 0 and is_pressing(space, node, term)
    if included and info.loaded:
        shift_tilt(space.starts, node, tree.scratch.lines, term, -1.0)
        info.allowance -= node.lines[SURCHARGE, node.index[SLOT, space.starts[term]]]
    for column in range(space.starts[term], space.starts[term + 1]):
        slot = node.index[SLOT, column]
        if info.uncharged and node.lines[SCALE, slot] == 0:
            # Where other terms share the direction, it takes several exclusions to free it.
            info.uncharged -= 1
            if not included and sum_squares(node.data, 0, space.fit_rows, slot) > NO_DIRECTION:
                info.released += 1
                info.stale |= info.released > _RELOAD * info.uncharged
        if info.loaded and not included:
            hold_at_zero(node, slot)
        vacate(node, slot, included)
        if included and not project_out(tree, node, column):
            return False
        spent = info.width * (info.width / 16 * info.loaded + info.rows / 3 * included)
        tree.scratch.tally[0].work += spent + 3 * info.rows + 300
    info.terms += included
    info.added, info.dropped = info.added + included, info.dropped + (not included)
    may_idle = tree.rules.called_for[term] or not space.decides_rank
    return not included or info.rank > rank or may_idle


@folded
def project_out(tree: Tree, node: Node, column: int) -> bool:
    """Fit the column that `vacate` left just past the last slot. False if it is undetermined."""
    space, info, rows = tree.space, node.info, len(tree.space.data)
    norm, rank = sum_squares(node.data, 0, space.fit_rows, info.width), info.rank + 1
    node.index[BASIS, info.rank] = column
    if len(space.total) and not info.rank and space.total[column] != 0:
        # The first coefficient makes up what the others lack of their total.
        slopes = tree.scratch.lines[VECTOR]
        for j in range(info.width):
            slopes[j] = space.total[node.index[COLUMN, j]] / space.total[column]
        track(tree.box, tree, node, np.inf)
        eliminate_by(node.data, info.rows, info.width, info.width, slopes)
        info.rank, info.loaded, info.waiting, info.stale = 1, False, 0, True
        return True
    if norm <= doubtful(space, node, column):
        for i in range(rank):
            tree.bench.columns[i] = node.index[BASIS, info.rank - i]
        tree.scratch.tally[0].work += rows * rank * (rank / 4 + 4)
        rank = orthogonalise(space.data, space.fit_rows, rows, space, tree.bench, 0, rank)
        if len(space.total) and not info.rank:  # a constant; a later column makes up the total
            rank = 0
        elif not space.decides_rank:  # fitting a column can only lower the bound
            rank = info.rank + (norm > 0)
    if rank > info.rank:
        track(tree.box, tree, node, norm)
        project(node.data, space.fit_rows, info.rows, info.width, info.width, norm)
        info.rank, fragility = rank, space.tolerance[column] / norm
        if fragility > max(info.fragility, 1e-13) and not tree.ranking.counts_terms:
            # Columns that the bound charges for may now add nothing to the rank.
            info.loaded, info.waiting, info.stale = False, 0, True
        info.fragility = max(info.fragility, fragility)
    else:
        info.aliased += 1
    return rank >= 0
