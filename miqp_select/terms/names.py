"""Reading the names and positions that options hold."""

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from miqp_select.errors import Advice, InputError, Option, listing, say, suggestion


def is_several(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if is_several(value) else [value]


def as_names(argument: str, value: Any, ordered: Sequence[str]) -> list[str]:
    """One or several names or positions, as names."""
    names = []
    for item in as_list(value):
        if isinstance(item, str):
            names.append(str(item))
        elif (
            isinstance(item, Integral)
            and not isinstance(item, bool)
            and item in range(len(ordered))
        ):
            names.append(ordered[int(item)])
        else:
            template = "{option} has {item!r}: give names, or positions from 0 to {last}."
            raise InputError(
                say(template, option=Option(argument), item=item, last=len(ordered) - 1)
            )
    return names


def as_pairs(argument: str, value: Any, ordered: Sequence[str]) -> list[list[str]]:
    pairs = [as_names(argument, pair, ordered) for pair in as_list(value)]
    if any(len(set(pair)) != 2 or len(pair) != 2 for pair in pairs):
        raise InputError(
            say(
                "{given}: give {pairs}.",
                given=Option(argument, value),
                pairs=Advice("a list of pairs, such as [('a', 'b')]", "two names each time"),
            )
        )
    return pairs


def as_items(argument: str, value: Any, ordered: Sequence[str]) -> list[tuple[str, Any]]:
    """The items of a dict whose keys are names or positions."""
    if value is None:
        return []
    if not isinstance(value, Mapping):
        template = "{given}: give a dict whose keys are names."
        raise InputError(say(template, given=Option(argument, value)))
    return list(zip(as_names(argument, value, ordered), value.values(), strict=True))


def match(name: str, known: Collection[str]) -> str | None:
    """That name, or the one built term that it spells in another way, as b:a does a:b."""
    if name in known:
        return name
    if not re.search(r"[:(`*/^]", name):
        return None
    wanted = _spelling(name)
    found = [candidate for candidate in known if _spelling(candidate) == wanted]
    return found[0] if len(found) == 1 else None


def find(argument: str, name: str, known: Collection[str], what: str = "term") -> str:
    found = match(name, known)
    if found is None or (what == "column" and found != name):
        hint = suggestion(name, known) or f" There are: {listing(dict.fromkeys(known))}."
        raise InputError(
            say(
                "{argument}: {fault}",
                argument=Option(argument),
                fault=f"there is no {what} {name!r}.{hint}",
            )
        )
    return found


def _spelling(name: str) -> list[str]:
    bare = re.sub(r"[\s`]|\b(?:np|numpy)\.", "", name).replace("^", "**")
    return sorted(re.sub(r"^I\((.*)\)$", r"\1", part) for part in bare.split(":"))
