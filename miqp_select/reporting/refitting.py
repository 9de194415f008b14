"""The chosen model in statsmodels."""

import warnings
from typing import Any

import pandas as pd

from miqp_select.errors import InputError
from miqp_select.terms.rebuilding import Fitted, model_data, one_model


def to_statsmodels(result: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Any:
    """Fit the chosen terms to these rows by least squares, and return statsmodels' result.

    `data`, `y` and `weights` are given as they were to the search. On the rows that chose the
    terms, the p-values and intervals are NOT valid: use `split_inference`, or pass fresh rows.
    """
    try:
        from statsmodels.regression.linear_model import OLS, WLS
    except ImportError:
        raise ImportError("Run: pip install 'miqp-select[statsmodels]'") from None
    result = one_model(result)
    options = dict(result.options)
    unlike = [name for name in ("ridge", "signs", "coef_bounds") if options.get(name)]
    if unlike := unlike + ["frequency weights"] * (options.get("weight_type") == "frequency"):
        raise InputError(
            f"This model was fitted with {unlike[0]}, which plain least squares would ignore. "
            "model_data gives its columns, to fit in another way."
        )
    sample = model_data(result, data, y, weights=weights, as_fitted=True)
    index = data.index[sample.rows] if isinstance(data, pd.DataFrame) else sample.rows
    X = pd.DataFrame(sample.X, index, list(sample.columns))
    if result.schema.intercept:
        X.insert(0, "(intercept)", 1.0)
    response = pd.Series(sample.y, index, name=result.schema.response)
    warnings.warn(
        "p-values and intervals are not valid on the rows that selected these terms: they "
        "overstate the evidence. Use split_inference, or rows that the search did not see.",
        stacklevel=2,
    )
    if sample.weights is None:
        return OLS(response, X).fit()
    return WLS(response, X, sample.weights).fit()
