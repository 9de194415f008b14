"""PRESS and K-fold error on more rows and terms than the campaign draws."""

import numpy as np
import pytest

from benchmarks.speed.instances import synthetic
from miqp_select import best_subset, best_subset_path

N = 240
FOLDS = {"press": np.arange(N), "kfold": np.minimum(np.arange(N) // 7 % 9, 5)}


def objective(name):
    return {"criterion": name} | ({"folds": FOLDS[name]} if name == "kfold" else {})


def strained(kind, p):
    X, y = synthetic(n=N, p=p, real=4, rho=0.5, snr=1)
    if kind == "leverage":
        X[100, 2] = 1e5
    elif kind == "dependent":
        X[:, -1] = X[:, 0] + X[:, 1]
    elif kind == "near copy":
        X[:, -1] = X[:, 0] + 1e-6 * X[:, -1]
    elif kind == "one fold":
        X[:, -1] = X[:, -2] + (np.arange(N) == 200)
    return X, y


@pytest.mark.parametrize("kind", ["plain", "leverage", "near copy"])
@pytest.mark.parametrize("name", FOLDS)
def test_the_error_is_that_of_refitting_each_fold(name, kind):
    X, y = strained(kind, 6)
    weights = np.random.default_rng(0).uniform(0.5, 2, N)
    found = best_subset(X, y, weights=weights, include=list(range(6)), **objective(name))
    rows, total = np.column_stack([y, np.ones(N), X]) * np.sqrt(weights)[:, None], 0.0
    for fold in np.unique(FOLDS[name]):
        train, held = rows[FOLDS[name] != fold], rows[FOLDS[name] == fold]
        coef = np.linalg.lstsq(train[:, 1:], train[:, 0], rcond=None)[0]
        total += ((held[:, 0] - held[:, 1:] @ coef) ** 2).sum()
    assert found.objective == pytest.approx(total / weights.sum(), rel=1e-7)


@pytest.mark.parametrize("kind", ["plain", "leverage", "dependent", "near copy", "one fold"])
@pytest.mark.parametrize("name", FOLDS)
def test_each_size_matches_enumeration(name, kind):
    X, y = strained(kind, 12)
    found, wanted = (
        best_subset_path(X, y, n_best=3, solver=solver, **objective(name))
        for solver in ("native", "enumerate")
    )
    assert found.status == "optimal"
    errors = [[fit.objective for top in path for fit in top.models] for path in (found, wanted)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("plain", {}),
        ("plain", {"k": 8}),
        ("plain", {"ridge": 200}),
        ("plain", {"signs": "+"}),
        ("plain", {"costs": [1 + j % 4 for j in range(44)], "budget": 15}),
        ("plain", {"groups": [list(range(j, j + 3)) for j in range(0, 30, 3)]}),
        ("dependent", {}),
        ("near copy", {}),
        ("one fold", {}),
    ],
)
@pytest.mark.parametrize("name", FOLDS)
def test_forty_four_terms_take_few_nodes(name, kind, options):
    stop = {"callback": lambda progress: progress.nodes > 10_000, "n_jobs": 1}
    found = best_subset(*strained(kind, 44), **stop, **objective(name), **options)
    assert found.status == "optimal"
    assert found.nodes < 10_000
