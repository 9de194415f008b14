"""python -m benchmarks.speed [STEP ...]

A step is a tool's name, "features" or "publish". With none, all run, which takes about an hour.
"""

import sys

from benchmarks.speed import racing
from benchmarks.speed.rivals import RIVALS

if __name__ == "__main__":
    from benchmarks.speed.features import measure
    from benchmarks.speed.publishing import publish

    steps = {name: lambda name=name: racing.race(name) for name in RIVALS}
    steps |= {"features": measure, "publish": publish}
    if unknown := set(sys.argv[1:]) - set(steps):
        sys.exit(f"No such step: {', '.join(unknown)}. Choose from {', '.join(steps)}.")
    racing.RESULTS.mkdir(exist_ok=True)
    for step in sys.argv[1:] or steps:
        steps[step]()
