"""Deals subproblems out to the native bound and to a MIP solver, and gathers what they find.

As in the native driver, a subproblem counts as open until its task is absorbed, so a stop at any
time leaves the bound valid.
"""

import math
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np
import pyomo.environ as pyo

from miqp_select.arrays import Mask
from miqp_select.errors import InputError, say
from miqp_select.heuristics.genetic import evolve
from miqp_select.heuristics.local_search import polish
from miqp_select.heuristics.neighbours import Neighbours
from miqp_select.search.space import FREE, IN, OUT
from miqp_select.solvers.mip.attempt import Attempt, MakeSolver
from miqp_select.solvers.mip.external import external_solver
from miqp_select.solvers.mip.highs import Milp, outer_approximation
from miqp_select.solvers.mip.linear_rows import WithRows
from miqp_select.solvers.mip.master import Selection
from miqp_select.solvers.mip.region import Untrusted, check_fits_are_plain
from miqp_select.solvers.mip.splitting import Turn, decided, holds_best, with_sizes
from miqp_select.solvers.native.subtrees import Subtree
from miqp_select.solvers.run import Run
from miqp_select.solvers.warm_start import WarmStart
from miqp_select.workers import Threads, open_executor, unless_stopped

TOLERANCE = 1e-6
SPLITS = True  # tests turn it off, so that HiGHS branches alone
_BAND = 0.7  # a model's cutoffs are at least this share of its largest, which keeps the tolerance
_TICK = 0.2  # seconds between reports
_TIE_TASKS = 50  # for choosing among ties, once the proof is complete
# With no time limit, on data that HiGHS cannot be given: how long to go on splitting, in rough
# processor cycles, and the gap at which to give up then.
_PATIENCE_CYCLES, _HOPELESS_GAP = 3e10, 0.1
# These affect only speed, and who does the work. Effort is in nodes of a small model. HiGHS is
# allowed some outright, and as much again as the native bound spends on the rest of the problem.
_ALLOWANCE, _CYCLES_PER_EFFORT = 4000.0, 1e6
_MOST_EFFORT = 8000.0  # on one subproblem, before it is split further
_FEW, _FEWER = 26, 5  # its free columns, and how many fewer each time that an overdraft doubles


def solve(run: Run, name: str) -> None:
    run.problem.loss.squares(name)
    check_fits_are_plain(run.problem)
    run.tolerance = TOLERANCE
    make, apart = (outer_approximation, True) if name == "highs" else external_solver(name, run)
    sharing = _Sharing(run, make, splits=SPLITS and name == "highs")
    sharing.warm_up()
    with open_executor(run.settings) as executor:
        try:
            sharing.work(executor if apart else None)
        finally:
            sharing.conclude("HiGHS" if name == "highs" else name)


class _Sharing:
    def __init__(self, run: Run, make: MakeSolver, splits: bool) -> None:
        self.run, self.make, self.splits, self.starts = run, make, splits, WarmStart(run)
        root = Subtree.root(run.problem, run.bounds)
        root.state[run.problem.schema.ruled_out], root.state[run.problem.forced] = OUT, IN
        self.root = root
        self.waiting = [root] if splits else []  # for the native bound
        self.narrowing: list[Subtree] = []
        # For the solver, each with the most effort that it may take.
        self.ready = [] if splits else [(root, np.inf)]
        self.refused: list[Subtree] = []
        self.running: dict[Future[None], Turn | Attempt] = {}
        self.met: dict[bytes, Mask] = {}  # the solver's subsets, which have all been offered
        self.cause: Untrusted | None = None
        self.most_columns, self.credit, self.cycles, self.polished_at = _FEW, _ALLOWANCE, 0.0, 0.0
        self.solved, self.nodes, self.closed, self.bounded = 0, run.nodes, 0, 0

    @property
    def few(self) -> int:
        shrunk = _FEW - int(_FEWER * math.log2(1 + max(-self.credit, 0) / _ALLOWANCE))
        return max(min(shrunk, self.most_columns), 1)

    def warm_up(self) -> None:
        run = self.run
        self.starts.stepwise()
        self.starts.lasso()
        if not np.isfinite(run.pool.keys).any() and run.problem.n_terms:
            # Every start broke a rule or a constraint, so begin with the fewest terms that do not.
            selection = Selection(run.problem, self.root.state)
            selection.model.terms = pyo.Objective(expr=sum(selection.z))
            milp = Milp(selection, np.inf)
            answer = unless_stopped(lambda: milp.solve(lambda _: run.must_stop), run.should_stop)
            if answer is not None and answer.bound == np.inf:
                template = (
                    "The constraints are infeasible: no subset meets them together with {--k}, "
                    "{--include} and the rules. Relax one of them."
                )
                raise InputError(say(template))
            self.offer([] if answer is None else answer.subsets)
        self.starts.improve()

    def work(self, executor: Threads | None) -> None:
        """With no executor, the tasks run on this thread."""
        run, ties, workers = self.run, 0, 1 if executor is None else executor.count
        while not run.must_stop and ties < _TIE_TASKS:
            while len(self.running) < workers and (task := self.next_task(workers)):
                if executor is None:
                    task.work()
                    self.absorb(task)
                    break
                self.running[executor.submit(task.work)] = task
            for done in wait(self.running, _TICK, FIRST_COMPLETED).done:
                done.result()
                self.absorb(self.running.pop(done))
            self.review()
            if (
                not (self.waiting or self.narrowing or self.ready or self.running)
                or run.should_stop()
            ):
                return
            tired = self.cause and self.cycles > _PATIENCE_CYCLES and run.seconds_left == np.inf
            if tired and run.history[-1].gap > _HOPELESS_GAP:
                return
            ties += run.is_proven()
            self.starts.improve(min(0.05 * (run.seconds - self.polished_at), 0.1))
            self.polished_at = run.seconds

    def next_task(self, workers: int) -> Turn | Attempt | None:
        run, cutoff = self.run, self.run.pool.cutoff
        while self.ready:
            subtree, most_effort = self.ready.pop()
            if (sizes := subtree.bounds < cutoff).any():
                top, lists = np.where(sizes, cutoff, -np.inf).argmax(), run.problem.ranking.lists
                band = sizes & (lists == lists[top]) & (cutoff >= _BAND * cutoff[top])
                if (sizes & ~band).any():
                    self.ready.append((with_sizes(subtree, ~band), most_effort))
                met = list(self.met.values())
                return Attempt(run, with_sizes(subtree, band), met, self.make, most_effort)
        if self.waiting and not self.narrowing and (place := self.most_promising()) is not None:
            self.narrowing.append(self.waiting.pop(place))
        if self.narrowing:
            return Turn(run.problem, run.pool, [self.narrowing.pop()], self.few, narrows=True)
        # Under added rows a turn may be void, and then its subtrees all go to HiGHS.
        stride = len(self.waiting) + 1 if isinstance(run.problem, WithRows) else workers
        batch = self.waiting[::-stride][::-1]
        del self.waiting[::-stride]
        return Turn(run.problem, run.pool, batch, self.few, narrows=False) if batch else None

    def most_promising(self) -> int | None:
        """The waiting subtree to narrow: any that holds a best subset, or else while HiGHS has
        credit, the one whose bound leaves most room for a better subset."""
        pool = self.run.pool
        if (holders := holds_best(self.run.problem, pool, self.waiting).any(axis=1)).any():
            return int(np.flatnonzero(holders)[-1])
        if self.credit <= 0 or self.cause is not None or not (sizes := pool.cutoff > 0).any():
            return None
        bounds = np.array([subtree.bounds[sizes] for subtree in self.waiting])
        return int((bounds / pool.cutoff[sizes]).min(axis=1).argmin())

    def absorb(self, task: Turn | Attempt) -> None:
        if isinstance(task, Turn):
            self.run.accept(task.pool.since(task.before))
            self.waiting += task.open
            self.ready += [(subtree, _MOST_EFFORT) for subtree in task.small]
            self.ready += [(subtree, np.inf) for subtree in task.blind]
            self.closed, self.bounded = self.closed + task.closed, self.bounded + task.nodes
            self.narrowing += task.narrowing
            self.cycles += task.cycles
            self.credit += (-1 if task.narrows else 1) * task.cycles / _CYCLES_PER_EFFORT
            return
        self.offer(task.subsets)
        self.nodes, self.credit = self.nodes + task.nodes, self.credit - task.effort
        if task.closed:
            self.solved += bool(task.rounds)
            self.closed += not task.rounds
        elif task.failed:
            self.take_back(task)
        elif task.most_effort < np.inf:
            self.waiting.append(task.subtree)
        else:
            self.ready.append((task.subtree, np.inf))

    def take_back(self, task: Attempt) -> None:
        """A subproblem that the solver could not close is split further, where that is allowed."""
        free = np.flatnonzero(task.subtree.state == FREE)
        if task.cause is not None and self.cause is None:
            self.cause = task.cause
            self.search_thoroughly()
        if not self.splits:
            self.refused.append(task.subtree)
            return
        columns = int(self.run.problem.field.widths[free].sum())
        self.most_columns = min(self.most_columns, 2 * columns // 3)
        self.waiting += [decided(task.subtree, int(free[0]), choice) for choice in (OUT, IN)]
        self.cycles += 10 * _CYCLES_PER_EFFORT  # so that refusals alone, too, end in giving up

    def search_thoroughly(self) -> None:
        """There may be no proof, so look for the best subset in a way that no clock affects."""
        run = self.run
        if run.settings.search.start is not None and self.splits:
            return
        neighbours, seen = Neighbours(run.problem, lambda: run.must_stop, guided=True), set()
        for seed in range(8 if run.problem.n_terms > _FEW else 1):
            for subset in evolve(run.problem, population=50, patience=20, seed=seed):
                if subset.tobytes() not in seen:
                    seen.add(subset.tobytes())
                    run.offer(np.array([subset, polish(neighbours, subset, np.inf)[0]]))
                    if run.should_stop():
                        return
                if run.must_stop:
                    return

    def review(self) -> None:
        run = self.run
        subtrees = [*self.waiting, *self.narrowing, *self.refused]
        subtrees += [subtree for subtree, _ in self.ready]
        run.nodes = self.nodes
        for task in self.running.values():
            subtrees += task.given if isinstance(task, Turn) else [task.subtree]
            if isinstance(task, Attempt):
                self.offer(task.subsets)  # after its bounds were read, since they leave these out
                run.nodes += task.nodes
        closed = np.full(len(run.bounds), np.inf)
        run.bounds = np.min([closed, *(subtree.bounds for subtree in subtrees)], axis=0)

    def conclude(self, name: str) -> None:
        run = self.run
        for task in self.running.values():
            if isinstance(task, Attempt):
                task.abandoned = True
        template = "{name} solved {solved} in {nodes}."
        if self.splits:
            template = (
                "{name} solved {solved} in {nodes}. The native bound, which split the problem, "
                "closed {closed} in {bounded}."
            )
        counts = {
            "solved": _count(self.solved, "subproblem"),
            "nodes": _count(run.nodes, "node"),
            "closed": _count(self.closed, "other"),
            "bounded": _count(self.bounded, "node"),
        }
        run.notes.append(say(template, name=name, **counts))
        if self.cause is not None and (run.bounds < run.pool.cutoff).any() and not run.is_proven():
            template = "A MIP solver's bound is no proof here, since {cause}. Use {solver=}."
            other = "enumerate" if isinstance(run.problem, WithRows) else "native"
            run.notes.append(say(template, cause=str(self.cause), solver=other))
            if not np.isfinite(run.pool.keys).any() and run.stopped is None:
                template = "No subset that meets the constraints was found. {note}"
                raise InputError(say(template, note=run.notes[-1]))

    def offer(self, subsets: list[Mask]) -> None:
        new = {key: s for s in list(subsets) if (key := s.tobytes()) not in self.met}
        if new:
            self.run.offer(np.array(list(new.values())))
            self.met |= new


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
