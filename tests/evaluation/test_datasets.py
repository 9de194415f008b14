import pytest

from miqp_select import best_subset
from miqp_select.datasets import SALES_TERMS, quadratic_diabetes, sales


def test_quadratic_diabetes():
    X, y = quadratic_diabetes()
    assert X.shape == (442, 64)
    assert (X["bmi:bp"] == X.bmi * X.bp).all()
    assert best_subset(X, y, k=3).terms == ("bmi", "bp", "ltg")


def test_sales_follow_the_stated_model():
    X, y = sales()
    found = best_subset(X, y, k=6, **SALES_TERMS)
    stated = {
        "log(advertising)": 3,
        "price/competitor_price": -12,
        "advertising:quality": 0.02,
        "season[winter]": 2,
        "advertising:season[summer]": 0.03,
        "sales_lag1": 0.3,
    }
    assert len(found.schema.terms) >= 100
    assert found.coefficients == pytest.approx(stated, rel=0.15)
    assert (X.sales_lag4.to_numpy()[4:] == y.to_numpy()[:-4]).all()
