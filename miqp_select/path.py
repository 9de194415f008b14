"""The best subsets by size."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from miqp_select.criteria import Criterion
from miqp_select.errors import InputError, say
from miqp_select.losses import is_held_out
from miqp_select.options import Options
from miqp_select.result import Result, Shown, Status, cap_note, label, training_loss

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Path(Shown):
    """The best subsets by size. `path[k]` is the best Result with at most k terms.

    Iterating gives one Result for each size. With `n_best=1`, a size at which no subset beats
    the smaller ones is passed over, as are all sizes after an exact fit.
    """

    fits: tuple[Result, ...]  # path[k], for each k from first_k up
    by_size: tuple[Result, ...]
    max_k: int
    choose: Callable[[Criterion, bool], Result | None]  # see solvers.dispatch

    def __getitem__(self, k: int) -> Result:
        if not self.first_k <= k <= self.max_k:
            raise IndexError(f"This path has sizes {self.first_k} to {self.max_k}, not {k}.")
        return self.fits[min(k - self.first_k, len(self.fits) - 1)]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.by_size)

    def __len__(self) -> int:
        return len(self.by_size)

    @property
    def first_k(self) -> int:
        return self.by_size[0].size

    @property
    def status(self) -> Status:
        statuses = (fit.status for top in self.fits + self.by_size for fit in top.models)
        return next((status for status in statuses if status != Status.OPTIMAL), Status.OPTIMAL)

    @property
    def criteria(self) -> tuple[str, ...]:
        """The information criteria that apply to this path."""
        first = self.fits[0]
        if is_held_out(first.criterion) or dict(first.options).get("ridge"):
            return ()
        return first.criteria.available

    def best(self, criterion: Criterion | None = None) -> Result:
        """The best model of any size on the path: by BIC, or by the path's own held-out error."""
        if criterion is None and is_held_out(self.fits[0].criterion):
            criterion = self.fits[0].criterion
        elif not self.criteria or is_held_out(
            criterion := Options.parse(criterion=criterion).settings.minimised()
        ):
            template = (
                "{criterion=} does not apply to this path. Information criteria need a path by the "
                "training loss with no ridge, and a held-out error needs a search of its own."
            )
            raise InputError(say(template, criterion=criterion or "bic"))
        return cast(Result, self.choose(cast(Criterion, criterion), False))

    @cached_property
    def winners(self) -> dict[str, int | None]:
        """For each criterion that has one, the size of the path's model that `best` gives. It is
        None if that model is not on the path, or would take long to find."""
        own, winners = str(self.fits[0].criterion), {}
        for name in self.criteria or [own] * is_held_out(own):
            with contextlib.suppress(InputError):  # it would pick a saturated model
                best = self.choose(name, True)
                same = (fit.size for fit in self if best and fit.terms == best.terms)
                winners[name if self.criteria else "selection_score"] = next(same, None)
        return winners

    def table(self) -> "pd.DataFrame":
        """One row a size: the criteria, which of them pick that size, the status and the terms."""
        import pandas as pd

        fits, first, own = list(self), self.fits[0], training_loss(self.fits[0].schema)
        table = pd.DataFrame(
            {"df": [fit.df for fit in fits], own: [fit.rss for fit in fits]},
            index=pd.Index([fit.size for fit in fits], name="size"),
        )
        for name in self.criteria:
            keys = first.criteria.key(name, table[own].to_numpy(), table["df"].to_numpy())
            table[name] = np.where(np.isfinite(keys), first.criteria.from_key(name, keys), np.nan)
        if not self.criteria:
            name = "selection_score" if is_held_out(first.criterion) else f"penalised_{own}"
            table[name] = [fit.objective for fit in fits]
        if first.test_mse is not None:
            table["test_mse"] = [fit.test_mse for fit in fits]
        table["best_by"] = [
            " ".join(name for name, size in self.winners.items() if size == fit.size)
            for fit in fits
        ]
        table["status"] = [str(fit.status) for fit in fits]
        table["gap"] = [fit.gap for fit in fits]
        table["terms"] = [", ".join(fit.terms) for fit in fits]
        return table

    @property
    def notes(self) -> tuple[str, ...]:
        last, sizes = self.fits[-1], self.winners.values()
        notes = last.notes
        if last.size in sizes:
            notes += cap_note(last.size, self.max_k, len(last.schema.terms))
        if absent := [label(name) for name, size in self.winners.items() if size is None]:
            notes += (
                f"No size is marked best by {', '.join(absent)}, since a model that is not on this "
                "path may be better. Search by that criterion to find it.",
            )
        return notes
