"""How often each term and each model is chosen, over subsamples of the rows."""

import functools
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.clock import clock
from miqp_select.design import Design
from miqp_select.evaluation.batch import Batch, warn_unless_all_proven
from miqp_select.evaluation.reports import Report
from miqp_select.options import Settings, calls, takes
from miqp_select.problem import build_problem
from miqp_select.result import Result, Status
from miqp_select.solvers.dispatch import solve
from miqp_select.splits import subsamples
from miqp_select.terms import build_design

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Report):
    """The best subset of each subsample, beside `result`, the best on all the rows."""

    result: Result
    subsets: Mask  # by subsample, then over result.schema.terms
    share: float
    status: Status  # optimal only if every search was proven
    n_proven: int
    n_searches: int  # one for each subsample, and one on all the rows
    seconds: float

    @property
    def frequencies(self) -> Floats:
        """Over `result.schema.terms`, the share of subsamples that chose each. NaN with none."""
        return self.subsets.sum(axis=0) / (len(self.subsets) or np.nan)

    def table(self) -> "pd.DataFrame":
        """One row a term, the most often chosen first."""
        import pandas as pd

        names = pd.Index([term.name for term in self.result.schema.terms], name="term")
        table = pd.DataFrame({"frequency": self.frequencies, "selected": self.result.subset}, names)
        return table.sort_values("frequency", ascending=False, kind="stable")

    def models(self) -> "pd.DataFrame":
        """One row for each subset that was chosen, the most frequent first."""
        import pandas as pd

        names = np.array([term.name for term in self.result.schema.terms], object)
        counts = Counter(tuple(names[subset]) for subset in self.subsets)
        rows = [
            (count / len(self.subsets), len(terms), terms == self.result.terms, terms)
            for terms, count in counts.most_common()
        ]
        return pd.DataFrame(rows, columns=["frequency", "size", "selected", "terms"])


@takes(calls.SelectionStability)
def selection_stability(call: calls.SelectionStability) -> Stability:
    """Repeat the search of `best_subset` on random subsamples, drawn without replacement.

    Each has that `share` of the rows, or of the labels in `row_groups`, or of the periods.
    `time_limit` is for the whole, and `n_jobs` or `client` runs them in parallel.
    """
    options, planned = call.options(), call.subsamples + 1
    batch = Batch(options.settings)
    design = build_design(call.X, call.y, options)
    draws = subsamples(design, call.subsamples, call.share, call.seed, call.row_groups)
    search = functools.partial(_search, design)
    whole = batch.run(search, [None], "all rows", share=max(0.1, 1 / planned))
    parts = {} if batch.interrupted else batch.run(search, draws, "subsamples")
    whole = batch.prove(search, [None], whole, "proving all rows", batch.seconds_left / 2)
    found = batch.prove(search, draws, parts, "proving subsamples", batch.seconds_left).values()
    notes = whole[0].notes
    if crowded := sum(fit.criterion != whole[0].criterion for fit in found):
        notes += (
            f"In {crowded} subsamples the columns crowd the rows, so EBIC chose, with a size cap.",
        )
    result = replace(whole[0], notes=notes, options=options.settings.plain())  # not the batch's
    subsets = np.array([fit.subset for fit in found], bool).reshape(len(found), len(result.subset))
    statuses = [fit.status for fit in (result, *found)]
    status, proven = batch.status(statuses, planned), statuses.count(Status.OPTIMAL)
    warn_unless_all_proven(proven, planned, status)
    return Stability(result, subsets, call.share, status, proven, planned, clock() - batch.began)


def _search(design: Design, rows: Ints | None, settings: Settings) -> Result:
    began = clock()
    part = design if rows is None else design.take(rows)
    problem = build_problem(part, settings, sparse_default=part.is_part)
    return solve(problem, settings, began)
