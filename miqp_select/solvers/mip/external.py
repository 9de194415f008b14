"""Any other solver that takes a MIQP. It gets the quadratic loss itself.

Pyomo's Python interfaces to Gurobi and CPLEX ignore a time limit, and cannot be stopped without
losing the best subset. So those two read the model that Pyomo writes, and report as they go.
"""

import contextlib
import importlib.util
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.opt import TerminationCondition

from miqp_select.arrays import Floats, Mask
from miqp_select.errors import InputError, Option, say, suggestion
from miqp_select.result import Status
from miqp_select.solvers.mip.attempt import MakeSolver
from miqp_select.solvers.mip.master import PRECISION, Answer, Master, Watch, linear
from miqp_select.solvers.run import Run

_ONE_AT_A_TIME = threading.Lock()  # Pyomo redirects the process's output, and pauses its collector
_WITH_BOUND = (TerminationCondition.optimal, TerminationCondition.maxTimeLimit)
_INTERRUPTED = (TerminationCondition.userInterrupt, TerminationCondition.resourceInterrupt)


def external_solver(name: str, run: Run) -> tuple[MakeSolver, bool]:
    """And whether it can be watched, and so run on another thread."""
    for maker, module, kind in ("gurobi", "gurobipy", _Gurobi), ("cplex", "cplex", _Cplex):
        is_named = name in pyo.SolverFactory and maker in name.split("_")
        if is_named and importlib.util.find_spec(module):
            return partial(kind, name, run), True
    for candidate in f"{name}_direct", name:
        if candidate in pyo.SolverFactory:
            with LoggingIntercept(module="pyomo"):
                if pyo.SolverFactory(candidate).available(exception_flag=False):
                    return partial(_ThroughPyomo, candidate, run), False
    template = (
        "{solver=}: Pyomo finds no such solver installed. Use 'native', 'highs' or 'enumerate', or "
        "install one that takes a MIQP, as with pip install 'miqp-select[scip]'.{hint}"
    )
    hint = suggestion(name, {"auto", "native", "highs", "enumerate", "scip"} - {name})
    raise InputError(say(template, solver=name, hint=hint))


class _Quadratic(ABC):
    def __init__(self, name: str, run: Run, master: Master, _: Floats, fit: Floats | None) -> None:
        self.name, self.run, self.master = name, run, master
        anchor = master.scaled(np.zeros(len(run.problem.owners)) if fit is None else fit)
        flat, root = master.expand(np.zeros((len(master.x), 0)), anchor)
        residuals = master.variables("r", [(None, None)] * len(root))
        for row, residual in zip(root, residuals, strict=True):
            master.add(linear(np.append(row, -1.0), [*master.x, residual]) == row @ anchor)
        master.link(range(len(master.x)))
        master.minimise(flat + sum(residual**2 for residual in residuals))

    def solve(self, watch: Watch) -> Answer:
        try:
            return self._solve(watch)
        except Exception as error:
            template = (
                "{solver=} could not solve the MIQP ({error}). Use {other}, or a solver that takes "
                "a quadratic objective with binary variables, and whose licence allows this size."
            )
            other, text = Option("solver", "highs"), str(error).strip() or repr(error)
            message = say(template, solver=self.name, error=text, other=other)
            raise InputError(message) from error

    @abstractmethod
    def _solve(self, watch: Watch) -> Answer: ...

    @contextlib.contextmanager
    def _written(self) -> Iterator[tuple[str, list[str], dict[str, int]]]:
        """An LP file, the name of each z in it, and the start by name."""
        model = self.master.model
        with tempfile.TemporaryDirectory() as folder:
            with _ONE_AT_A_TIME:
                file, key = model.write(str(Path(folder, "master.lp")))
            names = model.solutions.symbol_map[key].byObject
            binaries = [v for v in model.component_data_objects(pyo.Var) if v.is_binary()]
            start = {names[id(v)]: v.value for v in binaries if v.value is not None}
            yield file, [names[id(z)] for z in self.master.z], start


class _Gurobi(_Quadratic):
    def _solve(self, watch: Watch) -> Answer:
        import gurobipy
        from gurobipy import GRB

        subsets: list[Mask] = []

        def poll(model: Any, where: int) -> None:
            bound, nodes = -np.inf, latest[0].nodes
            if where == GRB.Callback.MIPSOL:
                subsets.append(np.array(model.cbGetSolution(z)) > 0.5)
            elif where == GRB.Callback.MIP:
                bound, nodes = map(model.cbGet, (GRB.Callback.MIP_OBJBND, GRB.Callback.MIP_NODCNT))
            latest[0] = Answer(subsets, bound, int(nodes))
            if watch(latest[0]):
                model.terminate()

        latest = [Answer(subsets, -np.inf, 0)]
        limits = {"TimeLimit": self.run.seconds_left, "MIPGap": 0, "MIPGapAbs": PRECISION / 2}
        with (
            self._written() as (file, names, start),
            gurobipy.Env(params={"OutputFlag": 0, "Threads": 1, **limits}) as environment,
            gurobipy.read(file, environment) as model,
        ):
            named = {variable.VarName: variable for variable in model.getVars()}
            z = [named[name] for name in names]
            for name, value in start.items():
                named[name].Start = value
            model.optimize(poll)
            if model.SolCount:
                subsets.append(np.array([variable.X for variable in z]) > 0.5)
            bound = np.inf if model.Status in (GRB.INFEASIBLE, GRB.INF_OR_UNBD) else -np.inf
            bound = model.ObjBound if model.Status == GRB.OPTIMAL else bound
            return Answer(subsets, bound, int(model.NodeCount))


class _Cplex(_Quadratic):
    def _solve(self, watch: Watch) -> Answer:
        import cplex

        subsets: list[Mask] = []

        class Poll(cplex.callbacks.MIPInfoCallback):
            best = np.inf

            def __call__(self) -> None:
                if self.has_incumbent() and self.get_incumbent_objective_value() < self.best:
                    self.best = self.get_incumbent_objective_value()
                    subsets.append(np.array(self.get_incumbent_values(names)) > 0.5)
                if watch(Answer(subsets, self.get_best_objective_value(), self.get_num_nodes())):
                    self.abort()

        with self._written() as (file, names, start), cplex.Cplex() as model:
            for stream in "log", "results", "warning", "error":
                getattr(model, f"set_{stream}_stream")(None)
            model.read(file)
            parameters, solution = model.parameters, model.solution
            parameters.timelimit.set(min(self.run.seconds_left, parameters.timelimit.max()))
            parameters.threads.set(1)
            parameters.mip.tolerances.mipgap.set(0)
            parameters.mip.tolerances.absmipgap.set(PRECISION / 2)
            if start:
                effort = model.MIP_starts.effort_level.solve_fixed
                model.MIP_starts.add([list(start), list(start.values())], effort)
            model.register_callback(Poll)
            model.solve()
            status, known = solution.get_status(), solution.status
            if solution.is_primal_feasible():
                subsets.append(np.array(solution.get_values(names)) > 0.5)
            aborted = status in (known.MIP_abort_feasible, known.MIP_abort_infeasible)
            if aborted and not self.run.must_stop:  # CPLEX takes Ctrl-C for itself while it solves
                self.run.stopped = Status.INTERRUPTED
            infeasible = status in (known.MIP_infeasible, known.MIP_infeasible_or_unbounded)
            bound = np.inf if infeasible else -np.inf
            if status in (known.MIP_optimal, known.optimal_tolerance):
                bound = solution.MIP.get_best_objective()
            return Answer(subsets, bound, solution.progress.get_num_nodes_processed())


class _ThroughPyomo(_Quadratic):
    """One call that cannot be watched."""

    def _solve(self, watch: Watch) -> Answer:
        master, solver = self.master, pyo.SolverFactory(self.name)
        with _ONE_AT_A_TIME:
            settings = self._settings(solver, warm=master.z[0].value is not None)
            results = solver.solve(master.model, load_solutions=False, **settings)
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
