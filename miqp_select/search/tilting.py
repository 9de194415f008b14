"""The tilted bound as operations of the seam, for any loss that can load a quadratic."""

from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.numerics.compiling import folded, kernel, small
from miqp_select.search.box_multipliers import (
    raise_out_costs,
    restore_multipliers,
    tune_multipliers,
)
from miqp_select.search.branching import rate_columns
from miqp_select.search.budget_prices import reprice
from miqp_select.search.node import Node
from miqp_select.search.sizes import band_end, choose_price, target
from miqp_select.search.tilt import height, load_easing, price_terms, sweep
from miqp_select.search.tree import Tree

# These affect only speed.
_FAST = 0.15  # near to closing, sweeps go on while each closes this share of the shortfall
_FAR = 10.0  # a shortfall of this many prices halves that share
_BARRIER_BY_PRICE, _BARRIER_BY_SHORTFALL = 0.025, 1.5


@folded
def load_tilted(tree: Tree, node: Node, gram: Floats, width: int) -> None:
    """`tilt.load_easing`, with what the node has learnt of the constraints."""
    if load_easing(tree.space.starts, gram, width, node, tree.scratch):
        restore_constraints(tree, node)


@folded
def restore_constraints(tree: Tree, node: Node) -> None:
    """For straight after `tilt.load_quadratic`."""
    restore_multipliers(tree.box, tree, node)
    reprice(tree.box, tree, node, False)


@kernel
def tilted_shortfall(loss: Any, tree: Tree, node: Node) -> float:
    if not node.info.loaded:
        return np.inf
    t = node.info.price = choose_price(tree, node, node.info.high)
    tune_multipliers(tree.box, tree, node, t)
    return shortfall_at(tree, node, t)


@small
def shortfall_at(tree: Tree, node: Node, t: float) -> float:
    short = target(tree, node, t) - height(node, t)
    if short > 0:
        price_terms(tree.space.starts, node, tree.scratch, t)
        raise_out_costs(tree.box, tree, node)
    return short


@small
def improve_tilt(loss: Any, tree: Tree, node: Node, short: float, before: float) -> bool:
    return tilt_further(tree, node, short, before, _BARRIER_BY_SHORTFALL)


@kernel
def tilt_further(tree: Tree, node: Node, short: float, before: float, caution: float) -> bool:
    """`seam.improve`. With more `caution`, the tilt leaves the node's children more room."""
    info, t = node.info, choose_price(tree, node, band_end(tree, node))
    if t <= 0 or not (info.sweeps > 0 or before - short > _FAST / (1 / short + 1 / (_FAR * t * t))):
        return False
    if len(tree.rules.budgets):
        reprice(tree.box, tree, node, True)
        t = choose_price(tree, node, band_end(tree, node))
    spread = caution * min(short, 100 * t * t) / info.width
    sweep(tree.space.starts, node, tree.scratch, t, _BARRIER_BY_PRICE * t * t + spread)
    return True


TILTED: dict[str, Any] = {
    "shortfall": tilted_shortfall,
    "improve": improve_tilt,
    "rate": rate_columns,
}
