"""From flags and files to the arguments of the Python functions."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from miqp_select.cli.flags import Columns, Names, Output, spelling
from miqp_select.cli.overrides import Reading
from miqp_select.cli.reading import Sheet, read
from miqp_select.cli.writing import check_outputs
from miqp_select.errors import InputError, Option, listing, say
from miqp_select.options import calls
from miqp_select.terms.expressions import Call, sources
from miqp_select.terms.kinds import Kind, describe
from miqp_select.terms.names import find

_CONNECT_SECONDS = 10
_DECLARED = (
    calls.AverageModels.declared
    | calls.Compare.declared
    | calls.BestSubsetCv.declared
    | calls.BestSubset.declared
)
_COLUMN_OPTIONS = ("weights", "offset", "time", "panel")
_NEED_NUMBERS = ("weights", "offset", "time", "powers", "logs", "ratios", "seasons", "lags")


@dataclass(frozen=True)
class Task:
    frame: pd.DataFrame
    arguments: tuple[Any, Any]  # the frame and its target, or a formula and the frame
    options: dict[str, Any]
    output: Output
    save: Path | None = None
    reading: dict[str, Any] | None = None  # how the file was read, for predict to do likewise

    @contextlib.contextmanager
    def running(self) -> Iterator[dict[str, Any]]:
        """All the options, with a client if there is a cluster."""
        options = {"progress": True} | self.options
        if "client" not in options:
            yield options
        else:
            with _connected(self.options["client"]) as client:
                yield options | {"client": client}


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
    file: Path,
    reading: Reading,
    columns: Columns,
    named: Collection[str] = (),
    coded: Collection[str] = (),
) -> Sheet:
    """`named` columns help to find the header, and `coded` ones are read as text."""
    wanted = [*named, *possible_names(columns.drop), *filter(None, [columns.target])]
    sheet = read(
        file, reading, dict.fromkeys([*possible_names(columns.factors), *coded], ()), wanted
    )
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
    formula: str | None,
    given: dict[str, Any],
    output: Output,
    save: Path | None = None,
) -> Task:
    held_out = {"test": given["test"]} if "test" in given else {}
    if isinstance(_number(given.get("validation")), str):
        held_out["validation"] = Path(given["validation"])
    outputs = {"save": save, "report": output.report, "table": output.table}
    check_outputs([file, *held_out.values()], **outputs, checkpoint=given.get("checkpoint"))
    named = _named_columns(formula, given)
    coded = _coded_columns(formula, given)
    sheet = read_training(file, reading, columns, named, coded)
    # A blank line between blocks of rows has no time, so it cannot be put in order.
    frame = sheet.frame.dropna(how="all") if "time" in given else sheet.frame
    if (columns.target is None) == (formula is None):
        raise InputError(f"Give either --target or --formula. The columns are {listing(frame)}.")
    dropped = names(columns.drop, frame.columns)
    if columns.target in dropped:
        raise InputError(f"{columns.target!r} is both the --target and in --drop. Choose one.")
    used, response = [name for name in frame if name not in dropped], {columns.target}
    if formula is not None:
        response, plain, _ = _formula_columns(formula, list(frame))
        used = [name for name in used if name in plain or name in map(given.get, _COLUMN_OPTIONS)]
    sheet.check(used)

    options = read_options(given, frame.columns) | ({"exclude": dropped} if dropped else {})
    if "event" in given and response <= {*frame.select_dtypes(["number", "bool"])}:
        options["event"] = {"true": 1, "false": 0}.get(
            given["event"].lower(), _number(given["event"])
        )
    for role, path in held_out.items():
        if path.exists() and path.samefile(file):
            raise InputError(f"--{role} {path} is the training file. Give rows that it lacks.")
        levels = _levels(frame.drop(columns=dropped, errors="ignore"), coded)
        other = read(path, reading, levels, list(frame), sheet.remembered)
        other.check(used)
        options[role] = other.frame
    arguments = (frame, columns.target) if formula is None else (formula, frame)
    return Task(frame, arguments, options, output, save, sheet.remembered)


def read_options(given: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """The options' values, from the flags' text. A name in `columns` is never split."""
    return {name: _value(name, typed, columns) for name, typed in given.items()}


def _value(option: str, typed: Any, columns: Collection[str]) -> Any:
    spelt = spelling(option, _DECLARED[option])
    match spelt.form:
        case "number":
            return _number(typed)
        case "names":
            return names(typed, columns)
        case "all or names":
            listed = names(typed, columns)
            return listed[-1] if listed and option == "split_factors" else listed or True
        case "sets":
            return [names([members], columns) for members in typed]
        case "by name":
            return _by_name(option, typed)
        case "lists by name":
            return _lists_by_name(option, typed, columns)
    return not typed if option in ("fit_intercept", "progress") else typed  # flags that say no


def _by_name(option: str, typed: list[str]) -> Any:
    """From A=1,B=2, or from one value for all the columns."""
    read_one = _interval if option == "coef_bounds" else _number
    parts = (item.rpartition("=") for item in names(typed))
    values = {name.strip(): read_one(value.strip()) for name, _, value in parts}
    if "" not in values:
        return values or None
    if len(values) == 1 and (
        option in ("lags", "powers", "coef_bounds") or values[""] in ("+", "-")
    ):
        return values[""]
    raise InputError(
        say("{flag} takes NAME=VALUE, with commas between several.", flag=Option(option))
    )


def _interval(text: str) -> tuple[Any, ...]:
    ends = tuple(_number(end.strip() or None) for end in text.split(":"))
    if len(ends) != 2 or any(isinstance(end, str) for end in ends):
        raise InputError(f"--coef-bounds has {text!r}: give LOWER:UPPER, as in 0:1, 0: or :5.")
    return ends


def _lists_by_name(option: str, typed: list[str], columns: Collection[str]) -> Any:
    """From A=B,C,D=E: each NAME= starts a list. Groups may also go without names."""
    lists: list[tuple[str, list[str]]] = []
    for text in typed:
        for i, item in enumerate(names([text], columns)):
            name, _, member = ("", "", item) if item in columns else item.rpartition("=")
            if name or i == 0:
                lists.append((name.strip(), []))
            lists[-1][1].append(member.strip())
    if option == "groups" and not any(name for name, _ in lists):
        return [members for _, members in lists]
    merged: dict[str, list[str]] = {}
    for name, members in lists:
        if not name:
            raise InputError(say("{flag} takes NAME=A,B.", flag=Option(option)))
        merged.setdefault(name, []).extend(members)
    return merged


def _number(text: str | None) -> Any:
    for kind in (int, float):
        with contextlib.suppress(TypeError, ValueError):
            return kind(text)  # type: ignore[arg-type]
    return text


def _named_columns(formula: str | None, given: dict[str, Any]) -> list[str]:
    """Whatever in these flags may be a column's name."""
    words = re.findall(r"`([^`]*)`|([\w.]+)(?![\w.]|\s*\()", formula or "")
    found = [quoted or bare for quoted, bare in words]
    found += [given[option] for option in _COLUMN_OPTIONS if option in given]
    for option, typed in given.items():
        match spelling(option, _DECLARED[option]).form:
            case "names" | "all or names" | "sets" if option not in ("methods", "split_factors"):
                found += possible_names(typed)
            case "by name":
                found += [item.rpartition("=")[0].strip() for item in names(typed)]
            case "lists by name":
                found += [part.strip() for item in names(typed) for part in item.split("=")]
    return list(filter(None, found))


class _FormulaColumns(NamedTuple):
    response: set[Any]
    plain: set[str]  # whose kind is left to the file to decide
    coded: set[str]  # that are used as C(name)


def _formula_columns(
    formula: str, columns: list[str], not_in_dot: Collection[str] = ()
) -> _FormulaColumns:
    from miqp_select.terms.formulas import parse  # formulaic is slow to import

    found = parse(formula, columns, not_in_dot)
    response = sources(found.response.expression)
    plain, coded = response.union(*map(sources, found.offsets)), set()
    for variable in (variable for product in found.products for variable in product):
        match variable.expression:
            case Call("C", (str(name),)):
                coded.add(name)
            case expression:
                plain |= sources(expression)
    return _FormulaColumns(response, plain, coded)


def _coded_columns(formula: str | None, given: dict[str, Any]) -> set[str]:
    """Those in C() that are not also needed as numbers. Read as text, 01 and 1 stay apart."""
    if formula is None:
        return set()
    named = _named_columns(formula, {})
    try:  # the header is not known yet, so two made-up columns are what a dot stands for
        found = _formula_columns(formula, [*named, "_1", "_2"], named)
    except InputError:  # it comes again once the real columns can be named
        return set()
    numeric = {option: given[option] for option in _NEED_NUMBERS if option in given}
    return found.coded - found.plain - {*_named_columns(None, numeric)}


def _levels(frame: pd.DataFrame, coded: Collection[str]) -> dict[str, Collection[str]]:
    return {
        str(name): {str(level) for level in column.dropna().unique()}
        for name, column in frame.select_dtypes(exclude="number").items()
        if name in coded or describe(str(name), column).kind in (Kind.FACTOR, Kind.ID, Kind.STRAY)
    }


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
