"""Saving a result as versioned JSON, and summarising one for other programs."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError, model_validator

from miqp_select.criteria import Criteria
from miqp_select.design import Rule, Schema, Term
from miqp_select.errors import InputError
from miqp_select.files import write_atomically
from miqp_select.options import Progress
from miqp_select.result import Result, Start, Status
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.rebuilding import Fitted, one_model

FORMAT = "miqp-select model"
VERSION = 1


class _Record(BaseModel):
    # JSON has no infinity, which a bound can be.
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")


class _Candidates(_Record):
    """A Schema. The columns' names are in the coding."""

    response: str
    inputs: tuple[str, ...]
    terms: tuple[Term, ...]
    rules: tuple[Rule, ...]
    intercept: bool
    coding: TermCoding
    notes: tuple[str, ...]


class _Fit(_Record):
    """A Result, without what it shares with its runners-up."""

    chosen: tuple[int, ...]  # positions among the terms
    coefficients: dict[str, FiniteFloat]
    intercept: FiniteFloat
    rss: float
    df: int
    criterion: str | float
    objective: float
    bound: float
    gap: float
    status: Status
    solver: str
    nodes: int
    seconds: float
    test_mse: float | None
    starts: tuple[Start, ...]
    notes: tuple[str, ...]


class _File(_Record):
    format: str
    version: int
    models: tuple[_Fit, ...]  # the best first
    options: dict[str, Any]
    criteria: Criteria
    history: tuple[Progress, ...]
    candidates: _Candidates

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        terms, coding = self.candidates.terms, self.candidates.coding
        references = [
            *((term.columns, coding.columns) for term in terms),
            *((term.inputs, self.candidates.inputs) for term in terms),
            *((rule.given + rule.one_of, terms) for rule in self.candidates.rules),
            *((fit.chosen, terms) for fit in self.models),
        ]
        if not self.models or any(i not in range(len(of)) for at, of in references for i in at):
            raise ValueError("it refers to a model, term or column that it does not have")
        for column in coding.columns:
            if column.crossing is not None and not (
                column.crossing in range(len(coding.crossings))
                and column.cell in range(len(coding.crossings[column.crossing].cells))
            ):
                raise ValueError(f"the column {column.name!r} has no level")
        for fit in self.models:
            names = {coding.columns[j].name for i in fit.chosen for j in terms[i].columns}
            if names != fit.coefficients.keys():
                raise ValueError("its coefficients do not match its terms")
        return self


def save(result: Fitted, path: str | os.PathLike[str]) -> None:
    """Write the model, with its runners-up. If that fails, what `path` held is untouched."""
    result = one_model(result)
    document = _File(
        format=FORMAT,
        version=VERSION,
        models=tuple(
            _Fit(
                chosen=tuple(np.flatnonzero(model.subset).tolist()),
                coefficients=model.coefficients,
                **_shared(model, _Fit, Result),
            )
            for model in result.models
        ),
        options=_plain(dict(result.options)),
        criteria=result.criteria,
        history=result.history,
        candidates=_Candidates(**_shared(result.schema, _Candidates, Schema)),
    )
    write_atomically(path, document.model_dump_json(indent=1) + "\n")


def load(path: str | os.PathLike[str]) -> Result:
    """Read a saved model. Neither this nor predicting runs anything from the file."""
    document = _read(path)
    columns = tuple(column.name for column in document.candidates.coding.columns)
    schema = Schema(columns=columns, **_shared(document.candidates, _Candidates, Schema))

    def restored(fit: _Fit, runners_up: tuple[Result, ...] = ()) -> Result:
        subset, coef = np.zeros(len(schema.terms), bool), np.zeros(len(columns))
        subset[list(fit.chosen)] = True
        used = [j for i in fit.chosen for j in schema.terms[i].columns]
        coef[used] = [fit.coefficients[columns[j]] for j in used]
        return Result(
            schema=schema,
            subset=subset,
            coef=coef,
            criteria=document.criteria,
            history=document.history,
            runners_up=runners_up,
            options=tuple(document.options.items()),
            **_shared(fit, _Fit, Result),
        )

    return restored(document.models[0], tuple(map(restored, document.models[1:])))


def to_dict(result: Fitted) -> dict[str, Any]:
    """A summary that is strict JSON as it stands: a figure that is not finite is None."""

    def model(fit: Result) -> dict[str, Any]:
        return {name: getattr(fit, name) for name in _SUMMARY}

    result = one_model(result)
    summary = {
        "response": result.schema.response,
        **model(result),
        "n": result.criteria.n,
        "candidates": len(result.schema.terms),
        "solver": result.solver,
        "nodes": result.nodes,
        "seconds": result.seconds,
        "notes": result.notes,
        "options": dict(result.options),
        "runners_up": [model(fit) for fit in result.runners_up],
    }
    return dict(_plain(summary))


_SUMMARY = (
    *("selected", "terms", "size", "df", "coefficients", "intercept", "rss"),
    *("criterion", "objective", "bound", "gap", "status", "test_mse"),
)


def _shared(source: Any, record: type[_Record], original: type) -> dict[str, Any]:
    """The values of the fields that a record has in common with the class that it stores."""
    names = record.model_fields.keys() & {field.name for field in fields(original)}
    return {name: getattr(source, name) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    return str(value)


def _read(path: str | os.PathLike[str]) -> _File:
    remedy = "Give a file that save() wrote, or fit and save the model again."
    try:
        with Path(path).open("rb") as stream:
            # Data given by mistake may be large, so look before reading it all.
            start = stream.read(64)
            content = json.loads(start + stream.read()) if b"{" in start else None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is cut off, or is not JSON. {remedy}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a miqp-select model. {remedy}")
    if (version := content.get("version")) != VERSION:
        raise InputError(
            f"{path} has format version {version!r}, and this release reads version {VERSION}. "
            "Upgrade miqp-select."
        )
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:6])) or "the file"
        raise InputError(f"{path} is damaged ({where}: {first['msg']}). {remedy}") from None
