"""The commands that search, and how they hand over what they found."""

import contextlib
from dataclasses import replace
from pathlib import Path as File
from typing import Any

import pandas as pd

from miqp_select.api import best_subset, best_subset_path
from miqp_select.cli.exits import Exit
from miqp_select.cli.flags import Output
from miqp_select.cli.messages import in_flags
from miqp_select.cli.task import Task, read_options
from miqp_select.cli.terminal import note, print_json, print_lines, records
from miqp_select.cli.writing import check_outputs, write_table
from miqp_select.errors import InputError
from miqp_select.evaluation.cross_validation import best_subset_cv
from miqp_select.evaluation.stability import selection_stability
from miqp_select.extraction import model_data
from miqp_select.reporting.outlines import Found, model_of, outline
from miqp_select.reporting.tables import coefficient_table, top_models
from miqp_select.reporting.text import as_text
from miqp_select.result import Result
from miqp_select.storage import save, to_dict


def demo(given: dict[str, Any], output: Output) -> Exit:
    from miqp_select.datasets import quadratic_diabetes

    check_outputs([], report=output.report, table=output.table, checkpoint=given.get("checkpoint"))
    X, y = quadratic_diabetes()
    frame = X.join(y)
    return fit(Task(frame, (frame, y.name), read_options(given, frame.columns), output))


def fit(task: Task, cv: int | None = None, subsamples: int | None = None) -> Exit:
    if cv is None and "rule" in task.options:
        raise InputError("--rule goes with --cv.")
    if cv is not None and (subsamples is not None or "folds" in task.options):
        raise InputError("--cv takes its own number of folds, and no --folds or --stability.")
    found: Found
    with task.running() as options:
        if cv is not None:
            options.pop("intervals", None)  # it keeps its folds' errors in any case
            found = best_subset_cv(
                *task.arguments, max_k=options.pop("k", None), folds=cv, **options
            )
        elif subsamples is not None:
            found = selection_stability(*task.arguments, subsamples=subsamples, **options)
        else:
            found = best_subset(*task.arguments, **options)
    model = model_of(found)
    summary = to_dict(model)
    table = top_models(model).reset_index() if model.runners_up else coefficient_table(model)
    if not isinstance(found, Result):
        detail = found.table().reset_index()
        summary["stability" if cv is None else "cross_validation"] = records(detail)
        table = table if cv is not None else detail
    return _deliver(task, found, summary, table)


def path(task: Task) -> Exit:
    with task.running() as options:
        found = best_subset_path(*task.arguments, **options)
    table = found.table().reset_index()
    sizes = [row | to_dict(fit) for row, fit in zip(records(table), found, strict=True)]
    return _deliver(task, found, {"sizes": sizes}, table)


def average(task: Task) -> Exit:
    from miqp_select.evaluation.averaging import average_models

    with task.running() as options:
        found = average_models(*task.arguments, **options)
    table = found.table().reset_index()
    summary = {"average": records(table), "intercept": found.intercept}
    return _deliver(task, found, summary | {"model": to_dict(found.result)}, table)


def compare(task: Task) -> Exit:
    from miqp_select.evaluation import comparison

    with task.running() as options:
        found = comparison.compare(*task.arguments, **options)
    summary = {
        "model": to_dict(found.result),
        "optimisation": records(found.optimisation().reset_index()),
        "prediction": records(found.prediction().reset_index()),
    }
    table = found.table().reset_index()
    for name in ("missed", "added"):
        table[name] = table[name].map(", ".join, na_action="ignore")
    return _deliver(task, found, summary, table)


def _deliver(task: Task, found: Found, summary: dict[str, Any], table: pd.DataFrame) -> Exit:
    said, model, output = outline(found), model_of(found), task.output
    notes, proven = said.notes, said.settled
    # Every output is attempted even if another fails, since the search may have been long.
    with contextlib.ExitStack() as later:
        if output.report:
            later.callback(_write_report, found, output.report, task.frame)
        if output.table:
            if "status" not in table:
                table = table.assign(status=str(found.status))
            elif not proven and found is not model:
                table = table.assign(overall_status=str(found.status))
            later.callback(write_table, table, output.table)
        if task.save:
            options = (*model.options, ("reading", task.reading))
            later.callback(save, replace(model, options=options), task.save)
        for text in notes:
            note(in_flags(text))
        if output.as_json:
            if hasattr(found, "n_searches") and hasattr(found, "n_proven"):
                summary |= {"searches": found.n_searches, "proven": found.n_proven}
            used = len(model_data(model, task.frame, as_fitted=True).rows)
            rows = {"rows_read": len(task.frame), "rows_dropped": len(task.frame) - used}
            print_json(summary | rows | {"status": str(found.status), "notes": notes})
        else:
            print_lines(*as_text(said._replace(notes=())).split("\n"))
    return Exit.DONE if proven else Exit.UNPROVEN


def _write_report(found: Found, file: File, frame: pd.DataFrame) -> None:
    from miqp_select.reporting.page import write_report  # matplotlib is slow to import

    write_report(found, file, frame)
