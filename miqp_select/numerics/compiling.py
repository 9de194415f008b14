"""How kernels are compiled and cached."""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

from miqp_select.clock import clock

Function = TypeVar("Function", bound=Callable[..., Any])

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise RuntimeError(
        "miqp-select's solver runs only as compiled code, but NUMBA_DISABLE_JIT is set. Unset it."
    )

# No reassociation and no "no NaN" flag: the error margins and the guards rely on IEEE rules.
# Without the runtime (_nrt) there is no reference counting, which would dominate small nodes.
_FLAGS: dict[str, Any] = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

_ROOT = Path(__file__).parent.parent
_SHARED = tuple(_ROOT / part for part in ("numerics", "search", "losses"))

_PROVIDED: dict[tuple[type | None, str], Callable[..., Any]] = {}


class _Unoptimised(Compiler):
    """Numba optimises each function together with all that it calls, so a kernel that is eight
    calls deep is optimised eight times. Once, as part of its entry, is enough. The method that is
    switched off here is private: if Numba renames it, compiling only takes longer."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        library = self.state.library = self.state.targetctx.codegen().create_library("inner")
        library._optimize_final_module = functools.partial(_set_aside, library)


def _set_aside(library: Any) -> None:
    """Keep the code for its callers to link in, and make no machine code of it as it stands: an
    entry's calls would go to that, in place of the entry's own optimised copy."""
    own = library._final_module
    library._shared_module = shared = own.clone()
    for module, linkage in (shared, "linkonce_odr"), (own, "available_externally"):
        for function in module.functions:
            if not function.is_declaration and function.linkage.name != "internal":
                function.linkage = linkage


_INNER: Any = _FLAGS | {"no_cpython_wrapper": True, "pipeline_class": _Unoptimised}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, register_jitable(forceinline=False, **_INNER)(function))


def small(function: Function) -> Function:
    """Compile a kernel into each of its callers."""
    return cast(Function, register_jitable(forceinline=True, **_INNER)(function))


def folded(function: Function) -> Function:
    """Paste a thin kernel into its callers before they are compiled.

    Every kernel is optimised again with all that it calls, so each level of calls adds to the wait.
    """
    return cast(Function, numba.njit(inline="always", **_FLAGS)(function))


def operation(default: Function) -> Function:
    """A kernel whose code depends on the class of its first argument, a named tuple or None.

    The choice is made when the caller is compiled, so code that a problem does not need costs
    neither time nor compilation. The function itself serves a class that provides nothing.
    """

    def choose(owner: Any, *_: Any) -> Callable[..., Any]:
        kind = getattr(getattr(owner, "target", None), "instance_class", None)
        return _PROVIDED.get((kind, default.__name__), default)

    overload(default, jit_options=_INNER, strict=False)(choose)
    return default


def provide(kind: type, **operations: Callable[..., Any]) -> None:
    """Give a class of named tuple its own code for these operations, by name."""
    _PROVIDED.update({(kind, name): code for name, code in operations.items()})


@functools.cache
def _digest(folders: frozenset[Path]) -> str:
    files = sorted({path for folder in folders for path in folder.rglob("*.py")})
    checks = repr(numba.config.BOUNDSCHECK).encode()  # type: ignore[attr-defined]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files)) + checks).hexdigest()[:12]


def entry(function: Function) -> Function:
    """Compile a kernel that Python calls. It releases the GIL, and is cached where possible."""
    # Numba checks only a cached function's own file, so the name carries a digest of every kernel
    # that it can call: the shared ones, and those of its own folder.
    folders = frozenset({*_SHARED, Path(function.__code__.co_filename).parent})
    function.__qualname__ += f"_{_digest(folders)}"
    compiled = numba.njit(nogil=True, **_FLAGS)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write
        compiled.enable_caching()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except OSError:  # the disk is full, but the code is compiled by now
            pass
        except (IndexError, numba.NumbaError):  # a fault of ours
            raise
        except Exception:  # unpickling a damaged cache can raise anything
            compiled.recompile()  # which empties it
        return compiled(*arguments)

    return cast(Function, call)


class _Compilations(event.Listener):
    """Announces the first compilation, and stops the clock for each."""

    announced, depth, collects = False, 0, False

    def on_start(self, event: Any) -> None:
        if self._is_ours(event):
            if not self.announced:
                self.announced = True
                print("miqp-select: compiling the solver, once only...", file=sys.stderr)
            if not self.depth:  # they nest, but never overlap: Numba compiles under one lock
                self.collects = gc.isenabled()
                gc.disable()  # which would take a tenth of the time, and find little
                clock.pause()
            self.depth += 1

    def on_end(self, event: Any) -> None:
        if self._is_ours(event):
            self.depth -= 1
            if not self.depth:
                clock.resume()
                if self.collects:
                    gc.enable()

    @staticmethod
    def _is_ours(event: Any) -> bool:
        return str(event.data["dispatcher"].py_func.__module__).startswith(_ROOT.name)


event.register("numba:compile", _Compilations())
