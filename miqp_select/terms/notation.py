"""How people write numbers and missing values."""

import re
from typing import Any

# Missing values among numbers. Among levels, NA and the like are levels.
MISSING = frozenset(
    spelt
    for mark in "NA N/A #N/A <NA> NaN NULL #DIV/0! #VALUE! #NUM! #REF! #NAME?".split()  # noqa: SIM905
    for spelt in (mark, mark.lower(), mark.title())
) | {""}
# Full-width forms, typographic minus signs and Swiss apostrophes
NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−–’", "--'")

_MONEY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|CHF"
_NUMBER = {
    decimal: re.compile(
        rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{_MONEY}) ?)?(?P<late>-)?"
        rf"(?=[{decimal}]?\d)(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+)"
        rf"(?:[{decimal}](?P<part>\d*))?(?:[eE](?P<power>[-+]?\d{{1,4}}))?"
        rf"(?: ?(?P<after>%|{_MONEY}))?(?P<minus>(?(open)\)|-?))"
    )
    for decimal, thousands in (".,", ",.")
}


def number(text: str, decimal: str = ".") -> tuple[float, str] | None:
    """The value and its unit, which is a currency, a percent sign or nothing."""
    if re.fullmatch(r"[-+]?inf(inity)?", text, re.IGNORECASE):
        return float(text), ""
    if not (found := _NUMBER[decimal].fullmatch(text.translate(NARROW))):
        return None
    _, sign, before, late, whole, part, power, after, minus = found.groups("")
    if len(signs := sign + late + minus) > 1 or (before and after):
        return None
    digits = "".join(filter(str.isdigit, whole))
    value = float(f"{digits}.{part}e{int(power or 0) - 2 * (after == '%')}")
    return -value if signs.strip("+") else value, before or after


def is_plain(text: str, decimal: str | None) -> bool:
    """Whether it is a number as programs write one. With no decimal mark, only integers are."""
    point = f"[{decimal}]?" if decimal else ""
    return bool(re.fullmatch(rf" *[-+]?(?=.?\d)\d*{point}\d*([eE][-+]?\d+)? *", text))


def is_number(cell: Any) -> bool:
    """With either decimal mark."""
    return any(number(str(cell).strip(), decimal) for decimal in ".,")
