"""From a design and options to a Problem."""

import contextlib
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.criteria import Criteria
from miqp_select.design import MAX_COLUMNS, Design, Rule, Sample, Schema
from miqp_select.errors import InputError, listing
from miqp_select.kernels import simd
from miqp_select.kernels.scoring import Bench
from miqp_select.kernels.space import Folds, Ranking, Space
from miqp_select.options import CROSS_VALIDATED, Settings
from miqp_select.problem.core import Problem, forced_by
from miqp_select.problem.dependencies import Dependencies
from miqp_select.problem.reduction import Reduction
from miqp_select.problem.restrictions import read_constraints, with_required_sets
from miqp_select.splits import partition
from miqp_select.workers import one_blas_thread

_LARGE = 5_000_000  # cells, from which BLAS threads pay


def build_problem(design: Design, settings: Settings, path: bool = False) -> Problem:
    with one_blas_thread if design.train.X.size < _LARGE else contextlib.nullcontext():
        return _build(design, settings, path)


def _build(design: Design, settings: Settings, path: bool) -> Problem:
    schema, objective = with_required_sets(design.schema, settings), settings.minimised(path)
    columns = np.array([j for term in schema.terms for j in term.columns], np.int64)
    if len(columns) > MAX_COLUMNS:
        raise InputError(
            f"There are {len(columns):,} candidate columns, and the limit is {MAX_COLUMNS:,}. "
            "Screen them first, or exclude some."
        )
    reduction = Reduction.of(design.train, columns, schema.intercept)
    if not 1e-140 < reduction.scale[0] < 1e140:
        raise InputError(f"The squares of {schema.response} overflow a float. Rescale it.")
    starts = np.cumsum([1, *(len(term.columns) for term in schema.terms)])
    plain = _space(reduction.factor, len(reduction.factor), starts, reduction, ())
    found = Dependencies.of(plain, Bench.for_problem(plain, None))
    criteria = _criteria(design, settings, reduction, found)

    ridge = (
        np.sqrt(settings.objective.ridge / criteria.n) * np.diag(~found.constant)
        if settings.objective.ridge
        else []
    )
    penalty = np.reshape(ridge[1:], (-1, len(columns) + 1))
    data, unit = np.vstack([reduction.factor, penalty]), reduction.scale[0] ** 2
    fit_rows, folds = len(data), None
    if design.validation is not None:
        data = np.vstack([data, _mean_factor(reduction, design.validation, reduction.weight)])
    elif objective in CROSS_VALIDATED:
        folds = _folds(design, settings, reduction, penalty)
    if objective in ("validation", *CROSS_VALIDATED):
        unit /= reduction.weight

    names = [schema.response, *(schema.columns[j] for j in columns)]
    notes = found.notes(reduction.factor, names, found.rank + schema.intercept >= len(design.rows))
    idle = _idle_terms(schema, settings, found, data, starts, reduction)
    rules = (*schema.rules, *(Rule((term,), ()) for term in idle))
    problem = Problem(
        schema=replace(schema, rules=rules, notes=(*schema.notes, *notes)),
        reduction=reduction,
        space=_space(data, fit_rows, starts, reduction, rules),
        folds=folds,
        test=None if design.test is None else _mean_factor(reduction, design.test, 1.0),
        criteria=criteria,
        rank=criteria.n_columns if settings.objective.ridge else found.rank,
        full_rank=bool(settings.objective.ridge) or not len(found.dependent),
        unit=unit,
        least_loss=0.0 if design.validation else found.least_rss,
        loss_rows=len((design.validation or design.train).y),
        objective=objective,
        is_path=path,
        ranking=_UNRANKED,
        ridge=settings.objective.ridge,
        fingerprint=""
        if settings.search.checkpoint is None
        else _fingerprint(design, settings, path),
    )
    if not design.is_part and found.rank < len(columns):
        _check_forced(problem)
    problem = _without_unfittable(problem)
    problem = replace(problem, constraints=read_constraints(problem, settings))
    return problem.ranked_by(objective, settings, path)


_UNRANKED = Ranking(np.ones(1), np.zeros(1), np.zeros(1, np.int64), 0.0, True, 0, 1, 0.0)


def _fingerprint(design: Design, settings: Settings, path: bool) -> str:
    schema, digest = design.schema, hashlib.sha256()
    shaping = (
        settings.objective.k,
        settings.objective.gamma,
        settings.objective.variance,
        settings.objective.ridge,
        settings.objective.n_best,
        settings.search.gap,
    )
    columns = [list(map(int, term.columns)) for term in schema.terms]
    rules = [[list(map(int, terms)) for terms in rule] for rule in schema.rules]
    objective = settings.minimised(path)
    parts = [
        objective if isinstance(objective, str) else float(objective),
        settings.objective.weight_type,
    ]
    parts += [None if value is None else float(value) for value in shaping]  # type: ignore[misc]
    digest.update(repr([parts, columns, rules, bool(schema.intercept), path]).encode())
    for sample in filter(None, (design.train, design.validation)):
        digest.update(repr(len(sample.y)).encode())
        used = (sample.X[:, j] for term in columns for j in term)
        for values in itertools.chain([sample.y], used, [sample.weights]):
            digest.update(b"" if values is None else values.astype("<f8").tobytes())
    for rows in partition(design, settings.objective.folds) if objective == "kfold" else ():
        digest.update(repr(rows.tolist()).encode())
    return digest.hexdigest()


def _space(
    data: Floats, fit_rows: int, starts: Ints, reduction: Reduction, rules: Sequence[Rule]
) -> Space:
    literals = [[-t - 1 for t in rule.given] + [t + 1 for t in rule.one_of] for rule in rules]
    rule_starts = np.cumsum([0, *map(len, literals)])
    flat = np.array([literal for rule in literals for literal in rule], np.int64)
    return Space(_padded(data), fit_rows, starts, reduction.tolerance, rule_starts, flat)


def _padded(data: Floats) -> Floats:
    padded = simd.zeros(*data.shape)
    padded[:, : data.shape[1]] = data
    return padded


def _mean_factor(reduction: Reduction, sample: Sample, total: float) -> Floats:
    """A factor of other rows, with their weights rescaled to sum to `total`."""
    weight = len(sample.y) if sample.weights is None else sample.weights.sum()
    return reduction.apply(sample)[0] * np.sqrt(total / weight)


def _folds(design: Design, settings: Settings, reduction: Reduction, penalty: Floats) -> Folds:
    if settings.objective.criterion == "press":
        data, ones = reduction.apply(design.train, compress=False)
        starts = np.arange(len(data) + 1)
    else:
        held = partition(design, settings.objective.folds)
        parts = [reduction.apply(design.train.take(rows)) for rows in held]
        data, ones = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        starts = np.cumsum([0, *(len(part) for part, _ in parts)])
    data *= reduction.factor.any(axis=0)
    intercept = np.append(ones, np.zeros(len(penalty))) / np.sqrt(reduction.weight)
    columns = np.column_stack([np.vstack([data, penalty]), intercept * reduction.intercept])
    return Folds(_padded(columns), starts)


def _criteria(
    design: Design, settings: Settings, reduction: Reduction, found: Dependencies
) -> Criteria:
    weights, unit = design.train.weights, reduction.scale[0] ** 2
    counts = settings.objective.weight_type == "frequency"
    n = reduction.weight if counts else len(design.rows)
    spare, exact_fit = n - found.rank - reduction.intercept, reduction.tolerance[0] * unit
    estimate = max(found.full_rss * unit, exact_fit) / spare if spare > 0 else None
    return Criteria(
        n=n,
        intercept=reduction.intercept,
        n_columns=int((~found.constant[1:]).sum()),
        total=unit * bool(reduction.factor[:, 0].any()),
        exact_fit=exact_fit,
        log_weights=0.0 if weights is None or counts else float(np.log(weights).sum()),
        variance=settings.objective.variance or estimate,
        gamma=settings.objective.gamma,
    )


def _idle_terms(
    schema: Schema,
    settings: Settings,
    found: Dependencies,
    data: Floats,
    starts: Ints,
    reduction: Reduction,
) -> list[int]:
    """Terms that no best model has: constants, and later copies, which lose every tie."""
    if found.rank == starts[-1] - 1:
        return []
    constant = np.logical_and.reduceat(found.constant, starts[:-1])
    idle = np.flatnonzero(constant & ~forced_by(schema.rules, len(schema.terms))).tolist()
    if settings.objective.n_best == 1 and not settings.constraints.constrained:
        plain = np.diff(starts) == 1
        plain[[term for rule in schema.rules for term in rule.given + rule.one_of]] = False
        copies = found.copies(data, starts[:-1][plain], reduction.precision)
        idle += np.searchsorted(starts, copies).tolist()
    return idle


def _check_forced(problem: Problem) -> None:
    """Refuse included terms of which one adds nothing to the others."""
    included = problem.schema.included
    subsets = np.zeros((len(included), problem.n_terms), bool)
    subsets[:, included] = np.tri(len(included), dtype=bool)
    training = problem.space.data[: problem.space.fit_rows, : problem.space.starts[-1]]
    space = _space(training, len(training), problem.space.starts, problem.reduction, ())
    redundant = np.isinf(replace(problem, space=space, folds=None).score(subsets)[0])
    if redundant.any():
        *others, last = (problem.schema.terms[t].name for t in included[: redundant.argmax() + 1])
        cause = f"is constant or depends linearly on {listing(others)}" if others else "is constant"
        raise InputError(f"include: {last} {cause}. Take it out of include.")


def _without_unfittable(problem: Problem) -> Problem:
    """Rule out, and name, each term that some fold's training rows cannot fit even alone."""
    if problem.objective not in ("validation", *CROSS_VALIDATED) or not problem.n_terms:
        return problem
    schema, space = problem.schema, problem.space
    no_rules = space._replace(rule_starts=np.zeros(1, np.int64))
    losses = replace(problem, space=no_rules).score(np.eye(problem.n_terms, dtype=bool))[0]
    varies = np.logical_or.reduceat(problem.reduction.factor.any(axis=0), space.starts[:-1])
    terms = np.flatnonzero(np.isinf(losses) & varies & ~schema.ruled_out).tolist()
    if not terms:
        return problem
    rules = (*schema.rules, *(Rule((term,), ()) for term in terms))
    note = (
        "Not eligible, since a level or value occurs only in held-out rows: "
        f"{listing((schema.terms[term].name for term in terms), 30)}."
    )
    data = space.data[:, : space.starts[-1]]
    return replace(
        problem,
        schema=replace(schema, rules=rules, notes=(*schema.notes, note)),
        space=_space(data, space.fit_rows, space.starts, problem.reduction, rules),
    )
