"""The residual sum of squares on the training rows, with any ridge."""

from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.basis import Basis
from miqp_select.design import Design
from miqp_select.losses.base import Loss
from miqp_select.losses.least_squares.residual_bound import load_residual_bound, worth_loading
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import provide
from miqp_select.numerics.dense import sum_squares
from miqp_select.options import Settings
from miqp_select.search.box import FITTED, Box, fit_subset
from miqp_select.search.fitting import Bench
from miqp_select.search.leaves import gram_screening_work, screen_gram
from miqp_select.search.node import Node
from miqp_select.search.rules import Rules
from miqp_select.search.space import Space
from miqp_select.search.tilting import TILTED
from miqp_select.search.tree import Tree


class Residuals(NamedTuple):
    scoring: Space  # the search may have the terms in another coding
    copied: Floats  # a node's rows, within one load


class LeastSquares(Loss):
    included, prices_moves, quick_below = FITTED, True, 25

    def __init__(
        self, name: str, basis: Basis, design: Design, settings: Settings, holds: bool
    ) -> None:
        super().__init__(name, basis, design, settings, holds)
        self._scoring, self.least = basis.space(), basis.dependencies.least_rss
        self.space = self._scoring if holds or basis.full_rank else basis.recoded

    def kernel(self, searching: bool) -> Residuals:
        return Residuals(
            self._scoring, simd.zeros(self.space.fit_rows * searching, self.space.starts[-1] + 2)
        )


def _score(
    loss: Residuals, space: Space, rules: Rules, box: Box | None, subset: Mask, bench: Bench
) -> tuple[float, int]:
    rank = fit_subset(loss.scoring, rules, box, subset, bench)
    return sum_squares(bench.data, 0, space.fit_rows, 0) if rank >= 0 else np.inf, max(rank, 0)


def _included_loss(loss: Any, tree: Tree, node: Node) -> float:
    return sum_squares(node.data, 0, tree.space.fit_rows, 0)


def _screen(loss: Any, tree: Tree, node: Node) -> bool:
    return screen_gram(tree, node, 0, tree.space.fit_rows)


def _load(loss: Residuals, tree: Tree, node: Node) -> bool:
    rows = tree.space.fit_rows
    if node.info.stale and worth_loading(tree, node, rows - node.info.rank):
        load_residual_bound(tree, node, 0, rows, loss.copied)
    return True


provide(
    Residuals,
    score=_score,
    included_loss=_included_loss,
    screening_work=gram_screening_work,
    screen=_screen,
    load=_load,
    **TILTED,
)
LOSS = LeastSquares
