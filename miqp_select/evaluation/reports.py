"""What the results of cross-validation, comparison and inference have in common."""

from typing import Any

import numpy as np

from miqp_select.result import Shown


class Report(Shown):
    """A base for frozen dataclasses. Their arrays are read-only too, even once unpickled."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()
