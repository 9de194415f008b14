from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from miqp_select import average_models, best_subset
from miqp_select.evaluation.cross_validation import best_subset_cv
from miqp_select.storage import load

BY_BIC = ["AtBat", "Hits", "Walks", "CRBI", "Division", "PutOuts"]


def test_demo(run):
    ran = run("demo --json")
    assert (ran.status, ran.json["candidates"]) == (0, 64)
    assert ran.json["selected"] == ["sex", "bmi", "bp", "hdl", "ltg", "age:sex", "bmi:bp"]


def test_results_go_to_stdout_and_notes_to_stderr(run, hitters):
    status, out, err = run(f"fit {hitters}")
    assert status == 0
    assert "6 of 19 terms, proven optimal" in out and "RSS 26194904" in out
    assert "dropped 59 of 322 rows" in err and "dropped" not in out


def test_average(run, hitters, players):
    expected = average_models(players, "Salary", exclude="Player", criterion="aic", k=6).table()
    line = f"average {hitters} --criterion aic --k 6"
    found = run(f"{line} --json --table t.csv --report r.html").json
    assert found["status"] == "exact" and "Model average for Salary" in Path("r.html").read_text(
        "utf-8"
    )
    for table in pd.DataFrame(found["average"]), pd.read_csv("t.csv"):
        assert table["importance"].tolist() == pytest.approx(expected["importance"].tolist())
    assert "summed exactly" in run(line).out
    stopped = run(f"average {hitters} --interactions --time-limit 0 --k 5 --seed 1 --max-se 0.001")
    assert stopped.status == 3 and "STOPPED EARLY" in stopped.out and "--time-limit" in stopped.err


def test_json(run, hitters):
    found = run(f"fit {hitters} --json").json
    assert (found["selected"], found["status"]) == (BY_BIC, "optimal")
    assert (found["rows_read"], found["rows_dropped"]) == (322, 59)
    assert found["bound"] == found["objective"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--criterion 4", {"criterion": 4}),
        ("--criterion press -k 3", {"criterion": "press", "k": 3}),
        ("--criterion kfold --folds 4 -k 3", {"criterion": "kfold", "folds": 4, "k": 3}),
        ("--criterion ebic --gamma 0.5", {"criterion": "ebic", "gamma": 0.5}),
        ("--k 3 --include Errors,Years", {"k": 3, "include": ["Errors", "Years"]}),
        ("--k 3 --ridge 50 --jobs 1", {"k": 3, "ridge": 50}),
        ("--k 2 --solver enumerate --no-intercept", {"k": 2, "fit_intercept": False}),
        ("--weights Years", {"weights": "Years"}),
        ("--validation 0.25 -k 3", {"validation": 0.25, "k": 3}),
        ("--validation 40 -k 3", {"validation": 40, "k": 3}),
        ("--powers 2 --logs -k 3", {"powers": 2, "logs": True, "k": 3}),
        (
            "--interactions --hierarchy none -k 2",
            {"interactions": True, "hierarchy": "none", "k": 2},
        ),
        ("--powers Years=3,CRBI=2 -k 4", {"powers": {"Years": 3, "CRBI": 2}, "k": 4}),
        ("--exclude-proxies CRBI=0.9", {"exclude_proxies": {"CRBI": 0.9}}),
        ("-k 2 --signs Hits=-,CRBI=+", {"k": 2, "signs": {"Hits": "-", "CRBI": "+"}}),
        (
            "-k 2 --costs Hits=2,CRBI=5 --budget 4",
            {"k": 2, "costs": {"Hits": 2, "CRBI": 5}, "budget": 4},
        ),
        ("-k 2 --at-most-one Hits,CRBI", {"k": 2, "not_both": [("Hits", "CRBI")]}),
    ],
)
def test_flags_are_the_options(run, hitters, players, flags, options):
    expected = best_subset(players, "Salary", exclude="Player", **options)
    found = run(f"fit {hitters} --json {flags}").json
    assert found["coefficients"] == pytest.approx(expected.coefficients)
    assert found["objective"] == pytest.approx(expected.objective)


def test_validation_and_test_files(run, players):
    parts = {"train": players[:150], "valid": players[150:250], "test": players[250:]}
    for name, part in parts.items():
        part.to_csv(f"{name}.csv", index=False)
    expected = best_subset(
        parts["train"], "Salary", exclude="Player", validation=parts["valid"], test=parts["test"]
    )
    line = "fit train.csv --target Salary --drop Player --validation valid.csv --test test.csv"
    out = run(line).out
    assert f"understates test error) {expected.objective:.6g}" in out
    assert f"test MSE {expected.test_mse:.6g}" in out


def test_cross_validation(run, hitters, players):
    expected = best_subset_cv(players, "Salary", exclude="Player", folds=4, max_k=5, rule="1se")
    found = run(f"fit {hitters} --cv 4 --k 5 --rule 1se --json").json
    assert (found["terms"], found["proven"]) == (list(expected.terms), 5)
    assert [row["cv_mse"] for row in found["cross_validation"]] == pytest.approx(expected.mse)


def test_a_time_series_is_never_trained_on_its_future(run):
    from sklearn.model_selection import TimeSeriesSplit

    series = pd.DataFrame({"y": np.random.default_rng(0).normal(size=80).cumsum()})
    series.to_csv("series.csv", index=False)
    expected = best_subset_cv(series, "y", lags={"y": 3}, folds=TimeSeriesSplit(3))
    found = run("fit series.csv --target y --lags y=3 --cv 3 --json").json
    assert [row["cv_mse"] for row in found["cross_validation"]] == pytest.approx(expected.mse)


def test_a_shuffled_panel_with_lags_and_seasons(run):
    dates, rng = pd.date_range("2020-01-01", periods=36, freq="MS"), np.random.default_rng(0)
    shops = pd.DataFrame({"date": np.tile(dates, 2), "shop": np.repeat(["N", "S"], 36)})
    shops["x"] = rng.normal(size=72)
    shops["y"] = 2 * shops.groupby("shop").x.shift(2, fill_value=0) + (shops.date.dt.quarter == 4)
    shops = shops.sample(frac=1, random_state=0)
    shops.to_csv("shops.csv", index=False)
    flags = "--time date --panel shop --lags x=3,y=1 --seasons date=quarter --save m.json"
    found = run(f"fit shops.csv --formula y~1 {flags} --json").json
    assert (found["selected"], found["candidates"]) == (["quarter(date)", "lag(x, 2)"], 5)
    predicted = pd.DataFrame(run("predict m.json shops.csv --json").json["predictions"])
    expected = shops.y.where(shops.date >= dates[2])
    np.testing.assert_allclose(predicted["predicted_y"], expected, atol=1e-9)
    ran = run("fit shops.csv --formula y~1 --lags 3")
    assert ran.status == 2 and "Name the columns, as in --lags x=3." in ran.err


def test_stability(run, hitters):
    found = run(f"fit {hitters} --k 2 --stability 5 --include Years --json").json
    assert found["stability"][0] == {"term": "Years", "frequency": 1, "selected": True}


def test_path(run, hitters):
    sizes = run(f"path {hitters} --max-k 8 --json --table path.csv").json["sizes"]
    assert [round(size["rss"]) for size in sizes[6:]] == [26194904, 25906548, 25136930]
    table = pd.read_csv("path.csv")
    assert (table["best_by"][6], table["terms"][6]) == ("bic ebic", ", ".join(BY_BIC))


def test_compare(run, hitters):
    found = run(f"compare {hitters} -k 7 --methods forward,ridge --outer-folds 2 --json").json
    assert [round(row["objective"]) for row in found["optimisation"]] == [25906548, 25954217]
    assert [row["method"] for row in found["prediction"]] == ["exact", "forward", "ridge"]


def test_inspect(run, players):
    players.assign(one=1, twice=2 * players.Hits).to_csv("more.csv", index=False)
    found = run("inspect more.csv --json").json
    columns = {row["column"]: (row["kind"], row["missing"]) for row in found["columns"]}
    assert columns["Player"] == ("likely ID", 0) and columns["League"] == ("factor", 0)
    assert (columns["Salary"], found["rows_dropped"]) == (("numeric", 59), 59)
    assert found["findings"][1:] == [
        "Constant, so never used: one.",
        "Linearly dependent: twice on Hits.",
    ]


def test_an_unproven_result_is_marked_everywhere(run, hitters):
    line = f"fit {hitters} --interactions --hierarchy none -k 12 --checkpoint state.npz"
    ran = run(f"{line} --time-limit 0 --save m.json --table t.csv --report r.html")
    assert ran.status == 3 and "Coefficients (NOT PROVEN)" in ran.out
    assert "Raise --time-limit or lower --k" in ran.err
    assert set(pd.read_csv("t.csv")["status"]) == {load("m.json").status} == {"time_limit"}
    assert "NOT PROVEN" in Path("r.html").read_text("utf-8")
    predicted = run("predict m.json hitters.csv --json")
    assert (predicted.status, predicted.json["status"]) == (3, "time_limit")
    assert "checkpoint of other data or other options" in run(f"{line} -k 1").err


def test_the_same_command_resumes_from_its_checkpoint(run, hitters):
    line = f"fit {hitters} --powers 3 --logs --hierarchy none -k 7 --checkpoint state.npz --json"
    run(f"{line} --time-limit 0")
    found = run(line).json
    assert (found["status"], round(found["rss"])) == ("optimal", 14540728)


def test_scheduler(run, hitters):
    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=1, **settings) as cluster:
        ran = run(f"fit {hitters} --json --scheduler {cluster.scheduler_address}")
    assert (ran.status, ran.json["selected"]) == (0, BY_BIC)


def test_inspect_lists_a_fault_that_would_stop_a_fit(run):
    Path("data.csv").write_text("x;y\n1;2,500\n2;\n3;4\n")
    found = run("inspect data.csv --json").json
    assert (found["columns"][1]["kind"], found["rows_dropped"]) == ("unusable", 1)
    assert "--decimal ," in found["findings"][0]
