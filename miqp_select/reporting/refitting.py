"""The chosen model in statsmodels."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from miqp_select.arrays import Floats
from miqp_select.errors import InputError
from miqp_select.evaluation.inference import orthonormal
from miqp_select.extraction import Fitted, model_data, one_model


def to_statsmodels(
    result: Fitted, data: Any, y: Any = None, *, weights: Any = None, offset: Any = None
) -> Any:
    """Fit the chosen terms to these rows, and return statsmodels' OLS, WLS or GLM result.

    The data is given as it was to the search. On the rows that chose the terms, the p-values and
    intervals are NOT valid: use `split_inference`, or pass fresh rows.
    """
    try:
        import statsmodels  # noqa: F401
    except ImportError:
        raise ImportError("Run: pip install 'miqp-select[statsmodels]'") from None
    result = one_model(result)
    schema, options = result.schema, dict(result.options)
    sample = model_data(result, data, y, weights=weights, offset=offset, as_fitted=True)
    counts = options.get("weight_type") == "frequency" and sample.weights is not None
    changing = "ridge", "signs", "coef_bounds", "coef_sum"
    unlike = [name for name in changing if options.get(name, ()) not in ((), {})]
    if unlike := unlike + ["frequency weights"] * (counts and schema.family == "gaussian"):
        raise InputError(
            f"This model was fitted with {unlike[0]}, which statsmodels' plain fit would ignore. "
            "model_data gives its columns, to fit in another way."
        )
    index = data.index[sample.rows] if isinstance(data, pd.DataFrame) else sample.rows
    X = pd.DataFrame(sample.X, index, list(sample.columns))
    if schema.intercept:
        X.insert(0, "(intercept)", 1.0)
    response = pd.Series(sample.y, index, name=schema.response)
    warnings.warn(
        "p-values and intervals are not valid on the rows that selected these terms: they "
        "overstate the evidence. Use split_inference, or rows that the search did not see.",
        stacklevel=2,
    )
    # statsmodels drops a column that is small beside the others, as a year is beside its cube. So
    # the fit is made on an orthonormal basis of the columns, and is carried back to them.
    basis, back = orthonormal(sample.X, schema.intercept)
    if schema.family == "gaussian":
        response -= 0 if sample.offset is None else sample.offset
        return _linear(response, X, basis, back, sample.weights, schema.intercept)
    given = {"freq_weights" if counts else "var_weights": sample.weights, "offset": sample.offset}
    if np.ptp(sample.y) == 0:
        raise InputError("The response is constant on these rows, which statsmodels cannot fit.")
    if schema.family == "binomial" and sample.weights is not None and (sample.y % 1).any():
        # Only from events and non-events does statsmodels work out the binomial's likelihood.
        response = pd.concat([response, (1 - response).rename("others")], axis=1)
        response, given = response.mul(sample.weights, axis=0), {"offset": sample.offset}
    return _generalised(response, X, basis, back, schema.family, given)


def _linear(
    y: pd.Series, X: pd.DataFrame, basis: Floats, back: Floats, weights: Any, intercept: bool
) -> Any:
    from statsmodels.regression import linear_model as lm

    def model(columns: Any) -> Any:
        if weights is None:
            return lm.OLS(y, columns, hasconst=intercept or None)
        return lm.WLS(y, columns, weights, hasconst=intercept or None)

    fit, own = model(basis).fit(), model(X)
    own.rank, own.pinv_wexog = basis.shape[1], back @ fit.model.pinv_wexog
    own.normalized_cov_params = own.pinv_wexog @ own.pinv_wexog.T
    kind = lm.OLSResults if weights is None else lm.RegressionResults
    params = back @ np.asarray(fit.params)
    return lm.RegressionResultsWrapper(kind(own, params, own.normalized_cov_params))


def _generalised(
    y: Any, X: pd.DataFrame, basis: Floats, back: Floats, family: str, given: dict[str, Any]
) -> Any:
    from statsmodels.genmod import families
    from statsmodels.genmod import generalized_linear_model as glm

    kind = families.Binomial() if family == "binomial" else families.Poisson()
    quasi = family == "quasipoisson"
    fit = glm.GLM(y.to_numpy(), basis, kind, **given).fit(scale="X2" if quasi else None)
    own = glm.GLM(y, X, kind, **given)
    own.df_model, own.df_resid = fit.df_model, fit.df_resid
    own.scale, own.scaletype, own.mu = fit.scale, fit.model.scaletype, fit.mu
    covariance = back @ fit.normalized_cov_params @ back.T
    carried = glm.GLMResults(own, back @ fit.params, covariance, fit.scale, use_t=quasi)
    for name in ("method", "converged", "fit_history", "mle_settings"):
        setattr(carried, name, getattr(fit, name))
    return glm.GLMResultsWrapper(carried)
