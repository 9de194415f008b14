"""Run the solver that the options name, and return what it found."""

import functools

from miqp_select.criteria import Criterion
from miqp_select.errors import say, warn
from miqp_select.options import Settings
from miqp_select.problem import Problem
from miqp_select.result import Path, Result, Status
from miqp_select.solvers import enumeration
from miqp_select.solvers.native import driver
from miqp_select.solvers.outcome import results, up_to_each_size
from miqp_select.solvers.run import Run


def solve(problem: Problem, settings: Settings, began: float | None = None) -> Result:
    """The best subset. `began` is when the time limit started, on `kernels.compiling.clock`."""
    return results(*_search(problem, settings, began))[0]


def solve_path(problem: Problem, settings: Settings, began: float | None = None) -> Path:
    run, solver = _search(problem, settings, began)
    by_size, search = results(run, solver), None
    if problem.has_groups or (not problem.full_rank and problem.schema.rules):
        lasting = settings.but(client=None, checkpoint=None, callback=None)
        search = functools.partial(_solve_by, problem, lasting)
    max_k = problem.n_terms if settings.objective.k is None else settings.objective.k
    return Path(tuple(up_to_each_size(run, by_size)), tuple(by_size.values()), max_k, search)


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


def _solve_by(problem: Problem, settings: Settings, criterion: Criterion) -> Result:
    result = solve(problem.ranked_by(criterion, settings), settings)
    warn_unless_proven(result)
    return result


def _search(problem: Problem, settings: Settings, began: float | None) -> tuple[Run, str]:
    name = settings.search.solver
    if name == "auto":
        name = "highs" if settings.constraints.constrained else "native"
    run = Run(problem, settings, began)
    with run.watched():
        if name == "native":
            driver.solve(run)
        elif name == "enumerate":
            enumeration.solve(run)
        else:
            from miqp_select.solvers import mip  # Pyomo is slow to import

            mip.solve(run, name)
    return run, name
