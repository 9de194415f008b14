"""From a finished Run to results. This is the one place that says "optimal"."""

from dataclasses import replace

import numpy as np

from miqp_select.errors import InputError
from miqp_select.problem import LOSSES
from miqp_select.result import Result, Start, Status, cap_note
from miqp_select.solvers.run import Run


def results(run: Run, solver: str) -> dict[int, Result]:
    """The best result of each shelf from the first that has a subset, with its runners-up."""
    problem, pool = run.problem, run.pool
    filled = np.isfinite(pool.keys)
    if problem.is_path:  # it ends at its first exact fit
        exact = pool.losses[:, 0] <= problem.ranking.floor
        filled[np.cumsum(exact) > exact] = False
    if not filled.any():
        raise InputError(
            "The search stopped before it found any subset that meets the rules. Allow more time."
            if run.stopped in (Status.TIME_LIMIT, Status.INTERRUPTED)
            else "No subset is eligible: k, include and the rules or constraints contradict each "
            "other, or an included term cannot be fitted in every fold. Relax one of them."
        )
    shelves = np.nonzero(filled)[0]
    subsets, keys, ranks = pool.subsets[filled], pool.keys[filled], pool.ranks[filled]
    open_keys = run.open_keys()
    fits, objectives = problem.fit(subsets), _objectives(run, pool.losses[filled], ranks)
    bounds, gaps, statuses = _proofs(run, keys, open_keys[shelves], objectives)
    shared = {
        "schema": problem.schema,
        "criterion": problem.objective,
        "criteria": problem.criteria,
        "solver": solver,
        "nodes": run.nodes,
        "history": (*run.history, run.progress()),
        "options": run.options.plain(),
        "seconds": run.seconds,
    }
    chooses_size = problem.objective != "rss" and not problem.is_path
    cap = run.options.k if chooses_size else None
    notes = (*problem.schema.notes, *run.notes)
    reached = {method: (found, problem.value(found)) for method, found in run.starts.items()}

    def result(i: int, runners_up: tuple[Result, ...] = (), leads: bool = False) -> Result:
        shelf = shelves[i]
        starts = tuple(
            Start(method, float(values[shelf]), bool(keys[i] < found[shelf] * (1 - 1e-9)))
            for method, (found, values) in reached.items()
            if leads and found[shelf] < np.inf
        )
        return Result(
            subset=subsets[i],
            coef=fits.coef[i],
            intercept=float(fits.intercept[i]),
            rss=float(fits.rss[i]),
            df=int(ranks[i]),
            objective=float(objectives[i]),
            bound=bounds[i],
            gap=gaps[i],
            status=statuses[i],
            test_mse=None if fits.test_mse is None else float(fits.test_mse[i]),
            starts=starts,
            runners_up=runners_up,
            notes=notes + cap_note(int(subsets[i].sum()), cap, problem.n_terms) if cap else notes,
            **shared,  # type: ignore[arg-type]
        )

    best: dict[int, Result] = {}
    edges = np.searchsorted(shelves, np.arange(len(filled) + 1)).tolist()
    for shelf in range(shelves[0], len(filled)):
        first, last = edges[shelf : shelf + 2]
        if first < last:
            best[shelf] = result(first, tuple(map(result, range(first + 1, last))), leads=True)
        else:  # stands in for its own size, so its bound must cover that size too
            i = keys[:first].argmin(axis=0, keepdims=True)
            [bound], [gap], [status] = _proofs(
                run, keys[i], open_keys[: shelf + 1].min(keepdims=True), objectives[i]
            )
            best[shelf] = replace(result(int(i[0])), bound=bound, gap=gap, status=status)
    return best


def _objectives(run: Run, losses: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    problem = run.problem
    if problem.objective in LOSSES:
        return np.where(losses > problem.ranking.floor, losses, 0.0) * problem.unit
    return np.asarray(problem.criteria.value(problem.objective, losses * problem.unit, ranks))


def _proofs(
    run: Run, keys: np.ndarray, open_keys: np.ndarray, objectives: np.ndarray
) -> tuple[list[float], list[float], list[Status]]:
    """The bound, gap and status of subsets with these keys."""
    gaps = 1 - np.minimum(open_keys / keys, 1.0)
    proven = (gaps <= run.tolerance) & (run.stopped != Status.HEURISTIC)
    # The ranking's nudge towards smaller subsets is taken back out of an unproven bound.
    lowest = np.where(open_keys > 2 * run.problem.ranking.floor, np.minimum(open_keys, keys), 0.0)
    bounds = np.where(proven, objectives, run.problem.value(lowest * (1 - 2e-9)))
    unproven = run.stopped or (Status.GAP_LIMIT if run.options.gap else Status.UNCERTIFIED)
    statuses = [Status.OPTIMAL if done else unproven for done in proven]
    return bounds.tolist(), np.where(proven, 0.0, gaps).tolist(), statuses
