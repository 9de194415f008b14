"""From the constraint options, which name things, to Constraints, which number them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from miqp_select.arrays import Floats, Mask
from miqp_select.basis.association import associations
from miqp_select.design import Design, Effect, Rule
from miqp_select.errors import InputError, Option, listing, say
from miqp_select.options import ConstraintOptions, Settings
from miqp_select.terms.names import as_items, as_list
from miqp_select.terms.structure import Scopes

MAX_CONFLICTS = 500_000
_SIGNS = {"+": 1, "-": -1}
_HALF_LINES = {1: (0.0, np.inf), -1: (-np.inf, 0.0)}


class Spending(NamedTuple):
    """Linear limits on *items*, each of which is paid for once if any of its terms is chosen."""

    members: Mask  # by item, then by term
    costs: Floats  # by budget, then by item; of either sign
    budgets: Floats

    @classmethod
    def joined(
        cls, given: "Spending | None", members: Mask, costs: Floats, budgets: Any
    ) -> "Spending":
        """With further budgets, on items of their own."""
        old = given or cls(members[:0], np.zeros((0, 0)), np.zeros(0))
        items = np.vstack([old.members, members])
        return cls(items, block_diag(old.costs, costs), np.append(old.budgets, budgets))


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
    signed: tuple[tuple[Effect, int], ...] = ()  # variables with built terms, and their signs

    @property
    def on_coefficients(self) -> bool:
        return self.bounds is not None or self.total is not None

    def notes(self, coef: Floats) -> Iterator[str]:
        """How far a model with these coefficients strays from each variable's sign."""
        for (variable, columns, directions, changes), sign in self.signed:
            own = coef[list(columns)]
            if not changes.any():
                if not any(directions):
                    yield f"The sign of {variable} binds nothing: no term is monotone in it."
                continue
            # Rounding noise has no sign.
            against = sign * (changes @ own) < -1e-6 * (np.abs(changes) @ np.abs(own))
            if against.any() or own[np.equal(directions, 0)].any():
                yield (
                    f"With all its terms together, the effect of {variable} has the other sign on "
                    f"{against.sum():,} of {len(against):,} rows."
                )


def read_constraints(design: Design, settings: Settings) -> Constraints:
    options, schema = settings.constraints, design.schema
    if not options.constrained:
        return Constraints()
    scopes = Scopes(schema.terms, design.scopes, design.ordered or schema.inputs)
    required = []
    for members in scopes.sets("at_least_one", options.at_least_one):
        if not (terms := sorted({term for scope in members for term in scope.covered})):
            template = (
                "{at_least_one=}: one of these sets is empty or wholly excluded, so no model meets "
                "it. Drop that set, or exclude less."
            )
            raise InputError(say(template, at_least_one=options.at_least_one))
        required.append(Rule((), tuple(terms)))
    clash = np.zeros((len(schema.terms),) * 2, bool)  # on the diagonal, with itself
    for one, other in scopes.exclusive(options.at_most_one):
        clash[np.ix_(one, other)] = clash[np.ix_(other, one)] = True
    if options.max_correlation is not None and schema.terms:
        clash |= np.triu(associations(_values_only(design)) > options.max_correlation + 1e-12, 1)
    if len(pairs := np.argwhere(np.triu(clash)).tolist()) > MAX_CONFLICTS:
        template = (
            "{--max_correlation} and {--at_most_one} forbid {count:,} pairs of terms, and the "
            "limit is {most:,}. Screen the terms first, or forbid fewer."
        )
        raise InputError(say(template, count=len(pairs), most=MAX_CONFLICTS))
    conflicts = tuple(Rule(tuple(dict.fromkeys(pair)), ()) for pair in pairs)
    if options.coef_sum is not None and design.indicators:
        template = (
            "{coef_sum=} cannot go with imputed values, whose indicators have coefficients too. "
            "Fill the missing values in, or pass {missing=}."
        )
        raise InputError(say(template, missing="drop"))
    spending, bounds = _spending(design, scopes, options), _bounds(design, scopes, options)
    signs = _by_name("signs", options.signs, scopes)
    signed = tuple((e, _SIGNS[signs[e.variable]]) for e in design.effects if e.variable in signs)
    return Constraints(True, tuple(required), conflicts, spending, bounds, options.coef_sum, signed)


def _values_only(design: Design) -> Design:
    """Two variables are not alike for being missing in the same rows."""
    indicators = set(design.indicators)
    terms = tuple(
        term._replace(columns=tuple(j for j in term.columns if j not in indicators) or term.columns)
        for term in design.schema.terms
    )
    return replace(design, schema=replace(design.schema, terms=terms))


def _spending(design: Design, scopes: Scopes, options: ConstraintOptions) -> Spending | None:
    items = scopes.costs(options, design.schema.inputs)
    if options.budget is None:
        return None
    members = np.zeros((len(items), len(design.schema.terms)), bool)
    for terms, (scope, _) in zip(members, items, strict=True):
        terms[list(scope.covered)] = True
    costs = np.array([[cost for _, cost in items]], float)
    return Spending(members, costs, np.array([options.budget], float))


def _by_name(argument: str, value: Any, scopes: Scopes) -> dict[str, Any]:
    return dict(as_items(argument, value, scopes.ordered)) if isinstance(value, Mapping) else {}


def _limits(
    design: Design, scopes: Scopes, options: ConstraintOptions
) -> Iterator[tuple[list[int], tuple[float, float]]]:
    """Columns, each time with an interval for their coefficients.

    The indicator of a missing value has no units or direction, so only its own name limits it.
    """
    schema, indicators = design.schema, set(design.indicators)
    places = {name: j for j, name in enumerate(schema.columns)}
    every = [j for j in places.values() if j not in indicators]
    effects = {effect.variable: effect for effect in design.effects}

    def columns(argument: str, name: str) -> list[int]:
        if name in places:
            return [places[name]]
        if (scope := scopes.of(argument, name)).covered and not scope.own:
            template = "{option}: {name!r} is no term itself. Name those built from it: {terms}."
            built = listing(schema.terms[term].name for term in scope.covered)
            raise InputError(say(template, option=Option(argument), name=name, terms=built))
        return [j for t in scope.own for j in schema.terms[t].columns if j not in indicators]

    if not isinstance(options.coef_bounds, Mapping | None):
        yield every, _interval("every column", options.coef_bounds)
    for name, given in _by_name("coef_bounds", options.coef_bounds, scopes).items():
        yield columns("coef_bounds", name), _interval(name, given)
    if isinstance(options.signs, str):
        yield every, _HALF_LINES[_SIGNS[options.signs]]
    signs = {name: _sign(name, s) for name, s in _by_name("signs", options.signs, scopes).items()}
    own = {name: columns("signs", name) for name in signs if name in places or name not in effects}
    yield from ((own[name], _HALF_LINES[signs[name]]) for name in own)
    named = {j for some in own.values() for j in some}  # these keep the sign given to them
    for name in signs.keys() & effects.keys():
        for j, direction in zip(effects[name].columns, effects[name].directions, strict=True):
            if direction and j not in named:
                yield [j], _HALF_LINES[signs[name] * direction]


def _bounds(design: Design, scopes: Scopes, options: ConstraintOptions) -> Floats | None:
    used = [j for term in design.schema.terms for j in term.columns]
    bounds = np.outer([-np.inf, np.inf], np.ones(len(design.schema.columns)))
    for columns, (lower, upper) in _limits(design, scopes, options):
        bounds[0, columns] = np.maximum(bounds[0, columns], lower)
        bounds[1, columns] = np.minimum(bounds[1, columns], upper)
    bounds, names = bounds.take(used, axis=1), [design.schema.columns[j] for j in used]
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


def _sign(name: str, given: Any) -> int:
    if not isinstance(given, str) or given not in _SIGNS:
        template = "{--signs} has {given!r} for {name!r}: give '+' or '-'."
        raise InputError(say(template, given=given, name=name))
    return _SIGNS[given]
