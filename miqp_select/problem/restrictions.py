"""From the constraint options to rules and Constraints."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.design import Rule, Schema
from miqp_select.errors import InputError
from miqp_select.options import CROSS_VALIDATED, Settings, check_number
from miqp_select.problem.constraints import Constraints, Rows
from miqp_select.problem.core import Problem
from miqp_select.terms.names import as_items, as_list, as_names, find

_SIGNS = {"+": (0.0, np.inf), "-": (-np.inf, 0.0)}


def with_required_sets(schema: Schema, settings: Settings) -> Schema:
    """`at_least_one` as rules, since a rule can call for a term that adds nothing to the fit."""
    sets = _sets("at_least_one", settings.constraints.at_least_one, schema)
    if not all(members.any() for members in sets):
        raise InputError(
            f"at_least_one={settings.constraints.at_least_one!r}: one of these sets is empty or "
            "wholly excluded, so no model meets it. Drop that set, or exclude less."
        )
    rules = (Rule((), tuple(np.flatnonzero(members).tolist())) for members in sets)
    return replace(schema, rules=(*schema.rules, *rules))


def read_constraints(problem: Problem, settings: Settings) -> Constraints | None:
    if not settings.constraints.constrained:
        return None
    schema, width = problem.schema, len(problem.owners)
    rows = Rows.empty(problem.n_terms, width)
    for members in _sets("at_most_one", settings.constraints.at_most_one, schema):
        rows = rows.plus(members, np.zeros(width), 1.0)
    if settings.constraints.costs is not None or settings.constraints.budget is not None:
        rows = rows.plus(
            _costs(schema, settings), np.zeros(width), settings.constraints.budget or 0.0
        )
    scale = problem.reduction.scale
    lower, upper = _bounds(problem, settings) * scale[1:] / scale[0]
    return checked(Constraints(rows, lower, upper), problem)


def checked(constraints: Constraints, problem: Problem) -> Constraints:
    if constraints.on_coefficients and problem.objective in ("validation", *CROSS_VALIDATED):
        raise InputError(
            "Constraints on coefficients, such as coef_bounds and signs, do not go with "
            "validation=, 'press' or 'kfold', which score plain least-squares fits. Select by k= "
            "or an information criterion, and pass the held-out rows as test=."
        )
    return constraints


def _terms(argument: str, name: str, schema: Schema) -> Mask:
    """The term of that name, or else the terms built from that input: none if it is excluded."""
    names = [term.name for term in schema.terms]
    name = find(argument, name, dict.fromkeys([*names, *schema.inputs]))
    if name in names:
        return np.array(names) == name
    return np.array([schema.inputs.index(name) in term.inputs for term in schema.terms], bool)


def _sets(argument: str, value: Any, schema: Schema) -> list[Mask]:
    sets = []
    for members in as_list(value):
        if isinstance(members, str) or not np.iterable(members):
            raise InputError(f"{argument}={value!r}: give a list of sets, such as [['a', 'b']].")
        sets.append(np.zeros(len(schema.terms), bool))
        for name in as_names(argument, members, schema.inputs):
            sets[-1] |= _terms(argument, name, schema)
    return sets


def _costs(schema: Schema, settings: Settings) -> Floats:
    given: Any = settings.constraints.costs
    if given is None or settings.constraints.budget is None:
        raise InputError("costs= and budget= go together. Give both, or neither.")
    if not hasattr(given, "keys"):
        if len(values := as_list(given)) != len(schema.inputs):
            raise InputError(
                f"costs has {len(values)} values for {len(schema.inputs)} inputs. Give one for "
                "each, or a dict by name."
            )
        given = dict(enumerate(values))
    costs = np.zeros(len(schema.terms))
    for name, cost in as_items("costs", dict(given), schema.inputs):
        check_number("costs", cost, optional=False, key=name)
        costs += cost * _terms("costs", name, schema)
    return costs


def _bounds(problem: Problem, settings: Settings) -> Floats:
    """The lower and the upper bound of each scaled column, in the user's units."""
    schema = problem.schema
    names = [schema.columns[j] for j in problem.reduction.columns]
    bounds = np.outer([-np.inf, np.inf], np.ones(len(names)))
    for argument, read in (("coef_bounds", _interval), ("signs", _sign)):
        value = getattr(settings.constraints, argument)
        if isinstance(value, Mapping) or value is None:
            items = as_items(argument, value, schema.inputs)
        else:
            items = [(name, value) for name in names]
        for name, given in items:
            if name in schema.columns:
                columns = np.array(names) == name
            else:
                columns = _terms(argument, name, schema)[problem.owners]
            lower, upper = read(name, given)
            bounds[0, columns] = np.maximum(bounds[0, columns], lower)
            bounds[1, columns] = np.minimum(bounds[1, columns], upper)
    for j in np.flatnonzero(bounds[0] > bounds[1]):
        raise InputError(
            f"coef_bounds and signs leave {names[j]!r} no value: at least {bounds[0, j]:g} and at "
            f"most {bounds[1, j]:g}. Widen them, or exclude it."
        )
    return bounds


def _interval(name: str, given: Any) -> tuple[float, float]:
    ends = as_list(given)
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        lower = -np.inf if ends[0] is None else float(ends[0])
        upper = np.inf if ends[1] is None else float(ends[1])
        if lower < np.inf and upper > -np.inf:
            return lower, upper
    raise InputError(
        f"coef_bounds has {given!r} for {name!r}: give (lower, upper), with None for no limit."
    )


def _sign(name: str, given: Any) -> tuple[float, float]:
    if not isinstance(given, str) or given not in _SIGNS:
        raise InputError(f"signs has {given!r} for {name!r}: give '+' or '-'.")
    return _SIGNS[given]
