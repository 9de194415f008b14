"""Saving a result as versioned JSON, and summarising one for other programs."""

import json
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import MISSING, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, cast, get_type_hints

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    FiniteFloat,
    ValidationError,
    create_model,
    model_validator,
)

from miqp_select.design import Schema
from miqp_select.errors import InputError
from miqp_select.extraction import Fitted, one_model
from miqp_select.files import write_atomically
from miqp_select.result import Result
from miqp_select.terms.coding import TermCoding

FORMAT = "miqp-select model"
VERSION = 2


class _Record(BaseModel):
    # JSON has no infinity, which a bound can be.
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")


def _fields(original: type, apart: Collection[str], **narrowed: Any) -> dict[str, Any]:
    """A dataclass's fields for a record. One that has a default may be absent from older files."""
    types = get_type_hints(original) | narrowed
    return {
        field.name: (types[field.name], ... if field.default is MISSING else field.default)
        for field in fields(original)
        if field.name not in apart
    }


_OF_RESULT = _fields(
    Result, apart=("schema", "subset", "coef", "runners_up", "options"), intercept=FiniteFloat
)
_OF_SEARCH = {
    name: _OF_RESULT.pop(name) for name in ("criteria", "history", "total_weight")
}  # stored once

_Fit: Any = create_model(
    "_Fit",
    __base__=_Record,
    chosen=tuple[int, ...],  # positions among the terms
    coefficients=dict[str, FiniteFloat],
    **_OF_RESULT,
)
# The columns' names are in the coding.
_Candidates: Any = create_model(
    "_Candidates",
    __base__=_Record,
    **_fields(Schema, apart=("columns", "untestable"), coding=TermCoding),
)


_Search: Any = create_model("_Search", __base__=_Record, format=str, version=int, **_OF_SEARCH)


class _File(_Search):
    models: tuple[_Fit, ...]  # the best first
    options: dict[str, Any]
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
        factors = {factor for crossing in coding.crossings for factor in crossing.factors}
        if any(isinstance(fill, str) != (filled in factors) for filled, fill in coding.fills):
            raise ValueError("it imputes a level for a number, or a number for a factor")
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
        candidates=_Candidates(**_shared(result.schema, _Candidates, Schema)),
        **{name: getattr(result, name) for name in _OF_SEARCH},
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
            runners_up=runners_up,
            options=tuple(document.options.items()),
            **{name: getattr(document, name) for name in _OF_SEARCH},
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
        "family": result.schema.family,
        "event": result.schema.event,
        **model(result),
        "n": result.criteria.n,
        "candidates": len(result.schema.terms),
        "solver": result.solver,
        "nodes": result.nodes,
        "seconds": result.seconds,
        "notes": result.notes,
        "options": dict(result.options),
        "standardised": dict(zip(result.coefficients, result.standardised, strict=False)),
        "contributions": dict(zip(result.terms, result.contributions, strict=False)),
        "weights": None if (weights := result.weights) is None else weights.tolist(),
        "runners_up": [model(fit) for fit in result.runners_up],
    }
    return dict(_plain(summary))


_SUMMARY = (
    *("selected", "terms", "size", "df", "coefficients", "intercept", "rss"),
    *("criterion", "objective", "bound", "gap", "status", "test_mse"),
    *("r2", "adjusted_r2", "rmse"),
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
    if (version := content.get("version")) not in range(1, VERSION + 1):
        raise InputError(
            f"{path} has format version {version!r}, and this release reads versions up to "
            f"{VERSION}. Upgrade miqp-select."
        )
    try:
        return cast(_File, _File.model_validate(content))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:6])) or "the file"
        raise InputError(f"{path} is damaged ({where}: {first['msg']}). {remedy}") from None
