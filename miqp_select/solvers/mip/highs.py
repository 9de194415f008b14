"""A linear Pyomo model in HiGHS.

Pyomo's own interface cannot be watched or stopped, and swallows all that the process prints
meanwhile. So the rows go from Pyomo's standard representation straight to highspy.
"""

import itertools
from typing import Any

import highspy
import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from miqp_select.arrays import Floats
from miqp_select.solvers.mip.cuts import approximate
from miqp_select.solvers.mip.master import PRECISION, Answer, Master, Selection, Watch
from miqp_select.solvers.mip.region import Untrusted

OPTIONS: dict[str, float | str] = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": PRECISION / 2,
    # These models are small and dense, and more nodes cost less than any of the following.
    "presolve": "off",
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 1,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_find_analytic_centre": False,
    "mip_pool_soft_limit": 1,
    "mip_lp_age_limit": 0,
}
_Status = highspy.HighsModelStatus


def outer_approximation(master: Master, tilt: Floats, fit: Floats | None) -> "Milp":
    approximate(master, tilt, fit)
    return Milp(master, 0.0)


class Milp:
    """A model that stays in HiGHS while rows are added to it."""

    def __init__(self, selection: Selection, cutoff: float) -> None:
        """With no start to prune against, HiGHS prunes against the `cutoff`."""
        self.selection, self.cutoff, self.highs = selection, cutoff, highspy.Highs()
        for name, value in OPTIONS.items():
            self.highs.setOptionValue(name, value)
        variables = list(selection.model.component_data_objects(pyo.Var))  # z comes first
        self.places = {id(variable): place for place, variable in enumerate(variables)}
        self.binaries = [variable for variable in variables if variable.is_binary()]
        self.highs.addVars(len(variables), *_limits([variable.bounds for variable in variables]))
        count = len(self.binaries)
        self.highs.changeColsIntegrality(count, self._find(self.binaries), np.ones(count, np.uint8))
        objective = next(selection.model.component_data_objects(pyo.Objective))
        costs = generate_standard_repn(objective.expr, quadratic=False)
        places = self._find(costs.linear_vars)
        self.highs.changeColsCost(len(places), places, np.array(costs.linear_coefs, float))
        self.highs.changeObjectiveOffset(costs.constant)

    def solve(self, watch: Watch) -> Answer:
        """From the start that the binaries hold, if any."""
        highs, subsets, count = self.highs, [], len(self.selection.z)
        self._add_new_rows()

        def keep(event: Any) -> None:
            subsets.append(np.asarray(event.data_out.mip_solution)[:count] > 0.5)

        def poll(event: Any) -> None:
            state = event.data_out
            bound = min(state.mip_dual_bound, cutoff)
            event.interrupt(watch(Answer(subsets, bound, state.mip_node_count)))

        # Once it has pruned against a cutoff, a bound that it reports above that means nothing.
        cutoff = self.cutoff if self.binaries[0].value is None else np.inf
        highs.setOptionValue("objective_bound", cutoff)
        highs.clearSolver()  # or it would start from its last solution, which has been cut off
        if self.binaries[0].value is not None:
            values = np.array([variable.value for variable in self.binaries], float)
            highs.setSolution(len(values), self._find(self.binaries), values)
        highs.cbMipSolution.subscribe(keep)
        highs.cbMipInterrupt.subscribe(poll)
        try:
            highs.run()
        finally:
            highs.cbMipSolution.clear()
            highs.cbMipInterrupt.clear()
            highs.resetGlobalScheduler(False)  # this thread's, which can deadlock if left to exit
        status, info = highs.getModelStatus(), highs.getInfo()
        if status == _Status.kOptimal:
            subsets.append(np.asarray(highs.getSolution().col_value)[:count] > 0.5)
        bounds = {_Status.kOptimal: info.mip_dual_bound, _Status.kInfeasible: np.inf}
        return Answer(
            subsets, min(bounds.get(status, -np.inf), cutoff), max(info.mip_node_count, 0)
        )

    def _add_new_rows(self) -> None:
        rows = itertools.islice(self.selection.model.rows.values(), self.highs.getNumRow(), None)
        limits, starts, variables, weights = [], [], [], list[float]()
        for row in rows:
            body = generate_standard_repn(row.body, quadratic=False)
            limits.append(
                [None if end is None else end - body.constant for end in (row.lb, row.ub)]
            )
            starts.append(len(weights))
            variables += body.linear_vars
            weights += body.linear_coefs
        matrix = np.array(starts, np.int32), self._find(variables), np.array(weights, float)
        status = self.highs.addRows(len(limits), *_limits(limits), len(weights), *matrix)
        if status == highspy.HighsStatus.kError:
            raise Untrusted("the model's entries are beyond the range that HiGHS takes")

    def _find(self, variables: Any) -> Any:
        return np.array([self.places[id(variable)] for variable in variables], np.int32)


def _limits(pairs: list[Any]) -> tuple[Any, Any]:
    """The lower and the upper ends, from pairs that have None for no limit."""
    lower, upper = np.array(pairs, float).reshape(-1, 2).T
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
