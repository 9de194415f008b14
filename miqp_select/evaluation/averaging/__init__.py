"""The average over all eligible models, each weighed by exp(-criterion / 2).

weighing     a model's weight, and the sums that an average is made of
summing      those sums, exactly
estimating   or else from independent chains, with standard errors
chains       one Markov chain over models
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from miqp_select import families
from miqp_select.arrays import Floats
from miqp_select.clock import clock
from miqp_select.errors import InputError, listing, say, warn
from miqp_select.evaluation.averaging.estimating import estimated_sums
from miqp_select.evaluation.averaging.summing import exact_sums
from miqp_select.evaluation.averaging.weighing import FIRST, SECOND, TERMS, Draws, Weighing
from miqp_select.evaluation.reports import Report
from miqp_select.options import calls, takes
from miqp_select.problem import Problem, build_problem
from miqp_select.progress import StatusLine
from miqp_select.result import Result, Status, gives_weights
from miqp_select.solvers.dispatch import solve
from miqp_select.solvers.run import Run
from miqp_select.terms import build_design
from miqp_select.workers import one_blas_thread, worker_count

if TYPE_CHECKING:
    import pandas as pd

Found = TypeVar("Found")

_KNOWN = 20  # the best models that the search is asked for
_SEARCH_SECONDS = 3.0
_AS_IN_BEST_SUBSET = ("criterion", "time_limit", "n_jobs", "data", "weights", "offset", "missing")


@dataclass(frozen=True, repr=False, eq=False)
class ModelAverage(Report):
    """All eligible models, weighed. docs/model-sets.md describes each attribute."""

    result: Result  # the best model
    importance: Floats  # over result.schema.terms
    importance_se: Floats  # zero if the sums are exact
    coef: Floats  # over result.schema.columns; a model without a column counts as 0
    spread: Floats  # the standard deviation of that over models
    intercept: float
    status: Literal["exact", "estimated", "time_limit", "interrupted"]
    seconds: float
    notes: tuple[str, ...]
    # For a family whose mean is not linear: models as rows of (weight, intercept, coefficients).
    members: Floats

    has_many_models = True  # so its result cannot stand in for it

    @property
    def terms(self) -> tuple[str, ...]:
        """The candidates, in the order of `importance`."""
        return tuple(term.name for term in self.result.schema.terms)

    @property
    def coefficients(self) -> dict[str, float]:
        """The averaged coefficients by column name."""
        return self._model.coefficients

    @property
    def _model(self) -> Result:
        subset = self.importance > 0
        return replace(self.result, subset=subset, coef=self.coef, intercept=self.intercept)

    def predict(self, data: Any, *, offset: Any = None, linear: bool = False) -> Floats:
        """The weighted mean of the models' predictions. The arguments are as for a Result."""
        model, schema = self._model, self.result.schema
        if linear or not len(self.members):
            return model.predict(data, offset=offset, linear=linear)
        columns, start = model.used_columns, schema.coding.offset_of(data, offset)
        X = schema.coding.encode(data, columns)
        shift, means = 0.0 if start is None else start, np.zeros(len(X))
        for weight, intercept, *coef in self.members[:, [0, 1, *(j + 2 for j in columns)]]:
            means += weight * families.mean(schema.family, X @ coef + intercept + shift)
        return means

    def table(self) -> "pd.DataFrame":
        """One row for each column of each term, the most important term first."""
        import pandas as pd

        schema = self.result.schema
        order = np.argsort(-self.importance.round(12), kind="stable")
        pairs = [(term, j) for term in order for j in schema.terms[term].columns]
        terms, columns = np.array(pairs, np.int64).reshape(-1, 2).T
        return pd.DataFrame(
            {
                "column": np.array(schema.columns, object)[columns],
                "importance": self.importance[terms],
                "se": self.importance_se[terms],
                "coefficient": self.coef[columns],
                "spread": self.spread[columns],
                "in_best": self.result.subset[terms],
            },
            pd.Index(np.array(self.terms, object)[terms], name="term"),
        )


@takes(calls.AverageModels)
def average_models(call: calls.AverageModels) -> ModelAverage:
    """Weigh every eligible model by exp(-criterion / 2), and average over them all.

    `importance` is each term's total weight. The sums are exact where that is quick. Otherwise
    they are estimated by sampling models, with a standard error for each importance.
    """
    began, criterion = clock(), call.criterion
    if not gives_weights(criterion):
        template = (
            "{criterion=} is not on the scale of a log-likelihood, so it gives models no weights. "
            "Use bic, aic or aicc."
        )
        raise InputError(say(template, criterion=criterion))
    shared = {name: getattr(call, name) for name in _AS_IN_BEST_SUBSET}
    options = call.options(**shared)
    # Asking for runners-up also keeps copies of a column eligible.
    settings = options.settings.but(n_best=_KNOWN)
    problem = build_problem(build_design(call.X, call.y, options), settings)
    limit = min(_SEARCH_SECONDS, np.inf if call.time_limit is None else call.time_limit / 3)
    result = solve(problem, settings.but(time_limit=limit))
    # How far an unfinished search got depends on the machine, and the sample should not.
    proven = result.models[-1].status == Status.OPTIMAL
    known = np.array([model.subset for model in result.models[: None if proven else 1]])
    run, weighing = Run(problem, settings.but(n_best=1), began), Weighing.of(problem, known[0])
    if result.status == Status.INTERRUPTED:
        run.stopped = Status.INTERRUPTED
    errors, status = np.zeros(problem.n_terms), "exact"
    draws = [Draws.of(problem)]
    with _crew(run, weighing) as crew:
        crew.spared = run.seconds_left / 2 if call.time_limit is not None else 0.0
        [sums] = crew.spread(
            lambda _: exact_sums(problem, weighing, known[0], draws[0]), 1, "summing"
        )
        if sums is None:
            weighing.stop[0], crew.spared = run.stopped == Status.INTERRUPTED, 0.0
            sums, errors, draws = estimated_sums(
                problem, weighing, known, call.seed, call.max_se, crew.spread
            )
            status = str(run.stopped or Status.TIME_LIMIT) if weighing.stop[0] else "estimated"
    means = sums / sums[TERMS, -1]
    spreads = np.sqrt(np.maximum(means[SECOND] - means[FIRST] ** 2, 0))
    fits = problem.loss.report(np.array([means[FIRST], spreads]))
    if status in ("time_limit", "interrupted"):
        template = (
            "The average stopped early ({status}), with standard errors of up to {se:.2g} that may "
            "be too small. Raise {--time_limit}, or lower {--k}."
        )
        warn(say(template, status=status, se=errors.max(initial=0)))
    members, notes = _members(problem, draws)
    return ModelAverage(
        replace(result, runners_up=(), options=options.settings.plain()),
        np.minimum(means[TERMS, : problem.n_terms], 1.0),
        errors,
        fits.coef[0],
        np.abs(fits.coef[1]),
        float(fits.intercept[0]),
        status,  # type: ignore[arg-type]
        clock() - began,
        result.notes + notes,
        members,
    )


def _members(problem: Problem, draws: list[Draws]) -> tuple[Floats, tuple[str, ...]]:
    """ModelAverage.members, and a note if some of those models separate the response."""
    scaled, weights = map(np.concatenate, zip(*(own.sample() for own in draws), strict=True))
    scaled, places = np.unique(scaled, axis=0, return_inverse=True)
    weights = np.bincount(places.ravel(), weights, len(scaled)) / (weights.sum() or 1)
    fits = problem.loss.report(scaled)
    diverging = {
        name: None
        for weight, further in zip(weights, fits.further, strict=False)
        if weight > 1e-4
        for name in further["diverging_columns"]
    }
    note = (
        f"Some models have no finite estimate for {listing(diverging)}. The importances and the "
        "predicted means are sound, but those averaged coefficients are only large stand-ins."
    )
    return np.column_stack([weights, fits.intercept, fits.coef]), (note,) * bool(diverging)


class _Crew:
    """Runs kernels on other threads, while this one watches the clock and Ctrl-C."""

    def __init__(self, run: Run, weighing: Weighing, pool: ThreadPoolExecutor) -> None:
        self.run, self.stop, self.pool = run, weighing.stop, pool
        self.line = StatusLine(run.settings.search.progress)
        self.spared = 0.0  # seconds of the time limit that are kept for later

    def spread(self, task: Callable[[int], Found], count: int, doing: str) -> list[Found]:
        futures = [self.pool.submit(task, i) for i in range(count)]
        while True:
            pending = wait(futures, timeout=0.02).not_done
            self.stop[0] |= self.run.must_stop or self.run.seconds_left < self.spared
            self.line.show(doing)
            if not pending:
                return [future.result() for future in futures]


@contextlib.contextmanager
def _crew(run: Run, weighing: Weighing) -> Iterator[_Crew]:
    with one_blas_thread, ThreadPoolExecutor(worker_count(run.settings)) as pool:
        crew = _Crew(run, weighing, pool)
        with run.watched(), contextlib.closing(crew.line):
            try:
                yield crew
                return
            except BaseException:
                weighing.stop[0] = True
                raise
    raise KeyboardInterrupt  # a second Ctrl-C, which `watched` swallows
