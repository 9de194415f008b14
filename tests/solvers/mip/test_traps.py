"""Ways in which a MILP solver calls a wrong subset optimal."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest

from miqp_select import InputError, NotProvenWarning, best_subset
from miqp_select.solvers.mip import highs, sharing
from miqp_select.workers import unless_stopped

pytestmark = pytest.mark.usefixtures("highs_alone")


def assert_proves(X, y, **options):
    fit = best_subset(X, y, solver="highs", start=[], **options)
    assert fit.status == "optimal"
    assert fit.terms == best_subset(X, y, solver="enumerate", **options).terms
    return fit


@pytest.mark.parametrize("noise", [1e-3, 1e-7])
def test_a_loss_that_is_tiny_beside_the_response(make_data, noise):
    assert_proves(*make_data(p=10, noise=noise), k=6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_extreme_units(make_data, unit):
    X, y = make_data(p=10)
    assert_proves(X * np.logspace(-7, 7, 10), y * unit, k=5)


def test_huge_coefficient_bounds_do_not_become_big_ms(make_data):
    assert_proves(*make_data(p=10), k=5, coef_bounds=(-1e9, 1e9))


def test_an_optimum_with_far_larger_coefficients_than_any_heuristic_has(make_data):
    X, y = make_data(p=10)
    hidden = np.random.default_rng(1).normal(size=len(y))
    X[:, 9] = X[:, 8] + hidden / 100
    fit = assert_proves(X, y + 3 * hidden, k=2)
    assert np.abs(fit.coef).max() > 100


def test_a_better_criterion_with_a_higher_rss_than_the_start(make_data):
    X, y = make_data(p=10)
    fit = best_subset(X, y, solver="highs", start=range(10))
    assert (fit.status, fit.terms) == ("optimal", best_subset(X, y).terms)


@pytest.mark.parametrize(
    ("distance", "cause"), [(1e-5, "nearly collinear"), (0.0, "depend linearly")]
)
def test_no_proof_is_claimed_on_collinear_columns(make_data, distance, cause):
    X, y = make_data()
    X[:, 7] = X[:, 0] + X[:, 1] + distance * X[:, 7]
    with pytest.warns(NotProvenWarning, match=f"{cause}.*Use solver='native'"):
        fit = best_subset(X, y, k=3, solver="highs", gap=1e-4)
    assert fit.status == "uncertified"
    assert fit.bound <= best_subset(X, y, k=3).rss == pytest.approx(fit.rss)


def test_splitting_gets_past_a_dependency(make_data, monkeypatch):
    monkeypatch.setattr(sharing, "SPLITS", True)
    X, y = make_data(p=12)
    X[:, 7] = X[:, 0] + X[:, 1]
    assert_proves(X, y, k=5)


def test_giving_up_is_repeatable_and_its_remedy_works(make_data, monkeypatch):
    monkeypatch.setattr(sharing, "SPLITS", True)
    monkeypatch.setattr(sharing, "_PATIENCE_CYCLES", 0)
    X, y = make_data(n=20, p=40)
    with pytest.warns(NotProvenWarning, match="outnumber the rows.*Use solver='native'"):
        fits = [best_subset(X, y, k=4, solver="highs") for _ in range(2)]
    native = best_subset(X, y, k=4, solver="native")
    assert [fit.status for fit in (*fits, native)] == ["uncertified", "uncertified", "optimal"]
    assert fits[0].terms == fits[1].terms == native.terms


@pytest.mark.parametrize("remedy", [{"ridge": 1.0}, {"coef_bounds": (-2, 2)}], ids=str)
def test_each_remedy_gives_a_proof_with_more_columns_than_rows(make_data, remedy):
    X, y = make_data(n=9, p=11)
    with pytest.warns(NotProvenWarning, match="outnumber the rows"):
        best_subset(X, y, k=2, solver="highs")
    with pytest.warns(NotProvenWarning):
        best_subset(X, y, k=2, solver="highs", coef_bounds=(-1e7, 1e7))
    assert_proves(X, y, k=2, **remedy)


def test_a_solver_that_gives_up_proves_nothing(make_data, monkeypatch):
    monkeypatch.setitem(highs.OPTIONS, "mip_max_nodes", 0)
    with pytest.warns(NotProvenWarning, match="neither a proof nor a new subset"):
        assert best_subset(*make_data(p=12), k=6, solver="highs").status == "uncertified"


@pytest.mark.parametrize("offset", [-50.0, 50.0])
def test_highs_takes_its_cutoff_with_the_objectives_constant(offset):
    model = pyo.ConcreteModel()
    model.z, model.rows = pyo.Var(range(9), domain=pyo.Binary), pyo.ConstraintList()
    z = list(model.z.values())
    model.rows.add(sum((2 * i + 3) * z[i] for i in range(9)) == 20)
    model.count = pyo.Objective(expr=sum(z) + offset)
    selection = SimpleNamespace(model=model, z=z)
    for room, bound in (2.5, 2), (1.5, 1.5):
        answer = unless_stopped(
            partial(highs.Milp(selection, offset + room).solve, lambda _: False), bool
        )
        assert answer.bound == pytest.approx(offset + bound)


def test_highs_knows_every_option():
    solver = highs.highspy.Highs()
    for name, value in highs.OPTIONS.items():
        assert solver.setOptionValue(name, value) == highs.highspy.HighsStatus.kOk, name


def test_an_unknown_solver_is_named(make_data):
    with pytest.raises(InputError, match=r"solver='higs'.*Did you mean 'highs'"):
        best_subset(*make_data(), solver="higs")
