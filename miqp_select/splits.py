"""Ways to split the rows: folds from a number, labels or a splitter, and random draws."""

from numbers import Integral
from typing import Any

import numpy as np

from miqp_select.arrays import Ints
from miqp_select.design import Design
from miqp_select.errors import InputError
from miqp_select.options import check_number

Split = tuple[Ints, Ints]


def make_splits(design: Design, folds: Any, row_groups: Any = None) -> list[Split]:
    """(training, held-out) positions among the design's training rows.

    A number of folds deals the rows out at random, the same way each time; None is ten, or as
    many as the rows allow. Labels, `row_groups` and ready-made pairs of positions refer to the
    user's rows, before any were dropped.
    """
    if hasattr(folds, "test_fold"):  # a PredefinedSplit stands for pairs of the user's rows
        folds = list(folds.split())
    if hasattr(folds, "split") and not isinstance(folds, str):
        groups = None if row_groups is None else _units(design, row_groups)
        try:
            return list(folds.split(design.train.X, design.train.y, groups))
        except ValueError as error:
            remedy = "Change the splitter, or give it groups with row_groups=."
            raise InputError(f"folds={folds!r}: {str(error).rstrip('.')}. {remedy}") from error
    if folds is None or isinstance(folds, Integral):
        units = _units(design, row_groups)
        count = int(units.max()) + 1
        check_number("folds", folds, whole=True, least=2, most=count)
        labels = np.random.default_rng(0).permutation(count)[units] % int(folds or 10)
    elif not np.iterable(folds) or isinstance(folds, str):
        raise InputError(f"folds={folds!r}: give a number, a label for each row, or a splitter.")
    elif row_groups is not None:
        raise InputError("folds= already says where each row goes. Leave row_groups= out.")
    elif (folds := list(folds)) and isinstance(folds[0], tuple | list):
        return _placed(design, folds)
    else:
        labels = _labels(design, "folds", folds)
    if len(distinct := np.unique(labels)) < 2:
        raise InputError("All the rows are in one fold. Give at least two labels.")
    return [(np.flatnonzero(labels != f), np.flatnonzero(labels == f)) for f in distinct]


def random_splits(
    design: Design, count: int, share: float, seed: int, row_groups: Any = None
) -> list[Split]:
    """Random draws of that share of the rows, or of the row groups, each with the rest."""
    check_number("share", share, most=1, optional=False)
    check_number("seed", seed, whole=True, optional=False)
    units, random = _units(design, row_groups), np.random.default_rng(seed)
    total = int(units.max()) + 1
    if not 0 < (size := round(share * total)) < total:
        what = "rows" if row_groups is None else "row groups"
        raise InputError(
            f"share={share!r} of {total} {what} leaves one side empty. Give a share nearer 0.5."
        )
    draws = (random.permutation(total)[units] < size for _ in range(count))
    return [(np.flatnonzero(drawn), np.flatnonzero(~drawn)) for drawn in draws]


def _units(design: Design, row_groups: Any) -> Ints:
    """Rows that must stay together have the same number."""
    if row_groups is None:
        return np.arange(len(design.rows))
    return _labels(design, "row_groups", row_groups)


def _placed(design: Design, pairs: list[Any]) -> list[Split]:
    place = np.full(design.n_given, -1)
    place[design.rows] = np.arange(len(design.rows))
    try:
        placed = [(place[train], place[held]) for train, held in pairs]
    except (IndexError, ValueError) as error:
        raise InputError(
            f"folds: {error}. Give (training, held-out) pairs of positions among the "
            f"{design.n_given} rows."
        ) from None
    splits = [(train[train >= 0], held[held >= 0]) for train, held in placed]
    if not (splits := [split for split in splits if all(map(len, split))]):
        raise InputError("folds: no pair has usable rows on both sides. Give larger folds.")
    return splits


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
    splits = make_splits(design, folds)
    held = [test for _, test in splits if len(test)]
    once = np.array_equal(np.sort(np.concatenate(held)), np.arange(n))
    if not once or any(len(np.setdiff1d(train, test)) + len(test) != n for train, test in splits):
        raise InputError(
            "criterion='kfold' needs folds that hold out each row once and train on all the "
            "others. For time series or repeated splits, use best_subset_cv."
        )
    return held
