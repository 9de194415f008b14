"""Each bound's own property: it is never above the loss of a subset under its node."""

import numpy as np
import pytest

from benchmarks.speed.instances import synthetic
from miqp_select.options import Options
from miqp_select.problem import build_problem
from miqp_select.search.space import FREE
from miqp_select.solvers.native import subtrees
from miqp_select.solvers.run import Run
from miqp_select.terms import build_design

P = 11
SIGNS = {j: "+-"[j % 3 == 0] for j in range(P)}
BOUNDS = {
    "residual": {"k": 5},
    "residual, by criterion": {"criterion": "aic"},
    "residual, with groups": {"criterion": "bic", "groups": [[0, 1, 2], [5, 6]]},
    "budget": {"k": 6, "costs": [1 + j % 4 for j in range(P)], "budget": 8},
    "signs": {"k": 5, "signs": SIGNS},
    "intervals": {"k": 5, "coef_bounds": (-0.1, 0.4)},
    "total": {"k": 5, "coef_sum": 1, "signs": "+"},
    "normal equations": {"validation": 25},
    "normal equations, with signs": {"validation": 25, "signs": SIGNS},
    "own fit": {"validation": 25, "k": 2},
    "own fit, with intervals": {"validation": 25, "coef_bounds": (-0.1, 0.4)},
    "press": {"criterion": "press"},
    "press, with a ridge": {"criterion": "press", "ridge": 30, "k": 6},
    "press, with intervals": {"criterion": "press", "coef_bounds": (-0.3, 0.9)},
    "kfold": {"criterion": "kfold", "folds": 4},
    "kfold, with groups": {"criterion": "kfold", "folds": 3, "groups": [[0, 1, 2], [5, 6]]},
    "kfold, with a total": {"criterion": "kfold", "folds": 5, "coef_sum": 3, "signs": SIGNS},
    "kfold, with a budget": {
        "criterion": "kfold",
        "costs": [1 + j % 4 for j in range(P)],
        "budget": 8,
    },
}


@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("name", BOUNDS)
def test_no_subset_is_below_its_nodes_bound(name, dependent, monkeypatch):
    monkeypatch.setattr(subtrees, "LEAF_COST", 1e12)
    X, y = synthetic(n=70, p=P, real=4, rho=0.7, snr=1)
    if dependent:
        X[:, 10] = X[:, 8] - X[:, 9]
    options = Options.parse(n_best=20, **BOUNDS[name])
    problem = build_problem(build_design(X, y, options), options.settings)
    count, run = problem.n_terms, Run(problem, options.settings)
    subsets = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    losses, ranks = problem.score(subsets)
    sizes = subsets.sum(axis=1) if problem.ranking.counts_terms else ranks
    kept = np.isfinite(problem.keys(losses, ranks, subsets.sum(axis=1)))
    subsets, losses, sizes = subsets[kept], losses[kept], sizes[kept]
    run.offer(subsets)

    waiting, raised = [subtrees.Subtree.root(problem, run.bounds)], 0
    while waiting:
        node = waiting.pop()
        # It halts at the first open node that has a column fewer.
        few = max(problem.field.widths @ (node.state == FREE) - 1, 0)
        children = subtrees.explore(subtrees.Instance.of(problem), [node], run.pool, 1e8, few).open
        for child in children:
            under = ((child.state == FREE) | (subsets == (child.state > 0))).all(axis=1)
            # The included terms alone may have been scored already, and a size may be a sibling's.
            under &= (subsets.sum(axis=1) > (child.state > 0).sum()) & (
                child.bounds[sizes] < np.inf
            )
            under &= losses < run.pool.cutoff[sizes]
            assert (child.bounds[sizes[under]] <= losses[under]).all()
            raised += (child.bounds[sizes[under]] > problem.loss.least * 1.001).sum()
        waiting += children
    assert raised > 0
