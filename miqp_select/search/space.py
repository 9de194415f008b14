"""A problem as the kernels see it. Column 0 is the response; all columns have unit length."""

from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints

OUT, FREE, IN = -1, 0, 1


class Space(NamedTuple):
    """The candidates' columns, which decide each subset's rank.

    Least-squares fits use the first `fit_rows` rows of `data`. A loss may add further rows, which
    are carried through every fit, so that they end as its errors.
    """

    data: Floats
    fit_rows: int
    factor_rows: int  # the fit rows that stand for the user's; the others are a ridge
    starts: Ints  # term t has columns starts[t] to starts[t + 1] - 1
    # These two are by column, with one more for an intercept.
    tolerance: Floats  # a lower residual sum of squares is a dependency
    total: Floats  # unless empty, the coefficients b must have total[1:] @ b = total[0]
    decides_rank: bool = True  # otherwise these rows serve the bound alone
    originals: Ints = np.zeros(0, np.int64)  # unless empty, the column that each is a copy of


class Ranking(NamedTuple):
    """How subsets compete: the lower key wins, and key = max(loss, floor) * scale + shift.

    The arrays are indexed by size. Subsets compete within a list: a path has one for each size.
    """

    scale: Floats
    shift: Floats
    lists: Ints
    floor: float
    counts_terms: bool  # size is the number of terms; otherwise it is the rank
    max_terms: int
    step: int  # the least that a term adds to the size: 0 if rules can call for a redundant term
    gap: float
    # No subset is wanted whose key is above reach_scale * the best key + reach_shift.
    reach_scale: float
    reach_shift: float
