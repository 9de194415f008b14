"""Proven big-Ms: where the coefficients of any subset with a low enough loss must lie.

Each fact used here has the form |y - Ab|² <= level. That is an ellipsoid, on which any linear
function of b has a known range.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.errors import InputError, say
from miqp_select.losses.holdout.normal_equations import SAFE_MULTIPLIER
from miqp_select.problem import Problem
from miqp_select.search.space import FREE, IN, OUT
from miqp_select.solvers.mip.linear_rows import WORST_LOSS, WithRows, bounds_of, rows_of

# Of a Gram matrix. Rounding then moves a loss by about 1e-8 of itself, well within a proof's
# tolerance. MILP bounds have been seen to exceed a feasible loss at 7e8.
MAX_CONDITION = 1e8
_LEAST_CURVATURE = 1e-10  # as a share of the largest, for a matrix to count as positive definite


class Untrusted(Exception):
    """The data allow no big-Ms with which a solver's bound is a proof. The message says why."""


class Region(NamedTuple):
    """What is left to decide. Included columns with no constraint on them are projected out."""

    state: Ints  # by term
    columns: Ints  # the scaled columns that are left
    train: Floats  # the response, then those columns
    held_out: Floats  # the same on the validation rows, if any
    coefs: Floats  # the least and the most that each coefficient can be
    slacks: Floats  # with validation rows: likewise for each side of the normal equations
    form: Floats  # see `loss_form`


class Ellipsoid(NamedTuple):
    """The points `centre + axes @ u` with |u| <= 1."""

    centre: Floats
    axes: Floats

    @classmethod
    def of(cls, data: Floats, level: float) -> "Ellipsoid | None":
        """All b with |y - Ab|² <= level, for data [y, A]. None if there are none."""
        y, A = data[:, 0], data[:, 1:]
        left, lengths, right = np.linalg.svd(A, full_matrices=False)
        centre = right.T @ (left.T @ y / lengths)
        rounding = 1e-13 * (1 + np.abs(centre).sum())
        room = (np.sqrt(max(level, 0.0) * (1 + 1e-7)) + rounding) ** 2
        room -= np.sum((y - A @ centre) ** 2)
        return cls(centre, right.T / lengths * np.sqrt(room)) if room >= 0 else None

    def span(self, functions: Floats) -> Floats:
        """The least and the most of each row of `functions @ b`."""
        reach = np.linalg.norm(functions @ self.axes, axis=1)
        return functions @ self.centre + np.outer([-1, 1], reach)


def condition(columns: Floats) -> float:
    """Of their Gram matrix."""
    rows, width = columns.shape
    return np.inf if rows < width else float(np.linalg.cond(columns)) ** 2 if width else 1.0


def is_definite(matrix: Floats) -> bool:
    values = np.linalg.eigvalsh(matrix)
    return not len(values) or bool(values[0] > _LEAST_CURVATURE * values[-1])


def loss_form(train: Floats, held_out: Floats, multipliers: Floats) -> Floats:
    """[[a, c'], [c, H]], such that a - 2c'b + b'Hb is the loss wherever b is a subset's fit.

    Such a b has b_j (A'(Ab - y))_j = 0 on the training rows, so the loss on validation rows can
    take any multiples of these. They are the native bound's if that leaves H positive definite.
    """
    gram = train.T @ train
    if not len(held_out):
        return gram
    for tried in multipliers, np.full(len(multipliers), SAFE_MULTIPLIER):
        each = np.append(0.0, tried)
        form = held_out.T @ held_out + gram * np.add.outer(each, each) / 2
        if is_definite(form[1:, 1:]):
            break
    return form


def check_fits_are_plain(problem: Problem) -> None:
    """Under validation rows, the models tie each chosen column to its training normal equation."""
    held = not problem.scorer.strict or problem.constraints.total is not None
    if problem.loss.name == "validation" and (held or isinstance(problem, WithRows)):
        template = (
            "With {validation=}, the MIQP cannot judge a fit that a constraint holds away from "
            "least squares. Of the constraints on coefficients, it takes only signs, on single "
            "columns that no rule calls for. {best_subset()} with the default {--solver} takes any "
            "{--signs}, {--coef_bounds} and {--coef_sum}."
        )
        raise InputError(say(template))


def ceiling(problem: Problem, state: Ints) -> float:
    """A loss that no eligible subset which agrees with `state` exceeds."""
    train, held_out = problem.loss.squares("highs")
    if len(held_out):
        # No subset's fitted values on the training rows are longer than the response, which is 1.
        columns = np.flatnonzero(np.append(True, state[problem.owners] != OUT))
        train, held_out = train[:, columns], held_out[:, columns]
        stretch = np.linalg.norm(held_out[:, 1:] @ np.linalg.pinv(train[:, 1:]))
        return float(np.linalg.norm(held_out[:, 0]) + stretch + 1e-6) ** 2
    if isinstance(problem, WithRows):
        return WORST_LOSS
    # No fit is worse than the allowed coefficients nearest 0, once moved to make up any total.
    sizes, total = np.abs(np.clip(0.0, *bounds_of(problem))), np.abs(problem.loss.basis.total)
    size, weights = sizes.sum(), total[1:-1]
    if weights.any():
        size += (total[0] + weights @ sizes) / weights[weights > 0].min()
    return float(1 + size * np.linalg.norm(train, axis=0).max()) ** 2


def find_region(problem: Problem, state: Ints, multipliers: Floats, level: float) -> Region | None:
    """The region of the subsets that agree with `state` and have a loss of at most `level`.

    It is None if there are no such subsets. `multipliers` are for `loss_form`, by scaled column.
    """
    (train, held_out), owners, state = problem.loss.squares("highs"), problem.owners, state.copy()
    # The square of what the coefficients lack of a total adds curvature, and nothing to the loss.
    train = np.vstack([train, problem.loss.basis.total[:-1].reshape(-1, train.shape[1])])
    data, fit_rows = np.vstack([train, held_out]), len(train)
    allowed, tied = bounds_of(problem), np.count_nonzero(rows_of(problem).coefs, axis=0) > 0
    live = (data[:fit_rows, 1:].any(axis=0) | tied) & (state[owners] != OUT)
    boxed = _needs_box(problem, data[:fit_rows, 1:], live, allowed)
    bound = tied | np.isfinite(allowed).any(axis=0)
    while True:
        live &= state[owners] != OUT
        settled = live & (state[owners] == IN) & ~bound
        columns = np.flatnonzero(live & ~settled)
        train, held_out = _projected(data, fit_rows, settled, columns)
        form = loss_form(train, held_out, multipliers[columns])
        limits = allowed[:, columns]
        box = np.where(state[owners[columns]] == IN, limits, _with_zero(limits))
        spans = _spans(train, held_out, form, level, box if boxed else None)
        if spans is None:
            return None
        coefs, slacks = np.split(spans, [len(columns)], axis=1)
        # Bounds that the coefficients cannot reach anyway need not be kept.
        idle = (limits[0] <= coefs[0]) & (coefs[1] <= limits[1]) & ~tied[columns] & (not boxed)
        bound[columns[idle]] = False
        needed, barred = np.zeros((2, problem.n_terms), bool)
        needed[owners[columns[_lacks_zero(coefs)]]] = True
        barred[owners[columns[(coefs[0] > limits[1]) | (coefs[1] < limits[0])]]] = True
        barred[owners[columns[np.flatnonzero(_lacks_zero(slacks))]]] = True
        if (barred & (needed | (state == IN))).any() or (spans[0] > spans[1]).any():
            return None
        state[needed], state[barred] = IN, OUT
        if not barred.any() and not ((state[owners] == IN) & ~bound)[columns].any():
            coefs = np.clip(coefs, *box)
            return Region(state, columns, train, held_out, coefs, slacks, form)


def outer_region(problem: Problem) -> list[Floats]:
    """A Region's `coefs` and `slacks` for all columns, which hold for the fit of every subset."""
    (train, held_out), width = problem.loss.squares("highs"), len(problem.owners)
    allowed, live = bounds_of(problem), np.count_nonzero(train[:, 1:], axis=0) > 0
    box = _with_zero(allowed[:, live]) if _needs_box(problem, train[:, 1:], live, allowed) else None
    train, held_out = train[:, np.append(True, live)], held_out[:, np.append(True, live)]
    form = loss_form(train, held_out, np.ones(live.sum()))
    spans = np.zeros((2, 2 if len(held_out) else 1, width))
    found = _spans(train, held_out, form, ceiling(problem, np.full(problem.n_terms, FREE)), box)
    spans[:, :, live] = np.reshape(found, (*spans.shape[:2], -1))  # type: ignore[arg-type]
    return [np.clip(spans[:, 0], *allowed), spans[:, 1:].reshape(2, -1)]


def check_scale(region: Region, level: float) -> None:
    """Refuse a region in which the loss is a small difference between large numbers."""
    sizes = np.append(1.0, np.abs(region.coefs).max(axis=0, initial=0.0))
    spread = np.sum(sizes * np.sqrt(np.abs(np.diag(region.form)))) ** 2 / level
    if spread > MAX_CONDITION:
        raise Untrusted(f"the big-Ms allow terms {spread:.0e} times the size of the loss")


def _needs_box(problem: Problem, train: Floats, live: Mask, allowed: Floats) -> bool:
    """Whether the data confine the coefficients only together with the user's bounds."""
    if (found := condition(train[:, live])) <= MAX_CONDITION:
        return False
    # The model counts columns, which is a criterion's size only if each adds to the rank.
    ranking = problem.ranking
    countable = ranking.counts_terms or problem.full_rank or (ranking.step > problem.has_groups)
    box_rows = _box_rows(_with_zero(allowed[:, live]))
    if countable and condition(np.vstack([train[:, live], box_rows[:, 1:]])) <= MAX_CONDITION:
        return True
    raise Untrusted(
        f"the columns are too nearly collinear (condition number {found:.0e} of X'X)"
        if problem.full_rank
        else "some columns depend linearly on others, or outnumber the rows"
    )


def _box_rows(box: Floats) -> Floats:
    """Data [y, A] with |y - Ab|² <= 1 for every b in the box, whose sides may be infinite."""
    finite = np.isfinite(box).all(axis=0)
    lower, upper = box[:, finite]
    weights = 1 / np.maximum((upper - lower) / 2, 1.0) / np.sqrt(max(finite.sum(), 1))
    return np.column_stack([(lower + upper) / 2, np.eye(box.shape[1])[finite]]) * weights[:, None]


def _projected(data: Floats, fit_rows: int, settled: Mask, columns: Ints) -> list[Floats]:
    """The residuals of the response and the `columns` from a training fit on the settled ones."""
    rest, basis = data[:, np.append(0, columns + 1)], data[:, 1:][:, settled]
    q, r = np.linalg.qr(basis[:fit_rows])
    return np.split(rest - basis @ solve_triangular(r, q.T @ rest[:fit_rows]), [fit_rows])


def _spans(
    train: Floats, held_out: Floats, form: Floats, level: float, box: Floats | None
) -> Floats | None:
    """The range of each coefficient, then with validation rows of each entry of A'(Ab - y)."""
    y, A = train[:, 0], train[:, 1:]
    functions, offsets = np.eye(A.shape[1]), np.zeros(A.shape[1])
    if not len(held_out):
        facts = [(train, level) if box is None else (np.vstack([train, _box_rows(box)]), level + 1)]
    else:
        functions, offsets = np.vstack([functions, A.T @ A]), np.append(offsets, A.T @ y)
        # Every fit is at right angles to its residual, so it is on the sphere with diameter y.
        facts = [(np.column_stack([y / 2, A]), float(y @ y) / 4)]
        if condition(held_out[:, 1:]) <= MAX_CONDITION:
            facts.append((held_out, level))
        if condition(form[1:, 1:]) <= MAX_CONDITION**2:
            root = np.linalg.cholesky(form[1:, 1:])
            target = solve_triangular(root, form[1:, 0], lower=True)
            height = level + target @ target - form[0, 0] * (1 - 1e-7)
            facts.append((np.column_stack([target, root.T]), height))
    spans = []
    for fact in facts:
        if (ellipsoid := Ellipsoid.of(*fact)) is None:
            return None
        spans.append(ellipsoid.span(functions) - offsets)
    return np.array([np.max(spans, axis=0)[0], np.min(spans, axis=0)[1]])


def _with_zero(intervals: Floats) -> Floats:
    return np.array([np.minimum(intervals[0], 0.0), np.maximum(intervals[1], 0.0)])


def _lacks_zero(intervals: Floats) -> Mask:
    return (intervals[0] > 0) | (intervals[1] < 0)
