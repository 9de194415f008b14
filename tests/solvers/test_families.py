"""Logistic, Poisson and quasi-Poisson models."""

import itertools
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmarks.campaign import likelihoods
from benchmarks.campaign.checking import MODES, check
from miqp_select import InputError, NotProvenWarning, best_subset, best_subset_path, load, save
from miqp_select.design import Sample
from miqp_select.losses.glm.refit import refit
from miqp_select.solvers.native import driver

FAMILIES = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}


def made(family, n=300, p=7, seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, p)) + 0.5 * random.standard_normal((n, 1))
    linear = 0.7 * X[:, 0] - 0.5 * X[:, 2] + 0.15 * X[:, 3]
    if family == "binomial":
        return X, (random.logistic(size=n) < linear) * 1.0
    return X, random.poisson(np.exp(linear)) * 1.0


def glm(family, X, y, columns, **options):
    design = np.column_stack([np.ones(len(y)), X[:, list(columns)]])
    return sm.GLM(y, design, FAMILIES[family](), **options).fit(tol=1e-13)


@pytest.mark.parametrize("family", likelihoods.FAMILIES[:2])
@pytest.mark.parametrize("mode", MODES)
def test_no_false_claim(family, mode):
    first, responses = 100 * MODES.index(mode), likelihoods.RESPONSES * 2
    cases = (likelihoods.draw(first + i, family, own) for i, own in enumerate(responses))
    assert [check(case, "native", mode) for case in cases].count("refused") <= 5


@pytest.mark.parametrize("family", FAMILIES)
def test_values_are_those_of_statsmodels(family):
    X, y = made(family, p=5)
    offset = np.linspace(-0.3, 0.6, len(y))
    subsets = [s for size in range(6) for s in itertools.combinations(range(5), size)]
    fits = {s: glm(family, X, y, s, offset=offset) for s in subsets}
    for options, value in [
        ({}, lambda s: fits[s].bic_llf),
        ({"criterion": "aic"}, lambda s: fits[s].aic),
        ({"k": 2}, lambda s: fits[s].deviance if len(s) <= 2 else np.inf),
    ]:
        found = best_subset(X, y, family=family, offset=offset, **options)
        expected = fits[best := min(subsets, key=value)]
        assert found.status == "optimal"
        assert tuple(np.flatnonzero(found.support)) == best
        assert found.objective == pytest.approx(value(best), rel=1e-10)
        assert found.deviance == pytest.approx(expected.deviance, rel=1e-10)
        assert found.criteria.total == pytest.approx(fits[()].deviance, rel=1e-10)
        np.testing.assert_allclose(
            [found.intercept, *found.coef[list(best)]], expected.params, 1e-6
        )
        np.testing.assert_allclose(found.predict(X, offset=offset), expected.mu, 1e-6)
        linear = found.predict(X, offset=offset, linear=True)
        np.testing.assert_allclose(linear, FAMILIES[family]().link(expected.mu), atol=1e-6)
        assert found.diverging == ()
    dispersion = pytest.approx(expected.pearson_chi2 / expected.df_resid)
    assert found.dispersion == (dispersion if family == "poisson" else None)


def test_shares_have_their_trials_as_weights():
    random = np.random.default_rng(0)
    X, trials = random.standard_normal((40, 4)), random.integers(1, 30, 40)
    events = random.binomial(trials, 1 / (1 + np.exp(-X[:, 1])))
    found = best_subset(X, events / trials, family="binomial", weights=trials, criterion="aic")
    counts = np.column_stack([events, trials - events])
    assert found.objective == pytest.approx(
        glm("binomial", X, counts, np.flatnonzero(found.support)).aic
    )


def test_quasi_poisson_criteria_are_scaled_by_the_full_models_dispersion():
    X, y = made("poisson")
    y *= np.random.default_rng(1).choice([1, 9], len(y))
    found = best_subset(X, y, family="quasipoisson", criterion="aic")
    full, own = (glm("poisson", X, y, s) for s in (range(7), np.flatnonzero(found.support)))
    scale = full.pearson_chi2 / full.df_resid
    assert found.objective == pytest.approx(-2 * own.llf / scale + 2 * (found.df + 2))
    assert found.size < best_subset(X, y, family="poisson", criterion="aic").size


def test_a_saturated_table_of_counts_can_win():
    table = pd.DataFrame({"a": [*"xxyy"], "b": [*"uvuv"], "n": [90, 10, 15, 85]})
    found = best_subset("n ~ a * b", data=table, family="poisson")
    assert (found.size, found.deviance) == (3, 0)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_with_no_events_diverges(family, level, tmp_path):
    X, y = made(family)
    frame = pd.DataFrame(X[:, :3], columns=[*"uvw"]).assign(kind=[*"abc"] * 100)
    empty = (frame.kind == level).to_numpy()
    found = best_subset(frame, y * ~empty, family=family)
    assert (found.status, found.diverging) == ("optimal", ("kind",))
    assert "Separation" in repr(found)
    rest = np.column_stack([X, frame.kind == "b"])[~empty]
    assert found.deviance == pytest.approx(glm(family, rest, y[~empty], [0, 2, 7]).deviance, 1e-10)
    save(found, tmp_path / "model.json")
    again = load(tmp_path / "model.json")
    assert again.diverging == ("kind",)
    assert again.predict(frame)[empty].max() < 1e-10


def test_complete_separation_has_a_deviance_of_zero():
    X, _ = made("binomial", n=60)
    y = X[:, 1] + X[:, 4] > 0
    found = best_subset(X, y, family="binomial", criterion="aic")
    assert found.diverging == found.terms == ("x1", "x4")
    assert found.objective == pytest.approx(6, abs=1e-9)
    np.testing.assert_allclose(found.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "aic", "n_best": 3},
        {"k": 5, "ridge": 2.0},
        {"groups": [[0, 5, 6], [2, 3]], "needs": {1: 8}},
        {"criterion": "aic", "signs": "+", "coef_bounds": {0: (None, 0.2)}},
        {"k": 4, "coef_sum": 1.5},
    ],
)
def test_deeper_trees_agree_with_enumeration(family, options):
    X, y = made(family, n=200, p=12)
    X[:, 11], X[:, 10] = X[:, 8] + X[:, 9], (np.arange(200) < 9) & (y == 0)
    found, expected = (
        best_subset(X, y, family=family, solver=solver, start=[], **options)
        for solver in ("native", "enumerate")
    )
    objectives = [[model.objective for model in fit.models] for fit in (found, expected)]
    np.testing.assert_allclose(*objectives, rtol=1e-8)
    assert found.status == "optimal"


def test_a_path_is_by_deviance():
    X, y = made("binomial")
    path = best_subset_path(X, y, family="binomial", test=(X, y))
    assert path.best("aic").terms == best_subset(X, y, family="binomial", criterion="aic").terms
    table = path.table()
    assert "cp" not in table
    assert table.deviance[7] == pytest.approx(glm("binomial", X, y, range(7)).deviance)
    assert path[3].test_mse == pytest.approx(path[3].deviance / len(y))
    with pytest.raises(InputError, match="is for least squares"):
        path.best("cp")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"criterion": "cp"}, "aic"),
        ({"criterion": "adjr2"}, "aic"),
        ({"criterion": "press"}, "best_subset_cv"),
        ({"criterion": "kfold"}, "best_subset_cv"),
        ({"validation": 0.3}, "best_subset_cv"),
        ({"solver": "highs"}, "leave"),
    ],
)
def test_what_is_for_least_squares_is_refused(options, remedy):
    with pytest.raises(InputError, match=f"least squares.*{remedy}"):
        best_subset(*made("binomial"), family="binomial", **options)


def test_only_quasipoisson_takes_a_dispersion():
    with pytest.raises(InputError, match="no dispersion"):
        best_subset(*made("poisson"), family="poisson", variance=3)


def test_a_checkpoint_resumes_and_belongs_to_one_family(tmp_path):
    X, y = made("binomial", n=200, p=45)
    options = {"criterion": "aic", "checkpoint": tmp_path / "search.npz"}
    with pytest.warns(NotProvenWarning), mock.patch.object(driver, "_FULL_BUDGET", 1e6):
        stopped = best_subset(X, y, family="binomial", callback=lambda _: True, **options)
    with pytest.raises(InputError, match="other options"):
        best_subset(X, y, family="poisson", **options)
    resumed = best_subset(X, y, family="binomial", **options)
    assert resumed.terms == best_subset(X, y, family="binomial", criterion="aic").terms
    assert stopped.bound <= resumed.objective


def test_a_refit_of_given_columns():
    X, y = made("poisson")
    X[:, 5] = y == 0
    plain, separated = (refit(Sample(X, y, None), own, "poisson") for own in ([2, 0], [0, 5]))
    expected = glm("poisson", X, y, [2, 0])
    np.testing.assert_allclose([plain.intercept, *plain.coef], expected.params, 1e-6)
    assert separated.diverging.tolist() == [False, True]


def test_by_default_a_model_does_not_separate_the_rows_by_luck():
    random = np.random.default_rng(1)
    X = random.normal(size=(40, 14))
    y = random.random(40) < 1 / (1 + np.exp(-1.5 * X[:, 0]))
    named, default = (best_subset(X, y, family="binomial", criterion=c) for c in ("bic", None))
    assert (named.size, named.deviance) == (10, 0)
    assert (default.terms, default.criterion, default.status) == (("x0",), "ebic", "optimal")
    assert best_subset(X, X[:, 0] + X[:, 1] > 0, family="binomial").terms == ("x0", "x1")


def test_a_full_model_that_fits_exactly_gives_no_dispersion():
    random = np.random.default_rng(1)
    X = random.normal(size=(60, 10))
    with pytest.raises(InputError, match="variance"):
        best_subset(X, random.poisson(0.06 * np.exp(0.7 * X[:, 0])), family="quasipoisson")
