"""Linear constraints on the inclusion vector, and bounds on coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Mask

_SLACK = 1e-12  # of a row's terms, so that costs of 0.1 and 0.2 meet a budget of 0.3
_FIT_SLACK = 1e-9  # likewise, for coefficients that were solved for


class Rows(NamedTuple):
    """Inequalities `terms @ z + coefs @ b <= limits`, for a subset z and scaled coefficients b."""

    terms: Floats
    coefs: Floats
    limits: Floats

    @classmethod
    def empty(cls, n_terms: int, n_columns: int) -> "Rows":
        return cls(np.zeros((0, n_terms)), np.zeros((0, n_columns)), np.zeros(0))

    def plus(self, terms: Floats | Mask, coefs: Floats, limit: float) -> "Rows":
        return Rows(
            np.vstack([self.terms, terms]),
            np.vstack([self.coefs, coefs]),
            np.append(self.limits, limit),
        )

    def where(self, on_coefficients: bool) -> "Rows":
        return Rows._make(part[self.coefs.any(axis=1) == on_coefficients] for part in self)

    def room(self, subsets: Mask) -> Floats:
        """What each subset leaves of each limit."""
        slack = _SLACK * (subsets @ np.abs(self.terms.T) + np.abs(self.limits))
        return self.limits - subsets @ self.terms.T + slack


@dataclass(frozen=True)
class Constraints:
    """What a model must meet beyond the rules. A column's bounds hold only while it is used."""

    rows: Rows
    lower: Floats  # by scaled column
    upper: Floats

    @property
    def binds(self) -> Mask:
        """The columns whose coefficients are constrained."""
        return np.isfinite(self.lower) | np.isfinite(self.upper) | self.rows.coefs.any(axis=0)

    @property
    def on_coefficients(self) -> bool:
        return bool(self.binds.any())

    def admit(self, subsets: Mask) -> Mask:
        """Whether each subset meets the rows that have no coefficient in them."""
        return self.rows.where(on_coefficients=False).room(subsets).min(axis=1, initial=0.0) >= 0

    def hold(self, subsets: Mask, used: Mask, coefs: Floats) -> Mask:
        """Whether the coefficients of each subset, which has the `used` columns, are allowed."""
        rows = self.rows.where(on_coefficients=True)
        inside = ~used | ((self.lower <= coefs) & (coefs <= self.upper))
        met = np.hstack([inside, coefs @ rows.coefs.T <= rows.room(subsets)])
        return np.asarray(met.all(axis=1))

    def fit(self, data: Floats, subset: Mask, used: Mask) -> Floats:
        """The allowed coefficients that best fit column 0 of `data`. NaN if none are allowed."""
        from scipy.optimize import lsq_linear  # slow to import

        rows, lower, upper = self.rows.where(True), self.lower[used], self.upper[used]
        y, X, coefs = data[:, 0], data[:, 1:][:, used], np.zeros(len(used))
        normals, room = rows.coefs[:, used], rows.room(subset)
        active = normals.any(axis=1)
        if (room[~active] < 0).any():
            return coefs + np.nan
        if active.any():
            unit = np.eye(len(lower))
            normals = np.vstack([normals[active], unit, -unit])
            room = np.concatenate([room[active], upper, -lower])
            found = _least_squares_within(X, y, normals[room < np.inf], room[room < np.inf])
        else:
            bounds = lower, np.nextafter(upper, np.inf)  # SciPy refuses equal bounds
            found = lsq_linear(X, y, bounds, "bvls", tol=1e-15, max_iter=100 + 10 * len(lower)).x
        coefs[used] = np.clip(found, lower, upper)
        return coefs


def _least_squares_within(X: Floats, y: Floats, normals: Floats, limits: Floats) -> Floats:
    """Minimise |y - Xb| subject to `normals @ b <= limits`. NaN if no b meets that.

    With X = QR and b = R⁻¹(Q'y + u), this asks for the shortest u in a polyhedron, whose dual is
    a non-negative least-squares problem (Lawson and Hanson's reduction).
    """
    from scipy.optimize import nnls

    # The extra rows make R invertible, and add less to the loss than rounding does.
    q, r = np.linalg.qr(np.vstack([X, 1e-12 * np.eye(X.shape[1])]))
    inverse = np.linalg.inv(r)
    free, faces = inverse @ (q[: len(y)].T @ y), normals @ inverse
    lengths = np.linalg.norm(faces, axis=1)
    faces, excess = faces / lengths[:, None], (normals @ free - limits) / lengths
    if (distance := excess.max()) <= 0:
        return free
    system = np.vstack([-faces.T, excess / distance])
    target = np.eye(len(system))[-1]
    tight = nnls(system, target, maxiter=100 + 30 * len(limits))[0] > 0
    # Solving the tight rows afresh keeps more digits than the dual's residual has.
    coefs = free - inverse @ np.linalg.lstsq(faces[tight], excess[tight], rcond=None)[0]
    sizes = np.abs(normals) @ (np.abs(coefs) + np.abs(free)) + np.abs(limits)
    return coefs if (normals @ coefs - limits <= _FIT_SLACK * sizes).all() else coefs + np.nan
