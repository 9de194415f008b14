import itertools

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from miqp_select.solvers.mip import sharing


@pytest.fixture
def highs_alone(monkeypatch):
    """No native bound, fixing or tilt: HiGHS has to find and prove everything."""
    monkeypatch.setattr(sharing, "SPLITS", False)


@pytest.fixture(params=["split", "alone"])
def either_way(request, monkeypatch):
    """Split, HiGHS gets subproblems so small that even eight terms make several."""
    monkeypatch.setattr(sharing, "_FEW", 4)
    if request.param == "alone":
        request.getfixturevalue("highs_alone")


@pytest.fixture
def make_data():
    def make(seed=0, n=60, p=8, noise=1.0, shared=1.0):
        random = np.random.default_rng(seed)
        X = random.normal(size=(n, p)) + shared * random.normal(size=(n, 1))
        return X, 2 + X[:, :4] @ [1.0, -0.8, 0.6, 0.4] + noise * random.normal(size=n)

    return make


@pytest.fixture
def exhaustive():
    """The RSS of every allowed subset, lowest first, with no help from the package."""

    def losses(X, y, allowed, lower=-np.inf, upper=np.inf):
        X, y, found = X - X.mean(axis=0), y - y.mean(), []
        lower, upper = np.broadcast_to(lower, X.shape[1]), np.broadcast_to(upper, X.shape[1])
        for z in map(np.array, itertools.product([False, True], repeat=X.shape[1])):
            if allowed(z):
                coef = lsq_linear(X[:, z], y, (lower[z], upper[z]), "bvls").x if z.any() else []
                found.append(np.sum((y - X[:, z] @ coef) ** 2))
        return sorted(found)

    return losses
