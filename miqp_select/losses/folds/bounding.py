"""The seam's operations for a cross-validated loss.

There are two bounds. The quadratic of `charges` is the stronger. The residual sum of squares is
also below the loss, and its tilted bound serves where few terms can be added or most columns are
nearly dependent.
"""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.losses.folds.charges import INFLATION, XX, Charges, build
from miqp_select.losses.folds.constraint_prices import price_constraints
from miqp_select.losses.folds.leave_out import Folds, fold_loss
from miqp_select.losses.folds.relaxation import (
    HOLD,
    Relaxation,
    bound_sizes,
    follow,
    price_decisions,
    relax,
    set_typical,
    sweep,
)
from miqp_select.losses.least_squares.residual_bound import load_residual_bound, worth_loading
from miqp_select.numerics.compiling import folded, provide, small
from miqp_select.numerics.dense import clear_row, copy, sum_squares
from miqp_select.search.box import Box, fit_subset
from miqp_select.search.branching import is_blind, rate_columns
from miqp_select.search.fitting import Bench, fit_plainly
from miqp_select.search.leaves import form_gram, gram_screening_work, screen_formed
from miqp_select.search.node import COLUMN, SCALE, Node
from miqp_select.search.rules import Rules
from miqp_select.search.scratch import MERIT, OUT_COST
from miqp_select.search.sizes import band_end
from miqp_select.search.space import Space
from miqp_select.search.tilting import improve_tilt, tilted_shortfall
from miqp_select.search.tree import Tree, room_of

_BY_RESIDUALS, _BY_CHARGES = 0, 1  # Node.info.stage

# These affect only speed.
_FEW = 0.08  # of the free terms: with room for no more, the residuals' bound is used
_SCREENED = 0.2  # likewise, for the leaves to be screened
_NODE_COST = 10  # over that of a node in least squares
_SWEEPS, _FAST = 2, 0.07  # after a build; then while each closes this share of the shortfall
_DROPPED = 0.25  # the share of the columns whose exclusion calls for a new quadratic
_BARRIER_BY_PRICE, _BARRIER_BY_SHORTFALL = 0.02, 0.55  # from about 1, the second feeds on itself


class Validator(NamedTuple):
    folds: Folds
    charges: Charges
    relaxation: Relaxation
    copied: Floats  # a node's rows, within one load


def _score(
    loss: Validator, space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench
) -> tuple[float, int]:
    rank = fit_subset(space, rules, box, subset, bench)
    return fold_loss(loss.folds, space, subset, bench) if rank >= 0 else np.inf, max(rank, 0)


@small
def included_rss(tree: Tree, node: Node) -> float:
    return sum_squares(node.data, 0, tree.space.factor_rows, 0)


@small
def variance(tree: Tree, node: Node) -> float:
    """Roughly, of the noise."""
    return max(min(tree.pool.cutoff[node.info.high], included_rss(tree, node)), 1e-20) / tree.rows


def _included_loss(loss: Validator, tree: Tree, node: Node) -> float:
    rss, size = included_rss(tree, node), node.info.rank + 8
    if rss < tree.pool.cutoff[node.info.terms]:  # it is about to be scored
        work = loss.folds.starts[-1] * size * size / 6
        tree.scratch.tally[0].work += min(work, 0.3 * tree.budget)
    return rss


def _screening_work(loss: Validator, tree: Tree, node: Node) -> float:
    if room_of(tree, node) > _SCREENED * node.info.free + 1:
        return np.inf
    return gram_screening_work(loss, tree, node) / _NODE_COST


def _screen(loss: Validator, tree: Tree, node: Node) -> bool:
    gram, width, tolerance = tree.scratch.gram, node.info.width, tree.space.tolerance
    drift = build(loss.folds, loss.charges, tree, node, False)[0]
    form_gram(tree, node, 0, tree.space.factor_rows)
    quadratic, usable = loss.charges.squares[XX], drift < 1e-6
    for j in range(1, width):  # the screens take a column with no sum of squares for dependent
        quadratic[j, j] -= tolerance[node.index[COLUMN, j]]
        usable &= (quadratic[j, j] > 0) == (gram[j, j] > 0)
    if usable:
        quadratic[0, 0] *= 1 - 2 * drift
        copy(gram, quadratic, width, width, True)
    return screen_formed(tree, node)


def _load(loss: Validator, tree: Tree, node: Node) -> bool:
    info, space, known = node.info, tree.space, node.info.stage == _BY_CHARGES
    if known:
        follow(loss.relaxation, tree, node)
        if not info.stale:
            return True
    summed = len(space.total) > 0 and not info.rank  # no fold's fit is known as yet
    suits = len(node.memory) > 0 and not summed and room_of(tree, node) > _FEW * info.free
    if suits and (info.stale or info.added + info.dropped > 0):
        if not known:
            clear_row(node.lines, HOLD, info.width)
        info.loaded, info.waiting, info.uncharged, info.trouble = False, 0, 0, -1
        set_typical(loss.relaxation, loss.charges.squares, tree, node, known and info.drift < 1)
        drift, strained = build(loss.folds, loss.charges, tree, node, True)
        if strained and not can_fit_included(loss, tree):
            return False
        noise = variance(tree, node)
        if drift < 1 and relax(loss.relaxation, loss.charges.squares, tree, node, noise):
            for j in range(1, info.width):
                info.uncharged += node.lines[SCALE, j] == 0
            info.stage, info.stale, info.drift = _BY_CHARGES, False, drift
            info.added = info.dropped = info.released = 0
            info.sweeps = max(info.sweeps, _SWEEPS)
            follow(loss.relaxation, tree, node)
            return True
    info.stage, info.idle_rows = _BY_RESIDUALS, len(node.memory)
    info.stale = info.stale or not info.loaded
    if info.stale and worth_loading(tree, node, space.factor_rows - info.rank):
        load_residual_bound(tree, node, 0, space.factor_rows, loss.copied)
    return True


@folded
def can_fit_included(loss: Validator, tree: Tree) -> bool:
    """If some fold cannot, it cannot fit any subset under the node. `build` has marked them."""
    fit_plainly(tree.space, tree.scratch.subset, tree.bench)
    return fold_loss(loss.folds, tree.space, tree.scratch.subset, tree.bench) < np.inf


def _shortfall(loss: Validator, tree: Tree, node: Node) -> float:
    if node.info.stage == _BY_RESIDUALS:
        return tilted_shortfall(loss, tree, node)
    price_constraints(tree.box, loss.relaxation, tree, node)
    short = bound_sizes(loss.relaxation, tree, node, node.info.high)
    if short == np.inf:
        node.info.stale, node.info.drift = True, np.inf
    elif short > 0:
        price_decisions(loss.relaxation, tree, node)
    return short


def _improve(loss: Validator, tree: Tree, node: Node, short: float, before: float) -> bool:
    info = node.info
    if info.stage == _BY_RESIDUALS:
        return improve_tilt(loss, tree, node, short, before)
    if not (info.sweeps > 0 or before - short > _FAST * short):
        info.stale = info.added > 0 or info.dropped >= _DROPPED * info.width + 1
        return bool(info.stale)
    if band_end(tree, node) < info.high:
        bound_sizes(loss.relaxation, tree, node, band_end(tree, node))
    unit = variance(tree, node) + abs(info.price) / 2
    spread = _BARRIER_BY_SHORTFALL * min(short, 200 * unit) / info.width
    sweep(loss.relaxation, tree, node, _BARRIER_BY_PRICE * unit + spread)
    return True


def _rate(loss: Validator, tree: Tree, node: Node) -> None:
    """By the out-cost, and by how tangled the column is: that is what keeps the charges low."""
    if node.info.stage == _BY_RESIDUALS or node.info.stale or is_blind(tree, node):
        rate_columns(loss, tree, node)
        return
    spare = tree.scratch.lines
    for j in range(1, node.info.width):
        spare[MERIT, j] = spare[OUT_COST, j] * max(node.lines[INFLATION, j] - 0.9, 0.1) ** 0.65


provide(
    Validator,
    score=_score,
    included_loss=_included_loss,
    screening_work=_screening_work,
    screen=_screen,
    load=_load,
    shortfall=_shortfall,
    improve=_improve,
    rate=_rate,
)
