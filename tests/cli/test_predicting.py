import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from miqp_select import best_subset, forecast, load
from miqp_select.cli import main


def predictions(ran):
    return [list(row.values())[-1] for row in ran.json["predictions"]]


def test_rows_keep_their_order_and_incomplete_ones_their_place(run, hitters, players):
    formula = "log(Salary) ~ . - Player"
    run("fit hitters.csv --k 3 --save m.json --formula", formula)
    model = best_subset(formula, data=players, k=3)
    new = players[["Player", *model.selected]].sample(9, random_state=0)
    new.iloc[2, 1:] = new.iloc[4] = np.nan
    new.iloc[:, ::-1].to_csv("new.csv", index=False)
    ran = run("predict m.json new.csv --keep Player")
    found = pd.read_csv(io.StringIO(ran.out))
    np.testing.assert_allclose(found["predicted_log(Salary)"], model.predict(new))
    assert found["Player"][0].endswith(new["Player"].iloc[0])
    assert "2 row(s) lack a value that the model needs: 4, 6." in ran.err


@pytest.mark.parametrize(
    ("levels", "flags", "new", "expected"),
    [
        (["01", "02", "A"], "--target y", ["02", "01"], [1, 0]),
        (["01", "02", "A"], "--target y", ["2", "1.0"], [1, 0]),
        (["01", "1", "A"], "--target y", ["1", "01"], [1, 0]),
        (["01", "02", "03"], "--formula y~C(g)", ["03", "1"], [2, 0]),
        (["1", "2", "3"], "--target y --factors g", ["03", "NA", "", "1"], [2, None, None, 0]),
        (["NA", "None", "EU"], "--target y", ["NA", "NA"], [0, 0]),
    ],
)
def test_levels_match_the_training_file(run, levels, flags, new, expected):
    rows = [f"{level},{i + noise}" for i, level in enumerate(levels) for noise in (-0.1, 0, 0.1)]
    Path("train.csv").write_text("\n".join(["g,y", *rows]))
    Path("new.csv").write_text("\n".join(["g", *new]))
    run(f"fit train.csv {flags} --save m.json")
    assert predictions(run("predict m.json new.csv --json")) == pytest.approx(expected)


def test_an_unseen_level_is_named_with_its_row(run, hitters, players):
    run(f"fit {hitters} --save m.json")
    players.replace({"Division": {"W": "X"}}).to_csv("new.csv", index=False)
    ran = run("predict m.json new.csv")
    assert ran.status == 2 and "level 'X' of 'Division' at row 3," in ran.err


def test_copied_columns_keep_their_spelling(run):
    Path("train.csv").write_text("x,y\n1,2\n2,4\n3,6\n")
    Path("new.csv").write_text("id,x\n007,5\n")
    run("fit train.csv --target y --k 1 --save m.json")
    [row] = run("predict m.json new.csv --keep id --json").json["predictions"]
    assert row == {"id": "007", "predicted_y": pytest.approx(10)}


def test_new_rows_take_the_decimal_mark_of_a_like_training_file(run):
    Path("train.csv").write_text("x;y\n1,5;3\n2;4\n1.000;2.000\n")
    run("fit train.csv --target y --k 1 --save m.json")
    for content, expected in (("x;z\n1.250;1\n", 2500), ("x,z\n1.250,1\n", 2.5)):
        Path("new.csv").write_text(content)
        assert predictions(run("predict m.json new.csv --json")) == pytest.approx([expected])
    Path("new.csv").write_text("x\n1.250\n")
    assert "can be read in two ways" in run("predict m.json new.csv").err


def test_an_offset_is_read_like_any_column_that_the_model_needs(run):
    Path("train.csv").write_text("x,base,y\n1,5,7\n2,1,5\n3,4,10\n4,4,12\n")
    Path("new.csv").write_text("X,BASE\n1,1.5\n2,?\n3,2.5\n")
    assert run("fit train.csv --formula y~x+offset(base) --k 1 --save m.json").status == 0
    assert "--na '?'" in run("predict m.json new.csv").err


def test_ids_reach_stdout_as_utf8_whatever_the_locale(run, monkeypatch):
    ids = ["Łódź  1", "łódź  1", "NA", "1e3", "12345678901234567890", "1,5"]
    Path("train.csv").write_text("x,y\n1,2\n2,4\n3,6\n")
    pd.DataFrame({"id": ids, "x": 1.25}).to_csv("new.csv", index=False)
    run("fit train.csv --target y --k 1 --save m.json")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), "cp1252"))
    assert main(["predict", "m.json", "new.csv", "--keep", "id"]) == 0
    assert list(pd.read_csv(io.BytesIO(out.getvalue()), keep_default_na=False)["id"]) == ids


@pytest.mark.parametrize(
    "flags",
    [
        "--target Salary --drop Player,CRBI --include Errors --weights Years --factors League",
        "--formula log(Salary)~Hits+C(Division)+`CRBI`+log(Years) --signs Hits=+",
    ],
)
def test_headers_in_another_case_give_the_same_result(run, hitters, players, flags):
    players.rename(columns=str.upper).to_csv("upper.csv", index=False)
    players.rename(columns=str.lower).to_csv("lower.csv", index=False)
    expected = run(f"fit hitters.csv {flags} -k 3 --test lower.csv --save clean.json --json").json
    ran = run(f"fit upper.csv {flags} -k 3 --test hitters.csv --save m.json --json")
    assert "'SALARY' as 'Salary'" in ran.err
    assert (ran.json["rss"], ran.json["test_mse"]) == (expected["rss"], expected["test_mse"])
    found = run("predict m.json lower.csv --keep Player --json").json
    assert found == run("predict clean.json hitters.csv --keep Player --json").json


def test_letter_case_is_not_guessed_when_it_tells_columns_apart(run):
    Path("train.csv").write_text("ab,AB,y\n1,5,2\n2,1,4\n3,4,6\n4,4,8\n")
    Path("new.csv").write_text("AB\n5\n")
    assert run("fit train.csv --target y --drop Ab").status == 2
    assert run("fit train.csv --target y --k 1 --save m.json --json").json["selected"] == ["ab"]
    ran = run("predict m.json new.csv")
    assert ran.status == 2 and "no column 'ab'" in ran.err


@pytest.mark.parametrize("flag", ["--intervals", "--cv 5"])
def test_intervals_and_forecasts_from_a_saved_model(run, flag):
    rng = np.random.default_rng(0)
    months = pd.DataFrame({"date": pd.date_range("2015-01-01", periods=96, freq="MS")})
    months["sales"] = np.exp(5 + rng.normal(0, 0.1, 96).cumsum())
    months.to_csv("months.csv", index=False)
    run(
        f"fit months.csv --time date --save m.json {flag} --formula",
        "log(sales) ~ lag(log(sales), 1)",
    )
    model = load("m.json")
    found = pd.read_csv(io.StringIO(run("predict m.json months.csv --ahead 3 --level 0.8").out))
    assert list(found) == ["date", "predicted_sales", "lower_sales", "upper_sales"]
    assert found.date.tolist() == ["2023-01-01", "2023-02-01", "2023-03-01"]
    np.testing.assert_allclose(found.iloc[:, 1:], forecast(model, months, periods=3, level=0.8))
    assert len(run("predict m.json months.csv --ahead 2 --json").json["predictions"]) == 2
    own = predictions(run("predict m.json months.csv --own-units --json"))
    np.testing.assert_allclose(own[1:], np.exp(model.predict(months)[1:]))


def test_intervals_need_a_model_that_has_them(run, hitters):
    run(f"fit {hitters} --k 2 --save m.json")
    ran = run("predict m.json hitters.csv --level 0.9")
    assert ran.status == 2 and "--intervals, or with fit --cv" in " ".join(ran.err.split())
