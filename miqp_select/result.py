"""What a search returns."""

import contextlib
import html
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from miqp_select import families
from miqp_select.arrays import Floats, Mask
from miqp_select.criteria import Criteria, Criterion
from miqp_select.design import Schema
from miqp_select.errors import InputError, say
from miqp_select.losses import LOSSES, is_held_out
from miqp_select.options import Options, Progress

if TYPE_CHECKING:
    import pandas as pd


class Status(StrEnum):
    OPTIMAL = "optimal"  # the bound proves it
    GAP_LIMIT = "gap_limit"  # within the looser gap that the user asked for
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"  # by Ctrl-C or by the callback
    UNCERTIFIED = "uncertified"  # the solver finished, but its bound is not a proof on this data
    HEURISTIC = "heuristic"  # no proof was attempted


class Start(NamedTuple):
    """What a warm start reached. For a path, at the result's size."""

    method: str
    objective: float
    beaten: bool


_LABELS = {"aicc": "AICc", "cp": "Cp", "adjr2": "adjusted R²"}
_LABELS |= {name: entry.label for name, entry in LOSSES.items()}


def label(criterion: Criterion) -> str:
    if isinstance(criterion, str):
        return _LABELS.get(criterion, criterion.upper())
    return f"criterion with penalty {criterion:g}"


def training_loss(schema: Schema) -> str:
    """The name of what a Result's `rss` holds."""
    return "rss" if schema.family == "gaussian" else "deviance"


class Shown:
    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@dataclass(frozen=True, repr=False, eq=False)
class Result(Shown):
    """One subset, its fit, and how near to the optimum it is known to be.

    docs/api.md describes each attribute.
    """

    schema: Schema
    subset: Mask  # over schema.terms
    coef: Floats  # over schema.columns; zero outside the subset
    intercept: float
    rss: float
    df: int
    criterion: Criterion
    objective: float
    bound: float
    gap: float
    status: Status
    criteria: Criteria
    solver: str
    nodes: int
    seconds: float
    test_mse: float | None = None
    starts: tuple[Start, ...] = ()
    history: tuple[Progress, ...] = ()
    runners_up: tuple["Result", ...] = ()
    notes: tuple[str, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    held_out_errors: tuple[float, ...] = ()  # in order, for prediction intervals
    # For logistic and Poisson models, whose `rss` is the deviance and `test_mse` its mean.
    pearson: float | None = None  # the sum of the squared Pearson residuals
    diverging_columns: tuple[str, ...] = ()  # with "(intercept)" if that diverges too

    def __post_init__(self) -> None:
        self.subset.setflags(write=False)
        self.coef.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.schema.terms[term].name for term in np.flatnonzero(self.subset))

    @property
    def size(self) -> int:
        return int(self.subset.sum())

    @property
    def support(self) -> Mask:
        support = np.zeros(len(self.schema.inputs), bool)
        for term in np.flatnonzero(self.subset):
            support[list(self.schema.terms[term].inputs)] = True
        support.setflags(write=False)
        return support

    @property
    def selected(self) -> tuple[str, ...]:
        return tuple(self.schema.inputs[i] for i in np.flatnonzero(self.support))

    @property
    def used_columns(self) -> list[int]:
        """The positions in `coef` that belong to the subset."""
        terms = self.schema.terms
        return sorted(j for term in np.flatnonzero(self.subset) for j in terms[term].columns)

    @property
    def coefficients(self) -> dict[str, float]:
        """The subset's coefficients by column name."""
        return {self.schema.columns[j]: float(self.coef[j]) for j in self.used_columns}

    @property
    def models(self) -> tuple["Result", ...]:
        """The `n_best` best subsets, this one first."""
        return (self, *self.runners_up)

    @property
    def deviance(self) -> float:
        """Under separation, its infimum. For least squares it is the RSS."""
        return self.rss

    @property
    def dispersion(self) -> float | None:
        """For counts, Pearson's statistic over the residual degrees of freedom."""
        spare = self.criteria.n - self.df - self.schema.intercept
        if self.pearson is None or self.schema.family == "binomial" or spare <= 0:
            return None
        return self.pearson / spare

    @property
    def diverging(self) -> tuple[str, ...]:
        """The terms that separate the response, so that a coefficient has no finite estimate."""
        schema, found = self.schema, set(self.diverging_columns)
        terms = (schema.terms[term] for term in np.flatnonzero(self.subset))
        return tuple(t.name for t in terms if found & {schema.columns[j] for j in t.columns})

    def predict(self, data: Any, *, offset: Any = None, linear: bool = False) -> Floats:
        """The mean response for each row, or with `linear` its linear predictor. A frame needs
        only the selected terms' columns, and the offset's. An offset that the fit was given as a
        vector is needed here too."""
        columns, coding = self.used_columns, self.schema.coding
        predictor = self.intercept + coding.encode(data, columns) @ self.coef[columns]
        offset = coding.offset_of(data, offset)
        predictor = predictor if offset is None else predictor + offset
        return predictor if linear else families.mean(self.schema.family, predictor)

    @property
    def verdict(self) -> str:
        if self.status == Status.OPTIMAL:
            return "proven optimal"
        return f"NOT PROVEN ({self.status}): bound {self.bound:.8g}, gap {100 * self.gap:.3g}%"

    def __repr__(self) -> str:
        own = training_loss(self.schema)
        penalised = self.criterion == own and dict(self.options).get("ridge")
        score = f"{'penalised ' if penalised else ''}{label(self.criterion)} {self.objective:.8g}"
        if is_held_out(self.criterion):
            score += " (the selection score, which understates test error)"
        if self.criterion != own or penalised:
            score += f", {label(own)} {self.rss:.8g}"
        if self.dispersion is not None:
            score += f", dispersion {self.dispersion:.4g}"
        if self.test_mse is not None:
            score += f", test {'MSE' if own == 'rss' else 'mean deviance'} {self.test_mse:.8g}"
        lines = [
            f"{self.size} of {len(self.schema.terms)} terms, {self.verdict}",
            score,
            f"{self.criteria.n:,.10g} rows; {self.solver}, {self.nodes:,} nodes, "
            f"{self.seconds:.3g} s",
            *(
                f"{start.method} start: {start.objective:.8g}, "
                + ("beaten by the search" if start.beaten else "not beaten")
                for start in self.starts
            ),
            "",
        ]
        rows = [("(intercept)", self.intercept)] * self.schema.intercept
        rows += self.coefficients.items()
        width = max((len(name) for name, _ in rows), default=0)
        lines += [f"  {name:{width}}  {value: .6g}" for name, value in rows]
        return "\n".join(lines + wrapped(self.notes))


def wrapped(notes: tuple[str, ...]) -> list[str]:
    return [""] * bool(notes) + [textwrap.fill(note, 100, subsequent_indent="  ") for note in notes]


def cap_note(size: int, cap: int | None, n_terms: int) -> tuple[str, ...]:
    """For an objective that chooses the size."""
    if size != cap or size >= n_terms:
        return ()
    return (f"The winner is at the size cap: best up to size {cap}. A larger model may be better.",)


@dataclass(frozen=True, repr=False, eq=False)
class Path(Shown):
    """The best subsets by size. `path[k]` is the best Result with at most k terms.

    Iterating gives one Result for each size. With `n_best=1`, a size at which no subset beats
    the smaller ones is passed over, as are all sizes after an exact fit.
    """

    fits: tuple[Result, ...]  # path[k], for each k from first_k up
    by_size: tuple[Result, ...]
    max_k: int
    choose: Callable[[Criterion, bool], Result | None]  # see solvers.dispatch

    def __getitem__(self, k: int) -> Result:
        if not self.first_k <= k <= self.max_k:
            raise IndexError(f"This path has sizes {self.first_k} to {self.max_k}, not {k}.")
        return self.fits[min(k - self.first_k, len(self.fits) - 1)]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.by_size)

    def __len__(self) -> int:
        return len(self.by_size)

    @property
    def first_k(self) -> int:
        return self.by_size[0].size

    @property
    def status(self) -> Status:
        statuses = (fit.status for top in self.fits + self.by_size for fit in top.models)
        return next((status for status in statuses if status != Status.OPTIMAL), Status.OPTIMAL)

    @property
    def criteria(self) -> tuple[str, ...]:
        """The information criteria that apply to this path."""
        first = self.fits[0]
        if is_held_out(first.criterion) or dict(first.options).get("ridge"):
            return ()
        return first.criteria.available

    def best(self, criterion: Criterion | None = None) -> Result:
        """The best model of any size on the path: by BIC, or by the path's own held-out error."""
        if criterion is None and is_held_out(self.fits[0].criterion):
            criterion = self.fits[0].criterion
        elif not self.criteria or is_held_out(
            criterion := Options.parse(criterion=criterion).settings.minimised()
        ):
            template = (
                "{criterion=} does not apply to this path. Information criteria need a path by the "
                "training loss with no ridge, and a held-out error needs a search of its own."
            )
            raise InputError(say(template, criterion=criterion or "bic"))
        return cast(Result, self.choose(cast(Criterion, criterion), False))

    @cached_property
    def winners(self) -> dict[str, int | None]:
        """For each criterion that has one, the size of the path's model that `best` gives. It is
        None if that model is not on the path, or would take long to find."""
        own, winners = str(self.fits[0].criterion), {}
        for name in self.criteria or [own] * is_held_out(own):
            with contextlib.suppress(InputError):  # it would pick a saturated model
                best = self.choose(name, True)
                same = (fit.size for fit in self if best and fit.terms == best.terms)
                winners[name if self.criteria else "selection_score"] = next(same, None)
        return winners

    def table(self) -> "pd.DataFrame":
        """One row a size: the criteria, which of them pick that size, the status and the terms."""
        import pandas as pd

        fits, first, own = list(self), self.fits[0], training_loss(self.fits[0].schema)
        table = pd.DataFrame(
            {"df": [fit.df for fit in fits], own: [fit.rss for fit in fits]},
            index=pd.Index([fit.size for fit in fits], name="size"),
        )
        for name in self.criteria:
            keys = first.criteria.key(name, table[own].to_numpy(), table["df"].to_numpy())
            table[name] = np.where(np.isfinite(keys), first.criteria.from_key(name, keys), np.nan)
        if not self.criteria:
            name = "selection_score" if is_held_out(first.criterion) else f"penalised_{own}"
            table[name] = [fit.objective for fit in fits]
        if first.test_mse is not None:
            table["test_mse"] = [fit.test_mse for fit in fits]
        table["best_by"] = [
            " ".join(name for name, size in self.winners.items() if size == fit.size)
            for fit in fits
        ]
        table["status"] = [str(fit.status) for fit in fits]
        table["gap"] = [fit.gap for fit in fits]
        table["terms"] = [", ".join(fit.terms) for fit in fits]
        return table

    def __repr__(self) -> str:
        first, proven = self.fits[0], sum(fit.status == Status.OPTIMAL for fit in self)
        table = self.table().drop(columns=["aicc", "ebic", "hq", "gap"], errors="ignore")
        table["terms"] = [textwrap.shorten(text, 48, placeholder=" ...") for text in table["terms"]]
        title = (
            f"Best subsets by {label(first.criterion)}: {proven} of {len(self)} sizes proven "
            f"optimal ({first.solver}, {first.seconds:.3g} s)"
        )
        body = table.reset_index().to_string(index=False, float_format="{:.6g}".format)
        return "\n".join([title, body, *wrapped(self.notes)])

    @property
    def notes(self) -> tuple[str, ...]:
        last, sizes = self.fits[-1], self.winners.values()
        notes = last.notes
        if last.size in sizes:
            notes += cap_note(last.size, self.max_k, len(last.schema.terms))
        if absent := [label(name) for name, size in self.winners.items() if size is None]:
            notes += (
                f"No size is marked best by {', '.join(absent)}, since a model that is not on this "
                "path may be better. Search by that criterion to find it.",
            )
        return notes
