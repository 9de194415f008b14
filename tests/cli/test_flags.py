"""From the text of flags to the options of the Python functions."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from miqp_select import best_subset
from miqp_select.cli import searching
from miqp_select.cli.exits import Exit
from miqp_select.cli.messages import in_flags
from miqp_select.errors import Option, say


@pytest.fixture
def options(run, monkeypatch):
    """The options that a command line gives to the search."""
    Path("d.csv").write_text('a,b,c,"p,q",dose time=3,word,y\n1,2,3,4,5,1,0\n2,1,5,3,3,x,1\n')
    tasks = []
    monkeypatch.setattr(searching, "fit", lambda task, *_: tasks.append(task) or Exit.DONE)

    def read(line, *more):
        ran = run(f"fit {line}", *more)
        assert ran.status == 0, ran.err
        return tasks[-1].options

    return read


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--interactions", {"interactions": True}),
        ("--interactions a,b --logs", {"interactions": ["a", "b"], "logs": True}),
        ("--interactions=a --interactions p,q", {"interactions": ["a", "p,q"]}),
        ("--split-factors --logs c", {"split_factors": True, "logs": ["c"]}),
        ("--split-factors all", {"split_factors": "all"}),
        ("--at-least-one a,b --at-least-one c", {"at_least_one": [["a", "b"], ["c"]]}),
        ("--not-both a,b --ratios b,c", {"not_both": [["a", "b"]], "ratios": [["b", "c"]]}),
        ("--needs a=b,c --needs b=c,c=a", {"needs": {"a": ["b", "c"], "b": ["c"], "c": ["a"]}}),
        ("--groups a,b --groups c,word", {"groups": [["a", "b"], ["c", "word"]]}),
        ("--groups size=a,b", {"groups": {"size": ["a", "b"]}}),
        ("--coef-bounds a=-1:2.5,a:b=0:", {"coef_bounds": {"a": (-1, 2.5), "a:b": (0, None)}}),
        ("--coef-bounds -1:1 --signs -", {"coef_bounds": (-1, 1), "signs": "-"}),
        ("--max-correlation 0.7 --coef-sum 1", {"max_correlation": 0.7, "coef_sum": 1}),
        ("--family binomial --event 1", {"family": "binomial", "event": 1}),
        ("--offset c --within 2", {"offset": "c", "within": 2}),
        ("--missing impute --quiet", {"missing": "impute", "progress": False}),
    ],
)
def test_forms(options, flags, expected):
    assert options(f"d.csv --target y {flags}") == expected


def test_an_event_is_text_if_the_response_is(options):
    assert options("d.csv --formula word~a --event 1") == {"event": "1"}


def test_a_flag_that_stands_alone_does_not_take_the_file(options):
    assert options("--target y --interactions d.csv") == {"interactions": True}
    assert options("--target y --logs d.csv --interactions a,b")["interactions"] == ["a", "b"]
    assert options("--interactions a,b d.csv --target y") == {"interactions": ["a", "b"]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--coef-bounds Hits=3", "give LOWER:UPPER"),
        ("--needs Hits,Runs", "--needs takes NAME=A,B"),
        ("--not-both Hits", "--not-both Hits: give two names"),
        ("--max-correlation 2", "--max-correlation 2: give a number from 0 to 1"),
        ("--family logit", "--family logit: choose from"),
        ("--cv 3 --k -1", "--k -1: give a whole number"),
    ],
)
def test_bad_values(run, hitters, flags, message):
    ran = run(f"fit {hitters} {flags}")
    assert ran.status == 2 and message in ran.err


def test_every_option_has_a_flag_and_messages_name_no_other(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = run("fit --help").out.replace(",", " ").split()
    worded = (in_flags(say("{x}", x=Option(n))) for n in inspect.signature(best_subset).parameters)
    assert {flag for flag in worded if flag not in shown} == {"data", "callback"}


def test_a_column_that_looks_like_an_option_is_left_alone(run):
    rows = np.random.default_rng(0).normal(size=(20, 2))
    frame = pd.DataFrame(rows, columns=["a", "y"]).assign(**{"dose time=3": 1, "best_subset": 2})
    frame.to_csv("d.csv", index=False)
    assert "never used: dose time=3, best_subset." in run("fit d.csv --target y").err
    ran = run("fit d.csv --target y --include", "dose time=4")
    assert "--include: there is no term 'dose time=4'. Did you mean 'dose time=3'?" in ran.err


def test_codes_in_c_are_text(run):
    means = {"01": 0, "1": 5, "2": 7, "10": 9}
    lines = [f"{code},{mean + noise}" for code, mean in means.items() for noise in (-0.1, 0, 0.1)]
    for name in ("d.csv", "test.csv"):
        Path(name).write_text("\n".join(["code,y", *lines]))
    found = run("fit d.csv --formula y~C(code) --test test.csv --save m.json --json").json
    assert list(found["coefficients"].values()) == pytest.approx([5, 7, 9])
    assert found["test_mse"] == pytest.approx(0.02 / 3)
    Path("new.csv").write_text("code\n1\n01\n")
    predicted = run("predict m.json new.csv --json").json["predictions"]
    assert [row["predicted_y"] for row in predicted] == pytest.approx([5, 0], abs=1e-9)
    assert run("fit d.csv --formula y~code+C(code) --json").json["candidates"] == 2


def test_a_saved_model_remembers_how_its_file_was_read(run):
    Path("d.csv").write_text("x,y\n1,2\n2,4\n-999,5\n3,6\n5,10\n")
    assert run("fit d.csv --target y --na -999 --save m.json").status == 0
    predicted = run("predict m.json d.csv --json").json["predictions"]
    assert [row["predicted_y"] is None for row in predicted] == [False, False, True, False, False]
