"""python -m benchmarks.speed [STEP ...]

With no step, it times miqp-select afresh and remakes the page, in about five minutes on two idle
cores. The other results stand as stored, unless their step is named: a peer's name, "patient" for
lmSubsets' long runs, or "cluster".
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from benchmarks.speed import cliffs, cluster, features, racing
from benchmarks.speed.publishing import publish
from benchmarks.speed.rivals import OURS, RIVALS

STEPS = {name: partial(racing.race, name) for name in RIVALS} | {
    "patient": racing.race_patiently,
    "cliffs": cliffs.measure,
    "features": features.measure,
    "threads": features.measure_threads,
    "cluster": cluster.measure,
    "publish": publish,
}


def remake() -> None:
    # These use one core each. The threads' timings need both, so they come after.
    with ProcessPoolExecutor(2, get_context("spawn")) as lanes:
        for task in [lanes.submit(STEPS[step]) for step in ("cliffs", "features", *OURS)]:
            task.result()
    features.measure_threads()
    publish()


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(STEPS):
        sys.exit(f"No such step: {', '.join(unknown)}. Choose from {', '.join(STEPS)}.")
    for step in [STEPS[name] for name in sys.argv[1:]] or [remake]:
        step()
