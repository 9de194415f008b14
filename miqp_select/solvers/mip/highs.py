"""HiGHS through Pyomo's persistent interface."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import highspy
import numpy as np
from pyomo.contrib.solver.solvers.highs import Highs

from miqp_select.arrays import Floats, Mask
from miqp_select.solvers.mip.cuts import OuterApproximation
from miqp_select.solvers.mip.master import PRECISION, Answer, Master, Selection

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
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_find_analytic_centre": False,
    "mip_pool_soft_limit": 1,
    "mip_lp_age_limit": 0,
}
_WATCH_SECONDS = 0.2
_Status = highspy.HighsModelStatus


class Milp(Highs):
    """A model that stays in HiGHS while rows are added to it."""

    def set_instance(self, model: Any) -> None:
        """As Pyomo's, but without redirecting the process's output, which breaks other threads."""
        self._model, self._solver_model = model, highspy.Highs()
        for name, value in OPTIONS.items():
            self._solver_model.setOptionValue(name, value)
        self.add_block(model)

    def search(self, selection: Selection, watch: Callable[[Answer], bool]) -> Answer:
        """Solve, from the start that the binaries hold, if any.

        `watch` gets the answer so far a few times a second, and returns whether to stop. Pyomo's
        own `solve` has no such hook, and swallows all that the process prints meanwhile.
        """
        if self._model is selection.model:
            self.update()
        else:
            self.set_instance(selection.model)
        highs, stop, latest = self._solver_model, threading.Event(), [Answer([], -np.inf, 0)]
        places = [self._pyomo_var_to_solver_var_map[id(z)] for z in selection.z]

        def keep(values: Any) -> None:
            latest[0].subsets.append(np.asarray(values)[places] > 0.5)

        def poll(event: Any) -> None:
            state = event.data_out
            latest[0] = Answer(latest[0].subsets, state.mip_dual_bound, state.mip_node_count)
            event.interrupt(stop.is_set())

        def work() -> None:
            highs.run()
            highs.resetGlobalScheduler(False)  # this thread's, which can deadlock if left to exit

        highs.cbMipSolution.clear()
        highs.cbMipSolution.subscribe(lambda event: keep(event.data_out.mip_solution))
        highs.cbMipInterrupt.clear()
        highs.cbMipInterrupt.subscribe(poll)
        self._mipstart()
        # HiGHS can go for seconds without polling, so it gets a thread that can be left to stop.
        executor = ThreadPoolExecutor(1)
        try:
            task = executor.submit(work)
            while not wait([task], _WATCH_SECONDS).done:
                if watch(latest[0]):
                    return latest[0]
        finally:
            stop.set()
            executor.shutdown(wait=False)
        task.result()
        status, info = highs.getModelStatus(), highs.getInfo()
        bound = {_Status.kOptimal: info.mip_dual_bound, _Status.kInfeasible: np.inf}
        if status == _Status.kOptimal:
            keep(highs.getSolution().col_value)
        return Answer(latest[0].subsets, bound.get(status, -np.inf), max(info.mip_node_count, 0))


class HighsSolver:
    """Solves the outer approximation of a master."""

    def __init__(self, master: Master, tilt: Floats) -> None:
        self.master, self.cuts, self.milp = master, OuterApproximation(master, tilt), Milp()
        self.capped = False

    def solve(self, start: Mask | None, watch: Callable[[Answer], bool]) -> Answer:
        if start is None and not self.capped:
            # With no solution to prune against, HiGHS needs a row: its MIP solver has no cutoff.
            self.master.add(self.master.model.excess.expr <= 0)
            self.capped = True
        self.master.start_from(start)
        return self.milp.search(self.master, watch)

    def refine(self, coefs: Floats) -> None:
        self.cuts.refine(coefs)
