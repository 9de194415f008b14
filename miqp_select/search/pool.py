"""The best subsets so far, and the loss that a subset of each size must beat to join them."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics.compiling import entry, kernel, small
from miqp_select.numerics.reference import refer
from miqp_select.numerics.simd import at
from miqp_select.search.space import Ranking

# Keys this close are tied. The search visits ties rather than pruning them, and a fixed rule
# picks among them, so the answer does not depend on the order of the search.
TIE = 1e-11
NO_CUTOFF = 1e100  # finite, so that arithmetic on it gives no NaN


class Scores(NamedTuple):
    """Subsets that have been fitted, one a row."""

    subsets: Mask
    losses: Floats  # infinite if the subset is not eligible
    ranks: Ints
    fits: Floats  # the training loss with no ridge, each column's coefficient, then an intercept

    def take(self, rows: Ints | Mask) -> "Scores":
        return Scores._make(part[rows] for part in self)


class Pool(NamedTuple):
    """`keys` and `rows` are by list and then by place, best first. An empty place has an infinite
    key. The scores stay where they were put, so that an insertion moves no subset."""

    keys: Floats
    rows: Ints  # of `scores`
    cutoff: Floats  # by size; -inf where no subset of that size can join
    scores: Scores

    @classmethod
    def empty(cls, ranking: Ranking, n_terms: int, n_best: int) -> "Pool":
        """It has no room for fits until `with_fits` gives it some."""
        shape = int(ranking.lists[-1]) + 1, n_best
        count = shape[0] * n_best
        cutoff = np.where(np.isfinite(ranking.scale), NO_CUTOFF, -np.inf)
        subsets, losses = np.zeros((count, n_terms), bool), np.full(count, np.inf)
        scores = Scores(subsets, losses, np.zeros(count, np.int64), np.zeros((count, 0)))
        return cls(np.full(shape, np.inf), np.arange(count).reshape(shape), cutoff, scores)

    def with_fits(self, length: int) -> "Pool":
        """A copy with blank fits of that length, which cost nothing until they are written."""
        subsets, losses, ranks, _ = self.scores
        scores = Scores(subsets.copy(), losses.copy(), ranks.copy(), np.zeros((len(ranks), length)))
        return Pool(self.keys.copy(), self.rows.copy(), self.cutoff.copy(), scores)

    def kept(self) -> Scores:
        """Every subset, by list and then best first."""
        return self.scores.take(self.rows[np.isfinite(self.keys)])

    def best(self, which: int) -> Mask:
        """The first subset of a list."""
        return self.scores.subsets[self.rows[which, 0]].copy()

    def since(self, earlier: "Pool") -> Scores:
        """The subsets that have joined since this was copied from `earlier`."""
        now, then = self.scores, earlier.scores
        return now.take((now.losses != then.losses) | (now.subsets != then.subsets).any(axis=1))


@small
def count(subset: Mask) -> int:
    terms = 0
    for chosen in subset:
        terms += chosen
    return terms


@small
def order(subset: Mask, other: Mask) -> int:
    """Negative if `subset` wins a tie: it has fewer terms, or else the earlier term."""
    surplus, first = 0, 0
    for term in range(len(subset)):
        difference = int(subset[term]) - int(other[term])
        surplus += difference
        first = first if first else -difference
    return surplus if surplus else first


@kernel
def first_from(keys: Floats, least: float) -> int:
    """The first place whose key is at least that, by bisection."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < least else (low, middle)
    return low


@kernel
def insert(pool: Pool, ranking: Ranking, subset: Mask, loss: float, rank: int, fit: Floats) -> None:
    terms, scores = count(subset), pool.scores
    size = terms if ranking.counts_terms else rank
    if terms > ranking.max_terms or size >= len(ranking.scale):
        return
    scale = ranking.scale[size]
    for smaller in range(size if loss <= ranking.floor else 0):
        scale = max(scale, ranking.scale[smaller])  # the smallest exact fit wins, even under EBIC
    key = max(loss, ranking.floor) * scale + ranking.shift[size]
    if not key < np.inf:
        return
    keys, rows = pool.keys[ranking.lists[size]], pool.rows[ranking.lists[size]]
    place = first_from(keys, key * (1 - 3 * TIE))  # ties can be out of order by a little
    while place < len(keys) and keys[place] * (1 - TIE) <= key:  # the ties
        tied = keys[place] >= key * (1 - TIE)
        precedence = order(subset, scores.subsets[rows[place]]) if tied else 1
        if precedence < 0:
            break
        if precedence == 0:
            return
        place += 1
    for i in range(place, len(keys)):  # it may be among the ties already, out of its turn
        if keys[i] * (1 - TIE) > key:
            break
        if order(subset, scores.subsets[rows[i]]) == 0:
            return
    if place == len(keys):
        return
    last = min(first_from(keys, np.inf), len(keys) - 1)
    row = rows[last]
    for i in range(last, place, -1):
        keys[i], rows[i] = at(keys, (i - 1,)), at(rows, (i - 1,))
    keys[place], rows[place], scores.losses[row], scores.ranks[row] = key, row, loss, rank
    for term in range(len(subset)):
        scores.subsets[row, term] = subset[term]
    for j in range(scores.fits.shape[1]):
        scores.fits[row, j] = fit[j]
    lower_cutoffs(pool, ranking)


@small
def lower_cutoffs(pool: Pool, ranking: Ranking) -> None:
    largest, smaller, scores, last = len(pool.cutoff), np.inf, pool.scores, pool.rows[0, -1]
    if len(pool.keys) == 1 and scores.losses[last] <= ranking.floor:  # nothing larger can beat it
        largest = count(scores.subsets[last]) if ranking.counts_terms else scores.ranks[last]
    for size in range(len(pool.cutoff)):
        own = ranking.lists[size]
        reach = pool.keys[own, 0] * ranking.reach_scale + ranking.reach_shift
        key = min(pool.keys[own, -1], smaller, reach) * (1 + TIE) * (1 - ranking.gap)
        cutoff = (key - ranking.shift[size]) / ranking.scale[size]
        cheaper = size > largest and ranking.shift[size] < ranking.shift[largest]
        beatable = cutoff >= ranking.floor and (size <= largest or cheaper)
        pool.cutoff[size] = min(cutoff, NO_CUTOFF) if beatable else -np.inf
        if len(pool.keys) > 1:  # a path, which ends at its first exact fit
            if scores.losses[pool.rows[own, 0]] <= ranking.floor:
                largest = min(largest, size)
            if pool.keys.shape[1] == 1:  # a size is of interest only if it beats the smaller ones
                smaller = min(smaller, pool.keys[own, 0] * (1 - 4 * TIE))


@entry
def insert_all(pool: Pool, ranking: Ranking, scores: Scores) -> None:
    subsets, losses, ranks, fits = scores
    for i in range(len(subsets)):
        insert(refer(pool), refer(ranking), subsets[i], losses[i], ranks[i], fits[i])
