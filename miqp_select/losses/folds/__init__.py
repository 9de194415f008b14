"""Cross-validated error: PRESS, which leaves out one row at a time, and K-fold error.

leave_out          the error of one subset
charges            a quadratic below the error of every subset under a node
relaxation         its least value, raised by multipliers
constraint_prices  how that learns of the constraints
bounding           the operations of the seam
"""

import copy

import numpy as np
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Ints
from miqp_select.basis import Basis
from miqp_select.design import Design, Sample
from miqp_select.errors import say
from miqp_select.losses.base import Loss
from miqp_select.losses.folds.bounding import Validator
from miqp_select.losses.folds.charges import Charges
from miqp_select.losses.folds.leave_out import LIGHT, Folds
from miqp_select.losses.folds.relaxation import HEAD, Relaxation
from miqp_select.numerics import simd
from miqp_select.options import Settings
from miqp_select.search.box import PROJECTED
from miqp_select.splits import partition

_BLOCK_CELLS = 50_000  # a block of rows that stays in the cache
_MOST_CHARGED = 600  # columns: past this, one node would take seconds
_FEW_CELLS = 50_000  # up to which a small search is quicker than a warm start


class CrossValidated(Loss):
    included, plain_fits_only = PROJECTED, True

    def __init__(
        self, name: str, basis: Basis, design: Design, settings: Settings, holds: bool
    ) -> None:
        super().__init__(name, basis, design, settings, holds)
        self.space, self.least = basis.space(), basis.dependencies.least_rss
        self.unit /= basis.reduction.weight
        self._width = width = int(basis.starts[-1]) + 1
        held = partition(design, settings.objective.folds) if name == "kfold" else []
        if name == "press" and design.periods is not None:
            note = (
                "The rows are in time, and PRESS predicts each from later ones too. To train on "
                "the past alone, use {best_subset_cv()} or {validation=}."
            )
            self.notes = (say(note),)
        if 0 < len(held) < self.rows:
            parts = [self._scaled(design.train.take(rows), len(rows) > width) for rows in held]
            starts = np.cumsum([0, *map(len, parts)])
            data = simd.stacked(*parts, self._penalty, np.zeros((simd.LANES, width)))
            self._rows = data, starts, np.zeros(0), data[: -simd.LANES], len(held)
        else:
            self._rows = self._one_by_one(design.train)
        self.bench_rows = len(self._rows[3])
        if width <= _MOST_CHARGED:
            self.memory = HEAD + simd.padded(2 * width), 2 * width
        self.quick_below = 45 if self._rows[1][-1] * width < _FEW_CELLS else 0

    @property
    def _penalty(self) -> Floats:
        return np.column_stack([self.basis.penalty, np.zeros(len(self.basis.penalty))])

    def _scaled(self, sample: Sample, compress: bool, out: Floats | None = None) -> Floats:
        """Those rows, or a factor of them, with the intercept's column last."""
        reduction = self.basis.reduction
        rows, ones = reduction.apply(sample, compress)
        out = np.empty((len(rows), self._width)) if out is None else out
        np.multiply(rows, reduction.factor.any(axis=0), out=out[:, :-1])
        out[:, -1] = ones * reduction.intercept / np.sqrt(reduction.weight)
        return out

    def _one_by_one(self, sample: Sample) -> tuple[Floats, Ints, Floats, Floats, int]:
        """The first fields of Folds, for PRESS. The rows of great leverage go first."""
        count, width = self.rows, self._width
        data, leverage = simd.zeros(count + simd.LANES, width), np.ones(count)
        # A ridge far below the rank tolerance hides no direction that a subset could use.
        padded = np.vstack([self.basis.training[:, 1:], 1e-13 * np.eye(width - 2)])
        whitener = np.eye(width, width - 1, -1)
        if count > width > 2:
            whitener[1:-1, :-1] = lapack.dtrtri(np.linalg.qr(padded, mode="r"))[0]
        step = _BLOCK_CELLS // width
        for top in range(0, count, step):
            part = slice(top, min(top + step, count))
            rows = self._scaled(sample.take(part), False, data[part, :width])
            if count > width:
                whitened = rows @ whitener
                leverage[part] = 1.001 * np.einsum("ij,ij->i", whitened, whitened)
        heavy, light = np.flatnonzero(~(leverage <= LIGHT)), np.flatnonzero(leverage <= LIGHT)
        for place, row in enumerate(heavy.tolist()):
            data[[place, row]], leverage[[place, row]] = data[[row, place]], leverage[[row, place]]
        tops = range(0, len(light) if len(heavy) else 0, 100 * step)
        rest = [self._scaled(sample.take(light[top : top + 100 * step]), True) for top in tops]
        refits = simd.stacked(data[: len(heavy), :width], *rest, self._penalty)
        return data, np.arange(count + 1), leverage, refits, len(heavy)

    def kernel(self, searching: bool) -> Validator:
        width = self._width + simd.LANES
        room = width * searching
        copied = simd.zeros(self.space.factor_rows * searching, width)
        return Validator(Folds.of(self._rows, width), Charges.of(room), Relaxation.of(room), copied)

    def for_eligibility(self) -> Loss:
        data, starts, leverage, refits, heavy = self._rows
        quick = copy.copy(self)
        quick._rows = data, starts[: heavy + 1], leverage, refits, heavy
        return quick

    def fingerprint(self, design: Design, settings: Settings) -> bytes:
        held = partition(design, settings.objective.folds) if self.name == "kfold" else ()
        return "".join(repr(rows.tolist()) for rows in held).encode()


LOSS = CrossValidated
