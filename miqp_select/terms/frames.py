"""The general route to a Design: frames, formulas, expansions, and arrays with faults."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Ints
from miqp_select.design import Design, Rule, Sample, Schema, Scope
from miqp_select.errors import InputError, listing, say
from miqp_select.options import Options
from miqp_select.splits import partition
from miqp_select.terms import values
from miqp_select.terms.candidates import Coder, check_width, find_proxies, parents, without
from miqp_select.terms.coding import TermCoding
from miqp_select.terms.effects import effect_of
from miqp_select.terms.expansions import expand
from miqp_select.terms.expressions import (
    Expression,
    Product,
    Variable,
    check_terms,
    distinct,
    has_lag,
    key_of,
    name_of,
    sources,
)
from miqp_select.terms.names import as_items, as_names, find
from miqp_select.terms.samples import Rows, other_rows, outcomes, usable_rows
from miqp_select.terms.source import Table
from miqp_select.terms.structure import Scopes, assemble, excluded_names, never_chosen
from miqp_select.terms.values import MAX_CELLS, Vectors


class _Request(NamedTuple):
    """What the user asked for, before any expansion or exclusion."""

    table: Table
    vectors: Vectors  # y is a Variable or a vector; an offset is here only if it is a vector
    products: list[Product]
    intercept: bool
    coding: TermCoding  # as yet without columns
    options: Options

    @property
    def ordered(self) -> tuple[str, ...]:
        """What the positions in options refer to."""
        return self.coding.positions or tuple(name_of(product) for product in self.products)

    @property
    def missing(self) -> str | None:
        return self.options.data.missing or ("raise" if self.coding.response is None else None)


class _Offer(NamedTuple):
    """The products that become candidates."""

    products: list[Product]
    names: list[str]  # that options may use, though these may have been left out
    levels: list[str]  # excluded names that are not known until the factors are split
    notes: tuple[str, ...] = ()

    @property
    def expressions(self) -> list[Expression]:
        return list(dict.fromkeys(v.expression for product in self.products for v in product))


class _Parts(NamedTuple):
    train: Rows
    validation: Rows | None = None
    test: Rows | None = None
    in_time: bool = False


def frame_design(X: Any, y: Any, options: Options) -> Design:
    request = _request(X, y, options)
    excluded = excluded_names(options.terms, request.ordered)
    design = _design(request, excluded)
    if not (
        forbidden := as_items("exclude_proxies", options.terms.exclude_proxies, request.ordered)
    ):
        return design
    notes = []
    proxies: list[str] = []
    for name, threshold in forbidden:
        found = find_proxies(design, request.table, name, threshold)
        listed = ", ".join(f"{term} ({value:.2f})" for term, value in found.items()) or "none"
        notes.append(f"Excluded for an association with {name} above {threshold:g}: {listed}.")
        proxies += found
    # Built afresh, so that what is made from a proxy goes too, and costs no rows.
    excluded += excluded_names(options.terms.but(exclude=proxies), request.ordered)
    design = _design(request, excluded)
    return replace(design, schema=replace(design.schema, notes=(*design.schema.notes, *notes)))


def _design(request: _Request, excluded: list[str]) -> Design:
    offer = _without_idle(request, _offer(request, excluded))
    parts = _rows(request, offer)
    design = _assembled(request, offer, parts)
    if design.indicators and (folds := _folds(design, request.options)) is not None:
        # An indicator that some fold cannot fit would bar its whole term, so it is left out.
        design = _assembled(request, offer, parts._replace(train=parts.train._replace(folds=folds)))
    return design


def _folds(design: Design, options: Options) -> Ints | None:
    """Each training row's fold, if the objective is cross-validated."""
    objective, labels = options.settings.objective, np.arange(len(design.rows))
    if objective.criterion == "kfold" and not isinstance(objective.folds, Iterator):
        for fold, rows in enumerate(partition(design, objective.folds)):
            labels[rows] = fold
    return labels if objective.criterion in ("press", "kfold") else None


def _assembled(request: _Request, offer: _Offer, parts: _Parts) -> Design:
    schema, coding, scopes = _schema(request, offer, parts)
    design = _coded(coding, schema, parts)
    signs = request.options.settings.constraints.signs
    signed = as_names("signs", signs, request.ordered) if isinstance(signs, Mapping) else []
    return replace(
        design,
        periods=request.table.periods[design.rows] if parts.in_time else None,
        scopes=scopes,
        ordered=request.ordered,
        effects=tuple(filter(None, (effect_of(v, coding, parts.train.origin) for v in signed))),
        indicators=tuple(j for j, one in enumerate(coding.columns) if coding.is_indicator(one)),
    )


def _request(X: Any, y: Any, options: Options) -> _Request:
    data = X if not isinstance(X, str) else options.data.data if y is None else y
    if (isinstance(X, str) or isinstance(y, str)) and not values.is_frame(data):
        raise InputError(
            f"The data is a {type(data).__name__}, but a formula or a response's name needs a "
            "pandas or Polars data frame."
        )
    time, panel = options.terms.time, options.terms.panel
    table = Table(
        "The data" if isinstance(X, str) or isinstance(y, str) else "X", data, time, panel
    )
    weights = options.data.weights if isinstance(options.data.weights, str) else None
    offset = options.data.offset if isinstance(options.data.offset, str) else None
    roles = {"weights": weights, "offset": offset, "time": time, "panel": panel}
    reserved = [find(k, str(v), table.names, "column") for k, v in roles.items() if v is not None]
    if isinstance(options.terms.seasons, Mapping):
        reserved += [name for name, _ in as_items("seasons", options.terms.seasons, table.names)]

    positions: tuple[str, ...] = ()
    offsets: list[Expression] = [] if offset is None else [offset]
    if isinstance(X, str):
        from miqp_select.terms.formulas import parse

        formula = parse(X, table.names, reserved).mapped(table.learnt)
        y, products, intercept = formula.response, formula.products, formula.intercept
        offsets += formula.offsets
    else:
        if isinstance(y, str):
            y = Variable(y, find("y", y, table.names, "column"))
        target = y.expression if isinstance(y, Variable) else None
        positions, intercept = tuple(name for name in table.names if name != target), True
        products = [(Variable(name, name),) for name in positions if name not in reserved]
    vectors = Vectors(y, options.data.weights, options.data.offset if offset is None else None)
    coding = TermCoding(
        columns=(),
        positions=positions,
        named=values.is_frame(data),
        response=y.expression if isinstance(y, Variable) else None,
        weights=weights,
        time=time,
        panel=panel,
        family=options.data.family,
        outcomes=outcomes(table, y, options.data.family, options.data.event),
        offsets=tuple(offsets),
        offset_apart=vectors.offset is not None,
    )
    intercept = intercept and bool(options.terms.fit_intercept)
    return _Request(table, vectors, products, intercept, coding, options)


def _offer(request: _Request, excluded: list[str]) -> _Offer:
    table, wanted, options = request.table, request.products, request.options.terms
    check_terms(len(wanted), table.label)
    if options.expands:
        mains = [v for v, *others in without(wanted, excluded, table.names)[0] if not others]
        wanted = distinct(wanted + expand(table, mains, request.ordered, options))
    products, levels = without(wanted, excluded, table.names)
    check_width(len(products))
    _check_variables(request, products)
    columns = (name for name in excluded if name in table.names)
    return _Offer(products, [*map(name_of, wanted), *columns], levels)


def _check_variables(request: _Request, products: Sequence[Product]) -> None:
    table, response, y = request.table, request.coding.response, request.vectors.y
    if response is None and values.is_frame(y) and (name := values.response_name(y)) in table.names:
        # A response given apart may have been left in X too.
        given = Table("y", y)
        if given.names == (name,) and table.column(name).equals(given.column(name)):
            response = name
    for variable in dict.fromkeys(variable for product in products for variable in product):
        table.is_factor(variable.expression)
        if response and sources(response) <= sources(variable.expression, lagged=False):
            raise InputError(
                f"The term {variable.name!r} is built from the response, so its fit would mean "
                "nothing. Leave it out."
            )


def _without_idle(request: _Request, offer: _Offer) -> _Offer:
    """Leave out what no model can have, if its missing values would cost rows."""
    table, validation = request.table, request.options.data.validation
    if request.missing not in (None, "drop"):
        return offer
    tables = [table]  # but not the test rows, which have no say in the candidates
    if validation is not None and not values.is_split(validation):
        held = values.held_out("validation", validation)[0]
        tables.append(request.coding.read("The validation data", held))
    lacking = {e for e in offer.expressions if any(each.is_missing(e).any() for each in tables)}
    if not lacking:
        return offer
    rows = usable_rows(request.coding, table, request.vectors, (), "drop")
    schema, _, others = _schema(request, offer, _Parts(rows))
    scopes = Scopes(schema.terms, others, request.ordered)
    terms = {product: set(scopes.known[name_of(product)].own) for product in offer.products}
    seen = {e: table.some_values(e, rows.positions) for e in offer.expressions}

    def is_constant(product: Product) -> bool:
        own = [seen[variable.expression] for variable in product]
        fixed = request.intercept and all(len(some) == 1 for some in own)
        return fixed or any(some <= {0} for some in own)

    constant = {p for p in terms if is_constant(p) and terms[p].isdisjoint(schema.included)}
    varying = set().union(*(terms[product] for product in terms.keys() - constant))
    constraints = request.options.settings.constraints
    out = never_chosen(schema, scopes, constraints, set(range(len(schema.terms))) - varying)
    idle = {
        product: "constant" if product in constant else "ruled out"
        for product in offer.products
        if any(v.expression in lacking for v in product)
        and (product in constant or terms[product] <= out)
    }
    if not idle:
        return offer
    reasons = listing(f"{name_of(product)} ({reason})" for product, reason in idle.items())
    return _Offer(
        [product for product in offer.products if product not in idle],
        [*offer.names, *(scope.name for scope in others if scope.name.endswith("]"))],
        offer.levels,
        (f"Never used, so their missing values cost no rows: {reasons}.",),
    )


def _rows(request: _Request, offer: _Offer) -> _Parts:
    table, coding, options = request.table, request.coding, request.options
    needed = offer.expressions
    train = usable_rows(coding, table, request.vectors, needed, request.missing)
    lagged = any(map(has_lag, [*needed, *coding.offsets, coding.response or ""]))
    if in_time := lagged or bool(options.terms.lags) or {coding.time, coding.panel} != {None}:
        # "The last rows" and splitters for time series go by position.
        train = train.take(np.argsort(table.periods[train.positions], kind="stable"))

    def other(argument: str) -> Rows | None:
        if (given := getattr(options.data, argument)) is None:
            return None
        X, vectors = values.held_out(argument, given)
        if vectors.weights is None:
            vectors = vectors._replace(weights=coding.weights)
        return other_rows(coding, f"The {argument} data", X, vectors, needed, request.missing)

    if not values.is_split(options.data.validation):
        return _Parts(train, other("validation"), other("test"), in_time)
    periods = table.periods[train.positions] if in_time else None
    first, second = values.split(len(train.positions), options.data.validation, periods)
    return _Parts(train.take(first), train.take(second)._replace(notes=()), other("test"), in_time)


def _schema(
    request: _Request, offer: _Offer, parts: _Parts
) -> tuple[Schema, TermCoding, tuple[Scope, ...]]:
    coding, options, train = request.coding, request.options.terms, parts.train
    imputes, weights = request.missing == "impute", train.at(train.weights)
    if imputes:  # the factors first, since their missing values may be levels
        factors = filter(request.table.is_factor, offer.expressions)
        coding = coding.imputing(factors, train.origin, weights, train.folds)
    coder = Coder(list(filter(None, parts[:2])), coding, request.intercept, request.options)

    products, aliases, built = _named(request, offer, coder)
    inputs = () if options.expands else coding.positions
    columns, candidates = coder.lay_out(products, inputs)
    built_from = {} if options.hierarchy == "none" else parents(products)
    terms, rules, scopes = assemble(
        candidates, built_from, aliases, built, request.ordered, options
    )
    if not inputs:
        inputs = tuple(term.name for term in terms)
        terms = tuple(term._replace(inputs=(i,)) for i, term in enumerate(terms))
    coding = replace(coding, columns=tuple(columns), crossings=tuple(coder.crossings))
    if imputes:
        read = (e for column in columns if column.marks is None for e in coding.reads(column))
        coding = coding.imputing(read, train.origin, weights, train.folds)

    response = values.response_name(request.vectors.y)
    schema = Schema(
        response=response,
        inputs=inputs,
        columns=tuple(column.name for column in columns),
        terms=terms,
        rules=rules,
        intercept=request.intercept,
        coding=coding,
        notes=(*offer.notes, *_notes(request, offer, train)),
        family=coding.family,
        event=coding.outcomes[1] if coding.outcomes else None,
    )
    if parts.validation and not options.split_factors:
        schema = _without_new_combinations(schema, coding, train)
    return schema, coding, scopes


def _named(
    request: _Request, offer: _Offer, coder: Coder
) -> tuple[list[Product], dict[str, list[int]], dict[str, list[int]]]:
    """The candidates, those that each name stands for, and those that read each column."""
    products, unknown = offer.products, offer.levels
    whole = {key_of(product): name_of(product) for product in products}
    aliases: dict[str, list[int]] = {name: [] for name in offer.names}
    if request.options.terms.split_factors:
        products = []
        for product in offer.products:
            products += coder.split(product)
            check_width(len(products))
        aliases |= {name_of(product): [] for product in products}
        products, unknown = without(products, unknown, ())
    for name in unknown:
        find("exclude", name, [*aliases, *request.table.names])
    read = (sources(v.expression) for product in request.products for v in product)
    built: dict[str, list[int]] = {
        name: [] for name in sorted(set(request.coding.positions).union(*read))
    }
    for i, product in enumerate(products):
        aliases[whole[key_of(tuple(v._replace(level=None) for v in product))]].append(i)
        for name in sorted(set().union(*(sources(v.expression) for v in product))):
            built.setdefault(name, []).append(i)
    return products, aliases, built


def _notes(request: _Request, offer: _Offer, train: Rows) -> list[str]:
    coding, name = request.coding, values.response_name(request.vectors.y)
    notes = [*values.family_notes(name, train.y[train.positions], coding.family)]
    if coding.outcomes:
        template = (
            "The event is {name} = {level!r}: the model gives its probability. For {other!r}, "
            "pass {event=}."
        )
        other, level = coding.outcomes
        notes.append(say(template, name=name, level=level, other=other, event=other))
    if request.missing == "impute":
        absent = request.table.absent(offer.expressions)
        counts = {key: mask[train.positions].sum() for key, mask in absent.items()}
        if imputed := listing(f"{key} ({count:,})" for key, count in counts.items() if count):
            notes.append(f"Missing values were imputed in {imputed}.")
    return notes


def _without_new_combinations(schema: Schema, coding: TermCoding, train: Rows) -> Schema:
    """Rule out, and name, products of factors with a cell that only validation rows have.

    The problem names terms that cannot be fitted alone. These may fail only beside their parents.
    """
    fills = dict(coding.fills)
    new = {
        i
        for i, crossing in enumerate(coding.crossings)
        if len(crossing.factors) > 1
        and len(train.table.cells(crossing.factors, train.positions, fills)[1])
        < len(crossing.cells)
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
    rules = (*schema.rules, *(Rule((i,), ()) for i in terms))
    return replace(schema, rules=rules, notes=(*schema.notes, note))


def _coded(coding: TermCoding, schema: Schema, parts: _Parts) -> Design:
    train, validation, test, _ = parts
    given = [part for part in (train, validation, test) if part]
    n, columns = sum(len(part.positions) for part in given), range(len(coding.columns))
    if n * len(columns) > MAX_CELLS:
        raise InputError(
            f"{n:,} rows of {len(columns):,} columns pass the limit of {MAX_CELLS:,} cells. Use "
            "fewer terms or rows, or pass an array of floats, which is not copied."
        )

    def sample(rows: Rows) -> Sample:
        return rows.sample(coding.strictly(rows.table, rows.positions, columns), bool(coding.fills))

    notes, tested, new, untestable = [note for part in given for note in part.notes], None, None, []
    if test:
        X, unseen = coding.compute(test.table, test.positions, columns)
        tested, new = test.sample(X, bool(coding.fills)), coding.unknown(test.table, test.positions)
        for i, term in enumerate(schema.terms):
            crossings = [coding.columns[j].crossing for j in term.columns]
            if reason := next((unseen[c] for c in crossings if c in unseen), None):
                template = "{reason} A model with {name!r} has no test error."
                untestable.append((i, say(template, reason=reason, name=term.name)))
    if untestable:
        names = listing((schema.terms[i].name for i, _ in untestable), 30)
        notes.append(
            f"Test rows have new levels, so a model has no valid test error with: {names}."
        )
    schema = replace(schema, notes=(*notes, *schema.notes), untestable=tuple(untestable))
    trained, validated = sample(train), sample(validation) if validation else None
    return Design(
        schema, trained, train.positions, train.table.n, validated, tested, new_in_test=new
    )
