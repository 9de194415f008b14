"""Screening every way to add the last one or two terms, where some have several columns.

As in leaves.py, the Gram matrix is deflated, so a residual sum of squares from it is a lower bound.
"""

from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.simd import at
from miqp_select.search.node import COLUMN, SLOT, TERM, Node, doubtful
from miqp_select.search.tree import Tree, offer, size_of


@kernel
def screen_groups(tree: Tree, node: Node, terms: int) -> None:
    """Offer each term, or pair too, that may beat its cutoff. `form_gram` must have been called."""
    starts, index, slots = tree.space.starts, node.index, tree.scratch.suspects[0]
    for j in range(1, node.info.width):
        if index[COLUMN, j] == starts[index[TERM, j]]:
            own = list_slots(tree, node, j, 0)
            for h in range(1 if terms == 2 else j, j + 1):
                if index[COLUMN, h] == starts[index[TERM, h]]:
                    count = own if h == j else list_slots(tree, node, h, own)
                    if may_win(tree, node, count, 1 + (h < j)):
                        slots[0], slots[1] = j, h
                        offer(tree, node, slots, 2)


@small
def list_slots(tree: Tree, node: Node, slot: int, count: int) -> int:
    """Append the slots of that slot's term, but for columns that depend on the included ones."""
    term, gram = node.index[TERM, slot], tree.scratch.gram
    for column in range(tree.space.starts[term], tree.space.starts[term + 1]):
        own = at(node.index, (SLOT, column))
        if at(gram, (own, own)) > 0:
            tree.scratch.picks[count] = own
            count += 1
    return count


@small
def may_win(tree: Tree, node: Node, count: int, terms: int) -> bool:
    """By a Cholesky factor of the listed slots and then the response."""
    gram, factor, picks = tree.scratch.gram, tree.scratch.block, tree.scratch.picks
    tree.scratch.tally[0].work += 30 + count * count * (count / 3 + 6)
    picks[count], rest = 0, 0.0
    for a in range(count + 1):
        for b in range(a + 1):
            rest = at(gram, (max(picks[a], picks[b]), min(picks[a], picks[b])))
            for r in range(b):
                rest -= at(factor, (a, r)) * at(factor, (r, b))
            factor[a, b] = rest
            factor[b, a] = rest * at(factor, (b, b)) if b < a else 1 / rest
        if a < count and not rest > doubtful(tree.space, node, node.index[COLUMN, picks[a]]):
            return True
    size, cutoff = (
        size_of(tree, node) + (terms if tree.ranking.counts_terms else count),
        tree.pool.cutoff,
    )
    return (
        node.info.low <= size <= node.info.high and not max(rest, node.bounds[size]) >= cutoff[size]
    )
