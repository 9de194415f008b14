"""Choosing the size by cross-validation."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.clock import clock
from miqp_select.errors import say
from miqp_select.evaluation.batch import Batch, warn_unless_all_proven
from miqp_select.evaluation.calibration import pooled
from miqp_select.evaluation.curve import Curve, search_folds
from miqp_select.evaluation.held_out import mean_and_error
from miqp_select.evaluation.reports import Report
from miqp_select.options import Settings, calls, takes
from miqp_select.problem import build_problem
from miqp_select.result import Result, Status, cap_note
from miqp_select.solvers.dispatch import solve
from miqp_select.splits import make_splits, sat_out_note
from miqp_select.terms import build_design

if TYPE_CHECKING:
    import pandas as pd

_FINAL_SEARCH = 10.0  # seconds, where the user set neither a size nor a time


def _of_result(name: str) -> Any:
    return property(attrgetter(f"result.{name}"), doc=f"`result.{name}`.")


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Report):
    """The curve of cross-validated error by size, and the model of the chosen size on all rows."""

    result: Result
    k: int  # the chosen size
    rule: str
    sizes: Ints
    mse: Floats  # by size; for logistic and Poisson models, the mean deviance
    se: Floats
    fold_mse: Floats  # by fold, then by size
    proven: Mask  # by size: whether every fold's subset was proven best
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

    @property
    def measure(self) -> str:
        """What `mse` holds."""
        return "MSE" if self.result.schema.family == "gaussian" else "deviance"

    def table(self) -> "pd.DataFrame":
        """One row a size: the cross-validated error and its standard error."""
        import pandas as pd

        columns = {
            f"cv_{self.measure.lower()}": self.mse,
            "se": self.se,
            "chosen": self.sizes == self.k,
        }
        if not self.proven.all():
            columns["proven"] = self.proven
        return pd.DataFrame(columns, pd.Index(self.sizes, name="size"))


@takes(calls.BestSubsetCv)
def best_subset_cv(call: calls.BestSubsetCv) -> CrossValidation:
    """Choose the size by cross-validation, then find the best subset of that size on all rows.

    The path is searched afresh in each fold's training rows. Without `max_k`, it goes on until the
    error has clearly turned upwards, and sizes that are too costly to prove are marked. For rows in
    time, a number of folds (then 5 by default) gives expanding windows.

    `time_limit` is for the whole, and `n_jobs` or `client` runs the folds in parallel.
    """
    options = call.options()
    settings, batch = options.settings, Batch(options.settings)
    design = build_design(call.X, call.y, options)
    splits, n_terms = make_splits(design, call.folds, call.row_groups), len(design.schema.terms)
    max_k = None if call.max_k is None else min(call.max_k, n_terms)
    # The user's faults are better found on all the rows, and now, than in a fold.
    problem = build_problem(design, settings.but(k=max_k), path=True)

    folds = search_folds(batch, design, splits, max_k).values()
    curve = Curve.of(folds)
    k = curve.choice(call.rule)

    def final(size: int, own: Settings) -> Result:
        own = own.but(k=size)
        if max_k is None and settings.search.time_limit is None:
            own = own.but(time_limit=_FINAL_SEARCH)
        return solve(problem.ranked_by("rss", own), own)

    result = batch.run(final, [k], f"the best {k} terms on all rows")[0]
    statuses, planned = [*(fold.status for fold in folds), result.status], len(splits) + 1
    notes = result.notes + splits.notes
    notes += sat_out_note(design.schema, (term for fold in folds for term in fold.sat_out))
    notes += cap_note(k, int(curve.sizes[-1]), n_terms) or _short_note(curve, n_terms)
    if len(folds) < len(splits):
        notes += (f"The curve rests on only {len(folds)} of the {len(splits)} folds.",)
    status, proven = batch.status(statuses, planned), statuses.count(Status.OPTIMAL)
    warn_unless_all_proven(proven, planned, status)
    if status != result.status:
        notes += (f"The size is not proven: only {proven} of {planned} searches were.",)
    own = settings.but(k=k).plain()  # not the batch's
    errors = pooled([fold.up_to(k).held for fold in folds], settings)
    result = replace(result, status=status, notes=notes, options=own, held_out_errors=errors)
    mse, se = mean_and_error(curve.errors, curve.weights)
    return CrossValidation(
        result=result,
        k=k,
        rule=call.rule,
        sizes=curve.sizes,
        mse=mse,
        se=se,
        fold_mse=curve.errors,
        proven=curve.proven,
        status=status,
        n_proven=proven,
        n_searches=planned,
        seconds=clock() - batch.began,
        notes=notes,
    )


def _short_note(curve: Curve, n_terms: int) -> tuple[str, ...]:
    if curve.sizes[-1] >= n_terms or curve.turn() is not None:
        return ()
    template = (
        "The curve ends at the size cap of {cap} without having clearly turned, so a larger model "
        "may be better. To look further, give a larger {max_k=}."
    )
    return (say(template, cap=int(curve.sizes[-1])),)
