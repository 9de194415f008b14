"""The user's data as numbers: columns, the terms that they form, and the rules among terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask

MAX_COLUMNS = 2500


class Term(NamedTuple):
    """What enters a model or stays out as a whole."""

    name: str
    columns: tuple[int, ...]  # positions in Schema.columns
    inputs: tuple[int, ...]  # positions in Schema.inputs


class Rule(NamedTuple):
    """A model with all the terms in `given` must have one of the terms in `one_of`.

    So Rule((), (a,)) forces a, Rule((a,), (b,)) says that a needs b, and Rule((a, b), ()) says
    not both. Terms are positions in Schema.terms.
    """

    given: tuple[int, ...]
    one_of: tuple[int, ...]


class Scope(NamedTuple):
    """The terms that a name in an option refers to."""

    name: str
    own: tuple[int, ...]  # the term of that name, a split factor's levels, or a member's group
    covered: tuple[int, ...]  # those and, for a variable, every term that is built from it


class Effect(NamedTuple):
    """How the columns that are built from a variable change with it."""

    variable: str
    columns: tuple[int, ...]
    directions: tuple[int, ...]  # 1 or -1 for a column that takes the variable's sign, else 0
    changes: Floats  # by training row, then by column: for a small rise in the variable


class Coding(Protocol):
    """Turns new data into the columns that a model was fitted on."""

    def encode(self, data: Any, columns: Sequence[int]) -> Floats:
        """Those columns alone, one row for each row of `data`, in order."""

    def offset_of(self, data: Any, offset: Any = None) -> Floats | None:
        """What each row's linear predictor starts from, if the model has an offset."""

    def refitted(self, sample: "Sample") -> "Coding":
        """With the values that it imputes taken from these rows."""

    def recoded(self, sample: "Sample") -> "Sample":
        """With this coding's imputed values."""


@dataclass(frozen=True)
class Schema:
    """All that is known of a design apart from its rows."""

    response: str
    inputs: tuple[str, ...]  # what `support` is a mask over
    columns: tuple[str, ...]  # what `coef` is a vector over
    terms: tuple[Term, ...]  # the candidates: excluded terms are not here
    rules: tuple[Rule, ...]
    intercept: bool
    coding: Coding
    notes: tuple[str, ...] = ()
    # Terms with a level that only test rows have, and why a model with one has no test error.
    untestable: tuple[tuple[int, str], ...] = ()
    family: str = "gaussian"
    event: str | None = None  # the level of the response that is coded as 1

    @property
    def included(self) -> list[int]:
        """The terms that a rule forces outright, in order."""
        return sorted({one_of[0] for given, one_of in self.rules if len(one_of) == 1 and not given})

    @property
    def ruled_out(self) -> Mask:
        """The terms that no model may have."""
        banned = np.zeros(len(self.terms), bool)
        banned[[given[0] for given, one_of in self.rules if len(given) == 1 and not one_of]] = True
        return banned


class Sample(NamedTuple):
    """Rows that are finite in every candidate's columns, with positive weights if any."""

    X: Floats
    y: Floats  # with the offset still in it
    weights: Floats | None
    offset: Floats | None = None
    origin: Any = None  # where values are imputed, what the coding needs to impute them again

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def take(self, rows: Ints | slice) -> "Sample":
        parts: list[Any] = [None if part is None else part[rows] for part in self]
        return Sample(*parts)


@dataclass(frozen=True)
class Design:
    schema: Schema
    train: Sample
    rows: Ints  # where each training row stood in the user's data
    n_given: int  # how many rows the user's data had
    validation: Sample | None = None
    test: Sample | None = None
    is_part: bool = False  # a fold or a subsample, in which a forced term may lose its rank
    new_in_test: Mask | None = None  # the test rows with a level that no model is fitted on
    periods: Ints | None = None  # of each training row, in order, if the rows are in time
    scopes: tuple[Scope, ...] = ()  # of the names that do not just mean the term so called
    ordered: tuple[str, ...] = ()  # what positions in options refer to, if not the inputs
    effects: tuple[Effect, ...] = ()  # of the variables that have a sign and built terms
    indicators: tuple[int, ...] = ()  # the columns that mark a missing value

    def take(self, rows: Ints) -> "Design":
        """The same candidates on some of the training rows, from which alone values are imputed."""
        part = replace(
            self,
            train=self.train.take(rows),
            rows=self.rows[rows],
            test=None,
            new_in_test=None,
            is_part=True,
            periods=None if self.periods is None else self.periods[rows],
            effects=tuple(each._replace(changes=each.changes[rows]) for each in self.effects),
        )
        if part.train.origin is None:
            return part
        coding = self.schema.coding.refitted(part.train)
        return replace(
            part,
            schema=replace(self.schema, coding=coding),
            train=coding.recoded(part.train),
            validation=self.validation and coding.recoded(self.validation),
        )

    def aligned(self, sample: Sample) -> Sample:
        """Other rows of the same candidates, with the values that this design imputes."""
        return sample if sample.origin is None else self.schema.coding.recoded(sample)

    def fold(self, train: Ints, held: Ints) -> tuple["Design", Sample]:
        """The design on some of the training rows, and others to score it on."""
        part = self.take(train)
        return part, part.aligned(self.train.take(held))
