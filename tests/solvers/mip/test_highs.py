import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest

from benchmarks.speed.instances import synthetic
from miqp_select import InputError, NotProvenWarning, best_subset, best_subset_path
from miqp_select.solvers.mip import highs, sharing


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"criterion": "bic"},
        {"criterion": "aicc"},
        {"criterion": "cp"},
        {"k": 3, "n_best": 4},
        {"k": 3, "ridge": 5.0, "include": [7], "exclude": [0]},
        {"criterion": "aic", "groups": {"g": [1, 5, 6]}},
        {"k": 3, "groups": {"g": [1, 5]}, "needs": {0: [7]}, "not_both": [(2, 3)]},
    ],
    ids=str,
)
def test_highs_alone_finds_and_proves_the_optimum_from_a_bad_start(make_data, highs_alone, options):
    X, y = make_data(p=10)
    fit, native = (
        best_subset(X, y, solver="highs", start=[], **options),
        best_subset(X, y, **options),
    )
    assert fit.nodes > 0
    assert [model.status for model in fit.models] == ["optimal"] * len(native.models)
    assert [model.terms for model in fit.models] == [model.terms for model in native.models]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_work_is_shared_as_the_note_says(monkeypatch, n_jobs):
    monkeypatch.setattr(sharing, "_FEW", 12)
    answers, solve = [], highs.Milp.solve
    monkeypatch.setattr(highs.Milp, "solve", lambda *a: answers.append(solve(*a)) or answers[-1])
    X, y = synthetic(n=100, p=45, real=8, rho=0.8, snr=0.5)
    fit = best_subset(X, y, k=12, solver="highs", start=[], n_jobs=n_jobs)
    assert (fit.status, fit.terms) == ("optimal", best_subset(X, y, k=12).terms)
    solved, nodes, closed, _ = map(int, re.findall(r"\d+", fit.notes[-1].replace(",", "")))
    assert solved == sum(answer.bound >= -highs.PRECISION for answer in answers) > (n_jobs == 1)
    assert nodes == fit.nodes == sum(answer.nodes for answer in answers) > solved
    assert closed > 0


def test_highs_gets_the_subproblem_of_the_best_subset(make_data, monkeypatch):
    met, solve = [], highs.Milp.solve
    monkeypatch.setattr(highs.Milp, "solve", lambda *a: met.append(solve(*a)) or met[-1])
    fit = best_subset(*make_data(n=300, p=40), k=8, solver="highs")
    assert any((subset == fit.subset).all() for answer in met for subset in answer.subsets)


def test_a_subproblem_that_takes_too_long_is_split_further(make_data, monkeypatch):
    monkeypatch.setattr(sharing, "_MOST_EFFORT", 40)
    X, y = make_data(p=20, noise=3)
    fit = best_subset(X, y, k=8, solver="highs")
    assert (fit.status, fit.terms) == ("optimal", best_subset(X, y, k=8).terms)


def test_a_path_equals_the_native_one(make_data, either_way):
    X, y = make_data()
    path = best_subset_path(X, y, solver="highs", start=[])
    assert path.status == "optimal"
    assert [fit.terms for fit in path] == [fit.terms for fit in best_subset_path(X, y)]


@pytest.mark.parametrize("options", [{}, {"k": 2}, {"groups": {"g": [0, 9]}}], ids=str)
@pytest.mark.parametrize("held_out", [5, 40])
def test_the_hold_out_optimum_equals_the_native_one(make_data, either_way, held_out, options):
    X, y = make_data(n=80, p=10)
    fit = best_subset(X, y, validation=held_out, solver="highs", start=[], **options)
    assert fit.status == "optimal"
    assert fit.terms == best_subset(X, y, validation=held_out, **options).terms


def test_highs_receives_and_accepts_the_warm_start(make_data, highs_alone, monkeypatch, tmp_path):
    starts, receive, log = [], highspy.Highs.setSolution, tmp_path / "highs.log"

    def spy(self, count, places, values):
        starts.append(values[np.argsort(places)][:12])  # the terms come before the sizes
        return receive(self, count, places, values)

    monkeypatch.setattr(highspy.Highs, "setSolution", spy)
    logging = {"log_to_console": False, "log_file": str(log), "output_flag": True}
    monkeypatch.setattr(highs, "OPTIONS", highs.OPTIONS | logging)
    fit = best_subset(*make_data(p=12), k=6, solver="highs")
    assert [start.method for start in fit.starts] == ["stepwise", "lasso"]
    assert starts[0].tolist() == fit.subset.tolist()
    # HiGHS has a best solution before its first node.
    first_report = next(line for line in log.read_text().splitlines() if "0.00%" in line)
    assert abs(float(first_report.split()[5])) < 1e-4


def test_a_gap_gives_a_valid_bound(make_data, highs_alone):
    X, y = make_data(p=12)
    with pytest.warns(NotProvenWarning):
        fit = best_subset(X, y, k=6, solver="highs", start=[], gap=0.2)
    assert fit.status == "gap_limit"
    assert 0.79 * fit.rss <= fit.bound <= best_subset(X, y, k=6).rss


@pytest.mark.parametrize("how", ["time limit", "callback", "ctrl-c"])
def test_a_stop_inside_a_milp_keeps_the_best_subset(make_data, highs_alone, monkeypatch, how):
    X, y = make_data(n=100, p=70, noise=5, shared=3)
    solving, solve = [], highs.Milp.solve
    monkeypatch.setattr(highs.Milp, "solve", lambda *given: solving.append(1) or solve(*given))

    def callback(_):
        if solving and how == "ctrl-c":
            signal.raise_signal(signal.SIGINT)
        return bool(solving) and how == "callback"

    limit = 1.0 if how == "time limit" else None
    with pytest.warns(NotProvenWarning):
        fit = best_subset(X, y, k=20, solver="highs", time_limit=limit, callback=callback)
    assert fit.status == ("time_limit" if limit else "interrupted")
    assert 0 < fit.bound < fit.rss


def test_threads_solve_side_by_side_and_keep_their_output(make_data, highs_alone, capfd):
    X, y = make_data()

    def solve(k):
        return best_subset(X, y, k=k, solver="highs", callback=lambda _: print("seen", k))

    with ThreadPoolExecutor(3) as executor:
        fits = list(executor.map(solve, range(2, 8)))
    assert [fit.terms for fit in fits] == [best_subset(X, y, k=k).terms for k in range(2, 8)]
    output = capfd.readouterr().out
    assert output.count("seen") == sum(len(fit.history) - 1 for fit in fits)
    assert "HiGHS" not in output


def test_cross_validated_errors_are_refused(make_data):
    with pytest.raises(InputError, match="'press' is not quadratic"):
        best_subset(*make_data(), criterion="press", solver="highs")


def test_pyomo_is_imported_only_when_used():
    code = "import sys, miqp_select.api; sys.exit('pyomo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
