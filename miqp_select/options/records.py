"""The options, in five records: data, terms, objective, constraints and the search.

Each record is put together from parts, since not every public function honours all of it.
"""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from miqp_select.options.checks import (
    COLUMN,
    FILE,
    NAMES,
    SWITCH,
    by_name,
    choice,
    either,
    number,
    several,
    such_that,
    text,
    whole,
)
from miqp_select.options.declaring import Record, option

INFORMATION_CRITERIA = ("aic", "aicc", "bic", "ebic", "hq", "cp", "adjr2")
CROSS_VALIDATED = ("press", "kfold")
MAX_N_BEST = 10_000

Name: TypeAlias = str | int
Names: TypeAlias = Collection[Name] | Name
Sets: TypeAlias = Sequence[Collection[Name]]
Bounds: TypeAlias = tuple[float | None, float | None]
Family: TypeAlias = Literal["gaussian", "binomial", "poisson", "quasipoisson"]
Missing: TypeAlias = Literal["drop", "raise", "impute"]
Hierarchy: TypeAlias = Literal["strong", "weak", "none"]
WeightType: TypeAlias = Literal["precision", "frequency"]

CRITERION = either(
    "a penalty for each parameter, of at least 0",
    choice(*INFORMATION_CRITERIA, *CROSS_VALIDATED, any_case=True),
    number(),
)
_ALL_OR_NAMES = either("True, False, or names", SWITCH, NAMES)
_PAIRS = several("a list of pairs, such as [('a', 'b')]", several("", NAMES))
_SETS = several("a list of sets, such as [['a', 'b']]", several("", NAMES))
_ONE_OR_BY_NAME = "a number, or a dict from name to number"


class Progress(NamedTuple):
    """The state of a search, in the objective's units. For a path, of the size least proven."""

    seconds: float
    best: float
    bound: float
    gap: float
    nodes: int


class RowOptions(Record):
    data: Any = option(None, "The data frame that a formula reads.", private=True)
    weights: Any = option(None, "A weight for each row, or a column's name.", private=True)
    offset: Any = option(
        None,
        "Added to the linear predictor: a value for each row, or a column's name.",
        private=True,
    )
    missing: Missing | None = option(
        None,
        "What to do with rows that have missing values. By default a formula or a named response "
        "drops up to half of the rows, and otherwise they are an error.",
        choice(*get_args(Missing)),
    )
    test: Any = option(
        None,
        "Rows that only measure the chosen model: (X, y), (X, y, weights) or a frame.",
        private=True,
    )


class ResponseOptions(Record):
    family: Family = option(
        "gaussian",
        "The response's distribution: least squares, logistic regression, or counts.",
        choice(*get_args(Family)),
    )
    event: str | float | None = option(
        None,
        "The level of a two-valued response that counts as the event.",
        either("one level of the response", COLUMN, SWITCH, number(-math.inf)),
    )


class ValidationOption(Record):
    validation: Any = option(
        None,
        "Select by the error on other rows: (X, y), (X, y, weights), a frame, a random share of "
        "the rows, or a whole number of last rows.",
        private=True,
    )


class DataOptions(RowOptions, ResponseOptions, ValidationOption):
    """The rows and the response. Only `build_design` reads these."""


class CandidateOptions(Record):
    fit_intercept: bool = option(
        True, "Every model has an intercept, not counted as a term.", SWITCH
    )
    exclude: Names | None = option(
        None, "Columns or terms to leave out, with all that is built from them.", NAMES
    )
    exclude_proxies: Mapping[Any, float] | None = option(
        None,
        "For each variable a threshold: exclude it, and the terms more associated with it.",
        by_name("a dict from name to threshold"),
    )
    split_factors: bool | Literal["all"] = option(
        False,
        "Each level of a factor after the first is a term of its own; with 'all', the first too.",
        either("True or False", SWITCH, choice("all")),
    )
    interactions: bool | Names = option(
        False, "Add products of pairs, of all the variables or of those named.", _ALL_OR_NAMES
    )
    powers: int | Mapping[Any, int] | None = option(
        None,
        "Add powers up to this degree, for all numeric columns or by column.",
        either(_ONE_OR_BY_NAME, number(-math.inf), by_name("")),
    )
    logs: bool | Names = option(
        False, "Add logarithms, of all the positive columns or of those named.", _ALL_OR_NAMES
    )
    ratios: Sequence[Sequence[Name]] | None = option(
        None, "Add ratios, each given as a pair: numerator, denominator.", _PAIRS
    )
    seasons: Mapping[Any, Names] | None = option(
        None,
        "Add factors, by column: a date's month, quarter, weekday or hour, or a period.",
        by_name("a dict from name to season"),
    )
    lags: int | Sequence[int] | Mapping[Any, int | Sequence[int]] | None = option(
        None,
        "Add lags up to this one, or those listed, for all numeric columns or by column.",
        either(_ONE_OR_BY_NAME, number(-math.inf), by_name(""), several("")),
    )
    time: str | None = option(None, "The column that puts the rows in order.", COLUMN)
    panel: str | None = option(None, "The column that tells separate series apart.", COLUMN)
    hierarchy: Hierarchy = option(
        "strong",
        "Whether a product or a power needs all of its parts, one of them, or none.",
        choice(*get_args(Hierarchy)),
    )

    @property
    def expands(self) -> bool:
        """Whether terms are to be built from the given columns."""
        given = (self.interactions, self.powers, self.logs, self.ratios, self.seasons, self.lags)
        return any(value is not None and value is not False for value in given)


class TermOptions(CandidateOptions):
    """The candidates, and the rules among them. Only `build_design` reads these."""

    include: Names | None = option(None, "Terms that every model has.", NAMES)
    groups: Mapping[str, Names] | Sequence[Names] | None = option(
        None,
        "Sets of terms that enter together as one term, with or without a name for each.",
        either("a dict from name to terms, or lists of terms", by_name(""), several("")),
    )
    needs: Mapping[Any, Names] | None = option(
        None,
        "For a term, the terms that it cannot enter without.",
        by_name("a dict from a term to those that it needs"),
    )
    not_both: Sets | None = option(None, "Pairs of terms that never enter together.", _PAIRS)


class SizeOption(Record):
    k: int | None = option(
        None, "At most this many terms. Included terms count; the intercept does not.", whole()
    )


class CriterionOptions(Record):
    criterion: str | float | None = option(
        None,
        "What to minimise: aic, aicc, bic, ebic, hq, cp, adjr2, press, kfold, or the penalty for "
        "each parameter. By default BIC, or with a size alone the RSS.",
        CRITERION,
    )
    folds: Any = option(
        None,
        "The folds of kfold: a number (10), a label for each row, or a splitter.",
        private=True,
    )


class CriterionConstants(Record):
    gamma: float = option(1.0, "The γ of EBIC.", number())
    variance: float | None = option(
        None,
        "The error variance for Cp, or the quasi-Poisson dispersion. By default the full model's.",
        number(1e-300),
    )


class WeightTypeOption(Record):
    weight_type: WeightType = option(
        "precision",
        "With precision weights n is the number of rows, as in R; with frequency weights it is "
        "the sum of the weights.",
        choice(*get_args(WeightType)),
    )


class RidgeOption(Record):
    ridge: float = option(
        0.0, "A penalty on the squared coefficients of columns scaled to unit variance.", number()
    )


class RunnersUpOption(Record):
    n_best: int = option(1, "Keep this many of the best subsets.", whole(1, MAX_N_BEST))


class WithinOption(Record):
    within: float | None = option(
        None, "Keep every model whose criterion is within this much of the best.", number()
    )


class ObjectiveOptions(
    SizeOption,
    CriterionOptions,
    CriterionConstants,
    WeightTypeOption,
    RidgeOption,
    RunnersUpOption,
    WithinOption,
):
    """What is minimised, and how many subsets are kept."""


class SubsetConstraints(Record):
    costs: Mapping[Any, float] | Collection[float] | None = option(
        None,
        "What each variable or term costs, by name or in the columns' order.",
        either("a dict from name to cost, or a cost for each column", by_name(""), several("")),
    )
    budget: float | None = option(None, "The most that a model may cost.", number())
    at_most_one: Sets | None = option(None, "Sets of terms, of which one at most enters.", _SETS)
    at_least_one: Sets | None = option(None, "Sets of terms, of which one at least enters.", _SETS)
    max_correlation: float | None = option(
        None, "No two chosen terms are associated more than this.", number(0, 1)
    )


class CoefficientConstraints(Record):
    signs: str | Mapping[Any, str] | None = option(
        None,
        "The sign, + or -, of all coefficients or of those named.",
        either("a dict from name to '+' or '-'", choice("+", "-"), by_name("")),
    )
    coef_bounds: Bounds | Mapping[Any, Bounds] | None = option(
        None,
        "Lower and upper limits, for all coefficients or by name. They hold for chosen terms.",
        either("(lower, upper), or a dict of such pairs", by_name(""), several("", most=2)),
    )
    coef_sum: float | None = option(
        None, "The coefficients add up to this, the intercept apart.", number(-math.inf)
    )


class ConstraintOptions(SubsetConstraints, CoefficientConstraints):
    """Limits on the subset and on its coefficients."""

    @property
    def constrained(self) -> bool:
        return any(value is not None for value in vars(self).values())


class ProgressOption(Record):
    progress: bool | None = option(
        None,
        "Show the search's state on stderr. By default, on a terminal or in a notebook.",
        SWITCH,
        private=True,
    )


class TimeLimitOption(Record):
    time_limit: float | None = option(
        None,
        "Stop after this many seconds with the best found. Compiling is not counted.",
        number(finite=False),
    )


class CallbackOption(Record):
    callback: Callable[[Progress], bool | None] | None = option(
        None,
        "Gets (seconds, best, bound, gap, nodes) a few times a second. Return True to stop.",
        such_that("a function of one argument", callable),
    )


class SolverOptions(ProgressOption, TimeLimitOption):
    solver: str = option(
        "auto",
        "native, highs, enumerate, or the name of a Pyomo solver.",
        text("a name, such as 'native' or 'highs'"),
    )
    gap: float = option(0.0, "Stop within this relative gap of the bound.", number(0, 0.999))
    n_jobs: int | None = option(
        None,
        "The number of threads. By default, or with -1, one for each core.",
        either("a whole number of at least 1, or -1", whole(1), whole(-1, -1)),
    )
    client: Any = option(
        None,
        "A dask.distributed.Client, to run on its cluster.",
        such_that("a dask.distributed.Client", lambda value: hasattr(value, "get_executor")),
        private=True,
    )


class StartOption(Record):
    start: Names | None = option(
        None, "Terms to start from, in place of stepwise and the lasso.", NAMES, private=True
    )


class SearchOptions(SolverOptions, StartOption, CallbackOption):
    """How the search is run."""

    checkpoint: str | os.PathLike[str] | None = option(
        None, "A file that keeps the search's state, and from which it resumes.", FILE, private=True
    )
