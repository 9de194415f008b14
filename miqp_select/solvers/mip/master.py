"""The Pyomo model of one band of sizes: is there a subset whose loss is below its size's cutoff?

The objective is the loss less the cutoff, so a bound of 0 closes the band. With the largest cutoff
scaled to LEVEL and each coefficient to at most 1, a solver's absolute tolerances mean the same on
any data, and its relative gap, taken of a number near 0, hides nothing.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.problem import Problem
from miqp_select.search.space import FREE, IN, OUT
from miqp_select.solvers.mip.linear_rows import bounds_of, rows_of
from miqp_select.solvers.mip.region import Region, check_scale

LEVEL = 1000.0
PRECISION = 4e-7 * LEVEL  # a bound this far below 0 still closes a band


class Answer(NamedTuple):
    """What a solver made of a model."""

    subsets: list[Mask]  # the solutions that it met
    bound: float  # infinite if the model is infeasible
    nodes: int


def linear(weights: Floats, variables: Iterable[Any]) -> Any:
    pairs = zip(weights.tolist(), variables, strict=True)
    return LinearExpression([MonomialTermExpression(pair) for pair in pairs if pair[0]])


def rule_holds(z: list[Any], given: Iterable[int], one_of: Iterable[int]) -> Any:
    return sum(1 - z[t] for t in given) + sum(z[t] for t in one_of) >= 1


class Selection:
    """The binaries, with the rules, the size cap and the constraints on them alone."""

    def __init__(self, problem: Problem, state: Ints) -> None:
        self.model = model = pyo.ConcreteModel()
        self.state = state
        model.z = pyo.Var(
            range(len(state)),
            domain=pyo.Binary,
            bounds=lambda _, t: (int(state[t] == IN), int(state[t] != OUT)),
        )
        self.z = z = list(model.z.values())
        model.rows = pyo.ConstraintList()
        self.add(sum(z) <= problem.ranking.max_terms)
        for rule in problem.clauses:
            self.add(rule_holds(z, *rule))
        for terms, _, limit in zip(*rows_of(problem).where(False), strict=True):
            self.limit(terms, z, limit)

    def add(self, relation: Any) -> None:
        self.model.rows.add(relation)

    def limit(self, weights: Floats, variables: list[Any], limit: float) -> None:
        """Add `weights @ variables <= limit`, in whatever units it came."""
        if size := np.abs(weights).max(initial=0.0):
            self.add(linear(weights / size, variables) <= float(limit / size))
        elif limit < 0:  # never met, but not every solver takes a row with no variable
            self.add(self.z[0] <= -1)

    def has(self, subset: Mask) -> bool:
        return bool(subset[self.state == IN].all() and not subset[self.state == OUT].any())

    def forbid(self, subset: Mask) -> None:
        """Cut off this one subset, whose true loss the run already knows."""
        if self.has(subset):
            free = self.state == FREE
            self.limit((2.0 * subset - 1) * free, self.z, int(subset[free].sum()) - 1)


class Master(Selection):
    """Adds the coefficients, their big-M links, and the cutoff of the subset's size.

    The region's coefficient j is `units[j] * x[j]`, and `form` is the loss in x. A solver passes
    that, or an estimate from below, to `minimise`. `anchor` is a good subset's fit.
    """

    def __init__(self, problem: Problem, region: Region, cutoffs: Floats, anchor: Floats) -> None:
        """`cutoffs` are by size, and -inf outside the band."""
        super().__init__(problem, region.state)
        self.columns, self.owners = region.columns, problem.owners[region.columns]
        self.level, self.loss_rows = float(cutoffs.max()), problem.loss.rows
        check_scale(region, self.level)
        self.sizes = np.flatnonzero(np.isfinite(cutoffs))
        self.cutoffs = cutoffs[self.sizes] * (LEVEL / self.level)
        self.widths = np.ones(problem.n_terms)  # what each term adds to the size
        if not problem.ranking.counts_terms:
            train = problem.loss.basis.training[:, 1:]
            self.widths = np.bincount(problem.owners, train.any(axis=0)).astype(float)
        units = np.abs(region.coefs).max(axis=0, initial=0.0)
        self.units = np.where(units > 0, units, 1.0)
        self.box = region.coefs / self.units
        self.anchor = np.clip(anchor[region.columns] / self.units, *self.box)
        scales = np.append(1.0, self.units)
        self.form = region.form * np.outer(scales, scales) * (LEVEL / self.level)
        self.x = self.variables("x", self.box.T.tolist())
        self._link(problem, region)

    def takes(self, subset: Mask) -> bool:
        return self.has(subset) and self.widths @ subset in self.sizes

    def start_from(self, subset: Mask | None) -> None:
        """Give every binary a value, or none: to complete a start, HiGHS would run a smaller
        search first, and report that one's bound as its own."""
        for t, variable in enumerate(self.z):
            variable.value = None if subset is None else int(subset[t])
        for size, variable in self.model.size.items():
            variable.value = None if subset is None else int(self.widths @ subset == size)

    def variables(self, name: str, bounds: list[Any]) -> list[Any]:
        self.model.add_component(name, pyo.Var(range(len(bounds)), bounds=lambda _, i: bounds[i]))
        return list(self.model.component(name).values())

    def define(self, name: str, matrix: Floats, offsets: Floats) -> list[Any]:
        """New variables that equal `matrix @ x - offsets`."""
        variables = self.variables(name, [(None, None)] * len(matrix))
        for row, variable, offset in zip(matrix, variables, offsets.tolist(), strict=True):
            self.add(linear(np.append(row, -1.0), [*self.x, variable]) == offset)
        return variables

    def minimise(self, loss: Any) -> None:
        self.model.excess = pyo.Objective(expr=loss - self._cutoff())

    def _link(self, problem: Problem, region: Region) -> None:
        lower, upper = bounds_of(problem)[:, region.columns] / self.units
        lower, upper = np.maximum(lower, self.box[0]), np.minimum(upper, self.box[1])
        for terms, coefs, limit in zip(*rows_of(problem).where(True), strict=True):
            weights = np.append(terms, coefs[region.columns] * self.units)
            self.limit(weights, self.z + self.x, limit)
        for j, (x, term) in enumerate(zip(self.x, self.owners, strict=True)):
            self.add(x >= float(lower[j]) * self.z[term])
            self.add(x <= float(upper[j]) * self.z[term])
        # With validation rows, a column that is used must meet its training normal equation.
        gram = region.train.T @ region.train
        for j, (least, most) in enumerate(region.slacks.T):
            weights, variables = gram[j + 1, 1:] * self.units, [*self.x, self.z[self.owners[j]]]
            self.limit(np.append(weights, most), variables, gram[j + 1, 0] + most)
            self.limit(-np.append(weights, least), variables, -gram[j + 1, 0] - least)

    def _cutoff(self) -> Any:
        """An expression for the cutoff at the subset's size."""
        sizes, cutoffs = self.sizes, self.cutoffs
        # Where the cutoffs lie on a line, a mixture of sizes has the right cutoff too.
        line = np.interp(sizes, sizes[[0, -1]], cutoffs[[0, -1]])
        straight = np.abs(cutoffs - line).max() < PRECISION / 100 and np.ptp(sizes) < len(sizes)
        domain = pyo.UnitInterval if straight else pyo.Binary
        self.model.size = pyo.Var(sizes.tolist(), domain=domain)
        chosen = list(self.model.size.values())
        self.add(sum(chosen) == 1)
        self.add(linear(np.append(self.widths, -sizes), self.z + chosen) == 0)
        return LEVEL + linear(cutoffs - LEVEL, chosen)
