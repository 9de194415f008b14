import numpy as np
import pandas as pd
import pytest

from miqp_select import BestSubsetRegressor, InputError, best_subset
from miqp_select.reporting.refitting import to_statsmodels
from miqp_select.reporting.tables import top_models


def test_top_models_differ_from_the_best(model):
    second = top_models(model).loc[2]
    assert (second["added"], second["removed"]) == ("CHmRun, CRuns, CWalks", "CRBI")
    assert (round(second["rss"]), round(second["difference"], 4)) == (25136930, 0.3017)


@pytest.mark.parametrize("options", [{}, {"weights": "Years"}, {"fit_intercept": False}])
def test_statsmodels_gets_the_same_fit_and_a_warning(players, options):
    pytest.importorskip("statsmodels")
    model = best_subset(players, "Salary", **options)
    with pytest.warns(UserWarning, match="not valid"):
        fit = to_statsmodels(model, players)
    assert fit.params[list(model.coefficients)].to_dict() == pytest.approx(model.coefficients)
    assert fit.ssr == pytest.approx(model.rss)


def test_statsmodels_is_not_given_a_ridge_fit(players):
    pytest.importorskip("statsmodels")
    with pytest.raises(InputError, match="ridge"):
        to_statsmodels(best_subset(players, "Salary", k=2, ridge=1), players)


@pytest.mark.parametrize("weights", [None, "w"])
def test_statsmodels_gets_the_same_fit_on_badly_scaled_columns(weights):
    smf = pytest.importorskip("statsmodels.formula.api")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"year": rng.uniform(1990, 2020, 200), "w": rng.uniform(1, 2, 200)})
    u = (frame.year - 2005) / 10
    frame["y"] = u - 3 * u**2 + u**3 + 0.05 * rng.normal(size=200)
    model = best_subset("y ~ year", frame, powers=3, weights=weights)
    with pytest.warns(UserWarning, match="not valid"):
        fit = to_statsmodels(model, frame)
    own = frame.w if weights else 1.0
    peer = smf.wls("y ~ u + I(u**2) + I(u**3)", frame.assign(u=u), weights=own).fit()
    assert fit.params.tolist() == pytest.approx([model.intercept, *model.coefficients.values()])
    for name in ("ssr", "df_resid", "rsquared_adj", "fvalue", "aic"):
        assert getattr(fit, name) == pytest.approx(getattr(peer, name))
    assert fit.tvalues.iloc[-1] == pytest.approx(peer.tvalues.iloc[-1])
    assert 1000 * fit.HC1_se.iloc[-1] == pytest.approx(peer.HC1_se.iloc[-1])
    assert "year" in str(fit.summary())


def test_statsmodels_takes_a_default_estimators_result(players):
    pytest.importorskip("statsmodels")
    X, y = players.drop(columns="Salary"), players.Salary
    model = BestSubsetRegressor().fit(X[y.notna()], y.dropna()).result_
    with pytest.warns(UserWarning, match="not valid"):
        assert to_statsmodels(model, X, y).ssr == pytest.approx(model.rss)
    with pytest.raises(InputError, match="frequency weights"):
        to_statsmodels(model, X, y, weights=X.Years)
