"""Names and figures as text that is safe to show."""

import re
from typing import Any

# Control characters drive a terminal and are illegal in SVG and Excel. The others reorder text.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shown(value: Any) -> str:
    """A cell of a table. A gap is empty, and so is a no."""
    import pandas as pd  # which --help does not wait for

    if pd.isna(value) or value is False:
        return ""
    if value is True:
        return "yes"
    return f"{value:.8g}" if isinstance(value, float) else printable(value)
