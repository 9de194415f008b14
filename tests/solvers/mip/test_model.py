import itertools

import highspy
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from miqp_select import InputError, best_subset
from miqp_select.model import build_model, solve_model


def test_the_model_solves_as_best_subset_does(make_data):
    X, y = make_data()
    model = build_model(X, y, k=3)
    assert model.z["(intercept)"].fixed
    fit = solve_model(model)
    assert (fit.status, fit.solver, fit.terms) == (
        "optimal",
        "native",
        best_subset(X, y, k=3).terms,
    )
    assert tuple(name for name, z in model.z.items() if z.value) == ("(intercept)", *fit.terms)
    assert model.beta["(intercept)"].value == fit.intercept
    assert solve_model(model.clone(), criterion="bic").objective == pytest.approx(
        best_subset(X, y, k=3, criterion="bic").objective
    )


@pytest.mark.parametrize("held_out", [None, 20])
def test_every_subsets_fit_is_feasible_with_its_own_loss(make_data, held_out):
    X, y = make_data(p=5, shared=10)
    model = build_model(X, y, k=5, validation=held_out)
    train = slice(-held_out if held_out else None)
    for subset in map(np.array, itertools.product([False, True], repeat=5)):
        columns = np.column_stack([np.ones(len(y)), X * subset])
        coef = np.linalg.lstsq(columns[train], y[train])[0] * np.append(1, subset)
        for name, used, value in zip(model.z, [1, *subset], coef, strict=True):
            model.z[name].value, model.beta[name].value = int(used), value
        for i, row in model.fit.items():
            model.residual[i].value = 0
            model.residual[i].value = row.ub - row()
        rows = model.component_data_objects(pyo.Constraint)
        assert min(row.slack() for row in rows) > -1e-9
        errors = (y - columns @ coef) ** 2
        assert model.loss() == pytest.approx(errors[-20:].mean() if held_out else errors.sum())


def test_added_constraints_on_z_are_honoured(make_data, exhaustive, either_way):
    X, y = make_data()
    model = build_model(X, y, k=4)
    model.together = pyo.Constraint(expr=model.z["x0"] == model.z["x7"])
    model.either = pyo.Constraint(expr=model.z["x1"] + model.z["x2"] <= model.z["x5"])
    model.z["x5"].fix(1)
    model.z["x3"].setub(0)
    fit = solve_model(model)
    losses = exhaustive(
        X, y, lambda z: z.sum() <= 4 and z[0] == z[7] and z[1:3].sum() <= 1 and z[5] and not z[3]
    )
    assert (fit.status, fit.rss) == ("optimal", pytest.approx(losses[0]))


@pytest.mark.parametrize("total", [1.0, 40.0])  # the second is beyond the model's own big-Ms
def test_an_added_constraint_on_coefficients_is_honoured(make_data, either_way, total):
    X, y = make_data(p=6)
    model = build_model(X, y, k=3)
    model.shares = pyo.Constraint(expr=sum(model.beta[f"x{j}"] for j in range(6)) == total)
    fit, X, y = solve_model(model), X - X.mean(axis=0), y - y.mean()
    losses = [
        np.linalg.lstsq(X[:, others] - X[:, [first]], y - total * X[:, first])[1][0]
        for first, *others in itertools.combinations(range(6), 3)
    ]
    assert (fit.status, fit.rss) == ("optimal", pytest.approx(min(losses)))
    assert fit.coef.sum() == pytest.approx(total)


def test_fixed_and_bounded_coefficients_are_honoured(make_data):
    X, y = make_data()
    model = build_model(X, y, k=3)
    model.beta["x7"].fix(0.25)
    model.beta["x0"].setub(0.5)
    bounds = {"x7": (0.25, 0.25), "x0": (None, 0.5)}
    expected = best_subset(X, y, k=3, include=["x7"], coef_bounds=bounds, solver="enumerate")
    assert solve_model(model).coef == pytest.approx(expected.coef)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.loss.set_value(m.loss.expr + m.z["x0"]), "loss was changed"),
        (lambda m: m.loss.set_sense(pyo.maximize), "loss was changed"),
        (lambda m: m.cardinality.deactivate(), "cardinality was changed"),
        (lambda m: m.add_component("o", pyo.Objective(expr=m.z["x0"])), "second objective"),
        (lambda m: m.rules.add(m.beta["x0"] ** 2 <= 1), "not linear"),
        (lambda m: m.rules.add(m.beta["(intercept)"] <= 1), "constrains beta"),
        (lambda m: m.beta["(intercept)"].fix(0), "fixed, freed or retyped"),
        (lambda m: m.add_component("s", pyo.SOSConstraint(var=m.z, sos=1)), "SOSConstraint"),
        (lambda m: m.rules.add(m.z["x0"] + m.z["x1"] >= 3), "infeasible"),
        (lambda m: m.rules.add(m.beta["x0"] >= 1 + m.beta["x0"] * 1), "infeasible"),
    ],
)
def test_other_changes_are_refused(make_data, change, message):
    model = build_model(*make_data(), k=3)
    change(model)
    with pytest.raises(InputError, match=message):
        solve_model(model)


def test_constrained_fits_are_refused_under_validation(make_data):
    with pytest.raises(InputError, match="cannot judge"):
        build_model(*make_data(), validation=20, coef_bounds=(0, 1))
    model = build_model(*make_data(), validation=20, signs="+")
    assert solve_model(model).terms == best_subset(*make_data(), validation=20, signs="+").terms
    model.beta["x0"].setub(0.5)
    with pytest.raises(InputError, match="cannot judge"):
        solve_model(model)


def test_what_has_no_model_is_refused(make_data):
    with pytest.raises(InputError, match="give k= or validation="):
        build_model(*make_data())
    with pytest.raises(InputError, match="no trustworthy big-Ms"):
        build_model(*make_data(n=6), k=2)
    with pytest.raises(InputError, match="takes no k="):
        solve_model(build_model(*make_data(), k=2), k=3)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_awkward_names_survive_writing(make_data, tmp_path, suffix, labelled):
    X, y = make_data(p=7)
    names = ["a b", "a_b", "a[b]", "a(b)", "it's", 'say "x"', "größe, m²"]
    model, file = build_model(pd.DataFrame(X, columns=names), y, k=3), tmp_path / f"model.{suffix}"
    model.write(str(file), io_options={"symbolic_solver_labels": labelled})
    reader = highspy.Highs()
    reader.silent()
    assert reader.readModel(str(file)) != highspy.HighsStatus.kError
    assert list(model.z)[1:] == names
    assert reader.getLp().integrality_.count(highspy.HighsVarType.kInteger) == len(names)
