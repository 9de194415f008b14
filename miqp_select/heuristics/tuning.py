"""The rivals that shrink coefficients, tuned on validation rows or by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.basis.reduction import Reduction
from miqp_select.design import Design, Sample
from miqp_select.errors import InputError
from miqp_select.heuristics.rival_fit import RivalResult, Stopped, finish
from miqp_select.heuristics.shrinkage import Method
from miqp_select.options import ConstraintOptions, ObjectiveOptions, SearchOptions, Settings
from miqp_select.problem import build_problem
from miqp_select.solvers.run import Run
from miqp_select.splits import Split


def shrink(
    design: Design,
    settings: Settings,
    name: str,
    method: Method,
    splits: Sequence[Split],
    must_stop: Callable[[], bool] = bool,
) -> RivalResult:
    """`splits` tune it, unless the design has validation rows. Of the rules, only bans hold."""
    schema = design.schema
    objective = ObjectiveOptions(k=len(schema.terms), weight_type=settings.objective.weight_type)
    plain = replace(
        settings, objective=objective, constraints=ConstraintOptions(), search=SearchOptions()
    )
    run = Run(build_problem(replace(design, schema=replace(schema, rules=())), plain), plain)
    problem, basis = run.problem, run.problem.loss.basis
    reduction, starts = basis.reduction, basis.starts
    allowed = np.append(True, ~schema.ruled_out[problem.owners])
    run.offer(problem.forced[None])
    if not problem.n_terms:
        return finish(run, name, options=settings.plain())
    data = reduction.factor * allowed
    top = max(float(np.abs(data[:, 0] @ data[:, 1:]).max()), 1e-12)
    fits = method(data, top)

    if design.validation is not None:
        errors = _errors(reduction, fits.coefs, design.validation)
    else:
        errors = np.zeros(len(fits.coefs))
        for split in splits:
            if must_stop():
                raise Stopped
            # Each fold is standardised by its own training rows.
            part, held = design.fold(*split)
            own = Reduction.of(part.train, reduction.columns, schema.intercept)
            errors += _errors(own, method(own.factor * allowed, top).coefs, held)
    best = int(errors.argmin())

    scaled = fits.coefs[best] * data[:, 1:].any(axis=0)
    subset = np.logical_or.reduceat(scaled != 0, starts[:-1] - 1)
    for term, reason in schema.untestable if design.test is not None else ():
        if subset[term]:
            raise InputError(reason)
    rss = np.sum((data[:, 0] - data[:, 1:] @ scaled) ** 2)
    fit = problem.loss.report(np.array([[rss, *scaled, 0.0]]))
    loss = fit.rss[0]
    if design.validation is not None:
        loss = errors[best] / design.validation.row_weights.sum()
    bound = min(problem.loss.least * problem.loss.unit, loss)
    return finish(
        run,
        name,
        subset=subset,
        coef=fit.coef[0],
        intercept=float(fit.intercept[0]),
        rss=float(fit.rss[0]),
        df=int(np.count_nonzero(scaled)),
        objective=float(loss),
        bound=float(bound),
        gap=float(1 - bound / loss) if loss else 0.0,
        test_mse=None if fit.test_mse is None else float(fit.test_mse[0]),
        history=(),
        options=settings.plain(),
        tuning=tuple(fits.settings[best].items()),
    )


def _errors(reduction: Reduction, coefs: Floats, held: Sample) -> Floats:
    """The weighted sum of squared errors for each row of `coefs`, in the user's units."""
    rows = reduction.apply(held)[0]
    return ((rows[:, 0] - coefs @ rows[:, 1:].T) ** 2).sum(axis=1) * reduction.scale[0] ** 2
