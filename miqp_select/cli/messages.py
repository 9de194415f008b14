"""The fields of a message, in the command's words. Its text is never touched."""

import shlex
from typing import Any

from miqp_select.cli.flags import PYTHON_ONLY, spelling
from miqp_select.errors import Advice, Elided, Function, Option, Part, Row, parts_of
from miqp_select.options import calls

_FLAGS = {
    name: spelling(name, own).names[0]
    for record in (calls.BestSubset, calls.MaxSizeOption, calls.RuleOption, calls.Compare)
    for name, own in record.declared.items()
    if name not in PYTHON_ONLY
} | {"y": "--target", "subsamples": "--stability", "periods": "--ahead", "level": "--level"}
_COMMANDS = {
    "average_models": "average",
    "best_subset": "a plain fit",
    "best_subset_cv": "fit --cv",
    "best_subset_path": "path",
    "selection_stability": "fit --stability",
    "save": "fit --save",
}


def in_flags(message: str) -> str:
    return "".join(map(_worded, parts_of(message)))


def _worded(part: Part) -> str:
    match part:
        case Option("folds", int(count)):  # three flags give a number of folds
            return f"{count} folds"
        case Option(name, value, None) if name in _FLAGS:
            return _with_value(_FLAGS[name], value)
        case Option(name, value, key) if name in _FLAGS:
            return f"{_FLAGS[name]}: {key}" + f" is {value!r}" * (value is not ...)
        case Function(name):
            return _COMMANDS.get(name, name)
        case Row(_, label) if label is not None:  # the reader's index is the row's number
            return f"row {label}"
        case Advice(_, command):
            return in_flags(command)
    return str(part)


def _with_value(flag: str, value: Any) -> str:
    if value is ... or value is None or isinstance(value, bool | Elided):
        return flag
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        return " ".join(_with_value(flag, members) for members in value)
    return f"{flag} {shlex.quote(_typed(value, ':' if flag == '--coef-bounds' else ','))}"


def _typed(value: Any, between: str) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={_typed(entry, between)}" for name, entry in value.items())
    if isinstance(value, list | tuple):
        return between.join(_typed(item, between) for item in value)
    return "" if value is None else str(value).removesuffix(".0" * isinstance(value, float))
