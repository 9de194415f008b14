import pickle

import numpy as np
import pytest

from miqp_select import NotProvenWarning, best_subset
from miqp_select.evaluation.stability import selection_stability


def test_real_terms_are_stable_and_noise_is_not(arrays):
    found = pickle.loads(pickle.dumps(selection_stability(*arrays, subsamples=40)))
    table, models = found.table(), found.models()
    assert table.frequency[:2].to_dict() == {"x1": 1, "x4": 1}
    assert table.frequency[2:].median() < 0.3
    assert all({"x1", "x4"} <= set(terms) for terms in models.terms)
    assert models.frequency.sum() == pytest.approx(1)
    assert "41 of 41 searches proven" in repr(found)


def test_row_groups_are_drawn_whole(arrays):
    X, y = arrays
    y[30:] = 5 * X[30:, 6]
    found = selection_stability(X, y, subsamples=12, k=1, row_groups=np.arange(60) // 30)
    halves = {best_subset(X[rows], y[rows], k=1).terms for rows in (slice(30), slice(30, 60))}
    assert set(found.models().terms) == halves


def test_unproven_searches_are_counted(unprovable):
    with pytest.warns(NotProvenWarning, match="0 of 4 searches"):
        found = selection_stability(*unprovable, k=20, subsamples=3, time_limit=0.3)
    assert found.status == "time_limit"


def test_half_samples_that_the_columns_crowd_stay_sparse():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 18))
    found = selection_stability(X, 3 * X[:, 0] + rng.normal(size=40), subsamples=10)
    assert np.median(found.subsets.sum(axis=1)) <= 3
    assert "In 10 subsamples" in repr(found)
