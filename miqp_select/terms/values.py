"""Reading arrays, vectors and held-out rows, with NumPy alone."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from miqp_select.arrays import Floats, Ints
from miqp_select.errors import InputError, say


def is_frame(data: Any) -> bool:
    """Whether its columns have names."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, dict) or hasattr(data, "iloc") or hasattr(data, "to_pandas")


def array_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


def as_array(argument: str, data: Any) -> np.ndarray:
    if hasattr(data, "toarray"):
        raise InputError(f"{argument} is sparse. Pass {argument}.toarray().")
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


def as_vector(argument: str, data: Any, n: int) -> Floats:
    """One number for each of n rows. Gaps become NaN."""
    array = as_array(argument, data)
    if array.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{argument} has shape {array.shape}, but there are {n:,} rows. Give one number for "
            "each row."
        )
    if array.dtype.kind in "biuf":
        return array.reshape(n).astype(float, copy=False)

    from miqp_select.terms.kinds import as_numbers

    return as_numbers(argument, array.reshape(n))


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


def split(n: int, validation: Any) -> tuple[Ints, Ints]:
    """Training and validation positions: the last so many rows, or a share drawn at random."""
    if isinstance(validation, Integral):
        count, order = int(validation), np.arange(n)
    else:
        count = round(validation * n) if 0 < validation < 1 else 0
        order = np.random.default_rng(0).permutation(n)
    if not 0 < count < n:
        raise InputError(
            say(
                "{validation=} must leave some of the {n:,} usable rows on each side. Give a "
                "share between 0 and 1, or a whole number of last rows.",
                validation=validation,
                n=n,
            )
        )
    return np.sort(order[:-count]), np.sort(order[-count:])


def held_out(argument: str, value: Any) -> tuple[Any, Any, Any]:
    """X, y and weights, of which the last two may be None."""
    if is_frame(value):
        return value, None, None
    if not isinstance(value, tuple | list) or len(value) not in (2, 3):
        raise InputError(
            f"{argument} is a {type(value).__name__}. Give (X, y), (X, y, weights), or a frame "
            "that has the response."
        )
    return value[0], value[1], value[2] if len(value) == 3 else None
