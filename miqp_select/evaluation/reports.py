"""What the results of cross-validation, comparison and inference have in common."""

from typing import TYPE_CHECKING, Any

import numpy as np

from miqp_select.result import Shown, wrapped

if TYPE_CHECKING:
    import pandas as pd


class Report(Shown):
    """A base for frozen dataclasses. Their arrays are read-only too, even once unpickled."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()


def page(*parts: "str | pd.DataFrame", notes: tuple[str, ...] = ()) -> str:
    """Lines and tables, followed by the notes."""
    texts = [
        part
        if isinstance(part, str)
        else part.reset_index().to_string(index=False, float_format="{:.6g}".format, na_rep="")
        for part in parts
    ]
    return "\n".join(texts + wrapped(notes))
