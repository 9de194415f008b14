"""Results as data frames."""

import numpy as np
import pandas as pd

from miqp_select.extraction import Fitted, one_model
from miqp_select.reporting.summary import RATIOS
from miqp_select.result import Result, training_loss


def top_models(result: Fitted) -> pd.DataFrame:
    """The `n_best` models in order, and how each differs from the best in objective and terms."""
    result = one_model(result)
    names, weights = np.array([term.name for term in result.schema.terms], object), result.weights
    rows = [
        {
            "size": model.size,
            "df": model.df,
            "objective": model.objective,
            "difference": model.objective - result.objective,
            **({} if weights is None else {"weight": weights[i]}),
            training_loss(result.schema): model.rss,
            **({} if model.test_mse is None else {"test_mse": model.test_mse}),
            "status": str(model.status),
            "added": ", ".join(names[model.subset & ~result.subset]),
            "removed": ", ".join(names[result.subset & ~model.subset]),
        }
        for i, model in enumerate(result.models)
    ]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="rank"))


def coefficient_table(result: Result) -> pd.DataFrame:
    """One row a column, with every digit. A term's contribution is beside each of its columns."""
    schema, columns = result.schema, result.used_columns
    chosen = [schema.terms[term] for term in np.flatnonzero(result.subset)]
    shares = zip(chosen, result.contributions, strict=False)
    table = pd.DataFrame(
        {"column": list(result.coefficients), "coefficient": result.coef[columns]}, columns
    )
    if ratio := RATIOS.get(schema.family):
        table[ratio.replace(" ", "_")] = np.exp(table["coefficient"].clip(upper=700))
    table["standardised"] = pd.Series(
        dict(zip(columns, result.standardised, strict=False)), dtype=float
    )
    table["contribution"] = pd.Series(
        {j: share for term, share in shares for j in term.columns}, dtype=float
    )
    if schema.intercept:
        table = table.reindex([-1, *columns])
        table["column"] = ["(intercept)", *result.coefficients]
        table["coefficient"] = [result.intercept, *result.coef[columns]]
    return table.reset_index(drop=True)
