"""Exact solvers. Each has `solve(run)`, which fills in the Run's subsets and bounds."""
