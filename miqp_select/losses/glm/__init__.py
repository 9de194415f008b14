"""The deviance of a logistic or a Poisson model, with any ridge.

rows        each row's deviance, and parabolas under it
triangle    weighted least squares on many rows
newton      the fit of one subset
minorant    the bound
limits      how the bound learns of limits on the coefficients
separation  which coefficients diverge
refit       a fit of given columns, with no search
"""

from dataclasses import replace
from typing import Any

import numpy as np

from miqp_select import families
from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.basis import Basis
from miqp_select.criteria import check_family
from miqp_select.design import Design, Sample
from miqp_select.errors import InputError, Option, listing, say
from miqp_select.losses.base import Fits, Loss
from miqp_select.losses.glm import minorant, separation
from miqp_select.losses.glm.newton import Likelihood, score
from miqp_select.losses.glm.rows import LINES, OFFSET, WEIGHT, Y, scaled_rows
from miqp_select.losses.glm.triangle import ROOT, Triangle
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import provide
from miqp_select.options import Settings
from miqp_select.search.fitting import Bench
from miqp_select.search.pool import Scores
from miqp_select.search.rules import Rules
from miqp_select.search.seam import score_all
from miqp_select.search.tilting import TILTED

_BLOCK = 4096  # rows at a time, so that X is not copied again
_EXACT = 1e-9  # of the null deviance: a fit that leaves less says nothing of the dispersion


class Deviance(Loss):
    keeps_memory = sums_in_box = True
    shortlist = 2

    def __init__(
        self, name: str, basis: Basis, design: Design, settings: Settings, holds: bool
    ) -> None:
        _check_objective(settings)
        super().__init__(name, basis, replace(design, test=None), settings, holds)
        sample, schema, self.family = design.train, design.schema, settings.family
        self.space, self._held, self._names = basis.space(), design.test, schema.columns
        self._rows, self._scaling = scaled_rows(sample, basis, self.family)
        self.unit, self.floor = self._scaling.unit, self._rows.floor
        self.bench_rows = width = int(basis.starts[-1])
        self.least_budget = 60 * minorant.pass_work(self._rows.length, width)
        self.memory = minorant.memory_shape(width, self._rows.end)
        y, n = sample.y, basis.criteria.n
        informative = self.family != "binomial" or bool(((y > 0) & (y < 1)).any())
        self.may_saturate = n >= 2 * basis.rank + 4 or (informative and basis.full_rank)
        if not informative:  # four rows of the rarer outcome for each column
            self.lucky_above = max(int(min(y.sum(), len(y) - y.sum())) // 4, 3)
        self.criteria = replace(
            basis.criteria,
            family=self.family,
            total=float(self.fit(np.zeros(width - 1, bool))[0] * self.unit),
            exact_fit=self.floor * self.unit,
            log_weights=0.0,
            variance=self._scale(settings),
            saturated=families.saturated(self.family, y, sample.row_weights),
        )

    def _scale(self, settings: Settings) -> float | None:
        """What criteria divide the deviance by."""
        if self.family != "quasipoisson":
            return 1.0
        if settings.objective.variance or settings.objective.ridge:
            return settings.objective.variance
        fit = self.fit(np.ones(self.space.starts[-1] - 1, bool))
        spare = self.criteria.n - self.basis.dependencies.rank - self.criteria.intercept
        found = self._pearson(self.linear(fit)) / spare if spare > 0 else np.nan
        return found if np.isfinite(found) and fit[0] > _EXACT else None

    def kernel(self, searching: bool) -> Likelihood:
        width, rows = int(self.space.starts[-1]), self._rows
        side = simd.padded(width + 1) * searching
        local = self.space._replace(data=simd.zeros(width, width), fit_rows=width)
        ones = simd.zeros(2, width)
        ones[ROOT] = 1.0
        return Likelihood(
            rows,
            Triangle.of(width, rows.length),
            simd.zeros(LINES, rows.length),
            simd.zeros(2, width + 1),
            local,
            simd.zeros(width * searching, width),
            ones,
            simd.zeros(side, width + 2),
        )

    def fit(self, columns: Mask) -> Floats:
        """As a row of Scores.fits, under no rules or constraints. NaN if it is not determined."""
        count = len(columns)
        space = self.space._replace(starts=np.arange(1, count + 2), total=np.zeros(0))
        forced = Rules.of(count, [((), (j,)) for j in np.flatnonzero(columns).tolist()])
        out = Scores(columns[None].copy(), np.zeros(1), np.zeros(1, int), np.zeros((1, count + 2)))
        score_all(self.kernel(False), space, forced, None, Bench.of(space), out)
        return out.fits[0] if out.losses[0] < np.inf else np.full(count + 2, np.nan)

    def linear(self, fit: Floats) -> Floats:
        """The training rows' linear predictor."""
        data, linear = self._rows.data[:, : self.rows], self._given(OFFSET) + fit[-1]
        for column in np.flatnonzero(fit[1:-1]) + 1:
            linear += fit[column] * data[column]
        return linear

    def diverging(self, linear: Floats, columns: Ints) -> Ints:
        """Those of these columns of the space whose coefficients diverge, with 0 for the
        intercept."""
        y, rows = self._given(Y), self._rows
        deviances = families.row_deviances(self.family, y, linear)
        at_edge = (y == 0) | ((y == 1) & rows.binomial)
        exact = separation.fitted_exactly(at_edge, deviances, self._given(WEIGHT))
        if not exact.any():
            return columns[:0]
        columns = np.append(0, columns[:0] if rows.length > rows.end else columns)
        data = rows.data[columns, : self.rows]
        data[1:] += (self._scaling.shift * self._scaling.factor)[columns[1:] - 1, None]
        found = separation.diverging(data, exact)
        return columns[found]

    def local_rows(self, subset: Any) -> tuple[Floats, Floats]:
        """The least-squares problem of a Newton step from the subset's fit."""
        rows, width = self._rows, self.space.starts[-1]
        fit = np.nan_to_num(self.fit(np.repeat(subset, np.diff(self.space.starts))))
        linear, y = self.linear(fit), self._given(Y)
        near = np.clip(linear, -15.0, 15.0 if rows.binomial else 15.0 + np.log1p(y))
        curve = families.variance(self.family, near)
        response = linear - self._given(OFFSET) + (y - families.mean(self.family, near)) / curve
        roots, gram = np.sqrt(curve * self._given(WEIGHT)), np.zeros((width + 1, width + 1))
        for top in range(0, self.rows, _BLOCK):
            some = slice(top, min(top + _BLOCK, self.rows))
            block = np.vstack([rows.data[0, some], response[some], rows.data[1:, some]])
            block *= roots[some]
            gram += block @ block.T
        gram[2:, 2:] += np.diag((rows.data[1:, rows.end :] ** 2).sum(axis=1))
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        gram = gram / lengths / lengths[:, None] + 1e-11 * np.eye(width + 1)
        factor = np.linalg.cholesky(gram).T[1:, 1:]
        factor = factor / np.linalg.norm(factor, axis=0) * ~self.basis.dependencies.constant
        return factor, factor[:0]

    def report(self, fits: Floats) -> Fits:
        scaling, columns = self._scaling, self.basis.reduction.columns
        coef = np.zeros((len(fits), self._n_columns))
        coef[:, columns] = fits[:, 1:-1] * scaling.factor
        intercept = fits[:, -1] + scaling.level - coef[:, columns] @ scaling.shift
        deviance = np.where(fits[:, 0] > self.floor, fits[:, 0], 0.0) * self.unit
        tested = None
        if self._held is not None:
            pairs = zip(coef, intercept, strict=True)
            tested = np.array([_mean_deviance(self.family, self._held, *own) for own in pairs])
        return Fits(coef, intercept, deviance, tested, tuple(map(self._describe, fits)))

    def _describe(self, fit: Floats) -> dict[str, Any]:
        linear, used = self.linear(fit), np.flatnonzero(fit[1:-1]) + 1
        names = [self._names[j] for j in self.basis.reduction.columns]
        found = tuple(names[j - 1] if j else "(intercept)" for j in self.diverging(linear, used))
        note = (
            f"Separation: no finite estimate exists for {listing(found, 12)}. The deviance and the "
            "predictions are their limits, and those coefficients are only large stand-ins."
        )
        return {
            "notes": (note,) * bool(found),
            "diverging_columns": found,
            "pearson": self._pearson(linear),
        }

    def _pearson(self, linear: Floats) -> float:
        errors = self._given(Y) - families.mean(self.family, linear)
        spread = np.maximum(families.variance(self.family, linear), 1e-300)
        with np.errstate(over="ignore", invalid="ignore"):  # a fit that diverges
            return float(self._given(WEIGHT) @ (errors * errors / spread) * self.unit)

    def _given(self, line: int) -> Floats:
        return self._rows.given[line, : self.rows]

    def fingerprint(self, design: Design, settings: Settings) -> bytes:
        return self.family.encode()


def _mean_deviance(family: str, sample: Sample, coef: Floats, intercept: float) -> float:
    used = np.flatnonzero(coef)
    linear = intercept + sample.X[:, used] @ coef[used]
    linear += 0.0 if sample.offset is None else sample.offset
    return float(np.average(families.row_deviances(family, sample.y, linear), 0, sample.weights))


def _check_objective(settings: Settings) -> None:
    family, objective = settings.family, settings.minimised()
    check_family(objective, family)
    if objective in ("validation", "press", "kfold"):
        template = (
            "{given} is searched exactly only for least squares. With {family=}, choose the size "
            "by held-out deviance with {best_subset_cv()}, or use a criterion such as {aic}."
        )
        given = (
            Option("validation") if objective == "validation" else Option("criterion", objective)
        )
        raise InputError(say(template, given=given, family=family, aic=Option("criterion", "aic")))
    if settings.search.solver not in ("auto", "native", "enumerate"):
        template = "{solver=} solves least squares alone. With {family=}, leave {--solver} out."
        raise InputError(say(template, solver=settings.search.solver, family=family))


provide(
    Likelihood,
    score=score,
    included_loss=minorant.included_loss,
    load=minorant.load_minorant,
    **TILTED | {"improve": minorant.improve_minorant},
)
LOSS = Deviance
