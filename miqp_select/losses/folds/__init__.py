"""Cross-validated error: PRESS, which leaves out one row at a time, and K-fold error."""

import numpy as np

from miqp_select.basis import Basis
from miqp_select.design import Design
from miqp_select.losses.base import Loss
from miqp_select.losses.folds.fold_bound import load_fold_bound
from miqp_select.losses.folds.leave_out import Folds, score_folds
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import provide
from miqp_select.options import Settings
from miqp_select.search.tilting import TILTED
from miqp_select.splits import partition


class CrossValidated(Loss):
    plain_fits_only = True

    def __init__(
        self, name: str, basis: Basis, design: Design, settings: Settings, holds: bool
    ) -> None:
        super().__init__(name, basis, design, settings, holds)
        reduction, penalty = basis.reduction, basis.penalty
        if name == "press":
            data, ones = reduction.apply(design.train, compress=False)
            self._starts = np.arange(len(data) + 1)
        else:
            held = partition(design, settings.objective.folds)
            parts = [reduction.apply(design.train.take(rows)) for rows in held]
            data, ones = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
            self._starts = np.cumsum([0, *(len(part) for part, _ in parts)])
        data *= reduction.factor.any(axis=0)
        intercept = np.append(ones, np.zeros(len(penalty))) / np.sqrt(reduction.weight)
        columns = np.column_stack([np.vstack([data, penalty]), intercept * reduction.intercept])
        self._data, self.bench_rows = simd.stacked(columns), len(columns)
        self.space, self.least = basis.space(), basis.dependencies.least_rss
        self.unit /= reduction.weight

    def kernel(self, searching: bool) -> Folds:
        errors = simd.zeros(len(self._data), self.space.starts[-1] + 1)
        return Folds(self._data, self._starts, errors, np.zeros(len(self._starts) - 1))

    def fingerprint(self, design: Design, settings: Settings) -> bytes:
        held = partition(design, settings.objective.folds) if self.name == "kfold" else ()
        return "".join(repr(rows.tolist()) for rows in held).encode()


provide(Folds, score=score_folds, load=load_fold_bound, **TILTED)
LOSS = CrossValidated
