"""Any other Pyomo solver that takes a MIQP. It gets the quadratic loss itself."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.opt import TerminationCondition

from miqp_select.arrays import Floats, Mask
from miqp_select.errors import InputError, suggestion
from miqp_select.result import Status
from miqp_select.solvers.mip.master import PRECISION, Answer, Master, linear
from miqp_select.solvers.mip.quadratic import Expansion
from miqp_select.solvers.run import Run

_ONE_AT_A_TIME = threading.Lock()  # Pyomo redirects the whole process's output around a solve
_WITH_BOUND = (TerminationCondition.optimal, TerminationCondition.maxTimeLimit)
_INTERRUPTED = (TerminationCondition.userInterrupt, TerminationCondition.resourceInterrupt)


def installed_name(name: str) -> str:
    """Pyomo's name for that solver, preferring its Python interface to its executable."""
    for candidate in f"{name}_direct", name:
        if candidate in pyo.SolverFactory:
            with LoggingIntercept(module="pyomo"):
                if pyo.SolverFactory(candidate).available(exception_flag=False):
                    return candidate
    raise InputError(
        f"solver={name!r}: Pyomo finds no such solver installed. Use 'native', 'highs' or "
        "'enumerate', or install one that takes a MIQP, as with pip install 'miqp-select[scip]'."
        + suggestion(name, {"auto", "native", "highs", "enumerate", "scip"} - {name})
    )


class ExternalSolver:
    """Solves a master as a MIQP, in one call that cannot be watched."""

    def __init__(self, master: Master, run: Run, name: str) -> None:
        self.master, self.run, self.name = master, run, name
        loss = Expansion.of(master.form, np.zeros((len(master.x), 0)), master.anchor)
        residuals = master.define("r", loss.root, loss.root @ master.anchor)
        flat = loss.constant + linear(loss.gradient, master.x)
        master.minimise(flat + sum(residual**2 for residual in residuals))

    def solve(self, start: Mask | None, watch: Callable[[Answer], bool]) -> Answer:
        master, solver = self.master, pyo.SolverFactory(self.name)
        master.start_from(start)
        try:
            with _ONE_AT_A_TIME:
                settings = self._settings(solver, warm=start is not None)
                results = solver.solve(master.model, load_solutions=False, **settings)
        except Exception as error:
            raise InputError(
                f"solver={self.name!r} could not solve the MIQP ({error}). Use solver='highs', or "
                "a solver that takes a quadratic objective with binary variables."
            ) from error
        subsets, ended = [], results.solver.termination_condition
        if len(results.solution):
            with LoggingIntercept(module="pyomo"):  # which warns of a solution that is not optimal
                master.model.solutions.load_from(results)
            subsets.append(np.array([(z.value or 0) > 0.5 for z in master.z]))
        if ended in _INTERRUPTED:
            self.run.stopped = Status.INTERRUPTED
        bound = results.problem.lower_bound if ended in _WITH_BOUND else None
        if ended == TerminationCondition.infeasible:
            bound = np.inf
        return Answer(subsets, -np.inf if bound is None else float(bound), 0)

    def refine(self, coefs: Floats) -> None:
        """The objective is exact already."""

    def _settings(self, solver: Any, warm: bool) -> dict[str, Any]:
        """Pyomo's newer interfaces have a config, and its older ones take arguments."""
        settings: dict[str, Any] = {}
        if self.name == "scip_direct":
            # SCIP holds the GIL, so a long log would fill Pyomo's pipe and block it for good.
            settings["options"] = {"display/verblevel": 0}
        if self.run.seconds_left < np.inf:
            settings["timelimit"] = self.run.seconds_left
        if "warmstart_discrete_vars" in getattr(solver, "config", ()):
            solver.config.warmstart_discrete_vars, solver.config.abs_gap = warm, PRECISION / 2
        elif warm and getattr(solver, "warm_start_capable", bool)():
            settings["warmstart"] = True
        return settings
