import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from miqp_select import InputError, best_subset, best_subset_path, rivals

# RSS for sizes 1 to 10, from regsubsets in R's leaps.
FORWARD = [36179679.255, 30646559.890, 29249296.856, 27970851.816, 27149899.432]
FORWARD += [26194903.928, 25954217.082, 25159233.850, 24814051.387, 24500401.538]
BACKWARD = [36437950.757, 31203459.580, 29407297.104, 28450806.992, 27509524.036]
BACKWARD += [26674091.920, 25933487.446, 25159233.850, 24814051.387, 24500401.538]
SELECTING = [rivals.forward, rivals.backward, rivals.stepwise, rivals.replacement]
SELECTING += [rivals.genetic, rivals.lasso_refit]
SHRINKING = [rivals.lasso, rivals.relaxed_lasso, rivals.elastic_net, rivals.ridge, rivals.pcr]


@pytest.mark.parametrize(
    ("method", "rss"), [(rivals.forward, FORWARD), (rivals.backward, BACKWARD)]
)
def test_hitters_equals_leaps(hitters, method, rss):
    assert [method(*hitters, k=k).rss for k in range(1, 11)] == pytest.approx(rss, rel=1e-10)


def test_forward_misses_only_sizes_7_and_8(hitters):
    path, steps = best_subset_path(*hitters), rivals.forward(*hitters, k=19).steps
    assert [s.size for s in steps if s.objective > path[s.size].rss * (1 + 1e-9)] == [7, 8]


def test_criteria_equal_those_of_step_in_r(hitters):
    for from_full in (False, True):
        found = rivals.stepwise(*hitters, criterion="aic", from_full=from_full)
        assert found.objective == pytest.approx(3779.619775)
    assert rivals.forward(*hitters).objective == pytest.approx(3817.785232)
    assert rivals.backward(*hitters).objective == pytest.approx(3818.320145)


@pytest.mark.parametrize("seed", range(42))
def test_no_rival_beats_a_proven_optimum(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(30, 60), rng.integers(4, 9)
    X = pd.DataFrame(rng.normal(size=(n, p)) @ rng.normal(size=(p, p))).add_prefix("x")
    y = X @ (rng.normal(size=p) * (rng.random(p) < 0.5)) + 2 * rng.normal(size=n)
    objectives = [{"k": 3}, {}, {"criterion": "aic", "k": 3}, {"criterion": "adjr2"}]
    objectives += [{"criterion": "press"}, {"criterion": "kfold"}, {"validation": 0.3}]
    rules = [{}, {"include": "x1"}, {"needs": {"x0": "x2"}, "not_both": [("x1", "x3")]}]
    rules += [{"weights": rng.uniform(1, 3, n)}, {"groups": [["x0", "x1"]]}]
    rules += [{"at_most_one": [["x0", "x1", "x2"]], "solver": "enumerate"}]
    options = objectives[seed % 7] | rules[seed % 6]
    if seed % 2:
        X["sum"], X["factor"] = X.x0 + X.x3, rng.permutation(np.resize(list("ABC"), n))
    exact = best_subset(X, y, **options)
    options.pop("solver", None)
    sign = -1 if exact.criterion == "adjr2" else 1
    assert exact.status == "optimal"
    for method in SELECTING:
        found = method(X, y, **options)
        assert found.status == "heuristic"
        slack = 1e-8 * abs(exact.objective)
        assert (
            sign * found.bound - slack <= sign * exact.objective <= sign * found.objective + slack
        )
        assert found.size <= options.get("k", np.inf)


def test_genetic_is_seeded_and_finds_what_forward_misses(hitters):
    first, again = (rivals.genetic(*hitters, k=7, seed=3) for _ in range(2))
    assert first.steps == again.steps
    assert first.terms == best_subset(*hitters, k=7).terms


@pytest.mark.parametrize("method", [*SELECTING, rivals.full_ols])
def test_hierarchy_and_budgets_hold(frame, method):
    frame["y"] = frame.a * frame.b + frame.y / 20
    terms = set(method("y ~ a * b + c", frame).terms)
    assert {"a", "b"} <= terms or "a:b" not in terms
    assert method("y ~ a + b + c + g", frame, costs=[1, 1, 1, 1], budget=1).size <= 1


def test_p_values_are_those_of_f_tests(frame):
    found = rivals.forward(frame, "y", criterion="pvalue", p_enter=1e-4)
    small, large = (smf.ols(formula, frame).fit() for formula in ("y ~ a", "y ~ a + g"))
    assert found.terms == ("a", "g")
    assert found.table().p_value.iloc[-1] == pytest.approx(
        large.compare_f_test(small)[1], rel=1e-6, abs=0
    )
    assert rivals.backward(frame, "y", criterion="pvalue", p_remove=1, k=1).terms == ("a",)


def test_a_term_between_the_thresholds_does_not_cycle(hitters):
    found = rivals.stepwise(*hitters, criterion="pvalue")
    assert (found.size, found.steps[-2].added, found.steps[-1].removed) == (6, *[("CWalks",)] * 2)
    assert rivals.forward(*hitters, criterion="pvalue").size > 6


def test_a_stopped_method_says_so(hitters):
    found = pickle.loads(pickle.dumps(rivals.genetic(*hitters, time_limit=0)))
    assert (found.status, found.stopped_early) == ("heuristic", True)
    assert "stopped" in found.notes[-1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", [rivals.lasso, rivals.elastic_net, rivals.ridge])
def test_shrinkage_equals_scikit_learn_on_standardised_data(arrays, method):
    X, y = arrays[0] * np.arange(1, 8) + 100, arrays[1]
    found = method(X, y)
    alpha, Z = dict(found.tuning)["alpha"], StandardScaler().fit_transform(X)
    peer = ElasticNet(alpha, l1_ratio=1 if method is rivals.lasso else 0.5, tol=1e-10)
    peer = Ridge(alpha * len(y)) if method is rivals.ridge else peer
    expected = peer.fit(Z, y / y.std()).predict(Z) * y.std()
    assert found.predict(X) == pytest.approx(expected, abs=0.01)


def test_pcr_equals_a_scikit_learn_grid_search(hitters):
    X, y = hitters[0].select_dtypes("number")[:260], hitters[1][:260]
    pipeline = make_pipeline(StandardScaler(), PCA(), LinearRegression())
    grid = {"pca__n_components": range(1, 17)}
    peer = GridSearchCV(pipeline, grid, cv=KFold(4), scoring="neg_mean_squared_error").fit(X, y)
    assert rivals.pcr(X, y, folds=KFold(4)).predict(X) == pytest.approx(peer.predict(X))


@pytest.mark.parametrize("method", SHRINKING)
def test_shrinkage_reports_the_errors_of_its_own_coefficients(frame, method):
    train, validation, test = frame[:40], frame[40:65], frame[65:]
    found = method("y ~ .", train, validation=validation, test=test)
    errors = [((part.y - found.predict(part)) ** 2).mean() for part in (train, validation, test)]
    assert [found.rss / 40, found.objective, found.test_mse] == pytest.approx(errors)
    assert found.status == "heuristic"


@pytest.mark.parametrize("method", SELECTING + SHRINKING)
def test_constant_columns_and_a_constant_response(arrays, method):
    X, y = arrays
    X[:, 0] = 5
    assert "x0" not in method(X, y).terms
    assert method(X, np.full(60, 2.0)).predict(X) == pytest.approx(2)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (rivals.lasso, {"k": 2}, "k=2"),
        (rivals.lasso, {"interactions": True}, "hierarchy='none'"),
        (rivals.ridge, {"validation": 0.2, "folds": 3}, "one of them"),
        (rivals.forward, {"n_best": 2}, "n_best=2"),
        (rivals.forward, {"p_enter": 0.1}, "criterion='pvalue'"),
        (rivals.forward, {"at_least_one": [[0, 1], [2, 3]]}, "found no subset"),
        (rivals.backward, {"k": 2, "interactions": True, "powers": 6}, "fits all 60 rows"),
        (rivals.full_ols, {"k": 2}, "k=2"),
    ],
)
def test_refusals(arrays, method, options, message):
    with pytest.raises(InputError, match=message):
        method(*arrays, **options)


@pytest.mark.parametrize("rows", [20, 200])
def test_lasso_meets_its_optimality_conditions_on_dependent_columns(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 30)).cumsum(axis=1)
    X = np.column_stack([X, X[:, 3], X[:, 3] + X[:, 20]])
    y = X[:, 3] - X[:, 20] + rng.normal(size=rows)
    found = rivals.lasso(X, y)
    slopes = StandardScaler().fit_transform(X).T @ (y - found.predict(X)) / rows / y.std()
    alpha = dict(found.tuning)["alpha"]
    assert np.abs(slopes).max() == pytest.approx(alpha)
    assert slopes[found.support] == pytest.approx(alpha * np.sign(found.coef[found.support]))


def test_shrinkage_gives_no_test_error_for_an_unseen_level(frame):
    frame.loc[89, "g"] = "new"
    with pytest.raises(InputError, match="level 'new' of 'g'"):
        rivals.ridge(frame[:60], "y", test=frame[60:])
