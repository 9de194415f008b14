"""What subsets are judged by. Each loss has a folder, and an entry here.

A folder's `LOSS` is a subclass of `base.Loss`, and its kernels provide the operations of
`search.seam`. This file imports none of them, so that reading a result needs no compiler.
"""

from collections.abc import Callable
from typing import NamedTuple

from miqp_select.options import Settings


class Entry(NamedTuple):
    label: str
    folder: str
    applies: Callable[[Settings], bool]
    held_out: bool = False  # it chooses the size by itself, and understates test error


# By the name that results give as their `criterion`. The first that applies is used.
LOSSES = {
    "deviance": Entry("deviance", "glm", lambda s: s.family != "gaussian"),
    "validation": Entry("validation MSE", "holdout", lambda s: s.on_validation, True),
    "press": Entry("leave-one-out MSE", "folds", lambda s: s.minimised() == "press", True),
    "kfold": Entry("K-fold MSE", "folds", lambda s: s.minimised() == "kfold", True),
    "rss": Entry("RSS", "least_squares", lambda s: True),
}


def loss_name(settings: Settings) -> str:
    return next(name for name, entry in LOSSES.items() if entry.applies(settings))


def is_held_out(objective: str | float) -> bool:
    return objective in LOSSES and LOSSES[str(objective)].held_out
