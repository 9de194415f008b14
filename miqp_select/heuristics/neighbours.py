"""The subsets one move away from a given one, and their keys."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.clock import clock
from miqp_select.numerics import simd
from miqp_select.problem import Problem
from miqp_select.search.group_tableau import estimate_moves
from miqp_select.search.tableau import Tableau, add_best, price_moves

_MOST_TRIED = 160  # moves that reach one size, to find enough that are eligible
_BATCH_SECONDS = 0.02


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

    Fitting can be slow, so it gives up, leaving moves unpriced, once `stop()` is true. If `guided`,
    it fits only the moves that the tableau's estimate puts first.
    """

    def __init__(
        self, problem: Problem, stop: Callable[[], bool] = lambda: False, guided: bool = False
    ) -> None:
        self.problem, self.stop = problem, stop
        exact = problem.loss.prices_moves and not problem.constraints.on_coefficients
        self._exact = exact and not problem.has_groups
        self._estimates = self._exact or guided
        self.unruled = self._exact and not problem.has_rules  # the least loss is the best addition
        self._uses, self._batch = 0, 2

    def moves(self, subset: Mask, swaps: bool = False) -> Moves:
        problem, chosen = self.problem, np.flatnonzero(subset)
        losses = np.full((1 + len(chosen) * swaps, len(subset)), np.inf)
        terms = np.full(losses.shape, len(chosen))
        terms[0] += 1 - 2 * subset
        allowed = np.ones(losses.shape, bool)
        allowed[1:] = ~subset
        problem.allow_moves(subset, allowed)
        moves = Moves(subset, losses, terms.copy(), losses)
        if self._estimates and problem.has_groups:
            block, starts = (
                np.zeros((problem.field.widths.max() + 1,) * 2),
                problem.loss.basis.starts,
            )
            estimate_moves(self._tableau_near(subset), starts, subset, block, losses, moves.ranks)
        elif self._estimates:
            price_moves(self._tableau_near(subset), subset, losses)
        losses[~allowed | np.isnan(losses)] = np.inf
        if not self._exact:
            allowed &= terms <= problem.ranking.max_terms
            self._fit(moves, allowed, terms)
        return moves._replace(keys=problem.keys(losses, moves.ranks, terms))

    def additions(self, subset: Mask, steps: int) -> tuple[Mask, Floats]:
        """The next steps of forward selection, and their keys. For `unruled` moves only."""
        problem, size = self.problem, int(subset.sum())
        count = 1 + min(steps, len(subset) - size)
        subsets, losses = np.tile(subset, (count, 1)), np.zeros((2, len(subset) + 1))
        count = add_best(self._tableau_near(subset), subsets, losses)
        sizes = size + np.arange(1, count)
        return subsets[1:count], problem.keys(losses[0, 1:count], sizes, sizes)

    def _tableau_near(self, subset: Mask) -> Tableau:
        # It is formed afresh before rounding errors build up, or the subset moves too far.
        if self._uses % (64 if self.problem.loss.prices_moves else 4) == 0:
            train, held_out = self.problem.loss.local_rows(subset)
            matrix, width = simd.stacked(train.T @ train, held_out), train.shape[1]
            self._tableau = Tableau(matrix, np.zeros(width - 1, bool), simd.zeros(2, width))
        self._uses += 1
        return self._tableau

    def _fit(self, moves: Moves, allowed: Mask, terms: Ints) -> None:
        """Replace the estimates by losses, best first among the moves that reach each size."""
        estimates = self.problem.keys(moves.losses, moves.ranks, terms)
        moves.losses[:] = np.inf
        for size in np.unique(terms[allowed]):
            rows, flips = np.nonzero(allowed & (terms == size))
            order, wanted = np.argsort(estimates[rows, flips], kind="stable"), np.inf
            if self._estimates:
                near = (
                    self.problem.loss.prices_moves and not self.problem.constraints.on_coefficients
                )
                wanted, order = 1 if near else self.problem.loss.shortlist, order[:_MOST_TRIED]
            while len(order) and wanted > 0 and not self.stop():
                some, order = np.split(order, [int(min(self._batch, 2 * wanted - 1))])
                began, places = clock(), (rows[some], flips[some])
                subsets = np.array([moves.take(*move) for move in zip(*places, strict=True)])
                moves.losses[places], moves.ranks[places] = self.problem.score(subsets)
                wanted -= np.isfinite(moves.losses[places]).sum()
                quick = clock() - began < _BATCH_SECONDS
                self._batch = min(4 * self._batch, 512) if quick else max(self._batch // 4, 1)
