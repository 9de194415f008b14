"""The rivals that choose a subset for the problem's own objective, and fit it by least squares."""

from collections.abc import Iterable

import numpy as np

from miqp_select.arrays import Mask
from miqp_select.heuristics import walks
from miqp_select.heuristics.genetic import evolve
from miqp_select.heuristics.lasso import lasso_subsets
from miqp_select.heuristics.rival_fit import RivalResult, Step, finish
from miqp_select.solvers.run import Run


def walk(run: Run, method: str, *, from_full: bool, both_ways: bool) -> RivalResult:
    ways = {"from_full": from_full, "both_ways": both_ways}
    return _follow(
        run, method, walks.by_objective(run.problem, run.settings, run.should_stop, **ways)
    )


def replacement(run: Run) -> RivalResult:
    return _follow(run, "replacement", walks.by_replacement(run.problem, run.should_stop))


def genetic(run: Run, population: int = 100, patience: int = 50, seed: int = 0) -> RivalResult:
    return _follow(run, "genetic", evolve(run.problem, population, patience, seed))


def lasso_refit(run: Run) -> RivalResult:
    problem = run.problem
    if not problem.n_terms:
        return _follow(run, "lasso_refit", ())
    # Columns leave the path as well as enter it, so it has more knots than columns.
    subsets = lasso_subsets(problem, 3 * problem.criteria.n_columns)
    return _follow(run, "lasso_refit", subsets[subsets.sum(axis=1) <= problem.ranking.max_terms])


def full_ols(run: Run) -> RivalResult:
    with run.watched():
        run.offer(walks.fullest(run.problem, run.should_stop)[None])
    return finish(run, "full_ols")


def walk_by_p_values(
    run: Run, method: str, *, from_full: bool, enter: float | None, remove: float | None
) -> RivalResult:
    problem, ways = run.problem, {"enter": enter, "remove": remove}
    with run.watched():
        subsets, p_values = zip(
            *walks.by_p_values(problem, run.settings, run.should_stop, from_full=from_full, **ways),
            strict=True,
        )
    # The answer is where the tests lead, not the subset with the least RSS on the way.
    run.offer(np.array([problem.forced, subsets[-1]]))
    steps = zip(_steps(run, subsets), p_values, strict=True)
    return finish(run, method, steps=tuple(step._replace(p_value=p) for step, p in steps))


def _follow(run: Run, method: str, subsets: Iterable[Mask]) -> RivalResult:
    visited: list[Mask] = []
    with run.watched():
        run.offer(run.problem.forced[None])
        for subset in subsets:
            if not visited or (subset != visited[-1]).any():
                visited.append(subset)
                run.offer(subset[None])
            if run.should_stop():
                break
    return finish(run, method, steps=_steps(run, visited))


def _steps(run: Run, subsets: Iterable[Mask]) -> tuple[Step, ...]:
    problem, steps = run.problem, []
    names = np.array([term.name for term in problem.schema.terms], object)
    before = np.zeros(problem.n_terms, bool)
    for subset in subsets:
        [value] = problem.objectives(*problem.score(subset[None]))
        added, removed = tuple(names[subset & ~before]), tuple(names[before & ~subset])
        steps.append(Step(added, removed, int(subset.sum()), float(value)))
        before = subset
    return tuple(steps)
