"""A Problem, and the exact scores of its subsets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.criteria import Criteria, Criterion
from miqp_select.design import Rule, Schema
from miqp_select.losses import LOSSES
from miqp_select.losses.base import Loss
from miqp_select.options import Settings
from miqp_select.problem.ranking import Field, rank_by
from miqp_select.problem.restrictions import Constraints
from miqp_select.search.box import UNSEEN, Box
from miqp_select.search.fitting import Bench
from miqp_select.search.pool import Scores
from miqp_select.search.rules import Rules
from miqp_select.search.seam import score_all
from miqp_select.search.space import Ranking, Space
from miqp_select.search.tableau import allow_moves


class Scorer(NamedTuple):
    """The part of a Problem that kernels see. Only they, and the native solver, look inside."""

    loss: Loss
    rules: Rules
    bounds: Floats | None  # the lower and the upper, by column of Space.data
    strict: bool  # see Box

    def parts(self, searching: bool) -> tuple[Any, Space, Rules, Box | None, Bench]:
        """The first fields of a Tree, with room of their own."""
        loss, box = self.loss, None
        if self.bounds is not None:
            rank = loss.basis.rank + 1 if searching else 0
            box = Box.of(self.bounds[0], self.bounds[1], self.strict, loss.included, rank)
        elif len(self.rules.budgets):
            endless = np.full(loss.space.starts[-1], np.inf)
            box = Box.of(-endless, endless, True, UNSEEN, 0)
        bench = Bench.of(loss.space, loss.bench_rows, self.rules.costs.shape[1])
        return loss.kernel(searching), loss.space, self.rules, box, bench

    def evaluate(self, subsets: Mask) -> Scores:
        count, length = len(subsets), self.loss.space.starts[-1] + 1
        subsets, ranks = np.array(subsets, bool, order="C"), np.empty(count, np.int64)
        scores = Scores(subsets, np.empty(count), ranks, np.empty((count, length)))
        score_all(*self.parts(searching=False), scores)
        return scores


@dataclass(frozen=True)
class Problem:
    """Its losses and coefficients are in the units of the scaled data."""

    schema: Schema  # its rules include those that rule out constants and copies
    constraints: Constraints
    scorer: Scorer
    field: Field
    objective: Criterion
    is_path: bool
    ranking: Ranking
    fingerprint: str  # of the data and the options that shape the search, for a checkpoint

    @property
    def loss(self) -> Loss:
        return self.scorer.loss

    @property
    def criteria(self) -> Criteria:
        return self.loss.criteria

    @property
    def clauses(self) -> tuple[Rule, ...]:
        """The schema's rules, and those that the constraints add."""
        return (*self.schema.rules, *self.constraints.conflicts)

    @property
    def n_terms(self) -> int:
        return len(self.schema.terms)

    @property
    def forced(self) -> Mask:
        """The terms that the user included, with all that those need."""
        return self.field.forced.copy()

    @property
    def rank(self) -> int:
        """Of all the candidates together."""
        return self.loss.basis.rank

    @property
    def full_rank(self) -> bool:
        return self.loss.basis.full_rank

    @cached_property
    def owners(self) -> Ints:
        """The term that each scaled column belongs to."""
        return np.repeat(np.arange(self.n_terms), self.field.widths)

    @property
    def has_groups(self) -> bool:
        return len(self.owners) > self.n_terms

    @property
    def has_rules(self) -> bool:
        """Whether any rule or budget limits the subsets."""
        return len(self.scorer.rules.literals) + len(self.scorer.rules.budgets) > 0

    def evaluate(self, subsets: Mask) -> Scores:
        """Fit each row of `subsets`. An ineligible one has infinite loss."""
        return self.scorer.evaluate(subsets)

    def score(self, subsets: Mask) -> tuple[Floats, Ints]:
        """Their losses and ranks."""
        return self.evaluate(subsets)[1:3]

    def allow_moves(self, subset: Mask, allowed: Mask) -> None:
        """Unmark the moves, as `heuristics.neighbours.Moves` has them, that break a rule."""
        rules = self.scorer.rules
        if self.has_rules:
            allow_moves(rules, subset.copy(), np.zeros(rules.costs.shape[1], np.int64), allowed)

    def keys(self, losses: Floats, ranks: Ints, terms: Ints) -> Floats:
        """What subsets with these losses, ranks and numbers of terms compete on."""
        ranking = self.ranking
        size = terms if ranking.counts_terms else ranks
        keys = np.maximum(losses, ranking.floor) * ranking.scale.take(size, mode="clip")
        keys += ranking.shift.take(size, mode="clip")
        return np.where((terms > ranking.max_terms) | (size >= len(ranking.scale)), np.inf, keys)

    def value(self, keys: Floats | float) -> Floats:
        """Keys in the objective's own units."""
        keys = np.asarray(keys) * self.loss.unit
        return keys if self.objective in LOSSES else self.criteria.from_key(self.objective, keys)

    def objectives(self, losses: Floats, ranks: Ints) -> Floats:
        """The objective of subsets with these losses and ranks, in its own units."""
        if self.objective in LOSSES:
            return np.where(losses > self.ranking.floor, losses, 0.0) * self.loss.unit
        return np.asarray(self.criteria.value(self.objective, losses * self.loss.unit, ranks))

    def ranked_by(self, objective: Criterion, settings: Settings, path: bool = False) -> "Problem":
        """The same data and loss, ranked by another objective or up to another size."""
        objective = self.loss.name if objective in LOSSES else objective
        ranking = rank_by(self.loss, self.field, objective, settings, path)
        return replace(self, objective=objective, is_path=path, ranking=ranking)
