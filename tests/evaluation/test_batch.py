"""Folds and subsamples on threads and on a cluster, and stopping them."""

import signal

import numpy as np
import pytest

from miqp_select import NotProvenWarning
from miqp_select.evaluation import batch
from miqp_select.evaluation.comparison import compare
from miqp_select.evaluation.cross_validation import best_subset_cv
from miqp_select.evaluation.stability import selection_stability


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **settings) as client:
        yield client


@pytest.fixture
def ctrl_c(monkeypatch):
    """Pressed once, as soon as a batch waits for its first tasks."""
    wait = batch.wait

    def pressed(*arguments):
        monkeypatch.setattr(batch, "wait", wait)
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(batch, "wait", pressed)


def test_answers_do_not_depend_on_where_they_run(frame, client):
    places = {"n_jobs": 1}, {"n_jobs": 3}, {"client": client}
    curves = [best_subset_cv("y ~ .", frame, **place).fold_mse for place in places]
    draws = [selection_stability(frame, "y", subsamples=6, **place).subsets for place in places]
    errors = [compare(frame, "y", methods=["ridge"], **place).table().mse for place in places]
    for first, *rest in (curves, errors):
        assert all(np.allclose(first, other, rtol=1e-10) for other in rest)
    assert all((draws[0] == other).all() for other in draws)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_ctrl_c_keeps_a_model(unprovable, ctrl_c, client, on_cluster):
    place = {"client": client} if on_cluster else {"n_jobs": 2}
    with pytest.warns(NotProvenWarning, match="interrupted"):
        found = best_subset_cv(*unprovable, max_k=20, **place)
    assert (found.status, len(found.fold_mse)) == ("interrupted", 2)
    assert "only 2 of the 10 folds" in " ".join(found.notes)
    assert np.isfinite(found.predict(unprovable[0])).all()


@pytest.mark.parametrize("function", [compare, selection_stability])
def test_ctrl_c_during_the_search_on_all_rows(unprovable, ctrl_c, function):
    with pytest.warns(NotProvenWarning, match="interrupted"):
        found = function(*unprovable, k=20)
    assert (found.status, found.n_proven, found.result.size) == ("interrupted", 0, 20)
    assert "NOT PROVEN" in repr(found)


def test_progress_counts_the_folds(arrays, monkeypatch):
    lines = []
    monkeypatch.setattr(batch.StatusLine, "show", lambda _, text: lines.append(text))
    best_subset_cv(*arrays, folds=3, progress=True)
    assert any(line.startswith("folds: 3 of 3 done") for line in lines)
