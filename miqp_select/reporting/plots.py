"""Figures. None goes through pyplot, so none opens a window or changes a setting."""

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import ndtri

from miqp_select.errors import InputError
from miqp_select.evaluation.cross_validation import CrossValidation
from miqp_select.evaluation.stability import Stability
from miqp_select.extraction import Fitted, model_data, one_model
from miqp_select.reporting.outlines import objective_label
from miqp_select.reporting.text import printable
from miqp_select.result import Path, Status, cap_note, label

if TYPE_CHECKING:
    from miqp_select.evaluation.comparison import Comparison

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREY, _PALE = "#0072b2", "#d55e00", "#8a8f98", "#f1f2f4"
_WIDTH = 9.0
_MOST_TERMS, _MOST_MODELS, _MOST_POINTS = 60, 100, 5000


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows figures by itself only once pyplot has been used."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def _figure(
    title: str, status: Status, height: float, panels: int = 1, columns: int = 4
) -> tuple[Figure, list[Axes]]:
    figure = _Figure((_WIDTH, height), layout="constrained")
    proven = status == Status.OPTIMAL
    figure.suptitle(
        title + ("" if proven else f" (NOT PROVEN: {status})"),
        color="black" if proven else _ORANGE,
        fontweight="bold",
    )
    rows, columns = math.ceil(panels / columns), min(panels, columns)
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(panels)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color=_PALE)
        panel.set_axisbelow(True)
    return figure, axes


def _name(text: str, longest: int = 36) -> str:
    """A user's name, kept from being read as mathematics and from crowding out the plot."""
    text, half = printable(text), longest // 2
    text = text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def _by_size(panel: Axes) -> None:
    panel.set_xlabel("terms")
    panel.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )


def _name_rows(panel: Axes, names: Sequence[str]) -> None:
    panel.set_yticks(range(len(names)), [_name(name) for name in names], fontsize=9)
    panel.set_ylim(max(len(names), 1) - 0.5, -0.5)
    panel.tick_params(axis="y", length=0)
    panel.grid(False, axis="y")


def _expect(found: object, kind: type, source: str) -> None:
    if not isinstance(found, kind):
        raise InputError(f"This plot takes what {source} returns, not a {type(found).__name__}.")


def plot_criteria(path: Path) -> Figure:
    """Each criterion against size, with its winner. A hollow point is a size without a proof."""
    _expect(path, Path, "best_subset_path")
    table, own = path.table(), objective_label(path.fits[0])
    titles = {"rss": "RSS", "penalised_rss": own, "selection_score": f"{own} (selection score)"}
    titles |= {name: label(name) for name in path.criteria} | {"test_mse": "test MSE"}
    names = [name for name in titles if name in table]
    columns = 3 if len(names) == 9 else 4
    height = 0.8 + 2.3 * math.ceil(len(names) / columns)
    figure, axes = _figure("Criteria by size", path.status, height, len(names), columns)
    unproven = table["status"] != Status.OPTIMAL
    for name, panel in zip(names, axes, strict=True):
        values = table[name].astype(float)
        panel.plot(values, ".-", color=_BLUE, linewidth=1, markersize=4)
        panel.plot(values[unproven], "o", color=_BLUE, markerfacecolor="white", markersize=4)
        title = titles[name]
        for size in table.index[[name in names.split() for names in table["best_by"]]]:
            panel.plot(size, values[size], "o", color=_ORANGE)
            panel.axvline(size, color=_ORANGE, linewidth=0.8, linestyle=":")
            capped = cap_note(size, path.max_k, len(path.fits[0].schema.terms))
            title += f": best at {size}" + ", the cap" * bool(capped)
        panel.set_title(title, fontsize=9)
        panel.tick_params(labelsize=8)
        _by_size(panel)
    return figure


def plot_inclusion(found: Path | Fitted) -> Figure:
    """Which terms are in which model: by size for a path, and by rank for `n_best` models."""
    found = found if isinstance(found, Path) else one_model(found)
    models = (list(found) if isinstance(found, Path) else list(found.models))[:_MOST_MODELS]
    terms, start = models[0].schema.terms, models[0].size if isinstance(found, Path) else 1
    places = [m.size for m in models] if isinstance(found, Path) else range(1, len(models) + 1)
    cells = np.zeros((len(terms), places[-1] - start + 1), int)
    for place, model in zip(places, models, strict=True):
        for i in np.flatnonzero(model.subset):
            coef = model.coef[list(terms[i].columns)]
            cells[i, place - start] = 3 if len(coef) != 1 else 1 + (coef[0] < 0)
    counts = np.count_nonzero(cells, axis=1)
    order = np.lexsort((-counts, (cells > 0).argmax(axis=1)))
    rows = order[counts[order] > 0][:_MOST_TERMS]

    figure, [panel] = _figure("Terms in each model", found.status, 1.8 + 0.18 * len(rows))
    colours = [_PALE, _BLUE, _ORANGE, _GREY]
    panel.grid(False)
    if len(rows):
        edges = np.arange(start, places[-1] + 2) - 0.5, np.arange(len(rows) + 1) - 0.5
        style = {"cmap": ListedColormap(colours), "edgecolor": "white", "linewidth": 0.5}
        panel.pcolormesh(*edges, cells[rows], vmin=0, vmax=3, **style)  # type: ignore[arg-type]
    _name_rows(panel, [terms[i].name for i in rows])
    _by_size(panel)
    if not isinstance(found, Path):
        panel.set_xlabel(f"rank by {objective_label(found)}")
    panel.spines[:].set_visible(False)
    panel.set_title(f"{len(rows)} of {len(terms)} candidates shown", fontsize=9, loc="right")
    kinds = {1: "positive", 2: "negative", 3: "several columns"}
    keys = [Patch(color=colours[i], label=kind) for i, kind in kinds.items() if i in cells[rows]]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def plot_cross_validation(found: CrossValidation) -> Figure:
    """The cross-validated error by size, with its standard error and the chosen size."""
    _expect(found, CrossValidation, "best_subset_cv")
    figure, [panel] = _figure("Cross-validated error by size", found.status, 4)
    sizes, mse, se = found.sizes, found.mse, found.se
    panel.fill_between(sizes, mse - se, mse + se, color=_BLUE, alpha=0.15, lw=0, label="± 1 s.e.")
    panel.plot(sizes, mse, ".-", color=_BLUE, label=f"mean of {len(found.fold_mse)} folds")
    limit = (mse + se)[mse.argmin()]
    panel.axhline(limit, color=_GREY, linestyle=":", label="lowest + 1 s.e.")
    panel.plot(found.k, found.selection_score, "o", color=_ORANGE, label=f"chosen: {found.k}")
    panel.set_ylabel("MSE (a selection score)")
    _by_size(panel)
    panel.legend(frameon=False)
    return figure


def plot_progress(result: Fitted) -> Figure:
    """The best objective found and the bound on it, over the time of the search."""
    result = one_model(result)
    if not result.history:
        raise InputError("This result has no history. Plot one that best_subset returned.")
    figure, [panel] = _figure("Best model and bound", result.status, 3.6)
    history = np.array(result.history, float)
    seconds, best, bound = np.where(np.isfinite(history), history, np.nan).T[:3]
    panel.fill_between(seconds, best, bound, step="post", color=_GREY, alpha=0.15, linewidth=0)
    for values, colour, name in ((best, _BLUE, "best found"), (bound, _ORANGE, "bound")):
        panel.step(seconds, values, "o-", where="post", color=colour, label=name, markevery=[-1])
    panel.set(xlabel="seconds", ylabel=objective_label(result), xlim=(0, None))
    panel.ticklabel_format(useOffset=False)
    panel.legend(frameon=False)
    return figure


def plot_residuals(result: Fitted, data: Any, y: Any = None, *, weights: Any = None) -> Figure:
    """Residuals on these rows, against the fitted values and against normal quantiles.

    `data`, `y` and `weights` are given as they were to the search.
    """
    result = one_model(result)
    sample = model_data(result, data, y, weights=weights, as_fitted=True)
    fitted = result.intercept + sample.X @ result.coef[result.used_columns]
    residuals, name = sample.y - fitted, "residual"
    if sample.weights is not None:
        residuals, name = residuals * np.sqrt(sample.weights), "residual × √weight"
    n, order = len(residuals), np.argsort(residuals)
    # Of many rows, an even spread is drawn, and both tails in full.
    ranks = np.arange(n)
    ranks = ranks[(ranks % math.ceil(n / _MOST_POINTS) == 0) | (ranks < 100) | (ranks >= n - 100)]
    rows, quantiles = order[ranks], ndtri((ranks + 0.5) / n)

    drawn = f"{n:,} rows" + f", {len(rows):,} drawn" * (len(rows) < n)
    figure, [left, right] = _figure(f"Residuals of {drawn}", result.status, 3.8, 2)
    dots = {"color": _BLUE, "linewidth": 0, "rasterized": True}
    dots |= {"s": 18, "alpha": 0.7} if n < 500 else {"s": 8, "alpha": 0.4}
    left.scatter(fitted[rows], residuals[rows], **dots)  # type: ignore[arg-type]
    left.axhline(0, color=_ORANGE, linewidth=1)
    left.set(xlabel=f"fitted {_name(result.schema.response)}", ylabel=name)
    right.scatter(quantiles, residuals[rows], **dots)  # type: ignore[arg-type]
    right.axline((0, residuals.mean()), slope=residuals.std(), color=_ORANGE, linewidth=1)
    right.set(xlabel="normal quantile", ylabel=name)
    return figure


def plot_comparison(found: "Comparison") -> Figure:
    """Each method's distance from the exact search: in the objective, and on unseen rows."""
    from miqp_select.evaluation.comparison import Comparison

    _expect(found, Comparison, "compare")
    prediction = found.prediction()
    worse = found.optimisation()["worse_by"].reindex(prediction.index)
    rows = np.arange(len(prediction))
    figure, [left, right] = _figure(
        "Rivals against the exact search", found.status, 1.8 + 0.27 * len(rows), 2
    )
    bars = left.barh(rows, worse.fillna(0), 0.6, color=_BLUE)
    texts = ["n/a" if np.isnan(value) else f"{value:.3g}" for value in worse]
    left.bar_label(bars, texts, padding=3, fontsize=8)
    left.set_xlim(1.15 * min(worse.min(), 0), 1.15 * worse.max() or 1)
    left.set(title="Optimisation", xlabel=f"{objective_label(found.result)}, worse by")
    right.axvline(0, color=_ORANGE, linewidth=1)
    right.errorbar(
        prediction["difference"], rows, xerr=prediction["paired_se"], fmt="o", color=_BLUE
    )
    right.set(title="Prediction", xlabel="MSE on unseen rows less the exact search's, ± 1 s.e.")
    right.xaxis.set_major_locator(MaxNLocator(5, prune="lower"))
    names = [name + " *" * bool(ignores) for name, ignores in prediction["ignores"].items()]
    _name_rows(left, names)
    _name_rows(right, [""] * len(names))
    if prediction["ignores"].any():
        figure.supxlabel("* cannot honour a constraint", fontsize=9, x=0.01, ha="left")
    return figure


def plot_stability(found: Stability) -> Figure:
    """How often each term is chosen in subsamples: the selected terms, and the likeliest others."""
    _expect(found, Stability, "selection_stability")
    table = found.table()
    likely = (np.arange(len(table)) < 25) & (table["frequency"] > 0)
    shown = table[likely | table["selected"]].head(_MOST_TERMS)
    title = f"Inclusion in {len(found.subsets)} subsamples"
    figure, [panel] = _figure(title, found.status, 1.8 + 0.2 * len(shown))
    colours = np.where(shown["selected"], _BLUE, _GREY)
    panel.barh(range(len(shown)), shown["frequency"], 0.7, color=colours)
    _name_rows(panel, list(shown.index))
    panel.set_xlim(0, 1)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.set_title(f"{len(shown)} of {len(table)} candidates shown", fontsize=9, loc="right")
    keys = [Patch(color=_BLUE, label="selected on all rows"), Patch(color=_GREY, label="not")]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    return figure
