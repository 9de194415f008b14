"""The MIQP route: Pyomo models, solved by HiGHS or by any solver that takes a MIQP.

    search     the loop over bands of sizes, which alone reports to the Run
    root       fixings and a tilt from the native bound at the root
    region     proven big-Ms, and whether a solver's bound can be trusted with them
    quadratic  the loss as a convex quadratic, and the diagonal split off from it
    master     the Pyomo model of one band
    cuts       its outer approximation, for HiGHS
    highs      HiGHS through Pyomo's persistent interface
    external   any other solver
    additions  the constraints that a user has added to the textbook model

The textbook model itself is in `miqp_select.model`.
"""

from miqp_select.solvers.mip.search import solve

__all__ = ["solve"]
