"""What the package raises and warns."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the remedy."""


class NotProvenWarning(UserWarning):
    """A search ended without a proof. Its result has the best subset found and a valid bound."""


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
