"""Terms that could stand in for a forbidden variable."""

import numpy as np
from scipy.linalg import orth

from miqp_select.arrays import Floats
from miqp_select.design import Design
from miqp_select.errors import InputError
from miqp_select.options import check_number
from miqp_select.terms.table import Table


def find_proxies(design: Design, table: Table, name: str, threshold: float) -> dict[str, float]:
    """The terms whose association with that column passes the threshold, on the training rows.

    Association is the largest canonical correlation: |r| for two numeric columns, and the
    correlation ratio for a numeric column and a factor.
    """
    check_number("exclude_proxies", threshold, most=1, optional=False, key=name)
    known = np.flatnonzero(~table.column(name).isna().to_numpy()[design.rows])
    if not len(known):
        raise InputError(f"exclude_proxies: {name!r} has no values in the training rows.")
    sample, rows = design.train.take(known), design.rows[known]
    if table.is_factor(name):
        codes, cells = table.cells([name], rows)
        forbidden = np.equal.outer(codes, np.arange(len(cells))).astype(float)
    else:
        forbidden = table.numbers(name)[rows, None]
        table.check_finite(name, forbidden[:, 0], rows, ())
    basis, found = _basis(forbidden, sample.weights), {}
    for term in design.schema.terms:
        cosines = basis.T @ _basis(sample.X[:, term.columns], sample.weights)
        association = min(float(np.linalg.norm(cosines, 2)), 1.0) if cosines.size else 0.0
        if association > threshold:
            found[term.name] = association
    return found


def _basis(columns: Floats, weights: Floats | None) -> Floats:
    """Orthonormal columns that span the variation in these."""
    shifted = columns - columns[0]  # so that a constant becomes exactly zero
    centred = shifted - np.average(shifted, axis=0, weights=weights)
    if weights is not None:
        centred *= np.sqrt(weights)[:, None]
    lengths = np.linalg.norm(centred, axis=0)
    return np.asarray(orth(centred / np.where(lengths > 0, lengths, 1.0), rcond=1e-10))
