"""The training rows, and each row's deviance as a function of its linear predictor.

With r = y - mean and h the variance, that function has slope -2r and curvature 2h. A *parabola*
about a centre c is deviance(c) - 2rd + Wd² in d = predictor - c, and a sum of them is a weighted
least-squares problem. Newton's method takes W = h. A bound takes the greatest W that keeps the
parabola below the deviance on an interval: since log h is concave, the ends decide that.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit, logsumexp, xlogy

from miqp_select.arrays import Floats
from miqp_select.basis import Basis
from miqp_select.design import Sample
from miqp_select.families import row_deviances
from miqp_select.losses.glm.triangle import ROOT, STRIDE, TARGET
from miqp_select.numerics import simd
from miqp_select.numerics.compiling import kernel, small
from miqp_select.numerics.elementary import exponentials, log_one_plus
from miqp_select.numerics.simd import LANES, greater, lesser, load, root, spread, store, total
from miqp_select.numerics.simd import where_positive as where

# Rows of Rows.given. The anchor is log y for a count, and minus the entropy for a share.
Y, WEIGHT, OFFSET, ANCHOR, START = range(5)
# Further rows of the lines that triangle.py reads: the linear predictor, and a change to it.
LINEAR, CHANGE, LINES = range(TARGET + 1, TARGET + 4)
LOW, HIGH, CENTRE = range(3)  # rows of a node's intervals

FAR = 1e4  # a row whose interval is longer is left out of the bound, as its deviance is >= 0
NEAR = 0.01  # no end is taken to be nearer to the centre, where W would lose its digits
_MOST_MISFIT = 12.0  # how far a centre may be on the flat side of y, before r/W loses its digits


class Rows(NamedTuple):
    """Rows run along the second axis. After the user's come zeros, then any ridge's rows, each of
    which adds the square of its linear predictor to the loss."""

    data: Floats  # by column as in Space.data, but column 0 is the intercept
    given: Floats
    end: int  # of the user's rows, with those zeros
    length: int  # of them all
    binomial: bool
    flattest: float  # the least h of a Newton step, which keeps it from chasing rounding errors
    floor: float  # a lower loss is rounding noise
    separated: float  # a lower loss shows that the infimum is 0
    stretch: float  # of the columns' weighted sums of squares, from those of Space.data


class Scaling(NamedTuple):
    """Column j stands as (x - shift[j]) * factor[j], and the weights as weights / unit."""

    shift: Floats
    factor: Floats
    level: float  # a constant that was added to the offset
    unit: float


def scaled_rows(sample: Sample, basis: Basis, family: str) -> tuple[Rows, Scaling]:
    """The coefficients come out in the units of least squares, as bounds on them are."""
    reduction, y, weights, n = basis.reduction, sample.y, sample.row_weights, len(sample.y)
    binomial, columns = family == "binomial", reduction.columns
    offset = np.zeros(n) if sample.offset is None else sample.offset
    level, shift = 0.0, np.zeros(len(columns))
    if reduction.intercept:
        level = _null_intercept(y, weights, offset, binomial)
        # About its median, a rare level's column is exactly 0 once its rows are left out.
        some = np.sort(sample.X[:: n // 200 + 1][:, columns], axis=0)
        shift = some[len(some) // 2]
    factor = reduction.scale[0] / reduction.scale[1:] * ~basis.dependencies.constant[1:]
    null = float(weights @ row_deviances(family, y, np.minimum(offset + level, 50 + np.log1p(y))))
    unit, count = max(null, 1e-3 * reduction.weight), -(-n // STRIDE) * STRIDE
    ridge = basis.penalty.T * (reduction.scale[0] / np.sqrt(unit))
    length = count + -(-ridge.shape[1] // LANES) * LANES
    data, given = simd.zeros(len(columns) + 1, length), simd.zeros(START + 1, length)
    data[0, :n], data[:, count : count + ridge.shape[1]] = reduction.intercept, ridge
    for top in range(0, n, 2048):
        block = sample.X[top : top + 2048][:, columns]
        data[1:, top : top + len(block)] = ((block - shift) * factor).T
    if binomial:
        trials = np.where((y > 0) & (y < 1), weights, 1.0)
        anchor, start = xlogy(y, y) + xlogy(1 - y, 1 - y), logit((trials * y + 0.5) / (trials + 1))
    else:
        anchor, start = np.log(np.where(y > 0, y, 1.0)), np.log(y + _small_count(y))
    for line, values in enumerate((y, weights / unit, offset + level, anchor, start)):
        given[line, :n] = values
    typical = 1.0 if binomial else float(weights @ y) / reduction.weight or 1.0
    floor = (1e-13 * min(typical, 1.0) + 1e-24 * typical) * reduction.weight / unit
    # A yes or a no on the wrong side of one half has a deviance above 1.
    plain = binomial and not anchor.any() and length == count
    separated = max(floor, float(weights.min()) / unit * plain)
    stretch = float(reduction.scale[0] ** 2 / unit)
    rows = Rows(data, given, count, length, binomial, 1e-18 * typical, floor, separated, stretch)
    return rows, Scaling(shift, factor, level, unit)


def _small_count(y: Floats) -> float:
    return 0.5 * min(float(y.mean()), 1.0) or 1e-3


def _null_intercept(y: Floats, weights: Floats, offset: Floats, binomial: bool) -> float:
    """Roughly: it is only where fits start from."""
    if binomial:
        share = np.clip(np.average(y, weights=weights), 1e-12, 1 - 1e-12)
        return float(logit(share) - np.average(offset, weights=weights))
    return float(np.log(weights @ y or 1e-12 * weights.sum()) - logsumexp(offset, b=weights))


@small
def softplus(x: Any) -> Any:
    """log(1 + exp(x))."""
    return greater(x, 0.0) + log_one_plus(exponentials(lesser(x, 0.0 - x))[0])


@small
def at_predictor(rows: Rows, i: int, linear: Any) -> tuple[Any, Any, Any]:
    """The deviance, r and h of the rows from i on, each free of cancellation as it nears 0."""
    y, anchor = load(rows.given, (Y, i)), load(rows.given, (ANCHOR, i))
    if rows.binomial:
        odds = exponentials(lesser(linear, 0.0 - linear))[0]  # of the less likely outcome
        likely = 1.0 / (1.0 + odds)
        share = where(linear, 1.0 - y, y)  # of that outcome
        loss = share * greater(linear, 0.0 - linear) + log_one_plus(odds) + anchor
        excess = share - odds * likely
        return 2.0 * loss, where(linear, 0.0 - excess, excess), odds * likely * likely
    ratio, rise = exponentials(linear - anchor)
    loss = where(y, y * (rise - (linear - anchor)), ratio)
    return 2.0 * loss, 0.0 - where(y, y * rise, ratio), where(y, y * ratio, ratio)


@kernel
def expand(rows: Rows, lines: Floats, size: float) -> float:
    """The loss at LINEAR + size * CHANGE. ROOT and TARGET become the least-squares problem of a
    Newton step from there."""
    loss = spread(0.0)
    for top in range(0, rows.end, 1024):
        part = spread(0.0)
        for i in range(top, min(top + 1024, rows.end), LANES):
            linear = load(lines, (LINEAR, i)) + size * load(lines, (CHANGE, i))
            deviance, residual, curve = at_predictor(rows, i, linear)
            # A row that is far out is free to move far, or an outlier would hold the rest back.
            flattest = rows.flattest / (1.0 + 1e-4 * linear * linear)
            curve = greater(curve, 1e-8 * greater(residual, 0.0 - residual) + flattest + 1e-200)
            weight = load(rows.given, (WEIGHT, i))
            part += weight * deviance
            store(lines, (ROOT, i), root(weight * curve))
            store(lines, (TARGET, i), residual / curve)
        loss += part
    for i in range(rows.end, rows.length, LANES):
        linear = load(lines, (LINEAR, i)) + size * load(lines, (CHANGE, i))
        loss += linear * linear
        store(lines, (ROOT, i), spread(1.0))
        store(lines, (TARGET, i), 0.0 - linear)
    return total(loss)


@kernel
def set_parabolas(
    rows: Rows, lines: Floats, intervals: Floats, below: bool
) -> tuple[float, float, float]:
    """Put in ROOT and TARGET the parabolas about the centres: those `below` the deviance on the
    intervals, or else Newton's. Returns the constant that goes with the squares, less its rounding
    errors; a number above every W; and the share of rows left out."""
    given, constant, size = rows.given, spread(0.0), spread(0.0)
    steepest, left_out = spread(0.0), spread(0.0)
    for i in range(0, rows.end, LANES):
        low, high = load(intervals, (LOW, i)), load(intervals, (HIGH, i))
        y, centre = load(given, (Y, i)), lesser(greater(load(intervals, (CENTRE, i)), low), high)
        start, room = load(given, (START, i)), 1.0 - y if rows.binomial else spread(0.0)
        centre = greater(centre, start - where(y, _MOST_MISFIT, 60.0))
        centre = lesser(centre, start + where(room, _MOST_MISFIT, 60.0))
        store(intervals, (CENTRE, i), centre)
        deviance, residual, curve = at_predictor(rows, i, centre)
        if below:
            down, up = greater(centre - low, NEAR), greater(high - centre, NEAR)
            if rows.binomial:
                curve = least_logistic_curve(centre, down, up)
            else:
                curve = 2.0 * curve * (exponentials(0.0 - down)[1] + down) / (down * down)
            curve *= 1 - 1e-8
        kept = where(FAR - (high - low), curve, 0.0)
        weight = where(kept, load(given, (WEIGHT, i)), 0.0)
        move = where(kept, residual / curve, 0.0)
        target = centre - load(given, (OFFSET, i)) + move
        store(lines, (ROOT, i), where(kept, root(weight * curve), 0.0))
        store(lines, (TARGET, i), target)
        constant += weight * (deviance - residual * move)
        reach = greater(target, 0.0 - target) + greater(centre, 0.0 - centre) + 1.0
        size += weight * (deviance + greater(residual, 0.0 - residual) * reach)
        steepest, left_out = greater(kept, steepest), left_out + where(kept, 0.0, 1.0)
    for i in range(rows.end, rows.length, LANES):
        store(lines, (ROOT, i), spread(1.0))
        store(lines, (TARGET, i), spread(0.0))
    return total(constant) - 1e-13 * total(size), total(steepest), total(left_out) / rows.end


@small
def least_logistic_curve(centre: Any, down: Any, up: Any) -> Any:
    """W is the same if all is mirrored, so take the side where softplus is small and precise."""
    outwards, inwards = where(centre, up, down), where(centre, down, up)
    centre = lesser(centre, 0.0 - centre)
    odds = exponentials(centre)[0]
    here, slope = log_one_plus(odds), odds / (1.0 + odds)
    outer = (softplus(centre - outwards) - here + slope * outwards) / (outwards * outwards)
    inner = (softplus(centre + inwards) - here - slope * inwards) / (inwards * inwards)
    return 2.0 * lesser(outer, inner)
