"""Time and peak memory of reading a 1 GB CSV file, beside pandas.read_csv alone.

    python -m benchmarks.reading [ROWS]

The file is written to a temporary folder, and deleted. Needs Linux or macOS.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

COLUMNS, REPEATS = 51, 3
TASKS = {
    "pandas.read_csv": "pandas.read_csv(path)",
    "the command's reader": "read(path, Reading(), {}, ['y'])",
    "all of fit": "assert main(['fit', str(path), '--target', 'y', '--quiet']) == 0",
}
# A fresh process for each, so that its peak memory is its own. That includes the imports.
PROGRAM = """
import json, pathlib, resource, sys, time, pandas
from miqp_select.cli import main
from miqp_select.cli.reading import Reading, read
path, wall, cpu = pathlib.Path(sys.argv[1]), time.perf_counter(), time.process_time()
{task}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 ** (sys.platform != "darwin")
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, peak]))
"""


def write(path: Path, rows: int, missing: bool) -> None:
    random, names = np.random.default_rng(0), [*(f"x{j}" for j in range(COLUMNS - 1)), "y"]
    with csv.CSVWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
        for start in range(0, rows, 10_000):
            block = random.normal(size=(COLUMNS, min(10_000, rows - start)))
            block[-1] += block[:5].sum(axis=0)
            if missing:
                block[-1, ::100] = np.nan
            writer.write(pa.table([pa.array(row, from_pandas=True) for row in block], names))


def measure(task: str, path: Path) -> list[float]:
    command = [sys.executable, "-c", PROGRAM.format(task=task), str(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main(rows: int = 1_000_000) -> None:
    print(
        "| File | Task | Seconds | CPU seconds | Peak GB | Times the numbers |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for missing in (False, True):
            write(path := Path(folder, "large.csv"), rows, missing)
            label = f"{path.stat().st_size / 1e9:.2f} GB" + ", 1% of y missing" * missing
            for name, task in TASKS.items():
                wall, cpu, peak = np.median([measure(task, path) for _ in range(REPEATS)], axis=0)
                times = peak / (8 * COLUMNS * rows)
                figures = f"{wall:.1f} | {cpu:.1f} | {peak / 1e9:.2f} | {times:.1f}"
                print(f"| {label} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
