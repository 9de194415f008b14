"""Greedy moves among subsets."""

from collections.abc import Iterator

import numpy as np

from miqp_select.arrays import Mask
from miqp_select.heuristics.neighbours import Neighbours


def greedy(neighbours: Neighbours, subset: Mask, adding: bool) -> Iterator[tuple[Mask, float]]:
    """Add (or drop) the term that gives the best key, for as long as one can, better or not."""
    steps = 1
    while len(subset) and not neighbours.stop():
        if adding and neighbours.unruled:  # more at a time, as the caller goes on asking
            (subsets, keys), steps = neighbours.additions(subset, steps), min(3 * steps, 24)
        else:
            moves = neighbours.moves(subset)
            keys = np.where(subset != adding, moves.keys[0], np.inf)
            subsets, keys = moves.take(0, int(keys.argmin()))[None], keys.min(keepdims=True)
        if not len(keys):
            return
        for subset, key in zip(subsets, keys.tolist(), strict=True):
            if key == np.inf:
                return
            yield subset, key


def descend(
    neighbours: Neighbours, subset: Mask, key: float, *, resize: bool = True, swap: bool = True
) -> Iterator[tuple[Mask, float]]:
    """Make the best move while it improves the key: add or drop a term, or else swap two."""
    swapping = not resize
    while len(subset) and not neighbours.stop():
        moves = neighbours.moves(subset, swapping)
        if not resize:
            moves.keys[0] = np.inf
        row, term = divmod(int(moves.keys.argmin()), len(subset))
        if moves.keys[row, term] < key * (1 - 1e-11):
            subset, key, swapping = moves.take(row, term), float(moves.keys[row, term]), not resize
            yield subset, key
        elif swap and not swapping:
            swapping = True
        else:
            return


def polish(neighbours: Neighbours, subset: Mask, key: float) -> tuple[Mask, float]:
    """The end of `descend`. On a path, the size stays as it is."""
    steps = descend(neighbours, subset, key, resize=not neighbours.problem.is_path)
    return [(subset, key), *steps][-1]
