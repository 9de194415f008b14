"""The subsets one move away from a given one, and their keys."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.kernels import simd
from miqp_select.kernels.moves import Tableau, price_moves
from miqp_select.problem import Problem


class Moves(NamedTuple):
    """Row 0 flips each term. Any further row i drops the subset's i-th term and adds each term."""

    subset: Mask
    losses: Floats
    ranks: Ints
    keys: Floats  # infinite for a move that is not allowed

    def take(self, row: int, term: int) -> Mask:
        moved = self.subset.copy()
        moved[term] ^= True
        if row:
            moved[np.flatnonzero(self.subset)[row - 1]] = False
        return moved


class Neighbours:
    """Prices moves by a sweep tableau where that applies, and otherwise by fitting each one.

    Fitting can be slow, so it gives up, leaving moves unpriced, once `stop()` is true.
    """

    def __init__(self, problem: Problem, stop: Callable[[], bool] = lambda: False) -> None:
        self.problem, self.stop = problem, stop
        self._quick = not (problem.has_groups or problem.constrained) and problem.folds is None
        self._rules = np.zeros((len(problem.schema.rules), problem.n_terms), np.int16)
        for row, rule in zip(self._rules, problem.schema.rules, strict=True):
            row[list(rule.given)] -= 1
            row[list(rule.one_of)] += 1
        self._given = (self._rules < 0).sum(axis=1)
        if self._quick:
            space, width = problem.space, problem.n_terms + 1
            train = space.data[: space.fit_rows]
            self._start = np.vstack([(train.T @ train)[:width], space.data[space.fit_rows :]])
            matrix = simd.zeros(len(self._start), width)
            self._tableau = Tableau(matrix, np.zeros(width - 1, bool), simd.zeros(2, width))
            self._uses = 0

    def moves(self, subset: Mask, swaps: bool = False) -> Moves:
        chosen = np.flatnonzero(subset)
        losses = np.full((1 + len(chosen) * swaps, len(subset)), np.inf)
        terms = np.full(losses.shape, len(chosen))
        terms[0] += 1 - 2 * subset
        allowed = self._allowed(subset, chosen[: len(losses) - 1])
        if self._quick:
            if self._uses % 64 == 0:  # before rounding errors build up
                self._tableau.matrix[:], self._tableau.subset[:] = self._start, False
            self._uses += 1
            price_moves(self._tableau, subset, losses)
            losses[~allowed | np.isnan(losses)], ranks = np.inf, terms
        else:
            ranks = np.zeros_like(terms)
            for row, wanted in enumerate(allowed & (terms <= self.problem.ranking.max_terms)):
                if row and self.stop():
                    break
                moved = subset ^ np.eye(len(subset), dtype=bool)[wanted]
                if row:
                    moved[:, chosen[row - 1]] = False
                losses[row, wanted], ranks[row, wanted] = self.problem.score(moved)
        return Moves(subset, losses, ranks, self.problem.keys(losses, ranks, terms))

    def _allowed(self, subset: Mask, dropped: Ints) -> Mask:
        allowed = np.ones((1 + len(dropped), len(subset)), bool)
        allowed[1:] = ~subset
        if len(self._rules):
            met = self._given + self._rules @ subset  # how many ways each rule is met
            change = self._rules * (1 - 2 * subset.astype(np.int16))
            for row, counts in enumerate([met, *(met + change[:, dropped].T)]):
                close = counts <= 1
                allowed[row] &= (counts[close, None] + change[close] > 0).all(axis=0)
        return allowed
