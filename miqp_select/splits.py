"""How the rows are split, and which terms a part of them can fit. Every caller asks here.

Unless the user gives the folds outright, three things hold. Rows in time never train on their
future, and a period stays whole. Rows with one label in `row_groups` are never on both sides, and
nor are copies of a row. A yes/no response is shared out evenly.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, overload

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.design import Design, Rule, Sample, Schema
from miqp_select.errors import InputError, Option, Row, listing, say
from miqp_select.options import check_number

Split = tuple[Ints, Ints]

_FOLDS, _WINDOWS = 10, 5


class Splits(Sequence[Split]):
    """(training, held-out) positions among a design's training rows.

    A fold that trains on all other rows keeps only those that it holds out, so that leaving out
    one row at a time needs no n by n array.
    """

    def __init__(
        self, n: int, pairs: Iterable[tuple[Ints | None, Ints]], notes: tuple[str, ...] = ()
    ) -> None:
        self.n, self.pairs, self.notes = n, list(pairs), notes

    def __len__(self) -> int:
        return len(self.pairs)

    def least_training(self) -> Ints:
        """The training rows of the fold that has the fewest."""
        counts = [self.n - len(held) if train is None else len(train) for train, held in self.pairs]
        return self[int(np.argmin(counts))][0]

    @overload
    def __getitem__(self, index: int) -> Split: ...
    @overload
    def __getitem__(self, index: slice) -> "Splits": ...
    def __getitem__(self, index: int | slice) -> "Split | Splits":
        if isinstance(index, slice):
            return Splits(self.n, self.pairs[index], self.notes)
        train, held = self.pairs[index]
        return np.delete(np.arange(self.n), held) if train is None else train, held


def make_splits(
    design: Design, folds: Any, row_groups: Any = None, default: int | None = None
) -> Splits:
    """Folds from a number, labels, a splitter or pairs of positions.

    A number deals the rows out at random, the same way each time, or for rows in time gives
    expanding windows. None is `default` (ten, or five windows), or as many as the rows allow.
    Labels, `row_groups` and pairs refer to the user's rows, before any were dropped.
    """
    if not _is_count(folds):
        return _given(design, folds, row_groups)
    if design.periods is not None:
        return _windows(design, folds, row_groups, default or _WINDOWS)
    units = _units(design, row_groups, folds or default or _FOLDS)
    return _dealt(units, folds, default or _FOLDS, _strata(design, units))


def partition(design: Design, folds: Any) -> list[Ints]:
    """The held-out rows of folds in which each row is held out once, and otherwise trains."""
    n = len(design.rows)
    if not _is_count(folds):
        splits = _given(design, folds, None)
    elif design.periods is None:
        splits = _dealt(np.arange(n), folds, _FOLDS, None)
    else:
        raise InputError(
            say(
                "The rows are in time, and {criterion=} would train on the future. Use "
                "{best_subset_cv()}, or hold out the last rows with {validation=}. To go ahead "
                "anyway, give a label for each row in {folds=}.",
                criterion="kfold",
            )
        )
    held = [rows for _, rows in splits.pairs]
    once = np.array_equal(np.sort(np.concatenate(held)), np.arange(n))
    if not once or any(train is not None for train, _ in splits.pairs):
        raise InputError(
            say(
                "{criterion=} needs folds that hold out each row once and train on all the "
                "others. For time series or repeated splits, use {best_subset_cv()}.",
                criterion="kfold",
            )
        )
    return held


def subsamples(
    design: Design, count: int, share: float, seed: int, row_groups: Any = None
) -> list[Ints]:
    """Random draws of that share of the rows, or else of the row groups or the periods."""
    units, random = _units(design, row_groups), np.random.default_rng(seed)
    strata = _strata(design, units)
    size = _size(units, share)
    return [np.flatnonzero(_drawn(units, size, strata, random)) for _ in range(count)]


def split_in_two(design: Design, share: float, seed: int) -> Splits:
    """That share of the rows, and the rest. Rows in time are cut between two periods."""
    units, notes = _units(design, None), []
    size = _size(units, share)
    if design.periods is None:
        first = _drawn(units, size, _strata(design, units), np.random.default_rng(seed))
    else:
        first = units < size
        notes.append("The rows are in time, so the earlier periods made the choice.")
    return Splits(len(units), [(None, np.flatnonzero(~first))], tuple(notes))


def fold(design: Design, split: Split) -> tuple[Design, Sample, list[int]]:
    """A fold's design and its held-out rows, and the terms that sit out this fold alone.

    Those are the terms with a level or value in the held-out rows that the training rows lack. A
    lone column is then constant, which no fit uses. A factor would pass the new level off as
    another, so it is ruled out.
    """
    part, held = design.fold(*split)
    schema, absent = part.schema, _unfittable(part.schema, part.train.X, held.X)
    factors = [t for t in absent if len(schema.terms[t].columns) > 1]
    for t in set(factors).intersection(schema.included):
        raise InputError(
            say(
                "{--include}: {name} has a level that some fold's training rows lack. Merge its "
                "rare levels, or take it out of {--include}.",
                name=schema.terms[t].name,
            )
        )
    rules = (*schema.rules, *(Rule((t,), ()) for t in factors))
    return replace(part, schema=replace(schema, rules=rules)), held, absent


def sat_out_note(schema: Schema, terms: Iterable[int]) -> tuple[str, ...]:
    names = listing((schema.terms[t].name for t in sorted(set(terms))), 30)
    note = f"Left out of the folds whose training rows lack a level or value: {names}."
    return (note,) if names else ()


def distinct_rows(sample: Sample) -> Ints:
    """A number from 0 up for each row, in order of first appearance, which copies share."""
    if len(np.unique(sample.y)) == len(sample.y):
        return np.arange(len(sample.y))
    # Unlike BLAS, einsum rounds equal rows equally wherever they stand.
    mix = np.einsum("ij,j->i", sample.X, np.random.default_rng(0).uniform(1, 2, sample.X.shape[1]))
    _, first, labels = np.unique(sample.y + 1j * mix, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def _unfittable(schema: Schema, train: Floats, held: Floats) -> list[int]:
    """The terms whose columns span less on the training rows than with the held-out rows too."""
    origin = train[0] * schema.intercept
    varies, varies_held = ((origin != X).any(axis=0) for X in (train, held))

    def rank(columns: Sequence[int], *blocks: Floats) -> int:
        own = np.vstack([X[:, columns] for X in blocks]) - origin[list(columns)]
        return int(np.linalg.matrix_rank(own / np.maximum(np.abs(own).max(axis=0), 1e-300)))

    def falls_short(columns: Sequence[int]) -> bool:
        if len(columns) == 1:
            return bool(varies_held[columns[0]] > varies[columns[0]])
        return (own := rank(columns, train)) < len(columns) and own < rank(columns, train, held)

    return [t for t, term in enumerate(schema.terms) if falls_short(term.columns)]


def _is_count(folds: Any) -> bool:
    return folds is None or isinstance(folds, Integral)


def _units(design: Design, row_groups: Any, least: int = 4) -> Ints:
    """A number from 0 up for each row. Rows that must stay together share theirs."""
    if row_groups is not None:
        return _labels(design, "row_groups", row_groups)
    if design.periods is not None:
        return np.unique(design.periods, return_inverse=True)[1]
    # With a discrete response, equal rows are separate observations that agree by chance.
    copies = distinct_rows(design.train)
    if least <= copies.max() + 1 < 1.25 * len(np.unique(design.train.y)):
        return copies
    return np.arange(len(copies))


def _strata(design: Design, units: Ints) -> Floats | None:
    """For a yes/no response, each unit's share of events."""
    if design.schema.family != "binomial":
        return None
    return np.bincount(units, design.train.y) / np.bincount(units)


def _places(count: int, strata: Floats | None, random: np.random.Generator) -> Ints:
    """Each unit's place in a random order, in which the strata come one after another."""
    places = random.permutation(count)
    return places if strata is None else np.argsort(np.lexsort((places, strata)))


def _dealt(units: Ints, folds: int | None, default: int, strata: Floats | None) -> Splits:
    count = int(units.max()) + 1
    check_number("folds", folds, whole=True, least=2, most=count)
    return _by_label(_places(count, strata, np.random.default_rng(0))[units] % (folds or default))


def _size(units: Ints, share: float) -> int:
    total = int(units.max()) + 1
    if not 0 < (size := round(share * total)) < total:
        template = "{share=} of {total} {what} leaves one side empty. Give a share nearer 0.5."
        what = "rows" if total == len(units) else "groups of rows"
        raise InputError(say(template, share=share, total=total, what=what))
    return size


def _drawn(units: Ints, size: int, strata: Floats | None, random: np.random.Generator) -> Any:
    """A mask over the rows, of that many units."""
    count = int(units.max()) + 1
    places = _places(count, strata, random)[units]
    # Evenly spaced places give each stratum its share.
    return (places if strata is None else (places * size + random.integers(count)) % count) < size


def _windows(design: Design, folds: int | None, row_groups: Any, default: int) -> Splits:
    """Each fold holds out the next few periods, and trains on all that came before them."""
    periods, rows = _units(design, None), np.arange(len(design.rows))
    cuts = np.flatnonzero(np.diff(periods, prepend=-1))  # the rows at which a window may start
    groups = None if row_groups is None else _units(design, row_groups)
    if groups is not None:
        last = np.zeros(groups.max() + 1, np.int64)
        np.maximum.at(last, groups, rows)
        between = cuts[np.append(-1, np.maximum.accumulate(last[groups]))[cuts] < cuts]
        if len(between) > (folds or 2):  # the groups follow one another, as months do
            cuts, groups = between, None
    most = min(len(cuts) - 1, len(rows) // 2)
    if not most:
        raise InputError(
            say(
                "The rows are in time, but too few periods are left to train on earlier ones. "
                "Give the folds outright in {folds=}."
            )
        )
    check_number("folds", folds, whole=True, least=2, most=most)
    count = folds or min(default, most)
    step = len(cuts) // (count + 1)
    edges = np.append(cuts[len(cuts) - count * step :: step], len(rows))
    pairs = [(rows[:start], rows[start:end]) for start, end in itertools.pairwise(edges)]
    note = "The rows are a time series, so each fold trains on the rows before it"
    if groups is None:
        return Splits(len(rows), pairs, (f"{note}.",))
    turns = min(count, groups.max() + 1)
    turn = _places(groups.max() + 1, None, np.random.default_rng(0))[groups] % turns
    pairs = [
        (train[turn[train] != i % turns], held[turn[held] == i % turns])
        for i, (train, held) in enumerate(pairs)
    ]
    return _compact(len(rows), pairs, (f"{note}, of other row groups than its own.",))


def _given(design: Design, folds: Any, row_groups: Any) -> Splits:
    if hasattr(folds, "test_fold"):  # a PredefinedSplit stands for pairs of the user's rows
        return _placed(design, folds.split())
    if hasattr(folds, "split") and not isinstance(folds, str | bytes):
        groups = None if row_groups is None else _units(design, row_groups)
        try:
            return _compact(len(design.rows), folds.split(design.train.X, design.train.y, groups))
        except ValueError as error:
            template = "{--folds}: {why}. Change the splitter, or give it {row_groups=}."
            raise InputError(say(template, why=str(error).rstrip("."))) from error
    if not np.iterable(folds) or isinstance(folds, str | bytes):
        template = "{folds=}: give a number, a label for each row, or a splitter."
        raise InputError(say(template, folds=folds))
    if row_groups is not None:
        raise InputError(say("{folds=} already says where each row goes. Leave {row_groups=} out."))
    if (folds := list(folds)) and isinstance(folds[0], tuple | list):
        return _placed(design, folds)
    return _by_label(_labels(design, "folds", folds))


def _by_label(labels: Ints) -> Splits:
    order = np.argsort(labels, kind="stable")
    held = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    if len(held) < 2:
        raise InputError("All the rows are in one fold. Give at least two labels.")
    return Splits(len(labels), ((None, rows) for rows in held))


def _compact(n: int, pairs: Iterable[Split], notes: tuple[str, ...] = ()) -> Splits:
    def is_the_rest(train: Ints, held: Ints) -> bool:
        covered = np.zeros(n, bool)
        covered[train] = covered[held] = True
        return len(train) + len(held) == n and bool(covered.all())

    usable = (pair for pair in pairs if all(map(len, pair)))
    if kept := [(None if is_the_rest(train, held) else train, held) for train, held in usable]:
        return Splits(n, kept, notes)
    raise InputError(say("{--folds}: no pair has usable rows on both sides. Give larger folds."))


def _placed(design: Design, pairs: Iterable[Any]) -> Splits:
    place = np.full(design.n_given, -1)
    place[design.rows] = np.arange(len(design.rows))

    def placed(pair: Any) -> Split:
        try:
            train, held = (place[rows] for rows in pair)
        except (IndexError, ValueError) as error:
            template = (
                "{--folds}: {why}. Give (training, held-out) pairs of positions among {n} rows."
            )
            raise InputError(say(template, why=error, n=design.n_given)) from None
        return train[train >= 0], held[held >= 0]

    return _compact(len(design.rows), map(placed, pairs))


def _labels(design: Design, name: str, values: Any) -> Ints:
    import pandas as pd

    values = np.asarray(values, dtype=object)
    if values.shape != (design.n_given,):
        template = "{name} has shape {shape}. Give one label for each of the {n} rows."
        raise InputError(say(template, name=Option(name), shape=values.shape, n=design.n_given))
    codes = pd.factorize(values[design.rows], sort=True)[0]
    if (codes < 0).any():
        row = Row(int(design.rows[codes.argmin()]))
        raise InputError(
            say("{name} has no label at {row}. Fill it in.", name=Option(name), row=row)
        )
    return codes
