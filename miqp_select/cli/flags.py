"""The flags that commands share, in groups. A field named as an option is that option."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer


def _panel(title: str) -> Any:
    def flag(description: str, *names: str, **settings: Any) -> Any:
        return typer.Option(
            *names, help=description, rich_help_panel=title, show_default=False, **settings
        )

    return flag


_terms, _search, _output = map(_panel, ("Terms", "Search", "Output"))
objective = _panel("Objective")

Names = list[str] | None  # each is one name, or several with commas between
Size = Annotated[int | None, objective("At most this many terms.", "--k", "-k", metavar="N")]
AsJson = Annotated[bool, _output("Print JSON in place of text.", "--json")]
Save = Annotated[Path | None, _output("Save the model, for predict.", metavar="MODEL.json")]
TableFile = Annotated[
    Path | None, _output("Write the table as .csv, .tsv, .xlsx or .parquet.", metavar="FILE")
]
DataFile = Annotated[
    Path, typer.Argument(help="A CSV, TSV, Excel, Parquet or Stata file.", metavar="FILE")
]


@dataclass(frozen=True)
class Columns:
    target: Annotated[str | None, _terms("The column to explain.", metavar="COLUMN")] = None
    drop: Annotated[
        Names, _terms("Columns or terms to leave out.", "--drop", "--exclude", metavar="A,B")
    ] = None
    factors: Annotated[Names, _terms("Columns whose values are levels.", metavar="A,B")] = None


@dataclass(frozen=True)
class Terms:
    formula: Annotated[
        str | None, _terms("In place of --target: 'log(y) ~ . + a:b'.", metavar="TEXT")
    ] = None
    include: Annotated[Names, _terms("Terms that every model has.", metavar="A,B")] = None
    exclude_proxies: Annotated[
        Names, _terms("Drop A, and terms more associated with it than this.", metavar="A=0.6")
    ] = None
    weights: Annotated[str | None, _terms("The column of weights.", metavar="COLUMN")] = None
    missing: Annotated[
        str | None,
        _terms("Rows with gaps. By default up to half are dropped.", metavar="drop|raise"),
    ] = None
    no_intercept: Annotated[bool, _terms("Fit no intercept.", "--no-intercept")] = False
    split_factors: Annotated[bool, _terms("Make each dummy a term.", "--split-factors")] = False
    interactions: Annotated[bool, _terms("Add products of pairs.", "--interactions")] = False
    powers: Annotated[Names, _terms("Add powers up to this degree.", metavar="N|A=N,B=N")] = None
    logs: Annotated[bool, _terms("Add logarithms of positive columns.", "--logs")] = False
    lags: Annotated[Names, _terms("Add lags up to this one.", metavar="N|A=N,B=N")] = None
    seasons: Annotated[
        Names, _terms("Add a date's month, quarter, weekday or hour.", metavar="COLUMN=PART")
    ] = None
    time: Annotated[str | None, _terms("The column that orders rows.", metavar="COLUMN")] = None
    panel: Annotated[str | None, _terms("The column that names series.", metavar="COLUMN")] = None
    hierarchy: Annotated[
        str | None,
        _terms("Whether a product needs all its parts (the default).", metavar="strong|weak|none"),
    ] = None
    at_most_one: Annotated[
        Names, _terms("Terms of which one at most enters. Repeat for more sets.", metavar="A,B")
    ] = None
    signs: Annotated[Names, _terms("Signs of coefficients.", metavar="A=+,B=-")] = None
    costs: Annotated[Names, _terms("What terms cost.", metavar="A=2,B=5")] = None
    budget: Annotated[float | None, _terms("The most that a model costs.", metavar="X")] = None


@dataclass(frozen=True)
class Objective:
    criterion: Annotated[
        str | None,
        objective(
            "aic, aicc, bic, ebic, hq, cp, adjr2, press, kfold, or the penalty for each parameter.",
            metavar="NAME",
        ),
    ] = None
    folds: Annotated[int | None, objective("The folds of kfold (10).", metavar="N")] = None
    gamma: Annotated[float | None, objective("The γ of ebic (1).", metavar="X")] = None
    variance: Annotated[float | None, objective("The error variance for cp.", metavar="X")] = None
    validation: Annotated[
        str | None,
        objective(
            "Select by the error on a file, a random share (0.25) or the last rows (24).",
            metavar="FILE|SHARE|N",
        ),
    ] = None
    test: Annotated[
        Path | None, objective("Rows that only measure the chosen model.", metavar="FILE")
    ] = None
    ridge: Annotated[float | None, objective("A ridge penalty.", metavar="X")] = None
    n_best: Annotated[int | None, objective("Keep this many of the best.", metavar="N")] = None


@dataclass(frozen=True)
class Search:
    solver: Annotated[str | None, _search("native, highs or enumerate.", metavar="NAME")] = None
    time_limit: Annotated[
        float | None, _search("Stop then, with the best found.", metavar="SECONDS")
    ] = None
    gap: Annotated[float | None, _search("Stop at this relative gap.", metavar="X")] = None
    n_jobs: Annotated[int | None, _search("Threads (all cores).", "--jobs", metavar="N")] = None
    checkpoint: Annotated[
        Path | None, _search("Keep the search's state here, and resume from it.", metavar="FILE")
    ] = None
    scheduler: Annotated[str | None, _search("Run on this Dask cluster.", metavar="ADDRESS")] = None
    quiet: Annotated[bool, _search("Show no progress.", "--quiet")] = False


@dataclass(frozen=True)
class Output:
    as_json: AsJson = False
    report: Annotated[
        Path | None, _output("Write a page with tables and plots.", metavar="PAGE.html")
    ] = None
    table: TableFile = None
