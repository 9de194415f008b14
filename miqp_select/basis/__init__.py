"""The candidates' columns on the training rows, reduced to what every loss starts from.

reduction     the pass over the rows
dependencies  constant, copied and dependent columns
copies        another coding of terms that overlap, which suits the bound
association   how strongly terms are associated
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.basis import copies
from miqp_select.basis.dependencies import Dependencies
from miqp_select.basis.reduction import Reduction
from miqp_select.criteria import Criteria
from miqp_select.design import MAX_COLUMNS, Design
from miqp_select.errors import InputError, say
from miqp_select.numerics import simd
from miqp_select.numerics.dense import EPSILON
from miqp_select.options import Settings
from miqp_select.search.space import Space

_MOST_UNEVEN = 1e6  # the ratio of two columns' spreads, where their coefficients are summed


@dataclass(frozen=True)
class Basis:
    """Columns are numbered as in Space.data: the response, then the terms' columns in order."""

    reduction: Reduction
    starts: Ints
    dependencies: Dependencies
    penalty: Floats  # the ridge's rows
    total: Floats  # as in Space
    tolerance: Floats
    criteria: Criteria  # of least squares

    @classmethod
    def of(cls, design: Design, settings: Settings, coef_sum: float | None) -> "Basis":
        schema, ridge = design.schema, settings.objective.ridge
        columns = np.array([j for term in schema.terms for j in term.columns], np.int64)
        if len(columns) > MAX_COLUMNS:
            raise InputError(
                f"There are {len(columns):,} candidate columns, and the limit is {MAX_COLUMNS:,}. "
                "Screen them first, or exclude some."
            )
        reduction = Reduction.of(design.train, columns, schema.intercept)
        if not 1e-140 < reduction.scale[0] < 1e140:
            raise InputError(f"The squares of {schema.response} overflow a float. Rescale it.")
        starts = np.cumsum([1, *(len(term.columns) for term in schema.terms)])
        found = Dependencies.of(reduction, starts)
        criteria = _criteria(design, settings, reduction, found)
        penalty = np.zeros((0, len(columns) + 1))
        if ridge:
            penalty = np.sqrt(ridge / criteria.n) * np.diag(~found.constant)[1:]
        total, tolerance = _total(coef_sum, reduction, found)
        return cls(reduction, starts, found, penalty, total, tolerance, criteria)

    @property
    def training(self) -> Floats:
        """Rows whose sums of squares are those of the training rows, with any ridge."""
        return np.vstack([self.reduction.factor, self.penalty])

    @property
    def rank(self) -> int:
        """The most that any subset can have."""
        gained = self.criteria.n_columns if len(self.penalty) else bool(len(self.total))
        return min(self.dependencies.rank + gained, self.criteria.n_columns)

    @property
    def full_rank(self) -> bool:
        """Constants aside."""
        return bool(len(self.penalty)) or not len(self.dependencies.dependent)

    @cached_property
    def recoded(self) -> Space:
        """`space()`, in the coding that suits the bound."""
        return self.space() if self.full_rank else copies.recoded(self.space())

    def space(self, *carried: Floats) -> Space:
        """For fits on the training rows, with any further rows to carry through them."""
        factor = self.reduction.factor
        data, fit_rows = (
            simd.stacked(factor, self.penalty, *carried),
            len(factor) + len(self.penalty),
        )
        return Space(data, fit_rows, len(factor), self.starts, self.tolerance, self.total)


def _criteria(
    design: Design, settings: Settings, reduction: Reduction, found: Dependencies
) -> Criteria:
    weights, unit = design.train.weights, reduction.scale[0] ** 2
    counts = settings.objective.weight_type == "frequency"
    n = reduction.weight if counts else len(design.rows)
    spare, exact_fit = n - found.rank - reduction.intercept, reduction.tolerance[0] * unit
    estimate = max(found.full_rss * unit, exact_fit) / spare if spare > 0 else None
    return Criteria(
        n=n,
        intercept=reduction.intercept,
        n_columns=int((~found.constant[1:]).sum()),
        total=unit * bool(reduction.factor[:, 0].any()),
        exact_fit=exact_fit,
        log_weights=0.0 if weights is None or counts else float(np.log(weights).sum()),
        variance=settings.objective.variance or estimate,
        gamma=settings.objective.gamma,
    )


def _total(
    wanted: float | None, reduction: Reduction, found: Dependencies
) -> tuple[Floats, Floats]:
    """The row that sums the scaled coefficients, and the tolerances that go with it.

    One column is substituted into the others, which magnifies its rounding errors by the ratio of
    their spreads.
    """
    if wanted is None:
        return np.zeros(0), reduction.tolerance
    weights = reduction.scale[0] / reduction.scale[1:] * ~found.constant[1:]
    used = weights[weights > 0] if weights.any() else np.ones(1)
    if used.max() > _MOST_UNEVEN * used.min():
        template = (
            "{coef_sum=} adds up coefficients, but some columns vary {ratio:.0e} times as much as "
            "others. Put the columns in the same units."
        )
        raise InputError(say(template, coef_sum=wanted, ratio=used.max() / used.min()))
    total = np.concatenate([[wanted], weights, [0.0]]) / used.max()
    growth = (
        np.append(max(abs(wanted), used.max()), np.full(len(total) - 1, used.max())) / used.min()
    )
    return total, np.maximum(reduction.tolerance, (100 * EPSILON * growth) ** 2)
