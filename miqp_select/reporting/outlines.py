"""What is said of each kind of result, in the terminal and on the page alike."""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pandas as pd

from miqp_select.errors import InputError, listing
from miqp_select.evaluation.batch import proof_count
from miqp_select.evaluation.cross_validation import CrossValidation
from miqp_select.evaluation.stability import Stability
from miqp_select.extraction import one_model
from miqp_select.reporting.tables import coefficient_table, top_models
from miqp_select.result import Path, Result, Status, label

if TYPE_CHECKING:
    from miqp_select.evaluation.comparison import Comparison  # imports scikit-learn, which is slow

Found: TypeAlias = "Result | Path | CrossValidation | Stability | Comparison"

_FLATTERS = "the selection score, which understates test error"


class Outline(NamedTuple):
    lines: list[str]  # the first is the verdict
    tables: dict[str, pd.DataFrame]  # by title
    notes: tuple[str, ...]


def model_of(found: Found) -> Result:
    """The chosen model. For a path, its largest."""
    return found.fits[-1] if isinstance(found, Path) else one_model(found)


def objective_label(result: Result) -> str:
    penalised = result.criterion == "rss" and dict(result.options).get("ridge")
    return "penalised RSS" if penalised else label(result.criterion)


def _objective(result: Result) -> str:
    held_out = result.criterion in ("validation", "press", "kfold")
    return objective_label(result) + f" ({_FLATTERS})" * held_out


def outline(found: Found) -> Outline:
    whole, mark = _outline(found), "" if found.status == Status.OPTIMAL else " (NOT PROVEN)"
    return whole._replace(tables={title + mark: table for title, table in whole.tables.items()})


def _outline(found: Found) -> Outline:
    if isinstance(found, Result):
        return _result(found)
    if isinstance(found, Path):
        return _path(found)
    if isinstance(found, CrossValidation):
        return _cross_validation(found)
    if isinstance(found, Stability):
        return _stability(found)
    from miqp_select.evaluation.comparison import Comparison

    if isinstance(found, Comparison):
        return _comparison(found)
    raise InputError(
        f"There is no report on {type(found).__name__} objects. Give a result, a path, a "
        "cross-validation, a stability or a comparison."
    )


def _result(result: Result) -> Outline:
    scores = {_objective(result): result.objective, "RSS": result.rss, "test MSE": result.test_mse}
    lines = [
        f"{result.schema.response}: {result.size} of {len(result.schema.terms)} terms, "
        f"{result.verdict}",
        ", ".join(f"{name} {value:.8g}" for name, value in scores.items() if value is not None),
        _effort(result),
    ]
    tables = {"Coefficients": coefficient_table(result)}
    if result.runners_up:
        tables[f"The best models by {objective_label(result)}"] = top_models(result).reset_index()
    return Outline(lines, tables, result.notes)


def _effort(result: Result) -> str:
    return (
        f"{result.criteria.n:,.10g} rows; {result.solver}, {result.nodes:,} nodes, "
        f"{result.seconds:.3g} s"
    )


def _path(path: Path) -> Outline:
    last, proven = path.fits[-1], sum(fit.status == Status.OPTIMAL for fit in path)
    verdict = "" if path.status == Status.OPTIMAL else f"NOT PROVEN ({path.status}): "
    lines = [
        f"{last.schema.response}: {verdict}{proven} of {len(path)} sizes proven optimal",
        f"The best subset of each size by {_objective(last)}",
        _effort(last),
    ]
    table = path.table().reset_index()
    tables = {
        "Terms by size": table[["size", "status", "gap", "terms"]],
        "Criteria by size": table.drop(columns=["status", "gap", "terms"]),
    }
    if any(fit.runners_up for fit in path):
        tables["The best models of each size"] = pd.concat(map(top_models, path)).reset_index()
    return Outline(lines, tables, path.notes)


def _proofs(found: "CrossValidation | Stability | Comparison") -> str:
    return proof_count(found.n_proven, found.n_searches, found.status)


def _cross_validation(found: CrossValidation) -> Outline:
    model = _result(found.result)
    lines = [
        f"Size {found.k}, by {len(found.fold_mse)}-fold cross-validation; {_proofs(found)}",
        f"Cross-validated MSE {found.selection_score:.8g} ({_FLATTERS})",
    ]
    tables = model.tables | {"Cross-validation": found.table().reset_index()}
    return Outline(lines + model.lines, tables, found.notes)


def _stability(found: Stability) -> Outline:
    model, table = _result(found.result), found.table().reset_index()
    line = f"Stability over {len(found.subsets)} subsamples of {found.share:.0%}; {_proofs(found)}"
    chosen = table[(table["frequency"] > 0) | table["selected"]]
    return Outline([line, *model.lines], model.tables | {"Stability": chosen}, model.notes)


def _comparison(found: "Comparison") -> Outline:
    optimisation, prediction = found.optimisation(), found.prediction()
    for name in ("missed", "added"):
        optimisation[name] = optimisation[name].map(lambda terms: listing(terms, 4))
    for name in ("se", "difference", "paired_se"):
        prediction[name] = [float(f"{value:.3g}") for value in prediction[name]]
    if not prediction["ignores"].any():
        del prediction["ignores"]
    rows = "the test rows" if found.n_folds is None else f"{found.n_folds} outer folds"
    tables = {
        f"Optimisation of {_objective(found.result)}": optimisation,
        f"Prediction on {rows}": prediction,
    }
    return Outline(
        [f"The exact search and its rivals; {_proofs(found)}", _result(found.result).lines[0]],
        {title: table.round({"seconds": 3}).reset_index() for title, table in tables.items()},
        found.notes,
    )
