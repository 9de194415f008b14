"""Further candidates, built from the given variables."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from miqp_select.errors import InputError, Option, say
from miqp_select.options import TermOptions, check_choice, check_number
from miqp_select.terms.expressions import (
    MAX_POWER,
    SEASONS,
    Call,
    Expression,
    Product,
    Variable,
    check_terms,
)
from miqp_select.terms.names import as_items, as_list, as_names, as_pairs, find
from miqp_select.terms.source import Table


def expand(
    table: Table, mains: Sequence[Variable], ordered: Sequence[str], options: TermOptions
) -> list[Product]:
    """Where an option names no variables, it applies to those of the `mains` that it suits."""
    expander = _Expander(table, mains, ordered)
    built = itertools.chain(
        expander.powers(options.powers),
        expander.logs(options.logs),
        expander.ratios(options.ratios),
        expander.seasons(options.seasons),
        expander.lags(options.lags),
    )
    products: list[Product] = []
    for variable in built:
        products.append((variable,))
        check_terms(len(products), "The expansion")
    expander.known |= {variable.name: variable for (variable,) in products}
    return products + expander.interactions(options.interactions)


class _Expander:
    def __init__(self, table: Table, mains: Sequence[Variable], ordered: Sequence[str]) -> None:
        self.table, self.mains, self.ordered = table, mains, ordered
        self.known = {name: Variable(name, name) for name in table.names}
        self.known |= {variable.name: variable for variable in mains}

    def interactions(self, option: Any) -> list[Product]:
        chosen = self.mains if option is True else self._named("interactions", option)
        check_terms(math.comb(len(chosen), 2), say("{interactions=}"))
        return list(itertools.combinations(dict.fromkeys(chosen), 2))

    def powers(self, option: Any) -> Iterator[Variable]:
        for variable, degree in self._settings("powers", option):
            check_number("powers", degree, whole=True, least=1, most=MAX_POWER, optional=False)
            if not isinstance(option, Mapping):
                # Higher powers than this add nothing: a dummy is its own square.
                degree = min(degree, len(np.unique(self._present(variable))) - 1)
            for power in range(2, degree + 1):
                yield _call(f"{variable.name}**{power}", "power", variable.expression, float(power))

    def logs(self, option: Any) -> Iterator[Variable]:
        if option is True:
            chosen = [v for v in self._numeric() if (self._present(v) > 0).all()]
        else:
            chosen = self._named("logs", option)
        return (_call(f"log({v.name})", "log", v.expression) for v in chosen)

    def ratios(self, option: Any) -> Iterator[Variable]:
        for pair in as_pairs("ratios", option, self.ordered):
            top, bottom = self._named("ratios", pair)
            yield _call(f"{top.name}/{bottom.name}", "divide", top.expression, bottom.expression)

    def seasons(self, option: Any) -> Iterator[Variable]:
        for name, seasons in as_items("seasons", option, self.ordered):
            [(name, expression, _)] = self._named("seasons", name)
            for season in as_list(seasons):
                if isinstance(season, str):
                    check_choice("seasons", season, SEASONS)
                    yield _call(f"{season}({name})", season, expression)
                else:
                    check_number("seasons", season, whole=True, least=2, optional=False)
                    phase = Call("mod", (expression, float(season)))
                    yield _call(f"C({name} % {season})", "C", phase)

    def lags(self, option: Any) -> Iterator[Variable]:
        for variable, setting in self._settings("lags", option):
            for lag in as_list(setting):
                check_number("lags", lag, whole=True, least=1, optional=False)
            for lag in setting if np.iterable(setting) else range(1, (setting or 0) + 1):
                yield _call(f"lag({variable.name}, {lag})", "lag", variable.expression, float(lag))

    def _named(self, argument: str, option: Any) -> list[Variable]:
        names = as_names(argument, None if option is False else option, self.ordered)
        return [self.known[find(argument, name, self.known, "variable")] for name in names]

    def _settings(self, argument: str, option: Any) -> list[tuple[Variable, Any]]:
        """From a setting for each of some variables, or one for all the numeric ones."""
        if option is None:
            return []
        if isinstance(option, Mapping):
            return list(zip(self._named(argument, option), option.values(), strict=True))
        if not (variables := self._numeric()):
            raise InputError(
                say(
                    "{given} applies to the numeric candidates, and there are none. Name the "
                    "columns, as in {named}.",
                    given=Option(argument, option),
                    named=Option(argument, {"x": option}),
                )
            )
        return [(variable, option) for variable in variables]

    def _numeric(self) -> list[Variable]:
        single = (v for v in self.mains if getattr(v.expression, "function", "") != "poly")
        return [v for v in single if not self.table.is_factor(v.expression)]

    def _present(self, variable: Variable) -> np.ndarray:
        numbers = self.table.numbers(variable.expression)
        return numbers[~np.isnan(numbers)]


def _call(name: str, function: str, *arguments: Expression) -> Variable:
    return Variable(name, Call(function, arguments))
