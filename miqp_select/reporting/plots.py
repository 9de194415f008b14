"""Figures. None goes through pyplot, so none opens a window or changes a setting."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import ndtri

from miqp_select import families
from miqp_select.arrays import Floats
from miqp_select.errors import Function, InputError, say
from miqp_select.evaluation.averaging import ModelAverage
from miqp_select.evaluation.cross_validation import CrossValidation
from miqp_select.evaluation.held_out import area_under_curve
from miqp_select.evaluation.stability import Stability
from miqp_select.extraction import Fitted, model_data, one_model
from miqp_select.path import Path
from miqp_select.reporting.summary import error_label, objective_label
from miqp_select.reporting.text import printable
from miqp_select.result import Result, Status, cap_note, label, training_loss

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
        template = "This plot takes what {source} returns, not a {kind}."
        raise InputError(say(template, source=Function(source), kind=type(found).__name__))


def _zoom(panel: Axes, values: Floats, sign: int = 1, margin: float = 0.0) -> None:
    """Scale a curve so that its minimum shows, though the smallest models run off the top. With a
    sign of -1 it is the maximum. A `margin` on each side of that stays in view."""
    values = sign * values[np.isfinite(values)]
    if len(values) < 4:
        return
    best, rises = int(values.argmin()), values - values.min()
    rise = max(2.5 * np.median(rises), 1.2 * rises[max(best - 2, 1) : best + 4].max(), 3 * margin)
    if 0 < rise < rises.max():
        ends = values[best] - 0.06 * rise - margin, values[best] + rise
        panel.set_ylim(*sorted(sign * end for end in ends))


def plot_criteria(path: Path) -> Figure:
    """Each criterion against size, with its winner. A hollow point is a size without a proof."""
    _expect(path, Path, "best_subset_path")
    table, own = path.table(), objective_label(path.fits[0])
    loss = training_loss(path.fits[0].schema)
    titles = {loss: label(loss), f"penalised_{loss}": own}
    titles |= {"selection_score": f"{own} (selection score)", "test_mse": error_label(path.fits[0])}
    titles |= {name: label(name) for name in path.criteria}
    names = [name for name in titles if name in table]
    columns = 3 if len(names) in (5, 6, 9) else 4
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
        if name != loss:
            sign = -1 if name == "adjr2" else 1
            _zoom(panel, values.to_numpy(), sign)
        panel.set_title(textwrap.fill(title, 110 // min(len(names), columns)), fontsize=9)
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
    panel.set_ylabel(f"{found.measure} (a selection score)")
    _zoom(panel, mse, margin=float(np.nan_to_num(se[mse.argmin()])))
    _by_size(panel)
    panel.legend(frameon=False)
    return figure


def plot_progress(result: Fitted) -> Figure:
    """The best objective found and the bound on it, over the time of the search."""
    result = one_model(result)
    if not result.history:
        raise InputError(say("This result has no history. Plot one that {best_subset()} returned."))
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


def _fitted(result: Result, data: Any, y: Any, **vectors: Any) -> tuple[Floats, Floats, Any]:
    """The rows' responses, linear predictors and any weights."""
    sample = model_data(result, data, y, as_fitted=True, **vectors)
    linear = result.intercept + sample.X @ result.coef[result.used_columns]
    return sample.y, linear if sample.offset is None else linear + sample.offset, sample.weights


def plot_calibration(
    result: Fitted, data: Any, y: Any = None, *, weights: Any = None, offset: Any = None
) -> Figure:
    """The observed against the predicted mean, in ten groups of these rows. For a yes/no response,
    the ROC curve too. The arguments are those of `plot_residuals`."""
    result = one_model(result)
    family = result.schema.family
    y, linear, weights = _fitted(result, data, y, weights=weights, offset=offset)
    weights = np.ones(len(y)) if weights is None else weights
    # Rows with one prediction stay together, in a group and on the curve.
    levels, ranks = np.unique(linear, return_inverse=True)
    mass, events = np.bincount(ranks, weights), np.bincount(ranks, weights * y)
    groups = np.unique(
        (10 * (mass.cumsum() - mass / 2) / mass.sum()).astype(int), return_inverse=True
    )[1]
    sizes = np.bincount(groups, mass)
    predicted = np.bincount(groups, mass * families.mean(family, levels)) / sizes

    binary, word = family == "binomial", "share of events" if family == "binomial" else "mean"
    title = f"Calibration{' and ROC curve' * binary} on {len(y):,} rows"
    figure, axes = _figure(title, result.status, 4.2, 1 + binary)
    axes[0].plot(predicted, np.bincount(groups, events) / sizes, "o-", color=_BLUE, linewidth=1)
    axes[0].set(xlabel=f"predicted {word}", ylabel=f"observed {word}")
    axes[0].axline((predicted[0], predicted[0]), slope=1, color=_ORANGE, linewidth=1)
    if binary:
        caught, alarms = (np.append(0, own[::-1].cumsum()) for own in (events, mass - events))
        area = area_under_curve(y, linear, weights)
        drawn = np.unique(np.linspace(0, len(levels), _MOST_POINTS).astype(int))
        rates = [own[drawn] / (own[-1] or np.nan) for own in (alarms, caught)]
        axes[1].plot(*rates, color=_BLUE, label=f"AUC {area:.3f}")
        axes[1].axline((0, 0), slope=1, color=_GREY, linestyle=":")
        axes[1].set(xlabel="false positive rate", ylabel="true positive rate")
        axes[1].legend(frameon=False, loc="lower right")
    figure.supxlabel(
        "On the rows that chose the model, the fit looks better than it is.", fontsize=9
    )
    return figure


def plot_residuals(
    result: Fitted, data: Any, y: Any = None, *, weights: Any = None, offset: Any = None
) -> Figure:
    """Residuals on these rows, against the fitted values and against normal quantiles.

    `data`, `y`, `weights` and `offset` are given as they were to the search.
    """
    result = one_model(result)
    family = result.schema.family
    y, linear, weights = _fitted(result, data, y, weights=weights, offset=offset)
    fitted, name = families.mean(family, linear), "deviance " * (family != "gaussian") + "residual"
    residuals = np.sign(y - fitted) * np.sqrt(np.abs(families.row_deviances(family, y, linear)))
    if weights is not None:
        residuals, name = residuals * np.sqrt(weights), f"{name} × √weight"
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
    right.set(
        title="Prediction",
        xlabel=f"{found.measure} on unseen rows\nless the exact search's, ± 1 s.e.",
    )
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
    _shares(panel, list(shown.index), shown["frequency"], shown["selected"], len(table))
    _key(figure, "selected on all rows")
    return figure


def plot_importance(found: ModelAverage) -> Figure:
    """Each term's total weight over all models, with two standard errors if it is an estimate."""
    _expect(found, ModelAverage, "average_models")
    rows = np.argsort(-found.importance.round(12), kind="stable")[:_MOST_TERMS]
    status = Status.OPTIMAL if found.status in ("exact", "estimated") else Status(found.status)
    title = f"Importance over all models, by {label(found.result.criterion)}"
    figure, [panel] = _figure(title, status, 1.8 + 0.2 * len(rows))
    errors = None if found.status == "exact" else 2 * found.importance_se[rows]
    names, chosen = [found.terms[i] for i in rows], found.result.subset[rows]
    _shares(panel, names, found.importance[rows], chosen, len(found.terms), errors)
    _key(figure, "in the best model")
    return figure


def _shares(
    panel: Axes, names: list[str], shares: Any, chosen: Any, count: int, errors: Any = None
) -> None:
    panel.barh(range(len(names)), shares, 0.7, color=np.where(chosen, _BLUE, _GREY), xerr=errors)
    _name_rows(panel, names)
    panel.set_xlim(0, 1)
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.set_title(f"{len(names)} of {count} candidates shown", fontsize=9, loc="right")


def _key(figure: Figure, chosen: str) -> None:
    keys = [Patch(color=_BLUE, label=chosen), Patch(color=_GREY, label="not")]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
