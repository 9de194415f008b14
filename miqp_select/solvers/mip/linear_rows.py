"""Linear rows on the coefficients, and the problems that have rows which only a MIP can state."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.errors import InputError
from miqp_select.problem import Problem
from miqp_select.problem.core import Scorer
from miqp_select.search.pool import Scores

# Added rows can push coefficients anywhere, so a model that fits this many times worse than the
# empty one is taken to be infeasible.
WORST_LOSS = 1e4
_SLACK = 1e-9  # of a row's terms, and of the loss, for coefficients that were solved for


class Rows(NamedTuple):
    """Inequalities `terms @ z + coefs @ b <= limits`, for a subset z and scaled coefficients b."""

    terms: Floats
    coefs: Floats
    limits: Floats

    @classmethod
    def of(cls, table: Floats, n_terms: int) -> "Rows":
        """From the three side by side."""
        return cls(table[:, :n_terms], table[:, n_terms:-1], table[:, -1])

    def take(self, rows: Mask) -> "Rows":
        return Rows._make(part[rows] for part in self)


def rows_of(problem: Problem) -> Rows:
    """Any total of the coefficients, as two rows, and then any added rows."""
    count, total = problem.n_terms, problem.loss.basis.total
    table = np.zeros((0, count + len(problem.owners) + 1))
    if len(total):
        table = np.outer([-1, 1], np.concatenate([np.zeros(count), total[1:-1], total[:1]]))
    if isinstance(problem, WithRows):
        table = np.vstack([table, np.column_stack(problem.rows)])
    return Rows.of(table, count)


def bounds_of(problem: Problem) -> Floats:
    """The lower and the upper bound of each scaled column, while it is used."""
    if problem.scorer.bounds is None:
        return np.outer([-np.inf, np.inf], np.ones(len(problem.owners)))
    return problem.scorer.bounds[:, 1:]


@dataclass(frozen=True)
class WithRows(Problem):
    """A problem with rows on its coefficients that the kernels do not know."""

    rows: Rows

    @property
    def relaxed(self) -> Scorer:
        """It admits every subset that is eligible, at no higher a loss. The bounds go too, since
        a row may move a coefficient off the bound at which the kernels would call it idle."""
        return self.scorer._replace(bounds=None)

    def evaluate(self, subsets: Mask) -> Scores:
        scores, train = self.relaxed.evaluate(subsets), self.loss.basis.training
        rows, bounds = rows_of(self), bounds_of(self)
        for i in np.flatnonzero(np.isfinite(scores.losses)):
            subset, coefs = scores.subsets[i], np.zeros(len(self.owners))
            used, room = subset[self.owners], rows.limits - rows.terms @ subset
            X, normals = train[:, 1:][:, used], rows.coefs[:, used]
            fit = least_squares_within(X, train[:, 0], normals, room, bounds[:, used])
            coefs[used] = 0.0 if fit is None else fit
            weights = np.append(1.0, -coefs)
            eligible = fit is not None and not self._has_idle_term(subset, coefs)
            scores.losses[i] = np.sum((train @ weights) ** 2) if eligible else np.inf
            rss = np.sum((self.loss.basis.reduction.factor @ weights) ** 2)
            scores.fits[i, :-1] = np.append(rss, coefs)
        return scores

    def _has_idle_term(self, subset: Mask, coefs: Floats) -> bool:
        """Whether a term is held at 0, and neither a rule nor a row calls for it."""
        at_zero = subset & (np.bincount(self.owners, coefs != 0, len(subset)) == 0)
        if not at_zero.any():
            return False
        without, rows = subset & ~np.eye(len(subset), dtype=bool)[at_zero], self.rows
        allowed = [
            _meets(rows.coefs, coefs, rows.limits - rows.terms @ other, np.abs(coefs))
            for other in without
        ]
        return bool(np.isfinite(self.relaxed.evaluate(without).losses[allowed]).any())


class Unsettled(InputError):
    """A fit under added rows could be shown neither to be the best, nor not to exist."""


def least_squares_within(
    X: Floats, y: Floats, normals: Floats, limits: Floats, bounds: Floats
) -> Floats | None:
    """Minimise |y - Xb| within the bounds and `normals @ b <= limits`. None if no b meets them.

    With X = QR and b = R⁻¹(Q'y - u), this asks for the shortest u with Fu >= e, whose dual is a
    non-negative least-squares problem (Lawson and Hanson's reduction). Solvers of that can stop
    short and report success, so only this is relied on: any w >= 0 has |u| >= w'e / |F'w|.
    """
    from scipy.optimize import lsq_linear, nnls

    unit = np.eye(X.shape[1])
    normals, limits = np.vstack([normals, -unit, unit]), np.r_[limits, -bounds[0], bounds[1]]
    empty = ~normals.any(axis=1)
    if (limits[empty] < -1e-12).any():
        return None
    normals, limits = (part[~empty & (limits < np.inf)] for part in (normals, limits))
    # The extra rows make R invertible, and add less to the loss than rounding does.
    q, r = np.linalg.qr(np.vstack([X, 1e-12 * unit]))
    inverse = np.linalg.inv(r)
    free, faces = inverse @ (q[: len(y)].T @ y), normals @ inverse
    lengths = np.linalg.norm(faces, axis=1)
    faces, excess = faces / lengths[:, None], (normals @ free - limits) / lengths
    if (excess <= 0).all():
        return free
    # So that rounding cannot part the two sides of an equality.
    eased = excess - 1e-14 * (np.abs(normals) @ np.abs(free) + np.abs(limits)) / lengths
    system, target = np.vstack([faces.T, eased / excess.max()]), np.append(np.zeros(len(unit)), 1)
    for method in "nnls", "bvls", "trf":
        if method == "nnls":
            weights = nnls(system, target, maxiter=100 + 30 * len(limits))[0]
        else:
            weights = lsq_linear(system, target, (0, np.inf), method, tol=1e-15).x.clip(0)
        height, slope = max(weights @ eased, 0.0), np.linalg.norm(weights @ faces)
        if height**2 > WORST_LOSS * slope**2:
            return None
        # Solving the tight rows afresh keeps more digits than the dual's residual has.
        tight = weights > 1e-12 * weights.max()
        step = np.linalg.lstsq(faces[tight], excess[tight])[0]
        coefs = free - inverse @ step
        sizes = np.abs(coefs) + np.abs(free)
        coefs[np.abs(coefs) <= 1e-12 * sizes] = 0.0
        surplus = step @ step - (height / slope if height else 0.0) ** 2
        loss = np.sum((y - X @ coefs) ** 2)
        if _meets(normals, coefs, limits, sizes) and surplus <= 10 * _SLACK * loss + 1e-26:
            return np.clip(coefs, *bounds)
    raise Unsettled(
        "The added constraints on coefficients are so nearly dependent that a subset could not be "
        "fitted reliably. Remove those that the others imply, or loosen them."
    )


def _meets(normals: Floats, coefs: Floats, limits: Floats, sizes: Floats) -> bool:
    slack = _SLACK * (np.abs(normals) @ sizes + np.abs(limits))
    return bool((normals @ coefs <= limits + slack).all())
