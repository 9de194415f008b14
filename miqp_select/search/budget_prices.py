"""How the tilted bound learns of budgets: each term is charged for its cost, as for its size.

Take any rate >= 0 for each budget. An unpaid item's cost is split among its free terms, so that
the chosen ones' parts come to no more than the item costs. A term's *surcharge* is the sum of its
parts times their rates. Any subset's surcharges then come to at most the rates times what is left
of the budgets, the *allowance*. So tilt.py's bound holds with the surcharge added to each w², and
the allowance to q.
"""

import math
from typing import Any

from miqp_select.arrays import Ints
from miqp_select.numerics.compiling import kernel, operation, provide, small
from miqp_select.numerics.dense import set_row, times_symmetric
from miqp_select.search.box import Box
from miqp_select.search.node import (
    COLUMN,
    FIT,
    OF_BUDGETS,
    PULL,
    SLOT,
    STATE,
    SURCHARGE,
    TERM,
    TILT,
    WEIGHT,
    Node,
    flush,
)
from miqp_select.search.rules import Rules, follow_budgets, mark_items
from miqp_select.search.scratch import IMAGE, NORM, VECTOR, Scratch
from miqp_select.search.space import FREE, IN, OUT

# These affect only speed. A rate is measured by the surcharge of a term of average cost.
_FIRST_RATE, _MOST_RATE = 0.2, 100.0
_MOST_REFUND = 0.8  # of the price of a term
_STEP = 1.0  # the power of (spent / left) by which a rate moves


Tree = Any  # tree.Tree


# A problem with budgets always has a Box, so that problems with neither need not compile these.
@operation
def spend(box: Box | None, tree: Tree, node: Node) -> None:
    """Exclude what the budgets cannot pay for, and count what they can."""


@operation
def reprice(box: Box | None, tree: Tree, node: Node, tunes: bool) -> None:
    """Set the surcharges: straight after a load, or else after tuning the rates."""


def _spend(box: Box, tree: Tree, node: Node) -> None:
    rules, scratch = tree.rules, tree.scratch
    if len(rules.budgets):
        own = scratch.lines[VECTOR]
        node.info.affordable = follow_budgets(rules, node.index[STATE], tree.bench.paid, own)
        scratch.tally[0].work += 40 * len(scratch.subset) * len(rules.budgets)


def _reprice(box: Box, tree: Tree, node: Node, tunes: bool) -> None:
    rules, scratch, paid = tree.rules, tree.scratch, tree.bench.paid
    if len(rules.budgets) and (not tunes or tune_rates(rules, node, scratch, paid)):
        set_surcharges(tree.space.starts, rules, node, scratch, paid)


provide(Box, spend=_spend, reprice=_reprice)


@kernel
def measure_use(rules: Rules, node: Node, scratch: Scratch, paid: Ints) -> None:
    """Mark the items that are paid for. Put in NORM, by term, how much the bound's own minimiser
    uses it, from 0 to 1. Put in scratch.shares, by item, the sum and the most of those."""
    lines, use, t = node.lines, scratch.lines[NORM], node.info.price
    for item in range(len(paid)):
        paid[item], scratch.shares[0, item], scratch.shares[1, item] = OUT, 0.0, 0.0
    for term in range(len(scratch.subset)):
        use[term] = 0.0
        mark_items(rules, term, node.index[STATE, term], paid)
    for j in range(1, node.info.width):
        used = lines[TILT, j] * (lines[FIT, j] - t * lines[PULL, j])
        use[node.index[TERM, j]] += used / (t * lines[WEIGHT, j] + 1e-300)
    for term in range(len(scratch.subset)):
        use[term] = min(use[term], 1.0) if use[term] > 0 else 0.0
        for i in range(rules.item_starts[term], rules.item_starts[term + 1]):
            if node.index[STATE, term] == FREE:
                item = rules.items[i]
                scratch.shares[0, item] += claim(use[term])
                scratch.shares[1, item] = max(scratch.shares[1, item], use[term])


@small
def claim(use: float) -> float:
    """A term's part of an item's cost is in proportion to this. Any positive value is valid."""
    return (use + 0.02) ** 2


@kernel
def tune_rates(rules: Rules, node: Node, scratch: Scratch, paid: Ints) -> bool:
    """Raise the rate of a budget that the minimiser overspends. False if all are 0, and stay so."""
    measure_use(rules, node, scratch, paid)
    rates, matters = node.multipliers[OF_BUDGETS], False
    for budget in range(len(rules.budgets)):
        excess, size, count, refund = -rules.budgets[budget], 0.0, 0.0, 1e-300
        for item in range(len(paid)):
            use = 1.0 if paid[item] == IN else scratch.shares[1, item]
            excess += rules.costs[budget, item] * use
            if paid[item] == FREE and rules.costs[budget, item] != 0:
                size += abs(rules.costs[budget, item]) * (use + 0.01)
                count, refund = count + use + 0.01, max(refund, -rules.costs[budget, item])
        matters |= rates[budget] > 0
        if size > 0:
            unit, ratio = count / size, min(max(size / max(size - excess, size / 2), 0.5), 2.0)
            moved = (rates[budget] + _FIRST_RATE * unit) * ratio**_STEP - _FIRST_RATE * unit
            rates[budget] = min(max(moved, 0.0), _MOST_RATE * unit, _MOST_REFUND / refund)
        matters |= rates[budget] > 0
    return matters


@kernel
def set_surcharges(starts: Ints, rules: Rules, node: Node, scratch: Scratch, paid: Ints) -> None:
    measure_use(rules, node, scratch, paid)
    info, lines, rates, spare = node.info, node.lines, node.multipliers[OF_BUDGETS], scratch.lines
    allowance = 0.0
    for budget in range(len(rules.budgets)):
        left = rules.budgets[budget]
        for item in range(len(paid)):
            left -= rules.costs[budget, item] * (paid[item] == IN)
        allowance += rates[budget] * left
    for j in range(1, info.width):
        term, surcharge = node.index[TERM, j], 0.0
        if node.index[COLUMN, j] != starts[term]:
            continue
        for i in range(rules.item_starts[term], rules.item_starts[term + 1]):
            item = rules.items[i]
            part = claim(spare[NORM, term]) / scratch.shares[0, item]
            for budget in range(len(rules.budgets) if paid[item] == FREE else 0):
                cost = rules.costs[budget, item]  # a refund may come with any one of the terms
                surcharge += rates[budget] * cost * (part if cost > 0 else 1.0)
        plain = max(lines[WEIGHT, j] ** 2 - lines[SURCHARGE, j], 0.0)
        allowance += max(-plain - surcharge, 0.0)  # no weight can be below 0
        surcharge = max(surcharge, -plain)
        for column in range(starts[term], starts[term + 1]):
            slot = node.index[SLOT, column]
            lines[WEIGHT, slot], lines[SURCHARGE, slot] = math.sqrt(plain + surcharge), surcharge
            spare[VECTOR, slot] = lines[WEIGHT, slot] * lines[TILT, slot]
    info.allowance = allowance + 1e-9 * (abs(allowance) + 1)
    flush(node)
    times_symmetric(spare, IMAGE, node.inverse, VECTOR, info.width)
    set_row(lines, PULL, spare, IMAGE, 1.0, info.width)
    scratch.tally[0].work += info.width * (info.width / 8 + 100)
