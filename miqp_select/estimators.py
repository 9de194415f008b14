"""scikit-learn estimators: regressors, and feature selectors too."""

from collections.abc import Mapping
from typing import Any, Self, cast

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from miqp_select.arrays import Floats, Mask
from miqp_select.criteria import Criterion
from miqp_select.errors import InputError
from miqp_select.evaluation.cross_validation import best_subset_cv, default_cap, row_count
from miqp_select.kernels.compiling import clock
from miqp_select.options import Options
from miqp_select.options.records import Names
from miqp_select.problem import build_problem
from miqp_select.result import Result
from miqp_select.solvers.dispatch import solve, warn_unless_proven
from miqp_select.terms import build_design
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.expressions import sources

_NOT_OPTIONS = {
    "weights": "Pass sample_weight to fit.",
    "data": "Pass the frame to fit.",
    "missing": "Impute or drop the gaps in an earlier step.",
}


class _Base(RegressorMixin, SelectorMixin, BaseEstimator):
    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, skip_check_array=_is_frame(X))
        predicted = self.result_.predict(X)
        if np.isnan(predicted).any():
            raise InputError(
                f"X has a gap (NaN) at row {np.isnan(predicted).argmax()}, in a column that the "
                "model needs. Impute it, or call result_.predict to get NaN for such rows."
            )
        return predicted

    def _inputs(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, dict[str, Any]]:
        """X, y and the options. A frame stays as it is, so that its text columns become factors."""
        if _is_frame(X):
            validate_data(self, X, y, skip_check_array=True)
            y = y if np.ndim(y) == 1 else column_or_1d(y, warn=True)
        else:
            X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        own = self.get_params(deep=False)
        rest = own.pop("options") or {}
        if not isinstance(rest, Mapping):
            raise InputError(f"options={rest!r}: give a dict of the options of best_subset.")
        for name in rest.keys() & (own.keys() | _NOT_OPTIONS.keys()):
            remedy = _NOT_OPTIONS.get(name, "Pass it to the constructor.")
            raise InputError(f"options cannot have {name!r}. {remedy}")
        if sample_weight is not None:
            _check_counts(np.asarray(sample_weight), own["weight_type"])
        n_jobs = effective_n_jobs(own["n_jobs"])
        return X, y, {**own, **rest, "n_jobs": n_jobs, "weights": sample_weight}

    def _keep(self, result: Result) -> Self:
        self.result_, self.coef_, self.intercept_ = result, result.coef.copy(), result.intercept
        coding = cast(TermCoding, result.schema.coding)
        reads = (e for j in result.used_columns for e in coding.reads(coding.columns[j]))
        needed = set().union(*map(sources, reads))
        self.support_ = np.array([name in needed for name in coding.positions])
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_


class BestSubsetRegressor(_Base):
    """Least squares on the proven best subset of the features.

    The arguments are options of `best_subset`, and `options` is a dict of any others. With neither
    `k` nor `criterion` it minimises BIC; if the columns could fit every row exactly, it minimises
    EBIC under a size cap instead. As elsewhere in scikit-learn, `n_jobs=None` is one thread, and a
    `sample_weight` counts as that many rows; weight_type="precision" gives R's weights.

    After `fit`, `result_` is the Result, `support_` marks the features that the model needs, and
    `coef_` is over `result_.schema.columns`, which for numeric features are those features.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        criterion: Criterion | None = None,
        fit_intercept: bool = True,
        include: Names | None = None,
        exclude: Names | None = None,
        ridge: float = 0.0,
        weight_type: str = "frequency",
        time_limit: float | None = None,
        n_jobs: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.k = k
        self.criterion = criterion
        self.fit_intercept = fit_intercept
        self.include = include
        self.exclude = exclude
        self.ridge = ridge
        self.weight_type = weight_type
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, given = self._inputs(X, y, sample_weight)
        began, options = clock(), Options.parse(**given)
        design = build_design(X, y, options)
        schema, settings = design.schema, options.settings
        if settings.objective.criterion is None and settings.minimised() == "bic":
            rows = row_count(design, settings)
            if sum(len(term.columns) for term in schema.terms) + schema.intercept >= rows:
                settings = settings.but(criterion="ebic", k=default_cap(schema, rows))
        result = solve(build_problem(design, settings), settings, began)
        warn_unless_proven(result)
        return self._keep(result)


class BestSubsetCV(_Base):
    """The best subset of the size that cross-validation chooses, as in `best_subset_cv`.

    `cv` is that function's `folds`, and `groups` in `fit` is its `row_groups`. The rest is as in
    BestSubsetRegressor. After `fit`, `k_` is the chosen size and `cv_result_` has the curve.
    """

    def __init__(
        self,
        max_k: int | None = None,
        *,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        include: Names | None = None,
        exclude: Names | None = None,
        ridge: float = 0.0,
        weight_type: str = "frequency",
        time_limit: float | None = None,
        n_jobs: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.max_k = max_k
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.include = include
        self.exclude = exclude
        self.ridge = ridge
        self.weight_type = weight_type
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, given = self._inputs(X, y, sample_weight)
        if given.keys() & {"folds", "row_groups"}:
            raise InputError("options cannot set the folds. Use cv=, and pass groups to fit.")
        self.cv_result_ = best_subset_cv(X, y, folds=given.pop("cv"), row_groups=groups, **given)
        self.k_ = self.cv_result_.k
        return self._keep(self.cv_result_.result)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _check_counts(weights: np.ndarray, weight_type: str) -> None:
    """Weights that were scaled to sum to 1 would stand for a single row."""
    if weights.dtype.kind not in "biuf":
        return
    if not weights.any():
        raise InputError("sample_weight is zero for every row. Give some rows a positive weight.")
    if weight_type == "frequency" and 0 < weights.sum() < 2:
        raise InputError(
            f"sample_weight sums to {weights.sum():g}, and a weight counts as that many rows. For "
            "relative weights, set weight_type='precision'."
        )
