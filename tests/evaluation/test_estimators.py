import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from miqp_select import InputError, best_subset
from miqp_select.estimators import BestSubsetClassifier, BestSubsetCV, BestSubsetRegressor
from miqp_select.evaluation.cross_validation import best_subset_cv


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(
    [BestSubsetRegressor(), BestSubsetRegressor(k=3), BestSubsetCV(), BestSubsetClassifier()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_classifier_is_the_logistic_search(hitters):
    X, y = hitters
    labels = pd.Series(np.where(y > y.median(), "high", "low"), X.index)
    model, found = (
        BestSubsetClassifier(3).fit(X, labels),
        best_subset(X, labels, family="binomial", k=3),
    )
    assert model.classes_.tolist() == ["high", "low"]
    assert tuple(model.get_feature_names_out()) == found.selected
    assert model.predict_proba(X)[:, 1] == pytest.approx(found.predict(X))
    assert model.score(X, labels) > 0.8


def test_text_columns_and_feature_names(hitters):
    X, y = hitters
    model = BestSubsetRegressor().fit(X, y)
    names = ["AtBat", "Hits", "Walks", "CRBI", "Division", "PutOuts"]
    assert model.get_feature_names_out().tolist() == names
    assert model.set_output(transform="pandas").transform(X).equals(X[names])
    assert model.predict(X) == pytest.approx(best_subset(X, y).predict(X))


def test_support_is_over_the_features_when_terms_are_built(arrays):
    X = arrays[0]
    model = BestSubsetRegressor(1, options={"interactions": True, "hierarchy": "none"})
    assert model.fit(X, X[:, 2] * X[:, 5]).get_support(indices=True).tolist() == [2, 5]


def test_selector_in_a_grid_search(arrays):
    pipeline = make_pipeline(BestSubsetRegressor(), Ridge(0.01))
    search = GridSearchCV(pipeline, {"bestsubsetregressor__k": [1, 2]}).fit(*arrays)
    assert search.best_estimator_[0].get_support(indices=True).tolist() == [1, 4]


def test_weights_count_as_rows_unless_asked(arrays):
    X, y = arrays
    heavy = np.full(len(y), 1000.0)
    plain = BestSubsetRegressor().fit(X, y).support_
    assert (BestSubsetRegressor(weight_type="precision").fit(X, y, heavy).support_ == plain).all()
    assert BestSubsetRegressor().fit(X, y, heavy).support_.sum() > plain.sum()
    with pytest.raises(InputError, match="weight_type='precision'"):
        BestSubsetRegressor().fit(X, y, heavy / heavy.sum())


def test_default_does_not_saturate_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 26))
    model = BestSubsetRegressor().fit(X, 3 * X[:, 7] + rng.normal(size=24))
    assert model.result_.criterion == "ebic"
    assert model.support_[7] and model.support_.sum() <= 12


def test_groups_reach_the_splitter(arrays):
    groups = np.arange(60) // 5
    model = BestSubsetCV(cv=GroupKFold(3)).fit(*arrays, groups=groups)
    direct = best_subset_cv(*arrays, folds=GroupKFold(3), row_groups=groups)
    assert model.cv_result_.mse == pytest.approx(direct.mse)


def test_nested_cross_validation_finds_nothing_in_noise():
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(40, 30)), rng.normal(size=40)
        scores += list(cross_val_score(BestSubsetCV(6, cv=5), X, y, cv=KFold(4)))
    assert np.mean(scores) < 0


def test_gaps_raise_in_frames_too(frame):
    X, y = frame.drop(columns="y"), frame.y
    gappy = X.assign(a=X.a.where(X.index != 5))
    with pytest.raises(InputError, match="row 5"):
        BestSubsetRegressor().fit(gappy, y)
    with pytest.raises(InputError, match="row 5"):
        BestSubsetRegressor().fit(X, y).predict(gappy)


@pytest.mark.parametrize("options", [{"k": 2}, {"weights": "w"}, {"missing": "drop"}, {"gapp": 0}])
def test_misplaced_options_are_refused(arrays, options):
    with pytest.raises(InputError, match=repr(*options)):
        BestSubsetRegressor(options=options).fit(*arrays)


def test_any_option_can_be_grid_searched(arrays):
    X = arrays[0]
    grid = {"interactions": [False, True], "hierarchy": ["strong", "none"]}
    search = GridSearchCV(BestSubsetRegressor(1), grid, cv=2).fit(X, X[:, 2] * X[:, 5])
    assert search.best_params_ == {"interactions": True, "hierarchy": "none"}


def test_the_constructor_takes_the_options_of_the_function():
    lacking = inspect.signature(best_subset).parameters.keys() - BestSubsetRegressor().get_params()
    assert lacking == {"X", "y", "data", "weights", "event", "intervals"}
    with pytest.raises(InputError, match="Did you mean 'powers'"):
        BestSubsetCV(power=2)


def test_an_option_is_not_given_twice(arrays):
    with pytest.raises(InputError, match="'powers'"):
        BestSubsetRegressor(powers=2, options={"powers": 3}).fit(*arrays)


@pytest.mark.parametrize("estimator", [BestSubsetRegressor(2), BestSubsetCV(3, cv=3)])
def test_sparse_one_hot_columns(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": np.arange(90) % 9, "x": rng.normal(size=90)})
    y = 4 * (X.g == 3) + 2 * X.x + rng.normal(size=90) / 10
    coder = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    coded = coder.fit_transform(X)
    assert sparse.issparse(coded)
    expected = clone(estimator).fit(coded.toarray(), y).predict(coded.toarray())
    assert make_pipeline(coder, estimator).fit(X, y).predict(X) == pytest.approx(expected)
    assert estimator.support_[[3, 9]].all()


def test_a_sparse_matrix_too_large_to_fill_in_is_refused():
    with pytest.raises(InputError, match="the limit is"):
        BestSubsetRegressor().fit(sparse.eye(50_000), np.arange(50_000))
