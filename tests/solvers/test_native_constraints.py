"""Constraints in the native search, against enumeration and against SciPy."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize, nnls

from benchmarks.speed.instances import synthetic
from miqp_select import InputError, NotProvenWarning, best_subset, best_subset_cv, best_subset_path

P = 15
CONSTRAINTS = {
    "signs": {"signs": {j: "+-"[j % 2] for j in range(P)}},
    "signs on included terms": {"signs": "-", "include": [0, 14]},
    "intervals": {"coef_bounds": (-0.2, 0.5)},
    "intervals without 0": {"coef_bounds": {0: (2, 3), 1: (0.3, 0.3), 7: (None, -1)}},
    "shares": {"signs": "+", "coef_sum": 1},
    "capped shares": {"coef_bounds": (0, 0.4), "coef_sum": 1},
    "budget": {"costs": [1 + 7 * j % 5 for j in range(P)], "budget": 7},
    "sets": {"at_most_one": [[0, 5, 9, 14]], "at_least_one": [[2, 3]], "max_correlation": 0.6},
}
OBJECTIVES = {
    "size": {"k": 5, "n_best": 3},
    "criterion": {"criterion": "aic", "k": 6},
    "validation": {"validation": 20, "k": 5},
}


@pytest.mark.parametrize("rows", [12, 60])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_native_agrees_with_enumeration(name, objective, rows):
    X, y = synthetic(n=rows + 20 * (objective == "validation"), p=P, real=4, rho=0.7, snr=2)
    options = CONSTRAINTS[name] | OBJECTIVES[objective]
    found, expected = best_subset(X, y, **options), best_subset(X, y, solver="enumerate", **options)
    assert (found.solver, found.status) == ("native", "optimal")
    objectives = [[model.objective for model in fit.models] for fit in (found, expected)]
    np.testing.assert_allclose(*objectives, rtol=1e-8)


def test_signs_on_more_columns_than_rows_agree_with_non_negative_least_squares():
    X, y = synthetic(n=14, p=18, real=3, rho=0.9, snr=1)
    fit = best_subset(X, -y, k=4, signs="+", fit_intercept=False)
    least = min(nnls(X[:, some], -y)[1] ** 2 for some in itertools.combinations(range(18), 4))
    assert fit.rss == pytest.approx(least) and fit.coef.min() >= 0


def test_capped_shares_agree_with_a_general_optimiser():
    X, y = synthetic(n=40, p=6, real=3, rho=0.5, snr=3)
    fit = best_subset(X, y, k=6, coef_bounds=(0, 0.3), coef_sum=1, fit_intercept=False)
    total = {"type": "eq", "fun": lambda b: b.sum() - 1}
    box = {"bounds": [(0, 0.3)] * 6, "constraints": total, "tol": 1e-12}
    expected = minimize(lambda b: np.mean((y - X @ b) ** 2), np.full(6, 1 / 6), **box)
    np.testing.assert_allclose(fit.coef, expected.x, atol=1e-5)
    assert fit.coef.sum() == pytest.approx(1, abs=1e-12)


def test_pinned_coefficients_get_the_best_fit_of_the_rest():
    random = np.random.default_rng(5)
    for _ in range(30):
        X = random.normal(size=(30, 6)) @ random.normal(size=(6, 6))
        y = X @ random.normal(size=6) + random.normal(size=30)
        pinned = {"include": [0, 1], "coef_bounds": {0: (1, 1), 1: (1, 1)}}
        fit = best_subset(X, y, k=6, signs="+", fit_intercept=False, **pinned)
        assert fit.rss == pytest.approx(nnls(X[:, 2:], y - X[:, 0] - X[:, 1])[1] ** 2)


def test_a_term_that_a_sign_holds_at_zero_is_not_listed(small):
    fit = best_subset(*small, k=8, signs="+", n_best=5)
    assert all(min(model.coefficients.values()) > 0 for model in fit.models)


def test_validation_scores_the_constrained_fit_on_the_training_rows(small):
    X, y = small
    fit = best_subset(X, y, validation=20, coef_bounds=(-1, 1))
    assert np.abs(fit.coef).max() == pytest.approx(1)
    assert fit.objective == pytest.approx(np.mean((y[-20:] - fit.predict(X[-20:])) ** 2))


def test_a_cap_on_correlation_covers_factors(small):
    frame = pd.DataFrame(small[0], columns=list("abcdefgh")).assign(y=small[1])
    frame["band"] = pd.qcut(frame.a, 4, labels=list("pqrs"))
    frame["y"] += 3 * (frame.band == "q")
    assert {"a", "band"} <= set(best_subset(frame, "y").terms)
    assert not {"a", "band"} <= set(best_subset(frame, "y", max_correlation=0.8).terms)


def test_paths_and_cross_validation_keep_the_constraints(small):
    options = {"signs": "+", "coef_sum": 2}
    for fit in (*best_subset_path(*small, **options), best_subset_cv(*small, **options).result):
        assert fit.coef.min() >= 0 and fit.coef.sum() == pytest.approx(2)


def test_columns_in_very_different_units_cannot_be_summed(small):
    with pytest.raises(InputError, match="same units"):
        best_subset(small[0] * np.logspace(0, 9, 8), small[1], coef_sum=1)


@pytest.mark.parametrize(
    "other",
    [{}, {"signs": "-"}, {"signs": "+", "coef_sum": 1}, {"signs": "+", "max_correlation": 0.5}],
)
def test_a_checkpoint_belongs_to_its_constraints(hard, tmp_path, other):
    shared = {"k": 10, "checkpoint": tmp_path / "search.npz", "callback": lambda _: True}
    for _ in range(2):
        with pytest.warns(NotProvenWarning):
            best_subset(*hard, signs="+", **shared)
    with pytest.raises(InputError, match="other options"):
        best_subset(*hard, **shared, **other)
