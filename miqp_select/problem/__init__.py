"""The problem that every solver and heuristic takes: candidates, rules, a loss and a ranking.

A subset is a boolean mask over `schema.terms`.

    core          the Problem: scoring subsets
    building      from a design and settings to a Problem
    restrictions  from the constraint options to Constraints
    ranking       how subsets of different sizes compete
    fingerprint   what a checkpoint belongs to
"""

from miqp_select.problem.building import build_problem
from miqp_select.problem.core import Problem

__all__ = ["Problem", "build_problem"]
