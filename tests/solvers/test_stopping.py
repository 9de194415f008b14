import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from benchmarks.speed.instances import synthetic
from miqp_select import NotProvenWarning, best_subset, best_subset_path, progress
from miqp_select.solvers.native import driver


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("limit", [0, 0.3])
def test_a_time_limit_keeps_the_best_with_a_bound(hard, n_jobs, limit):
    with pytest.warns(NotProvenWarning, match="time_limit"):
        fit = best_subset(*hard, k=40, time_limit=limit, n_jobs=n_jobs)
    assert fit.status == "time_limit" and "NOT PROVEN" in repr(fit)
    assert 0 <= fit.bound < fit.objective
    assert fit.gap == pytest.approx(1 - fit.bound / fit.objective)
    assert fit.rss == pytest.approx(((hard[1] - fit.predict(hard[0])) ** 2).sum())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_the_best(hard, n_jobs):
    def press(state):
        if state.nodes > 300:
            signal.raise_signal(signal.SIGINT)

    with pytest.warns(NotProvenWarning):
        fit = best_subset(*hard, k=40, callback=press, n_jobs=n_jobs)
    assert (fit.status, fit.size) == ("interrupted", 40)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_bound_of_a_maximised_criterion_is_above_it(hard):
    with pytest.warns(NotProvenWarning):
        fit = best_subset(*hard, criterion="adjr2", k=40, callback=lambda _: True)
    assert fit.objective < fit.bound <= 1


def test_a_stopped_path_is_marked_in_its_table_and_its_best(hard):
    with pytest.warns(NotProvenWarning):
        path = best_subset_path(*hard, max_k=40, callback=lambda _: True)
    best = path.best("aic")
    assert path.table().loc[40, "status"] == best.status == "interrupted"
    assert best.bound < best.objective


def test_a_looser_gap_has_its_own_status():
    data = synthetic(n=200, p=60, rho=0.7, snr=0.5)
    with pytest.warns(NotProvenWarning, match="gap=0"):
        loose = best_subset(*data, k=15, gap=0.05)
    assert loose.status == "gap_limit" and loose.gap == pytest.approx(0.05)
    assert loose.bound <= best_subset(*data, k=15).rss <= loose.rss


def test_progress_goes_to_stderr_and_never_worsens(hard, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with pytest.warns(NotProvenWarning):
        fit = best_subset(*hard, k=40, progress=True, callback=lambda state: state.nodes > 300)
    printed = capsys.readouterr()
    assert not printed.out and all(word in printed.err for word in ("best", "bound", "gap"))
    _, best, bound, *_ = np.array(fit.history).T
    assert (np.diff(best) <= 0).all() and (np.diff(bound) >= 0).all()


def test_both_starts_are_reported_once_a_search_runs_long(hard):
    with pytest.warns(NotProvenWarning):
        fit = best_subset(*hard, k=40, callback=lambda state: state.nodes > 40_000)
    assert [start.method for start in fit.starts] == ["stepwise", "lasso"]
    for start in fit.starts:
        assert start.beaten == (start.objective > fit.objective * (1 + 1e-8))


def test_the_answer_does_not_depend_on_threads_or_processes():
    X, y = synthetic(n=150, p=60, rho=0.7, snr=0.3)
    X = np.column_stack([X, X[:, :6]])  # ties

    def fit(n_jobs):
        found = best_subset(X, y, k=12, n_best=4, n_jobs=n_jobs)
        return [(model.selected, model.rss) for model in found.models]

    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(fit, [1, 2, 5]))
    answers += joblib.Parallel(2)(joblib.delayed(fit)(n_jobs) for n_jobs in (1, 2))
    assert all(answer == answers[0] for answer in answers)


def test_memory_stays_flat_in_a_long_search(hard):
    held = []

    def watch(state):
        tracemalloc.start()
        held.append(tracemalloc.get_traced_memory()[0])
        return state.nodes > 20_000 and len(held) > 5

    try:
        with pytest.warns(NotProvenWarning):
            best_subset(*hard, k=40, callback=watch, n_jobs=1, start=range(40))
    finally:
        tracemalloc.stop()
    assert held[-1] - held[1] < 1_000_000  # an open subtree takes 10 kB, and the depth varies


@pytest.mark.filterwarnings("ignore::miqp_select.NotProvenWarning")
@pytest.mark.parametrize(
    ("options", "budget"),
    [({"criterion": "aic"}, 1e5), ({"k": 12}, 1e5), ({"criterion": "press"}, 1e7)],
)
def test_the_scout_narrows_the_gap_and_keeps_the_bound_valid(options, budget, monkeypatch):
    data = synthetic(n=120, p=60, rho=0.5)
    monkeypatch.setattr(driver, "_FULL_BUDGET", budget)
    monkeypatch.setattr(driver, "_SCOUT_AFTER", 0)
    states = {}
    for share in 0, 1e9:  # never, and at every turn
        monkeypatch.setattr(driver, "_SCOUT_SHARE", share)
        seen = states[share] = []
        stop = lambda state, seen=seen: seen.append(state) or len(seen) == 20  # noqa: E731
        best_subset(*data, n_jobs=1, callback=stop, **options)
    assert states[0][-1].bound < states[1e9][-1].bound <= best_subset(*data, **options).objective
