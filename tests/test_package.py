"""The package as a whole: its layers, its imports, and its compile cache."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import miqp_select

ROOT = Path(miqp_select.__file__).parent
LAYERS = """
    __main__ __init__ cli reporting estimators storage datasets api evaluation forecasting
    extraction rivals model solvers heuristics solvers.outcome solvers.describing solvers.run
    problem losses.glm losses.holdout losses.folds losses.least_squares losses.base terms basis path
    result losses workers progress splits options design criteria families search numerics clock
    files errors arrays
""".split()  # noqa: SIM905


def python(code, folder=None, **environment):
    command, env = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)


def layer(*parts):
    return LAYERS.index(name if (name := ".".join(parts[:2])) in LAYERS else parts[0])


def test_imports_run_down_the_layers():
    upward = []
    for path in ROOT.rglob("*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("miqp_select"):
                used = [*node.module.split("."), node.names[0].name][1:]
                if layer(*used) < layer(*own):
                    upward.append(f"{path.relative_to(ROOT)} imports {node.module}")
    assert upward == ["result.py imports miqp_select.reporting.outlines"]  # to print itself


def test_every_public_name_resolves():
    assert all(getattr(miqp_select, name) for name in miqp_select.__all__)


def test_a_plain_search_imports_no_heavy_library():
    code = """
import sys, miqp_select
print(*{"numpy", "numba"} & set(sys.modules))
miqp_select.best_subset([[1.0], [2.0], [4.0]], [1.0, 3.0, 2.0], k=1)
print(*{"pyomo", "sklearn", "pandas", "matplotlib", "formulaic"} & set(sys.modules))
"""
    assert python(code).stdout.strip() == ""


def test_the_cache_is_dropped_when_any_kernel_changes_and_is_not_needed(tmp_path):
    shutil.copytree(ROOT, tmp_path / "miqp_select", ignore=shutil.ignore_patterns("__pycache__"))
    code = """
import numpy as np
from miqp_select.numerics import simd
from miqp_select.search import tableau as moves
tableau = moves.Tableau(simd.zeros(2, 2), np.zeros(1, bool), simd.zeros(2, 2))
tableau.matrix[:, :2], losses = [[1, 0.5], [0.5, 1]], np.zeros((1, 1))
moves.price_moves(tableau, np.zeros(1, bool), losses)
print(losses[0, 0])
"""

    def compiles(**environment):
        done = python(code, tmp_path, **environment)
        assert done.stdout == "0.75\n"
        return "compiling" in done.stderr

    assert [compiles(), compiles()] == [True, False]
    with (tmp_path / "miqp_select/numerics/dense.py").open("a") as callee:
        callee.write("# changed\n")
    assert compiles()
    blocked = tmp_path / "miqp_select/search/__pycache__"
    shutil.rmtree(blocked)
    blocked.touch()  # a file where each folder should be, which stops even root
    assert compiles(HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR=str(blocked))


def test_a_damaged_cache_is_rebuilt(tmp_path):
    code = """
import numpy as np
from miqp_select.search import pool, space
ranking = space.Ranking(np.ones(1), np.zeros(1), np.zeros(1, int), 0.0, True, 0, 1, 0.0, 1.0, 1.0)
best = pool.Pool.empty(ranking, 1, 1)
pool.insert_all(best, ranking, best.with_fits(0).scores._replace(losses=np.array([2.0])))
print(best.keys[0, 0])
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "2.0\n"
    for ending in ("nbc", "nbi"):
        [file] = tmp_path.rglob(f"*.{ending}")
        file.write_bytes(file.read_bytes()[:100])
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "2.0\n"
    assert "compiling" not in python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr


def test_switching_the_compiler_off_gets_a_clear_message():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        python("from miqp_select import best_subset", NUMBA_DISABLE_JIT="1")
    assert failure.value.stderr.endswith("NUMBA_DISABLE_JIT is set. Unset it.\n")


def test_the_search_and_the_heuristics_import_no_loss():
    for folder in ("search", "heuristics", "solvers/native"):
        for path in (ROOT / folder).glob("*.py"):
            assert not re.search(r"miqp_select\.losses\.(?!base)", path.read_text("utf-8")), path
