"""What the Python side asks of a loss. The defaults suit one whose fits are least squares."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.basis import Basis
from miqp_select.design import Design
from miqp_select.errors import InputError, say
from miqp_select.options import Settings
from miqp_select.search.box import UNSEEN
from miqp_select.search.space import Space


class Fits(NamedTuple):
    """Fitted subsets in the user's units, one a row."""

    coef: Floats  # over schema.columns
    intercept: Floats
    rss: Floats  # the training loss, with no ridge
    test_mse: Floats | None
    further: tuple[dict[str, Any], ...] = ()  # for each, other fields of its Result, and notes


class Loss(ABC):
    """A loss is in the units of the scaled data, and `unit` turns it into the user's.

    It is sent to workers and kept by paths, so it holds on to no Design.
    """

    space: Space  # what the search projects and branches on
    memory = 0, 0  # the rows and the row length of Node.memory
    keeps_memory = False  # a subtree takes it from one task to the next; at the root it is zeros
    bench_rows = 0  # if it fits on more rows than the space has
    included = UNSEEN  # see search.box
    plain_fits_only = False  # bounds on coefficients rule subsets out, and change no fit
    sums_in_box = False  # a total of the coefficients needs a Box, even one with no bounds
    may_saturate = False  # a criterion can judge a model that fits every row exactly
    lucky_above = np.inf  # columns: more may fit every row exactly by chance, however many rows
    prices_moves = False  # `local_rows` gives the loss itself, not just a guide to it
    notes: tuple[str, ...] = ()  # for every result
    shortlist = 8  # of the moves that `local_rows` puts first, how many to fit for each size
    least_budget = 0.0  # of work, in which a task can bound its first node well
    quick_below = 0  # up to this many terms, a search takes less time than a warm start

    def __init__(
        self, name: str, basis: Basis, design: Design, settings: Settings, holds: bool
    ) -> None:
        """`holds` says whether a fit may hold a coefficient at a bound."""
        self.name, self.basis, self.criteria = name, basis, basis.criteria
        self.unit = float(basis.reduction.scale[0] ** 2)
        self.floor = float(basis.tolerance[0])  # a lower loss is rounding noise
        self.least = 0.0  # no subset's loss is lower
        self.rows = len(design.rows)  # that the loss is measured on
        self._n_columns = len(design.schema.columns)
        self._test = None if design.test is None else basis.reduction.mean_factor(design.test, 1.0)

    @staticmethod
    def scaled_bounds(basis: Basis, bounds: Floats) -> Floats:
        """From the user's units to those of Scores.fits, with the response's column first."""
        scale = basis.reduction.scale
        return np.ascontiguousarray(
            np.column_stack([[-np.inf, np.inf], bounds * scale[1:] / scale[0]])
        )

    @abstractmethod
    def kernel(self, searching: bool) -> Any:
        """The named tuple for `search.seam`, with room of its own: to search, or only to score."""

    def for_eligibility(self) -> "Loss":
        """A loss that is infinite for the same subsets, and may be quicker to score."""
        return self

    def local_rows(self, subset: Any) -> tuple[Floats, Floats]:
        """Rows of [y, X] to fit by least squares, and any others to judge that fit on. The result
        is the loss, or at least a guide to it for subsets near this one."""
        rows = self.basis.training
        return rows, rows[:0]

    def squares(self, solver: str) -> tuple[Floats, Floats]:
        """`local_rows`, for a solver that needs the loss to be exactly that."""
        if not self.prices_moves:
            template = "{name!r} is not quadratic, so {solver=} cannot take it. Leave it out."
            raise InputError(say(template, name=self.name, solver=solver))
        return self.local_rows(None)

    def report(self, fits: Floats) -> Fits:
        """From rows of Scores.fits."""
        reduction, scaled, test_mse = self.basis.reduction, fits[:, 1:-1], None
        unit, means = reduction.scale[0] ** 2, reduction.shift + reduction.drift
        slopes = scaled * reduction.scale[0] / reduction.scale[1:]
        coef = np.zeros((len(scaled), self._n_columns))
        coef[:, reduction.columns] = slopes
        rss = np.where(fits[:, 0] > self.basis.tolerance[0], fits[:, 0], 0.0) * unit
        if self._test is not None:
            test_mse = ((self._test[:, 0] - scaled @ self._test[:, 1:].T) ** 2).sum(axis=1) * unit
        return Fits(coef, means[0] - slopes @ means[1:], rss, test_mse)

    def fingerprint(self, design: Design, settings: Settings) -> bytes:
        """Whatever shapes this loss, beyond the rows and the options of every loss."""
        return b""
