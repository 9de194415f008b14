"""Proven best-subset selection for linear regression."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from miqp_select.api import best_subset as best_subset
    from miqp_select.api import best_subset_path as best_subset_path
    from miqp_select.errors import InputError as InputError
    from miqp_select.errors import NotProvenWarning as NotProvenWarning
    from miqp_select.result import Path as Path
    from miqp_select.result import Result as Result
    from miqp_select.result import Status as Status

# Modules load on first use: Numba, scikit-learn and Pyomo each take a while to import.
_HOMES = {
    "best_subset": "api",
    "best_subset_path": "api",
    "InputError": "errors",
    "NotProvenWarning": "errors",
    "Path": "result",
    "Result": "result",
    "Status": "result",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
