"""Whatever names a winner agrees with the search, and a default call is never nearly saturated."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from miqp_select import InputError, NotProvenWarning, best_subset, best_subset_path


def test_a_penalty_that_falls_near_the_full_model():
    corners = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    sets = [list(some) for m in range(1, 5) for some in itertools.combinations(range(4), m)]
    effects = np.column_stack([corners[:, some].prod(axis=1) for some in sets])
    X, y = effects[:, :8], 3 * effects[:, :7].sum(axis=1) + effects[:, 12]
    best = best_subset_path(X, y).best("ebic")
    assert (best.status, best.size) == ("optimal", 8)
    assert best.objective == pytest.approx(73.132, abs=1e-3)


def test_a_table_marks_only_the_best_model_where_terms_differ_in_width():
    random, unmarked = np.random.default_rng(0), 0
    for _ in range(25):
        frame = pd.DataFrame(random.normal(size=(60, 3)), columns=["a", "b", "y"])
        codes = random.integers(8, size=60)
        frame["g"] = np.array(list("stuvwxyz"))[codes]
        frame["y"] += 0.45 * frame.a + random.normal(0, 0.5, 8)[codes]
        path, best = best_subset_path(frame, "y"), best_subset(frame, "y")
        marked = [fit.terms for fit in path if path.winners["bic"] == fit.size]
        assert marked == [fit.terms for fit in path if fit.terms == best.terms]
        assert pickle.loads(pickle.dumps(path)).best().terms == best.terms
        unmarked += not marked and "No size is marked best by" in path.notes[-1]
    assert unmarked


@pytest.mark.parametrize(("rows", "columns", "copies"), [(30, 28, 1), (20, 24, 2), (40, 33, 1)])
def test_a_default_call_refuses_columns_that_crowd_the_rows(rows, columns, copies):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    X, y = np.tile(X, (copies, 1)), np.tile(3 * X[:, 0] + random.normal(size=rows), copies)
    with pytest.raises(InputError, match="saturated model") as refusal:
        best_subset(X, y)
    remedy = {option.name: option.value for option in refusal.value.options}
    assert "x0" in best_subset(X, y, k=min(remedy["k"], 4), criterion=remedy["criterion"]).terms


def test_a_named_criterion_keeps_its_meaning():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(14, 12)), random.normal(size=14)
    fits = [best_subset(X, y, criterion="bic", solver=name) for name in ("native", "enumerate")]
    assert fits[0].terms == fits[1].terms and fits[0].size > 6


def test_saturation_is_counted_in_columns():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"f{j}": random.choice(list("abcde"), 24) for j in range(10)})
    frame["y"] = random.normal(size=24)
    with pytest.raises(InputError, match="saturated model"):
        best_subset(frame, "y", criterion="bic", k=8)
    assert best_subset(frame, "y", criterion="bic", k=3).df <= 12


def test_a_stopped_path_fits_nothing_more(hard, monkeypatch):
    """So that it ends promptly however large its models are."""
    from miqp_select.problem.core import Scorer

    def stop(_):
        monkeypatch.setattr(Scorer, "evaluate", None)
        return True

    with pytest.warns(NotProvenWarning):
        path = best_subset_path(*hard, max_k=150, callback=stop)
    assert path[150].rss == pytest.approx(np.sum((hard[1] - path[150].predict(hard[0])) ** 2))
