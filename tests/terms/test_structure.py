"""Factors, groups, hierarchy and rules, against an exhaustive search that shares no code."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from miqp_select import InputError, best_subset, best_subset_path


def span(data, term):
    """Every cell's dummy times the numbers, so there is no baseline to depend on."""
    block = np.ones((len(data), 1))
    for name in term.split(":"):
        part = pd.get_dummies(data[[name]]).to_numpy(float)
        block = (block[:, :, None] * part[:, None, :]).reshape(len(data), -1)
    return block


def exhaustive(data, terms, allowed=lambda chosen: True, intercept=True):
    """The least RSS with at most k terms, for each k, and the least BIC."""
    n, blocks = len(data), {t: np.hstack([span(data, m) for m in t.split("+")]) for t in terms}
    least, bic = np.full(len(terms) + 1, np.inf), np.inf
    for size in range(len(terms) + 1):
        for chosen in filter(allowed, itertools.combinations(terms, size)):
            X = np.hstack([np.full((n, 1), float(intercept)), *(blocks[t] for t in chosen)])
            coef, _, rank, _ = np.linalg.lstsq(X, data.y, rcond=1e-10)
            rss = ((data.y - X @ coef) ** 2).sum()
            least[size] = min(least[size], rss)
            bic = min(bic, n * np.log(2 * np.pi * rss / n) + n + np.log(n) * (rank + 1))
    return np.minimum.accumulate(least), bic


def check(data, formula, wanted, **options):
    least, bic = wanted
    path = best_subset_path(formula, data=data, **options)
    sizes = np.flatnonzero(np.isfinite(least))
    assert_allclose(np.minimum.accumulate([path[k].rss for k in sizes]), least[sizes])
    result = best_subset(formula, data=data, **options)
    assert result.objective == pytest.approx(bic)
    assert ((result.predict(data) - data.y) ** 2).sum() == pytest.approx(result.rss)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("hierarchy", ["strong", "weak", "none"])
@pytest.mark.parametrize("terms", ["a b g h a:b a:g g:h", "b g a:g g:h a:g:h"])
def test_hierarchy_whatever_the_baseline(frame, terms, hierarchy, intercept):
    frame = frame[(frame.g != "A") | (frame.h != "no")]  # an empty cell
    terms = terms.split()

    def allowed(chosen):
        for term in chosen:
            below = [t for t in terms if set(t.split(":")) < set(term.split(":"))]
            nearest = [t for t in below if not any(set(t) < set(other) for other in below)]
            test = {"strong": all, "weak": any, "none": lambda _: True}[hierarchy]
            if nearest and not test(t in chosen for t in nearest):
                return False
        return True

    wanted = exhaustive(frame, terms, allowed, intercept)
    for order in ("ABC", "CAB"):
        data = frame.assign(g=pd.Categorical(frame.g, list(order)))
        formula = f"y ~ {int(intercept)} + {' + '.join(terms)}"
        check(data, formula, wanted, hierarchy=hierarchy)


def test_groups_and_rules(frame):
    def allowed(chosen):
        return (
            "h" in chosen
            and ("a:g" not in chosen or {"a", "g"} <= set(chosen))
            and ("a" not in chosen or "b+c" in chosen)
            and not {"b+c", "a:g"} <= set(chosen)
        )

    wanted = exhaustive(frame, ["a", "b+c", "g", "h", "a:g"], allowed)
    rules = {"include": "h", "needs": {"a": "c"}, "not_both": [("b+c", "g:a")]}
    check(frame, "y ~ . + a:g", wanted, groups=[["b", "c"]], **rules)


def test_factors_that_share_a_level_count_their_rank(frame):
    frame["h"] = frame.h.where(frame.g != "A", "absent")
    result = best_subset(frame, "y", include=["g", "h"], k=2)
    assert result.df == 3
    assert result.rss == pytest.approx(exhaustive(frame, ["g+h"])[0][1])


def test_products_and_powers_need_their_parts(frame):
    frame["y"] = frame.a * frame.b
    assert best_subset("y ~ a * b", data=frame).selected == ("a", "b", "a:b")
    assert best_subset("y ~ a * b", data=frame, hierarchy="none").selected == ("a:b",)
    cubic = best_subset("y ~ a + b + I(a^2) + I(a^3)", data=frame, include="a**3", k=3)
    assert cubic.selected == ("a", "I(a ** 2)", "I(a ** 3)")


@pytest.mark.parametrize("options", [{"split_factors": "all"}, {"ridge": 5.0}])
def test_neither_splitting_nor_a_ridge_depends_on_the_baseline(frame, options):
    frames = (frame.assign(g=pd.Categorical(frame.g, list(order))) for order in ("ABC", "BCA"))
    first, second = (best_subset("y ~ a * g + b", data=data, k=4, **options) for data in frames)
    assert_allclose(first.predict(frame), second.predict(frame))


def test_a_split_level_is_a_term(frame):
    result = best_subset(frame, "y", k=3, split_factors=True)
    assert (result.terms, result.selected) == (("a", "b", "g[B]"), ("a", "b", "g"))
    result = best_subset("y ~ a * g", data=frame, split_factors="all", exclude="g[B]")
    assert result.schema.inputs == ("a", "g[A]", "g[C]", "a:g[A]", "a:g[C]")


def test_an_unseen_pair_of_levels_cannot_be_predicted(frame):
    result = best_subset("y ~ g * h", data=frame.query("g != 'A' or h != 'no'"), include="g:h")
    with pytest.raises(InputError, match="level 'A:no' of 'g:h'"):
        result.predict(frame)


def test_excluding_a_variable_excludes_what_is_built_from_it(frame):
    frame.loc[0, "a"] = np.nan
    result = best_subset("y ~ a * b + log(a) + I(c / a) + c", data=frame, exclude="a", powers=2)
    assert (result.schema.inputs, result.criteria.n) == (("b", "c", "b**2", "c**2"), 120)


def test_a_term_that_needs_an_excluded_one_cannot_enter(frame):
    assert "a" not in best_subset(frame, "y", exclude="c", needs={"a": "c"}).selected


def test_proxies_are_excluded_and_listed(frame):
    frame["c"] += 3 * (frame.g == "B")
    ratio = np.sqrt(frame.c.groupby(frame.g).transform("mean").var() / frame.c.var())
    result = best_subset("y ~ a * c + b", data=frame, exclude_proxies={"g": 0.75})
    assert result.schema.inputs == ("a", "b")
    assert f"association with g above 0.75: c ({ratio:.2f})." in result.notes[0]
    result = best_subset(frame, "y", exclude_proxies={"c": ratio + 0.01})
    assert [term.name for term in result.schema.terms] == ["a", "b", "g", "h"]


def test_rules_follow_a_variable_into_what_is_built_from_it(frame):
    terms = ["a", "b", "c", "log(a)", "log(b)", "log(c)", "a:b"]
    frame = frame.assign(**{f"log({name})": np.log(frame[name]) for name in "abc"})

    def uses(name, chosen):
        return any(name in term.removeprefix("log") for term in chosen)

    for options, allowed in (
        ({"not_both": [("a", "b")]}, lambda m: not (uses("a", m) and uses("b", m))),
        ({"not_both": [("log(a)", "b")]}, lambda m: not ("log(a)" in m and uses("b", m))),
        ({"not_both": [("a", "log(a)")]}, lambda m: not {"a", "log(a)"} <= set(m)),
        ({"needs": {"a": "c"}}, lambda m: uses("c", m) or not uses("a", m)),
        ({"needs": {"log(a)": "a"}}, lambda m: "a" in m or "log(a)" not in m),
    ):
        wanted = exhaustive(frame, terms, allowed)
        check(frame, "y ~ " + " + ".join(terms), wanted, hierarchy="none", **options)
