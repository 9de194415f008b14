"""The options that each public function honours. It refuses any other, and never ignores one."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from miqp_select.errors import Function, InputError, Option, is_plain, say
from miqp_select.options.bundles import EveryOption, Options
from miqp_select.options.checks import SWITCH, by_name, choice, either, number, several, text, whole
from miqp_select.options.declaring import Record, as_in, option
from miqp_select.options.records import (
    CRITERION,
    CallbackOption,
    CandidateOptions,
    ConstraintOptions,
    CriterionConstants,
    CriterionOptions,
    DataOptions,
    Family,
    Missing,
    ProgressOption,
    ResponseOptions,
    RidgeOption,
    RowOptions,
    RunnersUpOption,
    SearchOptions,
    SizeOption,
    SolverOptions,
    StartOption,
    SubsetConstraints,
    TermOptions,
    TimeLimitOption,
    ValidationOption,
    WeightType,
    WeightTypeOption,
    WithinOption,
)


class Call(Record):
    """The arguments of one public function."""

    # A template for `say`, about an {option} of `best_subset` that this function lacks.
    remedy: ClassVar[str] = "Leave it out, or use {best_subset()}."

    def options(self, **more: Any) -> Options:
        """Those of the five records. One that this call declares anew is its own affair."""
        shared = EveryOption.declared
        given = {n: value for n, value in vars(self).items() if self.declared[n] is shared.get(n)}
        return Options.sort(given | more)

    @classmethod
    def refuse(cls, function: str, name: str, value: Any) -> None:
        shared = BestSubset.declared.get(name)
        if shared and is_plain(value) and value == shared.default:
            return  # as good as left out
        size = {"k": "max_k", "max_k": "k"}.get(name, "")
        if size in cls.declared:
            remedy = say("Give the largest size as {size}.", size=Option(size, equals=True))
        elif shared:
            remedy = say(cls.remedy, option=Option(name, equals=True))
        else:
            return super().refuse(function, name, value)
        fields = {"function": Function(function), "given": Option(name, value), "remedy": remedy}
        raise InputError(say("{function} cannot honour {given}. {remedy}", **fields))


class OnData(Call, kw_only=False):
    X: Any
    y: Any = option(None, "The response's values, or its name in X. With a formula, the frame.")


class MaxSizeOption(Record):
    max_k: int | None = option(None, "The largest number of terms.", whole())


class RowGroupsOption(Record):
    row_groups: Any = option(None, "A label for each row. Rows with one label stay together.")


class SeedOption(Record):
    seed: int = option(0, "The seed of the random draws.", whole())


class FoldOptions(RowGroupsOption):
    folds: Any = option(
        None,
        "A number of folds (10), a label for each row, a scikit-learn splitter, or pairs of "
        "training and held-out positions.",
    )


class _Problem(
    CriterionOptions,
    CriterionConstants,
    DataOptions,
    WeightTypeOption,
    TermOptions,
    ConstraintOptions,
    RidgeOption,
):
    """What says which subset is best, apart from its size."""


class BestSubset(OnData, EveryOption):
    intervals: bool = option(
        False,
        "Repeat the search in 10 folds, and keep their errors for prediction intervals.",
        SWITCH,
    )


class BestSubsetPath(OnData, MaxSizeOption, _Problem, RunnersUpOption, SearchOptions):
    pass


class RuleOption(Record):
    rule: Literal["min", "1se"] = option(
        "min",
        "Of the cross-validated sizes, choose the one with the lowest error, or the smallest "
        "within one standard error of it.",
        choice("min", "1se"),
    )


class BestSubsetCv(
    OnData,
    MaxSizeOption,
    RuleOption,
    FoldOptions,
    RowOptions,
    ResponseOptions,
    WeightTypeOption,
    TermOptions,
    ConstraintOptions,
    RidgeOption,
    RunnersUpOption,
    SolverOptions,
    StartOption,
):
    remedy = "It runs many searches, and chooses by their held-out error. " + Call.remedy


class Compare(OnData, SizeOption, _Problem, SolverOptions, RowGroupsOption):
    methods: Sequence[str] | None = option(
        None, "The rivals to run. By default all.", either("names", text(""), several(""))
    )
    estimators: Mapping[str, Any] | None = option(
        None, "scikit-learn estimators to run too.", by_name("a dict of names and estimators")
    )
    outer_folds: Any = option(
        None, "The folds that measure prediction if there are no test rows (5)."
    )
    inner_folds: int = option(5, "The folds that tune the shrinkage methods.", whole(2))
    time_limit: float | None = as_in(TimeLimitOption, "time_limit", default=60.0)


class SelectionStability(OnData, SizeOption, _Problem, SolverOptions, SeedOption, RowGroupsOption):
    subsamples: int = option(100, "How many subsamples to search.", whole(1))
    share: float = option(0.5, "The share of the rows in each subsample.", number(0, 1))


class AverageModels(
    OnData,
    SizeOption,
    CriterionConstants,
    ResponseOptions,
    WeightTypeOption,
    TermOptions,
    ConstraintOptions,
    ProgressOption,
    SeedOption,
):
    remedy = "It weighs every model by an information criterion. Leave that out."

    criterion: str | float = option(
        "bic",
        "What weighs the models: aic, aicc, bic, ebic, hq, cp, or the penalty for each parameter.",
        CRITERION,
    )
    max_se: float = option(
        0.003,
        "Where importances are estimated, go on until no standard error is above this.",
        number(1e-6, 1),
    )
    time_limit: float | None = as_in(TimeLimitOption, "time_limit", default=60.0)
    n_jobs: int | None = as_in(SolverOptions, "n_jobs")
    data: Any = as_in(RowOptions, "data")
    weights: Any = as_in(RowOptions, "weights")
    offset: Any = as_in(RowOptions, "offset")
    missing: Missing | None = as_in(RowOptions, "missing")


class SplitInference(
    OnData,
    SizeOption,
    CriterionOptions,
    CriterionConstants,
    DataOptions,
    WeightTypeOption,
    TermOptions,
    SubsetConstraints,
    RunnersUpOption,
    SearchOptions,
    SeedOption,
):
    remedy = "Its estimates are those of one plain fit. Leave that out."

    share: float = option(0.5, "The share of the rows that selects the terms.", number(0, 1))
    level: float = option(0.95, "The confidence level of the intervals.", number(0.001, 0.999999))


class BuildModel(
    OnData,
    SizeOption,
    RowOptions,
    ValidationOption,
    WeightTypeOption,
    TermOptions,
    ConstraintOptions,
    RidgeOption,
    CriterionConstants,
    RunnersUpOption,
    SearchOptions,
):
    remedy = (
        "The model minimises a sum of squares, so give {k=} or {validation=}. To choose the size "
        "by a criterion, pass it to {solve_model()}; for anything else, use {best_subset()}."
    )


class _OnModel(Call, kw_only=False):
    model: Any


class SolveModel(_OnModel, CriterionOptions, CriterionConstants, RunnersUpOption, SearchOptions):
    remedy = (
        "A model that is built takes no {option}: give it to {build_model()}, or use "
        "{best_subset()}."
    )


class _Selecting(OnData, _Problem, TimeLimitOption, ProgressOption, CallbackOption):
    remedy = "That option is for the exact search: leave it out."


class FullOls(_Selecting):
    remedy = "It fits every term, with no search. Leave that out, or use another method."


class Selecting(_Selecting, SizeOption):
    pass


class Genetic(Selecting, SeedOption):
    population: int = option(100, "The number of subsets in a generation.", whole(2))
    patience: int = option(50, "Stop after this many generations with nothing better.", whole(1))


class Walk(Selecting):
    criterion: str | float | None = option(
        None,
        f"{EveryOption.declared['criterion'].meaning} With pvalue, F tests steer the walk.",
        either(CRITERION.wanted, CRITERION, choice("pvalue")),
    )


class Forward(Walk):
    p_enter: float | None = option(
        None, "With criterion='pvalue', a term enters below this (0.15).", number(0, 1)
    )


class Backward(Walk):
    p_remove: float | None = option(
        None, "With criterion='pvalue', a term leaves above this (0.05).", number(0, 1)
    )


class Stepwise(Forward, Backward):
    from_full: bool = option(False, "Start from the full model, not the empty one.", SWITCH)


class Shrinking(
    OnData, FoldOptions, DataOptions, WeightTypeOption, CandidateOptions, ProgressOption
):
    remedy = "It shrinks each column on its own. Leave that out, or use a selecting method."


class ElasticNet(Shrinking):
    l1_ratio: float = option(0.5, "The lasso's share of the penalty.", number(0.001, 1))


class _Estimator(
    TermOptions, ConstraintOptions, RidgeOption, RunnersUpOption, SolverOptions, StartOption
):
    """The rows and their weights go to `fit`, and none may be dropped."""

    offset: str | None = option(None, "A column that is added to the linear predictor.")
    missing: Literal["raise", "impute"] | None = option(
        None, "Whether a missing value is an error (the default), or is imputed."
    )
    test: Any = as_in(EveryOption, "test")
    weight_type: WeightType = as_in(EveryOption, "weight_type", default="frequency")
    n_jobs: int | None = option(None, "The number of threads: None is one, and -1 is all cores.")
    options: Mapping[str, Any] | None = option(
        None, "A dict, as another way to give any of these arguments but the size."
    )


class _Size(Record, kw_only=False):
    k: int | None = as_in(SizeOption, "k")


class _Family(Record):
    family: Family = as_in(EveryOption, "family")


class Classifier(
    _Size, CriterionOptions, CriterionConstants, WithinOption, _Estimator, SearchOptions
):
    pass


class Regressor(Classifier, ValidationOption, _Family):
    pass


class _MaxSize(Record, kw_only=False):
    max_k: int | None = as_in(MaxSizeOption, "max_k")


class RegressorCv(_MaxSize, RuleOption, _Family, _Estimator):
    cv: Any = as_in(FoldOptions, "folds")
