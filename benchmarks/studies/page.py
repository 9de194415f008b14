"""The command line of a study, and its docs page."""

import argparse
import platform
import textwrap
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from joblib import cpu_count
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from miqp_select import NotProvenWarning


class Study:
    def __init__(self, name: str, samples: int, time_limit: float) -> None:
        parser = argparse.ArgumentParser(f"python -m benchmarks.studies.{name}")
        parser.add_argument("--samples", type=int, default=samples, help="data sets to draw")
        parser.add_argument("--time-limit", type=float, default=time_limit, help="for a search")
        parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "docs/studies")
        given = parser.parse_args()
        if given.samples < 2:
            parser.error("--samples: a standard error needs at least 2")
        self.name, self.samples, self.time_limit = name, given.samples, given.time_limit
        self._out, self._began = given.out, time.perf_counter()
        threadpool_limits(1)  # for the rest of the process
        warnings.simplefilter("ignore", NotProvenWarning)  # the pages count these

    def seeds(self) -> Iterable[int]:
        return track(range(self.samples), self.name, console=Console(stderr=True))

    def write(self, title: str, figure: Figure, *blocks: str | pd.DataFrame) -> None:
        """Paragraphs and tables, then the figure and how to rerun the study."""
        self._out.mkdir(parents=True, exist_ok=True)
        figure.savefig(self._out / f"{self.name}.png", dpi=90)
        texts = [_paragraph(b) if isinstance(b, str) else _table(b) for b in blocks]
        seconds = time.perf_counter() - self._began
        run = (
            f"This page was written by the command below, in {seconds:.0f} s on {_processor()} "
            f"(cores: {cpu_count()}). The data is seeded, but a search that meets its time limit "
            "may end elsewhere on another machine."
        )
        command = (
            f"    python -m benchmarks.studies.{self.name} --samples {self.samples} "
            f"--time-limit {self.time_limit:g}"
        )
        parts = [f"# {title}", *texts, f"![{title}]({self.name}.png)", _paragraph(run), command]
        (page := self._out / f"{self.name}.md").write_text("\n\n".join(parts) + "\n", "utf-8")
        print(f"Wrote {page}")


def mean_text(values: pd.Series, digits: int = 3) -> str:
    return f"{values.mean():.{digits}f} ± {values.sem():.{digits}f}"


def proven_text(proven: pd.Series) -> str:
    """Blank for a method that attempts no proof."""
    return "" if proven.isna().all() else f"{proven.sum():.0f} of {proven.count()}"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _table(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
