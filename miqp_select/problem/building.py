"""From a design and settings to a Problem."""

import contextlib
import importlib
from dataclasses import replace

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.basis import Basis
from miqp_select.basis.copies import nested
from miqp_select.design import Design, Rule, Schema
from miqp_select.errors import InputError, listing, say
from miqp_select.losses import LOSSES, is_held_out, loss_name
from miqp_select.losses.base import Loss
from miqp_select.options import Settings
from miqp_select.problem.core import Problem, Scorer
from miqp_select.problem.fingerprint import fingerprint
from miqp_select.problem.ranking import (
    Field,
    forced_by,
    is_crowded,
    rank_by,
    saturation,
    sparse_cap,
)
from miqp_select.problem.restrictions import Constraints, Spending, read_constraints
from miqp_select.search.fitting import Bench, rank_of
from miqp_select.search.rules import Rules
from miqp_select.workers import one_blas_thread

_LARGE = 5_000_000  # cells, from which BLAS threads pay


def build_problem(
    design: Design,
    settings: Settings,
    path: bool = False,
    sparse_default: bool = False,
    constraints: Constraints | None = None,
) -> Problem:
    """With neither a size nor a criterion, columns that crowd the rows are refused; or with
    `sparse_default`, they are ranked by EBIC under a cap. `constraints` replace the settings' own.
    """
    with one_blas_thread if design.train.X.size < _LARGE else contextlib.nullcontext():
        constraints = constraints or read_constraints(design, settings)
        basis = Basis.of(design, settings, constraints.total)
        schema = _with_basis(design, settings, basis, constraints)
        schema, scorer = _without_unfittable(
            schema, constraints, _scorer(design, settings, basis, schema, constraints)
        )
    loss, objective = scorer.loss, settings.minimised(path)
    field = Field.of(design, schema, loss, scorer.rules.called_for)
    schema, digest = replace(schema, notes=schema.notes + loss.notes) if loss.notes else schema, ""
    if settings.search.checkpoint is not None:
        digest = fingerprint(design, loss, constraints, settings, path)
    if objective in LOSSES:
        objective = loss.name
    elif settings.objective.criterion is None and is_crowded(loss, field):
        if not sparse_default:
            raise saturation(field, objective, nearly=loss.basis.rank < field.room)
        objective, settings = "ebic", settings.but(k=sparse_cap(field))
        schema = _noted_as_sparse(schema, settings)
    ranking = rank_by(loss, field, objective, settings, path)
    return Problem(schema, constraints, scorer, field, objective, path, ranking, digest)


def made_sparse(problem: Problem, settings: Settings) -> tuple[Problem, Settings]:
    """For where the default criterion turns out to choose an exact fit that may be luck."""
    cap = sparse_cap(problem.field, problem.loss.lucky_above)
    settings = settings.but(k=cap, checkpoint=None, start=None)
    sparse = problem.ranked_by("ebic", settings)
    return replace(sparse, schema=_noted_as_sparse(sparse.schema, settings)), settings


def _noted_as_sparse(schema: Schema, settings: Settings) -> Schema:
    note = "The columns could fit most of the rows exactly, so EBIC chose, under {k=}."
    return replace(schema, notes=(*schema.notes, say(note, k=settings.objective.k)))


def _with_basis(
    design: Design, settings: Settings, basis: Basis, constraints: Constraints
) -> Schema:
    """The schema with the required sets, and with what the columns turned out to be."""
    schema, found = design.schema, basis.dependencies
    if constraints.required:
        schema = replace(schema, rules=(*schema.rules, *constraints.required))
    if found.rank == basis.starts[-1] - 1:
        return schema
    if not design.is_part:
        _check_included(schema, basis)
    names = [schema.response, *(schema.columns[j] for j in basis.reduction.columns)]
    saturated = found.rank + schema.intercept >= len(design.rows)
    notes = found.notes(basis.reduction.factor, names, saturated)
    # No best model has a constant, or a later copy of a column, which loses every tie.
    constant = np.logical_and.reduceat(found.constant, basis.starts[:-1])
    idle = np.flatnonzero(constant & ~forced_by(schema)).tolist()
    alone = settings.objective.n_best == 1 and settings.objective.within is None
    if alone and not constraints.given:
        plain = np.diff(basis.starts) == 1
        plain[[term for rule in schema.rules for term in rule.given + rule.one_of]] = False
        rows = [basis.training]
        if design.validation is not None:
            rows.append(basis.reduction.mean_factor(design.validation, basis.reduction.weight))
        copies = found.copies(np.vstack(rows), basis.starts[:-1][plain], basis.reduction.precision)
        idle += np.searchsorted(basis.starts, copies).tolist()
    return _ruled_out(schema, idle, notes)


def _ruled_out(schema: Schema, terms: list[int], notes: list[str]) -> Schema:
    rules = (*schema.rules, *(Rule((term,), ()) for term in terms))
    return replace(schema, rules=rules, notes=(*schema.notes, *notes))


def _check_included(schema: Schema, basis: Basis) -> None:
    """Refuse included terms of which one adds nothing to the others."""
    space, subset, rank = basis.space(), np.zeros(len(schema.terms), bool), 0
    bench, names = Bench.of(space), list[str]()
    for term in schema.included:
        subset[term] = True
        if rank >= (rank := rank_of(space, subset, bench)):
            cause = f" or depends linearly on {listing(names)}" * bool(names)
            template = "{--include}: {name} is constant{cause}. Take it out of {--include}."
            raise InputError(say(template, name=schema.terms[term].name, cause=cause))
        names.append(schema.terms[term].name)


def _with_required_sets(count: int, constraints: Constraints) -> Spending | None:
    """Each is a rule already. As a budget that one of its terms must refund, the bound knows it."""
    spending = constraints.spending
    for one_of in (list(rule.one_of) for rule in constraints.required if len(rule.one_of) > 1):
        spending = Spending.joined(
            spending, np.eye(count, dtype=bool)[one_of], -np.ones((1, len(one_of))), [-1.0]
        )
    return spending


def _rules(schema: Schema, constraints: Constraints, basis: Basis) -> Rules:
    clauses = (*schema.rules, *constraints.conflicts)
    spending = _with_required_sets(len(schema.terms), constraints)
    rules = Rules.of(len(schema.terms), clauses, spending)
    if basis.full_rank:
        return rules
    # A term adds nothing beside one that spans it, and saying so halves the search at each.
    idle = [Rule(pair, ()) for pair in nested(basis.recoded) if not rules.called_for[pair[0]]]
    return Rules.of(len(schema.terms), (*clauses, *idle), spending) if idle else rules


def _scorer(
    design: Design, settings: Settings, basis: Basis, schema: Schema, constraints: Constraints
) -> Scorer:
    rules, name = _rules(schema, constraints, basis), loss_name(settings)
    kind: type[Loss] = importlib.import_module(f"miqp_select.losses.{LOSSES[name].folder}").LOSS
    bounds: Floats | None = None
    holds = False
    if constraints.bounds is not None:
        widths = np.diff(basis.starts)
        stays = np.repeat(rules.called_for | (widths > 1), widths)
        limited = np.isfinite(constraints.bounds)
        holds = bool((limited & (stays | (constraints.bounds != 0))).any())
        holds = (holds or bool(limited.all(axis=0).any())) and not kind.plain_fits_only
        bounds = kind.scaled_bounds(basis, constraints.bounds)
    elif constraints.total is not None and kind.sums_in_box:
        bounds = np.outer([-np.inf, np.inf], np.ones(basis.starts[-1]))
    return Scorer(kind(name, basis, design, settings, holds), rules, bounds, not holds)


def _without_unfittable(
    schema: Schema, constraints: Constraints, scorer: Scorer
) -> tuple[Schema, Scorer]:
    """Rule out, and name, each term that the rows which train cannot fit even alone."""
    loss, count = scorer.loss, len(schema.terms)
    if not is_held_out(loss.name) or not count or constraints.total is not None:
        return schema, scorer
    alone = Scorer(loss.for_eligibility(), Rules.of(count), None, True)
    losses = alone.evaluate(np.eye(count, dtype=bool)).losses
    varies = np.logical_or.reduceat(~loss.basis.dependencies.constant, loss.basis.starts[:-1])
    if not (terms := np.flatnonzero(np.isinf(losses) & varies & ~schema.ruled_out).tolist()):
        return schema, scorer
    note = (
        "Not eligible, since a level or value occurs only in held-out rows: "
        f"{listing((schema.terms[term].name for term in terms), 30)}."
    )
    schema = _ruled_out(schema, terms, [note])
    return schema, scorer._replace(rules=_rules(schema, constraints, loss.basis))
