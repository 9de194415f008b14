"""What stays the same throughout one search."""

from typing import NamedTuple

from miqp_select.arrays import Ints
from miqp_select.kernels.compiling import kernel, small
from miqp_select.kernels.node import STATE, TERM, Node, Scratch
from miqp_select.kernels.pool import Pool, insert
from miqp_select.kernels.scoring import Bench, score
from miqp_select.kernels.simd import at
from miqp_select.kernels.space import IN, Folds, Ranking, Space


class Tree(NamedTuple):
    space: Space
    ranking: Ranking
    pool: Pool
    scratch: Scratch
    bench: Bench
    suspects: Ints
    rows: float  # how many rows the loss is measured on, which gives the scale of its noise
    leaf_cost: float  # a factor on the estimated cost of screening leaves


@small
def size_of(tree: Tree, node: Node) -> int:
    return node.info.terms if tree.ranking.counts_terms else node.info.rank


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
