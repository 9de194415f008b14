"""The fit of given columns, with no search."""

from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.basis import Basis
from miqp_select.design import Design, Sample, Schema, Term
from miqp_select.errors import InputError
from miqp_select.losses.glm import Deviance
from miqp_select.options import Options


class Refit(NamedTuple):
    coef: Floats  # over the given columns; 0 for one that depends on the others
    intercept: float
    linear: Floats  # each row's linear predictor, with its offset
    deviance: float
    rank: int
    diverging: Mask  # over the given columns


def refit(sample: Sample, columns: Ints | list[int], family: str, intercept: bool = True) -> Refit:
    """By maximum likelihood, on those columns of sample.X."""
    names, n = tuple(map(str, range(sample.X.shape[1]))), len(sample.y)
    coding: Any = None
    terms = tuple(Term(names[j], (j,), (j,)) for j in columns)
    schema = Schema("y", names, names, terms, (), intercept, coding, family=family)
    design = Design(schema, sample, np.arange(n), n)
    variance = 1.0 if family == "quasipoisson" else None  # which saves fitting them twice
    settings = Options.parse(family=family, variance=variance).settings
    basis = Basis.of(design, settings, None)
    loss = Deviance("deviance", basis, design, settings, False)
    if np.isnan(fit := loss.fit(np.ones(len(columns), bool))).any():
        raise InputError("These columns are too near to dependent to be fitted. Leave some out.")
    found = loss.report(fit[None])
    return Refit(
        found.coef[0, columns],
        float(found.intercept[0]),
        loss.linear(fit),
        float(found.rss[0]),
        basis.dependencies.rank,
        np.array([names[j] in found.further[0]["diverging_columns"] for j in columns], bool),
    )
