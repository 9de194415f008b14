"""The objective and the search."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple, Self

from miqp_select.criteria import CRITERIA, Criterion
from miqp_select.errors import InputError, suggestion
from miqp_select.options.checks import check_choice, check_number
from miqp_select.options.constraints import ConstraintOptions
from miqp_select.options.terms import TermOptions

CROSS_VALIDATED = ("press", "kfold")
MAX_N_BEST = 10_000


class Progress(NamedTuple):
    """The state of a search, in the objective's units. For a path, of the size least proven."""

    seconds: float
    best: float
    bound: float
    gap: float
    nodes: int


@dataclass(frozen=True, kw_only=True)
class Options(TermOptions, ConstraintOptions):
    """The options of `best_subset` and `best_subset_path`. docs/api.md describes each."""

    k: int | None = None
    criterion: Criterion | None = None
    gamma: float = 1.0
    variance: float | None = None
    folds: Any = None
    weight_type: str = "precision"
    ridge: float = 0.0
    n_best: int = 1
    solver: str = "auto"
    start: Any = None
    time_limit: float | None = None
    gap: float = 0.0
    n_jobs: int | None = None
    client: Any = None
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool | None = None
    callback: Callable[[Progress], bool | None] | None = None

    @classmethod
    def parse(cls, **given: Any) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        if isinstance(given.get("criterion"), str):
            given["criterion"] = given["criterion"].lower()
        return cls(**given)

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()

    def objective(self, path: bool = False) -> Criterion:
        """What is minimised: a criterion, "press", "kfold", "validation" or "rss"."""
        if self.validation is not None:
            return "validation"
        if self.criterion is not None:
            return self.criterion
        return "rss" if path or self.k is not None else "bic"

    def plain(self) -> tuple[tuple[str, Any], ...]:
        """The options that differ from their defaults and hold neither data nor code."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return tuple(
            (field.name, value)
            for field, value in values
            if value is not field.default and field.name not in _PRIVATE and _is_plain(value)
        )

    def _check_values(self) -> None:
        check_number("k", self.k, whole=True)
        check_number("n_best", self.n_best, whole=True, least=1, most=MAX_N_BEST, optional=False)
        check_number("gamma", self.gamma, optional=False)
        check_number("ridge", self.ridge, optional=False)
        check_number("gap", self.gap, most=0.999, optional=False)
        check_number("variance", self.variance, least=1e-300)
        if self.time_limit != math.inf:
            check_number("time_limit", self.time_limit)
        if self.n_jobs != -1:
            check_number("n_jobs", self.n_jobs, whole=True, least=1)
        if isinstance(self.criterion, str):
            check_choice("criterion", self.criterion, CRITERIA + CROSS_VALIDATED)
        else:
            check_number("criterion", self.criterion)
        check_choice("weight_type", self.weight_type, ("precision", "frequency"))
        if not isinstance(self.solver, str):
            raise InputError(f"solver={self.solver!r}: give a name, such as 'native' or 'highs'.")
        if self.client is not None and not hasattr(self.client, "get_executor"):
            raise InputError(f"client={self.client!r}: give a dask.distributed.Client.")
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback={self.callback!r}: give a function of one argument.")

    def _check_combinations(self) -> None:
        if self.validation is not None and self.criterion is not None:
            raise InputError(
                f"validation= and criterion={self.criterion!r} are two objectives. Drop one, or "
                "pass the rows as test= to measure the chosen model on them."
            )
        if self.folds is not None and self.criterion != "kfold":
            raise InputError("folds= needs criterion='kfold'. To tune k, see best_subset_cv.")
        if self.constrained and self.solver == "native":
            raise InputError(
                "The native solver takes no costs, at_most_one, at_least_one, coef_bounds or "
                "signs. Leave solver= out, or use solver='highs'."
            )
        needs_native = self.client is not None or self.checkpoint is not None
        if needs_native and (self.constrained or self.solver not in ("auto", "native")):
            raise InputError("client= and checkpoint= need the native solver.")


_PRIVATE = (
    "data",
    "weights",
    "validation",
    "test",
    "folds",
    "start",
    "client",
    "checkpoint",
    "progress",
)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | Real)


def refuse(options: Options, function: str, names: Iterable[str], remedy: str) -> None:
    """An option that a function cannot honour is refused, never ignored."""
    for name in names:
        value, default = getattr(options, name), getattr(Options, name)
        if value is not None if default is None else value != default:
            shown = repr(value) if isinstance(value, str | int | float) else "..."
            raise InputError(f"{function} cannot honour {name}={shown}. {remedy}")
