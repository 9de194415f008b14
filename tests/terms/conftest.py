import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Three numbers and two factors, of which a, b, g and a slope within g matter."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120, 3)) + 4, columns=["a", "b", "c"])
    data["g"], data["h"] = rng.choice(list("ABC"), 120), rng.choice(["no", "yes"], 120)
    effect = data.g.map({"A": 0.0, "B": 2.0, "C": -1.0})
    data["y"] = 20 + 3 * data.a - 2 * data.b + effect * (data.a - 2) + rng.normal(size=120)
    return data


@pytest.fixture
def arrays():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 6))
    return X, 2 * X[:, 1] - X[:, 4] + rng.normal(size=60) / 4
