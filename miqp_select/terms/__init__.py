"""From what users pass to a Design."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.design import Design, Rule, Sample, Schema, Term
from miqp_select.term_options import TermOptions


@dataclass(frozen=True)
class Numeric:
    def encode(self, data: Any, columns: Sequence[int]) -> Floats:
        return np.asarray(data, float)[:, columns]


def _sample(X: Any, y: Any, weights: Any = None) -> Sample:
    weights = None if weights is None else np.asarray(weights, float)
    return Sample(np.asarray(X, float), np.asarray(y, float), weights)


def build_design(X: Any, y: Any, options: TermOptions) -> Design:
    train = _sample(X, y, options.weights)
    n, p = train.X.shape
    names = tuple(map(str, getattr(X, "columns", (f"x{j}" for j in range(p)))))

    def positions(chosen: Any) -> list[int]:
        return [names.index(c) if isinstance(c, str) else c for c in chosen or ()]

    kept = [j for j in range(p) if j not in positions(options.exclude)]
    terms = tuple(Term(names[j], (j,), (j,)) for j in kept)
    rules = tuple(Rule((), (kept.index(j),)) for j in positions(options.include))
    schema = Schema("y", names, names, terms, rules, options.fit_intercept, Numeric())
    validation, test = (
        None if rows is None else _sample(*rows) for rows in (options.validation, options.test)
    )
    return Design(schema, train, np.arange(n), n, validation, test)
