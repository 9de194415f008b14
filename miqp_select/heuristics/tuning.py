"""The rivals that shrink coefficients, tuned on validation rows or by cross-validation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from miqp_select import families
from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.basis.reduction import Reduction
from miqp_select.design import Design, Sample
from miqp_select.errors import InputError, say
from miqp_select.heuristics.likelihood_lasso import LassoPath, likelihood_lasso
from miqp_select.heuristics.rival_fit import RivalResult, Stopped, finish
from miqp_select.heuristics.shrinkage import Method
from miqp_select.options import ConstraintOptions, ObjectiveOptions, SearchOptions, Settings
from miqp_select.problem import Problem, build_problem
from miqp_select.solvers.run import Run
from miqp_select.splits import Split

_Folds: TypeAlias = Iterable[tuple[Sample | None, Sample]]


class _Tuned(NamedTuple):
    """In the user's units."""

    coef: Floats  # over schema.columns
    intercept: float
    loss: float  # on the training rows
    held_out: float  # the sum over the rows that tuned it
    test_loss: float | None
    tuning: dict[str, float]


def check_applies(name: str, family: str) -> None:
    if family != "gaussian" and name != "lasso":
        template = (
            "{name} is for least squares alone. With {family=}, use lasso, or a method that "
            "selects, such as stepwise."
        )
        raise InputError(say(template, name=name, family=family))


def shrink(
    design: Design,
    settings: Settings,
    name: str,
    method: Method,
    splits: Sequence[Split],
    must_stop: Callable[[], bool] = bool,
) -> RivalResult:
    """`splits` tune it, unless the design has validation rows. Of the rules, only bans hold."""
    check_applies(name, settings.family)
    schema, squares = design.schema, settings.family == "gaussian"
    objective = ObjectiveOptions(k=len(schema.terms), weight_type=settings.objective.weight_type)
    plain = replace(
        settings, objective=objective, constraints=ConstraintOptions(), search=SearchOptions()
    )
    bare = replace(design, schema=replace(schema, rules=()))
    if not squares:  # its exact search has no objective on validation rows
        bare, plain = replace(bare, validation=None), replace(plain, on_validation=False)
    run = Run(build_problem(bare, plain), plain)
    problem = run.problem
    run.offer(problem.forced[None])
    if not (allowed := ~schema.ruled_out[problem.owners]).any():
        return finish(run, name, options=settings.plain())

    def folds() -> Iterator[tuple[Sample | None, Sample]]:
        """Training rows, or None for all of them, and held-out rows."""
        if design.validation is not None:
            yield None, design.validation
        for split in splits:
            if must_stop():
                raise Stopped
            part, held = design.fold(*split)
            yield part.train, held

    if squares:
        tuned = _by_squares(problem, allowed, method, folds())
    else:
        tuned = _by_deviance(design, problem.loss.basis.reduction.columns[allowed], folds())
    subset = np.array([tuned.coef[list(term.columns)].any() for term in schema.terms])
    for term, reason in schema.untestable if design.test is not None else ():
        if subset[term]:
            raise InputError(reason)
    loss = tuned.loss
    if design.validation is not None and squares:
        loss = tuned.held_out / design.validation.row_weights.sum()
    bound = min(problem.loss.least * problem.loss.unit, loss)
    return finish(
        run,
        name,
        subset=subset,
        coef=tuned.coef,
        intercept=tuned.intercept,
        rss=tuned.loss,
        df=int(np.count_nonzero(tuned.coef)),
        objective=float(loss),
        bound=float(bound),
        gap=float(1 - bound / loss) if loss else 0.0,
        test_mse=tuned.test_loss,
        history=(),
        options=settings.plain(),
        tuning=tuple(tuned.tuning.items()),
        **{} if squares else {"pearson": None},
    )


def _by_squares(problem: Problem, allowed: Mask, method: Method, folds: _Folds) -> _Tuned:
    reduction, allowed = problem.loss.basis.reduction, np.append(True, allowed)
    data = reduction.factor * allowed
    top = max(float(np.abs(data[:, 0] @ data[:, 1:]).max()), 1e-12)
    fits = method(data, top)
    errors = np.zeros(len(fits.coefs))
    for train, held in folds:
        own, coefs = reduction, fits.coefs
        if train is not None:  # each fold is standardised by its own training rows
            own = Reduction.of(train, reduction.columns, reduction.intercept)
            coefs = method(own.factor * allowed, top).coefs
        rows = own.apply(held)[0]
        errors += ((rows[:, 0] - coefs @ rows[:, 1:].T) ** 2).sum(axis=1) * own.scale[0] ** 2
    best = int(errors.argmin())
    scaled = fits.coefs[best] * data[:, 1:].any(axis=0)
    rss = np.sum((data[:, 0] - data[:, 1:] @ scaled) ** 2)
    fit = problem.loss.report(np.array([[rss, *scaled, 0.0]]))
    tested = None if fit.test_mse is None else float(fit.test_mse[0])
    intercept, loss = float(fit.intercept[0]), float(fit.rss[0])
    return _Tuned(fit.coef[0], intercept, loss, errors[best], tested, fits.settings[best])


def _by_deviance(design: Design, columns: Ints, folds: _Folds) -> _Tuned:
    family, intercept = design.schema.family, design.schema.intercept

    def deviances(path: LassoPath, rows: Sample) -> Floats:
        linear = path.intercepts[:, None] + path.coefs @ rows.X[:, columns].T
        linear += 0.0 if rows.offset is None else rows.offset
        return families.row_deviances(family, rows.y, linear) @ rows.row_weights

    path = likelihood_lasso(family, design.train, columns, intercept)
    errors = np.zeros(len(path.alphas))
    for train, held in folds:
        own = (
            path
            if train is None
            else likelihood_lasso(family, train, columns, intercept, path.alphas)
        )
        errors += deviances(own, held)
    best, coef, test = int(errors.argmin()), np.zeros(len(design.schema.columns)), design.test
    coef[columns] = path.coefs[best]
    tested = None if test is None else float(deviances(path, test)[best] / test.row_weights.sum())
    loss, tuning = float(deviances(path, design.train)[best]), {"alpha": float(path.alphas[best])}
    return _Tuned(coef, float(path.intercepts[best]), loss, errors[best], tested, tuning)
