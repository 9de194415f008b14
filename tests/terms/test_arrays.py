import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from miqp_select import InputError, best_subset, terms
from miqp_select.options import Options
from miqp_select.terms import build_design


@pytest.mark.parametrize(
    "form",
    [
        lambda X, y: (X.tolist(), y.tolist()),
        lambda X, y: (X, y[:, None]),
        lambda X, y: (X.astype("float32"), y),
        lambda X, y: (X.astype(object), y.astype(object)),
        lambda X, y: ((X * 1e8).astype(int), y),
        lambda X, y: (np.ma.masked_array(X), pd.Series(y)),
    ],
)
def test_any_form_of_array_gives_the_same_fit(arrays, form):
    X, y = form(*arrays)
    found, wanted = best_subset(X, y, k=2), best_subset(*arrays, k=2)
    assert found.selected == ("x1", "x4")
    assert_allclose(found.predict(X), wanted.predict(arrays[0]), atol=1e-5)


def test_one_boolean_column():
    result = best_subset([True, False, True, False], [3, 1, 5, 1], k=1)
    assert_allclose(result.predict([False, True]), [1, 4])


def test_floats_are_neither_copied_nor_masked():
    X, y = np.ones((100_000, 100)), np.ones(100_000)
    tracemalloc.start()
    design = build_design(X, y, Options.parse(exclude=[3]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert design.train.X is X
    assert peak < X.size / 2


def test_the_steps_import_in_one_direction():
    order = """
        __init__ frames effects structure candidates samples coding expansions formulas source
        values kinds names expressions notation
    """.split()  # noqa: SIM905
    for path in Path(terms.__file__).parent.glob("*.py"):
        used = re.findall(r"from miqp_select\.terms(?:\.| import )(\w+)", path.read_text("utf-8"))
        assert set(used) <= set(order[order.index(path.stem) + 1 :]), path.name


def test_arrays_need_neither_pandas_nor_formulaic():
    script = """
import sys, numpy as np
from miqp_select.options import Options
from miqp_select.terms import build_design
X, y = np.eye(4), np.ones(4)
build_design(X, y, Options.parse(include=[0], weights=y, validation=1)).schema.coding.encode(X, [0])
assert not {"pandas", "formulaic"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (np.inf, "inf")])
def test_a_bad_value_is_located(arrays, value, word):
    X, y = arrays
    X[7, 2] = value
    with pytest.raises(InputError, match=rf"'x2' is {word}.* row 7"):
        best_subset(X, y)
    y[9] = value
    with pytest.raises(InputError, match=rf"'y' is {word}.* row 9"):
        best_subset(X, y, exclude=[2])


def test_masked_values_are_missing(arrays):
    X, y = arrays
    assert (
        best_subset(np.ma.masked_greater(X, 2), y, missing="drop").criteria.n
        == (X <= 2).all(1).sum()
    )


def test_excluding_is_deleting(arrays):
    X, y = arrays
    X[0, 2] = np.nan
    found = best_subset(X, y, criterion="cp", exclude=np.array([2]))
    wanted = best_subset(np.delete(X, 2, axis=1), y, criterion="cp")
    assert found.objective == pytest.approx(wanted.objective)
    assert_allclose(found.coef, np.insert(wanted.coef, 2, 0))
    assert_allclose(found.predict(X), wanted.predict(np.delete(X, 2, axis=1)))


def test_names_are_exact():
    X = np.random.default_rng(0).normal(size=(30, 12))
    assert best_subset(X, X[:, 10], k=1, include="x1").selected == ("x1",)


def test_support_is_over_columns_with_groups(arrays):
    result = best_subset(*arrays, k=1, groups={"pair": [1, 4]}, exclude=[0])
    assert result.terms == ("pair",)
    assert_array_equal(result.support, [0, 1, 0, 0, 1, 0])


@pytest.mark.parametrize("missing", [False, True])
def test_zero_weight_deletes_a_row(arrays, missing):
    X, y = arrays
    weights = np.arange(60.0)
    wanted = best_subset(X[1:], y[1:], weights=1000 * weights[1:])
    X[0, 0] = np.nan if missing else 1e9
    found = best_subset(X, y, weights=weights)
    assert (found.selected, found.criteria.n) == (wanted.selected, 59)
    assert found.objective == pytest.approx(wanted.objective)
    design = build_design(X, y, Options.parse(weights=weights))
    assert (design.rows.tolist(), design.n_given) == (list(range(1, 60)), 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.r_[1, -2, np.ones(58)]}, "weights has -2 at row 1"),
        ({"weights": np.zeros(60)}, "weights are 0"),
        ({"weights": np.ones(5)}, r"weights has shape \(5,\), but there are 60"),
        ({"include": ["X1"]}, "Did you mean 'x1'"),
        ({"exclude": [6]}, "positions from 0 to 5"),
        ({"exclude": [True, False]}, "give names"),
        ({"include": [1], "exclude": "x1"}, "'x1' is both included and excluded"),
        ({"groups": [0, 0, 1, 1, 2, 2]}, "does not take a label"),
        ({"groups": [[0, 1], [1, 2]]}, "'x1' is in both"),
        ({"groups": {"x0": [1, 2]}}, "already a term"),
        ({"not_both": ["x0", "x1"]}, "list of pairs"),
        ({"needs": [(0, 1)]}, "give a dict"),
        ({"hierarchy": "string"}, "Did you mean 'strong'"),
        ({"fit_intercept": "no"}, "True or False"),
        ({"validation": 1.5}, "share between 0 and 1"),
        ({"validation": 60}, "on each side"),
        ({"validation": np.ones((5, 6))}, r"Give \(X, y\)"),
        ({"test": (np.ones((5, 4)), np.ones(5))}, "test data has 4 columns"),
        ({"data": {}}, "goes with a formula"),
    ],
)
def test_bad_options_are_named(arrays, options, message):
    with pytest.raises(InputError, match=message):
        best_subset(*arrays, **options)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((4, 2)), np.ones(3), r"y has shape \(3,\)"),
        (np.ones((4, 2)), np.ones((4, 2)), r"y has shape \(4, 2\)"),
        (np.ones((4, 2)), None, "y is missing"),
        (np.ones((4, 2)), list("abab"), "must hold numbers"),
        (np.ones((4, 2)), "y", "needs a pandas or Polars"),
        (np.ones((4, 2, 2)), np.ones(4), r"shape \(4, 2, 2\)"),
        (np.ones((0, 2)), np.ones(0), "no rows"),
        (np.ones((4, 2)) * 1j, np.ones(4), "complex"),
        ([[1, 2], [3]], [1, 2], "differ in length"),
    ],
)
def test_bad_shapes_and_types_are_named(X, y, message):
    with pytest.raises(InputError, match=message):
        best_subset(X, y)


def test_predicting_checks_the_width(arrays):
    X, y = arrays
    result = best_subset(X, y)
    assert_allclose(result.predict(X[3]), result.predict(X)[3:4])
    assert_allclose(result.predict(pd.DataFrame(X)), result.predict(X))
    with pytest.raises(InputError, match="has 5 columns, but the model was given 6"):
        result.predict(X[:, 1:])


@pytest.mark.parametrize("sparse", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_arrays_are_fitted_and_predicted(arrays, sparse):
    X, y = arrays
    found, wanted = best_subset(sparse(X), y, test=(sparse(X), y)), best_subset(X, y, test=(X, y))
    assert found.test_mse == pytest.approx(wanted.test_mse)
    assert_allclose(found.predict(sparse(X)), wanted.predict(X))
    with pytest.raises(InputError, match="500,000,000 cells"):
        best_subset(sparse((10**6, 10**3)), y)
