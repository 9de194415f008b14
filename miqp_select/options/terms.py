"""Options that say what the candidates and the rows are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Name: TypeAlias = str | int
Names: TypeAlias = Sequence[Name] | Name


@dataclass(frozen=True, kw_only=True)
class TermOptions:
    """Options that shape the design. docs/terms.md describes each in full.

    data: the frame that a formula reads.
    weights: one for each row, or a column's name.
    missing: "drop" or "raise", for rows with gaps.
    validation: `(X, y)`, `(X, y, weights)`, a frame, a share of the rows, or a number of last
        rows. Select by the MSE on these rows.
    test: `(X, y)`, `(X, y, weights)` or a frame. These rows only give `test_mse`.

    fit_intercept: the intercept is in every model, and k does not count it.
    include, exclude: terms, by name or position, that every model has or lacks.
    exclude_proxies: `{variable: threshold}`. Exclude it, and terms more associated with it.
    groups: `{name: terms}`, or lists of terms, that enter together as one term.
    split_factors: each level after the first is a term of its own; with "all", the first too.
    hierarchy: "strong", "weak" or "none". What a product or a power needs of its parts.
    needs: `{term: the terms that it needs}`.
    not_both: pairs of terms.

    interactions: add products of pairs: True, or the variables to pair.
    powers: add powers up to this degree, or `{column: degree}`.
    logs: add logarithms: True for all positive columns, or the columns.
    ratios: add `(numerator, denominator)` pairs.
    seasons: add factors: `{column: "month", "quarter", "weekday", "hour" or a period}`.
    lags: add lags up to this one, or `{column: the longest lag, or a list of lags}`.
    time, panel: the columns that put rows in order, and that tell separate series apart.
    """

    data: Any = None
    weights: Any = None
    missing: str | None = None
    validation: Any = None
    test: Any = None

    fit_intercept: bool = True
    include: Names | None = None
    exclude: Names | None = None
    exclude_proxies: Mapping[Name, float] | None = None
    groups: Mapping[str, Names] | Sequence[Names] | None = None
    split_factors: bool | Literal["all"] = False
    hierarchy: str = "strong"
    needs: Mapping[Name, Names] | None = None
    not_both: Sequence[Sequence[Name]] | None = None

    interactions: bool | Names = False
    powers: int | Mapping[Name, int] | None = None
    logs: bool | Names = False
    ratios: Sequence[Sequence[Name]] | None = None
    seasons: Mapping[Name, str | int] | None = None
    lags: int | Mapping[Name, int | Sequence[int]] | None = None
    time: str | None = None
    panel: str | None = None

    @property
    def expands(self) -> bool:
        """Whether terms are to be built from the given columns."""
        given = (self.interactions, self.powers, self.logs, self.ratios, self.seasons, self.lags)
        return any(value is not None and value is not False for value in given)
