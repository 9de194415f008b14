import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

from miqp_select import InputError, best_subset
from miqp_select.options import Options
from miqp_select.terms import build_design


@pytest.fixture
def panel():
    """Two shops over 24 months, shuffled. Sales follow the same shop's last price."""
    rng = np.random.default_rng(2)
    months = pd.date_range("2020-01-01", periods=24, freq="MS")
    data = pd.DataFrame({"shop": np.repeat(["p", "q"], 24), "date": np.tile(months, 2)})
    data["price"] = rng.normal(size=48)
    data["sales"] = 3 * data.groupby("shop").price.shift(1, fill_value=0)
    return data.sample(frac=1, random_state=0)


def test_the_quadratic_diabetes_model():
    X, y = load_diabetes(return_X_y=True)
    design = build_design(X, y, Options.parse(interactions=True, powers=2))
    assert len(design.schema.inputs) == 64  # sex has two values, and so no square
    assert len(design.schema.rules) == 2 * 45 + 9
    assert_allclose(design.train.X[:, design.schema.columns.index("x2:x8")], X[:, 2] * X[:, 8])
    result = best_subset(X, y, interactions=True, powers=2, include="x2**2", k=2)
    assert_allclose(result.predict(X), np.polyval(np.polyfit(X[:, 2], y, 2), X[:, 2]))


def test_logs_ratios_and_chosen_interactions(frame):
    frame["c"] -= 4
    options = Options.parse(
        logs=True, ratios=[("a", "b")], interactions=["log(a)", "c"], exclude=["g", "h"]
    )
    design = build_design(frame, "y", options)
    a, b, c = frame.a, frame.b, frame.c
    assert design.schema.inputs == ("a", "b", "c", "log(a)", "log(b)", "a/b", "log(a):c")
    assert_allclose(design.train.X.T, [a, b, c, np.log(a), np.log(b), a / b, np.log(a) * c])


def test_seasons(panel):
    panel["sales"] = 5.0 * (panel.date.dt.quarter == 3)
    panel["t"] = panel.date.dt.month
    result = best_subset(panel, "sales", seasons={"date": "quarter", "t": 4})
    assert (result.selected, result.df) == (("quarter(date)",), 3)
    assert_allclose(result.predict({"date": ["2031-08-15", "2031-02-01"]}), [5, 0], atol=1e-12)


def test_lags_follow_time_within_a_series_on_one_sample(panel):
    options = {"lags": {"price": 2, "sales": [3]}, "time": "date", "panel": "shop"}
    result = best_subset(panel, "sales", **options)
    assert result.coefficients == pytest.approx({"lag(price, 1)": 3})
    assert result.criteria.n == 42
    assert_allclose(result.predict(panel), panel.sales.where(panel.date > "2020-01-01"))

    design = build_design(panel, "sales", Options.parse(validation=4, **options))
    dates = panel.date.iloc[design.rows]
    assert dates.is_monotonic_increasing
    assert dates.max() == pd.Timestamp("2021-10-01")
    assert_array_equal(design.train.y, panel.sales.iloc[design.rows])


def test_a_lag_does_not_jump_a_missing_period(panel):
    data = panel.drop(index=10)
    design = build_design("sales ~ lag(price)", data, Options.parse(time="date", panel="shop"))
    assert set(data.index) - set(data.index[design.rows]) == {0, 11, 24}


def test_without_time_lags_follow_the_rows():
    design = build_design([1.0, 2, 4, 8], [0, 1, 2, 3], Options.parse(lags=2))
    assert design.train.X.tolist() == [[4, 2, 1], [8, 4, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 1}, "repeats at row .* panel="),
        ({"lags": {"price": [0]}}, "at least 1"),
        ({"lags": {"prize": 1}}, "Did you mean 'price'"),
        ({"logs": ["sales"]}, "built from the response"),
        ({"powers": "price"}, "give a number"),
        ({"seasons": {"date": "months"}}, "Did you mean 'month'"),
        ({"seasons": {"price": "month"}}, "must hold dates"),
    ],
)
def test_bad_expansions_are_named(panel, options, message):
    with pytest.raises(InputError, match=message):
        best_subset(panel, "sales", time="date", **options)
