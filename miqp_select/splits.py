"""Folds, from a number, from labels or from a scikit-learn splitter."""

from numbers import Integral
from typing import Any

import numpy as np

from miqp_select.arrays import Ints
from miqp_select.design import Design
from miqp_select.errors import InputError
from miqp_select.options import check_number

Split = tuple[Ints, Ints]


def make_splits(design: Design, folds: Any, groups: Any = None) -> list[Split]:
    """(training, held-out) positions among the design's training rows.

    A number of folds deals the rows out at random, the same way each time. Labels, `groups` and
    ready-made pairs of positions refer to the user's rows, before any were dropped.
    """
    n = len(design.rows)
    if hasattr(folds, "split") and not isinstance(folds, str):
        labels = None if groups is None else _labels(design, "groups", groups)
        return list(folds.split(design.train.X, design.train.y, labels))
    if isinstance(folds, Integral):
        check_number("folds", folds, whole=True, least=2, most=n)
        units = np.arange(n) if groups is None else _labels(design, "groups", groups)
        labels = np.random.default_rng(0).permutation(units.max() + 1)[units] % int(folds)
    elif not np.iterable(folds) or isinstance(folds, str):
        raise InputError(f"folds={folds!r}: give a number, a label for each row, or a splitter.")
    elif (folds := list(folds)) and isinstance(folds[0], tuple | list):
        place = np.full(design.n_given, -1)
        place[design.rows] = np.arange(n)
        return [(place[a][place[a] >= 0], place[b][place[b] >= 0]) for a, b in folds]
    else:
        labels = _labels(design, "folds", folds)
    if len(distinct := np.unique(labels)) < 2:
        raise InputError("All the rows are in one fold. Give at least two labels.")
    return [(np.flatnonzero(labels != f), np.flatnonzero(labels == f)) for f in distinct]


def _labels(design: Design, name: str, values: Any) -> Ints:
    import pandas as pd

    values = np.asarray(values, dtype=object)
    if values.shape != (design.n_given,):
        raise InputError(
            f"{name} has shape {values.shape}. Give one label for each of the "
            f"{design.n_given} rows."
        )
    codes = pd.factorize(values[design.rows], sort=True)[0]
    if (codes < 0).any():
        raise InputError(f"{name} has no label at row {design.rows[codes.argmin()]}. Fill it in.")
    return codes


def partition(design: Design, folds: Any) -> list[Ints]:
    """The held-out rows of folds in which each row is held out once, and otherwise trains."""
    n = len(design.rows)
    splits = make_splits(design, min(10, n) if folds is None else folds)
    held = [test for _, test in splits if len(test)]
    once = np.array_equal(np.sort(np.concatenate(held)), np.arange(n))
    if not once or any(len(np.setdiff1d(train, test)) + len(test) != n for train, test in splits):
        raise InputError(
            "criterion='kfold' needs folds that hold out each row once and train on all the "
            "others. For time series or repeated splits, use best_subset_cv."
        )
    return held
