"""One HTML page with a result's tables and plots, which needs no other file and runs no script."""

import base64
import html
import io
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from miqp_select.evaluation.averaging import ModelAverage
from miqp_select.evaluation.cross_validation import CrossValidation
from miqp_select.evaluation.inference import Inference
from miqp_select.evaluation.stability import Stability
from miqp_select.files import write_atomically
from miqp_select.path import Path
from miqp_select.reporting import plots
from miqp_select.reporting.outlines import Found, model_of, outline
from miqp_select.reporting.text import Figures, Table, printable
from miqp_select.result import Result, Status

_LONGEST_OPEN = 60  # a longer table is folded, so that the plots stay in sight
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
header { padding: .6rem 1rem; border-left: 5px solid #0072b2; background: #eef6fb }
header.unproven { border-color: #d55e00; background: #fdf1e7 }
header p { margin: .2rem 0 } header p:first-child { font-weight: 600; font-size: 1.1rem }
.table { overflow-x: auto } summary { cursor: pointer; color: #0072b2 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: left; vertical-align: top }
th { border-bottom: 1px solid }
tbody tr:nth-child(even) { background: #f6f7f9 }
NUMBERS { text-align: right; white-space: nowrap }
small { display: block; max-width: 46rem; margin-top: .4rem; color: #59636e }
img { display: block; width: 100%; max-width: 56rem; margin: 2rem 0; break-inside: avoid }
footer { margin-top: 2rem; color: #59636e; font-size: 13px }
</style>""".replace("NUMBERS", ", ".join(f".n{i} tr > :nth-child({i})" for i in range(1, 13)))


def write_report(
    found: Found,
    path: str | os.PathLike[str],
    data: Any = None,
    y: Any = None,
    weights: Any = None,
    offset: Any = None,
) -> None:
    """Write the page for a result, a path, an average, a cross-validation, a stability or a
    comparison.

    With `data`, and `y`, `weights` and `offset` as they were given to the search, it also shows how
    the model fits those rows.
    """
    (lines, tables, effort, notes, settled), model = outline(found), model_of(found)
    kind = "Model average" if isinstance(found, ModelAverage) else "Best subset"
    title = f"{kind} for {model.schema.response}"
    options = ", ".join(f"{name}={value!r}" for name, value in model.options)
    parts = [
        _HEAD,
        _element("title", title),
        _element("h1", title),
        "<header>" if settled else '<header class="unproven">',
        *(_element("p", line) for line in lines),
        "</header>",
        *(["<ul>", *(_element("li", note) for note in notes), "</ul>"] if notes else []),
        *(_table(table) for table in tables if table.filled),
        *map(_image, _figures(found, data, y, {"weights": weights, "offset": offset})),
        _element(
            "footer",
            f"{effort} No p-values come from the rows that selected the terms, where they are not "
            f"valid. Written by miqp-select{f', with {options}' if options else ''}.",
        ),
        "</html>\n",
    ]
    write_atomically(path, "\n".join(parts))


def _figures(found: Found, data: Any, y: Any, vectors: dict[str, Any]) -> Iterator[Figure]:
    if isinstance(found, Path):
        yield from (plots.plot_criteria(found), plots.plot_inclusion(found))
        return
    if isinstance(found, ModelAverage):
        yield plots.plot_importance(found)
        return
    if isinstance(found, CrossValidation):
        yield plots.plot_cross_validation(found)
    elif isinstance(found, Stability):
        yield plots.plot_stability(found)
    elif isinstance(found, Inference):  # its estimates are not those of its model
        return
    elif not isinstance(found, Result):
        yield plots.plot_comparison(found)
    model = model_of(found)
    if model.runners_up:
        yield plots.plot_inclusion(model)
    if data is not None:
        if model.schema.family != "gaussian":
            yield plots.plot_calibration(model, data, y, **vectors)
        if model.schema.family != "binomial":  # whose residuals fall on two curves, and say little
            yield plots.plot_residuals(model, data, y, **vectors)
    if model.status != Status.OPTIMAL and len(model.history) > 2:
        yield plots.plot_progress(model)


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(printable(text))}</{tag}>"


def _table(table: Table) -> str:
    columns = table.filled
    # pandas strips a cell's indent, unless that starts with a character that is no space.
    frame = pd.DataFrame(columns).map(lambda text: re.sub("^  ", "\u200b\u2003", printable(text)))
    numbers = [f"n{i}" for i, own in enumerate(columns.values(), 1) if isinstance(own, Figures)]
    whole = f'<div class="table">{frame.to_html(index=False, border=0, classes=numbers)}</div>'
    if len(frame) > _LONGEST_OPEN or table.printed == 0:
        whole = f"<details><summary>Show the {len(frame):,} rows</summary>{whole}</details>"
    return _element("h2", table.title) + whole + _element("small", table.caption)


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    # Text is left to the browser, whose fonts have the scripts that matplotlib's lack.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img alt="{html.escape(figure.get_suptitle())}" src="{source}">'
