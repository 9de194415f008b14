"""From the results' text files to the manual's page, its figures and the README's headline."""

import os
import re
from importlib.metadata import version
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from benchmarks.speed import cliffs, cluster
from benchmarks.speed.cases import CASES
from benchmarks.speed.racing import LIMIT, OUR_LIMIT
from benchmarks.speed.rivals import EXACT_PEERS, RIVALS
from benchmarks.speed.timing import RESULTS

ROOT = Path(__file__).parents[2]


def publish() -> None:
    runs = pd.concat(_read(name).assign(tool=name) for name in RIVALS)
    runs["excess"] = runs.score / runs.groupby(["series", "case"]).score.transform("min") - 1
    features = pd.concat([_read("features"), _read("threads")]).set_index("what")
    features["Result"] = list(map(_quantity, features.value, features.unit))
    parts = {name: _markdown(rows[["Result"]]) for name, rows in features.groupby("section")}
    patient = _patient(runs)
    summary = _summary(runs, patient)
    page = Template(Path(__file__).with_name("page.md").read_text("utf-8")).substitute(
        parts | _cliffs(_read("cliffs")) | _cluster(_read("cluster")),
        summary=summary,
        losses=_losses(runs),
        main=_table(runs, "main"),
        ridge=_table(runs, "ridge"),
        patient=_markdown(patient),
        machine=_machine(),
        limit=f"{LIMIT:g}",
        our_limit=f"{OUR_LIMIT:g}",
    )
    (ROOT / "docs/benchmarks.md").write_text(page, "utf-8")
    _growth(runs).savefig(ROOT / "docs/images/growth.png", dpi=90)
    _map(runs[runs.series == "map"]).savefig(ROOT / "docs/images/reach.png", dpi=90)
    readme = ROOT / "README.md"
    headline = re.compile(r"(?<=<!-- speed -->\n).*?(?=\n<!-- /speed -->)", re.S)
    readme.write_text(headline.sub(summary, readme.read_text("utf-8")), "utf-8")


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / f"{name}.csv", dtype={"case": str})


def _patient(runs: pd.DataFrame) -> pd.DataFrame:
    ours = runs[(runs.tool == "native") & (runs.series == "main")].set_index("case")
    rows = {}
    for run in _read("patient").itertuples():
        own, proven = ours.loc[run.case], run.outcome == "proven"
        assert own.outcome == "proven" and not (proven and abs(run.score / own.score - 1) > 1e-6)
        rows[run.case] = {
            "native": _quantity(own.seconds, "s"),
            "lmSubsets": f"{'done in' if proven else 'stopped after'} {run.seconds:.0f} s",
            "Ratio": ("" if proven else "over ") + _times(run.seconds / own.seconds),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _cliffs(runs: pd.DataFrame) -> dict[str, str]:
    plain = runs[runs.option == cliffs.PLAIN].set_index("problem")
    runs["ratio"] = runs.seconds / runs.problem.map(plain.seconds)

    def cell(run: pd.Series) -> str:
        if run.outcome == "refused":
            return "refused"
        text = "> " * (run.outcome == "timeout") + f"{run.ratio:.{int(run.ratio < 9.95)}f}"
        return f"**{text}**" if run.ratio > 10 or run.outcome == "timeout" else text

    options = runs[runs.option != cliffs.PLAIN]
    cells = options.assign(text=options.apply(cell, axis=1))
    grid = cells.pivot(index="option", columns="problem", values="text")
    head = {
        "Rows": plain.n.astype(str),
        "Columns": plain.p.astype(str),
        "Plain time": plain.seconds.map(lambda seconds: _quantity(seconds, "s")),
    }
    last = options.drop_duplicates("option", keep="last").option
    grid = pd.concat([pd.DataFrame(head).T, grid.loc[last, plain.index].fillna("–")])
    late = options.outcome == "timeout"
    near = (options.ratio <= 10) & ~late
    return {
        "cliffs": _markdown(grid),
        "cliffs_count": f"Of these {len(options)} searches, {near.sum()} "
        f"take at most 10 times as long as the plain one, and {late.sum()} were stopped unproven.",
    }


def _cluster(runs: pd.DataFrame) -> dict[str, str]:
    alone = runs.alone.fillna(runs.busy * min((runs.alone / runs.busy).min(), 1))
    table = {
        "One core": alone.map("{:.0f} s".format) + np.where(runs.alone.isna(), ", estimated", ""),
        "All tasks' CPU time": runs.busy.map("{:.0f} s".format),
        "Tasks": runs.tasks.map("{:,}".format),
        "Longest task": runs.longest.map("{:.1f} s".format),
        f"{cluster.WORKERS} workers": runs.seconds.map("{:.1f} s".format),
        "Speed-up": (alone / runs.seconds).map("{:.0f}x".format),
    }
    labels = [f"k = {k}" for k in runs.k]
    costs = {"trip": cluster.TRIP, "client": cluster.CLIENT, "scheduler": cluster.SCHEDULER}
    return {name: _quantity(value, "s") for name, value in costs.items()} | {
        "cluster": _markdown(pd.DataFrame(table).set_axis(labels))
    }


def _against_peers(runs: pd.DataFrame) -> pd.DataFrame:
    """For each case that lmSubsets or OKRidge ran: our time, and that of the best exact peer."""
    runs = runs.set_index(["series", "case"]).sort_index()
    peers = runs[runs.tool.isin(EXACT_PEERS)]
    wrong_or_unproven = (peers.outcome != "proven") | (peers.excess > 1e-5)
    best = peers.seconds.mask(wrong_or_unproven, LIMIT).groupby(level=[0, 1]).min()
    table = runs[runs.tool == "native"].join(best.rename("peer"), how="inner")
    measured = peers[peers.tool.isin(["lmSubsets", "OKRidge"]) & (peers.outcome != "failed")].index
    return table[table.index.isin(measured)].assign(ratio=lambda rows: rows.peer / rows.seconds)


def _summary(runs: pd.DataFrame, patient: pd.DataFrame) -> str:
    table = _against_peers(runs)
    hard, easy = table[table.peer >= 1], table[table.peer < 1]
    mean = np.exp(np.log(hard.ratio).mean())
    longer = ". ".join(
        f"On *{case}* it was {row.lmSubsets}, where we took {row.native}"
        for case, row in patient.iterrows()
    )
    return (
        f"- On the {len(hard)} cases where the best exact peer needs a second or more, miqp-select "
        f"is at least **{_times(mean)} times faster** (geometric mean, one core; "
        f"{hard.ratio.min():,.0f} times at worst). On {(hard.peer >= LIMIT).sum()} of them every "
        f"peer was stopped at {LIMIT:g} s, which counts as its time.\n"
        f"- The best peer, lmSubsets, had ten minutes on {len(patient)} of those. {longer}.\n"
        f"- On the {len(easy)} easier cases it is faster on {(easy.ratio >= 1).sum()}, and never "
        f"more than {_quantity(max((easy.seconds - easy.peer).max(), 0), 's')} slower."
    )


def _losses(runs: pd.DataFrame) -> str:
    table = _against_peers(runs).query("ratio < 1")
    lines = [
        f"- {case if series in ('main', 'ridge') else f'{series} = {case}'}: "
        f"{_quantity(row.seconds, 's')} against {_quantity(row.peer, 's')}."
        for (series, case), row in table.iterrows()
    ]
    return "\n".join(lines) or "None."


def _table(runs: pd.DataFrame, series: str) -> str:
    def cell(run: pd.Series) -> str:
        text = f"> {run.seconds:.0f} s" if run.outcome == "timeout" else _quantity(run.seconds, "s")
        if run.outcome == "unproven" and run.tool != "abess":
            text = "no proof"
        text = "failed" if run.outcome == "failed" else text
        return text + (f" (+{100 * run.excess:.2g}%)" if run.excess > 1e-5 else "")

    runs = runs[runs.series == series]
    cells = runs.assign(text=runs.apply(cell, axis=1)).pivot(
        index="case", columns="tool", values="text"
    )
    order = [case.label for case in CASES if case.series == series]
    return _markdown(cells.loc[order, [name for name in RIVALS if name in cells]].fillna("–"))


def _markdown(table: pd.DataFrame) -> str:
    rows = [["", *table.columns], ["---", *["---:"] * table.shape[1]], *table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _times(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):,.0f}"


def _quantity(value: float, unit: str) -> str:
    if not value < np.inf:
        return "not proven"
    if unit == "s" and value < 0.1:
        value, unit = 1000 * value, "ms"
    return f"{value:.3g}x" if unit == "x" else f"{float(f'{value:.2g}'):,g} {unit}"


def _growth(runs: pd.DataFrame) -> Figure:
    titles = {
        "p": "BIC", "k": "p = 80", "n": "p = 80, BIC", "ρ": "p = 70, BIC", "SNR": "p = 70, BIC",
    }  # fmt: skip
    figure = Figure((13, 3.2), layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True)
    for axes, (series, title) in zip(panels, titles.items(), strict=True):
        for tool, rows in runs[runs.series == series].groupby("tool"):
            colour, x = f"C{list(RIVALS).index(tool)}", rows.case.astype(float)
            axes.plot(x, rows.seconds, "o-", color=colour, label=tool, markersize=4)
            late = rows.outcome == "timeout"
            axes.plot(x[late], rows.seconds[late], "^", color=colour, markersize=9)
        scale = "log" if series in ("n", "SNR") else "linear"
        axes.set(title=title, xlabel=series, xscale=scale, yscale="log")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("seconds (▲ stopped unproven)")
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside right center")
    return figure


def _map(runs: pd.DataFrame) -> Figure:
    parts = runs.case.str.split("|", expand=True)
    runs = runs.assign(task=parts[0], p=parts[1].astype(int), rho=parts[2].astype(float))
    figure = Figure((12, 3.2), layout="constrained")
    for axes, (task, rows) in zip(
        figure.subplots(1, 3), runs.groupby("task", sort=False), strict=True
    ):
        rows = rows.assign(seconds=rows.seconds.where(rows.outcome == "proven"))
        grid = rows.pivot(index="rho", columns="p", values="seconds")
        axes.imshow(grid, cmap="YlOrBr", norm=LogNorm(1e-3, 30 * OUR_LIMIT), aspect="auto")
        for (i, j), value in np.ndenumerate(grid):
            axes.text(j, i, _quantity(value, "s"), ha="center", va="center")
        axes.set_xticks(range(grid.shape[1]), grid.columns)
        axes.set_yticks(range(grid.shape[0]), grid.index)
        axes.set(title=task, xlabel="p", ylabel="ρ")
    return figure


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "highspy"))
    return f"{names[0] if names else 'a machine'} with {os.cpu_count()} cores; {packages}"
