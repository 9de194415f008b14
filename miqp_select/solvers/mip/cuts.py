"""A linear model below the quadratic loss, since HiGHS takes no MIQP.

With H = R'R + SS' and an anchor a, the loss is linear in x apart from the squares of R(x - a), and
one square v² for each term, where v = S'x. Each square lies above its tangents. A term's v is 0
unless its z is 1, so v² = v²/z, whose tangents are the perspective cuts 2pv - p²z. Those charge
for using a term in part, which big-M links alone do not.
"""

from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.search.space import FREE, IN
from miqp_select.solvers.mip.master import LEVEL, Master, linear
from miqp_select.solvers.mip.quadratic import Expansion, split_diagonal

_RATIO = 1.3  # between one tangent point and the next, which misses a square by under 2%
_AROUND_PRICE = np.array([0.6, 0.8, 1.0, 1.2, 1.5, 1.9, 2.4, 3.2])
_AROUND_ANCHOR = np.array([0.75, 0.9, 1.0, 1.1, 1.25])
_SMALLEST_POINT = 1e-4  # a tangent nearer 0 adds nothing that a solver could tell from noise


class OuterApproximation:
    """Sets the master's objective, which is exact at the master's anchor."""

    def __init__(self, master: Master, tilt: Floats) -> None:
        self.master, free = master, np.flatnonzero(master.state == FREE)
        split = split_diagonal(master.form, tilt * master.units, master.owners[:, None] == free)
        self.terms, self.split = free[split.any(axis=0)], split[:, split.any(axis=0)]
        self.v = master.define("v", self.split.T, np.zeros(len(self.terms)))
        self.w = master.variables("w", [(0, None)] * len(self.terms))
        rest = Expansion.of(master.form, self.split, master.anchor)
        flat = rest.constant + linear(rest.gradient, master.x)
        master.minimise(flat + self._squares(rest.root) + sum(self.w))
        prices, reach = self._price() * _AROUND_PRICE, np.abs(self.split).sum(axis=0)
        for i, anchor in enumerate(master.anchor @ self.split):
            for point in np.concatenate([prices, -prices, anchor * _AROUND_ANCHOR]).tolist():
                if abs(point) < 1.5 * reach[i]:
                    self._cut(i, point)

    def refine(self, coefs: Floats) -> None:
        """Add the perspective cuts that are tight at these coefficients."""
        for i, point in enumerate((coefs / self.master.units @ self.split).tolist()):
            self._cut(i, point)

    def _cut(self, i: int, p: float) -> None:
        if abs(p) > _SMALLEST_POINT:
            z = self.master.z[self.terms[i]]
            self.master.add(self.w[i] - 2 * p * self.v[i] + p * p * z >= 0)

    def _squares(self, root: Floats) -> Any:
        """The upper envelope of tangents to each square of `root @ (x - anchor)`.

        Each straight piece is a bounded variable whose cost is its slope. The simplex method
        crosses several of those in a step, where it would pivot on each tangent that was a row.
        """
        master, form = self.master, self.master.form
        lowest = form[0, 0] - form[1:, 0] @ np.linalg.lstsq(form[1:, 1:], form[1:, 0])[0]
        depth = max(LEVEL - lowest, _SMALLEST_POINT)  # about the most that the squares add up to
        # Subsets differ by a share of that, or by the noise in one row, whichever is less.
        first = 0.15 * np.sqrt(min(depth / max(len(root), 1), LEVEL / master.loss_rows))
        count = int(np.log(np.sqrt(depth) / 2 / first) / np.log(_RATIO)) + 2
        points = np.append(0.0, first * _RATIO ** np.arange(count))
        # Two tangents to a square cross midway between their points.
        lengths = [*np.diff((points[:-1] + points[1:]) / 2, prepend=0.0).tolist(), None] * 2
        pieces = master.variables("piece", [(0, length) for length in lengths] * len(root))
        signs = np.repeat([-1.0, 1.0], len(points))
        for i, row in enumerate(root):
            own = pieces[i * len(signs) : (i + 1) * len(signs)]
            master.add(linear(np.append(row, signs), master.x + own) == row @ master.anchor)
        return linear(np.tile(2 * points, 2 * len(root)), pieces)

    def _price(self) -> float:
        """The |v|/z of a term that the relaxation uses in part, where cuts are needed most.

        It is the t of `search.tilt`.
        """
        master, tilt = self.master, self.split.sum(axis=1)
        if not len(self.terms):
            return 0.0
        bent = np.linalg.solve(master.form[1:, 1:] - self.split @ self.split.T, tilt)
        room = max(master.sizes[-1] - master.widths[master.state == IN].sum(), 1)
        slope = np.ptp(master.cutoffs) / max(int(np.ptp(master.sizes)), 1)
        return max(np.sqrt(slope), abs(bent @ master.form[1:, 0]) / (bent @ tilt + room))
