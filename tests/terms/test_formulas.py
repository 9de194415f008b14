import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from miqp_select import InputError, best_subset
from miqp_select.options import Options
from miqp_select.terms import build_design


def design(formula, data, **options):
    return build_design(formula, None, Options.parse(data=data, **options))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("np.log(y) ~ . - g - `h`", "a b c"),
        ("y ~ a * b + b:a", "a b a:b"),
        ("y ~ (a + b + c)^2 - b:a", "a b c a:c b:c"),
        ("y ~ (a + b) ** 9", "a b a:b"),
        ("y ~ g / a", "g g:a"),
        ("I(y - c) ~ .", "a b g h"),
        ("y ~ 1", ""),
    ],
)
def test_terms(frame, formula, terms):
    assert design(formula, frame).schema.inputs == tuple(terms.split())


@pytest.mark.parametrize(
    ("formula", "intercept", "terms"),
    [
        ("b %in% a", True, "b:a"),
        ("c * b %in% a", True, "c b:a c:b:a"),
        ("(a + b) %in% (c + g)", True, "a:c:g b:c:g"),
        ("(a + b) / c", True, "a b a:b:c"),
        ("a / b / c", True, "a a:b a:b:c"),
        ("(0 + a + b)^2", False, "a b a:b"),
        ("(a + b - 1)", False, "a b"),
        ("a:(b - 1)", False, "a:b"),
        ("-1 + a + 1", True, "a"),
        ("0 + a - 0", True, "a"),
        ("a - (b - 1)", True, "a"),
        ("a + -1", False, "a"),
        ("a + b + -a", True, "a b"),
        ("a - a + b + a", True, "b a"),
        ("a:a + `a`", True, "a"),
    ],
)
def test_operators_mean_what_they_do_in_r(frame, formula, intercept, terms):
    """The right values are those of terms() in R 4.6."""
    schema = design(f"y ~ {formula}", frame).schema
    assert (schema.intercept, schema.inputs) == (intercept, tuple(terms.split()))


def test_a_long_sum_is_read():
    data = pd.DataFrame(np.eye(1500)).add_prefix("v").assign(y=1.0)
    assert len(design("y ~ " + " + ".join(data.columns[:-1]), data).schema.terms) == 1500


@pytest.mark.parametrize(
    ("term", "compute"),
    [
        ("I(a^(1/2) + b^2)", lambda d: d.a**0.5 + d.b**2),
        ("{-a / b}", lambda d: -d.a / d.b),
        ("abs(`a` - 4):np.log1p(b)", lambda d: abs(d.a - 4) * np.log1p(d.b)),
        ("I(a > 4)", lambda d: d.a > 4),
        ("maximum(a - 4, 0)", lambda d: np.maximum(d.a - 4, 0)),
        ("sin(2 * np.pi * a)", lambda d: np.sin(2 * np.pi * d.a)),
    ],
)
def test_values(frame, term, compute):
    assert_allclose(design(f"y ~ {term}", frame).train.X[:, 0], compute(frame))


@pytest.mark.parametrize(
    "name", ["my var", "a^b", "Sepal.Width", "class", "1", ".", "log", "µ", "=1+1"]
)
def test_any_name_works_in_backticks(frame, name):
    data = frame[["y", "a"]].rename(columns={"a": name})
    found = design(f"y ~ . + `{name}` + log(`{name}`)", data)
    assert found.schema.inputs == (name, f"log({name})")
    assert_allclose(found.train.X, np.column_stack([frame.a, np.log(frame.a)]))
    assert design(f"y ~ . - `{name}`", data).schema.inputs == ()


def test_a_column_name_is_never_read_as_a_formula(frame):
    data = frame[["y", "a", "b"]].rename(columns={"a": "x` + exit() + `", "b": "~"})
    assert_allclose(design("y ~ .", data).train.X, frame[["a", "b"]])


@pytest.mark.parametrize("formula", ["y ~ 0 + a + b", "y ~ a + b - 1"])
def test_no_intercept(frame, formula):
    result = best_subset(formula, data=frame, k=2)
    assert result.intercept == 0
    assert_allclose(result.coef, np.linalg.lstsq(frame[["a", "b"]], frame.y)[0])


def test_predictions_are_on_the_scale_of_the_left_side(frame):
    result = best_subset("log(y) ~ a", data=frame)
    wanted = np.polyval(np.polyfit(frame.a, np.log(frame.y), 1), frame.a)
    assert_allclose(result.predict(frame), wanted)


def test_a_number_is_the_same_level_whatever_its_type(frame):
    frame["n"] = frame.g.map({"A": 10, "B": 4, "C": 6})
    result = best_subset("y ~ C(n)", data=frame)
    assert list(result.coefficients) == ["C(n)[6]", "C(n)[10]"]
    assert_allclose(result.predict({"n": [4.0, np.nan]}), [frame.y[frame.n == 4].mean(), np.nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a * offset(b)", "crosses an offset"),
        ("y ~ a - offset(b)", "subtracts an offset"),
        ("y ~ log(offset(b))", "a term of its own"),
        ("y ~ poly(a, b, degree=2)", r"Write poly\(x, 2\)"),
        ("y ~ poly(a, 2.5)", "a degree from 1 to 20"),
        ("y ~ poly(a > 4, 2)", "more than 2 different values"),
        ("y ~ log(poly(a, 2))", "cannot be used as a number"),
        ("y ~ scale(a, centre=FALSE)", "center="),
        ("y ~ factor(a, levels=b)", "make the column categorical"),
        ("y ~ C(g, contr.sum)", "not supported"),
        ("y ~ log(a, base=2)", "not supported"),
        ("y ~ os.getpid()", "not supported"),
        ("y ~ a + b^2", r"write I\(x\*\*2\)"),
        ("y ~ 2:a", "constant 2"),
        ("y ~ a | b", "cannot be read"),
        ("y ~ a + (1 | g)", "cannot be read"),
        ("y ~ (a + b", "cannot be read"),
        ("y ~ log(a +)", "cannot be read"),
        ("y ~ a b", "cannot be read"),
        ("a + b", "no response"),
        ("~ a", "no response"),
        ("", "no response"),
        ("y + c ~ a", "one response"),
        ("g ~ a", "'g' must hold numbers"),
        ("y ~ log(g)", "'g' must hold numbers"),
        ("y ~ . - G", "Did you mean 'g'"),
        ("log(y) ~ a + y", "built from the response"),
        ("y ~ lag(a, -1)", "looks ahead"),
    ],
)
def test_what_is_not_honoured_is_refused(frame, formula, message):
    with pytest.raises(InputError, match=message):
        design(formula, frame)


@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize("formula", ["y ~ log(a)", "log(a) ~ b"])
def test_a_bad_logarithm_is_no_missing_value(frame, formula, value):
    frame.loc[11, "a"] = value
    with pytest.raises(InputError, match=r"'log\(a\)' is (-inf|nan) at row 11"):
        design(formula, frame)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (. - name)^6", {}, "10,000 terms"),
        ("y ~ " + " * ".join(f"v{j}" for j in range(40)), {}, "10,000 terms"),
        ("y ~ (. - name)^3", {}, "limit is 2,500"),
        ("y ~ v0", {"powers": 10**9}, "from 1 to 20"),
        ("y ~ v0", {"lags": 10**9}, "10,000 terms"),
        ("y ~ name", {}, "looks like an ID"),
        ("y ~ C(name)", {}, "100,000 levels"),
    ],
)
def test_limits_refuse_quickly(formula, options, message):
    width = 30 if "^3" in formula else 40
    data = pd.DataFrame(np.zeros((100_000, width))).add_prefix("v")
    data = data.assign(y=1.0, name=[f"n{i}" for i in range(100_000)])
    began = time.process_time()
    with pytest.raises(InputError, match=message):
        design(formula, data, **options)
    assert time.process_time() - began < 3


def test_too_many_cells_are_refused_before_they_are_made():
    data = pd.DataFrame({"y": np.ones(600_000), "g": pd.Categorical(np.arange(600_000) % 1000)})
    with pytest.raises(InputError, match="500,000,000 cells"):
        design("y ~ g", data)


@pytest.mark.parametrize("term", ["factor(n)", "as.factor(n)", "as.factor (`n`)"])
def test_factor_is_c(frame, term):
    frame["n"] = frame.g.map({"A": 10, "B": 4, "C": 6})
    found = design(f"y ~ {term} + C(n)", frame)
    assert found.schema.columns[0].endswith("factor(n)[6]")
    assert_allclose(found.train.X, design("y ~ C(n)", frame).train.X)


@pytest.mark.parametrize("shift", [0, 1e6])
def test_poly_is_one_term_that_predicts_as_in_r(shift):
    data = pd.DataFrame({"x": np.array([1, 2, 4, 7, 11, 16]) + shift, "y": np.arange(6)})
    found = design("y ~ poly(x, degree=3)", data)
    assert [term.columns for term in found.schema.terms] == [(0, 1, 2)]
    assert_allclose(found.train.X.T @ found.train.X, np.eye(3), atol=1e-9)
    wanted = [[-0.29678037, -0.026339148, 0.39076986], [1.0193761, 1.9438291, 4.9524099]]
    assert_allclose(
        found.schema.coding.encode({"x": [3 + shift, 20 + shift]}, [0, 1, 2]), wanted, 1e-6
    )


def test_poly_composes(frame):
    found = design("y ~ poly(a, 2, raw=TRUE) * h + b", frame, powers=2, logs=True)
    assert found.schema.inputs[-2:] == ("b**2", "log(b)")
    [term] = [term for term in found.schema.terms if ":" in term.name]
    wanted = np.column_stack([frame.a, frame.a**2]) * (frame[["h"]] == "yes").to_numpy()
    assert_allclose(found.train.X[:, term.columns], wanted)


@pytest.mark.parametrize(
    ("term", "first"),
    [("scale(x)", -1.009858168), ("scale(x, center=FALSE)", 0.1057623862), ("scale(x, 2, F)", -1)],
)
def test_scale_keeps_the_training_values(term, first):
    data = pd.DataFrame({"x": [1, 2, 4, 7, 11, 16, np.nan], "y": np.arange(7)})
    found = design(f"y ~ {term}", data)
    assert_allclose([found.train.X[0, 0], *found.schema.coding.encode({"x": 1}, [0])[0]], first)
