"""How the relaxation learns of budgets, and of limits on the included coefficients.

Each is a linear function of the variables that no eligible subset has above 0, so any positive
multiple of it can be added to the quadratic.
"""

import math

from miqp_select.losses.folds.relaxation import (
    CHARGE,
    CLAIM,
    ITS_COLUMN,
    ITS_TERM,
    LEAST,
    SLOPES,
    X_OF,
    Relaxation,
    add_linear,
    measure,
    variables,
)
from miqp_select.numerics.compiling import folded, kernel, operation, provide
from miqp_select.numerics.dense import add_row, clear_row, set_row
from miqp_select.search.box import Box
from miqp_select.search.box_multipliers import tracked
from miqp_select.search.budget_prices import claim
from miqp_select.search.node import BASIS, STATE, Node
from miqp_select.search.rules import left_of, mark_items
from miqp_select.search.space import FREE, OUT
from miqp_select.search.tree import Tree


@operation
def price_constraints(box: Box | None, room: Relaxation, tree: Tree, node: Node) -> None:
    """The budgets, and the limits on included coefficients. A problem with either has a Box."""


def _price_constraints(box: Box, room: Relaxation, tree: Tree, node: Node) -> None:
    """Take back what was last added for them, then price each in turn."""
    memory, count = node.memory, variables(node)
    set_row(room.lines, SLOPES, memory, CHARGE, 1.0, count)
    value, give = measure(room, tree, node, memory[CHARGE, 0])
    add_linear(room, node, -1.0, value, give)
    clear_row(memory, CHARGE, count)
    price_included(box, room, tree, node)
    if len(tree.rules.budgets):
        price_budgets(room, tree, node)


@kernel
def enforce(room: Relaxation, tree: Tree, node: Node, constant: float) -> None:
    """Add the best multiple of the function with this constant and the SLOPES."""
    excess, give = measure(room, tree, node, constant)
    if excess > 0 and give > 0:
        times = 2 * excess / max(give, 1e-12)
        add_linear(room, node, times, excess, give)
        room.lines[SLOPES, 0] = constant
        add_row(node.memory, CHARGE, room.lines, SLOPES, times, variables(node))


@folded
def price_included(box: Box, room: Relaxation, tree: Tree, node: Node) -> None:
    """The limits on the included coefficients, which are linear in x: see box_multipliers."""
    places, first, count = room.places[X_OF], len(tree.space.data), tracked(tree, node)
    for j in range(1, node.info.width):
        count *= places[j] > 0
    for i in range(count):
        row, column = node.data[first + i], node.index[BASIS, i]
        value, slack = -row[0], 1e-6 * (1 + abs(row[0]))
        for j in range(1, node.info.width):
            value -= row[j] * node.memory[LEAST, places[j]]
        limit = min(max(value, box.lower[column]), box.upper[column])
        if abs(value - limit) > slack:
            sign = math.copysign(1.0, limit - value)
            clear_row(room.lines, SLOPES, variables(node))
            for j in range(1, node.info.width):
                room.lines[SLOPES, places[j]] = sign * row[j]
            enforce(room, tree, node, sign * (row[0] + limit) - slack)


@folded
def price_budgets(room: Relaxation, tree: Tree, node: Node) -> None:
    """An unpaid item's cost is split among its free terms, as in search/budget_prices.py."""
    rules, memory, lines, paid = tree.rules, node.memory, room.lines, tree.bench.paid
    count, claims = variables(node), tree.scratch.shares[0]
    for item in range(len(paid)):
        paid[item], claims[item] = OUT, 0.0
    for term in range(len(rules.called_for)):
        mark_items(rules, term, node.index[STATE, term], paid)
    for i in range(1, count):
        term, is_z = int(memory[ITS_TERM, i]), memory[ITS_COLUMN, i] == 0
        lines[CLAIM, i] = is_z * claim(min(max(memory[LEAST, i], 0.0), 1.0))
        for place in range(rules.item_starts[term], rules.item_starts[term + 1]):
            claims[rules.items[place]] += lines[CLAIM, i]
    for budget in range(len(rules.budgets)):
        left = left_of(rules, budget, paid)
        for i in range(1, count if left > 0 else 0):
            term, lines[SLOPES, i] = int(memory[ITS_TERM, i]), 0.0
            for place in range(rules.item_starts[term], rules.item_starts[term + 1]):
                item = rules.items[place]
                cost = max(rules.costs[budget, item], 0.0) * (paid[item] == FREE)
                lines[SLOPES, i] += min(cost / left, 1.0) * lines[CLAIM, i] / claims[item]
        if left > 0:
            enforce(room, tree, node, -1 - 1e-9)


provide(Box, price_constraints=_price_constraints)
