"""From products of variables to candidates: exclusions, proxies, dummies and hierarchy."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from miqp_select.basis.association import associations
from miqp_select.design import MAX_COLUMNS, Design, Term
from miqp_select.errors import InputError, say
from miqp_select.options import Options, check_number
from miqp_select.terms.coding import Column, Crossing, TermCoding
from miqp_select.terms.expressions import (
    Call,
    Expression,
    Product,
    Variable,
    call,
    check_terms,
    exponents,
    key_of,
    name_of,
    product_of,
    sources,
)
from miqp_select.terms.names import match
from miqp_select.terms.samples import Rows
from miqp_select.terms.source import Table, can_be_fitted

MAX_LEVELS = 1_000  # of one factor


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The terms make at least {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Exclude some variables, or ask for fewer interactions."
        )


def without(
    products: Sequence[Product], names: Collection[str], columns: Collection[str]
) -> tuple[list[Product], list[str]]:
    """The products that are built from none of the named things, and the names not recognised."""
    if not names:
        return list(products), []
    known: dict[str, Product] = {name_of((v,)): (v,) for product in products for v in product}
    known |= {name_of(product): product for product in products}
    known |= {column: (Variable(column, column),) for column in columns}
    found = {name: match(name, known) for name in names}
    banned_columns = {name for name in found.values() if name in columns}
    banned = [exponents(known[name]) for name in found.values() if name and name not in columns]

    def allowed(product: Product) -> bool:
        if any(sources(variable.expression) & banned_columns for variable in product):
            return False
        own = exponents(product)
        return not any(monomial <= own for monomial in banned)

    return list(filter(allowed, products)), [name for name in names if found[name] is None]


def find_proxies(design: Design, table: Table, name: str, threshold: float) -> dict[str, float]:
    """The terms whose association with that column passes the threshold, on the training rows."""
    check_number("exclude_proxies", threshold, most=1, optional=False, key=name)
    known = np.flatnonzero(~table.column(name).isna().to_numpy()[design.rows])
    if not len(known):
        template = "{--exclude_proxies}: {name!r} has no values in the training rows."
        raise InputError(say(template, name=name))
    sample, rows = design.train.take(known), design.rows[known]
    if table.is_factor(name):
        codes, cells = table.cells([name], rows, {})
        forbidden = np.equal.outer(codes, np.arange(len(cells))).astype(float)
    else:
        forbidden = table.numbers(name)[rows, None]
        table.check_finite(name, forbidden[:, 0], rows, ())
    terms, X = design.schema.terms, np.hstack([sample.X, forbidden])
    last = Term(name, tuple(range(sample.X.shape[1], X.shape[1])), ())
    schema = replace(design.schema, terms=(*terms, last))
    found = associations(replace(design, schema=schema, train=sample._replace(X=X)))[-1, :-1]
    pairs = zip(terms, np.minimum(found, 1.0).tolist(), strict=True)
    return {term.name: value for term, value in pairs if value > threshold}


def parents(products: Sequence[Product]) -> dict[int, list[int]]:
    """For each product that has any, the largest other products that divide it."""
    monomials = [exponents(product) for product in products]
    degrees = [monomial.total() for monomial in monomials]
    by_one_base = defaultdict(list)
    for i, monomial in enumerate(monomials):
        by_one_base[next(iter(monomial))].append(i)
    found: dict[int, list[int]] = defaultdict(list)
    for i, monomial in enumerate(monomials):
        lower = [j for base in monomial for j in by_one_base[base] if degrees[j] < degrees[i]]
        for j in sorted(lower, key=lambda j: -degrees[j]):
            part = monomials[j]
            if part <= monomial and not any(part < monomials[k] for k in found[i]):
                found[i].append(j)
    return {i: sorted(parts) for i, parts in found.items() if parts}


class Coder:
    """Chooses the columns of products, from the levels in the training and validation rows.

    A level that only validation rows have gets a column that training cannot determine, which is
    how the search knows that the term is not eligible.
    """

    def __init__(
        self, parts: Sequence[Rows], coding: TermCoding, intercept: bool, options: Options
    ) -> None:
        self.parts, self.intercept, self.options = parts, intercept, options
        self.table, self.fills = parts[0].table, dict(coding.fills)
        self.is_factor = self.table.is_factor
        self.crossings: list[Crossing] = []
        self._places: dict[tuple[Expression, ...], int] = {}

    def lay_out(
        self, products: Sequence[Product], inputs: Sequence[str]
    ) -> tuple[list[Column], list[Term]]:
        """If there are `inputs`, each product is one of them, and the columns follow their order.

        Indicators of missing values come last, so that `coef` still lines up with a numeric X.
        """
        present = {key_of(product) for product in products}
        place = {name: i for i, name in enumerate(inputs)}
        columns: list[Column] = []
        terms, width, done = [], 0, 0
        for product in products:
            own, position = self._columns(product, present), place.get(product[0].name, -1)
            check_width(width := width + len(own))
            # An input that is no candidate still has a column.
            columns += [Column(name, ()) for name in inputs[done:position]]
            done = position + 1
            span = tuple(range(len(columns), len(columns) + len(own)))
            terms.append(Term(name_of(product), span, (position,)))
            columns += own
        columns += [Column(name, ()) for name in inputs[done:]]
        for i, indicator in self._indicators(products):
            terms[i] = terms[i]._replace(columns=(*terms[i].columns, len(columns)))
            columns.append(indicator)
        coded = [columns[j].name for term in terms for j in term.columns]
        for names in ([term.name for term in terms], coded):
            for name, count in Counter(names).items():
                if count > 1:
                    raise InputError(f"Two terms are both called {name!r}. Rename that column.")
        return columns, terms

    def split(self, product: Product) -> list[Product]:
        """One product for each dummy."""
        # The intercept stands for the first level, as in R, unless the user wants every level.
        first = int(self.intercept and self.options.terms.split_factors != "all")
        choices = []
        for variable in product:
            levels = self._levels(variable) if self.is_factor(variable.expression) else []
            whole = len(levels) <= 1 + self.intercept  # one dummy says it all
            dummies = [variable._replace(level=level) for level in levels[first:]]
            choices.append([variable] if whole else dummies)
        check_terms(math.prod(map(len, choices)), f"Splitting {name_of(product)}")
        pieces = itertools.product(*choices)
        return [piece for piece in pieces if not self._factors(piece) or self._cells(piece)]

    def _columns(self, product: Product, present: Collection[frozenset[Any]]) -> list[Column]:
        """`present` has the keys of all the candidates."""
        factors = self._factors(product)
        crossing = self._crossing(factors) if factors else None
        cells = self._cells(product) if factors else [(0, {})]
        # A ridge would shrink towards whichever level was left out.
        if factors and not self.options.settings.objective.ridge:
            cells = self._beyond_baseline(product, cells, present) or cells[:1]
        numeric = [variable for variable in product if variable not in factors]
        choices = [self._numbers(variable) for variable in numeric]
        check_width(len(cells) * math.prod(map(len, choices)))
        columns = []
        for (i, cell), *chosen in itertools.product(cells, *choices):
            labels = cell | {v: label for v, (label, _) in zip(numeric, chosen, strict=True)}
            name = name_of(tuple(v._replace(level=labels.get(v)) for v in product))
            columns.append(Column(name, tuple(number for _, number in chosen), crossing, i))
        return columns

    def _numbers(self, variable: Variable) -> list[tuple[Any, Any]]:
        """Each of its columns, with a label if it is a polynomial."""
        if isinstance(poly := variable.expression, Call) and poly.function == "poly":
            found = self.table.polynomials(variable.name, poly)
            return [(str(order), number) for order, number in enumerate(found, 1)]
        return [(None, variable.expression)]

    def _indicators(self, products: Sequence[Product]) -> Iterator[tuple[int, Column]]:
        """One for each product with imputed numbers, unless it always comes with another's."""
        if self.options.data.missing != "impute":
            return
        strong = parents(products) if self.options.terms.hierarchy == "strong" else {}
        numbers = [[v.expression for v in p if not self.is_factor(v.expression)] for p in products]
        for i, product in enumerate(products):
            marked = (number for j in strong.get(i, ()) for number in numbers[j])
            unmarked = self.table.is_missing(*numbers[i]) & ~self.table.is_missing(*marked)
            if can_be_fitted(unmarked[self.parts[0].positions], self.parts[0].folds):
                indicator = call("missing", product_of(numbers[i]))
                yield i, Column(f"missing({name_of(product)})", (indicator,))

    def _beyond_baseline(
        self,
        product: Product,
        cells: list[tuple[int, dict[Variable, str]]],
        present: Collection[frozenset[Any]],
    ) -> list[tuple[int, dict[Variable, str]]]:
        """Leave a factor's first level out only where the rest of any model makes up for it.

        Otherwise, what the term can fit would depend on which level that is.
        """
        whole = [factor for factor in self._factors(product) if factor.level is None]
        baselines = {
            factor: first
            for factor in whole
            for first in self._levels(factor)[:1]
            if self.options.terms.hierarchy == "strong"
            and key_of(product) - {factor.key} in present
        }
        if not baselines and len(whole) == len(product) and self.intercept:
            return cells[1:]
        return [(i, cell) for i, cell in cells if not baselines.items() & cell.items()]

    def _factors(self, product: Product) -> Product:
        return tuple(variable for variable in product if self.is_factor(variable.expression))

    def _cells(self, product: Product) -> list[tuple[int, dict[Variable, str]]]:
        """The cells in which the product is not zero: their places, and each factor's level."""
        factors = self._factors(product)
        return [
            (i, dict(zip(factors, cell, strict=True)))
            for i, cell in enumerate(self.crossings[self._crossing(factors)].cells)
            if all(f.level in (None, level) for f, level in zip(factors, cell, strict=True))
        ]

    def _levels(self, factor: Variable) -> list[str]:
        return [level for (level,) in self.crossings[self._crossing((factor,))].cells]

    def _crossing(self, factors: Product) -> int:
        key = tuple(factor.expression for factor in factors)
        if key not in self._places:
            name = ":".join(factor.name for factor in factors)
            seen = (part.table.cells(key, part.positions, self.fills)[1] for part in self.parts)
            cells = tuple(dict.fromkeys(itertools.chain(*seen)))
            if len(cells) > (limit := MAX_LEVELS if len(key) == 1 else MAX_COLUMNS):
                raise InputError(
                    f"{name!r} has {len(cells):,} levels, and the limit is {limit:,}. Merge rare "
                    "levels, or exclude it."
                )
            self._places[key] = len(self.crossings)
            self.crossings.append(Crossing(name, key, cells))
        return self._places[key]
