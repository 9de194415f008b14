"""Messages keep their fields, and each front end words them."""

import pickle

import numpy as np
import pandas as pd
import pytest

from miqp_select import InputError, NotProvenWarning, best_subset
from miqp_select.cli.messages import in_flags
from miqp_select.errors import Advice, Function, Option, Row, say


@pytest.mark.parametrize(
    ("message", "python", "command"),
    [
        (
            say("{k=}, {gap=}, {--n_jobs}", k=np.int64(3)),
            "k=3, gap=, n_jobs",
            "--k 3, --gap, --jobs",
        ),
        (say("{time=}", time="dose time=3"), "time='dose time=3'", "--time 'dose time=3'"),
        (say("{lags=}", lags={"x": 2}), "lags={'x': 2}", "--lags x=2"),
        (
            say("{coef_bounds=}", coef_bounds=(0.0, None)),
            "coef_bounds=(0.0, None)",
            "--coef-bounds 0:",
        ),
        (say("{not_both=}", not_both=[[1, 2]]), "not_both=[[1, 2]]", "--not-both 1,2"),
        (say("{test=}", test=np.ones(9)), "test=<ndarray>", "--test"),
        (say("{callback=}"), "callback=", "callback="),  # there is no such flag
        (say("{x}", x=Option("costs", -1, "a")), "costs['a']=-1", "--costs: a is -1"),
        (say("{best_subset_cv()}"), "best_subset_cv", "fit --cv"),
        (say("{x}", x=Row(3, 5)), "row 3 (index 5)", "row 5"),
        (say("{x}", x=Advice("this", say("{--k}"))), "this", "--k"),
        (say("{x}!", x=say("{--k} {n:,}", n=1000)), "k 1,000!", "--k 1,000!"),
        (say("{x}", x="k=3 {k=} best_subset"), "k=3 {k=} best_subset", "k=3 {k=} best_subset"),
    ],
)
def test_wordings_survive_pickling(message, python, command):
    error = pickle.loads(pickle.dumps(InputError(message)))
    assert (str(error), in_flags(error.message)) == (python, command)


def test_an_error_has_fields():
    X, y = pd.DataFrame({"a": [1, np.nan, 3, 5]}, index=list("pqrs")), [1, 2, 4, 3]
    with pytest.raises(InputError) as caught:
        best_subset(X, y, max_k=-1)
    first = caught.value.options[0]
    assert (first.name, first.value) == ("max_k", -1)
    assert caught.value.functions == (Function("best_subset"),)
    with pytest.raises(InputError) as caught:
        best_subset(X, y)
    assert caught.value.rows == (Row(1, "q"),)


def test_an_error_about_a_value_that_cannot_be_pickled_can_be():
    with pytest.raises(InputError) as caught:
        best_subset([[1.0]], [1.0], k=lambda: 2)
    caught.value.__context__ = None  # which is pickled too, once Dask has been imported
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith("k=<function>: give a whole")


def test_a_warning_points_at_the_caller():
    X = np.random.default_rng(0).normal(size=(80, 61))
    with pytest.warns(NotProvenWarning) as caught:
        best_subset(X[:, 1:], X[:, 0], k=20, time_limit=0)
    assert caught[0].filename == __file__
