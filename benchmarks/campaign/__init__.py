"""Tries to make "optimal" false: random hard problems against an independent exhaustive search."""
