"""What a user has added to the textbook model, as Constraints.

The search then derives its own big-Ms under them, so those of the textbook model play no part.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from miqp_select.design import Design
from miqp_select.errors import InputError
from miqp_select.options import Settings
from miqp_select.problem import Problem
from miqp_select.problem.restrictions import checked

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

    def with_additions(self, model: Any, problem: Problem) -> Problem:
        """`problem` is the one that the design and the options give, with some Constraints."""
        assert problem.constraints is not None
        schema, scale, rows = problem.schema, problem.reduction.scale, problem.constraints.rows
        variables = [model.z[term.name] for term in schema.terms]
        variables += [model.beta[schema.columns[j]] for j in problem.reduction.columns]
        places = {id(variable): place for place, variable in enumerate(variables)}
        units = np.append(np.ones(problem.n_terms), scale[0] / scale[1:])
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
                    terms, coefs = np.split(sign * weights * units, [problem.n_terms])
                    rows = rows.plus(terms, coefs, sign * (limit - repn.constant))
        for place, variable in enumerate(variables):
            if variable.fixed:  # which makes it a constant in the relations above
                for sign in -1, 1:
                    weights = sign * units * (np.arange(len(units)) == place)
                    terms, coefs = np.split(weights, [problem.n_terms])
                    rows = rows.plus(terms, coefs, sign * variable.value)
        constraints = checked(replace(problem.constraints, rows=rows), problem)
        return replace(problem, constraints=constraints)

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


def _parts(model: Any) -> Iterator[Any]:
    return model.component_data_objects((pyo.Objective, pyo.Constraint), active=True)


def _text(part: Any) -> str:
    """Enough to tell whether it has changed, which neither fixing nor cloning does."""
    return f"{getattr(part, 'sense', '')} {part.expr}"
