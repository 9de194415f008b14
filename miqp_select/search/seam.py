"""All that the search asks of a loss.

A loss is a named tuple of its arrays and its room, and gives its own code for these operations
through `numerics.compiling.provide`. Where one has a body here, that is the default. A loss whose
bound is a convex quadratic in the coefficients takes the last three from `tilting.TILTED`.

A bound need only hold for the eligible subsets under the node that beat their size's cutoff.
Every operation adds its rough cost in processor cycles to `tree.scratch.tally`.
"""

from typing import Any

import numpy as np

from miqp_select.arrays import Mask
from miqp_select.numerics.compiling import entry, operation
from miqp_select.numerics.reference import refer
from miqp_select.search.box import Box
from miqp_select.search.fitting import Bench
from miqp_select.search.node import Node
from miqp_select.search.pool import Scores
from miqp_select.search.rules import Rules
from miqp_select.search.space import Space

Tree = Any  # tree.Tree, which calls on these


@operation
def score(
    loss: Any, space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench
) -> tuple[float, int]:
    """The subset's loss and rank, with its fit in bench.fit. The loss is infinite if the subset
    is not eligible. No subset is accepted on any other evidence."""
    raise NotImplementedError


@operation
def included_loss(loss: Any, tree: Tree, node: Node) -> float:
    """A quick lower bound on the loss of the included terms alone, to save scoring them."""
    return 0.0


@operation
def screening_work(loss: Any, tree: Tree, node: Node) -> float:
    """The cost of `screen`, or infinity where there is no way to."""
    return np.inf


@operation
def screen(loss: Any, tree: Tree, node: Node) -> bool:
    """Offer every subset under the node that may beat its cutoff. False if there are too many."""
    return False


@operation
def load(loss: Any, tree: Tree, node: Node) -> bool:
    """Bring the node's bound up to date with its decisions. False if that closes the node."""
    raise NotImplementedError


@operation
def shortfall(loss: Any, tree: Tree, node: Node) -> float:
    """How far the bound is from closing every open size: at most 0 closes the node, and infinity
    says that there is no bound. In between, it fills in OUT_COST and IN_COST. It may raise
    node.bounds."""
    raise NotImplementedError


@operation
def improve(loss: Any, tree: Tree, node: Node, short: float, before: float) -> bool:
    """Work on a bound that is `short` of closing, and was `before` at the last call for this node
    (at first, 0). False if it is time to branch."""
    raise NotImplementedError


@operation
def rate(loss: Any, tree: Tree, node: Node) -> None:
    """Fill in MERIT."""
    raise NotImplementedError


@entry
def score_all(
    loss: Any, space: Space, rules: Rules, box: Box | None, bench: Bench, out: Scores
) -> None:
    """Fill in the scores of out.subsets."""
    for i in range(len(out.subsets)):
        out.losses[i], out.ranks[i] = score(
            refer(loss), refer(space), refer(rules), refer(box), out.subsets[i], refer(bench)
        )
        for j in range(out.fits.shape[1]):
            out.fits[i, j] = bench.fit[j]
