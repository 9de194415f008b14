"""Which columns take the sign that a variable was given, and how each column moves with it."""

from collections.abc import Sequence

import numpy as np

from miqp_select.arrays import Floats
from miqp_select.design import Effect
from miqp_select.terms.coding import Origin, TermCoding
from miqp_select.terms.expressions import degree, sources


def effect_of(variable: str, coding: TermCoding, origin: Origin) -> Effect | None:
    """None if nothing is built from it.

    A column takes the sign if, on every training row, it moves one way as the variable steps
    through its values. So the signs of a ratio's other part count. Products and squares never do.
    """
    table, own = origin.table, coding.columns
    reads = (set().union(*map(sources, coding.reads(column))) for column in own)
    columns = [j for j, read in enumerate(reads) if variable in read]
    columns = [j for j in columns if not coding.is_indicator(own[j])]
    if all(own[j].name == variable for j in columns):
        return None
    if not table.holds_numbers(variable):  # each level's effect, here or at a lag, has the sign
        alone = [len(coding.reads(own[j])) == 1 and not own[j].numbers for j in columns]
        return Effect(
            variable, tuple(columns), tuple(map(int, alone)), np.zeros((len(origin.rows), 0))
        )

    def changes(lower: Floats, upper: Floats, which: Sequence[int]) -> Floats:
        low, high = (
            coding.compute(table.with_column(variable, x), origin.rows, which, check=False)[0]
            for x in (lower, upper)
        )
        with np.errstate(invalid="ignore"):
            change = high - low
            return np.where(np.abs(change) > 1e-13 * np.abs(high), change, 0.0)

    x = table.numbers(variable)
    steps = np.unique(x[np.isfinite(x)])
    if not len(steps):
        return None
    place = np.searchsorted(steps, x)
    below, above = (
        np.where(np.isnan(x), np.nan, steps[np.clip(place + move, 0, len(steps) - 1)])
        for move in (-1, 1)
    )
    simple = [
        j for j in columns if own[j].crossing is None and sum(map(degree, own[j].numbers)) == 1
    ]
    moved = changes(below, above, simple)
    directions = {
        j: int(m.max() > 0) - int(m.min() < 0) for j, m in zip(simple, moved.T, strict=True)
    }
    step = 1e-4 * (above - below)
    slopes = changes(np.maximum(x - step, steps[0]), np.minimum(x + step, steps[-1]), columns)
    return Effect(variable, tuple(columns), tuple(directions.get(j, 0) for j in columns), slopes)
