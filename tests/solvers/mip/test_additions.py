"""Constraints that are added to the textbook model: who solves them, and whether rightly."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
import scipy.optimize

from miqp_select import InputError
from miqp_select.model import build_model, solve_model
from miqp_select.solvers.mip import splitting
from miqp_select.solvers.mip.linear_rows import least_squares_within

# Each gives expressions that must be at most 0, from lists of the z and the coefficients.
NATIVE = {
    "needs": lambda z, b: [z[0] - z[4]],
    "needs one of two": lambda z, b: [z[3] - z[2] - z[4], z[2] + z[4] - 2 * z[3]],
    "an unused term's rule": lambda z, b: [z[2] - z[3] - z[4], z[3] + z[4]],
    "forced, and not both": lambda z, b: [1 - z[4], 2 * z[0] + 3 * z[1] - 4],
    "at least two": lambda z, b: [2 - z[2] - z[3] - z[4]],
    "a huge rebate": lambda z, b: [z[0] + z[1] + z[2] - 1e9 * z[4] - 1],
    "never binds": lambda z, b: [z[0] - z[1] - 1],
    "big-M": lambda z, b: [b[0] - 0.5 * z[0], -0.3 * z[1] - b[1]],
    "a least size if used": lambda z, b: [1.5 * z[0] - b[0], z[1] - 2 * b[1]],
    "a bound that only the term's use meets": lambda z, b: [b[4] - z[4] + 0.8],
    "a bound that excludes 0": lambda z, b: [0.2 - b[4]],
    "bounds that cross if used": lambda z, b: [2 * z[0] - b[0], b[0] - z[0]],
    "one value if used": lambda z, b: [0.3 * z[0] - b[0], 3 * b[0] - 0.9 * z[0]],
    "a sum": lambda z, b: [2 * sum(b) - 3, 1.5 - sum(b), sum(b) - 7],
}
FOR_HIGHS = {
    "an order": lambda z, b: [b[0] - b[3]],
    "another term's z": lambda z, b: [b[0] - 0.2 - 1e9 * z[4]],
    "a capped sum": lambda z, b: [sum(b) - 0.2],
    "part of a sum": lambda z, b: [b[0] + b[4] - 3, 3 - b[0] - b[4]],
    "a sum that counts terms": lambda z, b: [sum(b) - 0.1 * sum(z), 0.1 * sum(z) - sum(b)],
    "with signs": lambda z, b: [b[0] + b[2] - 1, *(-own for own in b)],
}


def best_rss(X, y, added):
    """Over every subset of at most 3, and every choice of rows that hold as equalities."""
    X, y, p, best = X - X.mean(axis=0), y - y.mean(), X.shape[1], np.inf
    for z in map(np.array, itertools.product([0, 1], repeat=p)):
        base, used = np.array(added(z, np.zeros(p)), float), np.eye(p)[z > 0]
        normals = np.array([added(z, unit) - base for unit in used]).reshape(-1, len(base)).T
        A = X @ used.T
        for tight in itertools.product([False, True], repeat=len(base)) if z.sum() <= 3 else ():
            rows = normals[list(tight)]
            system = np.block([[A.T @ A, rows.T], [rows, np.zeros((len(rows),) * 2)]])
            b = np.linalg.lstsq(system, np.append(A.T @ y, -base[list(tight)]))[0][: len(used)]
            if (normals @ b + base <= 1e-9).all():
                best = min(best, np.sum((y - A @ b) ** 2))
    return best


def with_added(X, y, added, **options):
    model, names = build_model(X, y, k=3, **options), [f"x{j}" for j in range(X.shape[1])]
    model.added = pyo.ConstraintList()
    for row in added([model.z[name] for name in names], [model.beta[name] for name in names]):
        model.added.add(row <= 0)
    return model


@pytest.mark.parametrize("case", NATIVE | FOR_HIGHS)
def test_each_kind_goes_to_the_right_solver_and_is_exact(make_data, either_way, case):
    (X, y), added = make_data(p=5), (NATIVE | FOR_HIGHS)[case]
    model, expected = with_added(X, y, added), best_rss(X, y, added)
    assert solve_model(model).solver == ("native" if case in NATIVE else "highs")
    for solver in "auto", "highs", "enumerate":
        fit = solve_model(model, solver=solver, start=[])
        assert (fit.status, fit.rss) == ("optimal", pytest.approx(expected))
        assert min(row.uslack() for row in model.added.values()) > -1e-9


def test_the_native_solver_refuses_other_rows(make_data):
    with pytest.raises(InputError, match="solver='native' takes"):
        solve_model(with_added(*make_data(), FOR_HIGHS["an order"]), solver="native")


@pytest.mark.parametrize("spare_places", [1, 1000])
def test_subsets_that_a_row_spoils_fix_nothing(make_data, either_way, monkeypatch, spare_places):
    monkeypatch.setattr(splitting, "_SPARE_PLACES", spare_places)
    model = with_added(*make_data(n=200, p=12), lambda z, b: [b[0] - b[1], b[2] + b[3]])
    fit, expected = (solve_model(model, solver=s, n_best=2) for s in ("highs", "enumerate"))
    assert fit.status == "optimal"
    assert [one.terms for one in fit.models] == [one.terms for one in expected.models]


def test_a_term_held_at_zero_is_not_eligible_under_rows_either(make_data):
    X, y = make_data(p=5)
    signs = with_added(X, y, lambda z, b: [], signs="+")
    idle_row = with_added(X, y, lambda z, b: [b[0] + b[1] - 100], signs="+")
    native, highs = (solve_model(model, n_best=12) for model in (signs, idle_row))
    assert highs.solver == "highs"
    assert [one.terms for one in highs.models] == [one.terms for one in native.models]


def test_a_fit_that_stops_short_is_noticed(monkeypatch):
    random = np.random.default_rng(0)
    X, y, normals = random.normal(size=(9, 4)), random.normal(size=9), random.normal(size=(3, 4))
    given = X, y, normals, -np.ones(3), np.outer([-np.inf, np.inf], np.ones(4))
    right = least_squares_within(*given)
    # All three rows as equalities are feasible, but one of them need not bind.
    assert np.sum(normals @ right < -1.001) > 0
    monkeypatch.setattr(scipy.optimize, "nnls", lambda A, b, maxiter: (np.ones(3), 0.0))
    assert least_squares_within(*given) == pytest.approx(right)
    short = scipy.optimize.OptimizeResult(x=np.zeros(3))
    monkeypatch.setattr(scipy.optimize, "lsq_linear", lambda *_, **__: short)
    with pytest.raises(InputError, match="could not be fitted reliably"):
        least_squares_within(*given)
