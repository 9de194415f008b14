import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pytest

from miqp_select import InputError, Status, average_models, best_subset
from miqp_select.evaluation.comparison import compare
from miqp_select.evaluation.cross_validation import best_subset_cv
from miqp_select.evaluation.stability import selection_stability
from miqp_select.reporting import plots


def row_names(panel):
    return [text.get_text() for text in panel.get_yticklabels()]


def test_criteria_mark_their_winners(path):
    panels = {panel.get_title(): panel for panel in plots.plot_criteria(path).axes}
    assert {"BIC: best at 6", "Cp: best at 10, the cap"} <= panels.keys()
    assert panels["RSS"].lines[0].get_ydata()[7] == pytest.approx(25906548)


def test_inclusion_shows_each_model_with_its_signs(path):
    [panel] = plots.plot_inclusion(path).axes
    cells = dict(zip(row_names(panel), panel.collections[0].get_array()[:, 6], strict=True))
    expected = {"AtBat": 2, "Hits": 1, "Walks": 1, "CRBI": 1, "Division": 2, "PutOuts": 1}
    assert {name: cell for name, cell in cells.items() if cell} == expected


def test_inclusion_of_the_empty_model(players):
    figure = plots.plot_inclusion(best_subset(players, "Salary", k=0))
    assert row_names(figure.axes[0]) == [] and figure._repr_png_().startswith(b"\x89PNG")


def test_residuals_are_those_of_the_fit(players):
    model = best_subset(players, "Salary", weights="Years")
    residuals = plots.plot_residuals(model, players).axes[0].collections[0].get_offsets()[:, 1]
    assert (residuals**2).sum() == pytest.approx(model.rss)


def test_progress_ends_where_the_bound_meets_the_best(model):
    ends = [line.get_ydata()[-1] for line in plots.plot_progress(model).axes[0].lines]
    assert ends == pytest.approx([model.objective] * 2)


def test_cross_validation(players):
    found = best_subset_cv(players, "Salary", max_k=4, folds=3)
    curve, _, chosen = plots.plot_cross_validation(found).axes[0].lines
    np.testing.assert_array_equal(curve.get_ydata(), found.mse)
    assert chosen.get_xydata().tolist() == [[found.k, found.mse.min()]]


def test_comparison(players):
    found = compare(players, "Salary", k=7, methods=["forward", "ridge"], outer_folds=2)
    left, _ = plots.plot_comparison(found).axes
    assert row_names(left) == ["exact", "forward", "ridge *"]
    assert left.patches[1].get_width() == pytest.approx(25954217.1 - 25906548, abs=1)


def test_stability(players):
    found = selection_stability(players, "Salary", k=2, include="Errors", subsamples=4)
    [panel] = plots.plot_stability(found).axes
    assert (row_names(panel)[0], panel.patches[0].get_width()) == ("Errors", 1)
    assert sum(bar.get_width() for bar in panel.patches) == 2


def test_an_unproven_result_says_so(model):
    figure = plots.plot_inclusion(replace(model, status=Status.TIME_LIMIT))
    assert "NOT PROVEN" in figure.get_suptitle()


def test_global_state_is_left_alone(path):
    before = matplotlib.rcParams.copy(), "matplotlib.pyplot" in sys.modules
    assert plots.plot_criteria(path).canvas.manager is None
    assert (matplotlib.rcParams.copy(), "matplotlib.pyplot" in sys.modules) == before


def test_a_cross_validation_stands_for_its_model(players):
    found = best_subset_cv(players, "Salary", max_k=3, folds=3)
    assert plots.plot_residuals(found, players).get_suptitle() == "Residuals of 263 rows"
    assert len(plots.plot_inclusion(found).axes[0].get_yticks()) == found.size


@pytest.mark.parametrize("name", ["criteria", "cross_validation", "comparison", "stability"])
def test_the_wrong_kind_of_result_is_named(model, name):
    with pytest.raises(InputError, match="returns, not a Result"):
        getattr(plots, f"plot_{name}")(model)


def test_a_curve_is_scaled_to_show_its_minimum(path):
    panels = {panel.get_title(): panel for panel in plots.plot_criteria(path).axes}
    (low, high), bic = panels["BIC: best at 6"].get_ylim(), path.table()["bic"]
    assert low < bic[6] and bic[4:].max() < high < bic[1]


def test_importance(players):
    found = average_models(players, "Salary", k=3)
    [panel] = plots.plot_importance(found).axes
    assert [bar.get_width() for bar in panel.patches] == found.table()["importance"].tolist()


def test_calibration_and_the_roc_curve(players):
    from sklearn.metrics import roc_auc_score

    model = best_subset("League ~ Hits + Errors", players, k=2, family="binomial")
    left, right = plots.plot_calibration(model, players).axes
    auc = roc_auc_score(players["League"], model.predict(players))
    x, y = right.lines[0].get_xydata().T
    assert np.diff(x) @ (y[1:] + y[:-1]) / 2 == pytest.approx(auc)
    share = (players["League"] == "N").mean()
    assert left.lines[0].get_xydata().mean(axis=0) == pytest.approx([share, share], abs=0.01)


def test_residuals_of_counts_with_an_offset_make_up_the_deviance(players):
    model = best_subset("HmRun ~ Years + offset(log(AtBat))", players, family="poisson")
    residuals = plots.plot_residuals(model, players).axes[0].collections[0].get_offsets()[:, 1]
    assert (residuals**2).sum() == pytest.approx(model.deviance)
