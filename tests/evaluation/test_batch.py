"""Folds and subsamples on threads and on a cluster, and stopping them."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from miqp_select import NotProvenWarning, best_subset
from miqp_select.evaluation import batch
from miqp_select.evaluation.comparison import compare
from miqp_select.evaluation.cross_validation import best_subset_cv
from miqp_select.evaluation.stability import selection_stability
from miqp_select.options import Options
from miqp_select.workers import open_executor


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


def test_time_left_over_goes_to_the_searches_that_ran_out():
    def search(needs, settings):
        limit = settings.search.time_limit
        status = "optimal" if limit >= needs else "time_limit"
        return SimpleNamespace(status=status, seconds=min(limit, needs))

    job, needs = batch.Batch(Options.parse(time_limit=1000, n_jobs=1).settings), [400, 1, 1, 1]
    first = job.run(search, needs, "")
    assert first[0].status == "time_limit"
    assert job.prove(search, needs, first, "", job.seconds_left)[0].status == "optimal"


@pytest.fixture
def empty_cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 0, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_with_no_workers_or_a_closed_one_costs_no_result(arrays, empty_cluster):
    X = np.random.default_rng(0).normal(size=(100, 46))
    curve, hard = best_subset_cv(*arrays).mse, best_subset(X[:, 1:], X[:, 0], k=12)
    for _ in ("no workers", "closed"):
        assert best_subset_cv(*arrays, client=empty_cluster).mse == pytest.approx(curve)
        found = best_subset(X[:, 1:], X[:, 0], k=12, client=empty_cluster)
        assert (found.terms, found.status) == (hard.terms, "optimal")
        empty_cluster.close()


@pytest.mark.parametrize("closing", ["client", "cluster"])
def test_tasks_that_a_closing_cluster_holds_are_run_here(empty_cluster, closing):
    cluster = empty_cluster.cluster
    cluster.scale(1)
    empty_cluster.wait_for_workers(1)
    cluster.scheduler.handle_worker_status_change("paused", *cluster.scheduler.workers, "test")
    with open_executor(Options.parse(client=empty_cluster).settings) as workers:
        task = workers.submit(abs, -3)
        (cluster if closing == "cluster" else empty_cluster).close()
        assert task.result(30) == 3


def test_overlapping_calls_leave_blas_as_they_found_it():
    """In a process of its own, since any thread that has set a limit keeps others from doing so."""
    code = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg, threadpoolctl
from miqp_select.workers import one_blas_thread
count = lambda: max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
before, threads = count(), [ThreadPoolExecutor(1), ThreadPoolExecutor(1)]
for order in (threads, threads[::-1]):
    for step, wanted in ((one_blas_thread.__enter__, 1), (one_blas_thread.__exit__, before)):
        for thread in order:
            thread.submit(step).result()
        assert count() == wanted
"""
    env = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
