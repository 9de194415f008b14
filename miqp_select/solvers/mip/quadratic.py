"""The loss as a convex quadratic, and the diagonal that is split off it for perspective cuts."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Mask
from miqp_select.losses.holdout.normal_equations import SAFE_MULTIPLIER

_LEAST_CURVATURE = 1e-10  # as a share of the largest, for a matrix to count as positive definite
_TILT_SHARE = 0.995  # of the most that leaves the rest convex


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
        if _is_definite(form[1:, 1:]):
            break
    return form


def split_diagonal(form: Floats, tilt: Floats, members: Mask) -> Floats:
    """S, with a column for each free term, such that H - SS' is still positive definite.

    `members` marks each term's columns. Any such S is valid, so `tilt` gives only its shape, and
    where there is no tilt, each column gets the same share of the most that it could take alone.
    """
    hessian = form[1:, 1:]
    if not members.any() or not _is_definite(hessian):
        return np.zeros(members.shape)
    inverse = np.linalg.inv(hessian)
    if not tilt[members.any(axis=1)].any():
        tilt = np.copysign(np.diag(inverse) ** -0.5, inverse @ form[1:, 0])
    split = members * tilt[:, None]
    return split * np.sqrt(_TILT_SHARE / np.linalg.eigvalsh(split.T @ inverse @ split)[-1])


class Expansion(NamedTuple):
    """The quadratic less |S'b|², as `constant + gradient @ b + |root @ (b - anchor)|²`."""

    constant: float
    gradient: Floats
    root: Floats

    @classmethod
    def of(cls, form: Floats, split: Floats, anchor: Floats) -> "Expansion":
        rest = root = form[1:, 1:] - split @ split.T
        if len(rest):
            # Pivoted Cholesky: what it leaves out of a singular matrix only lowers the square.
            triangle, order, rank, _ = lapack.dpstrf(rest)
            root = np.triu(triangle)[:rank, np.argsort(order)]
        return cls(form[0, 0] - anchor @ rest @ anchor, 2 * (rest @ anchor - form[1:, 0]), root)


def _is_definite(matrix: Floats) -> bool:
    values = np.linalg.eigvalsh(matrix)
    return not len(values) or bool(values[0] > _LEAST_CURVATURE * values[-1])
