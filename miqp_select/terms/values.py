"""Reading arrays, vectors and held-out rows, with NumPy alone."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.errors import InputError, Option, say

MAX_CELLS = 500_000_000  # rows times columns that are made from a frame or a sparse matrix: 4 GB


class Vectors(NamedTuple):
    """What goes with each row of X, as the user gave it: values, a column's name, or None."""

    y: Any
    weights: Any = None
    offset: Any = None


def is_frame(data: Any) -> bool:
    """Whether its columns have names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, dict) or hasattr(data, "iloc") or hasattr(data, "to_pandas")


def array_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


def as_array(argument: str, data: Any) -> np.ndarray:
    if hasattr(data, "toarray"):
        if math.prod(data.shape) > MAX_CELLS:
            raise InputError(
                f"{argument} is sparse, with shape {data.shape}. The search needs dense columns, "
                f"and the limit is {MAX_CELLS:,} cells. Use fewer, as by merging rare levels."
            )
        return np.asarray(data.toarray())
    if isinstance(data, np.ma.MaskedArray):
        return np.where(data.mask, np.nan, np.asarray(data))
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"The rows of {argument} differ in length. Make them equal.") from None
    # NumPy would turn the numbers in a mixed list into text.
    return np.asarray(data, object) if array.dtype.kind in "US" else array


def as_matrix(argument: str, data: Any) -> np.ndarray:
    array = as_array(argument, data)
    if array.ndim not in (1, 2):
        raise InputError(
            f"{argument} is a {type(data).__name__} of shape {array.shape}. Give a data frame, or "
            "an array with a row for each observation."
        )
    return array if array.ndim == 2 else array[:, None]


def as_column(argument: str, data: Any, n: int) -> np.ndarray:
    array = as_array(argument, data)
    if array.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{argument} has shape {array.shape}, but there are {n:,} rows. Give one number for "
            "each row."
        )
    return array.reshape(n)


def as_vector(argument: str, data: Any, n: int) -> Floats:
    """One number for each of n rows. Missing values become NaN."""
    array = as_column(argument, data, n)
    if array.dtype.kind in "biuf":
        return array.astype(float, copy=False)

    from miqp_select.terms.kinds import as_numbers

    return as_numbers(argument, array)


def response_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def check_aligned(**given: Any) -> None:
    """Rows pair up by position, so pandas objects must agree that this is right."""
    indexed = [(name, value.index) for name, value in given.items() if hasattr(value, "iloc")]
    for name, index in indexed[1:]:
        first, wanted = indexed[0]
        if len(index) == len(wanted) and not index.equals(wanted):
            raise InputError(
                f"{first} and {name} have different indexes, so their rows may not pair up. Pass "
                f"{name}.loc[{first}.index] to pair by label, or {name}.to_numpy() by position."
            )


def is_split(validation: Any) -> bool:
    """Whether the validation rows are to be taken from the training data."""
    return isinstance(validation, Real) and not isinstance(validation, bool)


def split(n: int, validation: Any, periods: Ints | None = None) -> tuple[Ints, Ints]:
    """Training and validation positions: the last so many rows, or a share drawn at random.

    Rows in time have their `periods`, in order. Then the last periods are held out, whole.
    """
    if isinstance(validation, Integral):
        count, order = int(validation), np.arange(n)
    else:
        count = round(validation * n) if 0 < validation < 1 else 0
        order = np.random.default_rng(0).permutation(n)
    if not 0 < count < n:
        template = (
            "{validation=} must leave some of the {n:,} usable rows on each side. Give a share "
            "between 0 and 1, or a whole number of last rows."
        )
        raise InputError(say(template, validation=validation, n=n))
    if periods is None:
        return np.sort(order[:-count]), np.sort(order[-count:])
    starts = np.flatnonzero(np.diff(periods)) + 1
    if not len(starts):
        template = "{validation=} holds out the last periods, but all the usable rows are in one."
        raise InputError(say(template + " Leave {--time} out.", validation=validation))
    cut = starts[np.abs(starts - (n - count)).argmin()]
    return np.arange(cut), np.arange(cut, n)


def held_out(argument: str, value: Any) -> tuple[Any, Vectors]:
    if is_frame(value):
        return value, Vectors(None)
    if not isinstance(value, tuple | list) or len(value) not in (2, 3, 4):
        template = (
            "{option} is a {kind}. Give (X, y), (X, y, weights), (X, y, weights, offset), or a "
            "frame that has the response."
        )
        raise InputError(say(template, option=Option(argument), kind=type(value).__name__))
    return value[0], Vectors(*value[1:])


def out_of_range(y: Floats, family: str, has_weights: bool) -> Mask:
    """The values that a response of that family cannot have."""
    if family == "binomial":
        return (y < 0) | (y > 1) if has_weights else (y != 0) & (y != 1)
    return y < (-np.inf if family == "gaussian" else 0)


def family_notes(name: str, y: Floats, family: str) -> tuple[str, ...]:
    # The first few values nearly always settle it.
    if family != "gaussian" or len(set(y[:8].tolist())) > 2 or not len(np.unique(y)) == 2 < len(y):
        return ()
    template = "{name} has two values, and was fitted by least squares. For a logistic model, "
    return (say(template + "pass {family=}.", name=name, family="binomial"),)
