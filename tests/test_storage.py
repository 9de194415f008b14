import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from miqp_select import InputError, Status, best_subset, best_subset_cv, best_subset_path, rivals
from miqp_select.storage import load, save, to_dict

# Written by the first release. Never regenerate it: later releases must open it as it is.
VERSION_1 = Path(__file__).parent / "terms" / "model_version_1.json"
VERSION_2 = VERSION_1.with_name("model_version_2.json")  # nor this one


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.uniform(1, 5, 50), "b c": rng.normal(size=50)})
    data["g"] = rng.choice(["None", "1", "é"], 50)
    return data.assign(y=np.exp(data.a * (data.g == "1") + data["b c"] + rng.normal(size=50) / 9))


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ a * g + `b c` + I(a^2)", {"n_best": 3, "needs": {"a": ["g"]}}),
        ("y ~ 0 + .", {"k": np.int64(3), "split_factors": True, "lags": 1, "logs": True}),
        ("y ~ I(" + " + ".join(["a"] * 99) + ")", {"criterion": 0.5, "time_limit": np.inf}),
        ("y ~ 1", {}),
        ("scale(y) ~ poly(a, 3) * factor(g) + scale(`b c`)", {"missing": "impute", "k": 3}),
    ],
)
def test_a_loaded_model_is_the_same(frame, tmp_path, formula, options):
    result = best_subset(formula, data=frame, **options)
    save(result, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert (loaded.schema, to_dict(loaded)) == (result.schema, to_dict(result))
    assert repr(loaded) == repr(result)
    for found, wanted in zip(loaded.models, result.models, strict=True):
        assert_array_equal(found.predict(frame), wanted.predict(frame))


def test_an_unproven_model_on_arrays_stays_so_in_strict_json(frame, tmp_path):
    X = frame[["a", "b c"]].to_numpy()
    result = replace(best_subset(X, frame.y, k=1), status=Status.TIME_LIMIT, bound=-np.inf)
    save(result, tmp_path / "model.json")
    strict((tmp_path / "model.json").read_text(encoding="utf-8"))
    loaded = load(tmp_path / "model.json")
    assert (loaded.status, loaded.bound) == ("time_limit", -np.inf)
    assert_array_equal(loaded.predict(X), result.predict(X))
    summary = strict(json.dumps(to_dict(result)))
    assert (summary["status"], summary["bound"]) == ("time_limit", None)
    assert (summary["selected"], summary["rss"]) == (list(result.selected), result.rss)


def test_version_1_still_opens():
    """The model is y = 1 + 2 log(a) + 3 [g is B] + a [g is B] - (b one row earlier)."""
    result = load(VERSION_1)
    found = result.predict({"a": [1, 1, np.e], "b": [5, 7, 0], "g": ["A", "B", "A"]})
    assert_allclose(found, [np.nan, 0, -4], atol=1e-9)
    assert result.status == "optimal"


def test_version_2_still_opens():
    """It is y = z + 1 + 2a + 3 [g is B]. A missing a adds 6, and a missing g adds 5."""
    result = load(VERSION_2)
    new = {"a": [1, np.nan, 0], "g": ["B", "A", None], "z": [0, 0, 0]}
    assert_allclose(result.predict(new), [6, 7, 6], atol=1e-9)
    assert_allclose(result.schema.coding.offset_of(new | {"z": [1, 2, 3]}), [1, 2, 3])


def test_every_field_of_a_result_is_stored(frame, tmp_path):
    result = best_subset(frame, "y", n_best=2, test=frame)
    save(result, tmp_path / "model.json")
    assert_equal(
        vars(load(tmp_path / "model.json")) | {"runners_up": ()}, vars(result) | {"runners_up": ()}
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "", "not a miqp-select model"),
        (lambda text: "a,b\n1,2\n", "not a miqp-select model"),
        (lambda text: '{"version": 1}', "not a miqp-select model"),
        (lambda text: '{"a":' * 100_000, "not JSON"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"log"', '"eval"'), "damaged"),
        (lambda text: text.replace('"crossing": 0', '"crossing": 9'), "has no level"),
        (lambda text: text.replace('"g[B]":', '"g[Z]":'), "do not match"),
        (lambda text: text.replace('"optimal"', '"fine"'), "damaged.*status"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "bad.json")


def test_a_path_is_not_a_model(frame, tmp_path):
    with pytest.raises(InputError, match="pick one"):
        save(best_subset_path(frame, "y"), tmp_path / "model.json")


@pytest.mark.parametrize("search", [best_subset_cv, rivals.forward, rivals.lasso, rivals.pcr])
def test_cross_validated_and_heuristic_models_are_saved(frame, tmp_path, search):
    found = search(frame, "y")
    save(found, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert (loaded.status, to_dict(loaded)) == (found.status, to_dict(found))
    assert_array_equal(loaded.predict(frame), found.predict(frame))
