"""Groups of terms, and the rules among terms."""

from collections.abc import Mapping, Sequence

from miqp_select.design import Rule, Term
from miqp_select.errors import InputError
from miqp_select.options import TermOptions
from miqp_select.terms.names import as_items, as_list, as_names, as_pairs, find, is_several


def named_groups(options: TermOptions, ordered: Sequence[str]) -> dict[str, list[str]]:
    if isinstance(options.groups, Mapping):
        return {str(k): as_names("groups", v, ordered) for k, v in options.groups.items()}
    given = as_list(options.groups)
    if not all(map(is_several, given)):
        raise InputError(
            "groups= takes the terms that enter together: a dict such as {'size': ['a', 'b']}, or "
            "a list of lists. It does not take a label for each row or column."
        )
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
    ordered: Sequence[str],
    options: TermOptions,
) -> tuple[tuple[Term, ...], tuple[Rule, ...]]:
    """Merge the groups, and state hierarchy and the user's rules over the terms that result.

    `parents` gives the candidates that each one is built from. `aliases` gives the candidates that
    other names stand for: several for a split factor, and none for what was excluded. Positions
    in the options refer to `ordered`.
    """
    known = {**aliases, **{term.name: [i] for i, term in enumerate(candidates)}}
    groups = {
        name: sorted({i for member in members for i in known[find("groups", member, known)]})
        for name, members in named_groups(options, ordered).items()
    }
    for name in groups.keys() & known.keys():
        if not set(known[name]) <= set(groups[name]):
            raise InputError(f"groups: {name!r} is already a term. Give the group another name.")
    terms, place = _merged(candidates, groups)
    known |= groups

    def places(argument: str, name: str) -> list[int]:
        return sorted({place[i] for i in known[find(argument, name, known)]})

    rules = []
    for child, parts in parents.items():
        sets = [[part] for part in parts] if options.hierarchy == "strong" else [parts]
        rules += [Rule((place[child],), tuple(sorted({place[i] for i in s}))) for s in sets]
    for name in as_names("include", options.include, ordered):
        if not (included := places("include", name)):
            raise InputError(f"{name!r} is both included and excluded. Take it out of one.")
        rules += [Rule((), (term,)) for term in included]
    for name, needed in as_items("needs", options.needs, ordered):
        for other in as_names("needs", needed, ordered):
            one_of = tuple(places("needs", other))
            rules += [Rule((term,), one_of) for term in places("needs", name)]
    for first, second in as_pairs("not_both", options.not_both, ordered):
        left, right = places("not_both", first), places("not_both", second)
        if set(left) & set(right):
            raise InputError(f"not_both: {first!r} and {second!r} enter together, as one term.")
        rules += [Rule((a, b), ()) for a in left for b in right]
    # A rule within one group always holds.
    return terms, tuple(dict.fromkeys(r for r in rules if not set(r.given) & set(r.one_of)))


def _merged(
    candidates: Sequence[Term], groups: Mapping[str, Sequence[int]]
) -> tuple[tuple[Term, ...], dict[int, int]]:
    """The terms, with each group where its first member stood, and each candidate's place."""
    owner: dict[int, str] = {}
    for name, members in groups.items():
        for i in members:
            if owner.setdefault(i, name) != name:
                raise InputError(
                    f"groups: {candidates[i].name!r} is in both {owner[i]!r} and {name!r}. A term "
                    "can be in one group only: for overlaps, use needs=."
                )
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
