"""Example data, with nothing to download."""

import itertools
from types import MappingProxyType

import numpy as np
import pandas as pd

from miqp_select.options import check_number

_DIABETES = ("age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu")
_LAGS = ("sales_lag1", "sales_lag2", "sales_lag4")
_AMOUNTS = ("advertising", "price", "competitor_price", "quality", *_LAGS)

# Options that expand the columns of `sales` into candidates, each of one column.
SALES_TERMS = MappingProxyType(
    {
        "interactions": True,
        "powers": 2,
        "logs": True,
        "ratios": tuple(itertools.permutations(_AMOUNTS, 2)),
        "split_factors": True,
        "hierarchy": "none",
    }
)


def quadratic_diabetes() -> tuple[pd.DataFrame, pd.Series]:
    """X and y from scikit-learn's diabetes data: 442 patients and 64 terms.

    The terms are the 10 standardised predictors, 9 squares (sex has two values) and 45 products.
    """
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, scaled=False)
    mains = dict(zip(_DIABETES, ((X - X.mean(axis=0)) / X.std(axis=0)).T, strict=True))
    squares = {f"{name}^2": values**2 for name, values in mains.items() if name != "sex"}
    products = {f"{a}:{b}": mains[a] * mains[b] for a, b in itertools.combinations(mains, 2)}
    return pd.DataFrame(mains | squares | products), pd.Series(y, name="progression")


def sales(n: int = 600, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """X and y for n generated quarters, in time order. `**SALES_TERMS` expands X into candidates.

    The noise is standard normal, so no model's expected MSE on new rows is below 1:

        sales = 20 + 3 log(advertising) - 12 price / competitor_price + 0.02 advertising * quality
                + 2 [winter] + 0.03 advertising [summer] + 0.3 sales_lag1 + noise
    """
    check_number("n", n, whole=True, least=1, optional=False)
    random, total = np.random.default_rng(seed), n + 20  # the first 20 let the lags settle
    price = random.uniform(8, 14, total)
    X = pd.DataFrame(
        {
            "advertising": random.uniform(5, 60, total),
            "price": price,
            "competitor_price": 0.5 * price + random.uniform(3, 8, total),
            "quality": random.uniform(3, 9, total),
            "season": np.resize(["winter", "spring", "summer", "autumn"], total),
        }
    )
    y = (
        20
        + 3 * np.log(X["advertising"])
        - 12 * X["price"] / X["competitor_price"]
        + X["advertising"] * (0.02 * X["quality"] + 0.03 * (X["season"] == "summer"))
        + 2 * (X["season"] == "winter")
        + random.standard_normal(total)
    ).to_numpy(copy=True)
    for t in range(1, total):
        y[t] += 0.3 * y[t - 1]
    for name, lag in zip(_LAGS, (1, 2, 4), strict=True):
        X[name] = np.roll(y, lag)
    return X.iloc[-n:].reset_index(drop=True), pd.Series(y[-n:], name="sales")
