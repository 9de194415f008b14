"""Averages and sets of models, against fitting every subset."""

import itertools
import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import miqp_select as ms
from miqp_select.evaluation import averaging
from miqp_select.options import Options
from miqp_select.problem import build_problem
from miqp_select.terms import build_design


def drawn(seed, kind, p=8, n=40):
    """Data with some trouble in it, and options to go with it."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p)) + random.normal(size=(n, 1)) * random.choice([0, 1, 5])
    X = pd.DataFrame(X * 10.0 ** random.integers(-1, 2, p), columns=[f"x{j}" for j in range(p)])
    y = (X / X.std()) @ (random.normal(size=p) * random.choice([0, 0.3, 3], p))
    y = (y + random.normal(size=n)).to_numpy()
    options = {"criterion": ["bic", "aicc", "ebic", "cp", 0.5, "aic", "hq"][seed % 7]}
    if kind in ("copies", "copies with rules"):
        X["x1"], X["x4"], X["x6"] = 2 * X["x0"], X["x2"] - X["x3"], 1.0
    if kind == "near copies":
        noise = random.normal(size=n)
        X["x1"], y = X["x0"] + 1e-6 * noise, y + noise
    if kind in ("factors", "nested factors", "capped factors"):
        X["x2"], X["x5"] = random.choice(list("abcd"), n), random.choice(list("uvw"), n)
    if kind == "nested factors":
        X["x0"], X["x5"] = (X["x2"] == "a") * 1.0, X["x5"].mask(X["x2"] == "b", "z")
    if kind == "hierarchy":
        X = X.iloc[:, :4]
    if kind == "wide":
        X, y, options = X[:7], y[:7], {"criterion": "aic"}
    if kind in ("binomial", "poisson"):
        X["x2"], y = random.choice(list("abc"), n), (y - y.mean()) / y.std()
        y = random.poisson(np.exp(y)) if kind == "poisson" else y + random.normal(size=n) > 0
        options = {"family": kind, "criterion": ["bic", "aicc"][seed % 2], "needs": {"x1": "x0"}}
    needs = {"needs": {"x1": "x0", "x3": ["x2", "x4"], "x2": "x3"}, "not_both": [("x5", "x7")]}
    options |= {
        "capped": {"k": 3, "include": "x6"},
        "capped factors": {"k": 2, "at_least_one": [["x0", "x2"]]},
        "wide": {"k": 3},
        "rules": needs,
        "copies with rules": needs,
        "hierarchy": {"interactions": True, "hierarchy": ["strong", "weak"][seed % 2]},
        "budget": {"costs": random.uniform(1, 3, p).tolist(), "budget": 7},
        "correlation": {"max_correlation": 0.5},
        "signs": {"signs": "+"},
        "bounds": {"coef_bounds": (-0.2, 0.5)},
        "total": {"coef_sum": 1},
        "weights": {"weights": random.uniform(1, 3, n), "fit_intercept": False},
    }.get(kind, {})
    return X, y, options


KINDS = [
    *("plain", "copies", "near copies", "factors", "nested factors", "capped", "capped factors"),
    *("wide", "rules", "copies with rules", "hierarchy", "budget", "correlation", "signs"),
    *("bounds", "total", "weights", "binomial", "poisson"),
]


def enumerated(X, y, options):
    """Every eligible subset, with its criterion, coefficients and intercept."""
    parsed = Options.parse(n_best=2, **options)
    problem = build_problem(build_design(X, y, parsed), parsed.settings)
    scores = problem.evaluate(np.array([*itertools.product([0, 1], repeat=problem.n_terms)]))
    keys = problem.keys(scores.losses, scores.ranks, scores.subsets.sum(axis=1))
    scores = scores.take(np.isfinite(keys))
    fits = problem.loss.report(scores.fits)
    return scores.subsets, problem.objectives(scores.losses, scores.ranks), *fits[:2]


def weights_of(values):
    weights = np.exp((values.min() - values) / 2)
    return weights / weights.sum()


@pytest.fixture
def sampling(monkeypatch):
    monkeypatch.setattr(averaging, "exact_sums", lambda *_: None)


def test_the_weights_are_those_of_bic_by_its_textbook_formula():
    X, y, _ = drawn(0, "plain", p=6)
    subsets = np.array([*itertools.product([False, True], repeat=6)])
    fitted = []
    for subset in subsets:
        columns = np.column_stack([np.ones(40), X.loc[:, subset]])
        fitted.append(columns @ np.linalg.lstsq(columns, y, rcond=None)[0])
    rss = ((y - np.array(fitted)) ** 2).sum(axis=1)
    weights = weights_of(40 * np.log(rss) + np.log(40) * subsets.sum(axis=1))
    found = ms.average_models(X, y)
    assert found.importance == pytest.approx(weights @ subsets, abs=1e-9)
    assert found.predict(X) == pytest.approx(weights @ fitted, abs=1e-8)
    assert found.table()["importance"].is_monotonic_decreasing
    assert found.result.terms == ms.best_subset(X, y).terms


@pytest.mark.parametrize("kind", KINDS)
def test_exact_sums_match_enumeration(kind):
    for seed in range(7):
        X, y, options = drawn(seed, kind)
        subsets, values, coef, intercept = enumerated(X, y, options)
        weights, found = weights_of(values), ms.average_models(X, y, **options)
        assert found.status == "exact" and not found.importance_se.any()
        assert found.importance == pytest.approx(weights @ subsets, abs=1e-7)
        assert found.coef == pytest.approx(weights @ coef, rel=1e-6, abs=1e-7)
        assert found.intercept == pytest.approx(weights @ intercept, rel=1e-6, abs=1e-7)
        spread = np.sqrt(weights @ (coef - weights @ coef) ** 2)
        assert found.spread == pytest.approx(spread, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_within_lists_what_enumeration_does(kind):
    for seed in range(7):
        X, y, options = drawn(seed, kind)
        subsets, values, *_ = enumerated(X, y, options)
        within = [2, 6, 0.5][seed % 3]
        near = values <= values.min() + within
        found = ms.best_subset(X, y, within=within, **options)
        assert found.status == "optimal"
        listed = {m.subset.tobytes(): w for m, w in zip(found.models, found.weights, strict=True)}
        wanted = dict(
            zip(map(np.ndarray.tobytes, subsets[near]), weights_of(values[near]), strict=True)
        )
        assert listed == pytest.approx(wanted, abs=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_estimates_are_within_their_standard_errors(kind, sampling):
    X, y, options = drawn(seed := KINDS.index(kind), kind)
    subsets, values, coef, _ = enumerated(X, y, options)
    weights, found = weights_of(values), ms.average_models(X, y, max_se=0.01, seed=seed, **options)
    assert found.status == "estimated" and found.importance_se.max() <= 0.01
    assert (abs(found.importance - weights @ subsets) <= 4.5 * found.importance_se + 2e-4).all()
    assert (abs(found.coef - weights @ coef) <= 0.1 * found.spread + 1e-3 * abs(coef).max(0)).all()


def test_modes_that_no_small_step_connects_get_their_shares(sampling):
    # Each of three triples gives the signal, and any part of one is useless.
    random, n = np.random.default_rng(0), 2000
    signal, columns = random.normal(size=n), []
    for _ in range(3):
        a, b = 30 * random.normal(size=(2, n))
        columns += [a, b, signal - a - b + 0.001 * random.normal(size=n)]
    X = np.column_stack([*columns, random.normal(size=(n, 4))])
    y, options = signal + 0.1 * random.normal(size=n), {"k": 5, "criterion": "bic"}
    subsets, values, *_ = enumerated(X, y, options)
    truth = weights_of(values) @ subsets
    assert truth[:9].min() > 0.05
    assert ms.average_models(X, y, max_se=0.005, **options).importance == pytest.approx(
        truth, abs=0.02
    )


def test_a_seed_fixes_the_estimate_whatever_the_threads(sampling):
    X, y, _ = drawn(0, "plain")
    runs = [{"n_jobs": 1}, {"n_jobs": 3}, {"seed": 1}]
    one, same, other = (ms.average_models(X, y, max_se=0.05, **run).importance for run in runs)
    assert (one == same).all() and (one != other).any()


@pytest.mark.parametrize("limit", [0, 0.3])
def test_a_time_limit_leaves_an_estimate_that_says_so(limit):
    X, y, _ = drawn(0, "plain", p=40, n=100)
    with pytest.warns(ms.NotProvenWarning, match="stopped early"):
        found = ms.average_models(X, y, time_limit=limit, max_se=1e-6)
    assert found.status == "time_limit" and found.importance_se.max() > 1e-6
    assert np.isfinite(found.predict(X)).all()


def test_ctrl_c_leaves_an_estimate_that_says_so(monkeypatch):
    def interrupted(*arguments, estimate=averaging.estimated_sums):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        return estimate(*arguments)

    monkeypatch.setattr(averaging, "estimated_sums", interrupted)
    with pytest.warns(ms.NotProvenWarning, match="interrupted"):
        found = ms.average_models(*drawn(0, "plain", p=40, n=100)[:2], max_se=1e-6)
    assert found.status == "interrupted"


def test_the_smallest_problems_and_an_exact_fit():
    X, y, _ = drawn(0, "plain", p=3)
    assert ms.average_models(X, y, k=0).importance.tolist() == [0, 0, 0]
    assert ms.average_models("y ~ 1", X.assign(y=y)).intercept == pytest.approx(y.mean())
    assert ms.average_models(X, 2 * X["x1"].to_numpy()).coef == pytest.approx([0, 2, 0], abs=1e-9)


@pytest.mark.parametrize(
    "options", [{"criterion": "adjr2"}, {"criterion": "press"}, {"ridge": 1}, {"validation": 0.2}]
)
def test_what_gives_no_weights_is_refused(options):
    with pytest.raises(ms.InputError, match=next(iter(options))):
        ms.average_models(*drawn(0, "plain")[:2], **options)


@pytest.mark.parametrize(("exact", "error"), [(True, 1e-6), (False, 0.02)])
def test_probabilities_are_averaged_even_where_some_models_separate(exact, error, request):
    if not exact:
        request.getfixturevalue("sampling")
    X, y, _ = drawn(0, "plain", p=5, n=80)
    y = y + np.random.default_rng(0).normal(size=80) * y.std() > 0
    X["rare"] = 1.0 * (~y & (np.cumsum(~y) <= 3))
    subsets, values, coef, intercept = enumerated(X, y, {"family": "binomial"})
    found = ms.average_models(X, y, family="binomial", max_se=0.01)
    assert 0.05 < (weights_of(values) @ subsets)[-1] < 0.95
    means = expit(X.to_numpy() @ coef.T + intercept) @ weights_of(values)
    assert found.predict(X) == pytest.approx(means, abs=error)
    assert "no finite estimate for rare" in found.notes[-1]


@pytest.mark.parametrize("options", [{"n_best": 500}, {"within": 6, "needs": {"x1": "x0"}}])
def test_a_long_list_from_a_warm_start_is_that_of_enumeration(options):
    X, y, _ = drawn(1, "plain", p=28, n=60)
    found, wanted = (
        ms.best_subset(X, y, k=3, criterion="bic", solver=solver, **options).models
        for solver in ("native", "enumerate")
    )
    assert [model.terms for model in found] == [model.terms for model in wanted]


def test_an_average_is_not_saved_as_its_best_model(small, tmp_path):
    average = ms.average_models(*small)
    with pytest.raises(ms.InputError, match="single model is its result"):
        ms.save(average, tmp_path / "model.json")
    ms.save(average.result, tmp_path / "model.json")
    assert ms.load(tmp_path / "model.json").terms == average.result.terms
