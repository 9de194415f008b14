import numpy as np
import pandas as pd
import pytest

from miqp_select import InputError, best_subset, best_subset_cv, compare, rivals, split_inference
from miqp_select.estimators import BestSubsetCV
from miqp_select.options import Options
from miqp_select.splits import fold, make_splits, subsamples
from miqp_select.terms import build_design

IN_TIME = {"time": "year", "panel": "firm"}


@pytest.fixture
def panel():
    """Unbalanced, and in no order."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame([(f, y) for y in range(8) for f in range(11)], columns=["firm", "year"])
    frame = frame.sample(frac=0.9, random_state=0).reset_index(drop=True)
    frame["x"], frame["z"] = rng.normal(size=(2, len(frame)))
    return frame.assign(y=frame.x + rng.normal(size=len(frame)))


def design_of(frame, **options):
    return build_design(frame, "y", Options.parse(**options))


@pytest.mark.parametrize("groups", [None, "firm", "pair of years"])
def test_a_panel_trains_on_whole_earlier_periods(panel, groups):
    labels = {"firm": panel.firm, "pair of years": panel.year // 2}.get(groups)
    design = design_of(panel, **IN_TIME)
    splits = make_splits(design, 3, labels)
    assert len(splits) == 3
    for train, held in splits:
        train, held = design.rows[train], design.rows[held]
        assert panel.year[train].max() < panel.year[held].min()
        if labels is None:
            assert len(held) == panel.year.isin(panel.year[held]).sum()
        else:
            assert set(labels[train]).isdisjoint(labels[held])


def test_every_caller_gets_the_same_windows(panel):
    windows = [
        (np.flatnonzero(panel.year < y), np.flatnonzero(panel.year == y)) for y in range(3, 8)
    ]
    curve = best_subset_cv(panel, "y", folds=windows, **IN_TIME).mse
    assert best_subset_cv(panel, "y", **IN_TIME).mse == pytest.approx(curve)
    estimator = BestSubsetCV(options=IN_TIME).fit(panel.drop(columns="y"), panel.y)
    assert estimator.cv_result_.mse == pytest.approx(curve)
    tuned = rivals.ridge(panel, "y", folds=windows, **IN_TIME).tuning
    assert rivals.ridge(panel, "y", **IN_TIME).tuning == tuned
    one, other = (
        compare(panel, "y", methods=[], outer_folds=f, **IN_TIME) for f in (None, windows)
    )
    assert one.entries[0].mse == pytest.approx(other.entries[0].mse)


def test_a_lag_in_a_formula_puts_the_rows_in_time(panel):
    one = best_subset_cv("y ~ x + lag(y, 1)", data=panel)
    assert one.mse == pytest.approx(best_subset_cv("y ~ x", data=panel, lags={"y": 1}).mse)


def test_the_exact_kfold_error_does_not_train_on_the_future_unasked(panel):
    with pytest.raises(InputError, match="train on the future"):
        best_subset(panel, "y", criterion="kfold", **IN_TIME)
    assert "x" in best_subset(panel, "y", criterion="kfold", folds=panel.year, **IN_TIME).terms


def test_inference_selects_on_the_earlier_periods(panel):
    rows = split_inference(panel, "y", **IN_TIME).rows
    assert sorted(rows) == np.flatnonzero(panel.year >= 4).tolist()


def test_subsamples_draw_whole_periods(panel):
    design = design_of(panel, **IN_TIME)
    for rows in subsamples(design, 5, 0.5, 0):
        years = panel.year[design.rows[rows]]
        assert (years.nunique(), len(rows)) == (4, panel.year.isin(years).sum())


def test_a_single_period_has_no_past(panel):
    with pytest.raises(InputError, match="too few periods"):
        best_subset_cv(panel[panel.year == 1], "y", **IN_TIME)


def test_a_factor_sits_out_only_where_a_new_level_is_held_out(panel):
    design = design_of(panel.assign(era=(panel.year // 3).astype(str)), **IN_TIME)
    assert [fold(design, split)[2] for split in make_splits(design, 5)] == [[2], [], [], [2], []]


def test_copies_of_a_row_stay_together_unless_the_response_is_discrete(panel):
    twice = pd.concat([panel, panel])
    for _, held in make_splits(design_of(twice), 5):
        assert set(np.unique(held % len(panel), return_counts=True)[1]) == {2}
    discrete = (twice[["x", "z", "y"]] > 0).astype(float)
    assert {len(held) for _, held in make_splits(design_of(discrete), 2)} == {len(panel)}
