"""Fit every subset: slow, and too simple to be wrong."""

import itertools
import math

import numpy as np

from miqp_select.errors import InputError
from miqp_select.solvers.run import Run

MAX_SUBSETS = 10**9
_BATCH_SECONDS = 0.05


def solve(run: Run) -> None:
    problem, forced = run.problem, run.problem.forced
    free = np.flatnonzero(~forced).tolist()
    counts = range(problem.ranking.max_terms - int(forced.sum()) + 1)
    total = sum(math.comb(len(free), count) for count in counts)
    if total > MAX_SUBSETS and run.settings.search.time_limit is None:
        raise InputError(
            f"solver='enumerate' would fit more than {MAX_SUBSETS:,} subsets. Use the default "
            "solver, a smaller k, or a time_limit."
        )
    batch = 16
    for count in counts:
        choices = itertools.combinations(free, count)
        while chosen := list(itertools.islice(choices, batch)):
            if run.nodes and run.should_stop():
                return
            began = run.seconds
            subsets = np.tile(forced, (len(chosen), 1))
            np.put_along_axis(subsets, np.array(chosen, np.int64), True, axis=1)
            run.offer(subsets)
            run.nodes += len(chosen)
            quick = run.seconds - began < _BATCH_SECONDS and len(chosen) == batch
            batch = 2 * batch if quick else batch
        if problem.ranking.counts_terms:
            run.bounds[: count + int(forced.sum()) + 1] = np.inf
    run.bounds[:] = np.inf
