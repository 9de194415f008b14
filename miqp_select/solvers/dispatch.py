"""Run the solver that the options name, and return what it found."""

from dataclasses import replace

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.criteria import Criterion
from miqp_select.errors import say, warn
from miqp_select.options import Settings
from miqp_select.path import Path
from miqp_select.problem import Problem
from miqp_select.problem.building import made_sparse
from miqp_select.result import Result, Status
from miqp_select.solvers import enumeration
from miqp_select.solvers.native import driver
from miqp_select.solvers.outcome import results, up_to_each_size
from miqp_select.solvers.run import Run

_GLANCE_SECONDS = 0.25  # for a search that only marks a winner in a table


def solve(problem: Problem, settings: Settings, began: float | None = None) -> Result:
    """The best subset. `began` is when the time limit started, on `clock`."""
    run = Run(problem, settings, began)
    best = results(run, _search(run))[0]
    by_default = settings.objective.criterion is None and problem.objective == "bic"
    if by_default and best.rss == 0 and best.df > problem.loss.lucky_above:
        return solve(*made_sparse(problem, settings), run.began)
    return best


def solve_path(problem: Problem, settings: Settings, began: float | None = None) -> Path:
    run = Run(problem, settings, began)
    by_size = results(run, solver := _search(run))
    max_k = problem.n_terms if settings.objective.k is None else settings.objective.k
    fits = tuple(up_to_each_size(run, by_size))
    proven = all(fit.status == Status.OPTIMAL for fit in fits)
    return Path(fits, tuple(by_size.values()), max_k, _Chooser(run, solver, proven))


class _Chooser:
    """Finds the best model of any size on a path, as a run that starts with all that the path's
    run knew. That is usually a proof already. It is not where terms differ in degrees of freedom,
    or where a criterion's penalty falls, and then a proven path goes on to search.
    """

    def __init__(self, run: Run, solver: str, proven: bool) -> None:
        self.problem, self.solver, self.kept = run.problem, solver, run.pool.kept()
        lasting = run.settings.but(client=None, checkpoint=None, callback=None)
        self.settings, self.open_losses = lasting.but(n_best=1, gap=0.0), run.open_keys()
        self.searches, self.tolerance = proven, run.tolerance
        self.stopped = run.stopped or (Status.GAP_LIMIT if run.settings.search.gap else None)
        self.nodes, self.seconds = run.nodes, run.seconds

    def __call__(self, criterion: Criterion, briefly: bool) -> Result | None:
        """If `briefly`, None where a search that is needed takes long."""
        problem = self.problem.ranked_by(criterion, self.settings)
        run = Run(
            problem, self.settings.but(time_limit=_GLANCE_SECONDS) if briefly else self.settings
        )
        run.accept(self.kept)
        run.bounds, run.tolerance, run.nodes = self._bounds(problem), self.tolerance, self.nodes
        if not self.searches:
            run.stopped = self.stopped
        elif not run.is_proven():
            _search(run)
            if briefly and not run.is_proven():
                return None
        result = results(run, self.solver)[0]
        if self.searches:
            warn_unless_proven(result)
        return replace(result, seconds=self.seconds + result.seconds, starts=(), history=())

    def _bounds(self, problem: Problem) -> Floats:
        """By size as the problem counts it, from the path's, which are by number of terms."""
        count, known = len(problem.ranking.scale), self.open_losses
        one_each = not problem.has_groups and (problem.full_rank or not problem.schema.rules)
        if not (problem.ranking.counts_terms or one_each):
            # With independent columns, no subset has more terms than degrees of freedom.
            known = np.minimum.accumulate(known) if problem.full_rank else known.min(keepdims=True)
        return known[np.minimum(np.arange(count), len(known) - 1)]


def warn_unless_proven(found: Result | Path) -> None:
    """For public functions to call on what they return."""
    tops = found.fits + found.by_size if isinstance(found, Path) else (found,)
    worst = max((fit for top in tops for fit in top.models), key=lambda fit: fit.gap)
    if worst.status != Status.OPTIMAL:
        remedy = {
            Status.TIME_LIMIT: say(" Raise {--time_limit} or lower {--k} to get a proof."),
            Status.GAP_LIMIT: say(" Set {gap=} to get a proof.", gap=0),
            Status.UNCERTIFIED: say(" {note}", note=worst.notes[-1]) if worst.notes else "",
        }.get(worst.status, "")
        subject = "The best subset found" if worst in tops else "A runner-up"
        warn(say("{state}{remedy}", state=f"{subject} is {worst.verdict}.", remedy=remedy))


def _search(run: Run) -> str:
    """Returns the solver's name."""
    name = run.settings.search.solver
    name = "native" if name == "auto" else name
    with run.watched():
        if name == "native":
            driver.solve(run)
        elif name == "enumerate":
            enumeration.solve(run)
        else:
            from miqp_select.solvers import mip  # Pyomo is slow to import

            mip.solve(run, name)
    return name
