"""Information criteria, with the values that R gives.

Each one is an increasing or decreasing function of a *key*, `rss * scale[df] + shift[df]`, so one
search that minimises the key serves them all. For logistic and Poisson models, `rss` stands for
the deviance.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import gammaln

from miqp_select.arrays import Floats
from miqp_select.errors import InputError, Option, say

CRITERIA = ("aic", "aicc", "bic", "ebic", "hq", "cp", "adjr2")
Criterion: TypeAlias = str | float


@dataclass(frozen=True)
class Criteria:
    """What the criteria need to know of a data set. `df` never counts the intercept."""

    n: float
    intercept: bool
    n_columns: int
    total: float  # the RSS of the model with no terms
    exact_fit: float  # an RSS below this is rounding noise, and counts as this much
    log_weights: float
    variance: float | None  # for Cp; or the dispersion that scales a deviance
    gamma: float  # for EBIC
    family: str = "gaussian"
    saturated: float = 0.0  # minus twice the log likelihood at a deviance of 0

    @property
    def available(self) -> tuple[str, ...]:
        if self.family != "gaussian":
            return () if self.variance is None else CRITERIA[:-2]
        return tuple(name for name in CRITERIA if name != "cp" or self.variance is not None)

    def key_terms(self, criterion: Criterion, df: Any) -> tuple[Floats, Floats]:
        """The key's scale and shift. The scale is infinite where the criterion is undefined."""
        df = np.asarray(df, float)
        if self.family != "gaussian":
            check_family(criterion, self.family)
            shift = self._variance() * (self._penalty(criterion, df) - self._base(criterion))
            return np.where(shift < np.inf, 1.0, np.inf), np.where(shift < np.inf, shift, 0.0)
        spare = self.n - df - self.intercept
        scale, shift = np.ones_like(df), np.zeros_like(df)
        with np.errstate(divide="ignore", over="ignore"):
            if criterion == "cp":
                shift = 2 * self._variance() * df
            elif criterion == "adjr2":
                scale = (self.n - self.intercept) / spare
            else:
                scale = np.exp((self._penalty(criterion, df) - self._base(criterion)) / self.n)
        return np.where((spare > 0) | (criterion == "cp"), scale, np.inf), shift

    def from_key(self, criterion: Criterion, key: Any) -> Any:
        key = np.maximum(key, self.exact_fit)
        if self.family != "gaussian":
            return (key + self.saturated) / self._variance() + self._base(criterion)
        if criterion == "cp":
            return key / self._variance() - self.n + 2 * self.intercept
        if criterion == "adjr2":
            return 1 - key / max(self.total, self.exact_fit)
        deviance = self.n * (np.log(2 * np.pi * key / self.n) + 1) - self.log_weights
        return deviance + self._base(criterion)

    def key(self, criterion: Criterion, rss: Any, df: Any) -> Any:
        scale, shift = self.key_terms(criterion, df)
        return np.maximum(rss, self.exact_fit) * scale + shift

    def value(self, criterion: Criterion, rss: Any, df: Any) -> Any:
        return self.from_key(criterion, self.key(criterion, rss, df))

    def reach(self, criterion: Criterion, difference: float) -> tuple[float, float]:
        """The factor and the addition that make a key that much worse in the criterion's units."""
        if criterion in ("cp", "adjr2") or self.family != "gaussian":
            return 1.0, difference * (self.total if criterion == "adjr2" else self._variance())
        return float(np.exp(min(difference / self.n, 100.0))), 0.0

    def _base(self, criterion: Criterion) -> float:
        """The empty model's penalty. It stays out of the key, which it could overflow."""
        penalty = float(self._penalty(criterion, np.zeros(())))
        return penalty if np.isfinite(penalty) else 0.0

    def _penalty(self, criterion: Criterion, df: Floats) -> Floats:
        # An estimated variance or dispersion counts as a parameter.
        count = df + self.intercept + (self.family in ("gaussian", "quasipoisson"))
        if criterion == "aicc":
            with np.errstate(divide="ignore"):
                return 2 * count + 2 * count * (count + 1) / np.maximum(self.n - count - 1, 0)
        if criterion == "ebic":
            others = np.maximum(self.n_columns - df, 0)
            models = gammaln(self.n_columns + 1) - gammaln(df + 1) - gammaln(others + 1)
            return np.log(self.n) * count + 2 * self.gamma * models
        if criterion == "hq":
            return 2 * np.log(max(np.log(self.n), 1.0)) * count
        if criterion == "bic":
            return np.log(self.n) * count
        return (2.0 if criterion == "aic" else float(criterion)) * count

    def _variance(self) -> float:
        if self.variance is None:
            raise InputError(
                say(
                    "{what} from the model with every term, and that model leaves no degrees of "
                    "freedom here. Give {variance=}, or {otherwise}.",
                    what="Cp estimates the error variance"
                    if self.family == "gaussian"
                    else "Quasi-Poisson criteria estimate the dispersion",
                    otherwise="use another criterion"
                    if self.family == "gaussian"
                    else say("{k=} with no criterion"),
                )
            )
        return self.variance


def check_family(criterion: Criterion, family: str) -> None:
    """Refuse what is defined for least squares alone."""
    if family != "gaussian" and criterion in ("cp", "adjr2"):
        template = "{criterion=} is for least squares. With {family=}, use {aic} or {bic}."
        aic, bic = Option("criterion", "aic"), Option("criterion", "bic")
        raise InputError(say(template, criterion=criterion, family=family, aic=aic, bic=bic))
