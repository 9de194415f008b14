"""Including and excluding terms at a node."""

from miqp_select.arrays import Ints
from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.dense import copy, project, sum_squares
from miqp_select.kernels.node import BASIS, COLUMN, SCALE, SLOT, STATE, TERM, Node, doubtful, vacate
from miqp_select.kernels.relaxation import hold_at_zero, shift_tilt
from miqp_select.kernels.rules import propagate
from miqp_select.kernels.scoring import orthogonalise
from miqp_select.kernels.simd import at
from miqp_select.kernels.space import IN, OUT, Folds, Space
from miqp_select.kernels.tree import Tree, offer, size_of


@small
def fill_slots(space: Space, node: Node) -> None:
    """Start a node with every term free. `settle` then acts on its STATE."""
    info, width = node.info, space.starts[-1]
    info.width, info.free, info.terms, info.rank = width, len(space.starts) - 1, 0, 0
    info.low, info.high, info.trouble = 0, len(node.bounds) - 1, -1
    info.waiting, info.loaded, info.stale, info.loose = 0, False, True, 0
    info.fragility = 0.0
    copy(node.data, space.data, len(space.data), width, False)
    node.index[COLUMN, 0] = 0
    for term in range(info.free):
        for j in range(space.starts[term], space.starts[term + 1]):
            node.index[COLUMN, j], node.index[SLOT, j], node.index[TERM, j] = j, j, term


@kernel
def settle(tree: Tree, folds: Folds | None, node: Node) -> bool:
    """Act on the decisions in STATE, and on those that follow. False if they are not viable."""
    space, info, index = tree.space, node.info, node.index
    if not propagate(space.rule_starts, space.literals, index[STATE]):
        return False
    known = -1 if info.free == len(space.starts) - 1 else info.terms
    for wanted in (OUT, IN):  # exclusions first leave less to project
        for slot in range(info.width - 1, 0, -1):
            term = at(index, (TERM, slot))
            if slot < info.width and at(index, (STATE, term)) == wanted:
                info.free -= 1
                if not remove(tree, node, term, wanted == IN):
                    return False
    if info.terms > tree.ranking.max_terms:
        return False
    if folds is not None:
        info.stale |= info.terms > known
    size, cutoff = size_of(tree, node), tree.pool.cutoff
    if info.terms > known and info.low <= size <= info.high and node.bounds[size] < cutoff[size]:
        first = space.fit_rows if len(node.data) > space.fit_rows else 0
        loss = sum_squares(node.data, first, len(node.data), 0) if folds is None else 0.0
        if loss * (1 - 1e-4) < cutoff[size]:
            offer(tree, folds, node, tree.suspects[0], 0)
    return True


@small
def remove(tree: Tree, node: Node, term: int, included: bool) -> bool:
    """Take a term out of the free slots. False if no eligible subset can include it here."""
    space, info, rank = tree.space, node.info, node.info.rank
    if included and info.loaded:
        shift_tilt(space.starts, node, tree.scratch.lines, term, -1.0)
    for column in range(space.starts[term], space.starts[term + 1]):
        slot = node.index[SLOT, column]
        if info.loose and node.lines[SCALE, slot] == 0:
            info.loose, info.stale = info.loose - 1, info.stale or not included
        if info.loaded and not included:
            hold_at_zero(node, slot)
        vacate(node, slot, included)
        if included and not project_out(tree, node, column):
            return False
        spent = info.width * (info.width / 16 * info.loaded + len(node.data) / 3 * included)
        tree.scratch.tally[0].work += spent + 3 * len(node.data) + 300
    info.terms += included
    return not included or info.rank > rank or is_called_for(space.literals, term)


@small
def project_out(tree: Tree, node: Node, column: int) -> bool:
    """Fit the column that `vacate` left just past the last slot. False if it is undetermined."""
    space, info, rows = tree.space, node.info, len(node.data)
    norm, rank = sum_squares(node.data, 0, space.fit_rows, info.width), info.rank + 1
    node.index[BASIS, info.rank] = column
    if norm <= doubtful(space, node, column):
        for i in range(rank):
            tree.bench.columns[i] = node.index[BASIS, info.rank - i]
        tree.scratch.tally[0].work += rows * rank * (rank / 4 + 4)
        rank = orthogonalise(space.data, space.fit_rows, rows, space.tolerance, tree.bench, 0, rank)
    if rank > info.rank:
        project(node.data, space.fit_rows, rows, info.width, info.width, norm)
        info.rank, fragility = rank, space.tolerance[column] / norm
        if fragility > max(info.fragility, 1e-13) and not tree.ranking.counts_terms:
            # Columns that the bound charges for may now add nothing to the rank.
            info.loaded, info.waiting, info.stale = False, 0, True
        info.fragility = max(info.fragility, fragility)
    return rank >= 0


@small
def is_called_for(literals: Ints, term: int) -> bool:
    found = False
    for i in range(len(literals)):
        found |= literals[i] == term + 1
    return found
