"""The mean squared error on validation rows, of the least-squares fit to the training rows.

There are two bounds. The *own fit* is the least that any coefficients on the free columns can
reach on the validation rows, tilted as for least squares. It is quick, needs no conditioning, and
is the stronger where few terms can be added. `normal_equations` also knows that the coefficients
come from the training rows, and is the stronger where many can.
"""

from typing import Any

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.basis import Basis
from miqp_select.basis.copies import recoded
from miqp_select.basis.dependencies import least_rss
from miqp_select.design import Design
from miqp_select.losses.base import Loss
from miqp_select.losses.holdout.normal_equations import (
    BY_EQUATIONS,
    BY_OWN_FIT,
    Validation,
    equations_shortfall,
    load_equations,
)
from miqp_select.losses.holdout.pairs import screen_pairs
from miqp_select.losses.least_squares.residual_bound import load_residual_bound, worth_loading
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import provide
from miqp_select.numerics.dense import clear_row, sum_squares
from miqp_select.options import Settings
from miqp_select.search.box import FITTED, PROJECTED, Box, fit_subset
from miqp_select.search.fitting import Bench
from miqp_select.search.leaves import gram_screening_work, screen_gram
from miqp_select.search.node import TILT, Node
from miqp_select.search.rules import Rules
from miqp_select.search.space import Space
from miqp_select.search.tilting import TILTED, tilted_shortfall
from miqp_select.search.tree import Tree, room_of

_FEW = 0.2  # of the free terms: with room for no more, the own fit is used. Affects only speed


class Holdout(Loss):
    prices_moves, quick_below = True, 25

    def __init__(
        self, name: str, basis: Basis, design: Design, settings: Settings, holds: bool
    ) -> None:
        super().__init__(name, basis, design, settings, holds)
        assert design.validation is not None
        self._held = held = basis.reduction.mean_factor(design.validation, basis.reduction.weight)
        self.unit /= basis.reduction.weight
        self.rows, self.least = len(design.validation.y), least_rss(held)
        self.space = self._scoring = basis.space(held)
        self.included, self.bench_rows = PROJECTED, len(self.space.data)
        if holds:
            # A coefficient at a bound meets no normal equation, so the search knows only that the
            # included columns, too, can do no better than their own fit to the validation rows.
            rows = len(held)
            own = {"data": simd.stacked(held), "fit_rows": rows, "factor_rows": rows}
            self.space, self.included = self.space._replace(**own, decides_rank=False), FITTED  # type: ignore[arg-type]
        elif not basis.full_rank:
            self.space = recoded(self.space)

    def kernel(self, searching: bool) -> Validation:
        return Validation.of(self._scoring, len(self.space.data) - len(self._held), searching)

    def local_rows(self, subset: Any) -> tuple[Floats, Floats]:
        return self.basis.training, self._held


def _score(
    loss: Validation, space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench
) -> tuple[float, int]:
    own = loss.scoring
    rank = fit_subset(own, rules, box, subset, bench)
    error = sum_squares(bench.data, own.fit_rows, len(own.data), 0)
    return error if rank >= 0 else np.inf, max(rank, 0)


def _included_loss(loss: Validation, tree: Tree, node: Node) -> float:
    return sum_squares(node.data, loss.first, len(tree.space.data), 0)


def _screen(loss: Validation, tree: Tree, node: Node) -> bool:
    return screen_gram(tree, node, loss.first, len(tree.space.data)) or screen_pairs(
        loss, tree, node
    )


def _load(loss: Validation, tree: Tree, node: Node) -> bool:
    info, last = node.info, len(tree.space.data)
    summed = len(tree.space.total) > 0 and not info.rank  # then no normal equation holds as yet
    if loss.first > 0 and not summed and room_of(tree, node) > _FEW * info.free:
        info.stage, info.uncharged = BY_EQUATIONS, 0
        load_equations(loss, tree, node)
        if info.loaded:
            return True
    if info.stage == BY_EQUATIONS:
        info.loaded, info.waiting, info.stale = False, 0, True
        clear_row(node.lines, TILT, info.width)
    # V lets an included column take any coefficient, which is valid, but the data now say which.
    info.stage, info.stale = BY_OWN_FIT, info.stale or (info.added > 0 and loss.first > 0)
    if info.stale and worth_loading(tree, node, last - loss.first):
        load_residual_bound(tree, node, loss.first, last, loss.copied)
    return True


def _shortfall(loss: Validation, tree: Tree, node: Node) -> float:
    if node.info.stage == BY_EQUATIONS:
        return equations_shortfall(loss, tree, node)
    return tilted_shortfall(loss, tree, node)


provide(
    Validation,
    score=_score,
    included_loss=_included_loss,
    screening_work=gram_screening_work,
    screen=_screen,
    load=_load,
    **TILTED | {"shortfall": _shortfall},
)
LOSS = Holdout
