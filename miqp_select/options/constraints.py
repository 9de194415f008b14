"""Options that constrain the subset or its coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ConstraintOptions:
    """Options that need the MIQP route. docs/miqp.md describes each in full.

    costs, budget: a cost for each term, by name or in order, and the most that a model may cost.
    at_most_one, at_least_one: sets of terms.
    coef_bounds: `{column: (lower, upper)}`, which hold when the column is in the model.
    signs: `{column: "+" or "-"}`. One pair of bounds, or one sign, applies to every column.
    """

    costs: Mapping[Any, float] | Sequence[float] | None = None
    budget: float | None = None
    at_most_one: Sequence[Sequence[str | int]] | None = None
    at_least_one: Sequence[Sequence[str | int]] | None = None
    coef_bounds: Any = None
    signs: Any = None

    @property
    def constrained(self) -> bool:
        return any(getattr(self, field.name) is not None for field in fields(ConstraintOptions))
