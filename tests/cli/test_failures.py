import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from miqp_select.cli import searching
from miqp_select.solvers.run import Run
from miqp_select.storage import load


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--criterion bc", "--criterion bc: choose from"),
        ("--jobs 0", "--jobs 0: give a whole number"),
        ("--include Hit", "--include: there is no term 'Hit'. Did you mean 'Hits'?"),
        ("--drop Salary", "both the --target and in --drop"),
        ("--formula Salary~Hits", "either --target or --formula"),
        ("--validation 9 --criterion aic", "--validation and --criterion aic are two objectives"),
        ("--cv 3 --criterion aic", "fit --cv cannot honour --criterion aic"),
        ("--cv 999", "999 folds: give a whole number from 2 to 263"),
        ("--rule 1se", "--rule goes with --cv"),
        ("--signs Hits", "--signs takes NAME=VALUE"),
        ("--lags 2,Hits=3", "--lags takes NAME=VALUE"),
        ("--lags many", "--lags many: give a number"),
        ("--costs Hits=x --budget 1", "--costs: Hits is 'x': give a number"),
        ("--test absent.csv", "Cannot read absent.csv"),
        ("--test hitters.csv", "is the training file"),
    ],
)
def test_bad_input_is_explained_in_flags(run, hitters, flags, message):
    status, out, err = run(f"fit {hitters} {flags}")
    assert (status, out) == (2, "") and message in err


def test_names_do_not_become_dummies(run, hitters):
    ran = run("fit hitters.csv --target Salary")
    assert ran.status == 2 and "'Player'" in ran.err and "with --drop" in ran.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--table ./hitters.csv", "would overwrite an input"),
        ("--save link.json", "would overwrite an input"),
        ("--save out --report out", "would overwrite the file for --save"),
        ("--checkpoint absent/state", "no such folder"),
        ("--report .", "a folder or a device"),
        ("--table out.doc", ".csv, .tsv, .xlsx, .parquet"),
    ],
)
def test_outputs_are_checked_before_the_search(run, hitters, monkeypatch, flags, message):
    monkeypatch.setattr(searching, "best_subset", None)
    os.link("hitters.csv", "link.json")
    ran = run(f"fit {hitters} {flags}")
    assert ran.status == 2 and message in ran.err


def test_a_full_disk_spares_the_old_file_and_the_result(run, hitters, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    ran = run(f"fit {hitters} --save m.json")
    assert ran.status == 1 and "m.json: No space left on device." in ran.err
    assert "proven optimal" in ran.out and Path("m.json").read_text() == "old"


def test_ctrl_c_keeps_the_best_model(run, hitters, monkeypatch):
    should_stop = Run.should_stop

    def pressed(self):
        if self.stopped is None:
            signal.raise_signal(signal.SIGINT)
        return should_stop(self)

    monkeypatch.setattr(Run, "should_stop", pressed)
    ran = run(f"fit {hitters} --interactions --hierarchy none --k 12 --save m.json")
    assert ran.status == 3 and "NOT PROVEN (interrupted)" in ran.out
    assert load("m.json").size > 0


def python(*arguments, **settings):
    environment = os.environ | {"PYTHONPATH": str(Path(searching.__file__).parents[2])}
    return subprocess.run([sys.executable, *arguments], env=environment, text=True, **settings)


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe in another way")
def test_a_closed_pipe_ends_quietly_and_the_model_is_saved(hitters):
    reader, writer = os.pipe()
    os.close(reader)
    line = f"-m miqp_select fit {hitters} --save m.json"
    ran = python(*line.split(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert ran.returncode == 141 and "rror" not in ran.stderr
    assert load("m.json").size == 6


def test_help_imports_nothing_slow():
    code = "import sys, miqp_select.cli as c; c.main(['fit', '-h']); print('numpy' in sys.modules)"
    out = python("-c", code, capture_output=True).stdout
    assert "The column to explain" in out and out.endswith("False\n")


def test_names_stay_text(run):
    names = ["=1+1", "[bold]", "\x1b[31mred", "a,b"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=names)
    X.assign(y=X.sum(axis=1)).to_csv("data.csv", index=False)
    shown = ["=1+1", "[bold]", r"\x1b[31mred", "a,b"]
    out = run("fit data.csv --target y --k 4 --include a,b --table t.csv").out
    assert all(name in out for name in shown) and "\x1b" not in out
    assert pd.read_csv("t.csv")["column"][1:].tolist() == ["'=1+1", *shown[1:]]
    run("fit data.csv --target y --k 4 --table t.xlsx")
    cells = openpyxl.load_workbook("t.xlsx").active["A"][2:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(name, "s") for name in shown]
