"""The textbook MIQP as a Pyomo model, for users to read, extend, write out and hand back."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.label import ShortNameLabeler

from miqp_select.arrays import Floats
from miqp_select.clock import clock
from miqp_select.errors import InputError, say
from miqp_select.options import calls, takes
from miqp_select.problem import Problem, build_problem
from miqp_select.result import Result
from miqp_select.search.space import FREE
from miqp_select.solvers.dispatch import solve, warn_unless_proven
from miqp_select.solvers.mip.additions import Origin
from miqp_select.solvers.mip.linear_rows import WithRows, rows_of
from miqp_select.solvers.mip.master import at_most, linear, rule_holds, within_budgets
from miqp_select.solvers.mip.region import Untrusted, check_fits_are_plain, outer_region
from miqp_select.terms import build_design

INTERCEPT = "(intercept)"


@takes(calls.BuildModel)
def build_model(call: calls.BuildModel) -> Any:
    """The MIQP that `best_subset(X, y, k=k, **options)` solves, as a Pyomo ConcreteModel.

        minimise    RSS(beta), or with validation= the MSE on those rows
        subject to  lower[j] z[t] <= beta[j] <= upper[j] z[t]   for column j of term t
                    sum(z) <= k
                    z["(intercept)"] = 1

    `model.z` is indexed by term name, and `model.beta` by column name, in the data's units. Add
    linear constraints on them, and pass the model to `solve_model`. docs/miqp.md has the rest.
    """
    options = call.options()
    if options.settings.minimised() not in ("rss", "validation"):
        raise InputError(say(call.remedy))
    design = build_design(call.X, call.y, options)
    model = _formulate(build_problem(design, options.settings))
    model.origin = Origin.of(model, design, options.settings)
    return model


@takes(calls.SolveModel)
def solve_model(call: calls.SolveModel) -> Result:
    """Solve a model from `build_model`, with the linear constraints that were added to it.

    Fixed variables and changed variable bounds count as constraints. The solution is
    also loaded into `model.z` and `model.beta`.
    """
    began, model = clock(), call.model
    origin = getattr(model, "origin", None)
    if not isinstance(origin, Origin):
        template = "{solve_model()} takes a model that {build_model()} returned, or a clone of one."
        raise InputError(say(template))
    given = {name: value for name, value in vars(call).items() if name != "model"}
    settings = origin.settings.but(**given)
    problem = origin.problem(model, settings)
    if isinstance(problem, WithRows) and settings.search.solver == "native":
        template = (
            "{solver=} takes constraints on model.z, bounds on single coefficients and a sum of "
            "them all, but not the others that were added. Leave it out."
        )
        raise InputError(say(template, solver="native"))
    if isinstance(problem, WithRows) and settings.search.solver == "auto":
        settings = settings.but(solver="highs")
    result = solve(problem, settings, began)
    warn_unless_proven(result)
    coefs = dict(zip(result.schema.columns, result.coef.tolist(), strict=True))
    for name, variable in model.beta.items():
        variable.set_value(coefs.get(name, result.intercept), skip_validation=True)
    for name, variable in model.z.items():
        variable.set_value(int(name in (*result.terms, INTERCEPT)))
    return result


class _Model(pyo.ConcreteModel):
    def write(
        self,
        filename: Any = None,
        format: Any = None,
        solver_capability: Any = None,
        io_options: Any = None,
        int_marker: bool = False,
        **options: Any,
    ) -> Any:
        """Name variables after the terms. Pyomo's own labels fail if two names, such as "a b" and
        "a_b", differ only in characters that the format forbids."""
        options |= io_options or {}
        named = str(filename).endswith((".lp", ".mps"))
        # A solver's interface gives its capability, and needs labels that its own parser can read.
        if named and options.pop("symbolic_solver_labels", solver_capability is None):
            options.setdefault("labeler", ShortNameLabeler(240, "_", caseInsensitive=True))
        return super().write(filename, format, solver_capability, options, int_marker)


def _formulate(problem: Problem) -> Any:
    schema, reduction = problem.schema, problem.loss.basis.reduction
    terms = [term.name for term in schema.terms]
    columns = [schema.columns[j] for j in reduction.columns]
    term_of = {column: terms[t] for column, t in zip(columns, problem.owners, strict=True)}
    constant = [INTERCEPT] * schema.intercept
    if INTERCEPT in (*terms, *columns):
        raise InputError(f"A term is called {INTERCEPT!r}, which the model needs. Rename it.")
    per_unit = reduction.scale[1:] / reduction.scale[0]  # a coefficient of 1, on scaled columns
    coefs, slacks = _big_ms(problem)
    lower, upper = (dict(zip(columns, (m / per_unit).tolist(), strict=True)) for m in coefs)

    model = _Model("best subset")
    model.beta = beta = pyo.Var(constant + columns)
    model.z = z = pyo.Var(constant + terms, domain=pyo.Binary)
    slopes, chosen = [beta[j] for j in columns], [z[t] for t in terms]

    model.lower_link = pyo.Constraint(
        columns, rule=lambda _, j: beta[j] >= lower[j] * z[term_of[j]]
    )
    model.upper_link = pyo.Constraint(
        columns, rule=lambda _, j: beta[j] <= upper[j] * z[term_of[j]]
    )
    model.cardinality = pyo.Constraint(expr=sum(chosen) <= problem.ranking.max_terms)
    model.rules = pyo.ConstraintList()
    for rule in problem.clauses:
        model.rules.add(rule_holds(chosen, *rule))
    model.limits = pyo.ConstraintList()
    for relation in within_budgets(problem, np.full(len(terms), FREE), model, chosen):
        model.limits.add(relation)
    for weights, on_slopes, limit in zip(*rows_of(problem), strict=True):
        for relation in at_most(np.append(weights, on_slopes * per_unit), chosen + slopes, limit):
            model.limits.add(relation)

    # The rows enter through a triangular factor, which has the same sums of squares as they do.
    train, held_out = problem.loss.squares("highs")
    rows = (held_out if len(held_out) else train) * np.sqrt(problem.loss.unit)
    model.residual = residual = pyo.Var(range(len(rows)))
    model.fit = pyo.Constraint(
        range(len(rows)),
        rule=lambda _, i: residual[i] + linear(rows[i, 1:] * per_unit, slopes) == rows[i, 0],
    )
    model.loss = pyo.Objective(expr=sum(residual[i] ** 2 for i in residual))

    if schema.intercept:  # it makes the training residuals sum to 0
        means = reduction.shift + reduction.drift
        z[INTERCEPT].fix(1)
        model.centring = pyo.Constraint(
            expr=beta[INTERCEPT] + linear(means[1:], slopes) == means[0]
        )

    # With validation rows, each column that is used must meet its training normal equation.
    model.normal_equations, gram = pyo.ConstraintList(), train.T @ train
    for j, (least, most) in enumerate(slacks.T.tolist()):
        slack = linear(gram[j + 1, 1:] * per_unit, slopes) - gram[j + 1, 0]
        model.normal_equations.add(slack >= least * (1 - z[term_of[columns[j]]]))
        model.normal_equations.add(slack <= most * (1 - z[term_of[columns[j]]]))
    return model


def _big_ms(problem: Problem) -> list[Floats]:
    if not problem.n_terms:
        raise InputError("There are no candidate terms, so there is no model. Exclude fewer.")
    problem.loss.squares("highs")
    check_fits_are_plain(problem)
    try:
        return outer_region(problem)
    except Untrusted as cause:
        template = (
            "The model would have no trustworthy big-Ms, since {cause}. Use {best_subset()}, which "
            "needs none, or give a {ridge=}."
        )
        raise InputError(say(template, cause=str(cause))) from None
