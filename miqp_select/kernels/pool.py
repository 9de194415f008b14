"""The best subsets so far, and the loss that a subset of each size must beat to join them."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.kernels.compiling import entry, kernel, small
from miqp_select.kernels.reference import refer
from miqp_select.kernels.space import Ranking

# Keys this close are tied. The search visits ties rather than pruning them, and a fixed rule
# picks among them, so the answer does not depend on the order of the search.
TIE = 1e-11
NO_CUTOFF = 1e100  # finite, so that arithmetic on it gives no NaN


class Pool(NamedTuple):
    """Indexed by shelf and then by place, best first. An empty place has an infinite key."""

    keys: Floats
    losses: Floats
    ranks: Ints
    subsets: Mask
    cutoff: Floats  # by size; -inf where no subset of that size can join

    @classmethod
    def empty(cls, ranking: Ranking, n_terms: int, n_best: int) -> "Pool":
        shape = int(ranking.shelf[-1]) + 1, n_best
        keys, losses = np.full(shape, np.inf), np.full(shape, np.inf)
        cutoff = np.where(np.isfinite(ranking.scale), NO_CUTOFF, -np.inf)
        return cls(
            keys, losses, np.zeros(shape, np.int64), np.zeros((*shape, n_terms), bool), cutoff
        )

    def copy(self) -> "Pool":
        return Pool._make(map(np.copy, self))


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
def insert(pool: Pool, ranking: Ranking, subset: Mask, loss: float, rank: int) -> None:
    terms = count(subset)
    size = terms if ranking.counts_terms else rank
    if terms > ranking.max_terms or size >= len(ranking.scale):
        return
    scale = ranking.scale[size]
    for smaller in range(size if loss <= ranking.floor else 0):
        scale = max(scale, ranking.scale[smaller])  # the smallest exact fit wins, even under EBIC
    key = max(loss, ranking.floor) * scale + ranking.shift[size]
    if not key < np.inf:
        return
    shelf = ranking.shelf[size]
    keys, subsets = pool.keys[shelf], pool.subsets[shelf]
    place = len(keys)
    for i in range(len(keys) - 1, -1, -1):
        if key * (1 - TIE) > keys[i]:
            break
        precedence = -1 if key < keys[i] * (1 - TIE) else order(subset, subsets[i])
        if precedence == 0:
            return
        if precedence < 0:
            place = i
    if place == len(keys):
        return
    for i in range(len(keys) - 1, place - 1, -1):
        new = i == place
        keys[i] = key if new else keys[i - 1]
        pool.losses[shelf, i] = loss if new else pool.losses[shelf, i - 1]
        pool.ranks[shelf, i] = rank if new else pool.ranks[shelf, i - 1]
        for term in range(len(subset)):
            subsets[i, term] = subset[term] if new else subsets[i - 1, term]
    lower_cutoffs(pool, ranking)


@small
def lower_cutoffs(pool: Pool, ranking: Ranking) -> None:
    largest, smaller = len(pool.cutoff), np.inf
    if len(pool.keys) == 1 and pool.losses[0, -1] <= ranking.floor:  # nothing larger can beat it
        largest = count(pool.subsets[0, -1]) if ranking.counts_terms else pool.ranks[0, -1]
    for size in range(len(pool.cutoff)):
        shelf = ranking.shelf[size]
        key = min(pool.keys[shelf, -1], smaller) * (1 + TIE) * (1 - ranking.gap)
        cutoff = (key - ranking.shift[size]) / ranking.scale[size]
        beatable = cutoff >= ranking.floor and size <= largest
        pool.cutoff[size] = min(cutoff, NO_CUTOFF) if beatable else -np.inf
        if len(pool.keys) > 1:  # a path, which ends at its first exact fit
            largest = min(largest, size) if pool.losses[shelf, 0] <= ranking.floor else largest
            if pool.keys.shape[1] == 1:  # a size is of interest only if it beats the smaller ones
                smaller = min(smaller, pool.keys[shelf, 0] * (1 - 4 * TIE))


@entry
def insert_all(pool: Pool, ranking: Ranking, subsets: Mask, losses: Floats, ranks: Ints) -> None:
    for i in range(len(subsets)):
        insert(refer(pool), refer(ranking), subsets[i], losses[i], ranks[i])
