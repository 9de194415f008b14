import numpy as np
import pandas as pd
import pytest

from miqp_select import InputError, best_subset, best_subset_path

COSTS = np.array([5, 4, 1, 1, 2, 1, 3, 1.0])
CASES = {
    "budget": ({"costs": COSTS, "budget": 6}, lambda z: COSTS @ z <= 6, ()),
    "at most one": ({"at_most_one": [[0, 1, 2]]}, lambda z: z[:3].sum() <= 1, ()),
    "at least one": ({"at_least_one": [[5, 6], [7]]}, lambda z: z[5:7].any() and z[7], ()),
    "signs": ({"signs": "+"}, lambda z: True, (0, np.inf)),
    "bounds": ({"coef_bounds": (-0.3, 0.5)}, lambda z: True, (-0.3, 0.5)),
    "bounds without 0": ({"coef_bounds": (0.7, 3), "include": [1]}, lambda z: z[1], (0.7, 3)),
}


@pytest.mark.parametrize("case", CASES)
def test_constrained_optima_equal_an_exhaustive_search(make_data, exhaustive, either_way, case):
    (X, y), (options, allowed, bounds) = make_data(), CASES[case]
    expected = exhaustive(X, y, lambda z: z.sum() <= 3 and allowed(z), *bounds)[:2]
    for solver in "auto", "highs", "enumerate":
        fit = best_subset(X, y, k=3, n_best=2, solver=solver, **options)
        assert (fit.status, fit.solver) == ("optimal", solver.replace("auto", "native"))
        assert [model.rss for model in fit.models] == pytest.approx(expected)
        assert np.sum((y - fit.predict(X)) ** 2) == pytest.approx(fit.rss)


@pytest.mark.parametrize("objective", [{"criterion": "bic"}, {"validation": 20}], ids=str)
def test_a_budget_with_other_objectives(make_data, either_way, objective):
    options = {"costs": COSTS, "budget": 6, **objective}
    fit = best_subset(*make_data(), solver="highs", **options)
    assert fit.status == "optimal"
    assert fit.terms == best_subset(*make_data(), solver="enumerate", **options).terms


def test_a_path_ends_where_the_budget_does(make_data, either_way):
    path = best_subset_path(*make_data(), costs=COSTS, budget=3, solver="highs")
    assert (path.status, [fit.size for fit in path]) == ("optimal", [0, 1, 2, 3])


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3, "max_correlation": 0.5, "at_most_one": [[0, 1, 2, 3]], "signs": {0: "-", 1: "+"}},
        {"k": 3, "coef_sum": 1, "signs": "+"},
        {"criterion": "bic", "coef_sum": -300},
        {"k": 6, "signs": "-", "n_best": 3},
        {"k": 2, "coef_bounds": (5, 6), "include": [0], "ridge": 500.0},
        {"validation": 20, "signs": "+"},
        {"validation": 20, "signs": {1: "+"}, "k": 3, "n_best": 2},
    ],
    ids=str,
)
def test_the_solvers_agree(make_data, either_way, options):
    fits = [
        best_subset(*make_data(), solver=solver, start=[], **options)
        for solver in ("highs", "native", "enumerate")
    ]
    assert [fit.status for fit in fits] == ["optimal"] * 3
    assert len({tuple(model.terms for model in fit.models) for fit in fits}) == 1


def test_a_variable_is_paid_for_once(make_data, highs_alone):
    X, y = make_data(p=4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    y = y + X[:, 0] ** 2 + X[:, 1] * X[:, 2]
    options = {"data": frame.assign(y=y), "k": 4, "costs": {"a": 6, "b": 3, "c": 3}, "budget": 9}
    formula = "y ~ a + b + c + d + I(a**2) + b:c + a:d"
    fit = best_subset(formula, solver="highs", start=[], **options)
    assert fit.terms == best_subset(formula, solver="enumerate", **options).terms
    assert fit.status == "optimal"
    assert sum("a" in term for term in fit.terms) > 1


def test_a_prohibitive_cost_hides_no_other(make_data, highs_alone):
    X, y = make_data(p=14)
    costs = np.random.default_rng(0).uniform(0.1, 1, 14)
    options = {"k": 8, "budget": 1.5, "solver": "highs"}
    fit = best_subset(X, y, costs=[*costs[:-1], 1e9], **options)
    without = best_subset(X, y, costs=costs, exclude=[13], **options)
    assert (fit.status, fit.terms) == ("optimal", without.terms)
    assert fit.nodes <= 3 * without.nodes + 10


def test_a_start_that_breaks_the_constraints_is_dropped(make_data):
    options = {"k": 3, "costs": COSTS, "budget": 6, "at_least_one": [[6, 7]]}
    fit = best_subset(*make_data(), start=[0, 1, 2], solver="highs", **options)
    assert fit.starts == ()
    assert fit.terms == best_subset(*make_data(), solver="enumerate", **options).terms


def test_costs_that_add_up_to_the_budget_meet_it(make_data):
    costs = {0: 0.1, 1: 0.2} | dict.fromkeys(range(2, 8), 1.0)
    assert best_subset(*make_data(), k=3, costs=costs, budget=0.3).terms == ("x0", "x1")


def test_names_reach_factors_and_their_columns(make_data):
    X, y = make_data(p=4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(f=np.resize(list("uvw"), len(y)))
    y = y - 3 * (frame["f"] == "v") + 3 * (frame["f"] == "w")
    costs = pd.Series({"a": 9, "f": 1})
    fit = best_subset(
        frame, y, k=3, costs=costs, budget=2, signs={"f": "+"}, coef_bounds={"b": (-1, -1)}
    )
    levels = [value for name, value in fit.coefficients.items() if name.startswith("f")]
    assert "a" not in fit.terms
    assert min(levels) == 0 < max(levels)
    assert fit.coefficients.get("b", -1) == pytest.approx(-1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": COSTS, "budget": 3, "at_least_one": [[0, 1]]}, "infeasible"),
        ({"at_most_one": [[0, 1]], "include": [0, 1]}, "infeasible"),
        ({"costs": COSTS}, "go together"),
        ({"costs": [1, 2], "budget": 1}, "2 values for 8 inputs"),
        ({"costs": {"x0": -1}, "budget": 1}, r"costs\['x0'\]=-1"),
        ({"at_most_one": ["x0", "x1"]}, "list of sets"),
        ({"at_least_one": [["x0"]], "exclude": ["x0"]}, "wholly excluded"),
        ({"signs": {"x00": "+"}}, "Did you mean 'x0'"),
        ({"signs": {"x0": 1}}, r"give '\+' or '-'"),
        ({"coef_bounds": {"x0": 3}}, r"give \(lower, upper\)"),
        ({"coef_bounds": {"x0": (1, 2)}, "signs": "-"}, "leave 'x0' no value"),
        ({"coef_bounds": (0, 1), "validation": 20, "solver": "highs"}, "cannot judge"),
        ({"coef_sum": 1, "validation": 20, "solver": "highs"}, "cannot judge"),
        ({"signs": "+", "include": [1], "validation": 20, "solver": "highs"}, "cannot judge"),
        ({"at_most_one": [[0, 1]], "include": [0, 1], "solver": "highs"}, "infeasible"),
    ],
)
def test_bad_constraints_are_explained(make_data, options, message):
    with pytest.raises(InputError, match=message):
        best_subset(*make_data(), **options)
