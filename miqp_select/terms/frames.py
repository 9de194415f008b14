"""The general route to a Design: frames, formulas, expansions, and arrays with faults."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from miqp_select.design import MAX_COLUMNS, Design, Rule, Sample, Schema, Term
from miqp_select.errors import InputError, listing, say
from miqp_select.options import Options
from miqp_select.terms import values
from miqp_select.terms.candidates import Coder, parents, without
from miqp_select.terms.coding import Column, TermCoding
from miqp_select.terms.expansions import expand
from miqp_select.terms.expressions import (
    Expression,
    Product,
    Variable,
    distinct,
    has_lag,
    key_of,
    name_of,
    sources,
)
from miqp_select.terms.limits import MAX_CELLS, check_terms
from miqp_select.terms.names import as_items, find
from miqp_select.terms.rules import assemble, excluded_names
from miqp_select.terms.samples import Rows, other_rows, outcomes, usable_rows
from miqp_select.terms.table import Table
from miqp_select.terms.values import Vectors


class _Request(NamedTuple):
    """What the user asked for, before any expansion or exclusion."""

    table: Table
    y: Any  # a Variable, or a vector
    products: list[Product]
    intercept: bool
    coding: TermCoding  # as yet without columns

    @property
    def ordered(self) -> Sequence[str]:
        """What the positions in options refer to."""
        return self.coding.positions or [name_of(product) for product in self.products]


def frame_design(X: Any, y: Any, options: Options) -> Design:
    request = _request(X, y, options)
    excluded = excluded_names(options.terms, request.ordered)
    design = _design(request, excluded, options)
    if not options.terms.exclude_proxies:
        return design

    from miqp_select.terms.proxies import find_proxies

    notes = []
    proxies: list[str] = []
    for name, threshold in as_items(
        "exclude_proxies", options.terms.exclude_proxies, request.ordered
    ):
        found = find_proxies(design, request.table, name, threshold)
        listed = ", ".join(f"{term} ({value:.2f})" for term, value in found.items()) or "none"
        notes.append(f"Excluded for an association with {name} above {threshold:g}: {listed}.")
        proxies += found
    # Built afresh, so that what is made from a proxy goes too, and its gaps cost no rows.
    excluded += excluded_names(options.terms.but(exclude=proxies), request.ordered)
    design = _design(request, excluded, options)
    return replace(design, schema=replace(design.schema, notes=(*design.schema.notes, *notes)))


def _request(X: Any, y: Any, options: Options) -> _Request:
    data = X if not isinstance(X, str) else options.data.data if y is None else y
    if (isinstance(X, str) or isinstance(y, str)) and not values.is_frame(data):
        raise InputError(
            f"The data is a {type(data).__name__}, but a formula or a response's name needs a "
            "pandas or Polars data frame."
        )
    label = "The data" if isinstance(X, str) or isinstance(y, str) else "X"
    table = Table(label, data, options.terms.time, options.terms.panel)
    weights = options.data.weights if isinstance(options.data.weights, str) else None
    offset = options.data.offset if isinstance(options.data.offset, str) else None
    offsets: list[Expression] = [] if offset is None else [offset]
    roles = {
        "weights": weights,
        "offset": offset,
        "time": options.terms.time,
        "panel": options.terms.panel,
    }
    reserved = [find(k, str(v), table.names, "column") for k, v in roles.items() if v is not None]
    if isinstance(options.terms.seasons, Mapping):
        reserved += [name for name, _ in as_items("seasons", options.terms.seasons, table.names)]

    positions: tuple[str, ...] = ()
    if isinstance(X, str):
        from miqp_select.terms.formulas import parse

        formula = parse(X, table.names, reserved)
        y, products, intercept = formula.response, formula.products, formula.intercept
        offsets += formula.offsets
    else:
        if isinstance(y, str):
            y = Variable(y, find("y", y, table.names, "column"))
        target = y.expression if isinstance(y, Variable) else None
        positions, intercept = tuple(name for name in table.names if name != target), True
        products = [(Variable(name, name),) for name in positions if name not in reserved]
    response = y.expression if isinstance(y, Variable) else None
    named = values.is_frame(data)
    coding = TermCoding(
        columns=(),
        positions=positions,
        named=named,
        response=response,
        weights=weights,
        time=options.terms.time,
        panel=options.terms.panel,
        family=options.data.family,
        outcomes=outcomes(table, y, options.data.family, options.data.event),
        offsets=tuple(offsets),
        offset_apart=offset is None and options.data.offset is not None,
    )
    return _Request(table, y, products, intercept and bool(options.terms.fit_intercept), coding)


def _design(request: _Request, excluded: list[str], options: Options) -> Design:
    table, coding = request.table, request.coding
    wanted = _wanted(request, excluded, options)
    products, unknown = without(wanted, excluded, table.names)
    _check_width(len(products))
    _check_variables(request, products)
    in_time = _in_time(coding, products, options)
    train, validation, test = _rows(request, products, in_time, options)

    coder = Coder([train, validation] if validation else [train], request.intercept, options)
    whole = {key_of(product): name_of(product) for product in products}
    if options.terms.split_factors:
        products = _split(coder, products)
        wanted += products
        products, unknown = without(products, unknown, ())
    aliases: dict[str, list[int]] = {name_of(product): [] for product in wanted}
    aliases |= {name: [] for name in excluded if name in table.names}
    for name in unknown:
        find("exclude", name, [*aliases, *table.names])
    for i, product in enumerate(products):
        aliases[whole[key_of(tuple(v._replace(level=None) for v in product))]].append(i)

    inputs = () if options.terms.expands else coding.positions
    columns, candidates = _candidates(coder, products, inputs)
    built_from = {} if options.terms.hierarchy == "none" else parents(products)
    terms, rules = assemble(candidates, built_from, aliases, request.ordered, options.terms)
    if not inputs:
        inputs = tuple(term.name for term in terms)
        terms = tuple(term._replace(inputs=(i,)) for i, term in enumerate(terms))
    coding = replace(coding, columns=tuple(columns), crossings=tuple(coder.crossings))
    response = values.response_name(request.y)
    names = tuple(column.name for column in columns)
    schema = Schema(response, inputs, names, terms, rules, request.intercept, coding)
    if validation and not options.terms.split_factors:
        schema = _without_new_combinations(schema, coding, train)
    notes = values.family_notes(response, train.y[train.positions], coding.family)
    event = coding.outcomes[1] if coding.outcomes else None
    if event is not None:
        template = "The event is {name} = {level!r}: the model gives its probability. For {other!r}"
        fields = {"name": response, "level": event, "other": coding.outcomes[0]}
        notes += (say(template + ", pass {event=}.", event=coding.outcomes[0], **fields),)
    schema = replace(schema, notes=(*schema.notes, *notes), family=coding.family, event=event)
    design = _coded(coding, schema, train, validation, test)
    return replace(design, periods=table.periods[train.positions]) if in_time else design


def _in_time(coding: TermCoding, products: Sequence[Product], options: Options) -> bool:
    read = [variable.expression for product in products for variable in product]
    read += [*coding.offsets, coding.response or ""]
    named = coding.time is not None or coding.panel is not None
    return named or bool(options.terms.lags) or any(map(has_lag, read))


def _wanted(request: _Request, excluded: list[str], options: Options) -> list[Product]:
    products = request.products
    check_terms(len(products), request.table.label)
    if options.terms.expands:
        allowed = without(products, excluded, request.table.names)[0]
        mains = [product[0] for product in allowed if len(product) == 1]
        products = products + expand(request.table, mains, request.ordered, options.terms)
    return distinct(products)


def _check_variables(request: _Request, products: Sequence[Product]) -> None:
    table, response = request.table, request.coding.response
    name = values.response_name(request.y)
    if response is None and values.is_frame(request.y) and name in table.names:
        # A response given apart may have been left in X too.
        given = Table("y", request.y)
        if given.names == (name,) and table.column(name).equals(given.column(name)):
            response = name
    for variable in dict.fromkeys(variable for product in products for variable in product):
        table.is_factor(variable.expression)
        if response and sources(response) <= sources(variable.expression, lagged=False):
            raise InputError(
                f"The term {variable.name!r} is built from the response, so its fit would mean "
                "nothing. Leave it out."
            )


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The terms make at least {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Exclude some variables, or ask for fewer interactions."
        )


def _rows(
    request: _Request, products: Sequence[Product], in_time: bool, options: Options
) -> tuple[Rows, Rows | None, Rows | None]:
    """The training, validation and test rows."""
    table, coding = request.table, request.coding
    needed = [variable.expression for product in products for variable in product]
    missing = options.data.missing or ("raise" if coding.response is None else None)
    offset = options.data.offset if coding.offset_apart else None
    vectors = Vectors(request.y, options.data.weights, offset)
    train = usable_rows(coding, table, vectors, needed, missing)
    if in_time:
        # "The last rows" and splitters for time series go by position.
        train = train.take(np.argsort(table.periods[train.positions], kind="stable"))

    def other(argument: str) -> Rows | None:
        if (given := getattr(options.data, argument)) is None:
            return None
        X, vectors = values.held_out(argument, given)
        if vectors.weights is None:
            vectors = vectors._replace(weights=coding.weights)
        return other_rows(coding, f"The {argument} data", X, vectors, needed, missing)

    if values.is_split(options.data.validation):
        periods = table.periods[train.positions] if in_time else None
        first, second = values.split(len(train.positions), options.data.validation, periods)
        return train.take(first), train.take(second)._replace(notes=()), other("test")
    return train, other("validation"), other("test")


def _split(coder: Coder, products: Sequence[Product]) -> list[Product]:
    pieces: list[Product] = []
    for product in products:
        pieces += coder.split(product)
        _check_width(len(pieces))
    return pieces


def _candidates(
    coder: Coder, products: Sequence[Product], inputs: Sequence[str]
) -> tuple[list[Column], list[Term]]:
    """If there are `inputs`, each product is one of them, and the columns follow their order."""
    present = {key_of(product) for product in products}
    place = {name: i for i, name in enumerate(inputs)}
    columns: list[Column] = []
    candidates, width, done = [], 0, 0
    for product in products:
        own, position = coder.columns(product, present), place.get(product[0].name, -1)
        _check_width(width := width + len(own))
        # An input that is no candidate still has a column, so that `coef` lines up with X.
        columns += [Column(name, ()) for name in inputs[done:position]]
        done = position + 1
        span = tuple(range(len(columns), len(columns) + len(own)))
        candidates.append(Term(name_of(product), span, (position,)))
        columns += own
    coded = [columns[j].name for term in candidates for j in term.columns]
    for names in ([term.name for term in candidates], coded):
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(f"Two terms are both called {name!r}. Rename that column.")
    return columns + [Column(name, ()) for name in inputs[done:]], candidates


def _without_new_combinations(schema: Schema, coding: TermCoding, train: Rows) -> Schema:
    """Rule out, and name, products of factors with a cell that only validation rows have.

    The problem names terms that cannot be fitted alone. These may fail only beside their parents.
    """
    new = {
        i
        for i, crossing in enumerate(coding.crossings)
        if len(crossing.factors) > 1
        and len(train.table.cells(crossing.factors, train.positions)[1]) < len(crossing.cells)
    }
    terms = {
        i: term.name
        for i, term in enumerate(schema.terms)
        if any(coding.columns[j].crossing in new for j in term.columns)
    }
    if not terms:
        return schema
    note = (
        "Not eligible, since a combination of levels occurs only in held-out rows: "
        f"{listing(terms.values(), 30)}."
    )
    return replace(schema, rules=(*schema.rules, *(Rule((i,), ()) for i in terms)), notes=(note,))


def _coded(
    coding: TermCoding,
    schema: Schema,
    train: Rows,
    validation: Rows | None,
    test: Rows | None,
) -> Design:
    parts = [part for part in (train, validation, test) if part]
    n, width = sum(len(part.positions) for part in parts), len(coding.columns)
    if n * width > MAX_CELLS:
        raise InputError(
            f"{n:,} rows of {width:,} columns pass the limit of {MAX_CELLS:,} cells. Use fewer "
            "terms or rows, or pass an array of floats, which is not copied."
        )

    def sample(rows: Rows) -> Sample:
        return rows.sample(coding.strictly(rows.table, rows.positions, range(width)))

    notes, tested, untestable = [note for part in parts for note in part.notes], None, []
    if test:
        X, unseen = coding.compute(test.table, test.positions, range(width))
        tested = test.sample(X)
        for i, term in enumerate(schema.terms):
            crossings = [coding.columns[j].crossing for j in term.columns]
            if reason := next((unseen[c] for c in crossings if c in unseen), None):
                untestable.append((i, f"{reason} A model with {term.name!r} has no test error."))
    if untestable:
        names = listing((schema.terms[i].name for i, _ in untestable), 30)
        notes.append(
            f"Test rows have new levels, so a model has no valid test error with: {names}."
        )
    schema = replace(schema, notes=(*notes, *schema.notes), untestable=tuple(untestable))
    validated = sample(validation) if validation else None
    design = Design(schema, sample(train), train.positions, train.table.n, validated, tested)
    return (
        replace(design, new_in_test=coding.unknown(test.table, test.positions)) if test else design
    )
