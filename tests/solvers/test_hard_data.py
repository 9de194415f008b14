import itertools

import numpy as np
import pytest

from miqp_select import best_subset, best_subset_path

TRUE = ("x0", "x3", "x5")


@pytest.mark.parametrize("position", range(9))
def test_of_two_copies_the_first_is_chosen_and_both_are_named(small, position):
    X, y = np.insert(small[0], position, -2 * small[0][:, 3], axis=1), small[1]
    first, second = sorted([position, 3 + (position <= 3)])
    for fit in best_subset(X, y, k=9), best_subset(X, y, k=9, n_best=2):
        assert fit.support[first] and not fit.support[second]
        assert f"x{second} on x{first}" in fit.notes[0]


def test_a_sum_can_be_the_best_single_term(small):
    X, y = small
    total = X[:, 1] + X[:, 2]
    fit = best_subset(np.column_stack([X[:, 1], X[:, 2], total]), total + 0.01 * y, k=1)
    assert (fit.selected, fit.status) == (("x2",), "optimal")


@pytest.mark.parametrize("criterion", ["bic", "cp", "ebic"])
def test_a_constant_changes_nothing(small, solver, criterion):
    X, y = small
    fit = best_subset(np.column_stack([X, np.full(60, 0.1)]), y, criterion=criterion, solver=solver)
    assert fit.objective == pytest.approx(best_subset(X, y, criterion=criterion).objective)
    assert "Constant, so never used: x8" in fit.notes[0]


def test_without_an_intercept_a_constant_is_a_candidate(small):
    X, y = small
    fit = best_subset(np.column_stack([X, np.full(60, 2.0)]), y + 10, fit_intercept=False)
    assert fit.selected == (*TRUE, "x8")
    assert (fit.intercept, fit.coef[8]) == pytest.approx((0, 5), abs=0.1)


@pytest.mark.parametrize("change", [lambda v: v * 1e9, lambda v: v * 1e-9, lambda v: v + 1e9])
def test_units_do_not_matter(small, solver, change):
    X, y = small
    assert best_subset(change(X), y, solver=solver).selected == TRUE
    assert best_subset(X, change(y), solver=solver).selected == TRUE


def test_more_columns_than_rows():
    X = np.random.default_rng(1).standard_normal((15, 40))
    y = X[:, 7] - X[:, 20] + 0.01 * np.sin(np.arange(15))
    assert best_subset(X, y, k=2).selected == ("x7", "x20")
    assert best_subset(X, y, k=3, criterion="cp", variance=1e-3).selected == ("x7", "x20")
    saturated = best_subset(X, y, k=30)
    assert (saturated.status, saturated.rss, saturated.size <= 14) == ("optimal", 0, True)
    with pytest.raises(ValueError, match=r"saturated.*k=.*ebic.*best_subset_cv"):
        best_subset(X, y)
    path = best_subset_path(X[:8, :11], y[:8])
    assert not path.table().best_by.any()
    with pytest.raises(ValueError, match="saturated"):
        path.best()
    with pytest.raises(ValueError, match="variance="):
        best_subset(X, y, criterion="cp", k=3)


def test_the_empty_model_can_win(small, solver):
    X, y = small
    assert best_subset(X[:, [1]], y, solver=solver).selected == ()
    constant = best_subset(X, np.full(60, 4.2), k=3, solver=solver)
    assert (constant.selected, constant.intercept, constant.status) == ((), 4.2, "optimal")


@pytest.mark.parametrize("options", [{"k": 5}, {}, {"criterion": "adjr2"}, {"criterion": "press"}])
def test_an_exact_fit_takes_the_smallest_subset(small, options):
    fit = best_subset(small[0], 2 * small[0][:, 4], **options)
    assert (fit.selected, fit.status, fit.rss) == (("x4",), "optimal", 0)


def test_a_path_ends_at_an_exact_fit(small):
    path = best_subset_path(small[0], 2 * small[0][:, 4])
    assert [fit.size for fit in path] == [0, 1]
    assert path[6].selected == path.best("aic").selected == ("x4",)


def test_a_winner_at_the_cap_says_so(small):
    assert "best up to size 2" in repr(best_subset(*small, criterion="aic", k=2))
    assert "best up to size 2" in repr(best_subset_path(*small, max_k=2).best())
    assert "best up to" not in repr(best_subset(*small, criterion="bic", k=6))


def test_the_best_of_each_size_are_not_padded(small, solver):
    path = best_subset_path(small[0][:, :3], small[1], n_best=5, solver=solver)
    assert [len(fit.models) for fit in path] == [1, 3, 3, 1]


def test_weights_have_no_unit_and_frequencies_repeat_rows(small):
    X, y = small
    counts = np.arange(60) % 3 + 1
    fits = [best_subset(X, y, criterion="aic", weights=counts * unit) for unit in (1, 1000)]
    assert fits[0].objective == pytest.approx(fits[1].objective)
    repeated = best_subset(X.repeat(counts, axis=0), y.repeat(counts))
    counted = best_subset(X, y, weights=counts, weight_type="frequency")
    assert counted.objective == pytest.approx(repeated.objective)


@pytest.mark.parametrize("criterion", ["press", "kfold"])
def test_a_term_that_one_fold_cannot_fit_is_named(small, criterion):
    X, y = small
    outlier = np.arange(60) == 7
    fit = best_subset(np.column_stack([X, outlier]), y + 50 * outlier, criterion=criterion)
    assert not fit.support[8] and "x8" in fit.notes[0]


def test_many_rows_go_through_in_blocks():
    X = np.random.default_rng(0).standard_normal((200_001, 6)) + 100
    y = X[:, 1] + np.sin(np.arange(len(X)))
    fit = best_subset(X, y, k=6)
    coef, rss = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=None)[:2]
    np.testing.assert_allclose([*fit.coef, fit.rss], [*coef, *rss], rtol=1e-8)


def test_a_column_that_is_constant_but_for_rounding_is_a_copy_of_nothing():
    for seed in range(100):
        random = np.random.default_rng(seed)
        X = random.standard_normal((20, 41))
        X[:, 0] = 100 + 6e-14 * random.integers(-2, 3, 20)
        fit = best_subset(X, X[:, 27] + 0.1 * random.standard_normal(20), k=1)
        assert fit.selected == ("x27",)


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_rank_does_not_depend_on_the_order_of_columns(order):
    random = np.random.default_rng(0)
    start, duration = random.integers(3e7, size=40), random.integers(1, 100, 40)
    times = np.column_stack([start, start + duration, duration])[:, order]
    X = np.column_stack([times, random.standard_normal((40, 4))])
    y = X[:, 3] + X[:, 4] + 0.1 * random.standard_normal(40)
    for options in {"k": 2}, {"start": []}:
        fit = best_subset(X, y, groups=[[0, 1, 3], [2, 4]], **options)
        assert (fit.selected, fit.df) == (("x0", "x1", "x2", "x3", "x4"), 4)


@pytest.mark.parametrize("outlier", [1e3, 1e5, 1e7])
def test_leave_one_out_with_a_row_of_great_leverage(small, outlier):
    X, y = small[0][:, :2].copy(), small[1]
    X[0, 0], y = outlier, np.append(3 * outlier, y[1:])
    ones = np.column_stack([np.ones(60), X])
    coefs = [np.linalg.lstsq(np.delete(ones, i, 0), np.delete(y, i))[0] for i in range(60)]
    fit = best_subset(X, y, criterion="press", include=[0, 1])
    assert fit.objective == pytest.approx(np.mean((y - (ones * coefs).sum(axis=1)) ** 2), rel=1e-6)


def test_the_smallest_exact_fit_wins_where_ebics_penalty_falls(small):
    X = small[0][:12]
    y = X[:, :6].sum(axis=1)
    assert best_subset(X, y, criterion="ebic").size == best_subset_path(X, y).best("ebic").size == 6
