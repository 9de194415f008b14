"""From what users pass to a Design.

Finite arrays of numbers become one here, with no copy and no pandas. All else goes to `frames`,
which takes the data through these steps, in order:

    source                  the user's columns, and the values of expressions on them
    formulas, expansions    the products of variables that are wanted
    samples                 the rows that can be used, with their response
    candidates              each product's columns: exclusions, dummies and hierarchy
    structure               groups and rules, and the terms that each name covers
    coding                  the numbers, for fitting, predicting and saved models alike
    effects                 the columns that take a variable's sign

The steps share `expressions` (variables as data), `kinds` (what a column holds), `notation` (how
numbers are written), `values` (arrays and vectors) and `names` (what options name).

Importing this package does not import pandas or formulaic.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from miqp_select.arrays import Ints
from miqp_select.design import Design, Sample, Schema, Term
from miqp_select.errors import InputError, say
from miqp_select.options import Options
from miqp_select.terms import values
from miqp_select.terms.coding import Column, TermCoding
from miqp_select.terms.names import find
from miqp_select.terms.structure import assemble, excluded_names
from miqp_select.terms.values import Vectors


def build_design(X: Any, y: Any, options: Options) -> Design:
    """X and y are an array or a frame and a vector, a frame and a name, or a formula and None."""
    if isinstance(X, str):
        if (y is None) == (options.data.data is None):
            raise InputError("A formula needs one data frame: best_subset('y ~ .', data=frame).")
    elif options.data.data is not None:
        raise InputError(say("{data=} goes with a formula: best_subset('y ~ .', data=frame)."))
    elif y is None:
        raise InputError("y is missing. Give the response's values, or its name in the frame.")
    elif (design := _plain_design(X, y, options)) is not None:
        return design

    from miqp_select.terms.frames import frame_design

    return frame_design(X, y, options)


def _plain_design(X: Any, y: Any, options: Options) -> Design | None:
    """None for whatever is out of the ordinary, which `frames` mends or names."""
    if (
        options.terms.expands
        or options.terms.exclude_proxies
        or options.terms.time
        or options.terms.panel
        or options.data.event is not None
        or options.data.missing == "impute"
    ):
        return None
    if values.is_frame(X):
        return None
    X = values.as_matrix("X", X)
    coding = _coding(X.shape[1])
    names = coding.positions
    gone = {find("exclude", name, names) for name in excluded_names(options.terms, names)}
    kept = [j for j, name in enumerate(names) if name not in gone]

    family, vectors = options.data.family, Vectors(y, options.data.weights, options.data.offset)
    if (found := _sample("", len(names), kept, family, X, vectors)) is None:
        return None
    (train, rows), others = found, {}
    for argument, given in (("validation", options.data.validation), ("test", options.data.test)):
        if argument == "validation" and values.is_split(given):
            first, second = values.split(len(rows), given)
            train, others[argument], rows = train.take(first), train.take(second), rows[first]
        elif given is not None:
            found = _sample(
                f"{argument} ", len(names), kept, family, *values.held_out(argument, given)
            )
            if found is None or (found[0].offset is None) != (train.offset is None):
                return None
            others[argument] = found[0]

    candidates = [Term(names[j], (j,), (j,)) for j in kept]
    terms, rules, scopes = assemble(
        candidates, {}, dict.fromkeys(gone, ()), {}, names, options.terms
    )
    intercept = bool(options.terms.fit_intercept)
    if family != "gaussian" or train.offset is not None:
        coding = replace(coding, family=family, offset_apart=train.offset is not None)
    response = values.response_name(y)
    notes = values.family_notes(response, train.y, family)
    schema = Schema(response, names, names, terms, rules, intercept, coding, notes, family=family)
    validation, test = others.get("validation"), others.get("test")
    return Design(schema, train, rows, len(X), validation, test, scopes=scopes)


@functools.lru_cache(maxsize=8)
def _coding(width: int) -> TermCoding:
    names = values.array_names(width)
    return TermCoding(tuple(Column(name, (name,)) for name in names), positions=names, named=False)


def _sample(
    prefix: str, width: int, kept: list[int], family: str, X: Any, given: Vectors
) -> tuple[Sample, Ints] | None:
    """The rows that have weight, and where they stood."""
    if values.is_frame(X) or given.y is None or any(isinstance(v, str) for v in given):
        return None
    X = values.as_matrix(f"{prefix}X", X)
    if X.dtype.kind not in "biuf" or X.shape[1] != width or not len(X):
        return None
    values.check_aligned(y=given.y, weights=given.weights, offset=given.offset)
    if (y := values.as_array(f"{prefix}y", given.y)).dtype.kind not in "biuf":
        return None
    X, y = X.astype(float, copy=False), values.as_vector(f"{prefix}y", y, len(X))
    weights, offset = (
        None if vector is None else values.as_vector(prefix + name, vector, len(X))
        for name, vector in (("weights", given.weights), ("offset", given.offset))
    )
    # A sum is finite only if its parts are, and needs no array as large as X.
    with np.errstate(all="ignore"):
        total = y.sum() + (0 if offset is None else offset.sum())
        if not (np.isfinite(X.sum(axis=0)[kept]).all() and np.isfinite(total)):
            return None
    if family != "gaussian" and values.out_of_range(y, family, weights is not None).any():
        return None
    sample = Sample(X, y, weights, offset)
    if weights is None:
        return sample, np.arange(len(X))
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        return None
    rows = np.flatnonzero(weights)
    return sample if len(rows) == len(X) else sample.take(rows), rows
