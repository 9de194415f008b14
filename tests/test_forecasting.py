from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from miqp_select import InputError, best_subset, best_subset_cv, forecast, load, save

NORMAL = tuple(norm.ppf(np.arange(1, 2000) / 2000))


def series(seed=0, n=120, carry=0.8):
    rng, y = np.random.default_rng(seed), [10.0]
    for _ in range(n - 1):
        y.append(10 + carry * (y[-1] - 10) + rng.normal())
    dates = pd.date_range("2010-01-01", periods=n, freq="MS")
    return pd.DataFrame({"date": dates, "y": y, "x": rng.normal(size=n)})


def covered(table, y):
    return np.mean((table.lower.to_numpy() <= y) & (y <= table.upper.to_numpy()))


@pytest.mark.parametrize("how", ["intervals", "cv"])
def test_intervals_allow_for_the_selection_where_residuals_do_not(how):
    rng, honest, naive = np.random.default_rng(0), [], []
    for _ in range(40):
        X = rng.normal(size=(440, 16))
        y = X[:, 0] + rng.normal(size=440)
        if how == "cv":
            model = best_subset_cv(X[:40], y[:40], max_k=5).result
        else:
            model = best_subset(X[:40], y[:40], k=6, intervals=True)
        honest.append(covered(forecast(model, X[40:]), y[40:]))
        margin = 1.645 * np.sqrt(model.rss / (39 - model.df))
        naive.append(np.mean(np.abs(y[40:] - model.predict(X[40:])) < margin))
    assert 0.87 < np.mean(honest) < 0.94
    assert np.mean(naive) < np.mean(honest) - 0.02


def test_intervals_change_nothing_else_and_are_saved(tmp_path):
    frame = series()
    model, plain = best_subset("y ~ x", frame, intervals=True), best_subset("y ~ x", frame)
    assert (model.coefficients, model.options) == (plain.coefficients, plain.options)
    save(model, tmp_path / "model.json")
    assert forecast(load(tmp_path / "model.json"), frame).equals(forecast(model, frame))


@pytest.mark.parametrize(
    ("left", "back"),
    [
        ("log(y)", np.exp),
        ("log10(y + 3)", lambda z: 10**z - 3),
        ("log1p(y)", np.expm1),
        ("sqrt(y)", np.square),
        ("I(1 / y)", np.reciprocal),
        ("I(5 - 2 * y)", lambda z: (5 - z) / 2),
    ],
)
def test_predictions_and_intervals_are_in_the_responses_own_units(left, back):
    frame = series()[::-1]
    model = best_subset(f"{left} ~ x", frame, k=1, intervals=True)
    table = forecast(model, frame[["x"]], level=0.8)
    assert table.prediction.to_numpy() == pytest.approx(back(model.predict(frame)))
    assert table.index.equals(frame.index)
    assert 0.75 < covered(table, frame.y) < 0.85


def test_an_autoregression_has_its_textbook_forecasts():
    frame = series(n=1200)
    model = best_subset("y ~ lag(y, 1)", frame, time="date")
    table = forecast(replace(model, held_out_errors=NORMAL), frame.sample(frac=1), periods=6)
    [carry], steps = model.coefficients.values(), np.arange(1, 7)
    mean = model.intercept / (1 - carry)
    assert table.index.tolist() == list(pd.date_range("2110-01-01", periods=6, freq="MS"))
    assert table.prediction.tolist() == pytest.approx(
        mean + carry**steps * (frame.y.iloc[-1] - mean)
    )
    widths = 2 * 1.645 * np.sqrt(np.cumsum(carry ** (2 * steps - 2)))
    assert (table.upper - table.lower).tolist() == pytest.approx(widths, rel=0.03)


def test_the_errors_of_a_differenced_log_add_up():
    frame = series(n=1200)
    model = best_subset("I(log(y) - lag(log(y), 1)) ~ x", frame, k=0)
    table = np.log(forecast(replace(model, held_out_errors=NORMAL), frame, periods=4))
    steps = np.arange(1, 5)
    assert table.index.tolist() == steps.tolist()
    expected = np.log(frame.y.iloc[-1]) + steps * model.intercept
    assert table.prediction.tolist() == pytest.approx(expected)
    assert (table.upper - table.lower).tolist() == pytest.approx(3.29 * steps**0.5, rel=0.03)


def test_each_series_of_a_panel_goes_on_from_its_own_history():
    parts = [series(i, 40).assign(firm=name, size=float(i)) for i, name in enumerate("abc")]
    frame = pd.concat([*parts[:2], parts[2][:30]])  # the last has ended
    options = {"time": "date", "panel": "firm", "k": 3, "intervals": True}
    model = best_subset("log(y) ~ size + lag(log(y), 1) + lag(y, 2)", frame, **options)
    table = forecast(model, frame, periods=3)
    assert table.index.unique("firm").tolist() == ["a", "b"]
    late = forecast(model, pd.concat([parts[0].assign(y=parts[0].y[:39]), parts[1]]), periods=2)
    assert late.loc["a"].to_numpy() == pytest.approx(
        forecast(model, parts[0][:39], periods=3)[1:].to_numpy()
    )
    alone = forecast(model, parts[1], periods=3)
    assert table.loc[["b"]].to_numpy() == pytest.approx(alone.to_numpy())


def test_future_values_of_other_columns_come_from_rows_without_a_response():
    frame = series()
    model = best_subset("y ~ lag(y, 1) + lag(x, 1)", frame, time="date", k=2, intervals=True)
    with pytest.raises(InputError, match=r"2 period\(s\) ahead needs values of x"):
        forecast(model, frame, periods=3)
    planned = frame.assign(y=frame.y[:117])
    table = forecast(model, planned, periods=4)
    assert table[:3].to_numpy() == pytest.approx(forecast(model, planned)[117:].to_numpy())
    assert table.notna().all(axis=None) and np.isnan(model.predict(planned)[-1])


@pytest.mark.parametrize(
    "times",
    [
        np.arange(1900, 2110, 5),
        2000 + np.arange(42) / 12,
        pd.period_range("2000Q1", periods=42, freq="Q"),
        pd.date_range("2020-01-31", periods=42, freq="ME"),
        pd.date_range("2020-01-15", periods=42, freq=pd.DateOffset(months=1)),
        pd.bdate_range("2024-01-03", periods=42),
        pd.date_range("2024-03-29 10:00", periods=42, freq="h", tz="Europe/Berlin"),
    ],
)
def test_the_times_go_on_as_they_went(times):
    frame = series(n=40).assign(date=times[:40])
    model = best_subset("y ~ lag(y, 1)", frame, time="date")
    index, expected = forecast(model, frame, periods=2, level=None).index.tolist(), list(times[40:])
    assert index == (pytest.approx(expected) if isinstance(times, np.ndarray) else expected)


def test_refusals():
    frame = series(n=30)
    plain = best_subset("y ~ lag(y, 1)", frame, time="date")
    with pytest.raises(InputError, match="intervals=True"):
        forecast(plain, frame)
    with pytest.raises(InputError, match="not evenly spaced"):
        forecast(plain, frame.drop(index=27), periods=1, level=None)
    with pytest.raises(InputError, match="needs 199 held-out errors"):
        forecast(best_subset("y ~ x", frame, intervals=True), frame, level=0.99)
    with pytest.raises(InputError, match="periods=0"):
        forecast(plain, frame, periods=0)


def test_one_series_future_is_not_imputed():
    past = series().assign(y=lambda frame: 5 * frame.x + frame.y / 10)
    panel = pd.concat([past.assign(s="a"), past.assign(s="b")], ignore_index=True)
    model = best_subset("y ~ x", panel, time="date", panel="s", missing="impute")
    future = pd.DataFrame({"date": [pd.Timestamp("2020-01-01")], "s": "a", "x": 1.0})
    found = forecast(model, pd.concat([panel, future], ignore_index=True), periods=1, level=None)
    assert found.prediction.isna().tolist() == [False, True]


def test_a_square_is_not_undone():
    frame = series().assign(y=lambda frame: -frame.y)
    model = best_subset("I(y**2) ~ x", frame)
    assert forecast(model, frame, level=None).prediction.mean() == pytest.approx(
        (frame.y**2).mean()
    )


def test_press_says_that_it_trains_on_later_rows():
    model = best_subset("y ~ x", series(), time="date", criterion="press")
    assert any("later ones" in note for note in model.notes)
