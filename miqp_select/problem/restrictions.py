"""From the constraint options, which name things, to Constraints, which number them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.basis.association import associations
from miqp_select.design import Design, Rule, Schema
from miqp_select.errors import InputError, Option, say
from miqp_select.options import Settings, check_number
from miqp_select.terms.names import as_items, as_list, as_names, find

MAX_CONFLICTS = 500_000
_SIGNS = {"+": (0.0, np.inf), "-": (-np.inf, 0.0)}


class Spending(NamedTuple):
    """Linear limits on *items*, each of which is paid for once if any of its terms is chosen."""

    members: Mask  # by item, then by term
    costs: Floats  # by budget, then by item; of either sign
    budgets: Floats


@dataclass(frozen=True)
class Constraints:
    """What a model must meet beyond the schema's rules, in the user's units."""

    given: bool = False  # whether there are any, so that copies of a column may differ
    required: tuple[Rule, ...] = ()  # sets of which a model needs one term
    conflicts: tuple[Rule, ...] = ()  # terms, or pairs of them, that no model may have
    spending: Spending | None = None
    # The lower and the upper bound of each of the terms' columns, which hold while it is used.
    bounds: Floats | None = None
    total: float | None = None  # of the coefficients

    @property
    def on_coefficients(self) -> bool:
        return self.bounds is not None or self.total is not None


def read_constraints(design: Design, settings: Settings) -> Constraints:
    options, schema = settings.constraints, design.schema
    if not options.constrained:
        return Constraints()
    required = []
    for members in _sets("at_least_one", options.at_least_one, schema):
        if not (terms := np.flatnonzero(np.any(members, axis=0)).tolist()):
            template = (
                "{at_least_one=}: one of these sets is empty or wholly excluded, so no model meets "
                "it. Drop that set, or exclude less."
            )
            raise InputError(say(template, at_least_one=options.at_least_one))
        required.append(Rule((), tuple(terms)))
    clash = np.zeros((len(schema.terms),) * 2, bool)  # on the diagonal, with itself
    for members in _sets("at_most_one", options.at_most_one, schema):
        distinct = {terms.tobytes(): terms for terms in members}.values()
        for one, other in itertools.combinations(distinct, 2):
            clash[np.ix_(one, other)] = clash[np.ix_(other, one)] = True
    if options.max_correlation is not None:
        clash |= np.triu(associations(design) > options.max_correlation + 1e-12, 1)
    if len(pairs := np.argwhere(np.triu(clash)).tolist()) > MAX_CONFLICTS:
        template = (
            "{--max_correlation} and {--at_most_one} forbid {count:,} pairs of terms, and the "
            "limit is {most:,}. Screen the terms first, or forbid fewer."
        )
        raise InputError(say(template, count=len(pairs), most=MAX_CONFLICTS))
    conflicts = tuple(Rule(tuple(dict.fromkeys(pair)), ()) for pair in pairs)
    spending, bounds = _spending(schema, settings), _bounds(schema, settings)
    return Constraints(True, tuple(required), conflicts, spending, bounds, options.coef_sum)


def _terms(argument: str, name: str, schema: Schema) -> Mask:
    """The term of that name, or else the terms built from that input: none if it is excluded."""
    names = [term.name for term in schema.terms]
    name = find(argument, name, dict.fromkeys([*names, *schema.inputs]))
    if name in names:
        return np.array(names) == name
    return np.array([schema.inputs.index(name) in term.inputs for term in schema.terms], bool)


def _sets(argument: str, value: Any, schema: Schema) -> list[list[Mask]]:
    """For each set, the terms that each of its names covers."""
    sets = []
    for members in as_list(value):
        if isinstance(members, str) or not np.iterable(members):
            template = "{given}: give a list of sets, such as [['a', 'b']]."
            raise InputError(say(template, given=Option(argument, value)))
        names = as_names(argument, members, schema.inputs)
        sets.append([_terms(argument, name, schema) for name in names])
    return sets


def _spending(schema: Schema, settings: Settings) -> Spending | None:
    given: Any = settings.constraints.costs
    budget = settings.constraints.budget
    if given is None and budget is None:
        return None
    if given is None or budget is None:
        raise InputError(say("{costs=} and {budget=} go together. Give both, or neither."))
    if not hasattr(given, "keys"):
        if len(values := as_list(given)) != len(schema.inputs):
            template = (
                "{--costs} has {given} values for {wanted} inputs. Give one for each, or a dict by "
                "name."
            )
            raise InputError(say(template, given=len(values), wanted=len(schema.inputs)))
        given = dict(enumerate(values))
    items = as_items("costs", dict(given), schema.inputs)
    for name, cost in items:
        check_number("costs", cost, optional=False, key=name)
    members = np.array([_terms("costs", name, schema) for name, _ in items], bool)
    costs = np.array([[cost for _, cost in items]], float)
    return Spending(
        members.reshape(len(items), len(schema.terms)), costs, np.array([budget], float)
    )


def _bounds(schema: Schema, settings: Settings) -> Floats | None:
    names = [schema.columns[j] for term in schema.terms for j in term.columns]
    widths, places = [len(term.columns) for term in schema.terms], dict.fromkeys(schema.columns)
    bounds, named = np.outer([-np.inf, np.inf], np.ones(len(names))), np.array(names)
    for argument, read in (("coef_bounds", _interval), ("signs", _sign)):
        value = getattr(settings.constraints, argument)
        if isinstance(value, Mapping) or value is None:
            items = as_items(argument, value, schema.inputs)
        else:
            items = [(name, value) for name in names]
        for name, given in items:
            if name in places:
                columns = named == name
            else:
                columns = np.repeat(_terms(argument, name, schema), widths)
            lower, upper = read(name, given)
            bounds[0, columns] = np.maximum(bounds[0, columns], lower)
            bounds[1, columns] = np.minimum(bounds[1, columns], upper)
    for j in np.flatnonzero(bounds[0] > bounds[1]):
        template = (
            "{--coef_bounds} and {--signs} leave {name!r} no value: at least {lower:g} and at most "
            "{upper:g}. Widen them, or exclude it."
        )
        raise InputError(say(template, name=names[j], lower=bounds[0, j], upper=bounds[1, j]))
    return bounds if np.isfinite(bounds).any() else None


def _interval(name: str, given: Any) -> tuple[float, float]:
    ends = as_list(given)
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        lower = -np.inf if ends[0] is None else float(ends[0])
        upper = np.inf if ends[1] is None else float(ends[1])
        if lower < np.inf and upper > -np.inf:
            return lower, upper
    template = (
        "{--coef_bounds} has {given!r} for {name!r}: give (lower, upper), with None for no limit."
    )
    raise InputError(say(template, given=given, name=name))


def _sign(name: str, given: Any) -> tuple[float, float]:
    if not isinstance(given, str) or given not in _SIGNS:
        template = "{--signs} has {given!r} for {name!r}: give '+' or '-'."
        raise InputError(say(template, given=given, name=name))
    return _SIGNS[given]
