"""The constraints as linear rows, and the problems that have rows which only a MIP can state."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.problem import Problem
from miqp_select.search.pool import Scores

_SLACK = 1e-9  # of a row's terms, for coefficients that were solved for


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


def rows_of(problem: Problem) -> Rows:
    """An item's cost is spread over its terms, so for an item of several this is a relaxation."""
    width, total = len(problem.owners), problem.loss.basis.total
    rows = problem.rows if isinstance(problem, WithRows) else Rows.empty(problem.n_terms, width)
    if (spending := problem.constraints.spending) is not None:
        shares = spending.members / np.maximum(spending.members.sum(axis=1, keepdims=True), 1)
        for costs, budget in zip(spending.costs, spending.budgets, strict=True):
            rows = rows.plus(costs @ shares, np.zeros(width), budget)
    for sign in (-1, 1) if len(total) else ():
        rows = rows.plus(np.zeros(problem.n_terms), sign * total[1:-1], sign * total[0])
    return rows


def bounds_of(problem: Problem) -> Floats:
    """The lower and the upper bound of each scaled column, while it is used."""
    if problem.scorer.bounds is None:
        return np.outer([-np.inf, np.inf], np.ones(len(problem.owners)))
    return problem.scorer.bounds[:, 1:]


@dataclass(frozen=True)
class WithRows(Problem):
    """A problem with rows on its coefficients that the kernels do not know."""

    rows: Rows

    def evaluate(self, subsets: Mask) -> Scores:
        scores = self.scorer._replace(bounds=None).evaluate(subsets)
        rows, (lower, upper) = rows_of(self).where(True), bounds_of(self)
        train, held_out = self.loss.squares("highs")
        for i in np.flatnonzero(np.isfinite(scores.losses)):
            used, coefs = scores.subsets[i, self.owners], np.zeros(len(lower))
            unit, spent = np.eye(used.sum()), rows.terms @ scores.subsets[i]
            normals = np.vstack([rows.coefs[:, used], unit, -unit])
            room = np.concatenate([rows.limits - spent, upper[used], -lower[used]])
            binds, idle = normals.any(axis=1) & (room < np.inf), ~normals.any(axis=1)
            X, y = train[:, 1:][:, used], train[:, 0]
            coefs[used] = (
                _least_squares_within(X, y, normals[binds], room[binds])
                if binds.any()
                else scores.fits[i, 1:-1][used]
            )
            errors = (held_out if len(held_out) else train) @ np.append(1.0, -coefs)
            feasible = np.isfinite(coefs).all() and (room[idle] >= -1e-12).all()
            scores.losses[i] = errors @ errors if feasible else np.inf
            residuals = self.loss.basis.reduction.factor @ np.append(1.0, -coefs)
            scores.fits[i, :-1] = np.append(residuals @ residuals, coefs)
        return scores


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
    return coefs if (normals @ coefs - limits <= _SLACK * sizes).all() else coefs + np.nan
