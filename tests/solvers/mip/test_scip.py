import pyomo.environ as pyo
import pytest

from miqp_select import best_subset
from miqp_select.model import build_model

pytest.importorskip("pyscipopt")


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"criterion": "bic", "start": []},
        {"k": 2, "n_best": 2, "signs": "+", "at_most_one": [[0, 2]]},
        {"validation": 20, "costs": [0] * 6, "budget": 0},
    ],
    ids=str,
)
def test_scip_proves_the_optimum(make_data, options):
    X, y = make_data(p=6)
    fit = best_subset(X, y, solver="scip", **options)
    expected = best_subset(X, y, solver="enumerate", **options)
    assert (fit.status, fit.solver) == ("optimal", "scip")
    assert [model.terms for model in fit.models] == [model.terms for model in expected.models]


@pytest.mark.parametrize(
    "options",
    [
        {"k": 2, "groups": {"g": [1, 4]}, "needs": {0: [5]}},
        {"k": 3, "coef_bounds": (0.7, 2), "at_most_one": [[0, 2]], "ridge": 2.0},
        {"validation": 20, "at_least_one": [[4, 5]]},
    ],
    ids=str,
)
def test_the_textbook_model_has_the_same_optimum(make_data, options):
    X, y = make_data(p=6)
    model = build_model(X, y, **options)
    pyo.SolverFactory("scip_direct").solve(model)
    expected = best_subset(X, y, solver="enumerate", **options)
    assert model.loss() == pytest.approx(expected.objective, rel=1e-4)


def test_scip_writes_no_log_that_could_fill_a_pipe(make_data, monkeypatch):
    from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

    solve, logs = ScipDirect.solve, []

    def logged(*arguments, **options):
        results = solve(*arguments, **options)
        logs.append(results.solver_log)
        return results

    monkeypatch.setattr(ScipDirect, "solve", logged)
    best_subset(*make_data(p=6), k=3, solver="scip")
    assert logs and not any(logs)
