"""Options that say what the candidates and the rows are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class TermOptions:
    """Options that shape the design.

    data: the frame that a formula reads.
    include, exclude: terms, by name or position, that every model has or lacks.
    weights: one for each row.
    fit_intercept: the intercept is in every model, and k does not count it.
    validation: `(X, y)` or `(X, y, weights)`. Select by the MSE on these rows.
    test: likewise. These rows play no part in the search, and give `test_mse`.
    """

    data: Any = None
    include: Sequence[str | int] | str | None = None
    exclude: Sequence[str | int] | str | None = None
    weights: Any = None
    fit_intercept: bool = True
    validation: Any = None
    test: Any = None
