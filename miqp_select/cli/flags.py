"""The flags. An option's flag takes its name, help and default from the option's declaration."""

from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import typer

from miqp_select.options import ConstraintOptions, DataOptions, SearchOptions, TermOptions
from miqp_select.options.declaring import Declaration, Record

Names = list[str] | None  # each is one name, or several with commas between
Form = Literal["as is", "number", "names", "all or names", "by name", "sets", "lists by name"]


class Spelling(NamedTuple):
    """How an option is typed. `task` reads each form."""

    metavar: str | None = None
    kind: Any = list[str]  # what Typer makes of the text
    form: Form = "as is"
    names: tuple[str, ...] = ()  # if not the option's own
    help: str | None = None  # if the option's meaning speaks of Python's values


# Options that are numbers or choices need no entry.
_SPELLINGS = {
    "k": Spelling("N", int, names=("--k", "-k")),
    "max_k": Spelling("N", int, names=("--k", "-k", "--max-k")),
    "criterion": Spelling("NAME", str, "number"),
    "folds": Spelling("N", int, help="The folds of kfold (10)."),
    "outer_folds": Spelling("N", int),
    "methods": Spelling("A,B", form="names"),
    "weights": Spelling("COLUMN", str, help="The column of weights."),
    "offset": Spelling("COLUMN", str, help="A column that is added to the linear predictor."),
    "missing": Spelling(
        "drop|raise|impute",
        str,
        help="Rows with missing values. By default up to half are dropped.",
    ),
    "family": Spelling("NAME", str, help="gaussian, binomial, poisson or quasipoisson."),
    "event": Spelling("LEVEL", str),
    "validation": Spelling(
        "FILE|SHARE|N",
        str,
        "number",
        help="Select by the error on a file, a random share (0.25) or the last rows (24).",
    ),
    "test": Spelling("FILE", Path, help="Rows that only measure the chosen model."),
    "fit_intercept": Spelling(None, bool, names=("--no-intercept",), help="Fit no intercept."),
    "include": Spelling("A,B", form="names"),
    "exclude": Spelling("A,B", form="names", names=("--drop", "--exclude")),
    "exclude_proxies": Spelling("A=0.6", form="by name"),
    "split_factors": Spelling("[all]", form="all or names"),
    "groups": Spelling("[NAME=]A,B", form="lists by name"),
    "needs": Spelling("A=B,C", form="lists by name"),
    "not_both": Spelling("A,B", form="sets"),
    "interactions": Spelling("[A,B]", form="all or names"),
    "powers": Spelling("N|A=N,B=N", form="by name"),
    "logs": Spelling("[A,B]", form="all or names"),
    "ratios": Spelling("A,B", form="sets"),
    "seasons": Spelling("COLUMN=PART", form="by name"),
    "lags": Spelling("N|A=N,B=N", form="by name", help="Add lags up to this one."),
    "time": Spelling("COLUMN", str),
    "panel": Spelling("COLUMN", str),
    "costs": Spelling("A=2,B=5", form="by name", help="What variables or terms cost."),
    "at_most_one": Spelling("A,B", form="sets"),
    "at_least_one": Spelling("A,B", form="sets"),
    "signs": Spelling("+|A=+,B=-", form="by name"),
    "coef_bounds": Spelling("0:1|A=0:1,B=:5", form="by name"),
    "intervals": Spelling(None, bool),
    "solver": Spelling("NAME", str),
    "start": Spelling("A,B", form="names"),
    "time_limit": Spelling("SECONDS", float),
    "n_jobs": Spelling("N", int, names=("--jobs",)),
    "checkpoint": Spelling("FILE", Path),
    "client": Spelling("ADDRESS", str, names=("--scheduler",), help="Run on this Dask cluster."),
    "progress": Spelling(None, bool, names=("--quiet",), help="Show no progress."),
}
# The file stands for the first three, and the others take Python's objects.
PYTHON_ONLY = ("X", "y", "data", "callback", "estimators", "row_groups")
_PANELS: dict[str, type[Record]] = {
    "Data": DataOptions,
    "Terms": TermOptions,
    "Constraints": ConstraintOptions,
    "Search": SearchOptions,
}


def spelling(name: str, declared: Declaration) -> Spelling:
    if (found := _SPELLINGS.get(name)) is None:
        if choices := declared.check.choices:
            found = Spelling("|".join(choices), str)
        elif int in (declared.annotation, *get_args(declared.annotation)):
            found = Spelling("N", int)
        else:
            found = Spelling("X", float)
    return found._replace(names=found.names or ("--" + name.replace("_", "-"),))


def flags_of(*records: type[Record]) -> list[Parameter]:
    """A parameter for Typer for each of their options. One that is not given is None."""
    declared = {name: own for record in records for name, own in record.declared.items()}
    parameters = []
    for name, own in declared.items():
        if name in PYTHON_ONLY:
            continue
        spelt = spelling(name, own)
        text = spelt.help or own.meaning
        text += " Repeat for more." * (spelt.form in ("sets", "lists by name"))
        if own.default is not None and not isinstance(own.default, bool):
            text += f" The default is {own.default}."
        panel = next((title for title in _PANELS if name in _PANELS[title].declared), "Objective")
        kind = Annotated[spelt.kind | None, flag(panel, text, *spelt.names, metavar=spelt.metavar)]  # type: ignore[name-defined]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    return parameters


def flag(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **settings)


AsJson = Annotated[bool, flag("Output", "Print JSON in place of text.", "--json")]
Save = Annotated[Path | None, flag("Output", "Save the model, for predict.", metavar="MODEL.json")]
TableFile = Annotated[
    Path | None, flag("Output", "Write the table as .csv, .tsv, .xlsx or .parquet.", metavar="FILE")
]
DataFile = Annotated[
    Path, typer.Argument(help="A CSV, TSV, Excel, Parquet or Stata file.", metavar="FILE")
]
Formula = Annotated[
    str | None, flag("Data", "In place of --target: 'log(y) ~ . + a:b'.", metavar="TEXT")
]
[_DROP] = (parameter for parameter in flags_of(TermOptions) if parameter.name == "exclude")


@dataclass(frozen=True)
class Columns:
    target: Annotated[str | None, flag("Data", "The column to explain.", metavar="COLUMN")] = None
    drop: Annotated[Names, get_args(_DROP.annotation)[1]] = None
    factors: Annotated[Names, flag("Data", "Columns whose values are levels.", metavar="A,B")] = (
        None
    )


@dataclass(frozen=True)
class Output:
    as_json: AsJson = False
    report: Annotated[
        Path | None, flag("Output", "Write a page with tables and plots.", metavar="PAGE.html")
    ] = None
    table: TableFile = None
