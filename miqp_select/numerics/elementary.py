"""Exponentials and logarithms of vectors, to within a few units in the last place."""

import math
from typing import Any

from miqp_select.numerics.compiling import small
from miqp_select.numerics.simd import as_exponent, greater, lesser, spread, where_positive

# Arguments are held within this, so that squares of the results are still ordinary floats.
MOST_EXPONENT = 300.0
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a biased whole number in the lowest bits
_LOG_2 = 0.6931471803691238, 1.9082149292705877e-10  # in two parts; the first is short
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(2, 14))
_LOG_SERIES = tuple(2 / power for power in range(3, 27, 2))


@small
def polynomial(c: Any, x: Any) -> Any:
    """With twelve coefficients, in parts that the processor can work on side by side."""
    square = x * x
    fourth = square * square
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * square
    return low + (middle + high * fourth) * fourth


@small
def exponentials(x: Any) -> tuple[Any, Any]:
    """exp(x) and exp(x) - 1."""
    x = greater(lesser(x, spread(MOST_EXPONENT)), -MOST_EXPONENT)
    biased = x * (1 / math.log(2)) + _ROUNDER
    whole, power = biased - _ROUNDER, as_exponent(biased)
    rest = (x - whole * _LOG_2[0]) - whole * _LOG_2[1]
    rise = power * (rest + rest * rest * polynomial(_EXP_SERIES, rest))
    return power + rise, (power - 1.0) + rise


@small
def log_one_plus(x: Any) -> Any:
    """For x from 0 to 1, by the series of 2 artanh, about 1 or about 2."""
    high = x - 0.4142
    s = where_positive(high, x - 1.0, x) / (x + where_positive(high, 3.0, 2.0))
    square = greater(s * s, 1e-30)  # its powers must not become subnormal, which is slow
    return where_positive(high, math.log(2), 0.0) + s * (
        2.0 + square * polynomial(_LOG_SERIES, square)
    )
