import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from miqp_select import InputError, best_subset
from miqp_select.evaluation.inference import split_inference


def test_split_intervals_cover_on_noise_and_naive_ones_do_not():
    rng, split, naive = np.random.default_rng(0), [], []
    for _ in range(300):
        X, y = rng.normal(size=(60, 20)), rng.normal(size=60)
        table = split_inference(X, y, k=3).table()[1:]
        split += list((table.lower < 0) & (table.upper > 0))
        chosen = X[:, best_subset(X, y, k=3).support]
        lower, upper = sm.OLS(y, sm.add_constant(chosen)).fit().conf_int()[1:].T
        naive += list((lower < 0) & (upper > 0))
    assert np.mean(split) == pytest.approx(0.95, rel=1e-6, abs=0.02)
    assert np.mean(naive) < 0.75


@pytest.mark.parametrize("intercept", ["1", "0"])
def test_equals_statsmodels_on_the_inference_rows(frame, intercept):
    frame["w"], frame["a"] = np.linspace(1, 3, 90), frame.a + 10
    frame.loc[2, "a"] = np.nan
    formula = f"y ~ {intercept} + g + a"
    found = pickle.loads(pickle.dumps(split_inference(formula, frame, weights="w", level=0.9)))
    rows = frame.iloc[found.rows]
    peer, table = smf.wls(formula, rows, weights=rows.w).fit(), found.table()
    assert table.estimate.to_numpy() == pytest.approx(peer.params.to_numpy())
    assert table.p_value.to_numpy() == pytest.approx(peer.pvalues.to_numpy(), rel=1e-6, abs=0)
    assert table[["lower", "upper"]].to_numpy() == pytest.approx(peer.conf_int(0.1).to_numpy())
    assert found.sigma == pytest.approx(peer.scale**0.5)
    without = smf.wls(f"y ~ {intercept} + a", rows, weights=rows.w).fit()
    assert found.term_table().f["g"] == pytest.approx(peer.compare_f_test(without)[0])


def test_selection_never_sees_the_inference_rows(arrays):
    X, y = arrays
    first = split_inference(X, y)
    y[first.rows] = 100 * X[first.rows, 0]
    assert split_inference(X, y).result.coefficients == first.result.coefficients


def test_an_undetermined_coefficient_is_named(arrays):
    X, y = arrays
    X[split_inference(X, y).rows, 4] = 1
    found = split_inference(X, y, k=2)
    assert found.table().estimate.isna().tolist() == [True, False, True]
    assert "(intercept), x4" in repr(found)


def test_the_empty_model_still_gives_sigma(arrays):
    found = split_inference(*arrays, k=0)
    assert found.sigma == pytest.approx(arrays[1][found.rows].std(ddof=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"share": 1}, "share=1"), ({"share": 0.97}, "Lower share"), ({"ridge": 1}, "ridge=1")],
)
def test_refusals(arrays, options, message):
    with pytest.raises(InputError, match=message):
        split_inference(*arrays, **options)
