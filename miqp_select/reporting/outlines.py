"""What is said of each kind of result: in Python's printout, by the command and on the page."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from miqp_select.errors import InputError, listing
from miqp_select.path import Path
from miqp_select.reporting import summary
from miqp_select.reporting.summary import FLATTERS, PRINTED, objective_in_full, outline_model
from miqp_select.reporting.text import Outline, Table, as_text, columns_of, counted, figure, figures
from miqp_select.result import Result, Status, label, training_loss

if TYPE_CHECKING:  # printing a saved model should not wait for the solver or for scikit-learn
    from miqp_select.evaluation.averaging import ModelAverage
    from miqp_select.evaluation.comparison import Comparison
    from miqp_select.evaluation.cross_validation import CrossValidation
    from miqp_select.evaluation.inference import Inference
    from miqp_select.evaluation.stability import Stability

Found: TypeAlias = "Result | Path | CrossValidation | Stability | Comparison | ModelAverage"


def model_of(found: Found) -> Result:
    """The chosen model. For a path, its largest."""
    if isinstance(found, Path):
        return found.fits[-1]
    return found if isinstance(found, Result) else found.result


def outline(found: Any) -> Outline:
    kind = next((own.__name__ for own in type(found).__mro__ if own.__name__ in _OUTLINES), None)
    if kind is None:
        raise InputError(
            f"There is no report on {type(found).__name__} objects. Give a result, a path, an "
            "average, a cross-validation, a stability or a comparison."
        )
    whole = _OUTLINES[kind](found)
    mark = "" if whole.settled else " (NOT PROVEN)"
    return whole._replace(tables=[own._replace(title=own.title + mark) for own in whole.tables])


def printout(found: Any) -> str:
    return as_text(outline(found))


def _path(path: Path) -> Outline:
    fits, last, frame = list(path), path.fits[-1], path.table()
    settled, count = path.status == Status.OPTIMAL, len(last.schema.terms)
    verdict = "" if settled else f"NOT PROVEN ({path.status}): "
    proven = sum(fit.status == Status.OPTIMAL for fit in fits)
    lines = [
        f"{summary.subject(last)}: {verdict}{proven} of {len(path)} sizes proven optimal",
        f"The best subset of each size by {objective_in_full(last)}, on "
        f"{counted(last.criteria.n, 'row')}",
    ]
    if path.max_k < count:
        cap = counted(path.max_k, "term")
        lines.append(f"The path ends at its cap of {cap} of {count}: no larger model was searched.")
    sizes = {"size": figures(frame.index, ".0f")}
    scores = {
        label(name): figures(frame[name], summary.precision_of(name)) for name in path.criteria
    } or {summary.objective_label(last): figures((fit.objective for fit in fits), 6)}
    columns = {
        **sizes,
        summary.r2_label(last): figures((fit.r2 for fit in fits), ".3f"),
        label(training_loss(last.schema)): figures((fit.rss for fit in fits), 6),
        **{
            name: cells
            for name, cells in scores.items()
            if name not in ("AICc", "EBIC", "HQ", "Cp")
        },
        summary.error_label(last): figures((fit.test_mse for fit in fits), 6),
        "gap": figures((fit.gap or None for fit in fits), ".1%"),
        "against the size before": [
            ", ".join(fits[0].terms),
            *map(summary.changes, fits[1:], fits),
        ],
    }
    winners: dict[int, list[str]] = {}
    for name, size in path.winners.items():
        if size is not None:
            winners.setdefault(size, []).append(label(name if path.criteria else last.criterion))
    if best := [f"{size} by {', '.join(winners[size])}" for size in sorted(winners)]:
        lines.append(f"The best size is {'; '.join(best)}.")
    terms = sizes | {"terms": [", ".join(fit.terms) for fit in fits]}
    tables = [Table("The best model of each size", columns), Table("Terms", terms, printed=0)]
    tables += [Table("Every criterion", sizes | scores, printed=0)] * bool(path.criteria)
    if rivals := [(fit, model) for fit in fits for model in fit.runners_up]:
        behind = {
            "size": figures((fit.size for fit, _ in rivals), ".0f"),
            "behind by": figures(model.objective - fit.objective for fit, model in rivals),
            "not proven": [str(m.status) * (m.status != Status.OPTIMAL) for _, m in rivals],
            "against the best": [summary.changes(model, fit) for fit, model in rivals],
        }
        tables.append(Table("The runners-up of each size", behind, printed=2 * PRINTED))
    return Outline(lines, tables, summary.effort(last), path.notes, settled)


def _around(
    found: "CrossValidation | Stability | Comparison", title: str, *lines: str, tables: list[Table]
) -> Outline:
    """The outline of many searches, around that of the model which they end with."""
    from miqp_select.evaluation.batch import proof_count

    model = outline_model(found.result)
    proofs = proof_count(found.n_proven, found.n_searches, found.status)
    return Outline(
        [f"{title}; {proofs}", *lines, *model.lines],
        model.tables + tables,
        f"In all: {found.seconds:.2g} s.",
        getattr(found, "notes", model.notes),
        found.status == Status.OPTIMAL,
    )


def _cross_validation(found: "CrossValidation") -> Outline:
    return _around(
        found,
        f"Size {found.k}, by {len(found.fold_mse)}-fold cross-validation (rule {found.rule})",
        f"Cross-validated {found.measure} {figure(found.selection_score, 6)} ({FLATTERS})",
        tables=[Table("Cross-validation", columns_of(found.table(), se=3))],
    )


def _stability(found: "Stability") -> Outline:
    table, same = found.table(), (found.subsets == found.result.subset).all(axis=1).sum()
    chosen = columns_of(table[(table["frequency"] > 0) | table["selected"]], frequency=".0%")
    return _around(
        found,
        f"Stability over {len(found.subsets)} subsamples of {found.share:.0%}",
        f"{counted(len(found.models()), 'different model')}; {counted(same, 'subsample')} chose "
        "the one selected on all rows",
        tables=[Table("Stability", chosen, printed=PRINTED)],
    )


def _comparison(found: "Comparison") -> Outline:
    optimisation, result = found.optimisation(), found.result
    for name in ("missed", "added"):
        optimisation[name] = optimisation[name].map(lambda terms: listing(terms, 4))
    precision = summary.precision_of(result.criterion)
    rows = "the test rows" if found.n_folds is None else f"{found.n_folds} outer folds"
    tables = [
        Table(
            f"Optimisation of {objective_in_full(result)}",
            columns_of(optimisation, objective=precision, worse_by=3, seconds=".3f"),
        ),
        Table(
            f"Prediction on {rows}",
            columns_of(found.prediction(), se=3, difference=3, paired_se=3, seconds=".3f"),
        ),
    ]
    whole = _around(found, "The exact search and its rivals", tables=[])
    return whole._replace(lines=whole.lines[:4], tables=tables)


def _inference(found: "Inference") -> Outline:
    result, spread = found.result, f"sigma {figure(found.sigma)}"
    if result.schema.family != "gaussian":
        spread = f"dispersion {figure(found.sigma**2)}"
    lines = [
        f"{summary.subject(result)}: {counted(result.size, 'term')} chosen on one part of the rows "
        f"({result.verdict})",
        f"Estimates and {100 * found.level:g}% intervals from the other {len(found.rows):,}"
        + f"; {spread} on {found.df:g} degrees of freedom" * math.isfinite(found.df),
    ]
    table = Table("Estimates", columns_of(found.table(), t=".2f", z=".2f", p_value=3))
    settled = result.status == Status.OPTIMAL
    return Outline(lines, [table], summary.effort(result), found.notes, settled)


def _average(found: "ModelAverage") -> Outline:
    best, frame, error = found.result, found.table(), found.importance_se.max(initial=0)
    settled = found.status in ("exact", "estimated")
    verdict = f"estimated with standard errors of at most {error:.2g}"
    verdict = "summed exactly" if found.status == "exact" else verdict
    verdict = verdict if settled else f"STOPPED EARLY ({found.status}), {verdict}"
    lines = [
        f"{summary.subject(best)}: all models from {counted(len(found.terms), 'term')}, weighed by "
        f"{label(best.criterion)} and {verdict}",
        f"The average model has {found.importance.sum():.1f} terms, on "
        f"{counted(best.criteria.n, 'row')}",
        f"The best model has {counted(best.size, 'term')}, and is {best.verdict}",
    ]
    first = ~frame.index.duplicated()
    columns = {
        "term": list(frame.index.where(first, "")),
        "importance": figures(frame["importance"].where(first), ".3f"),
        "s.e.": figures(frame["se"].where(first & (error > 0)), ".3f"),
        "in best": ["yes" * own for own in (frame["in_best"] & first).tolist()],
        "column": list(frame["column"].where(frame["column"] != frame.index, "")),
        "coefficient": figures(frame["coefficient"], 3),
        "spread": figures(frame["spread"], 3),
        **summary.ratios(best, frame["coefficient"].tolist()),
    }
    caption = (
        "Importance is the total weight of the models with the term. A coefficient is the weighted "
        "mean over all models, with 0 where it is absent, and spread is its standard deviation "
        "over them." + f" The intercept is {figure(found.intercept)}." * best.schema.intercept
    )
    tables = [Table("Averaged over models", columns, caption, 2 * PRINTED)]
    return Outline(lines, tables, f"In all: {found.seconds:.2g} s.", found.notes, settled)


_OUTLINES: dict[str, Callable[[Any], Outline]] = {
    "Result": outline_model,
    "Path": _path,
    "CrossValidation": _cross_validation,
    "Stability": _stability,
    "Comparison": _comparison,
    "Inference": _inference,
    "ModelAverage": _average,
}
