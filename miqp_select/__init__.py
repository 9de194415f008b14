"""Proven best-subset selection for linear, logistic and Poisson regression."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from miqp_select import datasets as datasets
    from miqp_select import rivals as rivals
    from miqp_select.api import best_subset as best_subset
    from miqp_select.api import best_subset_path as best_subset_path
    from miqp_select.errors import InputError as InputError
    from miqp_select.errors import NotProvenWarning as NotProvenWarning
    from miqp_select.estimators import BestSubsetClassifier as BestSubsetClassifier
    from miqp_select.estimators import BestSubsetCV as BestSubsetCV
    from miqp_select.estimators import BestSubsetRegressor as BestSubsetRegressor
    from miqp_select.evaluation.averaging import average_models as average_models
    from miqp_select.evaluation.comparison import compare as compare
    from miqp_select.evaluation.cross_validation import best_subset_cv as best_subset_cv
    from miqp_select.evaluation.inference import split_inference as split_inference
    from miqp_select.evaluation.stability import selection_stability as selection_stability
    from miqp_select.extraction import model_data as model_data
    from miqp_select.forecasting.intervals import forecast as forecast
    from miqp_select.model import build_model as build_model
    from miqp_select.model import solve_model as solve_model
    from miqp_select.path import Path as Path
    from miqp_select.reporting import plots as plots
    from miqp_select.reporting.page import write_report as write_report
    from miqp_select.reporting.refitting import to_statsmodels as to_statsmodels
    from miqp_select.reporting.tables import top_models as top_models
    from miqp_select.result import Result as Result
    from miqp_select.result import Status as Status
    from miqp_select.storage import load as load
    from miqp_select.storage import save as save
    from miqp_select.storage import to_dict as to_dict

# Modules load on first use: Numba, scikit-learn and Pyomo each take a while to import.
_MODULES = {"datasets": "datasets", "plots": "reporting.plots", "rivals": "rivals"}
_HOMES = {
    "best_subset": "api",
    "best_subset_path": "api",
    "average_models": "evaluation.averaging",
    "compare": "evaluation.comparison",
    "best_subset_cv": "evaluation.cross_validation",
    "InputError": "errors",
    "NotProvenWarning": "errors",
    "BestSubsetClassifier": "estimators",
    "BestSubsetCV": "estimators",
    "BestSubsetRegressor": "estimators",
    "split_inference": "evaluation.inference",
    "forecast": "forecasting.intervals",
    "build_model": "model",
    "solve_model": "model",
    "write_report": "reporting.page",
    "to_statsmodels": "reporting.refitting",
    "top_models": "reporting.tables",
    "Path": "path",
    "Result": "result",
    "Status": "result",
    "selection_stability": "evaluation.stability",
    "load": "storage",
    "save": "storage",
    "to_dict": "storage",
    "model_data": "extraction",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
