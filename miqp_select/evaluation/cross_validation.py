"""Choosing the size by cross-validation."""

import functools
import math
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.design import Design, Schema
from miqp_select.errors import listing
from miqp_select.evaluation.batch import Batch, proof_count, warn_unless_all_proven
from miqp_select.evaluation.held_out import (
    held_out_folds,
    mean_and_error,
    rule_out,
    squared_errors,
    unfittable,
)
from miqp_select.evaluation.reports import Report, page
from miqp_select.kernels.compiling import clock
from miqp_select.options import Settings, calls, takes
from miqp_select.problem import build_problem
from miqp_select.result import Result, Status, cap_note
from miqp_select.solvers.dispatch import solve, solve_path
from miqp_select.splits import Split
from miqp_select.terms import build_design

if TYPE_CHECKING:
    import pandas as pd

_MOST_SUBSETS = 1e10  # of the default largest size, so that even pure noise is soon proven


def _of_result(name: str) -> Any:
    return property(attrgetter(f"result.{name}"), doc=f"`result.{name}`.")


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Report):
    """The curve of cross-validated error by size, and the model of the chosen size on all rows."""

    result: Result
    k: int  # the chosen size
    rule: str
    sizes: Ints
    mse: Floats  # by size
    se: Floats
    fold_mse: Floats  # by fold, then by size
    status: Status  # optimal only if every fold's path and the final fit were proven
    n_proven: int
    n_searches: int  # one for each fold, and the final fit
    seconds: float
    notes: tuple[str, ...]

    terms = _of_result("terms")
    selected = _of_result("selected")
    support = _of_result("support")
    size = _of_result("size")
    coef = _of_result("coef")
    coefficients = _of_result("coefficients")
    intercept = _of_result("intercept")
    rss = _of_result("rss")
    test_mse = _of_result("test_mse")
    predict = _of_result("predict")

    @property
    def selection_score(self) -> float:
        """The curve at the chosen size. It made the choice, so it understates test error."""
        return float(self.mse[self.k - self.sizes[0]])

    def table(self) -> "pd.DataFrame":
        """One row a size: the cross-validated MSE and its standard error."""
        import pandas as pd

        columns = {"cv_mse": self.mse, "se": self.se, "chosen": self.sizes == self.k}
        return pd.DataFrame(columns, pd.Index(self.sizes, name="size"))

    def __repr__(self) -> str:
        return page(
            f"Size {self.k}, by {len(self.fold_mse)}-fold cross-validation and the "
            f"{self.rule!r} rule; {proof_count(self.n_proven, self.n_searches, self.status)}",
            f"cross-validated MSE {self.selection_score:.8g} (the selection score, which "
            "understates test error)",
            "",
            repr(replace(self.result, starts=())),
        )


@takes(calls.BestSubsetCv)
def best_subset_cv(call: calls.BestSubsetCv) -> CrossValidation:
    """Choose the size by cross-validation, then find the best subset of that size on all rows.

    The path up to `max_k` is searched afresh in each fold's training rows. With `time` or `lags`, a
    number of folds (then 5 by default) gives expanding windows.

    `time_limit` is for the whole, and `n_jobs` or `client` runs the folds in parallel.
    """
    options, max_k, rule = call.options(), call.max_k, call.rule
    settings, batch = options.settings, Batch(options.settings)
    design = build_design(call.X, call.y, options)
    design, splits = held_out_folds(design, options.terms, call.folds, call.row_groups)
    # A factor that one fold cannot fit sits out that fold alone; a lone column is never judged.
    rare = unfittable(design, splits)
    factors = [t for t in rare if len(design.schema.terms[t].columns) > 1]
    design = rule_out(design, set(rare) - set(factors), "some fold's training rows")
    if max_k is None:
        fewest = min(row_count(design.take(train), settings) for train, _ in splits)
        max_k = default_cap(design.schema, fewest)
    max_k = min(max_k, len(design.schema.terms))
    # The user's faults are better found on all the rows, and now, than in a fold.
    problem = build_problem(design, settings.but(k=max_k), path=True)

    search = functools.partial(_search_fold, design, max_k)
    done = batch.run(search, splits, "folds", share=min(0.9, len(splits) / (len(splits) + 1)))
    sizes = np.arange(max(fold.first_k for fold in done), max_k + 1)
    fold_mse = np.array([fold.mse[-len(sizes) :] for fold in done])
    mse, se = mean_and_error(fold_mse, np.array([fold.weight for fold in done]))
    slack = np.nan_to_num(se[mse.argmin()]) if rule == "1se" else 0.0
    k = int(sizes[np.argmax(mse <= mse.min() * (1 + 1e-9) + slack)])

    def final(size: int, settings: Settings) -> Result:
        settings = settings.but(k=size)
        return solve(problem.ranked_by("rss", settings), settings)

    [result] = batch.run(final, [k], f"the best {k} terms on all rows")
    statuses, planned = [*(fold.status for fold in done), result.status], len(splits) + 1
    notes = result.notes + cap_note(k, max_k, problem.n_terms)
    if factors:
        names = listing((design.schema.terms[t].name for t in factors), 30)
        notes += (f"Left out of the folds whose training rows lack one of their levels: {names}.",)
    if len(done) < len(splits):
        notes += (f"The curve rests on only {len(done)} of the {len(splits)} folds.",)
    status, proven = batch.status(statuses, planned), statuses.count(Status.OPTIMAL)
    warn_unless_all_proven(proven, planned, status)
    if status != result.status:
        notes += (f"The size is not proven: only {proven} of {planned} searches were.",)
    own = settings.but(k=k).plain()  # not the batch's
    result = replace(result, status=status, notes=notes, options=own)
    seconds = clock() - batch.began
    return CrossValidation(
        result, k, rule, sizes, mse, se, fold_mse, status, proven, planned, seconds, notes
    )


def default_cap(schema: Schema, rows: float) -> int:
    """A size far from fitting that many rows exactly, and small enough to prove."""
    forced = len(schema.included)
    free = len(schema.terms) - forced
    provable = next((k for k in range(free) if math.comb(free, k + 1) > _MOST_SUBSETS), free)
    return max(forced, min(forced + provable, int(rows) // 2))


def row_count(design: Design, settings: Settings) -> float:
    """How many different rows there are, or twice the number of columns if that is fewer."""
    sample, most = design.train, 2 * len(design.schema.columns) + 2
    seen = set()
    for x, y in zip(sample.X, sample.y, strict=True):
        seen.add((x.tobytes(), y))
        if len(seen) == most:
            break
    counted = (
        sample.row_weights.sum() if settings.objective.weight_type == "frequency" else math.inf
    )
    return min(len(seen), counted)


class _Fold(NamedTuple):
    first_k: int
    mse: list[float]  # from first_k up
    weight: float
    status: Status


def _search_fold(design: Design, max_k: int, split: Split, settings: Settings) -> _Fold:
    began, settings = clock(), settings.but(k=max_k, n_best=1, start=None)
    design = rule_out(design, unfittable(design, [split]), "some fold's training rows")
    path = solve_path(build_problem(design.take(split[0]), settings, path=True), settings, began)
    held = design.train.take(split[1])
    mse = [
        float(np.average(squared_errors(path[k], held), weights=held.weights))
        for k in range(path.first_k, max_k + 1)
    ]
    return _Fold(path.first_k, mse, float(held.row_weights.sum()), path.status)
