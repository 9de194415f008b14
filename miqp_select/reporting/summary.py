"""What is said of one model. It needs no rows, and leaves out what an old saved model lacks."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from miqp_select.design import Term
from miqp_select.losses import LOSSES, is_held_out
from miqp_select.options import MAX_N_BEST
from miqp_select.reporting.text import Figures, Outline, Table, counted, figure, figures
from miqp_select.result import Result, Status, label, training_loss
from miqp_select.terms.coding import TermCoding

FLATTERS = "the selection score, which understates test error"
RATIOS = {"binomial": "odds ratio", "poisson": "rate ratio", "quasipoisson": "rate ratio"}
PRINTED = 25  # rows of a list that may be long


def objective_label(result: Result) -> str:
    penalised = result.criterion == training_loss(result.schema) and _has_ridge(result)
    return "penalised " * penalised + label(result.criterion)


def objective_in_full(result: Result) -> str:
    return objective_label(result) + f" ({FLATTERS})" * is_held_out(result.criterion)


def precision_of(criterion: str | float) -> int | str:
    """Criteria are read by their differences, and losses by their ratios."""
    return 6 if criterion in LOSSES else ".4f" if criterion == "adjr2" else ".2f"


def error_label(result: Result) -> str:
    return "test MSE" if result.schema.family == "gaussian" else "test mean deviance"


def r2_label(result: Result) -> str:
    return "R²" if result.schema.family == "gaussian" else "deviance R²"


def subject(result: Result) -> str:
    schema = result.schema
    event = "" if schema.event is None else f" = {schema.event}"
    return schema.response + event + f" ({schema.family})" * (schema.family != "gaussian")


def effort(result: Result) -> str:
    starts = (
        f"; the {start.method} start was {'' if start.beaten else 'not '}beaten"
        for start in result.starts
    )
    nodes = counted(result.nodes, "node")
    return f"Search: {result.solver}, {nodes}, {result.seconds:.2g} s{''.join(starts)}."


def outline_model(result: Result) -> Outline:
    scores = {objective_in_full(result): figure(result.objective, precision_of(result.criterion))}
    scores.setdefault(label(training_loss(result.schema)), figure(result.rss, 6))
    scores[error_label(result)] = figure(result.test_mse, 6)
    fit = {
        r2_label(result): _share(result.r2),
        f"adjusted {r2_label(result)}": _share(result.adjusted_r2),
        "RMSE": figure(result.rmse),
        "dispersion": figure(result.dispersion, 3),
    }
    size = f"{result.size} of {counted(len(result.schema.terms), 'term')}"
    lines = [
        f"{subject(result)}: {size}, {result.verdict}",
        ", ".join([*_listed(fit), f"on {counted(result.criteria.n, 'row')}"]),
        ", ".join(_listed(scores)),
        *_closest(result),
    ]
    tables = [_coefficients(result)] + ([_rivals(result)] if result.runners_up else [])
    return Outline(lines, tables, effort(result), result.notes, result.status == Status.OPTIMAL)


def ratios(result: Result, coef: list[float]) -> dict[str, Figures]:
    """A column of odds or rate ratios, for a family that has them."""
    if (name := RATIOS.get(result.schema.family)) is None:
        return {}
    with np.errstate(over="ignore"):
        values = np.exp(coef)
    # A ratio near 1 is read by its distance from 1.
    digits = 3 + np.clip(-np.log10(np.abs(np.nan_to_num(coef, nan=1)) + 1e-300), 1, 7).astype(int)
    return {name: Figures(map(figure, values.tolist(), digits.tolist()))}


def changes(model: Result, other: Result) -> str:
    """The terms that turn the other model into this one."""
    terms = model.schema.terms
    added, removed = model.subset & ~other.subset, other.subset & ~model.subset
    return ", ".join(
        sign + terms[term].name
        for sign, marked in (("+", added), ("-", removed))
        for term in np.flatnonzero(marked)
    )


def baselines(result: Result) -> dict[str, list[str]]:
    """For each factor in the model, the levels that its coefficients are measured from."""
    coding, used = cast(TermCoding, result.schema.coding), dict[int, set[int]]()
    for column in (coding.columns[j] for j in result.used_columns):
        if column.crossing is not None and not column.numbers:
            used.setdefault(column.crossing, set()).add(column.cell)
    return {
        crossing.name: [level for i, (level,) in enumerate(crossing.cells) if i not in cells]
        for index, cells in used.items()
        if len((crossing := coding.crossings[index]).factors) == 1
        and len(cells) < len(crossing.cells)
    }


def _has_ridge(result: Result) -> bool:
    return bool(dict(result.options).get("ridge"))


def _share(value: float | None) -> str:
    """Only an exact fit shows as 1."""
    lacking = 1.0 if value is None or value >= 1 else 1 - value
    return figure(value, f".{min(max(3, math.ceil(-math.log10(lacking)) + 1), 12)}f")


def _listed(values: dict[str, str]) -> list[str]:
    return [f"{name} {value}" for name, value in values.items() if value]


def _chosen(result: Result) -> list[Term]:
    return [result.schema.terms[term] for term in np.flatnonzero(result.subset)]


def _coefficients(result: Result) -> Table:
    schema, none = result.schema, math.nan
    standardised = dict(zip(result.used_columns, result.standardised, strict=False))
    lost = iter(result.contributions)
    rows = [("(intercept)", result.intercept, none, none)] * schema.intercept
    for term in _chosen(result):
        share = next(lost, none)
        if len(term.columns) > 1:
            rows.append((term.name, none, none, share))
        for j in term.columns:
            own = share if len(term.columns) == 1 else none
            name = "  " * (len(term.columns) > 1) + schema.columns[j]
            rows.append((name, float(result.coef[j]), standardised.get(j, none), own))
    slopes = [none if schema.intercept and not i else row[1] for i, row in enumerate(rows)]
    columns: dict[str, list[str]] = {
        "term": [row[0] for row in rows],
        "coefficient": figures(row[1] for row in rows),
        **ratios(result, slopes),
        "standardised": figures((row[2] for row in rows), ".3f"),
    }
    for i, (name, value, *_) in enumerate(rows):
        if name.strip() in result.diverging_columns and not math.isnan(value):
            for cells in list(columns.values())[2:]:
                cells[i] = ""
            columns["coefficient"][i] = f"diverges to {'-' if value < 0 else '+'}inf"
    columns["contribution"] = figures((row[3] for row in rows), ".3f")
    return Table("Coefficients", columns, " ".join(_legend(result, columns)))


def _legend(result: Result, columns: dict[str, list[str]]) -> Iterator[str]:
    if levels := baselines(result):
        named = (
            f"{name} = {' or '.join(own) if len(own) < 4 else 'any other level'}"
            for name, own in levels.items()
        )
        yield f"Baseline{'s' * (len(levels) > 1)}: {'; '.join(named)}."
    if any(columns["standardised"]):
        unit = {"gaussian": "standard deviations of the response", "binomial": "log odds"}
        change = unit.get(result.schema.family, "log rate")
        yield f"Standardised: the change in {change} for one standard deviation of the column."
    if any(columns["contribution"]):
        yield f"Contribution: the {r2_label(result)} that is lost without the term."


def _closest(result: Result) -> Iterator[str]:
    """How near the next model comes, or where none was kept, the best with one term fewer."""
    name, precision = objective_label(result), precision_of(result.criterion)
    if result.runners_up:
        second = result.runners_up[0]
        distance = figure(abs(second.objective - result.objective), precision)
        yield f"The runner-up ({changes(second, result)}) is behind by {distance} in {name}."
        return
    if (within := dict(result.options).get("within")) is not None:
        if result.status == Status.OPTIMAL:
            yield f"No other model is within {within:g} in {name}."
        return
    if result.criterion in LOSSES or result.status != Status.OPTIMAL:
        return
    behind, criteria = {}, result.criteria
    for term, share in zip(np.flatnonzero(result.subset), result.contributions, strict=False):
        rest = set(np.flatnonzero(result.subset)) - {term}
        obeys = all(
            rest & set(one_of) or set(given) - rest for given, one_of in result.schema.rules
        )
        if obeys and not math.isnan(share):
            own = result.schema.terms[term]
            loss, df = result.rss + share * criteria.total, result.df - len(own.columns)
            behind[own.name] = abs(criteria.value(result.criterion, loss, df) - result.objective)
    if behind:
        weakest = min(behind, key=behind.__getitem__)
        distance = figure(behind[weakest], precision)
        yield f"Without its weakest term, {weakest}, the model is behind by {distance} in {name}."


def _rivals(result: Result) -> Table:
    models, precision, weights = result.models, precision_of(result.criterion), result.weights
    columns = {
        "rank": figures(range(1, len(models) + 1), ".0f"),
        "size": figures((model.size for model in models), ".0f"),
        objective_label(result): figures((model.objective for model in models), precision),
        "behind by": figures((abs(m.objective - result.objective) for m in models), precision),
        "weight": figures([] if weights is None else weights, ".3f"),
        r2_label(result): Figures(_share(model.r2) for model in models),
        error_label(result): figures((model.test_mse for model in models), 6),
        "not proven": [str(m.status) * (m.status != Status.OPTIMAL) for m in models],
        "against the best": [changes(model, result) for model in models],
    }
    within, name = dict(result.options).get("within"), objective_label(result)
    room = dict(result.options).get("n_best", MAX_N_BEST)
    title = f"The {len(models):,} best models by {name}"
    if within is not None and result.status == Status.OPTIMAL and len(models) < room:
        title = f"All {len(models):,} models within {within:g} of the best {name}"
    caption = "The weights are shares among these models alone." * (weights is not None)
    return Table(title, columns, caption, PRINTED)
