"""How strongly terms are associated with each other."""

import numpy as np
from scipy.linalg import orth

from miqp_select.arrays import Floats
from miqp_select.basis.reduction import Reduction
from miqp_select.design import Design


def associations(design: Design) -> Floats:
    """The largest canonical correlation of each pair of terms, on the training rows.

    That is |r| for two numeric columns, and the correlation ratio for one and a factor.
    """
    terms = design.schema.terms
    columns = np.array([j for term in terms for j in term.columns], np.int64)
    factor = Reduction.of(design.train, columns, intercept=True).factor[:, 1:]
    blocks = np.split(factor, np.cumsum([len(term.columns) for term in terms])[:-1], axis=1)
    wide = {t: orth(block, rcond=1e-10) for t, block in enumerate(blocks) if block.shape[1] > 1}
    firsts = np.hstack([block[:, :1] for block in blocks])
    found = np.abs(firsts.T @ firsts)
    for t, span in wide.items():
        found[t] = found[:, t] = np.linalg.norm(span.T @ firsts, axis=0)
    for t, span in wide.items():
        for u, other in wide.items():
            found[t, u] = np.linalg.norm(span.T @ other, 2) if span.size and other.size else 0.0
    return found
