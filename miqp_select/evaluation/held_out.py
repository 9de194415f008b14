"""Errors on rows that a fit did not see, and the terms that cannot be judged on them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.design import Design, Rule, Sample
from miqp_select.errors import InputError, listing, say
from miqp_select.options import TermOptions, check_number
from miqp_select.result import Result
from miqp_select.splits import Split, make_splits


def held_out_folds(
    design: Design, terms: TermOptions, folds: Any, row_groups: Any
) -> tuple[Design, list[Split]]:
    """As `make_splits`, but a number of folds never trains on a time series' future."""
    in_time = terms.time is not None or terms.lags is not None
    if not (in_time and row_groups is None and (folds is None or isinstance(folds, Integral))):
        return design, make_splits(design, folds, row_groups)
    from sklearn.model_selection import TimeSeriesSplit  # slow to import

    count = 5 if folds is None else int(folds)
    check_number("folds", count, whole=True, least=2, most=len(design.rows) // 2)
    note = "The rows are a time series, so each fold trains on the rows before it."
    schema = replace(design.schema, notes=(*design.schema.notes, note))
    return replace(design, schema=schema), make_splits(design, TimeSeriesSplit(count))


def squared_errors(fit: Result, sample: Sample) -> Floats:
    columns = fit.used_columns
    return (sample.y - fit.intercept - sample.X[:, columns] @ fit.coef[columns]) ** 2


def mean_and_error(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the rows of `values`, and its standard error: NaN for a single row."""
    mean = np.average(values, axis=0, weights=weights)
    spread = np.average((values - mean) ** 2, axis=0, weights=weights)
    return mean, np.sqrt(spread / (len(values) - 1 or np.nan))


def unfittable(design: Design, splits: Sequence[Split]) -> list[int]:
    """The terms that some fold's training rows cannot determine."""
    schema, X = design.schema, design.train.X
    wide = [t for t, term in enumerate(schema.terms) if len(term.columns) > 1]
    firsts = [term.columns[0] for term in schema.terms]

    def ranks(rows: np.ndarray) -> np.ndarray:
        block = X[rows] - X[rows[0]] if schema.intercept else X[rows]
        found = block.any(axis=0)[firsts].astype(int)
        for t in wide:
            own = block[:, schema.terms[t].columns]
            found[t] = np.linalg.matrix_rank(own / np.maximum(np.abs(own).max(axis=0), 1e-300))
        return found

    short = np.min([ranks(train) for train, _ in splits], axis=0) < ranks(np.arange(len(X)))
    return np.flatnonzero(short).tolist()


def rule_out(design: Design, terms: Iterable[int], lacking: str) -> Design:
    """The design without the terms that have a level or value which `lacking` rows do not."""
    schema = design.schema
    if not (terms := [t for t in sorted(terms) if Rule((t,), ()) not in schema.rules]):
        return design
    for t in terms:
        if t in schema.included:
            raise InputError(
                say(
                    "{--include}: {name} has a level or value that {lacking} lack. Merge its rare "
                    "levels, or take it out of {--include}.",
                    name=schema.terms[t].name,
                    lacking=lacking,
                )
            )
    note = say(
        "Not eligible, since {lacking} lack a level or value: {names}. To keep a factor, merge "
        "its rare levels or pass {split_factors=}.",
        lacking=lacking,
        names=listing((schema.terms[t].name for t in terms), 30),
        split_factors=True,
    )
    rules = (*schema.rules, *(Rule((t,), ()) for t in terms))
    return replace(design, schema=replace(schema, rules=rules, notes=(*schema.notes, note)))
