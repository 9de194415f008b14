"""Clauses and budgets on the choice of terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics.compiling import kernel, small
from miqp_select.search.space import FREE, IN, OUT

_SLACK = 1e-12  # so that costs of 0.1 and 0.2 meet a budget of 0.3


class Rules(NamedTuple):
    """Each pair of `starts` and entries is a list of lists: i has entries starts[i] to the next.

    A clause holds if it has some term t as the literal t + 1 and t is chosen, or as -t - 1 and t
    is not. A budget limits the cost of *items*, each of which is paid for once if any of its terms
    is chosen.
    """

    starts: Ints
    literals: Ints
    # List 2t has the clauses that choosing t puts at risk, and list 2t + 1 those that leaving it
    # out does. The last has those that no decision need set off: of one literal, or none negative.
    watch_starts: Ints
    watched: Ints
    item_starts: Ints  # by term
    items: Ints
    costs: Floats  # by budget, then by item
    budgets: Floats
    called_for: Mask  # by term: a rule may be broken by taking it out of a subset

    @classmethod
    def of(
        cls,
        n_terms: int,
        clauses: Sequence[tuple[Sequence[int], Sequence[int]]] = (),
        spending: tuple[Mask, Floats, Floats] | None = None,
    ) -> "Rules":
        """A clause is (if all these terms, then one of those). `spending` is (members, costs,
        budgets), where `members` marks each item's terms."""
        literals = [[-t - 1 for t in given] + [t + 1 for t in one_of] for given, one_of in clauses]
        watchers: dict[int, list[int]] = {}
        called_for = np.zeros(n_terms, bool)
        for place, (given, one_of) in enumerate(clauses):
            lists = [2 * t for t in given] + [2 * t + 1 for t in one_of]
            for i in lists + [2 * n_terms] * (not given or len(lists) == 1):
                watchers.setdefault(i, []).append(place)
            if one_of:
                called_for[list(one_of)] = True
        uses, costs, budgets = {}, np.zeros((0, 0)), np.zeros(0)
        if spending is not None:
            members, costs, budgets = spending
            uses = dict(enumerate(np.flatnonzero(items).tolist() for items in members.T))
            budgets = budgets + _SLACK * (np.abs(budgets) - np.minimum(costs, 0).sum(axis=1))
            called_for |= members[(costs < 0).any(axis=0)].any(axis=0)
        return cls(
            *_flattened(dict(enumerate(literals)), len(literals)),
            *_flattened(watchers, 2 * n_terms + 1),
            *_flattened(uses, n_terms),
            np.array(costs, float, order="C"),
            budgets,
            called_for,
        )


def _flattened(lists: dict[int, list[int]], count: int) -> tuple[Ints, Ints]:
    starts = np.zeros(count + 1, np.int64)
    if lists:
        starts[1:][list(lists)] = [len(entries) for entries in lists.values()]
        starts = starts.cumsum()
    return starts, np.array([entry for i in sorted(lists) for entry in lists[i]], np.int64)


@kernel
def obeys(rules: Rules, subset: Mask, paid: Ints) -> bool:
    """`paid` is room for a mark on each item."""
    starts, literals, terms = rules.starts, rules.literals, len(subset)
    for term in range(terms + 1 if len(literals) else 0):
        if term == terms or subset[term]:
            for i in range(rules.watch_starts[2 * term], rules.watch_starts[2 * term + 1]):
                clause, holds = rules.watched[i], False
                for place in range(starts[clause], starts[clause + 1]):
                    holds |= subset[abs(literals[place]) - 1] == (literals[place] > 0)
                if not holds:
                    return False
    if len(rules.budgets):
        for item in range(len(paid)):
            paid[item] = OUT
        for term in range(terms):
            if subset[term]:
                mark_items(rules, term, IN, paid)
    for budget in range(len(rules.budgets)):  # noqa: SIM110  (Numba has no generators)
        if left_of(rules, budget, paid) < 0:
            return False
    return True


@small
def mark_items(rules: Rules, term: int, decision: int, paid: Ints) -> None:
    for i in range(rules.item_starts[term], rules.item_starts[term + 1]):
        paid[rules.items[i]] = max(paid[rules.items[i]], decision)


@kernel
def left_of(rules: Rules, budget: int, paid: Ints) -> float:
    """The most that can be left of a budget, where items are IN, OUT or still FREE."""
    left = rules.budgets[budget]
    for item in range(len(paid)):
        cost = rules.costs[budget, item]
        left -= cost if paid[item] == IN or (paid[item] == FREE and cost < 0) else 0.0
    return left


@kernel
def follow_clauses(rules: Rules, watchers: int, state: Ints) -> bool:
    """Decide each term that one list of clauses leaves no choice about. False if one is broken."""
    for i in range(rules.watch_starts[watchers], rules.watch_starts[watchers + 1]):
        clause, choices, last = rules.watched[i], 0, 0
        for place in range(rules.starts[clause], rules.starts[clause + 1]):
            literal = rules.literals[place]
            decision = state[abs(literal) - 1]
            if decision == FREE:
                choices, last = choices + 1, literal
            elif decision * literal > 0:
                choices = 2
                break
        if choices == 0:
            return False
        if choices == 1:
            state[abs(last) - 1] = IN if last > 0 else OUT
    return True


@kernel
def follow_budgets(rules: Rules, state: Ints, paid: Ints, own: Floats) -> int:
    """Exclude the terms that a budget cannot pay for. Returns how many more terms all the budgets
    can pay for, or -1 if one is broken. `own` is room for a number for each term."""
    terms = most = len(rules.called_for)
    for item in range(len(paid)):
        paid[item] = OUT
    for term in range(terms):
        mark_items(rules, term, state[term], paid)
    for budget in range(len(rules.budgets)):
        left, dearest = left_of(rules, budget, paid), 0.0
        if left < 0:
            return -1
        for term in range(terms):
            cost, own[term] = 0.0, 0.0
            for i in range(rules.item_starts[term], rules.item_starts[term + 1]):
                price = max(rules.costs[budget, rules.items[i]], 0.0)
                cost += price * (paid[rules.items[i]] == FREE)
            if state[term] == FREE and cost > left:
                state[term] = OUT
            elif state[term] == FREE and len(rules.items) == len(paid):  # no item is shared
                own[term], dearest = cost, max(dearest, cost)
        # For any level, the count is at most left / level + the sum of (1 - cost / level)⁺.
        for step in range(8 if dearest > 0 else 0):
            over = 1 / (dearest * 0.67**step)
            count = left * over + 1e-6
            for term in range(terms):
                count += max(1 - own[term] * over, 0.0) * (state[term] == FREE)
            most = int(min(count, most))
    return most


@kernel
def free_parent(rules: Rules, state: Ints, term: int) -> int:
    """A free term that `term` would call for and that nothing included stands in for, or -1."""
    for i in range(rules.watch_starts[2 * term], rules.watch_starts[2 * term + 1]):
        clause, parent, met = rules.watched[i], -1, False
        for place in range(rules.starts[clause], rules.starts[clause + 1]):
            other = rules.literals[place] - 1
            if other >= 0:
                met |= state[other] == IN
                parent = other if state[other] == FREE else parent
        if parent >= 0 and not met:
            return parent
    return -1
