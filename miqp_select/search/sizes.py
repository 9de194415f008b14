"""The sizes that are open at a node, and the price t that bounds them."""

import math

import numpy as np

from miqp_select.numerics.compiling import kernel, small
from miqp_select.search.node import FIT, Node
from miqp_select.search.tilt import allow_for_rounding, moments
from miqp_select.search.tree import Tree, room_of, size_of

_BAND = 0.3  # how much the cutoff's slope may vary among sizes that share a subtree
_FLAT = 1e-8  # a relative change in the cutoff that only breaks ties


@small
def charge(node: Node, added: int) -> float:
    """The q of tilt.py: the most that terms which add that much to the size are charged."""
    return max(added + node.info.allowance, 1e-30)


@kernel
def narrow(tree: Tree, node: Node) -> bool:
    """Raise the node's bound for each size, and close sizes at both ends. False if none is left.

    Each size takes its own best t, which is (ws)'Vc / ((ws)'V(ws) + q).
    """
    info, ranking, cutoff, bounds = node.info, tree.ranking, tree.pool.cutoff, node.bounds
    size, room = size_of(tree, node), room_of(tree, node)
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
            bound = (base + along * along / (max(curve, 0.0) + charge(node, total - size))) * shrink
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
    cutoff, low, high = tree.pool.cutoff, node.info.low, node.info.high
    for size in range(low + 1, high):
        first, slope = cutoff[low] - cutoff[low + 1], cutoff[size] - cutoff[size + 1]
        if not abs(slope - first) <= _BAND * abs(first) + _FLAT * cutoff[low]:
            return size
    return high


@small
def even_price(tree: Tree, node: Node, high: int) -> float:
    """How much the cutoff falls with each size, from the node's lowest to `high`."""
    cutoff, low = tree.pool.cutoff, node.info.low
    slope = (cutoff[low] - cutoff[high]) / (high - low) if high > low else 0.0
    return slope if _FLAT * cutoff[low] < slope < 1e30 else 0.0


@kernel
def choose_price(tree: Tree, node: Node, high: int) -> float:
    """The t that does most for the sizes from the node's lowest to `high`."""
    cutoff, low, size = tree.pool.cutoff, node.info.low, size_of(tree, node)
    along, curve = moments(node)
    even = math.sqrt(even_price(tree, node, high))
    if along > 0 and curve > 0:
        least, most = curve + charge(node, low - size), curve + charge(node, high - size)
        return min(max(even, along / most), along / least)
    if even == 0 and high - size < node.info.free:  # untilted so far: start at the noise level
        return math.sqrt(min(cutoff[high], 1.0) / tree.rows)
    return even


@kernel
def target(tree: Tree, node: Node, t: float) -> float:
    """What the least value of the quadratic tilted by t must reach to close every open size."""
    info, cutoff, size, goal = node.info, tree.pool.cutoff, size_of(tree, node), -np.inf
    for total in range(info.low, info.high + 1):
        if node.bounds[total] < cutoff[total]:
            goal = max(goal, cutoff[total] * (1 + info.drift) + t * t * charge(node, total - size))
    return goal + info.noise
