"""The problem that every solver and heuristic takes: candidates, a loss and a ranking.

A subset is a boolean mask over `schema.terms`. A loss is in the units of the scaled data, in
which the empty model's RSS is 1; `unit` turns it into the user's.

    core          the Problem: scoring and fitting subsets
    building      from a design and options to a Problem
    reduction     the pass over the rows
    dependencies  constant, copied and dependent columns
    splits        folds
    constraints   linear constraints on subsets and coefficients
    ranking       how subsets of different sizes compete
    restrictions  from the constraint options to rules and Constraints
"""

from miqp_select.problem.building import build_problem
from miqp_select.problem.core import Problem
from miqp_select.problem.ranking import LOSSES

__all__ = ["LOSSES", "Problem", "build_problem"]
