import pickle
import threading

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from miqp_select import InputError, best_subset, rivals
from miqp_select.estimators import BestSubsetRegressor
from miqp_select.evaluation.comparison import compare


def test_optimisation_table_on_hitters(hitters):
    found = pickle.loads(pickle.dumps(compare(*hitters, k=7, outer_folds=2)))
    table = found.optimisation()
    assert table.status.tolist() == ["optimal"] + ["heuristic"] * 6
    assert table.worse_by["forward"] == pytest.approx(25954217.1 - 25906547.5, abs=1)
    assert table.missed["forward"] == ("CAtBat", "CHits", "CHmRun")
    assert table.added["forward"] == ("AtBat", "CRBI", "CWalks")
    assert (table.worse_by >= 0).all()
    assert found.table().query("ignores == ''").index.tolist() == table.index.tolist()


def test_prediction_equals_scikit_learn_on_the_same_folds(arrays):
    folds, own = KFold(4), {"mine": LinearRegression()}
    table = compare(*arrays, methods=["full_ols"], estimators=own, outer_folds=folds).prediction()
    exact, full = (
        -cross_val_score(model, *arrays, cv=folds, scoring="neg_mean_squared_error")
        for model in (BestSubsetRegressor(), LinearRegression())
    )
    assert table.mse.tolist() == pytest.approx([exact.mean(), full.mean(), full.mean()])
    assert table.paired_se["mine"] == pytest.approx((full - exact).std(ddof=1) / 2)


def test_test_rows_are_paired_one_by_one(frame):
    train, test = frame[:60], frame[60:]
    table = compare(train, "y", test=test, methods=["lasso"]).prediction()
    fits = best_subset(train, "y"), rivals.lasso(train, "y", folds=5)
    exact, lasso = ((test.y - fit.predict(test)) ** 2 for fit in fits)
    assert table.mse.tolist() == pytest.approx([exact.mean(), lasso.mean()])
    assert table.paired_se["lasso"] == pytest.approx((lasso - exact).sem())
    assert table.ignores["lasso"] == "whole factors or groups"


def test_test_rows_with_a_new_level_are_left_out_and_choose_nothing(frame):
    frame.loc[89, "g"] = "new"
    found = compare(frame[:60], "y", test=frame[60:])
    assert found.result.terms == best_subset(frame[:60], "y").terms == ("a", "g")
    expected = compare(frame[:60], "y", test=frame[60:89])
    assert found.prediction().mse.tolist() == pytest.approx(expected.prediction().mse.tolist())
    assert "leaves out the 1 test rows" in " ".join(found.notes)
    with pytest.raises(InputError, match="Every test row"):
        compare(frame[:60], "y", test=frame[89:])


def test_a_method_that_cannot_be_stopped_is_not_waited_for(arrays):
    release = threading.Event()

    class Stuck(LinearRegression):
        def fit(self, X, y):
            release.wait(60)

    own = {"stuck": Stuck(), "plain": LinearRegression()}
    found = compare(*arrays, test=arrays, methods=[], estimators=own, time_limit=2)
    release.set()
    assert [entry.method for entry in found.entries] == ["exact", "plain"]
    assert "stuck is left out. It was stopped" in found.notes[-1]


def test_methods_that_do_not_apply_are_left_out_by_name():
    rng = np.random.default_rng(0)
    X, y, own = rng.normal(size=(20, 22)), rng.normal(size=20), {"knn": KNeighborsRegressor()}
    methods = ["forward", "backward", "full_ols"]
    found = compare(X, y, k=2, methods=methods, estimators=own, weights=np.ones(20))
    assert [entry.method for entry in found.entries] == ["exact", "forward"]
    assert [note.split()[0] for note in found.notes[-3:]] == ["backward", "full_ols", "knn"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["laso"]}, "Did you mean 'lasso'"),
        ({"estimators": {"lasso": LinearRegression()}}, "Use another"),
        ({"estimators": [LinearRegression()]}, "give a dict"),
        ({"n_best": 3}, "n_best=3"),
    ],
)
def test_refusals(arrays, options, message):
    with pytest.raises(InputError, match=message):
        compare(*arrays, **options)


def test_a_rare_level_costs_its_term_only_the_fold_that_lacks_it(frame):
    frame.loc[0, "g"] = "rare"
    found = compare(frame, "y", methods=["forward"])
    assert found.result.terms == best_subset(frame, "y").terms == ("a", "g")
    assert found.notes[-1].endswith("lack a level or value: g.")


def test_a_time_series_gets_expanding_windows(arrays):
    options = {"lags": 1, "k": 2, "methods": ["forward"]}
    found = compare(*arrays, outer_folds=3, **options).prediction()
    expected = compare(*arrays, outer_folds=TimeSeriesSplit(3), **options).prediction()
    assert list(found["mse"]) == list(expected["mse"])


def test_an_offset_is_the_same_as_subtracting_it(arrays):
    X, y = arrays
    offset, own = 5 * X[:, 0] ** 2, {"estimators": {"mine": LinearRegression()}, "outer_folds": 2}
    found = compare(X, y + offset, offset=offset, **own).prediction()
    assert found.mse.tolist() == pytest.approx(compare(X, y, **own).prediction().mse.tolist())


def test_folds_that_the_columns_crowd_stay_sparse():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 18))
    found = compare(X, 3 * X[:, 0] + rng.normal(size=40), methods=[], outer_folds=2)
    assert found.entries[0].mse < 3
