"""The Pyomo model of a subproblem: is there a subset whose loss is below its size's cutoff?

The objective is the loss less the cutoff, so a bound of 0 closes the subproblem. With the largest
cutoff scaled to LEVEL and each coefficient to at most 1, a solver's absolute tolerances mean the
same on any data, and its relative gap, taken of a number near 0, hides nothing.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from scipy.linalg import lapack

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.problem import Problem
from miqp_select.search.space import FREE, IN, OUT
from miqp_select.solvers.mip.linear_rows import bounds_of, rows_of
from miqp_select.solvers.mip.region import Region, check_scale

LEVEL = 1000.0
PRECISION = 4e-7 * LEVEL  # a bound this far below 0 still closes a subproblem


class Answer(NamedTuple):
    """What a solver has made of a model."""

    subsets: list[Mask]  # the solutions that it met
    bound: float  # infinite if the model is infeasible
    nodes: int


Watch = Callable[[Answer], bool]  # is told the answer so far, and says whether to stop


def linear(weights: Floats, variables: Iterable[Any]) -> Any:
    pairs = zip(weights.tolist(), variables, strict=True)
    return LinearExpression([MonomialTermExpression(pair) for pair in pairs if pair[0]])


def rule_holds(z: list[Any], given: Iterable[int], one_of: Iterable[int]) -> Any:
    return sum(1 - z[t] for t in given) + sum(z[t] for t in one_of) >= 1


def at_most(weights: Floats, variables: list[Any], limit: float) -> Iterator[Any]:
    """`weights @ variables <= limit`, scaled so that a solver's tolerances suit it."""
    if size := np.abs(weights).max(initial=0.0):
        yield linear(weights / size, variables) <= float(limit / size)
    elif limit < 0:  # never met by a first variable from 0 to 1; some solvers take no empty row
        yield variables[0] <= -1


def tightened(on_z: Floats, limit: float, rest: float = 0.0) -> tuple[Floats, float]:
    """The same row on binaries, with no weight larger than the most that it can be broken by.

    A solver drops a row's small entries, so a needlessly large one must not stay in it. `rest` is
    the most that the row's other variables can add.
    """
    over = max(math.fsum([*on_z.clip(min=0), rest, -limit]), 0.0)
    large = on_z > over
    return on_z.clip(-over, over), math.fsum([limit, *-on_z[large], over * large.sum()])


def within_budgets(problem: Problem, state: Ints, model: Any, z: list[Any]) -> Iterator[Any]:
    """The budgets' rows. An item of several terms gets a variable in `model.paid`, and one that
    cannot be afforded is barred by a row of its own, so that its cost dwarfs no others."""
    if problem.constraints.spending is None:
        return
    members, all_costs, budgets = problem.constraints.spending
    paid, members = members[:, state == IN].any(axis=1), members & (state == FREE)
    items = np.flatnonzero(members.any(axis=1) & ~paid).tolist()
    model.paid = pyo.Var([i for i in items if members[i].sum() > 1], domain=pyo.UnitInterval)
    for item, variable in model.paid.items():
        terms = [z[t] for t in np.flatnonzero(members[item])]
        yield from (term <= variable for term in terms)
        yield variable <= sum(terms)
    used = [model.paid[i] if i in model.paid else z[members[i].argmax()] for i in items]
    # The kernels' budgets start with these, and have their allowance for rounding.
    lefts = problem.scorer.rules.budgets[: len(budgets)] - all_costs @ paid
    for costs, left in zip(all_costs[:, items], lefts, strict=True):
        barred = costs > max(left - costs.clip(max=0).sum(), 0.0)
        yield from at_most(barred.astype(float), used, 0.0)
        costs, left = tightened(costs * ~barred, left)
        yield from at_most(np.append(0.0, costs), [z[0], *used], left)


class Selection:
    """The binaries, with the rules, the size cap and the budgets."""

    def __init__(self, problem: Problem, state: Ints) -> None:
        self.model = model = pyo.ConcreteModel()
        self.state, decided = state, state.tolist()
        model.z = pyo.Var(
            range(len(state)),
            domain=pyo.Binary,
            bounds=lambda _, t: (int(decided[t] == IN), int(decided[t] != OUT)),
        )
        self.z = z = list(model.z.values())
        model.rows = pyo.ConstraintList()
        self.add(sum(z) <= problem.ranking.max_terms, *within_budgets(problem, state, model, z))
        for given, one_of in problem.clauses:
            if all(decided[t] != OUT for t in given) and all(decided[t] != IN for t in one_of):
                self.add(rule_holds(z, given, one_of))

    def add(self, *relations: Any) -> None:
        for relation in relations:
            self.model.rows.add(relation)

    def forbid(self, subset: Mask) -> None:
        """Cut off this one subset, whose true loss is known."""
        free = self.state == FREE
        if (subset == (self.state == IN))[~free].all():
            self.add(*at_most((2.0 * subset - 1) * free, self.z, int(subset[free].sum()) - 1))


class Master(Selection):
    """Adds the coefficients, the constraints on them, and the cutoff of the subset's size.

    The region's coefficient j is `units[j] * x[j]`, and `form` is the loss in x. A solver passes
    that, or an estimate from below, to `minimise`, and ties each x to its z.
    """

    def __init__(self, problem: Problem, region: Region, cutoffs: Floats) -> None:
        """`cutoffs` are by size, and -inf for a size that is not wanted."""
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
        lower, upper = bounds_of(problem)[:, region.columns] / self.units
        self.used = np.array([np.maximum(lower, self.box[0]), np.minimum(upper, self.box[1])])
        scales = np.append(1.0, self.units)
        self.form = region.form * np.outer(scales, scales) * (LEVEL / self.level)
        self.x = self.variables("x", self.box.T.tolist())
        rows = rows_of(problem)
        self.rows = rows._replace(coefs=rows.coefs[:, region.columns] * self.units)
        for terms, coefs, limit in zip(*self.rows, strict=True):
            terms, limit = tightened(terms, limit, (coefs * self.box).max(axis=0).sum())
            self.add(*at_most(np.append(terms, coefs), self.z + self.x, limit))
        # With validation rows, a column that is used must meet its training normal equation.
        for j, (least, most) in enumerate(region.slacks.T):
            gram = region.train[:, j + 1] @ region.train
            weights, variables = gram[1:] * self.units, [self.z[self.owners[j]], *self.x]
            self.add(*at_most(np.append(most, weights), variables, gram[0] + most))
            self.add(*at_most(-np.append(least, weights), variables, -gram[0] - least))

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

    def scaled(self, fit: Floats) -> Floats:
        """The x that is nearest to coefficients by scaled column."""
        return np.clip(fit[self.columns] / self.units, *self.box)

    def link(self, columns: Iterable[int]) -> None:
        """The big-M rows."""
        for j in columns:
            x, z, (lower, upper) = self.x[j], self.z[self.owners[j]], self.used[:, j].tolist()
            self.add(x >= lower * z, x <= upper * z)

    def expand(self, split: Floats, anchor: Floats) -> tuple[Any, Floats]:
        """The loss less |split'x|², as a linear expression plus |root @ (x - anchor)|²."""
        form = self.form
        rest = root = form[1:, 1:] - split @ split.T
        if len(rest):
            # Pivoted Cholesky: what it leaves out of a singular matrix only lowers the square.
            triangle, order, rank, _ = lapack.dpstrf(rest)
            root = np.triu(triangle)[:rank, np.argsort(order)]
        constant = float(form[0, 0] - anchor @ rest @ anchor)
        return constant + linear(2 * (rest @ anchor - form[1:, 0]), self.x), root

    def minimise(self, loss: Any) -> None:
        sizes, cutoffs = self.sizes, self.cutoffs
        # Where the cutoffs lie on a line, a mixture of sizes has the right cutoff too.
        line = np.interp(sizes, sizes[[0, -1]], cutoffs[[0, -1]])
        straight = np.abs(cutoffs - line).max() < PRECISION / 100 and np.ptp(sizes) < len(sizes)
        self.model.size = pyo.Var(
            sizes.tolist(), domain=pyo.UnitInterval if straight else pyo.Binary
        )
        chosen = list(self.model.size.values())
        self.add(sum(chosen) == 1, linear(np.append(self.widths, -sizes), self.z + chosen) == 0)
        self.model.excess = pyo.Objective(expr=loss - LEVEL + linear(LEVEL - cutoffs, chosen))
