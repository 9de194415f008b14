"""The cross-validated error by size, and how far to follow it."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.clock import clock
from miqp_select.design import Design
from miqp_select.evaluation.batch import Batch
from miqp_select.evaluation.calibration import HeldOut
from miqp_select.evaluation.held_out import linear_predictor, mean_and_error, row_losses
from miqp_select.options import Progress, Settings
from miqp_select.problem import build_problem
from miqp_select.result import Status
from miqp_select.solvers.dispatch import solve_path
from miqp_select.splits import Split, Splits, distinct_rows, fold

_FIRST_LOOK = 15  # sizes. With many columns, the curve may rise for a while before it falls.
_GLANCE = 0.3  # seconds of search in each fold, while it is not known how far the curve must go
_PROVING = 20.0  # seconds for the folds' proofs, where the user set neither a size nor a time


class Fold(NamedTuple):
    """One fold's path, judged on its held-out rows."""

    first_k: int
    errors: list[float]  # from first_k up
    proven: list[bool]
    held: HeldOut
    weight: float
    sat_out: list[int]
    status: Status
    seconds: float

    def up_to(self, size: int) -> "Fold":
        count = size + 1 - self.first_k
        errors, proven = self.errors[:count], self.proven[:count]
        status = Status.OPTIMAL if all(proven) else self.status
        held = self.held._replace(predicted=self.held.predicted[:count])
        return self._replace(errors=errors, proven=proven, held=held, status=status)


class Curve(NamedTuple):
    sizes: Ints
    errors: Floats  # by fold, then by size
    weights: Floats  # by fold
    proven: Mask  # by size, in every fold

    @classmethod
    def of(cls, folds: Iterable[Fold]) -> "Curve":
        folds = list(folds)
        count = min(len(one.errors) for one in folds)
        return cls(
            max(one.first_k for one in folds) + np.arange(count),
            np.array([one.errors[-count:] for one in folds]),
            np.array([one.weight for one in folds]),
            np.all([one.proven[-count:] for one in folds], axis=0),
        )

    def choice(self, rule: str = "min") -> int:
        mean, se = mean_and_error(self.errors, self.weights)
        slack = np.nan_to_num(se[mean.argmin()]) if rule == "1se" else 0.0
        return int(self.sizes[np.argmax(mean <= mean.min() * (1 + 1e-9) + slack)])

    def turn(self) -> int | None:
        """The first size at which the curve has clearly left its minimum behind, if any.

        That is a few sizes on and two paired standard errors up, or else many sizes on.
        """
        best = self.choice()
        rise, se = mean_and_error(self.errors - self.errors[:, self.sizes == best], self.weights)
        past = self.sizes - best
        clear = (past >= max(4, best // 4)) & (rise > 2 * se) | (past >= max(_FIRST_LOOK, best))
        return int(self.sizes[clear.argmax()]) if clear.any() else None


class Reach(NamedTuple):
    """The sizes that matter to a search with no size cap."""

    cheap: int  # up to here, even pure noise is soon proven
    ample: int  # up to here, every fold has two distinct rows for each column, or can fit them all
    most: int  # past here, some fold would be fitted exactly

    @classmethod
    def of(cls, design: Design, splits: Splits, settings: Settings) -> "Reach":
        schema, train = design.schema, splits.least_training()
        copies = distinct_rows(design.train)
        rows = len(np.unique(copies[train]))
        if settings.objective.weight_type == "frequency":
            rows = min(rows, design.train.row_weights[train].sum())
        widths = np.sort([len(term.columns) for term in schema.terms])
        forced, free = len(schema.included), len(widths) - len(schema.included)
        subsets = 1e10 if schema.family == "gaussian" else 1e4
        cheap = forced + next((k for k in range(free) if math.comb(free, k + 1) > subsets), free)
        least = min(forced + 1, len(widths))
        ample = max(least, int((widths[::-1].cumsum() <= rows // 2).sum()))
        most = max(ample, int((widths.cumsum() < rows - schema.intercept).sum()))
        if widths.sum() < rows - schema.intercept:
            ample = most
        elif copies.max() + 1 < len(copies):  # a held-out copy would reward fitting its original
            most = ample
        return cls(min(cheap, ample), ample, most)

    def after(self, curve: Curve) -> int:
        """The next size cap, or the same one if the curve has gone far enough."""
        cap = int(curve.sizes[-1])
        if cap < self.ample and curve.turn() is None:
            return min(2 * cap, self.ample)
        if cap >= self.ample and curve.choice() >= cap - 1:
            return min(cap + max(3, cap // 4), self.most)
        return cap


def search_folds(
    batch: Batch, design: Design, splits: Splits, max_k: int | None
) -> dict[int, Fold]:
    """The folds' paths up to `max_k`, or with None until their curve has clearly turned."""
    share = min(0.9, len(splits) / (len(splits) + 1))  # the rest is for the fit on all rows
    kept = 0.0 if math.isinf(batch.limit) else (1 - share) * batch.seconds_left
    if max_k is None:
        max_k, folds = _scout(batch, design, splits, share)
    else:
        folds = batch.run(_task(design, max_k), splits, "folds", share)
    seconds = _PROVING if batch.settings.search.time_limit is None else batch.seconds_left - kept
    return batch.prove(_task(design, max_k), splits, folds, "proving the folds", seconds)


def _scout(
    batch: Batch, design: Design, splits: Splits, share: float
) -> tuple[int, dict[int, Fold]]:
    """Find how far the curve must go, from the best subsets that short searches give."""
    reach = Reach.of(design, splits, batch.settings)
    glance = min(_GLANCE, max(batch.seconds_left / len(splits) / 4, _GLANCE / 6))
    cap = min(max(reach.cheap, len(design.schema.included) + _FIRST_LOOK), reach.ample)
    folds = batch.run(_task(design, cap, glance), splits, "folds", share)
    while batch.seconds_left and (further := reach.after(Curve.of(folds.values()))) > cap:
        more = batch.run(_task(design, further, glance), splits, f"folds to size {further}", share)
        if batch.interrupted or len(more) < len(folds):
            break
        cap, folds = further, more
    # Sizes far past the minimum cost the most to prove, and have no part in the choice.
    curve = Curve.of(folds.values())
    if not curve.proven.all():
        cap = max(reach.cheap, curve.turn() or cap)
    return cap, {i: one.up_to(cap) for i, one in folds.items()}


def _task(design: Design, max_k: int, glance: float = math.inf) -> functools.partial[Fold]:
    return functools.partial(_search_fold, design, max_k, glance)


def _search_fold(
    design: Design, max_k: int, glance: float, split: Split, settings: Settings
) -> Fold:
    began, settings = clock(), settings.but(k=max_k, n_best=1, start=None)
    part, held, sat_out = fold(design, split)
    problem = build_problem(part, settings, path=True)
    watch, ends = settings.search.callback, list[float]()

    def has_seen_enough(state: Progress) -> bool:
        # The glance starts after the warm start, without which the larger sizes would be missing.
        if state.nodes and not ends:
            ends.append(state.seconds + glance)
        return bool(watch and watch(state)) or any(state.seconds > end for end in ends)

    path = solve_path(problem, settings.but(callback=has_seen_enough), began)
    cut_short = path.status == Status.INTERRUPTED and glance < math.inf
    fits = [path[k] for k in range(path.first_k, max_k + 1)]
    losses = (row_losses(settings.family, held.y, linear_predictor(fit, held)) for fit in fits)
    return Fold(
        path.first_k,
        [float(np.average(own, weights=held.weights)) for own in losses],
        [fit.status == Status.OPTIMAL for fit in fits],
        HeldOut.of(fits, part, held),
        float(held.row_weights.sum()),
        sat_out,
        Status.TIME_LIMIT if cut_short else path.status,
        clock() - began,
    )
