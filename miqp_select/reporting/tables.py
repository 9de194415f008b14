"""Results as data frames."""

import pandas as pd

from miqp_select.extraction import Fitted, one_model
from miqp_select.result import Result


def top_models(result: Fitted) -> pd.DataFrame:
    """The `n_best` models in order, and how each differs from the best in objective and terms."""
    result = one_model(result)
    rows = [
        {
            "size": model.size,
            "df": model.df,
            "objective": model.objective,
            "difference": model.objective - result.objective,
            "rss": model.rss,
            **({} if model.test_mse is None else {"test_mse": model.test_mse}),
            "status": str(model.status),
            "added": ", ".join(term for term in model.terms if term not in result.terms),
            "removed": ", ".join(term for term in result.terms if term not in model.terms),
        }
        for model in result.models
    ]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="rank"))


def coefficient_table(result: Result) -> pd.DataFrame:
    rows = [("(intercept)", result.intercept)] * result.schema.intercept
    return pd.DataFrame([*rows, *result.coefficients.items()], columns=["column", "coefficient"])
