import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

from miqp_select import best_subset, best_subset_path
from miqp_select.criteria import CRITERIA


def test_a_result_is_immutable_even_after_pickling(small):
    fit = best_subset(*small, n_best=2, callback=lambda _: None)
    for result in fit, pickle.loads(pickle.dumps(fit, protocol=4)):
        assert result.selected == ("x0", "x3", "x5")
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.rss = 0
        for array in result.coef, result.support, result.runners_up[0].coef:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


def test_names_stay_text_in_a_notebook(small):
    frame = pd.DataFrame(small[0]).rename(columns={0: "<script>"})
    for found in best_subset(frame, small[1]), best_subset_path(frame, small[1]):
        assert "&lt;script&gt;" in found._repr_html_() and "<script>" not in found._repr_html_()


@pytest.mark.parametrize("groups", [None, [[0, 1, 2], [5, 6]]])
@pytest.mark.parametrize("criterion", [*CRITERIA, 3.5])
def test_a_paths_best_is_the_criterions_optimum(mtcars, criterion, groups):
    path = pickle.loads(pickle.dumps(best_subset_path(*mtcars, groups=groups)))
    best, direct = path.best(criterion), best_subset(*mtcars, criterion=criterion, groups=groups)
    assert (best.selected, best.status) == (direct.selected, "optimal")
    assert (best.objective, best.bound) == pytest.approx((direct.objective, direct.objective))


def test_the_table_marks_winners(mtcars):
    table = best_subset_path(*mtcars).table()
    assert table.loc[3, "terms"] == "wt, qsec, am"
    assert {"aic", "bic", "cp"} <= set(table.loc[3, "best_by"].split())


def test_a_path_starts_at_the_included_terms(small):
    path = best_subset_path(*small, include=[1, 2], max_k=20)
    assert (path[2].selected, path[20].size) == (("x1", "x2"), 8)
    with pytest.raises(IndexError, match="sizes 2 to 20"):
        path[1]


def test_a_validation_score_is_never_shown_as_test_error(small):
    X, y = small
    held = {"validation": (X[30:45], y[30:45]), "test": (X[45:], y[45:])}
    fit, path = best_subset(X[:30], y[:30], **held), best_subset_path(X[:30], y[:30], **held)
    assert fit.objective == pytest.approx(np.mean((y - fit.predict(X))[30:45] ** 2))
    assert fit.test_mse == pytest.approx(np.mean((y - fit.predict(X))[45:] ** 2))
    assert "selection score" in repr(fit) and "selection_score" in path.table()
    assert path.best().selected == path[8].selected == fit.selected
    with pytest.raises(ValueError, match="does not apply"):
        path.best("bic")


def test_a_level_only_in_test_rows_gives_no_test_error(small):
    frame = pd.DataFrame({"g": ["a", "b"] * 30, "x": small[0][:, 0]})
    frame["y"] = 9 * (frame.g == "a") + small[1]
    with pytest.raises(ValueError, match="test"):
        best_subset(frame, "y", test=frame.assign(g="c"))
    errors = best_subset_path(frame, "y", test=frame.assign(g="c")).table().test_mse
    assert errors.isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": -1}, "k=-1"),
        ({"k": 2.5}, "whole number"),
        ({"criterion": "bci"}, "Did you mean 'bic'"),
        ({"criterion": -2}, "criterion=-2"),
        ({"timelimit": 3}, "Did you mean 'time_limit'"),
        ({"n_best": 0}, "n_best=0"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"gap": 2}, "gap=2"),
        ({"ridge": 1}, "ridge="),
        ({"include": [0, 1, 2], "k": 2}, "x0, x1, x2"),
        ({"validation": 9, "criterion": "aic"}, "two objectives"),
        ({"folds": 5}, "kfold"),
        ({"solver": "natve"}, "natve"),
        ({"start": ["x9"]}, "x9"),
        ({"client": "localhost"}, "Client"),
        ({"solver": "highs", "checkpoint": "file"}, "native"),
    ],
)
def test_bad_options_are_named(small, options, message):
    with pytest.raises(ValueError, match=message):
        best_subset(*small, **options)
