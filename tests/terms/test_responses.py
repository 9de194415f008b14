"""Families, events, offsets and periods, as the design has them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from miqp_select import InputError
from miqp_select.options import Options
from miqp_select.terms import build_design


def design(X, y=None, **options):
    return build_design(X, y, Options.parse(**options))


def test_every_form_of_offset_agrees(frame):
    frame["z"] = np.log(frame.c)
    X, held = frame[["a", "b"]], frame[:30]
    last = (X[:30].to_numpy(), held.y, None, held.z)
    for found, apart in (
        (design("y ~ a + b + offset(log(c))", data=frame, test=held), None),
        (design("y ~ a + offset(z / 4) + offset(3 * z / 4)", data=frame, test=held), None),
        (design(frame[["a", "z", "y"]], "y", offset="z", test=held), None),
        (design(X, frame.y, offset=frame.z, test=last), held.z),
        (design(X.to_numpy(), frame.y, offset=frame.z, test=last), held.z),
    ):
        assert "z" not in [term.name for term in found.schema.terms]
        assert_array_equal(found.train.y, frame.y)
        assert_allclose(found.take(np.arange(9)).train.offset, frame.z[:9])
        assert_allclose(found.test.offset, held.z)
        new = held if found.schema.coding.named else last[0]
        assert_allclose(found.schema.coding.offset_of(new, apart), held.z)


def test_an_offset_is_never_ignored(arrays):
    X, y = arrays
    with pytest.raises(InputError, match="test data needs an offset"):
        design(X, y, offset=y / 2, test=(X, y))
    with pytest.raises(InputError, match="needs an offset"):
        design(X, y, offset=y / 2).schema.coding.offset_of(X)
    with pytest.raises(InputError, match="the model has none"):
        design(X, y, test=(X, y, None, y))
    with pytest.raises(InputError, match="'offset' is inf at row 0"):
        design(X, y, offset=np.full(60, np.inf))
    assert design(X, y).schema.coding.offset_of(X) is None


def test_a_missing_offset_costs_its_row(frame):
    frame.loc[3, "c"] = np.nan
    assert 3 not in design("y ~ a + offset(log(c))", data=frame).rows


@pytest.mark.parametrize(
    ("values", "event", "named", "coded"),
    [
        ([0, 1], None, None, [0, 1]),
        ([True, False], None, None, [1, 0]),
        ([True, False], False, "0", [0, 1]),
        (["Yes", "no"], None, "Yes", [1, 0]),
        (["bad", "good"], "bad", "bad", [1, 0]),
        (pd.Categorical(["paid", "late"], ["paid", "late", "unused"]), None, "late", [0, 1]),
        ([1.0, 2.0], 2, "2", [0, 1]),
    ],
)
def test_a_binomial_response(frame, values, event, named, coded):
    y = frame["y"] = pd.Series(values).take([0, 1] * 60).reset_index(drop=True)
    X, options = frame[["a", "b"]].to_numpy(), {"family": "binomial", "event": event}
    for found in (
        design("y ~ a", data=frame, test=frame[1:2], **options),
        design(X, y, test=(X[1:2], y[1:2]), **options),
    ):
        assert (found.schema.family, found.schema.event) == ("binomial", named)
        assert (found.train.y.tolist(), found.test.y.tolist()) == (coded * 60, coded[1:])
        assert (f"y = {named!r}" in str(found.schema.notes)) == bool(named)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("h ~ a", {}, "family='binomial'"),
        ("h ~ a", {"event": "no"}, "goes with family='binomial'"),
        ("g ~ a", {"family": "binomial"}, "two levels, and has 3"),
        ("h ~ a", {"family": "binomial", "event": "Yes"}, "Give 'no' or 'yes'"),
        ("I(y / 100) ~ a", {"family": "binomial"}, "trials as weights"),
        ("y ~ a", {"family": "binomial", "weights": "c"}, "shares from 0 to 1"),
        ("I(-y) ~ a", {"family": "quasipoisson"}, "at row 0.*never negative"),
        ("h ~ a", {"family": "binomial", "test": {"h": ["?"], "a": [1]}}, r"level '\?'"),
    ],
)
def test_a_response_that_does_not_suit_the_family_is_refused(frame, formula, options, message):
    with pytest.raises(InputError, match=message):
        design(formula, data=frame, **options)


def test_arrays_are_checked_for_their_family_too(arrays):
    X, y = arrays
    with pytest.raises(InputError, match="never negative"):
        design(X, abs(y), family="poisson", test=(X, y))
    shares = design(X, np.full(60, 0.25), family="binomial", weights=np.full(60, 4))
    assert shares.schema.family == "binomial"


def test_a_two_valued_response_is_noted(arrays):
    X, y = arrays
    assert design(X, y).schema.notes == design(X, y > 0, family="binomial").schema.notes == ()
    for data in (X, pd.DataFrame(X)):
        assert "family='binomial'" in design(data, y > 0).schema.notes[0]


def test_rows_in_time_have_periods(frame):
    assert design(frame, "y").periods is None
    assert_array_equal(design("y ~ log(lag(y))", data=frame).periods, np.arange(1, 120))
    assert_array_equal(design(frame, "y", lags=2).take(np.arange(3)).periods, [2, 3, 4])


@pytest.mark.parametrize("validation", [0.25, 31])
def test_validation_in_time_takes_the_last_periods_whole(frame, validation):
    frame["year"] = np.arange(120)[::-1] % 8
    found = design(frame, "y", time="year", validation=validation)
    assert_array_equal(found.periods, np.repeat(np.arange(6), 15))
    assert sorted(found.validation.y) == sorted(frame.y[frame.year >= 6])
    assert_array_equal(design("y ~ lag(a)", data=frame, validation=0.25).rows, np.arange(1, 90))
