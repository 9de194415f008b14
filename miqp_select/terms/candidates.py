"""From products of variables to candidates: exclusions, dummies and hierarchy."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from miqp_select.design import MAX_COLUMNS
from miqp_select.errors import InputError
from miqp_select.options import Options
from miqp_select.terms.coding import Column, Crossing
from miqp_select.terms.expressions import (
    Expression,
    Product,
    Variable,
    exponents,
    key_of,
    name_of,
    sources,
)
from miqp_select.terms.limits import MAX_LEVELS, check_terms
from miqp_select.terms.names import match
from miqp_select.terms.samples import Rows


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

    def __init__(self, parts: Sequence[Rows], intercept: bool, options: Options) -> None:
        self.parts, self.intercept, self.options = parts, intercept, options
        self.is_factor = parts[0].table.is_factor
        self.crossings: list[Crossing] = []
        self._places: dict[tuple[Expression, ...], int] = {}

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

    def columns(self, product: Product, present: Collection[frozenset[Any]]) -> list[Column]:
        """`present` has the keys of all the candidates."""
        factors = self._factors(product)
        numbers = tuple(v.expression for v in product if v not in factors)
        if not factors:
            return [Column(name_of(product), numbers)]
        crossing, cells = self._crossing(factors), self._cells(product)
        # A ridge would shrink towards whichever level was left out.
        if not self.options.settings.objective.ridge:
            cells = self._beyond_baseline(product, cells, present) or cells[:1]
        return [
            Column(
                name_of(tuple(v._replace(level=cell.get(v)) for v in product)), numbers, crossing, i
            )
            for i, cell in cells
        ]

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
            factor: self._levels(factor)[0]
            for factor in whole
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
            seen = (part.table.cells(key, part.positions)[1] for part in self.parts)
            cells = tuple(dict.fromkeys(itertools.chain(*seen)))
            if len(cells) > (limit := MAX_LEVELS if len(key) == 1 else MAX_COLUMNS):
                raise InputError(
                    f"{name!r} has {len(cells):,} levels, and the limit is {limit:,}. Merge rare "
                    "levels, or exclude it."
                )
            self._places[key] = len(self.crossings)
            self.crossings.append(Crossing(name, key, cells))
        return self._places[key]
