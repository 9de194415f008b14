"""The commands and their help. Each imports its work late, so that --help answers at once."""

import dataclasses
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from miqp_select.cli.exits import Exit, guarded
from miqp_select.cli.flags import (
    AsJson,
    Columns,
    DataFile,
    Formula,
    Names,
    Output,
    Save,
    TableFile,
    flag,
    flags_of,
)
from miqp_select.cli.overrides import Reading
from miqp_select.options import SearchOptions, calls
from miqp_select.options.declaring import Record
from miqp_select.options.records import SizeOption

app = typer.Typer(
    help="Find the best subset of terms for a linear model, and prove it.",
    epilog="Exit status: 0 proven, 3 not proven, 2 bad input, 1 another failure.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    """Typer has no flag whose value is optional, so one that stands alone gets an empty value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags: list[Any] = [flag for flag in self.params if flag.param_type_name == "option"]
        valued = {name for flag in flags if not flag.is_flag for name in flag.opts}
        optional = {flag.opts[0] for flag in flags if re.fullmatch(r"\[.*]", flag.metavar or "")}
        bare, followed, has_file, i = [], [], False, 0
        while i < len(args):
            if args[i] in optional and (i + 1 == len(args) or args[i + 1].startswith("-")):
                bare.append(i)
            elif args[i] in valued:
                followed += [i] * (args[i] in optional)
                i += 1
            else:
                has_file |= not args[i].startswith("-")
            i += 1
        if not has_file:  # as in: fit --interactions data.csv
            bare += sorted(followed, key=lambda i: os.path.exists(args[i + 1]))[-1:]
        return super().parse_args(ctx, [text + "=" * (i in bare) for i, text in enumerate(args)])


def command(*records: type[Record]) -> Callable[[Callable[..., Exit]], None]:
    """Register a command. Its parameter `given` gets the flags for the options of these records,
    and a parameter whose type is a dataclass stands for all the flags in that."""

    def register(function: Callable[..., Exit]) -> None:
        own = inspect.signature(function).parameters
        groups: dict[str, Any] = {
            name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
        }
        options = [p for p in flags_of(*records) if p.name != "exclude"]  # which Columns has
        members = {name: inspect.signature(groups[name]).parameters.values() for name in groups}
        flat = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name in own
            for parameter in (options if name == "given" else members.get(name, [own[name]]))
        ]

        def run(**flags: Any) -> None:
            for name, group in groups.items():
                flags[name] = group(**{p.name: flags.pop(p.name) for p in members[name]})
            if records:
                values = {p.name: flags.pop(p.name) for p in options}
                flags["given"] = {name: v for name, v in values.items() if v is not None}
            # Guarded within Typer too, which has its own ideas of a closed pipe.
            raise typer.Exit(guarded(lambda: function(**flags)))

        run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
        app.command(function.__name__.rstrip("_"), help=function.__doc__, cls=_Command)(run)

    return register


@command(SizeOption, SearchOptions)
def demo(*, given: dict[str, Any], output: Output) -> Exit:
    """Prove the best of 64 terms for the built-in diabetes data."""
    from miqp_select.cli import searching

    return searching.demo(given, output)


@command(calls.BestSubset, calls.RuleOption)
def fit(
    file: DataFile,
    *,
    columns: Columns,
    formula: Formula = None,
    given: dict[str, Any],
    cv: Annotated[
        int | None,
        flag(
            "Objective", "Choose the size by cross-validation, up to --k.", metavar="FOLDS", min=2
        ),
    ] = None,
    stability: Annotated[
        int | None,
        flag("Objective", "Repeat the search on this many half-samples.", metavar="N", min=1),
    ] = None,
    save: Save = None,
    output: Output,
    reading: Reading,
) -> Exit:
    """Find the best model: by BIC, or with --k alone by RSS."""
    from miqp_select.cli import searching, task

    return searching.fit(
        task.prepare(file, reading, columns, formula, given, output, save), cv, stability
    )


@command(calls.BestSubsetPath)
def path(
    file: DataFile,
    *,
    columns: Columns,
    formula: Formula = None,
    given: dict[str, Any],
    output: Output,
    reading: Reading,
) -> Exit:
    """Find the best model of each size, with every criterion."""
    from miqp_select.cli import searching, task

    return searching.path(task.prepare(file, reading, columns, formula, given, output))


@command(calls.AverageModels)
def average(
    file: DataFile,
    *,
    columns: Columns,
    formula: Formula = None,
    given: dict[str, Any],
    output: Output,
    reading: Reading,
) -> Exit:
    """Weigh every model by its criterion: each term's importance, and averaged coefficients."""
    from miqp_select.cli import searching, task

    return searching.average(task.prepare(file, reading, columns, formula, given, output))


@command()
def predict(
    model: Annotated[Path, typer.Argument(help="From fit --save.", metavar="MODEL.json")],
    file: DataFile,
    *,
    keep: Annotated[
        Names, typer.Option(help="Columns to copy beside the predictions.", metavar="A,B")
    ] = None,
    level: Annotated[
        float | None,
        typer.Option(
            help="Add intervals of this level, such as 0.9. Implies --own-units.", metavar="X"
        ),
    ] = None,
    ahead: Annotated[
        int | None,
        typer.Option(
            help="Forecast this many periods past the file. Implies --own-units.", metavar="N"
        ),
    ] = None,
    own_units: Annotated[
        bool, typer.Option("--own-units", help="Undo a log or the like on the formula's left side.")
    ] = False,
    as_json: AsJson = False,
    table: TableFile = None,
    reading: Reading,
) -> Exit:
    """Predict each row of a file, in order, as CSV."""
    from miqp_select.cli import predicting

    wanted = {"periods": ahead, "level": level} if own_units or {ahead, level} != {None} else None
    return predicting.predict(model, file, reading, keep, wanted, as_json, table)


@command()
def inspect_(
    file: DataFile, *, columns: Columns, as_json: AsJson = False, reading: Reading
) -> Exit:
    """Show how a file is read: kinds, levels, missing values, dependencies and likely IDs."""
    from miqp_select.cli import inspecting

    return inspecting.inspect(file, reading, columns, as_json)


@command(calls.Compare)
def compare(
    file: DataFile,
    *,
    columns: Columns,
    formula: Formula = None,
    given: dict[str, Any],
    output: Output,
    reading: Reading,
) -> Exit:
    """Set the exact search beside stepwise selection, the lasso and others."""
    from miqp_select.cli import searching, task

    return searching.compare(task.prepare(file, reading, columns, formula, given, output))
