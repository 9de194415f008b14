"""Options: what each function shows, what it refuses, and what type checkers see."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import miqp_select
from miqp_select import InputError, best_subset, best_subset_cv, best_subset_path, rivals
from miqp_select.options import Options

ROOT = Path(miqp_select.__file__).parent
OWN = "best_subset best_subset_path best_subset_cv compare selection_stability split_inference"
FUNCTIONS = [getattr(miqp_select, name) for name in [*OWN.split(), "build_model", "solve_model"]]
FUNCTIONS += [miqp_select.average_models]
FUNCTIONS += [getattr(rivals, name) for name in rivals.__all__ if name.islower()]
EVERY_OPTION = list(inspect.signature(best_subset).parameters)[2:]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5))
    return X, X[:, 1] + rng.normal(size=40)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_shows_its_options_and_refuses_the_others(function):
    first, *shown = inspect.signature(function).parameters.values()
    assert first.default is first.empty and len(shown) > 5
    for option in shown:
        assert re.search(rf"^{option.name} : default .*\n    \w", function.__doc__, re.MULTILINE)
    for name in set(EVERY_OPTION) - {option.name for option in shown}:
        with pytest.raises(InputError, match=f"{function.__name__} cannot honour {name}=7"):
            function(None, **{name: 7})
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_refusal_has_a_near_match_or_a_remedy(data):
    with pytest.raises(InputError, match="Did you mean 'max_k'"):
        best_subset_path(*data, maxk=2)
    with pytest.raises(InputError, match="Give the largest size as k="):
        best_subset(*data, max_k=2)


def test_an_option_at_its_default_is_as_good_as_left_out(data):
    assert best_subset_cv(*data, max_k=1, k=None, criterion=None).terms == ("x1",)


def test_the_data_is_passed_as_to_any_function(data):
    X, y = data
    assert best_subset(y=y, X=X).terms == best_subset(X, y=y).terms == ("x1",)
    for values, named in [((), {}), ((X, y, 2), {}), ((X, y), {"y": y})]:
        with pytest.raises(TypeError):
            best_subset(*values, **named)


@pytest.mark.parametrize("name", sorted(set(EVERY_OPTION) - {"weights", "offset"}))
def test_an_array_in_the_wrong_place_gets_a_short_error_that_names_the_option(data, name):
    frame = pd.DataFrame(data[0]).assign(y=data[1])
    with pytest.raises(InputError, match=name) as caught:
        best_subset(frame, "y", **{name: data[1]})
    assert len(str(caught.value)) < 200


@pytest.mark.parametrize("name", ["k", "ridge", "gap", "criterion", "n_jobs", "budget", "lags"])
@pytest.mark.parametrize("value", [True, np.True_, np.array([1.5]), np.nan])
def test_only_numbers_are_numbers(data, name, value):
    with pytest.raises(InputError, match=name):
        best_subset(*data, **{name: value})


def test_numpy_values_become_plain_ones(data):
    given = {"k": np.int32(2), "ridge": np.float32(0.5), "fit_intercept": np.False_}
    found = dict(best_subset(*data, include=np.array([3]), **given).options)
    assert found == {"k": 2, "ridge": 0.5, "fit_intercept": False, "include": [3]}
    assert [type(found[name]) for name in given] == [int, float, bool]


def test_settings_are_frozen_and_hold_no_data():
    rows = np.ones(100_000)
    options = Options.parse(k=2, weights=rows, offset=rows.tolist(), validation=(rows, rows))
    assert len(pickle.dumps(options.settings)) < 1000
    with pytest.raises(AttributeError):
        options.settings.objective.k = 3
    changed = options.settings.but(k=3, time_limit=1)
    assert (changed.objective.k, changed.search.time_limit) == (3, 1)
    assert (options.settings.objective.k, changed.minimised()) == (2, "validation")


def test_the_manual_lists_every_option():
    manual = "".join(page.read_text("utf-8") for page in (ROOT.parent / "docs").glob("*.md"))
    assert [name for name in EVERY_OPTION if not re.search(rf"`{name}\b", manual)] == []


PROGRAM = """
from miqp_select import BestSubsetRegressor, best_subset, best_subset_cv, rivals
best_subset([[1.0]], [1.0], k=2, include=["a", 1], hierarchy="weak", lags={"a": [1, 12]})
best_subset_cv("y ~ .", data=None, max_k=2, rule="1se")
rivals.stepwise([[1.0]], [1.0], criterion="pvalue", p_enter=0.1, from_full=True)
BestSubsetRegressor(3, powers=2)
best_subset([[1.0]], [1.0], timelimit=2)  # wrong
best_subset([[1.0]], [1.0], k="two")  # wrong
best_subset([[1.0]], [1.0], hierarchy="string")  # wrong
best_subset_cv([[1.0]], [1.0], criterion="aic")  # wrong
rivals.lasso([[1.0]], [1.0], k=2)  # wrong
BestSubsetRegressor(power=2)  # wrong
"""


def test_mypy_rejects_a_misspelt_or_mistyped_option(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    # Only the modules that declare these signatures are read, which takes seconds.
    homes = {inspect.getmodule(f).__file__ for f in (*FUNCTIONS, miqp_select.BestSubsetRegressor)}
    files = ["program.py", ROOT / "__init__.py", ROOT / "options", *homes]
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", "--no-site-packages", *files]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    rejected = {int(line) for line in re.findall(r"^program.py:(\d+): error", report, re.MULTILINE)}
    assert rejected == {i for i, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}
