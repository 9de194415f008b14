"""Losing a worker or the driver costs time, never the answer or the proof."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.speed.instances import synthetic
from miqp_select import NotProvenWarning, best_subset
from miqp_select.solvers.native import driver

PROBLEM = {"n": 200, "p": 80, "rho": 0.7, "snr": 0.3}
X, y = synthetic(**PROBLEM)
K = 20


@pytest.fixture(autouse=True)
def short_first_turn(monkeypatch):
    monkeypatch.setattr(driver, "_FIRST_BUDGET", 1e7)


@pytest.fixture(scope="module")
def expected():
    return best_subset(X, y, k=K)


@pytest.fixture
def stopped(tmp_path):
    path = tmp_path / "search.npz"
    with pytest.warns(NotProvenWarning):
        best_subset(X, y, k=K, checkpoint=path, callback=lambda _: True)
    return path


posix_signals = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")


@posix_signals
def test_a_killed_worker(expected):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        alive = list(client.run(os.getpid).values())

        def kill_one(state):
            if state.nodes > expected.nodes / 4 and len(alive) == 2:
                os.kill(alive.pop(), signal.SIGKILL)

        fit = best_subset(X, y, k=K, client=client, callback=kill_one)
    assert len(alive) == 1
    assert (fit.status, fit.selected, fit.rss) == ("optimal", expected.selected, expected.rss)


@posix_signals
def test_a_killed_driver(expected, tmp_path):
    path = tmp_path / "search.npz"
    script = f"""
import os
from benchmarks.speed.instances import synthetic
from miqp_select import best_subset
from miqp_select.solvers.native import driver
driver._CHECKPOINT_SECONDS, driver._FULL_BUDGET = 0, 1e7
die = lambda state: state.nodes > {expected.nodes // 4} and os.kill(os.getpid(), 9)
best_subset(*synthetic(**{PROBLEM}), k={K}, checkpoint={str(path)!r}, callback=die, n_jobs=1)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert np.load(path)["nodes"] > 0 < len(np.load(path)["state"])
    for _ in range(2):  # the second time, the file holds a finished search
        fit = best_subset(X, y, k=K, checkpoint=path)
        assert (fit.status, fit.selected, fit.rss) == ("optimal", expected.selected, expected.rss)


@pytest.mark.parametrize(
    "change", [{"k": K - 1}, {"n_best": 2}, {"include": [1]}, {"gap": 0.1}, {"y": y + (y > 9)}]
)
def test_a_checkpoint_of_something_else_is_refused_and_kept(stopped, change):
    before = stopped.read_bytes()
    with pytest.raises(ValueError, match="other data or other options"):
        best_subset(X, checkpoint=stopped, **{"y": y, "k": K} | change)
    assert stopped.read_bytes() == before


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_cut_off_checkpoint_is_refused(stopped, share):
    stopped.write_bytes(stopped.read_bytes()[: int(share * stopped.stat().st_size)])
    with pytest.raises(ValueError, match="cut off"):
        best_subset(X, y, k=K, checkpoint=stopped)


def test_a_full_disk_costs_neither_the_result_nor_the_old_checkpoint(
    stopped, expected, monkeypatch
):
    def full(_):
        raise OSError(28, "No space left on device")

    def fill_disk(_):
        monkeypatch.setattr(os, "fsync", full)

    fit = best_subset(X, y, k=K, checkpoint=stopped, callback=fill_disk)
    assert fit.selected == expected.selected and "No space left" in fit.notes[-1]
    assert list(stopped.parent.iterdir()) == [stopped]
    with pytest.raises(OSError, match="No space left"):
        best_subset(X, y, k=K, checkpoint=stopped)
    monkeypatch.undo()
    assert best_subset(X, y, k=K, checkpoint=stopped).selected == expected.selected


def test_a_version_1_checkpoint_resumes(tmp_path, request):
    path = tmp_path / "search.npz"
    path.write_bytes(request.path.with_name("checkpoint_version_1.npz").read_bytes())
    data = stored_problem()
    assert len(np.load(path)["state"]) > 0
    assert best_subset(*data, k=14, checkpoint=path).selected == best_subset(*data, k=14).selected


def stored_problem():
    """Whole numbers, so that the data is the same to the bit on every machine."""
    values = (np.arange(1, 50 * 47 + 1) ** 3 % 1009).reshape(50, 47).astype(float)
    return values[:, 1:], values[:, 0]
