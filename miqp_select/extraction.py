"""A fitted model's response and columns, on any data."""

from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from miqp_select.arrays import Floats, Ints
from miqp_select.errors import InputError
from miqp_select.result import Result
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.samples import other_rows
from miqp_select.terms.values import Vectors


class _Arrays(NamedTuple):
    X: Floats  # the selected columns, without the intercept's
    y: Floats  # on the scale that the model predicts
    weights: Floats | None
    columns: tuple[str, ...]
    rows: Ints  # where each row stood in the data


class ModelData(_Arrays):
    """It unpacks as those five, whether or not the model has an offset."""

    offset: Floats | None = None


class HasResult(Protocol):
    @property
    def result(self) -> Result: ...


Fitted: TypeAlias = Result | HasResult


def one_model(found: Fitted) -> Result:
    """A result itself, or the model that a cross-validation or the like ended with."""
    model = found if getattr(found, "has_many_models", False) else getattr(found, "result", found)
    if not isinstance(model, Result):
        raise InputError(
            f"This takes one model, not a {type(found).__name__}. From a path, pick one, such as "
            "path[5] or path.best('bic'). From an estimator, take result_. An average's best "
            "single model is its result."
        )
    return model


def model_data(
    result: Fitted,
    data: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    as_fitted: bool = False,
) -> ModelData:
    """The response and the selected columns, for residuals, test error or another library.

    `y` is needed unless a formula or a name gave the response. `weights` defaults to the column
    that the fit used, if the data has it, and `offset` is as in `predict`. Rows with no weight, or
    with a missing value in what is returned, are left out. With `as_fitted`, so are rows with a
    missing value in any other candidate, as in the fit. A model that imputes does so here too.
    """
    result = one_model(result)
    coding, used = cast(TermCoding, result.schema.coding), result.used_columns
    checked = [j for term in result.schema.terms for j in term.columns] if as_fitted else used
    needed = [expression for j in checked for expression in coding.reads(coding.columns[j])]
    if weights is None and coding.weights in coding.read("The data", data).names:
        weights = coding.weights
    missing = "impute" if coding.fills else "drop"
    rows = other_rows(coding, "The data", data, Vectors(y, weights, offset), needed, missing)
    sample = rows.sample(coding.strictly(rows.table, rows.positions, used))
    found = ModelData(*sample[:3], tuple(result.coefficients), rows.positions)
    found.offset = sample.offset
    return found
