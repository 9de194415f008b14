"""Groups of terms, the rules among terms, and the terms that each name covers."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from miqp_select.design import Rule, Schema, Scope, Term
from miqp_select.errors import InputError, Option, say
from miqp_select.options import ConstraintOptions, TermOptions, check_number
from miqp_select.terms.names import as_items, as_list, as_names, as_pairs, find, is_several


class Scopes:
    """Reads the options in which a variable's name covers all that is built from it.

    Positions in the options refer to `ordered`.
    """

    def __init__(
        self, terms: Sequence[Term], others: Sequence[Scope], ordered: Sequence[str]
    ) -> None:
        self.known = {term.name: Scope(term.name, (i,), (i,)) for i, term in enumerate(terms)}
        self.known |= {scope.name: scope for scope in others}
        self.ordered = ordered

    def of(self, argument: str, name: str) -> Scope:
        return self.known[find(argument, name, self.known)]

    def sets(self, argument: str, value: Any) -> list[list[Scope]]:
        if not all(map(is_several, sets := as_list(value))):
            template = "{given}: give a list of sets, such as [['a', 'b']]."
            raise InputError(say(template, given=Option(argument, value)))
        named = (as_names(argument, members, self.ordered) for members in sets)
        return [list(dict.fromkeys(self.of(argument, name) for name in names)) for names in named]

    def exclusive(self, at_most_one: Any) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
        """Pairs of lists: no model has a term from each. So a term that is in both is in none."""
        for members in self.sets("at_most_one", at_most_one):
            for first, second in itertools.combinations(members, 2):
                if not (first.own and first.own == second.own):  # one group counts once
                    yield _beside(first, second), _beside(second, first)

    def costs(self, options: ConstraintOptions, inputs: Sequence[str]) -> list[tuple[Scope, float]]:
        """The items to pay for: each once, if a model has any term that it covers."""
        given: Any = options.costs
        if (given is None) != (options.budget is None):
            raise InputError(say("{costs=} and {budget=} go together. Give both, or neither."))
        if given is not None and not hasattr(given, "keys"):
            names = inputs if len(given := as_list(given)) == len(inputs) else self.ordered
            if len(given) != len(names):
                template = (
                    "{--costs} has {given} values for {wanted} inputs. Give one for each, or a "
                    "dict by name."
                )
                raise InputError(say(template, given=len(given), wanted=len(names)))
            given = dict(zip(names, given, strict=True))
        items = as_items("costs", None if given is None else dict(given), self.ordered)
        for name, cost in items:
            check_number("costs", cost, optional=False, key=name)
        return [(self.of("costs", name), cost) for name, cost in items]


def _beside(scope: Scope, other: Scope) -> tuple[int, ...]:
    """What a name covers in a rule with another. Beside log(a), a means the term a alone."""
    if other.own and other.own == other.covered and set(other.own) <= set(scope.covered):
        return scope.own or tuple(term for term in scope.covered if term not in other.own)
    return scope.covered


def named_groups(options: TermOptions, ordered: Sequence[str]) -> dict[str, list[str]]:
    if isinstance(options.groups, Mapping):
        return {str(k): as_names("groups", v, ordered) for k, v in options.groups.items()}
    given = as_list(options.groups)
    if not all(map(is_several, given)):
        template = (
            "{groups=} takes the terms that enter together: a dict such as {example}, or a list of "
            "lists. It does not take a label for each row or column."
        )
        raise InputError(say(template, example={"size": ["a", "b"]}))
    groups = [as_names("groups", members, ordered) for members in given]
    return {"+".join(members): members for members in groups}


def excluded_names(options: TermOptions, ordered: Sequence[str]) -> list[str]:
    """What `exclude` and `exclude_proxies` name, with each group replaced by its members."""
    names = as_names("exclude", options.exclude, ordered)
    names += [name for name, _ in as_items("exclude_proxies", options.exclude_proxies, ordered)]
    groups = named_groups(options, ordered)
    return [member for name in names for member in groups.get(name, [name])]


def assemble(
    candidates: Sequence[Term],
    parents: Mapping[int, Sequence[int]],
    aliases: Mapping[str, Sequence[int]],
    built: Mapping[str, Sequence[int]],
    ordered: Sequence[str],
    options: TermOptions,
) -> tuple[tuple[Term, ...], tuple[Rule, ...], tuple[Scope, ...]]:
    """Merge the groups, and state hierarchy and the user's rules over the terms that result.

    `parents` gives the candidates that each one is built from. `aliases` gives the candidates that
    other names stand for: several for a split factor, and none for what was excluded. `built`
    gives those that read each variable. Positions in the options refer to `ordered`.
    """
    known = {**aliases, **{term.name: [i] for i, term in enumerate(candidates)}}
    groups = {
        name: sorted({i for member in members for i in known[find("groups", member, known)]})
        for name, members in named_groups(options, ordered).items()
    }
    for name in groups.keys() & known.keys():
        if not set(known[name]) <= set(groups[name]):
            template = "{--groups}: {name!r} is already a term. Give the group another name."
            raise InputError(say(template, name=name))
    terms, place = _merged(candidates, groups)
    known |= groups

    scopes = []
    members = (candidates[i].name for group in groups.values() for i in group)
    for name in dict.fromkeys([*aliases, *built, *groups, *members]):
        own = {place[i] for i in known.get(name, ())}
        covered = own.union(place[i] for i in built.get(name, ()))
        scopes.append(Scope(name, tuple(sorted(own)), tuple(sorted(covered))))
    rules = []
    for child, parts in parents.items():
        sets = [[part] for part in parts] if options.hierarchy == "strong" else [parts]
        rules += [Rule((place[child],), tuple(sorted({place[i] for i in s}))) for s in sets]
    if not (options.include is options.needs is options.not_both is None):
        rules += _stated(Scopes(terms, scopes, ordered), known, options)
    # A rule within one group always holds.
    kept = dict.fromkeys(rule for rule in rules if not set(rule.given) & set(rule.one_of))
    return terms, tuple(kept), tuple(scopes)


def _stated(scopes: Scopes, terms: Collection[str], options: TermOptions) -> Iterator[Rule]:
    for name in as_names("include", options.include, scopes.ordered):
        if not (included := scopes.known[find("include", name, terms)].own):
            raise InputError(f"{name!r} is both included and excluded. Take it out of one.")
        yield from (Rule((), (term,)) for term in included)
    for name, needed in as_items("needs", options.needs, scopes.ordered):
        for other in as_names("needs", needed, scopes.ordered):
            first, second = scopes.of("needs", name), scopes.of("needs", other)
            yield from (Rule((term,), _beside(second, first)) for term in _beside(first, second))
    for pair in as_pairs("not_both", options.not_both, scopes.ordered):
        first, second = (scopes.of("not_both", name) for name in pair)
        if set(first.own) & set(second.own):
            template = "{--not_both}: {first!r} and {second!r} enter together, as one term."
            raise InputError(say(template, first=pair[0], second=pair[1]))
        yield from _apart(_beside(first, second), _beside(second, first))


def _apart(left: Sequence[int], right: Sequence[int]) -> Iterator[Rule]:
    return (Rule(tuple(dict.fromkeys(pair)), ()) for pair in itertools.product(left, right))


def never_chosen(
    schema: Schema, scopes: Scopes, constraints: ConstraintOptions, constant: Collection[int]
) -> set[int]:
    """Terms whose choice would break a rule or the budget, as follows from one rule at a time."""
    rules = list(schema.rules)
    for left, right in scopes.exclusive(constraints.at_most_one):
        rules += _apart(left, right)
    rules_of, items_of = defaultdict(list), defaultdict(list)
    for rule in rules:
        for term in rule.given + rule.one_of:
            rules_of[term].append(rule)
    for item, (scope, cost) in enumerate(scopes.costs(constraints, schema.inputs)):
        for term in scope.covered:
            items_of[term].append((item, cost))

    def can_hold(chosen: dict[int, bool], pending: list[Rule]) -> bool:
        """Adds to `chosen` what the rules leave no choice about."""
        while pending:
            given, one_of = pending.pop()
            ways = [(term, False) for term in given] + [(term, True) for term in one_of]
            if not (ways := [way for way in ways if chosen.get(*way) == way[1]]):
                return False
            if len(ways) == 1 and ways[0][0] not in chosen:
                chosen.update(ways)
                pending += rules_of[ways[0][0]]
        bought = {item for term, is_in in chosen.items() if is_in for item in items_of[term]}
        return sum(cost for _, cost in bought) <= (constraints.budget or 0) * (1 + 1e-9)

    if not can_hold(settled := dict.fromkeys(constant, False), rules):
        return set()  # no model meets the rules, which the search will say
    return {
        term
        for term in range(len(schema.terms))
        if not (settled.get(term, True) and can_hold(settled | {term: True}, [*rules_of[term]]))
    }


def _merged(
    candidates: Sequence[Term], groups: Mapping[str, Sequence[int]]
) -> tuple[tuple[Term, ...], dict[int, int]]:
    """The terms, with each group where its first member stood, and each candidate's place."""
    owner: dict[int, str] = {}
    for name, members in groups.items():
        for i in members:
            if owner.setdefault(i, name) != name:
                template = (
                    "{--groups}: {term!r} is in both {one!r} and {other!r}. A term can be in one "
                    "group only: for overlaps, use {needs=}."
                )
                raise InputError(say(template, term=candidates[i].name, one=owner[i], other=name))
    terms: list[Term] = []
    place: dict[int, int] = {}
    for i, term in enumerate(candidates):
        if i not in owner:
            place[i] = len(terms)
            terms.append(term)
        elif i not in place:
            members = groups[owner[i]]
            place |= dict.fromkeys(members, len(terms))
            columns = tuple(j for member in members for j in candidates[member].columns)
            inputs = sorted({j for member in members for j in candidates[member].inputs})
            terms.append(Term(owner[i], columns, tuple(inputs)))
    return tuple(terms), place
