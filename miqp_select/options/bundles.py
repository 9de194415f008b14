"""The five records, as the rest of the package receives them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from miqp_select.errors import InputError, Option, say
from miqp_select.options.declaring import Record
from miqp_select.options.records import (
    ConstraintOptions,
    DataOptions,
    Family,
    ObjectiveOptions,
    SearchOptions,
    TermOptions,
)


class EveryOption(ObjectiveOptions, DataOptions, TermOptions, ConstraintOptions, SearchOptions):
    """The five records as users give them, side by side."""


@dataclass(frozen=True)
class Settings:
    """What problems and solvers are told. It holds no data, so it can be kept or sent anywhere."""

    objective: ObjectiveOptions
    constraints: ConstraintOptions
    search: SearchOptions
    family: Family = "gaussian"
    on_validation: bool = False  # whether validation rows make the choice
    of_design: tuple[tuple[str, Any], ...] = ()  # the other plain options, for results to record

    def __post_init__(self) -> None:
        criterion, search = self.objective.criterion, self.search
        if self.on_validation and criterion is not None:
            raise InputError(
                say(
                    "{validation=} and {criterion=} are two objectives. Drop one, or pass the rows "
                    "as {test=} to measure the chosen model on them.",
                    criterion=criterion,
                )
            )
        if self.objective.folds is not None and criterion != "kfold":
            template = "{folds=} needs {criterion=}. To tune {--k}, see {best_subset_cv()}."
            raise InputError(say(template, criterion="kfold"))
        if self.objective.variance is not None and self.family in ("binomial", "poisson"):
            template = "{family=} has no dispersion to set. Drop {--variance}, or use {other}."
            other = Option("family", "quasipoisson")
            raise InputError(say(template, family=self.family, other=other))
        needs_native = search.client is not None or search.checkpoint is not None
        if needs_native and search.solver not in ("auto", "native"):
            raise InputError(say("{client=} and {checkpoint=} need the native solver."))

    def minimised(self, path: bool = False) -> str | float:
        """A criterion, "press", "kfold", "validation" or "rss"."""
        if self.on_validation:
            return "validation"
        if self.objective.criterion is not None:
            return self.objective.criterion
        return "rss" if path or self.objective.k is not None else "bic"

    def but(self, **changes: Any) -> "Settings":
        """A copy with these options changed, whichever of the three records each is in."""
        objective, constraints = (
            {name: changes.pop(name) for name in changes.keys() & record.declared.keys()}
            for record in (ObjectiveOptions, ConstraintOptions)
        )
        return replace(
            self,
            objective=self.objective.but(**objective),
            constraints=self.constraints.but(**constraints),
            search=self.search.but(**changes),
        )

    def plain(self) -> tuple[tuple[str, Any], ...]:
        """The options that differ from their defaults and hold neither data nor code."""
        own = self.constraints.plain() + self.objective.plain() + self.search.plain()
        return self.of_design + own


_RECORDS: tuple[type[Record], ...] = (
    DataOptions,
    TermOptions,
    ObjectiveOptions,
    ConstraintOptions,
    SearchOptions,
)
_RECORD_OF = {name: record for record in _RECORDS for name in record.declared}


@dataclass(frozen=True)
class Options:
    """What `build_design` is told. All that comes after it gets only the `settings`."""

    data: DataOptions
    terms: TermOptions
    settings: Settings

    @classmethod
    def parse(cls, **given: Any) -> "Options":
        """From any options of `best_subset`, which are checked."""
        return cls.sort(vars(EveryOption.parse("best_subset", given)))

    @classmethod
    def sort(cls, checked: Mapping[str, Any]) -> "Options":
        """Put each option in its record."""
        own: dict[type[Record], dict[str, Any]] = {record: {} for record in _RECORDS}
        for name, value in checked.items():
            own[_RECORD_OF[name]][name] = value
        data, terms = DataOptions(**own[DataOptions]), TermOptions(**own[TermOptions])
        settings = Settings(
            ObjectiveOptions(**own[ObjectiveOptions]),
            ConstraintOptions(**own[ConstraintOptions]),
            SearchOptions(**own[SearchOptions]),
            data.family,
            data.validation is not None,
            data.plain() + terms.plain(),
        )
        return cls(data, terms, settings)
