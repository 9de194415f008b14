"""The predict command."""

from pathlib import Path
from typing import Any, cast

import pandas as pd

from miqp_select.cli.exits import Exit
from miqp_select.cli.flags import Names
from miqp_select.cli.overrides import Reading
from miqp_select.cli.reading import read
from miqp_select.cli.task import names, possible_names
from miqp_select.cli.terminal import note, print_json, records
from miqp_select.cli.writing import check_outputs, delimited, write_table
from miqp_select.errors import InputError, listing
from miqp_select.forecasting.intervals import forecast
from miqp_select.forecasting.recursion import expressions_of
from miqp_select.forecasting.units import Units
from miqp_select.result import Result, Status
from miqp_select.storage import load
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.expressions import Call, Expression, sources
from miqp_select.terms.names import find


def predict(
    saved: Path,
    file: Path,
    reading: Reading,
    keep: Names,
    forecasting: dict[str, Any] | None,
    as_json: bool,
    output: Path | None,
) -> Exit:
    """`forecasting` has the arguments of `forecast`, if that is wanted in place of `predict`."""
    check_outputs([saved, file], table=output)
    try:
        model = load(saved)
    except OSError as error:
        raise InputError(f"Cannot read {saved}: {error.strerror}.") from None
    numbers, levels = _needed(model)
    coding = cast(TermCoding, model.schema.coding)
    units = Units.of(coding.response, model.schema.family)
    numbers.update(*map(sources, expressions_of(model) if forecasting and units.to_level else ()))
    numbers -= levels.keys()
    # What is only copied stays as it was written, such as an ID of 007.
    copied = dict.fromkeys(set(possible_names(keep)) - numbers)
    remembered = dict(model.options).get("reading")
    sheet = read(file, reading, {**copied, **levels}, _known(model), remembered)
    frame = sheet.frame
    kept = [find("--keep", name, list(frame), "column") for name in names(keep, frame.columns)]
    sheet.check(sorted({*numbers, *levels, *kept}))

    response = model.schema.response
    if forecasting is None:
        found = pd.DataFrame({"prediction": model.predict(frame)}, frame.index)
        if isinstance(coding.response, Call):
            hint = " For that, pass --own-units." * isinstance(units.reached, str)
            note(f"The predictions are of {response}, and are not transformed back.{hint}")
    else:
        found = forecast(model, frame, **forecasting)
        if isinstance(units.reached, str):
            response = units.reached
        elif isinstance(units.reached, Call) and units.to_level + units.to_own:
            response = "response"
    if len(lacking := found.index[found["prediction"].isna()]):
        note(f"{len(lacking):,} row(s) lack a value that the model needs: {listing(lacking)}.")
    found = found.rename(columns={"prediction": "predicted"}).add_suffix(f"_{response}")
    if forecasting is None or forecasting["periods"] is None:
        table = frame[list(dict.fromkeys(kept))].assign(**{name: found[name] for name in found})
    elif kept:
        raise InputError("--ahead makes new rows, so --keep has nothing to copy. Leave it out.")
    else:
        table = found.reset_index()
        if coding.time and table[coding.time].dtype.kind not in "iuf":
            table[coding.time] = table[coding.time].astype(str)
    if not (proven := model.status == Status.OPTIMAL):
        note(f"The model is {model.verdict}.", "warning")
        table = table.assign(model_status=str(model.status))
    if output:
        write_table(table, output)
    if as_json:
        print_json({"status": str(model.status), "predictions": records(table)})
    elif not output:
        print(delimited(table), end="", flush=True)
    return Exit.DONE if proven else Exit.UNPROVEN


def _known(model: Result) -> set[str]:
    """The training file's columns. With those not selected, an unused X never passes for x."""
    coding = cast(TermCoding, model.schema.coding)
    reads = (expression for column in coding.columns for expression in coding.reads(column))
    roles = filter(None, (coding.time, coding.panel))
    return {*coding.positions, *roles}.union(*map(sources, (*reads, *coding.offsets)))


def _needed(model: Result) -> tuple[set[str], dict[str, set[str]]]:
    """The columns that the model computes with, and the levels of those that it only looks up."""
    coding = cast(TermCoding, model.schema.coding)
    numbers = set(filter(None, [coding.time])).union(*map(sources, coding.offsets))
    levels: dict[str, set[str]] = {}
    for column in (coding.columns[j] for j in model.used_columns):
        numbers.update(*map(sources, column.numbers))
        if column.crossing is not None:
            crossing = coding.crossings[column.crossing]
            for i, factor in enumerate(map(_bare, crossing.factors)):
                if isinstance(factor, str):
                    levels.setdefault(factor, set()).update(cell[i] for cell in crossing.cells)
                else:
                    numbers |= sources(factor)
    return numbers, {name: known for name, known in levels.items() if name not in numbers}


def _bare(factor: Expression) -> Expression:
    while isinstance(factor, Call) and factor.function in ("C", "lag"):
        factor = factor.arguments[0]
    return factor
