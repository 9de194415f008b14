import pandas as pd
import pytest

from miqp_select import InputError
from miqp_select.terms.kinds import as_dates
from miqp_select.terms.notation import number


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("-1.5e3", ".", (-1500, "")),
        (".5", ".", (0.5, "")),
        ("1,234.5", ".", (1234.5, "")),
        ("1.234", ",", (1234, "")),
        ("1 234,5 €", ",", (1234.5, "€")),
        ("1’234.5", ".", (1234.5, "")),
        ("($1,200)", ".", (-1200, "$")),
        ("$-3", ".", (-3, "$")),
        ("0.36-", ".", (-0.36, "")),
        ("−７", ".", (-7, "")),
        ("7%", ".", (0.07, "%")),
        *((text, ".", None) for text in ("1,5", "0,123", "1.2.3", "(1", "-1-", "$5%", "10²", ".")),
    ],
)
def test_numbers(text, decimal, expected):
    assert number(text, decimal) == expected


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_dates_that_can_be_read_in_one_way(form):
    days = pd.Series(pd.date_range("2024-01-10", periods=30))
    assert list(as_dates("t", days.dt.strftime(form), local=True)) == list(days)


def test_day_and_month_are_not_guessed():
    with pytest.raises(InputError, match="could be swapped"):
        as_dates("t", pd.Series(["01/02/2024", "01/03/2024"]))


def test_a_clock_change_keeps_the_order_and_the_local_hour():
    times = pd.Series(pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Berlin"))
    assert list(as_dates("t", times.astype(str))) == list(times)
    assert list(as_dates("t", times.astype(str), local=True).dt.hour) == [0, 1, 2, 2, 3, 4]
