import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, PredefinedSplit, TimeSeriesSplit

from miqp_select import InputError, NotProvenWarning, Status, best_subset
from miqp_select.evaluation import cross_validation, curve
from miqp_select.evaluation.cross_validation import best_subset_cv


@pytest.mark.parametrize("splitter", [KFold(4), TimeSeriesSplit(3)])
def test_curve_equals_an_exhaustive_search_in_each_fold(arrays, splitter):
    X, y = arrays
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    found = best_subset_cv(X, y, max_k=2, folds=splitter, weights=w)
    for row, (train, held) in zip(found.fold_mse, splitter.split(X), strict=True):
        for k in (1, 2):
            errors = []
            for columns in itertools.combinations(range(7), k):
                model = LinearRegression().fit(X[train][:, columns], y[train], w[train])
                squares = (y - model.predict(X[:, columns])) ** 2
                errors.append([np.average(squares[r], weights=w[r]) for r in (train, held)])
            assert row[k] == pytest.approx(min(errors)[1])


def test_rules_and_the_final_fit(hitters):
    lowest, simple = (best_subset_cv(*hitters, folds=KFold(5), rule=r) for r in ("min", "1se"))
    assert lowest.k == lowest.mse.argmin()
    within = lowest.mse <= lowest.mse.min() + lowest.se[lowest.k]
    assert simple.k == np.flatnonzero(within)[0] < lowest.k
    assert lowest.se == pytest.approx(lowest.fold_mse.std(axis=0, ddof=1) / 5**0.5, rel=0.01)
    direct = best_subset(*hitters, k=lowest.k)
    assert (lowest.terms, lowest.result.options) == (direct.terms, direct.options)
    assert lowest.predict(hitters[0]) == pytest.approx(direct.predict(hitters[0]))
    assert (lowest.status, lowest.n_proven, lowest.n_searches) == ("optimal", 6, 6)
    assert "selection score" in repr(lowest)


def test_result_is_immutable_after_pickling(arrays):
    found = pickle.loads(pickle.dumps(best_subset_cv(*arrays)))
    assert found.table().query("chosen").index.tolist() == [found.k]
    with pytest.raises(ValueError, match="read-only"):
        found.mse[0] = 0


def test_ways_to_give_folds_agree_when_rows_are_dropped(frame):
    frame.loc[[3, 50], "b"] = np.nan
    labels = np.arange(90) % 3
    ways = [
        {"folds": labels},
        {"folds": PredefinedSplit(labels)},
        {"folds": list(PredefinedSplit(labels).split())},
        {"folds": GroupKFold(3), "row_groups": labels},
        {"folds": 3, "row_groups": labels},
    ]
    first, *rest = (best_subset_cv("y ~ .", frame, **way).mse for way in ways)
    assert all(curve == pytest.approx(first) for curve in rest)


@pytest.mark.parametrize("include", [None, "policy"])
def test_a_column_that_is_constant_in_one_fold_sits_out_that_fold_only(include):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": range(120), "x": rng.normal(size=120)}).eval(
        "policy = 1 * (t >= 30)"
    )
    frame["y"] = 10 * frame.policy + frame.x + rng.normal(size=120)
    found = best_subset_cv(frame, "y", time="t", include=include)
    assert found.terms == ("x", "policy")
    assert "lack a level or value: policy." in " ".join(found.notes)


def test_a_factor_with_a_rare_level_sits_out_one_fold_only(frame):
    frame["town"] = ["rare", *["north", "south"] * 44, "north"]
    frame["y"] += 10 * (frame.town == "north")
    found = best_subset_cv(frame, "y")
    assert "town" in found.terms and "town" in " ".join(found.notes)
    with pytest.raises(InputError, match="include: town"):
        best_subset_cv(frame, "y", include="town")


def test_included_terms_start_the_curve_and_the_cap_is_stated(arrays):
    found = best_subset_cv(*arrays, include=[0], max_k=2)
    assert (found.sizes.tolist(), found.terms) == ([1, 2], ("x0", "x1"))
    assert "size cap" in found.notes[-1]


def test_an_exact_fit_takes_the_smallest_size(arrays):
    X = arrays[0]
    assert best_subset_cv(X, 2 * X[:, 3]).terms == ("x3",)
    assert best_subset_cv(X, np.ones(len(X))).k == 0


def test_default_cap_with_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(12, 25))
    found = best_subset_cv(X, X[:, 0] + X[:, 1] / 10, folds=4)
    assert (found.sizes[-1], found.terms) == (4, ("x0", "x1"))


def test_time_limit_leaves_a_model_marked_unproven(unprovable):
    with pytest.warns(NotProvenWarning, match="searches proven"):
        found = best_subset_cv(*unprovable, max_k=20, time_limit=0.5)
    assert found.status == found.result.status == "time_limit"
    assert found.n_proven < found.n_searches == 11
    assert np.isfinite(found.predict(unprovable[0])).all()
    assert "NOT PROVEN" in repr(found).splitlines()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2}, "max_k"),
        ({"criterion": "aic"}, "criterion='aic'"),
        ({"validation": 0.2}, "validation=0.2"),
        ({"checkpoint": "file"}, "checkpoint"),
        ({"rule": "best"}, "rule='best'"),
        ({"folds": 61}, "folds=61"),
        ({"folds": GroupKFold(3)}, "row_groups"),
        ({"folds": [0, 1] * 30, "row_groups": range(60)}, "row_groups"),
        ({"folds": [([0, 1], [99])]}, "positions"),
        ({"include": [0, 1], "max_k": 1}, "must be in the model"),
    ],
)
def test_refusals(arrays, options, message):
    with pytest.raises(InputError, match=message):
        best_subset_cv(*arrays, **options)


def test_a_time_series_gets_expanding_windows(arrays):
    found = best_subset_cv(*arrays, lags=1, max_k=2)
    expected = best_subset_cv(*arrays, lags=1, max_k=2, folds=TimeSeriesSplit(5))
    np.testing.assert_array_equal(found.fold_mse, expected.fold_mse)
    assert "each fold trains on the rows before it" in " ".join(found.notes)


def test_an_unproven_fold_marks_the_final_model(arrays, monkeypatch):
    search = curve._search_fold
    monkeypatch.setattr(
        curve,
        "_search_fold",
        lambda *a: search(*a)._replace(status=Status.TIME_LIMIT, proven=[False] * 8),
    )
    with pytest.warns(NotProvenWarning):
        model = best_subset_cv(*arrays, folds=3).result
    assert model.status == "time_limit"
    assert model.notes[-1] == "The size is not proven: only 1 of 4 searches were."


@pytest.mark.filterwarnings("ignore::miqp_select.NotProvenWarning")
def test_the_default_size_grows_until_the_curve_has_turned(monkeypatch):
    monkeypatch.setattr(curve, "_PROVING", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 60))
    found = best_subset_cv(X, X[:, :20].sum(axis=1) + rng.normal(size=500), folds=3)
    assert found.support[:20].all() and found.size <= 23
    assert found.k + 4 <= found.sizes[-1] < 60
    assert not any("cap" in note for note in found.notes)


def test_sizes_that_are_too_costly_to_prove_are_marked(unprovable, monkeypatch):
    monkeypatch.setattr(curve, "_PROVING", 0)
    monkeypatch.setattr(cross_validation, "_FINAL_SEARCH", 0.3)
    X, noise = unprovable
    with pytest.warns(NotProvenWarning):
        found = best_subset_cv(X, X[:, :8] @ np.geomspace(20, 2, 8) + noise, folds=2)
    assert found.support[:8].all()
    assert not found.table().proven.iloc[-1]


def test_the_size_passes_half_the_rows_while_the_curve_still_falls():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 14))
    assert best_subset_cv(X, X.sum(axis=1) + rng.normal(size=24) / 100).k == 14


def test_a_curve_that_stops_short_says_so(arrays):
    assert "without having clearly turned" in best_subset_cv(*arrays, max_k=4, rule="1se").notes[-1]


def test_saturation_is_judged_in_columns_and_distinct_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 24))
    found = best_subset_cv(np.tile(X, (2, 1)), np.tile(4 * X[:, 0] + rng.normal(size=20), 2))
    assert found.sizes[-1] == 9 and found.size <= 3
    wide = pd.DataFrame(rng.choice(list("abcde"), (50, 12))).assign(x=rng.normal(size=50))
    found = best_subset_cv(wide, 2 * wide.x + rng.normal(size=50))
    assert (found.sizes[-1], found.terms) == (5, ("x",))


@pytest.mark.parametrize("folds", [4000, LeaveOneOut()])
def test_leaving_out_each_row_needs_no_square_array(arrays, folds):
    best_subset_cv(*arrays)
    X = np.random.default_rng(0).normal(size=(4000, 3))
    tracemalloc.start()
    with pytest.warns(NotProvenWarning):
        found = best_subset_cv(X[:, 1:], X[:, 0], folds=folds, time_limit=0.3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 and found.n_searches == 4001


def test_an_offset_is_the_same_as_subtracting_it(arrays):
    X, y = arrays
    offset = 5 * X[:, 0] ** 2
    assert best_subset_cv(X, y + offset, offset=offset).mse == pytest.approx(
        best_subset_cv(X, y).mse
    )
