"""Close each band of sizes, by showing that no subset in it beats the cutoff of its size.

A solver's subsets are only suggestions: each is refitted from the data, and then cut off. So the
model stays a relaxation of the subsets not yet offered, and every round removes at least one.
"""

import numpy as np
import pyomo.environ as pyo

from miqp_select.arrays import Floats, Mask
from miqp_select.errors import InputError, say
from miqp_select.search.space import FREE, IN
from miqp_select.solvers.mip.external import ExternalSolver, installed_name
from miqp_select.solvers.mip.highs import HighsSolver, Milp
from miqp_select.solvers.mip.linear_rows import WithRows
from miqp_select.solvers.mip.master import LEVEL, PRECISION, Answer, Master, Selection
from miqp_select.solvers.mip.region import Untrusted, ceiling, find_region
from miqp_select.solvers.mip.root import native_root, plain_root
from miqp_select.solvers.run import Run
from miqp_select.solvers.warm_start import WarmStart

TOLERANCE = 1e-6
_BAND = 0.9  # one tilt serves the sizes whose cutoffs are at least this share of the first's
_POLISH_SECONDS = 0.05


def solve(run: Run, solver_name: str) -> None:
    held_out = run.problem.loss.squares(solver_name)[1]
    if len(held_out) and run.problem.constraints.on_coefficients:
        template = "{solver=} cannot judge constrained coefficients on {validation=}. Leave it out."
        raise InputError(say(template, solver=solver_name))
    run.tolerance = TOLERANCE
    _Search(run, None if solver_name == "highs" else installed_name(solver_name)).close_all()


class _Search:
    def __init__(self, run: Run, external: str | None) -> None:
        self.run, self.external, self.starts = run, external, WarmStart(run)
        self.met: dict[bytes, Mask] = {}  # the solvers' subsets, which have all been offered

    @property
    def open(self) -> Mask:
        return self.run.bounds < self.run.pool.cutoff

    def close_all(self) -> None:
        run, shelves = self.run, self.run.problem.ranking.lists
        self.warm_up()
        if self.external is None:  # so that the first report has a bound for every size
            run.bounds = native_root(run, self.open, probe=False).bounds
        self.starts.improve(_POLISH_SECONDS)
        wanted, cause = np.ones(len(shelves), bool), None
        while (sizes := wanted & self.open).any() and not run.should_stop():
            first, cutoff = sizes.argmax(), run.pool.cutoff
            band = sizes & (shelves == shelves[first]) & (cutoff >= _BAND * cutoff[first])
            try:
                self.tighten(band)
            except Untrusted as untrusted:
                wanted, cause = wanted & ~band, untrusted
        if cause is not None:
            self.give_up(cause)

    def warm_up(self) -> None:
        run = self.run
        self.starts.stepwise()
        self.starts.lasso()
        if not np.isfinite(run.pool.keys).any() and run.problem.n_terms:
            # Every start broke a rule or a constraint, so begin with the fewest terms that do not.
            selection = Selection(run.problem, plain_root(run, self.open).state)
            selection.model.terms = pyo.Objective(expr=sum(selection.z))
            answer = Milp().search(selection, lambda _: run.should_stop())
            if answer.bound == np.inf:
                raise InputError(
                    "The constraints are infeasible: no subset meets them together with k, "
                    "include and the rules. Relax one of them."
                )
            self.offer(answer.subsets)

    def give_up(self, cause: Untrusted) -> None:
        run = self.run
        self.starts.improve(4 * _POLISH_SECONDS)
        other = "enumerate" if isinstance(run.problem, WithRows) else "native"
        note = (
            f"A MIP solver's bound is no proof here, since {cause}. For a proof, use "
            f"solver={other!r}, a ridge=, or tight coef_bounds= on every column."
        )
        if not np.isfinite(run.pool.keys).any():
            raise InputError(f"No subset that meets the constraints was found. {note}")
        if not run.is_proven():
            run.notes.append(note)

    def tighten(self, band: Mask) -> None:
        """Work on the band until it is closed, its cutoffs fall, or the run must stop."""
        run, problem = self.run, self.run.problem
        root = plain_root(run, band) if self.external else native_root(run, band, probe=True)
        run.bounds[band] = root.bounds[band]
        if not (band := band & self.open).any() or run.must_stop:
            return
        # Twice the ceiling, so that a subset which reaches it is not taken for a tie.
        cutoffs = np.minimum(run.pool.cutoff, 2 * ceiling(problem, root.state))
        region = find_region(problem, root.state, root.multipliers[1, 1:], cutoffs[band].max())
        if region is None or FREE not in region.state:
            self.offer([] if region is None else [region.state == IN])
            run.bounds[band] = np.inf
            return
        shelf = problem.ranking.lists[band.argmax()]
        kept = list(run.pool.scores.subsets[run.pool.rows[shelf, run.pool.keys[shelf] < np.inf]])
        anchor = self.coefs(kept[0]) if kept else np.zeros(len(problem.owners))
        master = Master(problem, region, np.where(band, cutoffs, -np.inf), anchor)
        # A subset can be the solver's start only if it is the one that sets the cutoffs.
        sets_cutoffs = run.n_best == len(kept) == 1 and not run.settings.search.gap
        start = kept.pop() if sets_cutoffs and master.takes(kept[0]) else None
        for subset in (*kept, *self.met.values()):
            if start is None or (subset != start).any():
                master.forbid(subset)
        if self.external:
            self.close(band, ExternalSolver(master, run, self.external), start)
        else:
            self.close(band, HighsSolver(master, root.multipliers[0, 1:][region.columns]), start)
        self.starts.improve()

    def close(self, band: Mask, solver: HighsSolver | ExternalSolver, start: Mask | None) -> None:
        run, master, before = self.run, solver.master, self.run.pool.cutoff.copy()
        forbidden: set[bytes] = set()

        def report(answer: Answer) -> bool:
            self.offer(answer.subsets)
            run.nodes = nodes + answer.nodes
            # The big-Ms hold only below the cutoffs, so the bound says nothing above them.
            reached = master.cutoffs + min(answer.bound, 0.0) - PRECISION
            run.bounds[band] = np.maximum(run.bounds[band], reached * master.level / LEVEL)
            return run.should_stop() or bool((run.pool.cutoff < before).any())

        while True:
            nodes = run.nodes
            answer = solver.solve(start, report)
            if start is not None and answer.bound > PRECISION:
                raise Untrusted("it exceeded the loss of a subset that is known to be feasible")
            closed = answer.bound >= -PRECISION
            if closed:
                run.bounds[band] = np.inf
            if report(answer) or closed:
                return
            # The start stays for the next round, unless it is what keeps the bound down.
            found = {subset.tobytes(): subset for subset in answer.subsets}
            if start is not None and len(found) > 1:
                found.pop(start.tobytes(), None)
            elif start is not None and start.tobytes() in found:
                start = None
            if not found.keys() - forbidden:
                raise Untrusted("the solver ended with neither a proof nor a new subset")
            forbidden |= found.keys()
            for subset in found.values():
                master.forbid(subset)
                solver.refine(self.coefs(subset)[master.columns])

    def offer(self, subsets: list[Mask]) -> None:
        new = {key: s for s in list(subsets) if (key := s.tobytes()) not in self.met}
        if new:
            self.met |= new
            self.run.offer(np.array(list(new.values())))

    def coefs(self, subset: Mask) -> Floats:
        return np.nan_to_num(self.run.problem.evaluate(subset[None]).fits[0, 1:-1])
