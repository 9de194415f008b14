"""scikit-learn estimators: regressors and a classifier, which are feature selectors too."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import numpy as np
from joblib import effective_n_jobs
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from miqp_select.arrays import Floats, Mask
from miqp_select.clock import clock
from miqp_select.errors import InputError, Row, is_plain, say
from miqp_select.evaluation.cross_validation import best_subset_cv
from miqp_select.options import Options, calls
from miqp_select.options.checks import by_name
from miqp_select.options.declaring import Record, stores
from miqp_select.problem import build_problem
from miqp_select.result import Result
from miqp_select.solvers.dispatch import solve, warn_unless_proven
from miqp_select.terms import build_design
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.expressions import sources

_NOT_OPTIONS = {
    "weights": "Pass sample_weight to fit.",
    "data": "Pass the frame to fit.",
}


class _Base(SelectorMixin, BaseEstimator):
    _arguments: ClassVar[type[Record]]
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._imputes
        return tags

    def _predicted(self, X: Any, linear: bool) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, skip_check_array=_is_frame(X), **self._accepted)
        predicted = self.result_.predict(X, linear=linear)
        if np.isnan(predicted).any():
            raise InputError(
                say(
                    "X has a missing value at {row}, in a column that the model needs. Impute it, "
                    "or call result_.predict to get NaN for such rows.",
                    row=Row(int(np.isnan(predicted).argmax())),
                )
            )
        return predicted

    @property
    def _imputes(self) -> bool:
        rest = self.options if isinstance(self.options, Mapping) else {}
        return str(rest.get("missing", self.missing)) == "impute"

    @property
    def _accepted(self) -> dict[str, Any]:
        return {"accept_sparse": "csr", "ensure_all_finite": "allow-nan" if self._imputes else True}

    def _given(self) -> dict[str, Any]:
        """The constructor's arguments, with those in `options`."""
        own, declared = self.get_params(deep=False), self._arguments.declared
        rest = own.pop("options")
        rest = {} if rest is None else by_name("a dict of options")("options", rest)
        for name in rest.keys() & _NOT_OPTIONS.keys():
            raise InputError(f"options cannot have {name!r}. {_NOT_OPTIONS[name]}")
        for name in rest.keys() & own.keys() & declared.keys():
            is_default = is_plain(own[name]) and own[name] == declared[name].default
            if declared[name].positional or not is_default:
                raise InputError(f"options cannot have {name!r}. Pass it to the constructor alone.")
        given = own | dict(rest)
        if str(given["missing"]) == "drop":
            raise InputError(
                "'missing' cannot be 'drop' in an estimator, which answers for every row. Use "
                "'impute', or drop those rows beforehand."
            )
        if given["n_jobs"] is None or (
            isinstance(given["n_jobs"], Integral) and given["n_jobs"] < 0
        ):
            given["n_jobs"] = effective_n_jobs(given["n_jobs"])
        return given

    def _inputs(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, dict[str, Any]]:
        """X, y and the options. A frame stays as it is, so that its text columns become factors."""
        given = self._given()
        if _is_frame(X):
            validate_data(self, X, y, skip_check_array=True)
            y = y if np.ndim(y) == 1 else column_or_1d(y, warn=True)
        else:
            wanted = {"y_numeric": is_regressor(self), "ensure_min_samples": 2} | self._accepted
            X, y = validate_data(self, X, y, **wanted)
        if sample_weight is not None:
            _check_counts(np.asarray(sample_weight), str(given["weight_type"]))
        return X, y, given | {"weights": sample_weight}

    def _search(self, X: Any, y: Any, given: dict[str, Any]) -> Self:
        began, options = clock(), Options.parse(**given)
        problem = build_problem(build_design(X, y, options), options.settings, sparse_default=True)
        result = solve(problem, options.settings, began)
        warn_unless_proven(result)
        return self._keep(result)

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


class _Regressor(RegressorMixin, _Base):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = str(self.family) != "gaussian"
        return tags

    def predict(self, X: Any) -> Floats:
        return self._predicted(X, linear=False)


class BestSubsetRegressor(_Regressor):
    """Least squares, or another `family`, on the proven best subset of the features.

    The arguments are the options of `best_subset`, and each can be grid-searched. With neither
    `k` nor `criterion` it minimises BIC; if the columns could fit every row exactly, it minimises
    EBIC under a size cap instead. As elsewhere in scikit-learn, `n_jobs=None` is one thread, and a
    `sample_weight` counts as that many rows; weight_type="precision" gives R's weights.

    After `fit`, `result_` is the Result, `support_` marks the features that the model needs, and
    `coef_` is over `result_.schema.columns`, which for numeric features are those features.
    """

    _arguments = calls.Regressor

    @stores(calls.Regressor)
    def __init__(self) -> None:
        """Keep the options, which `fit` checks."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._search(*self._inputs(X, y, sample_weight))


class BestSubsetClassifier(ClassifierMixin, _Base):
    """Logistic regression for two classes, on the proven best subset of the features.

    It is BestSubsetRegressor with family="binomial", whose event is `classes_[1]`. With `k` alone
    it minimises the deviance. As in scikit-learn's other linear classifiers, `coef_` has one row.
    """

    _arguments = calls.Classifier

    @stores(calls.Classifier)
    def __init__(self) -> None:
        """Keep the options, which `fit` checks."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, given = self._inputs(X, y, sample_weight)
        if given.keys() & {"family", "event"}:
            raise InputError(
                "options cannot set the family or the event. The event is classes_[1]."
            )
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise InputError(
                f"Only binary classification is supported, and y has {found}. For more than two, "
                "use sklearn.multiclass.OneVsRestClassifier."
            )
        self._search(X, y == classes[1], given | {"family": "binomial"})
        self.classes_, self.coef_ = classes, self.coef_[None]
        self.intercept_ = np.array([self.intercept_])
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of `classes_[1]`."""
        return self._predicted(X, linear=True)

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(expit(np.outer(self.decision_function(X), [-1, 1])))

    def predict_log_proba(self, X: Any) -> Floats:
        return -np.logaddexp(0, np.outer(self.decision_function(X), [1, -1]))

    def predict(self, X: Any) -> np.ndarray:
        is_event = self.decision_function(X) > 0
        return self.classes_[is_event.astype(int)]


class BestSubsetCV(_Regressor):
    """The best subset of the size that cross-validation chooses, as in `best_subset_cv`.

    `cv` is that function's `folds`, and `groups` in `fit` is its `row_groups`. The rest is as in
    BestSubsetRegressor. After `fit`, `k_` is the chosen size and `cv_result_` has the curve.
    """

    _arguments = calls.RegressorCv

    @stores(calls.RegressorCv)
    def __init__(self) -> None:
        """Keep the options, which `fit` checks."""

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
