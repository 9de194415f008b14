"""What a summary says of a model's terms, worked out while the data is still at hand."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Mask
from miqp_select.problem import Problem
from miqp_select.search.rules import Rules


def describe(problem: Problem, subset: Mask, rank: int, coef: Floats) -> dict[str, Any]:
    """The `standardised` and `contributions` of a Result, where they have a meaning."""
    basis, found = problem.loss.basis, {}
    reduction, places = basis.reduction, subset[problem.owners].nonzero()[0]
    columns, gaussian = reduction.columns[places], problem.schema.family == "gaussian"
    unit = reduction.scale[0] if gaussian else np.sqrt(reduction.weight)
    effects = coef[columns] * reduction.scale[1:][places] / unit
    if reduction.intercept:  # otherwise the scales are not spreads
        found["standardised"] = tuple(effects[columns.argsort()].tolist())
    plain = not (len(basis.penalty) or problem.constraints.on_coefficients)
    if plain and 0 < rank == len(places) and problem.criteria.total and not problem.is_path:
        shares = _by_algebra(problem, places, effects) if gaussian else _by_refits(problem, subset)
        found["contributions"] = tuple(shares.tolist())
    return found


def _by_algebra(problem: Problem, places: Any, effects: Floats) -> Floats:
    """Dropping coefficients b, with covariance V for a unit variance, adds b'V⁻¹b to the RSS."""
    count = len(places)
    triangle = lapack.dgeqrf(problem.loss.basis.reduction.factor[:, 1:][:, places])[0][:count]
    roots = lapack.dtrtrs(triangle, np.eye(count))[0]  # V is roots @ roots.T
    if not problem.has_groups:
        return np.asarray(effects * effects / (roots * roots).sum(axis=1))
    terms = np.split(np.arange(count), np.flatnonzero(np.diff(problem.owners[places])) + 1)
    whitened = (np.linalg.lstsq(roots[own], effects[own], rcond=1e-15)[0] for own in terms)
    return np.array([own @ own for own in whitened])


def _by_refits(problem: Problem, subset: Mask) -> Floats:
    subsets = np.vstack([subset, subset & ~np.eye(len(subset), dtype=bool)[subset]])
    losses = problem.scorer._replace(rules=Rules.of(len(subset))).evaluate(subsets).losses
    rises = np.maximum(losses[1:] - losses[0], 0) * problem.loss.unit / problem.criteria.total
    return np.where(np.isfinite(rises), rises, np.nan)
