"""The commands and their help. Each imports its work late, so that --help answers at once."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from miqp_select.cli.exits import Exit, guarded
from miqp_select.cli.flags import (
    AsJson,
    Columns,
    DataFile,
    Names,
    Objective,
    Output,
    Save,
    Search,
    Size,
    TableFile,
    Terms,
    objective,
)
from miqp_select.cli.overrides import Reading

app = typer.Typer(
    help="Find the best subset of terms for a linear model, and prove it.",
    epilog="Exit status: 0 proven, 3 not proven, 2 bad input, 1 another failure.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(function: Callable[..., Exit]) -> None:
    """Register it. A parameter whose type is a group of flags stands for all those flags."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]]
        )
    ]

    def run(**given: Any) -> None:
        grouped = {
            name: group(
                **{field.name: given.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        # Guarded within Typer too, which has its own ideas of a closed pipe.
        raise typer.Exit(guarded(lambda: function(**grouped, **given)))

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    app.command(function.__name__.rstrip("_"), help=function.__doc__)(run)


@command
def demo(*, k: Size = None, search: Search, output: Output) -> Exit:
    """Prove the best of 64 terms for the built-in diabetes data."""
    from miqp_select.cli import searching

    return searching.demo(k, search, output)


@command
def fit(
    file: DataFile,
    *,
    columns: Columns,
    terms: Terms,
    k: Size = None,
    goal: Objective,
    cv: Annotated[
        int | None,
        objective("Choose the size by cross-validation, up to --k.", metavar="FOLDS", min=2),
    ] = None,
    rule: Annotated[
        str | None,
        objective("With --cv: the lowest error, or the smallest size near it.", metavar="min|1se"),
    ] = None,
    stability: Annotated[
        int | None, objective("Repeat the search on this many half-samples.", metavar="N", min=1)
    ] = None,
    search: Search,
    save: Save = None,
    output: Output,
    reading: Reading,
) -> Exit:
    """Find the best model: by BIC, or with --k alone by RSS."""
    from miqp_select.cli import searching, task

    job = task.prepare(file, reading, columns, terms, goal, search, output, save)
    return searching.fit(job, k, cv, rule, stability)


@command
def path(
    file: DataFile,
    *,
    columns: Columns,
    terms: Terms,
    max_k: Annotated[
        int | None, objective("The largest size.", "--max-k", "--k", "-k", metavar="N")
    ] = None,
    goal: Objective,
    search: Search,
    output: Output,
    reading: Reading,
) -> Exit:
    """Find the best model of each size, with every criterion."""
    from miqp_select.cli import searching, task

    return searching.path(task.prepare(file, reading, columns, terms, goal, search, output), max_k)


@command
def predict(
    model: Annotated[Path, typer.Argument(help="From fit --save.", metavar="MODEL.json")],
    file: DataFile,
    *,
    keep: Annotated[
        Names, typer.Option(help="Columns to copy beside the predictions.", metavar="A,B")
    ] = None,
    as_json: AsJson = False,
    table: TableFile = None,
    reading: Reading,
) -> Exit:
    """Predict each row of a file, in order, as CSV."""
    from miqp_select.cli import predicting

    return predicting.predict(model, file, reading, keep, as_json, table)


@command
def inspect_(
    file: DataFile, *, columns: Columns, as_json: AsJson = False, reading: Reading
) -> Exit:
    """Show how a file is read: kinds, levels, gaps, constants, dependencies and likely IDs."""
    from miqp_select.cli import inspecting

    return inspecting.inspect(file, reading, columns, as_json)


@command
def compare(
    file: DataFile,
    *,
    columns: Columns,
    terms: Terms,
    k: Size = None,
    goal: Objective,
    methods: Annotated[Names, objective("Only these rivals.", metavar="A,B")] = None,
    outer_folds: Annotated[
        int | None, objective("The folds that measure prediction (5).", metavar="N", min=2)
    ] = None,
    search: Search,
    output: Output,
    reading: Reading,
) -> Exit:
    """Set the exact search beside stepwise selection, the lasso and others."""
    from miqp_select.cli import searching, task

    job = task.prepare(file, reading, columns, terms, goal, search, output)
    return searching.compare(job, k, methods, outer_folds)
