"""Recoding terms for the search, so that what they share shows as exact copies of one column.

Without strong hierarchy, the term x:g has a column for each level of g, and those add up to x.
Every one of them then takes part in a dependency, and the bound can charge for none. The same term
coded as a copy of x and all levels but one has the same fits, and only the copy is dependent.
"""

import numpy as np
from scipy.linalg import qr

from miqp_select.arrays import Floats, Ints
from miqp_select.numerics import simd
from miqp_select.search.space import Space

_SAME = 1e-13  # a unit column this near to a term's span is in it, to the data's last digits
_WEAKEST = 1e-4  # the least singular value of a term's columns, before and after


def recoded(space: Space) -> Space:
    """The same subsets with the same fits. The coefficients of groups are not the same."""
    widths, width = np.diff(space.starts), space.starts[-1]
    if len(space.total) or widths.max(initial=0) < 2:
        return space
    data, originals = simd.stacked(space.data[:, :width]), np.arange(width)
    lengths = np.linalg.norm(data[:, :width], axis=0)
    for term in sorted(np.flatnonzero(widths > 1), key=widths.__getitem__):
        own = np.arange(space.starts[term], space.starts[term + 1])
        narrower = np.append(False, np.repeat(widths < widths[term], widths))
        others = np.flatnonzero(narrower & (originals == np.arange(width)) & (lengths > 0.5))
        if len(others):
            places, shared = _shared(data[:, own], data[:, others], space.fit_rows)
            data[:, own[places]], originals[own[places]] = data[:, others[shared]], others[shared]
    tolerance = space.tolerance.copy()
    tolerance[:width] = tolerance[originals]
    return space._replace(data=data, originals=originals, tolerance=tolerance)


def nested(space: Space) -> list[tuple[int, int]]:
    """In a recoded space, each pair of terms of which the second has all the first's columns."""
    columns = np.split(space.originals, space.starts)[1:-1] if len(space.originals) else []
    sets = [set(own.tolist()) for own in columns]
    wide = [term for term, own in enumerate(sets) if len(own) > 1]
    return [(a, b) for b in wide for a, own in enumerate(sets) if own < sets[b]]


def _shared(own: Floats, others: Floats, fit_rows: int) -> tuple[Ints, Ints]:
    """Which of the term's columns can give way to which of the others."""
    none = np.zeros(0, np.int64)
    if fit_rows < own.shape[1] or np.linalg.svd(own[:fit_rows], compute_uv=False)[-1] < _WEAKEST:
        return none, none
    span, triangle = np.linalg.qr(own)
    along = span.T @ others
    inside = np.flatnonzero(np.linalg.norm(others - span @ along, axis=0) < _SAME)
    if not len(inside):
        return none, none
    _, lengths, order = qr(along[:, inside], pivoting=True)
    shared = inside[order[: np.sum(np.abs(np.diag(lengths)) > _WEAKEST)]]
    places = qr(np.linalg.solve(triangle, along[:, shared]).T, pivoting=True)[2][: len(shared)]
    triangle[:, places] = along[:, shared]
    return (
        (places, shared)
        if np.linalg.svd(triangle, compute_uv=False)[-1] > _WEAKEST
        else (none, none)
    )
