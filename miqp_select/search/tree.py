"""What stays the same throughout one search."""

from typing import Any, NamedTuple

from miqp_select.arrays import Ints
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.simd import at
from miqp_select.search.box import Box
from miqp_select.search.fitting import Bench
from miqp_select.search.node import STATE, TERM, Node
from miqp_select.search.pool import Pool, insert
from miqp_select.search.rules import Rules
from miqp_select.search.scratch import Scratch
from miqp_select.search.seam import score
from miqp_select.search.space import IN, Ranking, Space


class Tree(NamedTuple):
    loss: Any  # see seam.py
    space: Space
    rules: Rules
    box: Box | None
    bench: Bench
    ranking: Ranking
    pool: Pool
    scratch: Scratch
    rows: float  # how many rows the loss is measured on, which gives the scale of its noise
    leaf_cost: float  # a factor on the estimated cost of screening leaves
    budget: float  # of work, after which the search hands back its open nodes
    few: int  # it also stops rather than branch on a node with no more free columns than this


@small
def size_of(tree: Tree, node: Node) -> int:
    return node.info.terms if tree.ranking.counts_terms else node.info.rank


@small
def room_of(tree: Tree, node: Node) -> int:
    """The most terms that the size cap and the budgets let a subset under the node add."""
    return min(tree.ranking.max_terms - node.info.terms, node.info.free, node.info.affordable)


@kernel
def mark_subset(scratch: Scratch, node: Node, slots: Ints, count: int) -> None:
    """scratch.subset = the included terms, and those in the first `count` slots."""
    subset = scratch.subset
    for term in range(len(subset)):
        subset[term] = at(node.index, (STATE, term)) == IN
    for i in range(count):
        subset[node.index[TERM, slots[i]]] = True


@kernel
def offer(tree: Tree, node: Node, slots: Ints, count: int) -> None:
    """Fit the included terms with those in the first `count` slots, and keep them if good."""
    subset, bench = tree.scratch.subset, tree.bench
    mark_subset(tree.scratch, node, slots, count)
    loss, rank = score(tree.loss, tree.space, tree.rules, tree.box, subset, bench)
    insert(tree.pool, tree.ranking, subset, loss, rank, bench.fit)
    rank = node.info.rank + count
    tree.scratch.tally[0].work += 500 + len(bench.data) * rank * (rank / 4 + 4)
