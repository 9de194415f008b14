"""A Problem, and the exact score and fit of its subsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.criteria import Criteria, Criterion
from miqp_select.design import Rule, Schema
from miqp_select.kernels.scoring import Bench, fit_all, score_all
from miqp_select.kernels.space import Folds, Ranking, Space
from miqp_select.options import Settings
from miqp_select.problem.constraints import Constraints
from miqp_select.problem.ranking import LOSSES, rank_by
from miqp_select.problem.reduction import Reduction


class Fits(NamedTuple):
    """Fitted subsets in the user's units, one a row."""

    coef: Floats  # over schema.columns
    intercept: Floats
    rss: Floats
    test_mse: Floats | None


@dataclass(frozen=True)
class Problem:
    schema: Schema  # its rules include those that rule out constants and copies
    reduction: Reduction
    space: Space
    folds: Folds | None
    test: Floats | None  # a factor of the test rows, scaled to give a mean
    criteria: Criteria
    rank: int  # of all the candidates together
    full_rank: bool  # constants aside
    unit: float
    least_loss: float  # no subset's loss is lower
    loss_rows: int  # how many rows the loss is measured on
    objective: Criterion
    is_path: bool
    ranking: Ranking
    ridge: float
    fingerprint: str  # of the data and the options that shape the search, for a checkpoint
    constraints: Constraints | None = None  # `score` and `fit` honour them; the kernels do not

    @property
    def constrained(self) -> bool:
        return self.constraints is not None

    @property
    def n_terms(self) -> int:
        return len(self.schema.terms)

    @property
    def forced(self) -> Mask:
        """The terms that the user included, with all that those need."""
        return forced_by(self.schema.rules, self.n_terms)

    @property
    def has_groups(self) -> bool:
        return bool(self.space.starts[-1] > len(self.space.starts))

    @property
    def owners(self) -> Ints:
        """The term that each scaled column belongs to."""
        return np.repeat(np.arange(self.n_terms), np.diff(self.space.starts))

    def score(self, subsets: Mask) -> tuple[Floats, Ints]:
        """The loss and the rank of each row of `subsets`. An ineligible one has infinite loss."""
        subsets = np.array(subsets, bool, order="C")
        losses, ranks = np.empty(len(subsets)), np.empty(len(subsets), np.int64)
        bench = Bench.for_problem(self.space, self.folds)
        score_all(self.space, self.folds, subsets, bench, losses, ranks)
        if (constraints := self.constraints) is not None:
            losses[~constraints.admit(subsets)] = np.inf
            if constraints.on_coefficients:
                eligible = np.isfinite(losses)
                squares = (self.scaled_fit(subsets[eligible])[1] ** 2).sum(axis=1)
                losses[eligible] = np.where(np.isnan(squares), np.inf, squares)
        return losses, ranks

    def keys(self, losses: Floats, ranks: Ints, terms: Ints) -> Floats:
        """What subsets with these losses, ranks and numbers of terms compete on."""
        ranking = self.ranking
        size = terms if ranking.counts_terms else ranks
        allowed = (terms <= ranking.max_terms) & (size < len(ranking.scale))
        size = np.where(allowed, size, 0)
        keys = np.maximum(losses, ranking.floor) * ranking.scale[size] + ranking.shift[size]
        return np.where(allowed, keys, np.inf)

    def value(self, keys: Floats | float) -> Floats:
        """Keys in the objective's own units."""
        if self.objective in LOSSES:
            return np.asarray(keys) * self.unit
        return np.asarray(self.criteria.from_key(self.objective, np.asarray(keys) * self.unit))

    def fit(self, subsets: Mask) -> Fits:
        scaled, residuals = self.scaled_fit(subsets)
        return self.in_user_units(scaled, residuals[:, : len(self.reduction.factor)])

    def scaled_fit(self, subsets: Mask) -> tuple[Floats, Floats]:
        """Coefficients on the scaled columns, and residuals on the rows of `space.data`.

        They are NaN for a subset whose coefficients cannot meet the constraints.
        """
        subsets, space = np.array(subsets, bool, order="C"), self.space
        residuals = np.empty((len(subsets), len(space.data)))
        scaled = np.zeros((len(subsets), space.starts[-1]))
        fit_all(space, subsets, Bench.for_problem(space, None), residuals, scaled)
        scaled, data = scaled[:, 1:], space.data[:, : space.starts[-1]]
        if self.constraints is not None and self.constraints.on_coefficients:
            used = subsets[:, self.owners]
            for i in np.flatnonzero(~self.constraints.hold(subsets, used, scaled)):
                scaled[i] = self.constraints.fit(data, subsets[i], used[i])
                residuals[i] = data[:, 0] - data[:, 1:] @ scaled[i]
        return scaled, residuals

    def in_user_units(self, scaled: Floats, residuals: Floats) -> Fits:
        """From coefficients on the scaled columns and residuals on the factor's rows."""
        reduction, test_mse = self.reduction, None
        slopes = scaled * reduction.scale[0] / reduction.scale[1:]
        coef = np.zeros((len(scaled), len(self.schema.columns)))
        coef[:, reduction.columns] = slopes
        means = reduction.shift + reduction.drift
        rss = (residuals**2).sum(axis=1)
        rss[rss <= self.space.tolerance[0]] = 0.0
        if self.test is not None:
            errors = self.test[:, 0] - scaled @ self.test[:, 1:].T
            test_mse = (errors**2).sum(axis=1) * reduction.scale[0] ** 2
        return Fits(coef, means[0] - slopes @ means[1:], rss * reduction.scale[0] ** 2, test_mse)

    def ranked_by(self, objective: Criterion, settings: Settings, path: bool = False) -> "Problem":
        """The same data and loss, ranked by another objective or up to another size."""
        ranking = rank_by(self, objective, settings, path)
        return replace(self, objective=objective, is_path=path, ranking=ranking)


def forced_by(rules: Sequence[Rule], n_terms: int) -> Mask:
    forced, count = np.zeros(n_terms, bool), -1
    while count < (count := int(forced.sum())):
        for given, one_of in rules:
            if len(one_of) == 1 and all(forced[term] for term in given):
                forced[one_of[0]] = True
    return forced
