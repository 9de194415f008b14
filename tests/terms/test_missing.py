"""Missing values: which of them cost rows, and how they are imputed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from miqp_select import InputError, best_subset, best_subset_cv, model_data
from miqp_select.options import Options
from miqp_select.terms import build_design


def design(X, y=None, **options):
    return build_design(X, y, Options.parse(**options))


@pytest.fixture
def holed(frame):
    frame.loc[:14, "a"], frame.loc[10:29, "g"] = np.nan, None
    return frame


@pytest.mark.parametrize("value", [0.0, 2.5, "level", np.nan])
@pytest.mark.parametrize("options", [{}, {"interactions": True, "k": 4}, {"split_factors": True}])
def test_a_constant_costs_no_rows(frame, value, options):
    padded = frame.assign(z=pd.Series(value, frame.index[70:]))
    found, wanted = best_subset(padded, "y", **options), best_subset(frame, "y", **options)
    assert (found.criteria.n, found.terms) == (120, wanted.terms)
    assert "z (constant)" in found.notes[0]


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": "h", "needs": {"c": "h"}},
        {"include": "a", "not_both": [("a", "c")]},
        {"include": "a", "needs": {"a": "b"}, "at_most_one": [["b", "c"]]},
        {"costs": {"c": 11}, "budget": 10},
        {"costs": {"c": 6, "a": 6}, "budget": 10, "include": "log(a)"},
    ],
)
def test_what_is_ruled_out_costs_no_rows(frame, options):
    frame.loc[:29, "c"] = np.nan
    found = design(frame, "y", logs=True, **options)
    assert len(found.rows) == 120
    assert "c (ruled out), log(c) (ruled out)" in found.schema.notes[0]


def test_a_constant_costs_no_validation_rows(frame):
    found = design(frame[:90].assign(z=1), "y", validation=frame[90:].assign(z=np.nan))
    assert len(found.validation.y) == 30


def test_what_can_be_chosen_costs_its_rows(frame):
    frame.loc[:29, "c"], frame["one"] = np.nan, frame.c[10:] * 0 + 1
    assert len(design(frame, "y", costs={"c": 10}, budget=10).rows) == 90
    assert len(design("y ~ 0 + a + one", data=frame).rows) == 110
    assert len(design("y ~ a:one", data=frame).rows) == 110


def test_imputing_is_a_mean_with_an_indicator_and_a_level(holed):
    result = best_subset(holed, "y", missing="impute", k=3)
    filled = holed.assign(a=holed.a.fillna(holed.a.mean()), m=holed.a.isna(), g=holed.g.fillna("Z"))
    wanted = best_subset("y ~ a + b + g + m", data=filled, k=4)
    assert (result.terms, result.df, result.criteria.n) == (("a", "b", "g"), 6, 120)
    assert list(result.coefficients) == ["a", "b", "g[B]", "g[C]", "g[(missing)]", "missing(a)"]
    assert_allclose(list(result.coefficients.values()), wanted.coef)
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(holed), wanted.predict(filled))
    assert len(model_data(result, holed, as_fitted=True).y) == 120
    assert "imputed in a (15), g (20)" in result.notes[0]


def test_a_column_that_was_complete_is_imputed_in_new_rows(frame, arrays):
    result = best_subset(frame, "y", missing="impute", weights="c")
    usual = {"b": np.average(frame.b, weights=frame.c), "g": frame.groupby("g").c.sum().idxmax()}
    assert_allclose(
        result.predict(frame.assign(b=np.nan, g=None)), result.predict(frame.assign(**usual))
    )
    X, y = arrays
    result = best_subset(X, y, missing="impute")
    assert_allclose(result.predict(np.full((1, 6), np.nan)), [y.mean()])


def test_coef_still_lines_up_with_an_array(arrays):
    X, y = arrays
    X[:5, 1] = np.nan
    result = best_subset(X, y, missing="impute", k=2)
    assert np.flatnonzero(result.coef).tolist() == [1, 4, 6]


@pytest.mark.parametrize("first", [5, 40])
def test_a_fold_imputes_as_a_fit_on_its_rows_would(holed, first):
    """From row 40 on, nothing is missing."""
    formula, options = "y ~ a * b + log(a) + g", {"missing": "impute", "weights": "c"}
    part, held = design(formula, data=holed, **options).fold(
        np.arange(first, 120), np.arange(first)
    )
    alone = design(formula, data=holed[first:], test=holed[:first], **options)
    for found, wanted in ((part.train, alone.train), (held, alone.test)):
        found = pd.DataFrame(found.X, columns=part.schema.columns)
        assert_allclose(found[list(alone.schema.columns)], wanted.X)
        assert not found.drop(columns=list(alone.schema.columns)).any(axis=None)


def test_held_out_rows_give_no_values(holed):
    found = design("y ~ a", data=holed[::-1], missing="impute", validation=60)
    assert_allclose(found.validation.X[-15:], holed.a[60:].mean())


def test_cross_validation_keeps_the_rows(holed):
    holed.loc[50, "b"] = np.nan
    found = best_subset_cv(holed, "y", missing="impute")
    assert (found.terms, found.result.criteria.n) == (("a", "b", "g"), 120)


@pytest.mark.parametrize(
    ("options", "rows"),
    [({"criterion": "press"}, [50]), ({"criterion": "kfold", "folds": np.arange(120) % 4}, [1, 5])],
)
def test_missing_values_in_one_fold_bar_no_term(frame, options, rows):
    frame.loc[rows, ["b", "g"]], frame.loc[:9, "a"] = None, np.nan
    result = best_subset("y ~ a + b + g", data=frame, missing="impute", **options)
    assert list(result.coefficients) == ["a", "b", "g[B]", "g[C]", "missing(a)"]


def test_built_terms_share_an_indicator_only_where_hierarchy_brings_it(holed):
    def indicators(**options):
        found = design("y ~ a * b + I(a^2) + log(a)", data=holed, missing="impute", **options)
        return [found.schema.columns[j] for j in found.indicators]

    assert indicators() == ["missing(a)", "missing(log(a))"]
    assert len(indicators(hierarchy="none")) == 4


def test_only_missing_candidates_are_imputed(holed):
    holed.loc[50, "y"] = np.nan
    found = design("y ~ lag(a, 2)", data=holed, missing="impute")
    assert_array_equal(found.rows, np.delete(np.arange(120), [0, 1, 50]))
    holed.loc[60, "a"] = -1
    with pytest.raises(InputError, match=r"'log\(a\)' is nan at row 60"):
        design("y ~ log(a)", data=holed, missing="impute")
