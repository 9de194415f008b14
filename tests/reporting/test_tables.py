import pytest

from miqp_select import InputError, best_subset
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
