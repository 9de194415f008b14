"""Cross-validation, comparison, inference and intervals, for yes/no outcomes and counts."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score
from sklearn.model_selection import KFold

import miqp_select as ms
from miqp_select.options import Options
from miqp_select.splits import make_splits, subsamples
from miqp_select.terms import build_design

FAMILIES = ["binomial", "poisson", "quasipoisson"]
COLUMNS = list("abcd")
pytestmark = pytest.mark.filterwarnings("ignore:p-values and intervals are not valid")


def draw(family, n=240):
    """a and b matter, and so does the offset o."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=COLUMNS)
    frame["o"], frame["w"] = rng.normal(0, 0.4, n), rng.integers(1, 4, n)
    mean = np.exp(1.2 * frame.a - 1.2 * frame.b + frame.o)
    y = rng.random(n) < mean / (1 + mean) if family == "binomial" else rng.poisson(mean)
    return frame.assign(y=1.0 * y)


def peer(family, rows, columns):
    kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    X = rows.assign(one=1.0)[["one", *columns]]
    model = sm.GLM(rows.y, X, kind, offset=rows.o, var_weights=rows.w)
    return model.fit(scale="X2", use_t=True) if family == "quasipoisson" else model.fit()


def options(family):
    return {"family": family, "offset": "o", "weights": "w"}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_curve_is_the_held_out_deviance_of_each_folds_best_subset(family):
    frame = draw(family)
    found = ms.best_subset_cv(frame, "y", folds=KFold(2), **options(family))
    for row, split in zip(found.fold_mse, KFold(2).split(frame), strict=True):
        train, held = (frame.iloc[rows] for rows in split)
        for k in (1, 2):
            fits = (peer(family, train, columns) for columns in itertools.combinations(COLUMNS, k))
            best = min(fits, key=lambda fit: fit.deviance)
            means = best.predict(held.assign(one=1.0)[best.params.index], offset=held.o)
            assert row[k] == pytest.approx(
                best.family.deviance(held.y, means, held.w) / held.w.sum()
            )
    assert found.terms[:2] == ("a", "b") and "cv_deviance" in found.table()


def test_rare_events_are_shared_out_evenly():
    frame = draw("binomial").assign(y=np.arange(240) < 10)
    design = build_design(frame, "y", Options.parse(family="binomial"))
    assert [design.train.y[held].sum() for _, held in make_splits(design, 5)] == [2] * 5
    assert {design.train.y[rows].sum() for rows in subsamples(design, 9, 0.5, 0)} == {5}


def test_one_miss_of_a_separating_fit_does_not_swamp_the_curve():
    frame = draw("binomial", 80)[COLUMNS]
    y = (frame.a > 0) ^ (frame.a == frame.a.max())
    found = ms.best_subset_cv(frame, y, family="binomial")
    assert "a" in found.terms and found.mse.max() < 3


@pytest.mark.parametrize("family", FAMILIES)
def test_split_inference_equals_statsmodels(family):
    frame = draw(family)
    found = ms.split_inference(frame, "y", k=2, **options(family))
    full, less = (peer(family, frame.iloc[found.rows], columns) for columns in ("ab", "a"))
    table = found.table()
    assert table.estimate.tolist() == pytest.approx(full.params.tolist(), rel=1e-5)
    assert table.se.tolist() == pytest.approx(full.bse.tolist(), rel=1e-4)
    assert table[["lower", "upper"]].to_numpy() == pytest.approx(
        full.conf_int().to_numpy(), abs=1e-4
    )
    assert found.term_table().f["b"] == pytest.approx(
        (less.deviance - full.deviance) / full.scale, rel=1e-4
    )
    assert 0 < found.term_table().p_value["b"] < 0.01
    assert ("dispersion" in repr(found)) == (family == "quasipoisson")


def test_a_coefficient_that_diverges_has_no_interval_but_its_term_has_a_test():
    frame = draw("binomial")
    frame["never"] = 1.0 * ((frame.y == 0) & (frame.c > 0))
    found = ms.split_inference("y ~ a + never", frame, family="binomial", k=2)
    assert found.table().se.isna().tolist() == [False, False, True]
    assert found.term_table().p_value["never"] < 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_statsmodels_gets_the_same_model(family):
    frame = draw(family)
    frame["a"] = 1e9 * (frame.a + 1000)
    model = ms.best_subset(frame, "y", k=2, **options(family))
    fit, expected = ms.to_statsmodels(model, frame), peer(family, draw(family), "ab")
    assert fit.params.tolist() == pytest.approx(
        [model.intercept, *model.coefficients.values()], rel=1e-5
    )
    assert (fit.deviance, fit.df_resid) == pytest.approx((model.rss, 237))
    assert fit.pvalues[1:].tolist() == pytest.approx(expected.pvalues[1:].tolist(), rel=1e-2, abs=0)
    assert "Deviance" in str(fit.summary())


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_the_lasso_meets_its_optimality_conditions(family):
    frame = draw(family)
    fit = ms.rivals.lasso(frame, "y", folds=3, **options(family))
    share, X = frame.w / frame.w.sum(), frame[COLUMNS]
    X = (X - share @ X) / np.sqrt(share @ (X - share @ X) ** 2)
    errors, alpha = share * (frame.y - fit.predict(frame)), dict(fit.tuning)["alpha"]
    slopes, signs = (errors @ X).to_numpy(), np.sign(fit.coef[:4])
    assert errors.sum() == pytest.approx(0, abs=1e-6) and signs[:2].tolist() == [1, -1]
    assert slopes[signs != 0] == pytest.approx(alpha * signs[signs != 0], rel=1e-2)
    assert (np.abs(slopes) < 1.01 * alpha).all()


def test_a_comparison_of_classifiers_has_log_loss_and_auc():
    frame = draw("binomial")[[*COLUMNS, "y"]]
    frame["y"] = frame.y.map({0: "no", 1: "yes"})
    train, test, own = frame[:160], frame[160:], {"mine": LogisticRegression(C=1e9, tol=1e-9)}
    found = ms.compare(train, "y", family="binomial", test=test, estimators=own)
    table = found.prediction()
    assert {"stepwise", "lasso"} <= set(table.index) and "ridge" not in table.index
    for method, result, *_ in found.entries[:-1]:
        assert table.log_loss[method] == pytest.approx(log_loss(test.y, result.predict(test)))
        assert table.auc[method] == pytest.approx(roc_auc_score(test.y, result.predict(test)))
    assert table.log_loss["mine"] == pytest.approx(table.log_loss["full_ols"], rel=1e-5)
    assert (found.optimisation().worse_by >= 0).all() and "log_loss" in repr(found)


def test_a_comparison_of_counts_has_the_deviance():
    frame, own = draw("poisson")[[*COLUMNS, "y"]], {"mine": PoissonRegressor(alpha=0, tol=1e-9)}
    given = {"family": "poisson", "methods": ["forward", "full_ols"], "estimators": own}
    found = ms.compare(frame[:160], "y", test=frame[160:], **given)
    expected = mean_poisson_deviance(frame.y[160:], found.result.predict(frame[160:]))
    assert found.prediction().deviance["exact"] == pytest.approx(expected)
    by_folds = ms.compare(frame, "y", outer_folds=2, **given).prediction().deviance
    assert by_folds["mine"] == pytest.approx(by_folds["full_ols"], rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_stability(family):
    found = ms.selection_stability(draw(family), "y", subsamples=6, **options(family))
    assert found.frequencies[:2].tolist() == [1, 1] and found.status == "optimal"


def test_intervals_for_counts_are_whole_and_grow_with_the_mean():
    frame = draw("poisson", 600)
    model = ms.best_subset(frame[:300], "y", family="poisson", offset="o", intervals=True)
    table = ms.forecast(model, frame[300:]).sort_values("prediction")
    assert table.prediction.tolist() == pytest.approx(sorted(model.predict(frame[300:])))
    assert (table[["lower", "upper"]] % 1 == 0).all(axis=None) and table.lower.min() == 0
    widths = table.upper - table.lower
    assert widths.iloc[-1] > 3 * widths.iloc[0]
    assert 0.85 < frame.y[table.index].between(table.lower, table.upper).mean() < 0.97


def test_counts_ahead_feed_on_their_predictions():
    rng, y = np.random.default_rng(0), [20]
    for _ in range(150):
        y.append(rng.poisson(2 * (y[-1] + 1) ** 0.8))
    frame = pd.DataFrame({"y": y})
    model = ms.best_subset("y ~ log1p(lag(y, 1))", frame, family="quasipoisson", intervals=True)
    table = ms.forecast(model, frame, periods=3)
    second = np.exp(model.intercept + model.coef[0] * np.log1p(table.prediction[1]))
    assert table.prediction[2] == pytest.approx(second)
    assert (table.upper - table.lower).is_monotonic_increasing


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda *a, **k: ms.compare(*a, methods=["ridge"], **k),
            "ridge is for least squares.*lasso",
        ),
        (ms.rivals.pcr, "pcr is for least squares"),
        (lambda *a, **k: ms.rivals.forward(*a, criterion="pvalue", **k), "criterion='aic'"),
        (lambda *a, **k: ms.best_subset(*a, intervals=True, **k), "no useful prediction interval"),
        (
            lambda *a, **k: ms.forecast(ms.best_subset(*a, **k), a[0]),
            "no useful prediction interval",
        ),
    ],
)
def test_what_does_not_apply_is_refused(call, message):
    with pytest.raises(ms.InputError, match=message):
        call(draw("binomial"), "y", family="binomial")


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validation_sees_tiny_rates(family):
    frame = draw("poisson").assign(w=1e8)
    found = ms.best_subset_cv(frame[COLUMNS], frame.y / 1e8, weights=frame.w, family=family)
    assert {"a", "b"} <= set(found.terms)


def test_statsmodels_has_the_same_likelihood_for_shares():
    frame = draw("poisson").assign(w=lambda frame: frame.y + frame.w)
    frame["y"] /= frame.w
    found = ms.best_subset("y ~ a + b", frame, family="binomial", weights="w", criterion="aic")
    assert ms.to_statsmodels(found, frame).aic == pytest.approx(found.objective)


def test_poisson_intervals_need_whole_counts():
    frame = draw("poisson")
    with pytest.raises(ms.InputError, match="whole counts"):
        ms.best_subset(frame[COLUMNS], frame.y / 3, family="poisson", intervals=True)
