"""What a user has added to the textbook model, as Constraints.

The search then derives its own big-Ms under them, so those of the textbook model play no part.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from miqp_select.arrays import Mask
from miqp_select.design import Design, Rule, Schema
from miqp_select.errors import InputError, say
from miqp_select.options import Settings
from miqp_select.problem import Problem, build_problem
from miqp_select.problem.restrictions import Constraints, Spending, read_constraints
from miqp_select.solvers.mip.linear_rows import Rows, WithRows
from miqp_select.solvers.mip.region import check_fits_are_plain

_HARMLESS = (pyo.Block, pyo.Expression, pyo.Param, pyo.RangeSet, pyo.Set, pyo.SetOf, pyo.Suffix)
_ROUNDING = 1e-12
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
        constraints = replace(read_constraints(self.design, settings), given=True)
        rows = self._rows(model)
        on_coefficients = np.count_nonzero(rows.coefs, axis=1) > 0
        schema, constraints = _with_choices(
            self.design.schema, constraints, rows.take(~on_coefficients)
        )
        constraints, rest = _with_limits(schema, constraints, rows.take(on_coefficients))
        design = replace(self.design, schema=schema)
        problem = build_problem(design, settings, constraints=constraints)
        if len(rest.limits):
            if problem.loss.name in ("press", "kfold"):
                template = (
                    "With {criterion=}, added constraints on coefficients can only be bounds on "
                    "single ones, or fix the sum of all. Drop the others, or select by size."
                )
                raise InputError(say(template, criterion=problem.loss.name))
            scale = problem.loss.basis.reduction.scale
            parts = {field.name: getattr(problem, field.name) for field in fields(Problem)}
            rest = rest._replace(coefs=rest.coefs * scale[0] / scale[1:])
            problem = WithRows(**parts, rows=rest)
        check_fits_are_plain(problem)  # or the kernels would solve another model than this one
        return problem

    def _rows(self, model: Any) -> Rows:
        """In the user's units."""
        schema, count = self.design.schema, len(self.design.schema.terms)
        variables = [model.z[term.name] for term in schema.terms]
        variables += [model.beta[schema.columns[j]] for term in schema.terms for j in term.columns]
        places = {id(variable): place for place, variable in enumerate(variables)}
        table = [np.zeros((0, len(variables) + 1))]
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
                    table.append(sign * np.append(weights, limit - repn.constant)[None])
        for place, variable in enumerate(variables):
            if variable.fixed:  # which makes it a constant in the relations above
                row = np.append(np.arange(len(variables)) == place, float(variable.value))
                table.append(np.outer([-1, 1], row))
        rows = Rows.of(np.vstack(table), count)
        return rows.take(rows.limits < np.inf)

    def _relations(self, model: Any, variables: list[Any]) -> Iterator[tuple[str, Any, Any, Any]]:
        """Each addition's name, lower limit, expression and upper limit."""
        for kind in model.collect_ctypes(active=True) - {*_HARMLESS, *_READ}:
            raise InputError(f"The model has a {kind.__name__}. Add linear constraints only.")
        parts = {part.name: part for part in _parts(model)}
        for name, text in self.parts.items():
            if name not in parts or _text(parts[name]) != text:
                template = (
                    "{name} was changed or switched off, but {solve_model()} only takes added "
                    "constraints. Build the model anew, or solve it with a Pyomo solver directly."
                )
                raise InputError(say(template, name=name))
        for name, part in parts.items():
            if name not in self.parts:
                if part.ctype is pyo.Objective:
                    raise InputError(f"The model has a second objective, {name}. Remove it.")
                yield name, part.lb, part.body, part.ub
        known = set(map(id, variables))
        paid = model.paid.values() if hasattr(model, "paid") else ()
        for variable in (*model.z.values(), *model.beta.values(), *model.residual.values(), *paid):
            owner = variable.parent_component().local_name
            if owner == "z" and id(variable) not in known:  # the intercept's
                changed = not variable.fixed or variable.value != 1
            else:
                changed = variable.fixed and id(variable) not in known
            if changed or variable.is_integer() != (owner == "z"):
                raise InputError(f"{variable.name} was fixed, freed or retyped. Undo that.")
            if owner == "z" and not variable.is_binary():
                raise InputError(f"{variable.name} is no longer binary. Undo that.")
            if variable.bounds != ((0, 1) if owner in ("z", "paid") else (None, None)):
                yield f"The bound on {variable.name}", variable.lb, variable, variable.ub


def _with_limits(schema: Schema, constraints: Constraints, rows: Rows) -> tuple[Constraints, Rows]:
    """Bounds and a total from the rows on coefficients that are such, and the other rows."""
    count = len(schema.terms)
    owners = np.repeat(np.arange(count), [len(term.columns) for term in schema.terms])
    columns = np.abs(rows.coefs).argmax(axis=1)
    each = np.arange(len(columns))
    weights, own = rows.coefs[each, columns], rows.terms[each, owners[columns]]
    alone = np.count_nonzero(rows.terms, axis=1) == (own != 0)
    # A row in one coefficient and its own z is a bound while the term is used. Otherwise both are
    # 0, so a row that 0 breaks forces the term.
    taken, ends = alone & (np.count_nonzero(rows.coefs, axis=1) == 1), (rows.limits - own) / weights
    if taken.any():
        bounds = np.outer([-np.inf, np.inf], np.ones(len(owners)))
        bounds = bounds if constraints.bounds is None else constraints.bounds.copy()
        np.maximum.at(bounds[0], columns[taken & (weights < 0)], ends[taken & (weights < 0)])
        np.minimum.at(bounds[1], columns[taken & (weights > 0)], ends[taken & (weights > 0)])
        crossed = bounds[0] > bounds[1] + _ROUNDING * np.abs(bounds).min(axis=0)
        forced = [Rule((), (t,)) for t in owners[columns[taken & (rows.limits < 0)]].tolist()]
        barred = [Rule((t,), ()) for t in owners[crossed].tolist()]
        constraints = replace(
            constraints,
            bounds=np.sort(bounds, axis=0),
            required=(*constraints.required, *forced),
            conflicts=(*constraints.conflicts, *barred),
        )
    sums = ~taken & ~rows.terms.any(axis=1) & (rows.coefs == weights[:, None]).all(axis=1)
    least = ends[sums & (weights < 0)].max(initial=-np.inf)
    if least == ends[sums & (weights > 0)].min(initial=np.inf) and constraints.total is None:
        constraints, taken = replace(constraints, total=float(least)), taken | sums
    return constraints, rows.take(~taken)


def _with_choices(
    schema: Schema, constraints: Constraints, rows: Rows
) -> tuple[Schema, Constraints]:
    """A row in z alone is a budget, unless only one choice of its terms breaks it: then it is a
    rule, which the search follows further."""
    sizes, over = np.abs(rows.terms), rows.terms.clip(min=0).sum(axis=1) - rows.limits
    binds = over > _ROUNDING * np.abs(rows.limits)
    is_rule = binds & sizes.any(axis=1) & (over <= np.where(sizes, sizes, np.inf).min(axis=1))
    rules = [Rule(_marked(row > 0), _marked(row < 0)) for row in rows.terms[is_rule]]
    needs = [rule for rule in rules if rule.given and rule.one_of]
    spending = constraints.spending
    if len((rest := rows.take(binds & ~is_rule)).limits):
        items = np.eye(len(schema.terms), dtype=bool)
        spending = Spending.joined(spending, items, rest.terms, rest.limits)
    return replace(schema, rules=(*schema.rules, *needs)), replace(
        constraints,
        required=(*constraints.required, *(rule for rule in rules if not rule.given)),
        conflicts=(*constraints.conflicts, *(rule for rule in rules if not rule.one_of)),
        spending=spending,
    )


def _marked(terms: Mask) -> tuple[int, ...]:
    return tuple(np.flatnonzero(terms).tolist())


def _parts(model: Any) -> Iterator[Any]:
    return model.component_data_objects((pyo.Objective, pyo.Constraint), active=True)


def _text(part: Any) -> str:
    """Enough to tell whether it has changed, which neither fixing nor cloning does."""
    return f"{getattr(part, 'sense', '')} {part.expr}"
