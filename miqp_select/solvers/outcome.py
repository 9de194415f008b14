"""From a finished Run to results. This is the one place that says "optimal"."""

import itertools
from dataclasses import replace

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.errors import InputError, say
from miqp_select.losses import LOSSES, is_held_out
from miqp_select.result import Result, Start, Status, cap_note
from miqp_select.search.pool import TIE
from miqp_select.solvers.describing import describe
from miqp_select.solvers.run import Run


def results(run: Run, solver: str) -> dict[int, Result]:
    """The best result of each of the pool's lists that has one, with its runners-up."""
    problem, pool, filled = run.problem, run.pool, _reported(run)
    lists, keys = np.nonzero(filled)[0], pool.keys[filled]
    subsets, losses, ranks, scaled = pool.scores.take(pool.rows[filled])
    fits, objectives = problem.loss.report(scaled), problem.objectives(losses, ranks)
    for term, reason in problem.schema.untestable if fits.test_mse is not None else ():
        if subsets[0, term] and not problem.is_path:
            raise InputError(reason)
        fits.test_mse[subsets[:, term]] = np.nan  # type: ignore[index]
    bounds, gaps, statuses = _proofs(run, keys, run.open_keys()[lists], objectives)
    shared = {
        "schema": problem.schema,
        "criterion": problem.objective,
        "criteria": problem.criteria,
        "solver": solver,
        "nodes": run.nodes,
        "history": (*run.history, run.progress()),
        "options": run.settings.plain(),
        "seconds": run.seconds,
        "total_weight": problem.loss.basis.reduction.weight,
    }
    chooses_size = problem.objective not in LOSSES or is_held_out(problem.objective)
    cap = problem.ranking.max_terms if chooses_size and not problem.is_path else None
    notes, sizes = (*problem.schema.notes, *run.notes), subsets.sum(axis=1).tolist()
    if run.settings.objective.within is not None and filled.all():
        template = "Only the best {count:,} models are listed, and more may be within {within=}."
        notes += (say(template, count=len(keys), within=run.settings.objective.within),)
    reached = {method: (found, problem.value(found)) for method, found in run.starts.items()}

    def result(i: int, runners_up: tuple[Result, ...] = (), leads: bool = False) -> Result:
        own = lists[i]
        starts = tuple(
            Start(method, float(values[own]), bool(keys[i] < found[own] * (1 - 1e-9)))
            for method, (found, values) in reached.items()
            if leads and found[own] < np.inf
        )
        of_signs = tuple(problem.constraints.notes(fits.coef[i])) if leads else ()
        further = {"notes": (), **(fits.further[i] if fits.further else {})}
        of_fit = of_signs + further.pop("notes")
        if leads:
            further |= describe(problem, subsets[i], ranks[i], fits.coef[i])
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
            notes=notes + of_fit + (cap_note(sizes[i], cap, problem.n_terms) if cap else ()),
            **shared | further,  # type: ignore[arg-type]
        )

    edges = np.searchsorted(lists, np.arange(len(filled) + 1)).tolist()
    return {
        own: result(first, tuple(map(result, range(first + 1, last))), leads=True)
        for own, (first, last) in enumerate(itertools.pairwise(edges))
        if first < last
    }


def _reported(run: Run) -> Mask:
    """The places of the pool that are still wanted, as in the kernels' `lower_cutoffs`."""
    problem, pool = run.problem, run.pool
    filled = np.isfinite(pool.keys) & (pool.keys <= run.reach()[:, None] * (1 + 100 * TIE))
    if problem.is_path:
        exact = pool.scores.losses[pool.rows[:, 0]] <= problem.ranking.floor
        filled[np.cumsum(exact) > exact] = False
        if run.n_best == 1:
            filled[1:] &= pool.keys[1:] < np.minimum.accumulate(pool.keys)[:-1] * (1 - 3 * TIE)
    if filled.any():
        return filled
    if run.stopped in (Status.TIME_LIMIT, Status.INTERRUPTED):
        raise InputError(
            "The search stopped before it found any subset that meets the rules. Allow more time."
        )
    raise InputError(
        say(
            "No subset is eligible: {--k}, {--include} and the rules or constraints are infeasible "
            "together, or an included term cannot be fitted in every fold. Relax one of them."
        )
    )


def up_to_each_size(run: Run, by_size: dict[int, Result]) -> list[Result]:
    """For each k from the first, the best of a path's results with at most k terms."""
    keys, leaders = run.pool.keys[:, 0], [min(by_size)]
    for size in range(leaders[0] + 1, len(keys)):
        improves = size in by_size and keys[size] < keys[leaders[-1]] * (1 - 3 * TIE)
        leaders.append(size if improves else leaders[-1])
    objectives = np.array([by_size[size].objective for size in leaders])
    open_keys = np.minimum.accumulate(run.open_keys())[leaders[0] :]
    proofs = zip(*_proofs(run, keys[leaders], open_keys, objectives), strict=True)
    return [
        fit if fit.bound == bound else replace(fit, bound=bound, gap=gap, status=status)
        for fit, (bound, gap, status) in zip(map(by_size.__getitem__, leaders), proofs, strict=True)
    ]


def _proofs(
    run: Run, keys: Floats, open_keys: Floats, objectives: Floats
) -> tuple[list[float], list[float], list[Status]]:
    """The bound, gap and status of subsets with these keys.

    Where all the models near the best are wanted, the proof is also that none is missing.
    """
    to_beat = keys if run.settings.objective.within is None else np.maximum(run.last_keys(), keys)
    gaps = 1 - np.minimum(open_keys / to_beat, 1.0)
    proven = (gaps <= run.tolerance) & (run.stopped != Status.HEURISTIC)
    lowest = np.minimum(open_keys, keys)
    if run.problem.objective in LOSSES:
        lowest[lowest <= 2 * run.problem.ranking.floor] = 0.0
    # The ranking's nudge towards smaller subsets is taken back out of an unproven bound.
    bounds = np.where(proven, objectives, run.problem.value(lowest * (1 - 2e-9)))
    statuses = [
        Status.OPTIMAL
        if done
        else run.stopped or (Status.GAP_LIMIT if near else Status.UNCERTIFIED)
        for done, near in zip(proven, gaps <= run.settings.search.gap + run.tolerance, strict=True)
    ]
    return bounds.tolist(), np.where(proven, 0.0, gaps).tolist(), statuses
