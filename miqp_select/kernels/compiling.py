"""How kernels are compiled and cached."""

import contextlib
import functools
import hashlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No reassociation and no "no NaN" flag: the error margins and the guards rely on IEEE rules.
# Without the runtime (_nrt) there is no reference counting, which would dominate small nodes.
_FLAGS: dict[str, Any] = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

# Numba checks only a cached function's own file, so the name carries a digest of every kernel.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES + repr(numba.config.BOUNDSCHECK).encode()).hexdigest()[:12]  # type: ignore[attr-defined]


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, register_jitable(forceinline=False, **_FLAGS)(function))


def small(function: Function) -> Function:
    """Compile a kernel into each of its callers."""
    return cast(Function, register_jitable(forceinline=True, **_FLAGS)(function))


def entry(function: Function) -> Function:
    """Compile a kernel that Python calls. It releases the GIL, and is cached where possible."""
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, **_FLAGS)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write
        compiled.enable_caching()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OSError:  # the disk is full, but the code is compiled by now
            return compiled(*arguments)

    return cast(Function, call)


class _Compilations(event.Listener):
    """Announces the first compilation, and times them all."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0  # Numba compiles under one lock, so only nesting needs counting
        self._began = 0.0

    def on_start(self, event: Any) -> None:
        if self._is_ours(event):
            if not self._began:
                print("miqp-select: compiling the solver, once only...", file=sys.stderr)
            if not self._depth:
                self._began = time.perf_counter()
            self._depth += 1

    def on_end(self, event: Any) -> None:
        if self._is_ours(event):
            self._depth -= 1
            if not self._depth:
                self.seconds += time.perf_counter() - self._began

    def clock(self) -> float:
        return (self._began if self._depth else time.perf_counter()) - self.seconds

    @staticmethod
    def _is_ours(event: Any) -> bool:
        return str(event.data["dispatcher"].py_func.__module__).startswith(__package__)


_compilations = _Compilations()
event.register("numba:compile", _compilations)
clock = _compilations.clock  # seconds that stand still while kernels compile
