"""A problem as the kernels see it. Column 0 is the response; all columns have unit length."""

from typing import NamedTuple

from miqp_select.arrays import Floats, Ints

OUT, FREE, IN = -1, 0, 1


class Space(NamedTuple):
    """The candidates.

    The first `fit_rows` rows of `data` have the Gram matrix of the training rows. Any further
    rows have that of the validation rows, and then the loss is measured on them.
    """

    data: Floats
    fit_rows: int
    starts: Ints  # term t has columns starts[t] to starts[t + 1] - 1
    tolerance: Floats  # by column of Folds.data: a lower residual sum of squares is a dependency
    rule_starts: Ints  # likewise, rule r's place in `literals`
    literals: Ints  # a rule holds if some term t is in it as t + 1 and chosen, or -t - 1 and not


class Folds(NamedTuple):
    """Training rows by fold, for a cross-validated loss. Rows past the last fold are a ridge."""

    data: Floats  # Space.data's columns, then the intercept's or zeros
    starts: Ints


class Ranking(NamedTuple):
    """How subsets compete: the lower key wins, and key = max(loss, floor) * scale + shift.

    The arrays are indexed by size. Subsets compete within a shelf: a path has one for each size.
    """

    scale: Floats
    shift: Floats
    shelf: Ints
    floor: float
    counts_terms: bool  # size is the number of terms; otherwise it is the rank
    max_terms: int
    step: int  # the least that a term adds to the size: 0 if rules can call for a redundant term
    gap: float
