"""What a search returns."""

import html
import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from miqp_select import families
from miqp_select.arrays import Floats, Mask
from miqp_select.criteria import Criteria, Criterion
from miqp_select.design import Schema
from miqp_select.losses import LOSSES
from miqp_select.options import Progress


class Status(StrEnum):
    OPTIMAL = "optimal"  # the bound proves it
    GAP_LIMIT = "gap_limit"  # within the looser gap that the user asked for
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"  # by Ctrl-C or by the callback
    UNCERTIFIED = "uncertified"  # the solver finished, but its bound is not a proof on this data
    HEURISTIC = "heuristic"  # no proof was attempted


class Start(NamedTuple):
    """What a warm start reached. For a path, at the result's size."""

    method: str
    objective: float
    beaten: bool


_LABELS = {"aicc": "AICc", "cp": "Cp", "adjr2": "adjusted R²"}
_LABELS |= {name: entry.label for name, entry in LOSSES.items()}


def label(criterion: Criterion) -> str:
    if isinstance(criterion, str):
        return _LABELS.get(criterion, criterion.upper())
    return f"criterion with penalty {criterion:g}"


def gives_weights(criterion: Criterion) -> bool:
    """Whether it is on the scale of minus twice a log likelihood."""
    return criterion not in LOSSES and criterion != "adjr2"


def training_loss(schema: Schema) -> str:
    """The name of what a Result's `rss` holds."""
    return "rss" if schema.family == "gaussian" else "deviance"


class Shown:
    def __repr__(self) -> str:
        # The one import that runs up the layers: what is said of results is written there, once.
        from miqp_select.reporting.outlines import printout

        return printout(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@dataclass(frozen=True, repr=False, eq=False)
class Result(Shown):
    """One subset, its fit, and how near to the optimum it is known to be.

    docs/api.md describes each attribute.
    """

    schema: Schema
    subset: Mask  # over schema.terms
    coef: Floats  # over schema.columns; zero outside the subset
    intercept: float
    rss: float
    df: int
    criterion: Criterion
    objective: float
    bound: float
    gap: float
    status: Status
    criteria: Criteria
    solver: str
    nodes: int
    seconds: float
    test_mse: float | None = None
    starts: tuple[Start, ...] = ()
    history: tuple[Progress, ...] = ()
    runners_up: tuple["Result", ...] = ()
    notes: tuple[str, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    held_out_errors: tuple[float, ...] = ()  # in order, for prediction intervals
    # For logistic and Poisson models, whose `rss` is the deviance and `test_mse` its mean.
    pearson: float | None = None  # the sum of the squared Pearson residuals
    diverging_columns: tuple[str, ...] = ()  # with "(intercept)" if that diverges too
    # For the summary. Runners-up and old saved models lack the last two.
    total_weight: float | None = None  # of the training rows
    standardised: tuple[float, ...] = ()  # beside `coefficients`
    contributions: tuple[float, ...] = ()  # beside `terms`: the R² that is lost without each

    def __post_init__(self) -> None:
        self.subset.setflags(write=False)
        self.coef.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.schema.terms[term].name for term in np.flatnonzero(self.subset))

    @property
    def size(self) -> int:
        return int(self.subset.sum())

    @property
    def support(self) -> Mask:
        support = np.zeros(len(self.schema.inputs), bool)
        for term in np.flatnonzero(self.subset):
            support[list(self.schema.terms[term].inputs)] = True
        support.setflags(write=False)
        return support

    @property
    def selected(self) -> tuple[str, ...]:
        return tuple(self.schema.inputs[i] for i in np.flatnonzero(self.support))

    @property
    def used_columns(self) -> list[int]:
        """The positions in `coef` that belong to the subset."""
        terms = self.schema.terms
        return sorted(j for term in np.flatnonzero(self.subset) for j in terms[term].columns)

    @property
    def coefficients(self) -> dict[str, float]:
        """The subset's coefficients by column name."""
        return {self.schema.columns[j]: float(self.coef[j]) for j in self.used_columns}

    @property
    def models(self) -> tuple["Result", ...]:
        """The `n_best` best subsets, this one first."""
        return (self, *self.runners_up)

    @property
    def weights(self) -> Floats | None:
        """Each of `models`' share of exp(-criterion / 2), under a criterion that has that scale."""
        if not gives_weights(self.criterion):
            return None
        values = np.array([model.objective for model in self.models])
        weights = np.exp((values.min() - values) / 2)
        return np.asarray(weights / weights.sum())

    @property
    def r2(self) -> float | None:
        """The share of the empty model's RSS, or deviance, that this one explains."""
        total = self.criteria.total
        return 1 - self.rss / total if total > self.criteria.exact_fit else None

    @property
    def adjusted_r2(self) -> float | None:
        free, r2 = self.criteria.n - self.schema.intercept, self.r2
        return None if r2 is None or free <= self.df else 1 - (1 - r2) * free / (free - self.df)

    @property
    def rmse(self) -> float | None:
        """For least squares, the root of the weighted mean of the squared training residuals."""
        weight = self.total_weight or (None if self.criteria.log_weights else self.criteria.n)
        return math.sqrt(self.rss / weight) if weight and self.schema.family == "gaussian" else None

    @property
    def deviance(self) -> float:
        """Under separation, its infimum. For least squares it is the RSS."""
        return self.rss

    @property
    def dispersion(self) -> float | None:
        """For counts, Pearson's statistic over the residual degrees of freedom."""
        spare = self.criteria.n - self.df - self.schema.intercept
        if self.pearson is None or self.schema.family == "binomial" or spare <= 0:
            return None
        return self.pearson / spare

    @property
    def diverging(self) -> tuple[str, ...]:
        """The terms that separate the response, so that a coefficient has no finite estimate."""
        schema, found = self.schema, set(self.diverging_columns)
        terms = (schema.terms[term] for term in np.flatnonzero(self.subset))
        return tuple(t.name for t in terms if found & {schema.columns[j] for j in t.columns})

    def predict(self, data: Any, *, offset: Any = None, linear: bool = False) -> Floats:
        """The mean response for each row, or with `linear` its linear predictor. A frame needs
        only the selected terms' columns, and the offset's. An offset that the fit was given as a
        vector is needed here too."""
        columns, coding = self.used_columns, self.schema.coding
        predictor = self.intercept + coding.encode(data, columns) @ self.coef[columns]
        offset = coding.offset_of(data, offset)
        predictor = predictor if offset is None else predictor + offset
        return predictor if linear else families.mean(self.schema.family, predictor)

    @property
    def verdict(self) -> str:
        if self.status == Status.OPTIMAL:
            return "proven optimal"
        return f"NOT PROVEN ({self.status}): bound {self.bound:.6g}, gap {100 * self.gap:.3g}%"


def cap_note(size: int, cap: int | None, n_terms: int) -> tuple[str, ...]:
    """For an objective that chooses the size."""
    if size != cap or size >= n_terms:
        return ()
    return (f"The winner is at the size cap: best up to size {cap}. A larger model may be better.",)
