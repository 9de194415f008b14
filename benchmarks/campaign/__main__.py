"""python -m benchmarks.campaign [--problems 20000] [--first 0]

A problem that shows a fault is saved in the temporary folder, to be kept in tests/solvers/faults.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.campaign import likelihoods
from benchmarks.campaign.checking import MODES, check
from benchmarks.campaign.problems import OBJECTIVES, draw

SOLVERS = {"native": 0.82, "highs": 0.12, "enumerate": 0.04, "scip": 0.02}
LIKELIHOODS = 0.18  # the share that is not least squares, for the solvers that take those


def attempt(
    seed: int, solver: str | None = None, family: str | None = None, objective: str | None = None
) -> tuple[str, str]:
    """The solver that the seed picks, and how it did."""
    random = np.random.default_rng([seed, 1])
    solver = solver or str(random.choice(list(SOLVERS), p=list(SOLVERS.values())))
    mode = str(random.choice(MODES))
    large = solver in ("native", "highs") and random.random() < 0.02
    case = draw(seed, objective=objective, constrained=random.random() < 0.4, large=large)
    if case.objective in ("press", "kfold") and solver in ("highs", "scip"):
        solver = "native" if large else "enumerate"
    may_change = solver in ("native", "enumerate") and not objective
    if family or (may_change and random.random() < LIKELIHOODS):
        case = likelihoods.draw(seed, None if family == "any" else family)
        solver = "enumerate" if solver == "enumerate" else "native"
    try:
        return solver, check(case, solver, mode)
    except Exception as fault:
        task = f"{case.kind}, {case.objective}, {solver}, {mode}, {', '.join(case.options)}"
        print(f"seed {seed} ({task}): {type(fault).__name__}: {fault}", flush=True)
        (Path(tempfile.gettempdir()) / f"campaign-{seed}.json").write_text(case.dumps())
        return solver, "FAULT"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--solver", choices=SOLVERS, help="use this one alone")
    parser.add_argument("--family", choices=("any", *likelihoods.FAMILIES), help="no least squares")
    parser.add_argument("--objective", choices=OBJECTIVES, help="draw this one alone")
    given = parser.parse_args()
    with threadpool_limits(1):
        seeds = range(given.first, given.first + given.problems)
        chosen = given.solver, given.family, given.objective
        counts = collections.Counter(attempt(seed, *chosen) for seed in seeds)
    for (solver, outcome), count in sorted(counts.items()):
        print(f"{solver:10} {outcome:9} {count:6}")
    return int(any(outcome == "FAULT" for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
