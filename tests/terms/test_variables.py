"""In constraints, a variable's name covers what is built from it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

from miqp_select import InputError, best_subset
from miqp_select.options import Options
from miqp_select.problem.restrictions import read_constraints
from miqp_select.terms import build_design

USES = {"a": "a", "b": "b", "c": "c", "log(a)": "a", "log(b)": "b", "I(a / c)": "ac", "b:c": "bc"}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 9, (150, 3)), columns=list("abc"))
    signal = 3 * np.log(data.a) + 2 * np.log(data.b) + data.a / data.c - 0.05 * data.b * data.c
    return data.assign(y=signal + rng.normal(0, 0.3, 150), minus=-data.c, mixed=data.c - 5)


def least_rss(data, allowed, signs):
    """Of at most four of the terms in USES, by trying them all."""
    X = pd.DataFrame(
        np.column_stack(
            [data[["a", "b", "c"]], np.log(data[["a", "b"]]), data.a / data.c, data.b * data.c]
        ),
        columns=list(USES),
    )
    X, y, found = X - X.mean(), data.y - data.y.mean(), []
    for terms in (list(t) for size in range(1, 5) for t in itertools.combinations(USES, size)):
        if allowed(terms, set("".join(map(USES.get, terms)))):
            bounds = np.transpose([signs.get(term, (-np.inf, np.inf)) for term in terms])
            found.append(2 * lsq_linear(X[terms], y, bounds, method="bvls", tol=1e-14).cost)
    return min(found)


UP, DOWN = (0, np.inf), (-np.inf, 0)


@pytest.mark.parametrize(
    ("options", "allowed", "signs"),
    [
        ({"costs": {"a": 2, "b": 2, "c": 1}, "budget": 4}, lambda _, used: len(used) < 3, {}),
        ({"costs": {"log(a)": 2}, "budget": 1}, lambda terms, _: "log(a)" not in terms, {}),
        ({"at_most_one": [["b", "c"]]}, lambda _, used: not {"b", "c"} <= used, {}),
        (
            {"at_most_one": [["a", "log(a)", "b"]]},
            lambda terms, used: not ({"a", "log(a)"} <= set(terms) or {"a", "b"} <= used),
            {},
        ),
        ({"at_least_one": [["a"], ["b"], ["c"]]}, lambda _, used: len(used) == 3, {}),
        ({"signs": {"a": "-"}}, lambda *_: True, dict.fromkeys(["a", "log(a)", "I(a / c)"], DOWN)),
        ({"signs": {"c": "+"}}, lambda *_: True, {"c": UP, "I(a / c)": DOWN}),
    ],
)
def test_the_best_model_that_obeys(data, options, allowed, signs):
    result = best_subset("y ~ " + " + ".join(USES), data=data, k=4, hierarchy="none", **options)
    assert result.status == "optimal"
    assert result.rss == pytest.approx(least_rss(data, allowed, signs))


def directions(formula, data, **options):
    options = Options.parse(data=data, **options)
    design = build_design(formula, None, options)
    bounds = read_constraints(design, options.settings).bounds
    if bounds is None:
        return " ".join("free" for _ in design.schema.columns)
    return " ".join("+" * (low == 0) + "-" * (up == 0) or "free" for low, up in bounds.T.tolist())


@pytest.mark.parametrize(
    ("terms", "wanted"),
    [
        ("a + log(a) + sqrt(a) + I(a^0.5 + b) + lag(a, 2) + scale(a) + I(a > 3)", "+ + + + + + +"),
        ("I(1 / a) + I(b / a) + I(b - a) + exp(-a) + I(b / a^2)", "- - - - -"),
        ("I(minus / a) + I(a / minus) + I(a / (a + b))", "+ - +"),
        ("I(mixed / a) + I(a / mixed) + I(1 / (a - 5)) + abs(a - 5) + b", " ".join(["free"] * 5)),
        ("I(a^2) + I(a^2 / 100) + I(a * b) + I(a^3) + a:c", " ".join(["free"] * 5)),
        ("poly(a, 2, raw=TRUE)", "+ free"),
    ],
)
def test_a_sign_carries_to_monotone_terms(data, terms, wanted):
    assert directions(f"y ~ {terms}", data, signs={"a": "+"}) == wanted


def test_a_terms_own_sign_comes_first_and_two_variables_both_bind(data):
    formula = "y ~ a + log(a) + I(a / b)"
    assert directions(formula, data, signs={"log(a)": "-"}) == "free - free"
    assert directions(formula, data, signs={"a": "+", "log(a)": "-", "b": "+"}) == "+ - +-"


def test_a_factors_sign_holds_for_its_levels(frame):
    assert directions("y ~ g * a + lag(g)", frame, signs={"g": "-"}) == "- - free - - free free"


def test_indicators_of_missing_values_stay_free(frame):
    frame.loc[:9, ["a", "b", "h"]] = None
    for signs in ("+", {"a": "+", "h": "+"}):
        assert directions("y ~ a + h", frame, signs=signs, missing="impute") == "+ free + free"
    assert {"a", "b"} <= set(best_subset(frame, "y", missing="impute", max_correlation=0.9).terms)
    with pytest.raises(InputError, match="coef_sum= cannot go with imputed"):
        best_subset(frame, "y", missing="impute", coef_sum=1)


def test_the_rows_with_the_other_sign_are_counted(data):
    data["y"] -= 0.5 * (data.a - 4) ** 2
    result = best_subset("y ~ a + I(a^2)", data=data, signs={"a": "+"})
    count = (result.coef[0] + 2 * result.coef[1] * data.a < 0).sum()
    assert 0 < count < 150
    assert f"the effect of a has the other sign on {count} of 150 rows" in result.notes[-1]
    assert best_subset("y ~ log(b)", data=data, signs={"b": "+"}).notes == ()
    assert "binds nothing" in best_subset("y ~ C(b > 3)", data=data, signs={"b": "+"}).notes[0]


def test_costs_in_the_columns_order_cover_expansions(data):
    X = data[["a", "b", "c"]].to_numpy()
    result = best_subset(X, data.y, logs=True, interactions=True, costs=[9, 1, 1], budget=2)
    assert "x0" not in str(result.terms)
    assert "log(x2)" in result.terms


def test_bounds_are_in_one_terms_units(data):
    with pytest.raises(InputError, match=r"Name those built from it: log\(a\)"):
        best_subset("y ~ log(a)", data=data, coef_bounds={"a": (0, 1)})
