"""A linear model below the quadratic loss, since HiGHS takes no MIQP.

With H = R'R + SS' and an anchor a, the loss is linear in x apart from the squares of R(x - a), and
one square v² for each term, where v = S'x. Each square lies above its tangents. A term's v is 0
unless its z is 1, so v² = v²/z, whose tangents are the perspective cuts 2pv - p²z. Those charge
for using a term in part, which big-M links alone do not.

Any tangents are valid. They are put where `search.tilt` says that the relaxation's minimum is, so
that HiGHS starts from the native bound. They enter as variables, not rows: the simplex method
crosses several of those in a step, and its basis stays small.
"""

import contextlib
from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.search.space import FREE, IN
from miqp_select.solvers.mip.linear_rows import Unsettled, least_squares_within
from miqp_select.solvers.mip.master import LEVEL, PRECISION, Master, linear
from miqp_select.solvers.mip.region import is_definite

_TILT_SHARE = 0.995  # of the most that leaves the rest convex
# These affect only speed. The ratio is between one tangent point and the next.
_RATIO, _FIRST, _FIRST_OF_TERM = 1.7, 0.5, 0.8
_MOST_POINTS = 16


def approximate(master: Master, tilt: Floats, fit: Floats | None) -> None:
    """Set the master's objective. It is exact at `fit`, which like `tilt` is by scaled column."""
    tilt = tilt[master.columns] * master.units * np.sqrt(LEVEL / master.level)
    terms, split = _split_diagonal(master, tilt)
    prices, lowest, depth = _relaxation(master, split, np.sqrt(master.widths[terms]))
    anchor = lowest if fit is None else master.scaled(fit)
    flat, root = master.expand(split, anchor)
    # Subsets differ by a share of the depth, or by the noise in one row, whichever is less.
    step = np.sqrt(min(depth / max(len(root), 1), LEVEL / master.loss_rows))
    reach = np.sqrt(depth) + np.linalg.norm(root @ (anchor - lowest))
    squares = _squares(master, root, anchor, _spaced(_FIRST * step, reach))
    around = _spaced(_FIRST_OF_TERM * step, np.sqrt(depth))
    points = prices[:, None] + np.append(-around, around)
    if fit is not None:
        points = np.column_stack([points, anchor @ split])
    master.minimise(flat + squares + _perspectives(master, terms, split, points))


def _split_diagonal(master: Master, tilt: Floats) -> tuple[Any, Floats]:
    """Free terms, and S with a column for each, such that H - SS' is still positive definite.

    With no tilt, each column gets the same share of the most that it could take alone.
    """
    free, hessian = np.flatnonzero(master.state == FREE), master.form[1:, 1:]
    members = master.owners[:, None] == free
    if not members.any() or not is_definite(hessian):
        return free[:0], np.zeros((len(hessian), 0))
    inverse = np.linalg.inv(hessian)
    if not tilt[members.any(axis=1)].any():
        tilt = np.copysign(np.diag(inverse) ** -0.5, inverse @ master.form[1:, 0])
    split = members * tilt[:, None]
    split *= min(np.sqrt(_TILT_SHARE / np.linalg.eigvalsh(split.T @ inverse @ split)[-1]), 1.0)
    return free[split.any(axis=0)], split[:, split.any(axis=0)]


def _relaxation(master: Master, split: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
    """Each term's price tw, the x that minimises the quadratic tilted by those, and how far that
    minimum is below the cutoffs, which is the most that all the squares can add up to."""
    rest, slopes = master.form[1:, 1:] - split @ split.T, master.form[1:, 0]
    tilt, rooms = split @ weights, master.sizes - master.widths[master.state == IN].sum()
    plain, bent = np.linalg.lstsq(rest, np.column_stack([slopes, tilt]))[0].T
    even = np.sqrt(np.ptp(master.cutoffs) / max(int(np.ptp(rooms)), 1))
    t = float(np.clip(even, *abs(tilt @ plain) / (tilt @ bent + rooms[[-1, 0]].clip(1))))
    t, rows = np.copysign(t, tilt @ plain), master.rows
    lowest, limits = plain - t * bent, rows.limits - rows.terms.clip(max=0).sum(axis=1)
    inside = np.clip(lowest, *master.box)
    if (len(limits) or (inside != lowest).any()) and is_definite(rest):
        root = np.linalg.cholesky(rest).T
        with contextlib.suppress(Unsettled):
            found = least_squares_within(
                root / 1e3, root @ lowest / 1e3, rows.coefs, limits, master.box
            )
            inside = inside if found is None else found
    height = master.form[0, 0] + inside @ (rest @ inside - 2 * (slopes - t * tilt))
    depth = (master.cutoffs + t * t * rooms).max() - height
    return t * weights, inside, max(depth, PRECISION)


def _spaced(first: float, last: float) -> Floats:
    count = int(np.log(max(last / first, 1.0)) / np.log(_RATIO)) + 1
    return np.append(0.0, np.geomspace(first, last, min(count, _MOST_POINTS)))


def _squares(master: Master, root: Floats, anchor: Floats, points: Floats) -> Any:
    """The upper envelope of tangents to each square of `root @ (x - anchor)`. Each straight piece
    is a bounded variable whose cost is its slope."""
    # Two tangents to a square cross midway between their points.
    lengths = [*np.diff((points[:-1] + points[1:]) / 2, prepend=0.0).tolist(), None] * 2
    pieces = master.variables("piece", [(0, length) for length in lengths] * len(root))
    signs = np.repeat([-1.0, 1.0], len(points))
    for i, row in enumerate(root):
        own = pieces[i * len(signs) : (i + 1) * len(signs)]
        master.add(linear(np.append(row, signs), master.x + own) == row @ anchor)
    return linear(np.tile(2 * points, 2 * len(root)), pieces)


def _perspectives(master: Master, terms: Any, split: Floats, points: Floats) -> Any:
    """Each term's (v, v²) is a mixture, with total weight z, of the corners of its envelope.

    The first and last corners are v's big-Ms, so a term of one column needs no other links.
    """
    corners, heights = [], []
    for tilt, own in zip(split.T, points, strict=True):
        ends = np.sort(master.used * tilt, axis=0).sum(axis=1)
        own = np.unique(own.clip(*ends))
        corners.append(np.unique(np.append(ends, (own[:-1] + own[1:]) / 2)))
        heights.append((2 * np.outer(corners[-1], own) - own**2).max(axis=1))
    shares = master.variables("share", [(0, 1)] * sum(map(len, corners)))
    unused = iter(shares)
    for term, tilt, own in zip(terms, split.T, corners, strict=True):
        mixed, size = [next(unused) for _ in own], np.abs(tilt).max()
        master.add(linear(np.append(-1.0, np.ones(len(own))), [master.z[term], *mixed]) == 0)
        master.add(linear(np.append(tilt, -own) / size, master.x + mixed) == 0)
    alone = np.bincount(master.owners)[master.owners] == 1
    tied = alone & split.any(axis=1) & (master.used[0] <= master.used[1])
    master.link(np.flatnonzero(~tied))
    return linear(np.concatenate([np.zeros(0), *heights]), shares)
