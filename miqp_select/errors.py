"""What the package raises and warns, in words that each front end can make its own.

Python says `time_limit=5` where the command says `--time-limit 5`. So a message that mentions an
option, a function or a row is built by `say`, and keeps those as fields:

    raise InputError(say("{k=} is below the size of {names}. Raise {--k}.", k=k, names=names))
    notes.append(say("To keep those rows, pass {missing=}.", missing="impute"))
    warn(say("Not proven. Raise {--time_limit}, or see {best_subset_cv()}."))

    In the template             Python              The command
    {name}, {name!r}, {n:,}     as in str.format    the same: users' text is never reworded
    {k=}, with a field k        k=3                 --k 3
    {k=}, with no such field    k=                  --k
    {--time_limit}              time_limit          --time-limit
    {best_subset_cv()}          best_subset_cv      fit --cv

The template is a literal, never an f-string: users' text goes in as a field. A field may also be
another message, or one of these:

    Option(name)                    include                     --include
    Option(name, value)             lags={'x': 2}               --lags x=2
    Option(name, value, key="x")    costs['x']=-1               --costs: x is -1
    Function(name)                  best_subset_cv              fit --cv
    Row(position, index)            row 3 (index 5)             row 5
    Advice(python, command)         the first text              the second; either may be a message

A message is a `str` in Python's wording, so it is stored, compared and pickled as one. Joining it
with + or an f-string gives a plain `str`, which the command shows as it stands: join with `say`.
Text that mentions no option, function or row needs no `say`.
"""

import difflib
import inspect
import reprlib
import string
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias


class Elided(str):
    """Stands for a value that a message should not hold on to, such as an array."""

    def __repr__(self) -> str:
        return str(self)


@dataclass
class Option:
    """An option's name, with its value or with `...` for none. `key` picks one entry of a dict."""

    name: str
    value: Any = ...
    key: Any = None
    equals: bool = False  # whether Python writes "name=" where there is no value

    def __post_init__(self) -> None:
        if getattr(self.value, "shape", None) == ():
            self.value = self.value.item()
        if self.value is not ... and not is_plain(self.value):
            self.value = Elided(f"<{type(self.value).__name__}>")
        elif isinstance(self.value, list | tuple | dict) and len(self.value) > 8:
            self.value = Elided(reprlib.repr(self.value))

    def __str__(self) -> str:
        name = self.name if self.key is None else f"{self.name}[{self.key!r}]"
        return name + "=" * self.equals if self.value is ... else f"{name}={self.value!r}"


class Function(NamedTuple):
    """A public function."""

    name: str

    def __str__(self) -> str:
        return self.name


class Row(NamedTuple):
    """A row's position in the user's data, and its label in the frame's index if that differs."""

    position: int
    label: Any = None

    def __str__(self) -> str:
        return f"row {self.position}" + f" (index {self.label!r})" * (self.label is not None)


class Advice(NamedTuple):
    """Words that differ altogether between Python and the command."""

    python: str
    command: str = ""

    def __str__(self) -> str:
        return str(self.python)


# Follows "Exclude it", where only the command needs to say how.
WITH_DROP = Advice("", " with --drop")

Part: TypeAlias = str | Option | Function | Row | Advice


class Message(str):
    """Python's wording of `parts`."""

    parts: tuple[Part, ...]


def parts_of(text: str) -> tuple[Part, ...]:
    return text.parts if isinstance(text, Message) else (text,)


def say(template: str, /, **fields: Any) -> Message:
    """A message that keeps its options, functions and rows. The module's docstring has the form."""
    formatter = string.Formatter()
    parts: list[Part] = []
    for literal, name, spec, conversion in formatter.parse(template):
        parts.append(literal)
        if name is None:
            continue
        if name.startswith("--"):
            parts.append(Option(name[2:]))
        elif name.endswith("="):
            parts.append(Option(name[:-1], fields.get(name[:-1], ...), equals=True))
        elif name.endswith("()"):
            parts.append(Function(name[:-2]))
        elif isinstance(value := fields[name], Message):
            parts += value.parts
        elif isinstance(value, Option | Function | Row | Advice):
            parts.append(value)
        else:
            parts.append(format(formatter.convert_field(value, conversion), spec or ""))
    message = Message("".join(map(str, parts)))
    message.parts = tuple(parts)
    return message


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the remedy."""

    @property
    def message(self) -> str:
        """The text with its fields, which `str(error)` drops."""
        return self.args[0] if self.args else ""

    @property
    def options(self) -> tuple[Option, ...]:
        """The options that the message mentions, each with its `name` and `value`."""
        return self._mentions(Option)

    @property
    def functions(self) -> tuple[Function, ...]:
        return self._mentions(Function)

    @property
    def rows(self) -> tuple[Row, ...]:
        return self._mentions(Row)

    def _mentions(self, kind: type) -> tuple[Any, ...]:
        return tuple(part for part in parts_of(self.message) if isinstance(part, kind))


class NotProvenWarning(UserWarning):
    """A search ended without a proof. Its result has the best subset found and a valid bound."""


def warn(message: str, category: type[Warning] = NotProvenWarning) -> None:
    """Warn at the line that called into the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("miqp_select."):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message), stacklevel=level)


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_case = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(str(name).lower(), by_case, n=1)
    return f" Did you mean {by_case[near[0]]!r}?" if near else ""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def is_plain(value: Any) -> bool:
    """Whether it is made of text and numbers alone, in lists, tuples and dicts."""
    if isinstance(value, dict):
        return is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, str | Real)
