"""From flags and files to the arguments of the Python functions."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from miqp_select.cli.flags import Columns, Names, Objective, Output, Search, Terms
from miqp_select.cli.overrides import Reading
from miqp_select.cli.reading import Sheet, read
from miqp_select.cli.writing import check_outputs
from miqp_select.errors import InputError, listing
from miqp_select.terms.expressions import Call, sources
from miqp_select.terms.kinds import Kind, describe
from miqp_select.terms.names import find

_CONNECT_SECONDS = 10
_BY_NAME = ("lags", "powers", "seasons", "signs", "costs", "exclude_proxies")


@dataclass(frozen=True)
class Task:
    frame: pd.DataFrame
    arguments: tuple[Any, Any]  # the frame and its target, or a formula and the frame
    options: dict[str, Any]
    search: Search
    output: Output
    save: Path | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[dict[str, Any]]:
        """All the options, with a client if there is a cluster."""
        options = self.options | given(asdict(self.search))
        options["progress"] = not options.pop("quiet")
        if (address := options.pop("scheduler", None)) is None:
            yield options
        else:
            with _connected(address) as client:
                yield options | {"client": client}


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that were left out, so that defaults are stated in one place."""
    return {name: value for name, value in options.items() if value is not None}


def names(values: Names, whole: Collection[str] = ()) -> list[str]:
    """Split at commas, but not within `whole` names nor in brackets, as lag(x, 2) has them."""
    return [
        name.strip()
        for value in values or ()
        for name in ([value] if value in whole else re.split(r",(?![^()]*\))", value))
        if name.strip()
    ]


def possible_names(values: Names) -> list[str]:
    """Before the header is known, a value with commas may be one name or several."""
    return [*(values or ()), *names(values)]


def read_training(
    file: Path, reading: Reading, columns: Columns, named: Collection[str] = ()
) -> Sheet:
    wanted = [*named, *possible_names(columns.drop), *filter(None, [columns.target])]
    sheet = read(file, reading, dict.fromkeys(possible_names(columns.factors), ()), wanted)
    for name in names(columns.factors, sheet.frame.columns):
        find("--factors", name, list(sheet.frame), "column")
        sheet.frame[name] = sheet.frame[name].astype("category")
    if columns.target is not None:
        find("--target", columns.target, list(sheet.frame), "column")
    return sheet


def prepare(
    file: Path,
    reading: Reading,
    columns: Columns,
    terms: Terms,
    goal: Objective,
    search: Search,
    output: Output,
    save: Path | None = None,
) -> Task:
    validation = _number(goal.validation)
    held_out = given({"validation": Path(validation) if isinstance(validation, str) else None})
    held_out |= given({"test": goal.test})
    outputs = {"save": save, "report": output.report, "table": output.table}
    check_outputs([file, *held_out.values()], **outputs, checkpoint=search.checkpoint)
    sheet = read_training(file, reading, columns, _named_columns(terms))
    frame = sheet.frame
    if (columns.target is None) == (terms.formula is None):
        raise InputError(f"Give either --target or --formula. The columns are {listing(frame)}.")
    dropped = names(columns.drop, frame.columns)
    used = [name for name in _read_columns(frame, terms) if name not in dropped]
    if columns.target in dropped:
        raise InputError(f"{columns.target!r} is both the --target and in --drop. Choose one.")
    sheet.check(used)

    options = _term_options(terms, frame.columns) | asdict(goal)
    options |= {"exclude": dropped or None, "criterion": _number(goal.criterion)}
    options["validation"] = validation
    for role, path in held_out.items():
        if path.exists() and path.samefile(file):
            raise InputError(f"--{role} {path} is the training file. Give rows that it lacks.")
        other = read(path, reading, _levels(frame), list(frame))
        other.check(used)
        options[role] = other.frame
    arguments = (frame, columns.target) if terms.formula is None else (terms.formula, frame)
    return Task(frame, arguments, given(options), search, output, save)


def _number(text: str | None) -> Any:
    for kind in (int, float):
        with contextlib.suppress(TypeError, ValueError):
            return kind(text)  # type: ignore[arg-type]
    return text


def _named_columns(terms: Terms) -> list[str]:
    """Whatever in these flags may be a column's name."""
    words = re.findall(r"`([^`]*)`|([\w.]+)(?![\w.]|\s*\()", terms.formula or "")
    return [
        *(quoted or bare for quoted, bare in words),
        *filter(None, (terms.weights, terms.time, terms.panel)),
        *possible_names([*(terms.include or ()), *(terms.at_most_one or ())]),
        *(name for option in _BY_NAME for name in _pairs(getattr(terms, option))),
    ]


def _read_columns(frame: pd.DataFrame, terms: Terms) -> list[str]:
    """The columns whose kind is left to the file to decide, as it is not in C(x)."""
    if terms.formula is None:
        return list(frame)
    from miqp_select.terms.formulas import parse  # formulaic is slow to import

    response, products, _ = parse(terms.formula, list(frame), ())
    used = {terms.weights, terms.time}
    for variable in (response, *(variable for product in products for variable in product)):
        match variable.expression:
            case Call("C", (str(),)):
                pass
            case expression:
                used |= sources(expression)
    return [name for name in frame if name in used]


def _levels(frame: pd.DataFrame) -> dict[str, Collection[str]]:
    return {
        str(name): {str(level) for level in column.dropna().unique()}
        for name, column in frame.select_dtypes(exclude="number").items()
        if describe(str(name), column).kind in (Kind.FACTOR, Kind.ID, Kind.STRAY)
    }


def _term_options(terms: Terms, columns: Collection[str]) -> dict[str, Any]:
    options = {name: value for name, value in asdict(terms).items() if value is not False}
    del options["formula"]
    if options.pop("no_intercept", False):
        options["fit_intercept"] = False
    options["include"] = names(terms.include, columns) or None
    options["at_most_one"] = [names([some]) for some in terms.at_most_one or ()] or None
    for option in _BY_NAME:
        pairs = _pairs(options[option])
        if option in ("lags", "powers") and list(pairs) == [""]:
            options[option] = pairs[""]
        elif "" in pairs:
            raise InputError(f"{option}= takes NAME=VALUE, with commas between several.")
        else:
            options[option] = pairs or None
    return options


def _pairs(values: Names) -> dict[str, Any]:
    """From A=1,B=2. A bare value has an empty name."""
    parts = (item.rpartition("=") for item in names(values))
    return {name.strip(): _number(value.strip()) for name, _, value in parts}


def _connected(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'miqp-select[dask]'.") from None
    try:
        resolve_address(address)  # a Client that fails on this prints a traceback as it dies
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers ({error}). Check the address, as "
            "in tcp://host:8786."
        ) from None
