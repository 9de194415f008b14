"""What a user has added to the textbook model, as Constraints.

The search then derives its own big-Ms under them, so those of the textbook model play no part.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn
from scipy.linalg import block_diag

from miqp_select.design import Design, Rule, Schema
from miqp_select.errors import InputError
from miqp_select.losses import is_held_out
from miqp_select.options import Settings
from miqp_select.problem import Problem, build_problem
from miqp_select.problem.restrictions import Constraints, Spending, read_constraints
from miqp_select.solvers.mip.linear_rows import Rows, WithRows

_HARMLESS = (pyo.Block, pyo.Expression, pyo.Param, pyo.RangeSet, pyo.Set, pyo.SetOf, pyo.Suffix)
_READ = (pyo.Constraint, pyo.Objective, pyo.Var)


@dataclass(frozen=True)
class Origin:
    """What a model was built from, and its objective and constraints as they were then."""

    design: Design
    settings: Settings
    parts: dict[str, str]  # each one's name, and its text

    @classmethod
    def of(cls, model: Any, design: Design, settings: Settings) -> "Origin":
        return cls(design, settings, {part.name: _text(part) for part in _parts(model)})

    def __deepcopy__(self, memo: Any) -> "Origin":
        """Clones of a model share the data."""
        return self

    def problem(self, model: Any, settings: Settings) -> Problem:
        """The problem with the additions. It is a WithRows if the kernels cannot take them all."""
        schema, constraints = self.design.schema, read_constraints(self.design, settings)
        rows = self._rows(model)
        constraints, rest = _absorbed(schema, replace(constraints, given=True), rows)
        problem = build_problem(self.design, settings, constraints=constraints)
        if not len(rest.limits):
            return problem
        if is_held_out(problem.objective):
            raise InputError(
                "With a held-out error, added constraints on coefficients can only be bounds on "
                "single ones, or fix the sum of all. Drop the others, or select by size."
            )
        scale = problem.loss.basis.reduction.scale
        parts = {field.name: getattr(problem, field.name) for field in fields(Problem)}
        return WithRows(**parts, rows=rest._replace(coefs=rest.coefs * scale[0] / scale[1:]))

    def _rows(self, model: Any) -> Rows:
        """In the user's units."""
        schema, count = self.design.schema, len(self.design.schema.terms)
        variables = [model.z[term.name] for term in schema.terms]
        variables += [model.beta[schema.columns[j]] for term in schema.terms for j in term.columns]
        places = {id(variable): place for place, variable in enumerate(variables)}
        rows = Rows.empty(count, len(variables) - count)
        for name, lower, body, upper in self._relations(model, variables):
            weights, repn = np.zeros(len(variables)), generate_standard_repn(body, quadratic=False)
            if not repn.is_linear() and not repn.is_constant():
                raise InputError(f"The constraint {name} is not linear. Make it so, or drop it.")
            for weight, variable in zip(repn.linear_coefs, repn.linear_vars, strict=True):
                if id(variable) not in places:
                    raise InputError(
                        f"{name} constrains {variable.name}. State it in model.z and the slopes "
                        "in model.beta alone, or solve the model with a Pyomo solver directly."
                    )
                weights[places[id(variable)]] += weight
            for sign, limit in (-1, lower), (1, upper):
                if limit is not None:
                    terms, coefs = np.split(sign * weights, [count])
                    rows = rows.plus(terms, coefs, sign * (limit - repn.constant))
        for place, variable in enumerate(variables):
            if variable.fixed:  # which makes it a constant in the relations above
                for sign in -1, 1:
                    weights = sign * 1.0 * (np.arange(len(variables)) == place)
                    terms, coefs = np.split(weights, [count])
                    rows = rows.plus(terms, coefs, sign * variable.value)
        return rows

    def _relations(self, model: Any, variables: list[Any]) -> Iterator[tuple[str, Any, Any, Any]]:
        """Each addition's name, lower limit, expression and upper limit."""
        for kind in model.collect_ctypes(active=True) - {*_HARMLESS, *_READ}:
            raise InputError(f"The model has a {kind.__name__}. Add linear constraints only.")
        parts = {part.name: part for part in _parts(model)}
        for name, text in self.parts.items():
            if name not in parts or _text(parts[name]) != text:
                raise InputError(
                    f"{name} was changed or switched off, but solve_model only takes added "
                    "constraints. Build the model anew, or solve it with a Pyomo solver directly."
                )
        for name, part in parts.items():
            if name not in self.parts:
                if part.ctype is pyo.Objective:
                    raise InputError(f"The model has a second objective, {name}. Remove it.")
                yield name, part.lb, part.body, part.ub
        known = set(map(id, variables))
        for variable in (*model.z.values(), *model.beta.values(), *model.residual.values()):
            is_choice = variable.parent_component() is model.z
            domain = pyo.Binary if is_choice else pyo.Reals
            if is_choice and id(variable) not in known:  # the intercept's
                changed = not variable.fixed or variable.value != 1
            else:
                changed = variable.fixed and id(variable) not in known
            if changed or variable.is_integer() != is_choice:
                raise InputError(f"{variable.name} was fixed, freed or retyped. Undo that.")
            if variable.bounds != domain.bounds():
                yield f"The bound on {variable.name}", variable.lb, variable, variable.ub


def _absorbed(schema: Schema, constraints: Constraints, rows: Rows) -> tuple[Constraints, Rows]:
    """Budgets, bounds and a total from the rows that are such, and the rows that are left."""
    count, width = rows.terms.shape[1], rows.coefs.shape[1]
    owners = np.repeat(np.arange(count), [len(term.columns) for term in schema.terms])
    if len((own := rows.where(on_coefficients=False)).limits):
        members, costs, budgets = constraints.spending or (
            np.zeros((0, count), bool),
            np.zeros((0, 0)),
            [],
        )
        added = np.vstack([members, np.eye(count, dtype=bool)]), block_diag(costs, own.terms)
        constraints = replace(
            constraints, spending=Spending(*added, np.append(budgets, own.limits))
        )
    rows = rows.where(on_coefficients=True)
    alone, largest = ~rows.terms.any(axis=1), np.abs(rows.coefs).argmax(axis=1)
    weights = rows.coefs[np.arange(len(largest)), largest]
    ends, taken = rows.limits / weights, alone & (np.count_nonzero(rows.coefs, axis=1) == 1)
    if taken.any():
        bounds = np.outer([-np.inf, np.inf], np.ones(width))
        bounds = bounds if constraints.bounds is None else constraints.bounds.copy()
        np.maximum.at(bounds[0], largest[taken & (weights < 0)], ends[taken & (weights < 0)])
        np.minimum.at(bounds[1], largest[taken & (weights > 0)], ends[taken & (weights > 0)])
        # These hold even where the column is not used, so one that 0 breaks forces its term.
        forced = (Rule((), (int(t),)) for t in owners[largest[taken & (rows.limits < 0)]])
        barred = (Rule((int(t),), ()) for t in owners[bounds[0] > bounds[1]])
        constraints = replace(
            constraints,
            bounds=bounds,
            required=(*constraints.required, *forced),
            conflicts=(*constraints.conflicts, *barred),
        )
    sums = alone & ~taken & (rows.coefs == weights[:, None]).all(axis=1)
    least, most = (
        ends[sums & (weights < 0)].max(initial=-np.inf),
        ends[sums & (weights > 0)].min(initial=np.inf),
    )
    if least == most and constraints.total is None:
        constraints, taken = replace(constraints, total=float(least)), taken | sums
    return constraints, Rows._make(part[~taken] for part in rows)


def _parts(model: Any) -> Iterator[Any]:
    return model.component_data_objects((pyo.Objective, pyo.Constraint), active=True)


def _text(part: Any) -> str:
    """Enough to tell whether it has changed, which neither fixing nor cloning does."""
    return f"{getattr(part, 'sense', '')} {part.expr}"
