"""The MIQP route: Pyomo models, solved by HiGHS or by any solver that takes a MIQP.

    sharing      deals subproblems out to the native bound and the solver, and reports to the Run
    splitting    the native bound's part: cut out subproblems that are small enough for HiGHS
    attempt      the solver's part: close one subproblem
    region       a subproblem's proven big-Ms, and whether a solver's bound can be trusted
    master       its Pyomo model
    cuts         the outer approximation of its loss, for HiGHS
    highs        a linear model in HiGHS
    external     any other solver
    additions    the constraints that a user has added to the textbook model
    linear_rows  those of them that the kernels cannot take, and the fit under them

The textbook model itself is in `miqp_select.model`.
"""

from miqp_select.solvers.mip.sharing import solve

__all__ = ["solve"]
