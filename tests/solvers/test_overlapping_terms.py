"""Products of factors without strong hierarchy, whose terms share columns, against enumeration."""

import numpy as np
import pandas as pd
import pytest

from miqp_select import best_subset, best_subset_path
from miqp_select.solvers.native import subtrees

OBJECTIVES = [
    {"k": 4, "n_best": 3},
    {"criterion": "aic", "k": 5, "n_best": 2},
    {"criterion": "bic", "k": 5, "not_both": [("a", "g")]},
    {"validation": 30, "k": 4},
    {"k": 3, "signs": {"b": "-"}, "coef_bounds": {"a": (0, 0.3)}},
]


def frame(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(3, 1, (90, 3)), columns=list("abc"))
    data["f"], data["g"] = random.choice(list("pq"), 90), random.choice(list("rst"), 90)
    data["y"] = data.a * (1 + (data.f == "p")) + 0.4 * data.b * (data.g == "s")
    return data.assign(y=data.y + random.normal(size=90))


@pytest.mark.parametrize("hierarchy", ["none", "weak"])
@pytest.mark.parametrize("options", OBJECTIVES)
def test_native_agrees_with_enumeration(hierarchy, options, monkeypatch):
    for seed in range(2):
        given = {"interactions": True, "hierarchy": hierarchy, "start": [], **options}
        expected = best_subset(frame(seed), "y", solver="enumerate", **given).models
        for leaf_cost in (1e-6, 1.0, 1e12):  # screens wherever it can, as it chooses, or never
            monkeypatch.setattr(subtrees, "LEAF_COST", leaf_cost)
            found = best_subset(frame(seed), "y", **given)
            assert found.status == "optimal"
            np.testing.assert_allclose(
                *([fit.objective for fit in fits] for fits in (found.models, expected))
            )


def test_a_term_is_never_chosen_beside_one_that_spans_it():
    path = best_subset_path(frame(0), "y", interactions=True, hierarchy="none", n_best=5, max_k=4)
    chosen = [set(fit.terms) for top in path for fit in top.models]
    assert any("a:f" in terms for terms in chosen)
    assert not any({"a", "a:f"} <= terms for terms in chosen)
