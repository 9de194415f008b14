import signal

import pandas as pd
import pyomo.environ as pyo
import pytest

from miqp_select import NotProvenWarning, best_subset
from miqp_select.model import build_model

MODULES = {"scip": "pyscipopt", "gurobi": "gurobipy", "cplex": "cplex"}


@pytest.fixture(params=MODULES)
def name(request):
    pytest.importorskip(MODULES[request.param])
    return request.param


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"criterion": "bic", "start": []},
        {"k": 2, "n_best": 2, "signs": "+", "at_most_one": [[0, 2]]},
        {"k": 3, "coef_sum": 1, "coef_bounds": (0, 0.5), "start": []},
        {"validation": 20, "costs": [0] * 6, "budget": 0},
    ],
    ids=str,
)
def test_each_solver_proves_the_optimum(make_data, name, options):
    X, y = make_data(p=6)
    fit = best_subset(X, y, solver=name, **options)
    expected = best_subset(X, y, solver="enumerate", **options)
    assert (fit.status, fit.solver) == ("optimal", name)
    assert [model.terms for model in fit.models] == [model.terms for model in expected.models]


@pytest.mark.parametrize("name", ["gurobi", "cplex"], indirect=True)
@pytest.mark.parametrize("how", ["time_limit", "interrupted"])
def test_a_stop_keeps_the_solvers_best_subset(make_data, name, how):
    presses = [signal.SIGINT] * (how == "interrupted")  # once, since CPLEX can swallow it

    def callback(state):
        if state.nodes and presses:
            signal.raise_signal(presses.pop())

    X, y = make_data(n=60, p=55, noise=5, shared=3)
    options = {"time_limit": 1.0 if how == "time_limit" else 60, "callback": callback}
    with pytest.warns(NotProvenWarning):
        fit = best_subset(X, y, k=20, solver=name, start=[], **options)
    assert fit.status == how
    assert fit.size > 0 or not fit.nodes
    assert 0 < fit.bound < fit.rss


@pytest.mark.parametrize(
    "options",
    [
        {"k": 2, "groups": {"g": [1, 4]}, "needs": {0: [5]}},
        {"k": 3, "coef_bounds": (0.7, 2), "at_most_one": [[0, 2]], "ridge": 2.0},
        {"validation": 20, "at_least_one": [[4, 5]]},
        {"validation": 20, "signs": "+"},
        {"k": 3, "coef_sum": 50, "max_correlation": 0.55},
        {"k": 4, "interactions": 2, "costs": [3, 2, 2, 1, 1e9, 2], "budget": 5},
    ],
    ids=str,
)
def test_the_textbook_model_has_the_same_optimum(make_data, options):
    pytest.importorskip("pyscipopt")
    X, y = make_data(p=6)
    model = build_model(X, y, **options)
    pyo.SolverFactory("scip_direct").solve(model)
    expected = best_subset(X, y, solver="enumerate", **options)
    assert model.loss() == pytest.approx(expected.objective, rel=1e-4)


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize(("solver", "file"), [("gurobi", "lp"), ("gurobi", "mps"), ("scip", "nl")])
def test_the_textbook_model_solves_through_files(make_data, solver, file, labels):
    if solver == "gurobi":
        pytest.importorskip("gurobipy")
    interface = pyo.SolverFactory(solver, solver_io=file)
    if not interface.available(exception_flag=False):
        pytest.skip(f"{solver} is not installed as a program")
    X, y = make_data(p=5)
    X = pd.DataFrame(X, columns=["a b", "a_b", "a[b]", "it's", "größe, m²"])
    model, expected = build_model(X, y, k=3), best_subset(X, y, k=3)
    interface.solve(model, symbolic_solver_labels=labels)
    assert tuple(term for term in X if model.z[term].value > 0.5) == expected.terms
    assert model.loss() == pytest.approx(expected.rss, rel=1e-4)


def test_scip_writes_no_log_that_could_fill_a_pipe(make_data, monkeypatch):
    pytest.importorskip("pyscipopt")
    from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

    solve, logs = ScipDirect.solve, []

    def logged(*arguments, **options):
        results = solve(*arguments, **options)
        logs.append(results.solver_log)
        return results

    monkeypatch.setattr(ScipDirect, "solve", logged)
    best_subset(*make_data(p=6), k=3, solver="scip")
    assert logs and not any(logs)
