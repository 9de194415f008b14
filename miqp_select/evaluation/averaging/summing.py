"""The sums over every eligible model, by a depth-first walk that decides one column a level.

Least-squares models are not fitted one by one. The walk keeps a triangular factor of the response
and the undecided columns, and back-substitutes a whole subtree's coefficients at once, through
their second moments. That is a few operations a model. Any other model goes to the loss's `score`:
so does one whose columns are nearly dependent, since only `score` can say whether it is eligible.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.evaluation.averaging.weighing import (
    FIRST,
    SECOND,
    TERMS,
    Draws,
    Weighing,
    add_model,
    cost_of_score,
    fitness,
    no_sums,
    offer,
)
from miqp_select.numerics.compiling import entry, kernel, small
from miqp_select.numerics.reference import refer
from miqp_select.numerics.simd import at
from miqp_select.problem import Problem
from miqp_select.search.box import Box
from miqp_select.search.fitting import Bench
from miqp_select.search.rules import Rules, follow_budgets, follow_clauses, obeys
from miqp_select.search.seam import score
from miqp_select.search.space import IN, OUT, Space

_NEGLIGIBLE = math.log(1e-15)  # a subtree's weight, where the best model's is 1
_OVERFLOWS = 300.0  # a log weight: only an unproven best model can be so far outdone
_MOST_FACTORED = 100  # columns
_NODE, _BUDGET = 20.0, 6e9  # nanoseconds, as in `cost_of_score`
_SAMPLED = 300_000  # an estimate takes about this many scores
_NEW, _INCLUDED, _EXCLUDED = range(3)
_WIDTH, _COUNT, _FACTOR, _DOUBTED, _STAGE = range(5)


class Walk(NamedTuple):
    """At level m, columns 1 to m are undecided, and column m is next. Column 0 is the response."""

    columns: Ints  # by level: of Space.data
    terms: Ints  # by level, with -1 at both ends
    least_pivot: float  # any lower leaves the model to `score`
    mass: Floats  # by level and width: the log of the sum of exp(prior) below a node, or more
    # By the level that made it. Row j has the slopes of columns 0 to j - 1 on what is left of
    # column j by those after it, and then that residual's sum of squares.
    factors: Floats
    moments: Floats  # by level: of (1, -coefficients), summed over the subtree; lower triangles
    nodes: Ints  # by level, then by _WIDTH and the rest
    fitness: Floats  # by level: no model below has more
    states: Ints  # by level, then by term: what the rules have decided
    last_ruled: int  # no rule speaks of a term below this level
    subset: Mask
    line: Floats
    score_cost: float
    monotone: bool  # no model has a lower loss than one that contains it


def exact_sums(problem: Problem, weighing: Weighing, best: Mask, draws: Draws) -> Floats | None:
    """None if that is not quick, or is stopped."""
    sums = no_sums(problem)
    if not problem.n_terms:
        add_model(sums, best, problem.evaluate(best[None]).fits[0], 1.0)
        return sums
    walk = _walk(problem, weighing, best)
    free = int((~problem.forced & ~problem.schema.ruled_out).sum())
    most = min(weighing.max_terms - int(problem.forced.sum()), free, 64)
    models = min(sum(math.comb(free, size) for size in range(most + 1)), 10**30)
    budget = max(_BUDGET, _SAMPLED * walk.score_cost)
    each = walk.score_cost if walk.nodes[-1, _DOUBTED] else 4 * _NODE + (free - most) ** 2 / 8
    if models * each > budget:
        budget /= 20  # rules and negligible subtrees may still leave few enough
    if not _sum_all(*problem.scorer.parts(searching=False), weighing, walk, budget, sums, draws):
        return None
    for moments in walk.moments[-1:]:
        sums[TERMS, -1] += moments[0, 0]
        sums[FIRST, walk.columns] -= moments[:, 0]
        sums[SECOND, walk.columns] += moments.diagonal()
    return sums


def _walk(problem: Problem, weighing: Weighing, best: Mask) -> Walk:
    loss, owners, width = problem.loss, problem.owners, len(problem.owners) + 1
    # Strong terms are decided first, since most models without one are negligible.
    strength = np.bincount(owners, np.abs(problem.evaluate(best[None]).fits[0, 1:-1]))
    # Then come those that cost more to decide, since each level has twice the nodes of the last.
    ruled = np.full(problem.n_terms, len(problem.scorer.rules.budgets) > 0)
    ruled[[term for given, one_of in problem.clauses for term in given + one_of]] = True
    order = np.lexsort((problem.field.widths[owners], ruled[owners], strength[owners]))
    columns, terms = np.append(0, order + 1), np.concatenate([[-1], owners[order], [-1]])
    independent = problem.rank == len(owners) and problem.constraints.total is None
    prior = weighing.prior if independent else np.maximum.accumulate(weighing.prior)
    mass = np.tile(prior, (width, 1))
    for level in range(1, width):
        mass[level], own = mass[level - 1], problem.field.widths[terms[level]]
        if terms[level] != terms[level + 1]:
            mass[level, :-own] = np.logaddexp(mass[level, :-own], mass[level, own:])
    factored = loss.prices_moves and width <= _MOST_FACTORED
    factors = np.zeros((width * factored,) * 3)
    if factored:
        _factorise(np.ascontiguousarray(loss.local_rows(best)[0][:, columns]), factors)
    nodes = np.zeros((width, 5), np.int64)
    nodes[-1, _FACTOR] = width - 1
    nodes[-1, _DOUBTED] = not factored or problem.constraints.on_coefficients
    return Walk(
        columns,
        terms,
        max(1e-9, 1e9 * float(loss.space.tolerance.max())),
        mass,
        factors,
        np.zeros_like(factors),
        nodes,
        np.full(width, fitness(weighing, factors[-1, 0, 0] if factored else loss.least)),
        np.zeros((width, problem.n_terms), np.int64),
        1 + int(np.append(ruled[owners[order]], True).argmax()),
        np.zeros(problem.n_terms, bool),
        np.zeros(width),
        cost_of_score(problem, (best[owners].sum() + min(width / 2, weighing.max_terms)) / 2),
        not factored and width <= _MOST_FACTORED and not problem.constraints.on_coefficients,
    )


@small
def _merge(factors: Floats, source: int, target: int, line: Floats, weight: float, m: int) -> None:
    """Add a weighted row of m columns to a factor, by Gentleman's rotations."""
    for j in range(m - 1, -1, -1):
        old, x = at(factors, (source, j, j)), at(line, (j,))
        new = old + weight * x * x
        factors[target, j, j] = new
        if j:
            kept, taken = (old / new, weight * x / new) if new > 0 else (1.0, 0.0)
            weight *= kept
            for i in range(j):
                slope, value = at(factors, (source, j, i)), at(line, (i,))
                factors[target, j, i], line[i] = kept * slope + taken * value, value - x * slope


@entry
def _factorise(rows: Floats, factors: Floats) -> None:
    top = len(factors) - 1
    for i in range(len(rows)):
        _merge(factors, top, top, rows[i], 1.0, top + 1)


@entry
def _sum_all(
    loss: Any,
    space: Space,
    rules: Rules,
    box: Box | None,
    bench: Bench,
    weighing: Weighing,
    walk: Walk,
    budget: float,
    sums: Floats,
    draws: Draws,
) -> bool:
    """False if it ran out of budget, or was stopped."""
    np.random.seed(0)  # noqa: NPY002
    own, own_rules, own_bench = refer(walk), refer(rules), refer(bench)
    scored = refer(loss), refer(space), own_rules, refer(box)
    nodes, moments, subset, terms = walk.nodes, walk.moments, walk.subset, walk.terms
    level = top = len(nodes) - 1
    ruled, factored = len(rules.literals) + len(rules.budgets) > 0, len(moments) > 0
    follow_clauses(own_rules, 2 * len(subset), walk.states[top])
    while budget > 0 and not weighing.stop[0]:
        if nodes[level, _STAGE] == _EXCLUDED:
            if level == top:
                break
            level += 1
            if factored:
                _gather(walk, level, sums)
            continue
        nodes[level, _STAGE] += 1
        term, included, child = terms[level], nodes[level, _STAGE] == _INCLUDED, level - 1
        opens, closes = term != terms[level + 1], term != terms[child]
        if not opens and included != subset[term]:
            continue
        subset[term] = included
        budget -= _NODE + (factored and not included) * level**2 / 2
        if level >= walk.last_ruled:
            budget -= _NODE + len(subset)
            if not _follow_rules(own, own_rules, own_bench, level, included):
                continue
        if not _decide(walk, weighing, space, rules, level, included, opens):
            continue
        room = weighing.max_terms - nodes[child, _COUNT]
        if walk.monotone and opens and not included and 3 < level <= room:
            budget -= walk.score_cost
            _mark_undecided(own, level, True)
            value, _ = score(*scored, subset, own_bench)
            _mark_undecided(own, level, False)
            if value < np.inf:
                walk.fitness[child] = fitness(weighing, value)
        if room < 0 or walk.fitness[child] + walk.mass[child, nodes[child, _WIDTH]] < _NEGLIGIBLE:
            continue
        for i in range(level * factored):
            for j in range(i + 1):
                moments[child, i, j] = 0.0
        if child and (room or not closes):
            level = child
            continue

        found = -np.inf  # the log weight of the one model that is left
        if nodes[child, _DOUBTED]:
            budget -= walk.score_cost
            value, rank = score(*scored, subset, own_bench)
            if value < np.inf:
                found = fitness(weighing, value) + weighing.prior[rank]
                add_model(sums, subset, bench.fit, math.exp(found))
                offer(refer(draws), bench.fit, math.exp(found))
        elif not (ruled and (child or len(rules.budgets))) or obeys(own_rules, subset, bench.paid):
            found = fitness(weighing, _residual(own, child)) if child else walk.fitness[0]
            found += weighing.prior[nodes[child, _WIDTH]]
            moments[child, 0, 0] = math.exp(found)
            _gather(walk, level, sums)
        if found > _OVERFLOWS:
            return False
    return budget > 0 and not weighing.stop[0]


@kernel
def _follow_rules(walk: Walk, rules: Rules, bench: Bench, level: int, included: bool) -> bool:
    """False if no model with this decision obeys the rules."""
    term, state, decision = walk.terms[level], walk.states[level - 1], IN if included else OUT
    if walk.states[level, term] == -decision:
        return False
    for other in range(len(state)):
        state[other] = walk.states[level, other]
    state[term] = decision
    if not follow_clauses(rules, 2 * term + (not included), state):
        return False
    return not len(rules.budgets) or follow_budgets(rules, state, bench.paid, walk.line) >= 0


@small
def _decide(
    walk: Walk,
    weighing: Weighing,
    space: Space,
    rules: Rules,
    level: int,
    included: bool,
    opens: bool,
) -> bool:
    """Make the node below. False if no model under it is eligible."""
    nodes, factors, term, child = walk.nodes, walk.factors, walk.terms[level], level - 1
    own, source = space.starts[term + 1] - space.starts[term], nodes[level, _FACTOR]
    nodes[child, _WIDTH] = nodes[level, _WIDTH] + own * (included and opens)
    nodes[child, _COUNT] = nodes[level, _COUNT] + (included and opens)
    nodes[child, _FACTOR], nodes[child, _DOUBTED] = source, nodes[level, _DOUBTED]
    nodes[child, _STAGE], walk.fitness[child] = _NEW, walk.fitness[level]
    if not len(factors):
        return True
    pivot = at(factors, (source, level, level))
    if not included:
        for i in range(level):
            walk.line[i] = at(factors, (source, level, i))
        _merge(factors, source, child, walk.line, pivot, level)
        nodes[child, _FACTOR], walk.fitness[child] = child, fitness(weighing, factors[child, 0, 0])
    elif pivot < walk.least_pivot:
        nodes[child, _DOUBTED] = True
        idle = own == 1 and pivot <= space.tolerance[walk.columns[level]] and not len(space.total)
        return not idle or rules.called_for[term]
    return True


@kernel
def _mark_undecided(walk: Walk, level: int, included: bool) -> None:
    for below in range(1, level):
        if walk.terms[below] != walk.terms[level]:
            walk.subset[walk.terms[below]] = included


@kernel
def _residual(walk: Walk, level: int) -> float:
    """The loss with none of the undecided columns."""
    factor = walk.factors[walk.nodes[level, _FACTOR]]
    loss = factor[0, 0]
    for j in range(1, level + 1):
        loss += factor[j, j] * factor[j, 0] ** 2
    return loss


@small
def _gather(walk: Walk, level: int, sums: Floats) -> None:
    """Add the child's moments to its parent's. The entry of an included column is minus the sum
    of the child's entries times their slopes on it."""
    moments, factors, child, term = walk.moments, walk.factors, level - 1, walk.terms[level]
    for i in range(level):
        for j in range(i + 1):
            moments[level, i, j] += at(moments, (child, i, j))
    if walk.nodes[level, _STAGE] == _EXCLUDED or not at(moments, (child, 0, 0)):
        return
    source, square = walk.nodes[level, _FACTOR], 0.0
    for i in range(level):
        product = 0.0
        for j in range(level):
            product += at(moments, (child, max(i, j), min(i, j))) * at(factors, (source, level, j))
        moments[level, level, i] -= product
        square += product * at(factors, (source, level, i))
    moments[level, level, level] += square
    if term != walk.terms[level + 1]:
        sums[TERMS, term] += at(moments, (child, 0, 0))
