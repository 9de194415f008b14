"""What the native bound shows at the root of a band of sizes, before any branching."""

from dataclasses import replace

import numpy as np

from miqp_select.arrays import Mask
from miqp_select.search.pool import Pool
from miqp_select.search.space import FREE, IN, OUT
from miqp_select.solvers.mip.linear_rows import WithRows
from miqp_select.solvers.native.subtrees import Instance, Subtree, explore
from miqp_select.solvers.run import Run

_BUDGET = 2e8  # processor cycles
_SPARE_PLACES = 200
_REPORT_SECONDS = 0.2


def plain_root(run: Run, band: Mask) -> Subtree:
    """No tilt, and nothing fixed but what a rule fixes outright."""
    root = Subtree.root(run.problem, run.bounds)
    root.state[run.problem.forced] = IN
    root.state[run.problem.schema.ruled_out] = OUT
    return root._replace(bounds=np.where(band, run.bounds, np.inf))


def native_root(run: Run, band: Mask, probe: bool) -> Subtree:
    """Fixings and bounds that hold for each subset in the band that could still join the pool.

    To probe a term is to bound the root with it in, or out, and fix it the other way if that
    closes the root. A probe has a tilt of its own, so it fixes terms that the root's tilt cannot.
    """
    root, fixed = _bounded(run, plain_root(run, band)), probe
    best = run.pool.best(run.problem.ranking.lists[band.argmax()])
    while fixed:
        fixed = False
        for term in np.flatnonzero(root.state == FREE).tolist():
            due = not run.history or run.seconds > run.history[-1].seconds + _REPORT_SECONDS
            if _is_closed(run, root) or (run.should_stop() if due else run.must_stop):
                return root
            usual = IN if best[term] else OUT
            if _is_closed(run, _bounded(run, _fix(root, term, -usual))):
                root, fixed = _fix(root, term, usual), True
        root = _bounded(run, root)
    return root


def _fix(root: Subtree, term: int, decision: int) -> Subtree:
    return root._replace(state=np.where(np.arange(len(root.state)) == term, decision, root.state))


def _is_closed(run: Run, root: Subtree) -> bool:
    return bool((root.bounds >= run.pool.cutoff).all())


def _bounded(run: Run, root: Subtree) -> Subtree:
    """The same subtree, after the kernels have bounded its top node.

    Rows that the kernels do not know only remove subsets and raise losses, so their bound holds.
    But they lower their cutoffs for subsets that those rows may forbid, and what they decide
    after that is valid only if the run's own cutoffs turn out as low.
    """
    problem, pool = run.problem, run.pool
    if isinstance(problem, WithRows):
        pool = _with_spare_places(pool)
        problem = replace(problem, scorer=problem.scorer._replace(bounds=None))
    report = explore(Instance.of(problem), [root], pool, _BUDGET, descends=False)
    run.offer(report.found.subsets)
    if (report.cutoff < run.pool.cutoff)[root.bounds < np.inf].any():
        return root
    if not report.open:
        return root._replace(bounds=np.full(len(root.bounds), np.inf))
    states = np.array([child.state for child in report.open])
    return Subtree(
        state=np.where((states == states[0]).all(axis=0), states[0], FREE),
        multipliers=report.open[0].multipliers,
        bounds=np.min([child.bounds for child in report.open], axis=0),
    )


def _with_spare_places(pool: Pool) -> Pool:
    """The last place many times over, so that the first subsets to join lower no cutoff."""
    keys, last = np.repeat(pool.keys[:, -1:], _SPARE_PLACES, axis=1), pool.rows[:, -1]
    scores = pool.scores.take(np.repeat(last, _SPARE_PLACES))
    return Pool(keys, np.arange(keys.size).reshape(keys.shape), pool.cutoff, scores)
