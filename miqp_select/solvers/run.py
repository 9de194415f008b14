"""The state that every solver reports into: the best subsets, the bounds, and why to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator

import numpy as np

from miqp_select.arrays import Floats, Mask
from miqp_select.clock import clock
from miqp_select.options import MAX_N_BEST, Progress, Settings
from miqp_select.problem import Problem
from miqp_select.progress import StatusLine
from miqp_select.result import Status
from miqp_select.search.pool import Pool, Scores, insert_all

_MOST_HISTORY = 1000


class Run:
    """One solve of one problem.

    A solver offers subsets, raises `bounds`, and calls `should_stop` a few times a second.
    `bounds[size]` is a lower bound on the loss of each subset of that size that has not been
    offered and could still join the pool. It is infinite once there is none.
    """

    def __init__(self, problem: Problem, settings: Settings, began: float | None = None) -> None:
        self.problem, self.settings = problem, settings
        self.began = clock() if began is None else began
        self.n_best = settings.objective.n_best
        if settings.objective.within is not None and self.n_best == 1:
            self.n_best = MAX_N_BEST
        blank = Pool.empty(problem.ranking, problem.n_terms, self.n_best)
        self.pool = blank.with_fits(len(problem.owners) + 2)
        self.bounds = np.full(len(problem.ranking.scale), problem.loss.least)
        self.nodes = 0
        self.tolerance = 1e-8  # the relative gap that counts as a proof
        self.stopped: Status | None = None
        self.notes: list[str] = []
        self.starts: dict[str, Floats] = {}  # the key that each warm start reached, by list
        self.history: list[Progress] = []
        self._line = StatusLine(settings.search.progress)

    @property
    def seconds(self) -> float:
        return clock() - self.began

    @property
    def seconds_left(self) -> float:
        limit = self.settings.search.time_limit
        return np.inf if limit is None else max(limit - self.seconds, 0.0)

    @property
    def must_stop(self) -> bool:
        """`should_stop` without the report, for tight loops."""
        if self.stopped is None and self.seconds_left == 0:
            self.stopped = Status.TIME_LIMIT
        return self.stopped is not None

    def should_stop(self) -> bool:
        """Report progress, and say whether time is up or the user has asked to stop."""
        state = self.progress()
        if len(self.history) == _MOST_HISTORY:
            del self.history[1::2]
        self.history.append(state)
        self._line.show(
            f"best {state.best:.8g}  bound {state.bound:.8g}  gap {state.gap:.2%}  "
            f"{state.nodes:,} nodes"
        )
        if self.settings.search.callback is not None and self.settings.search.callback(state):
            self.stopped = self.stopped or Status.INTERRUPTED
        return self.must_stop

    def offer(self, subsets: Mask, start: str | None = None) -> Floats:
        """Score subsets from the data, keep the best, and return their keys."""
        scores = self.problem.evaluate(subsets)
        self.accept(scores)
        terms = subsets.sum(axis=1)
        keys = self.problem.keys(scores.losses, scores.ranks, terms)
        if start is not None:
            reached = self.starts.setdefault(start, np.full(len(self.pool.keys), np.inf))
            eligible = np.isfinite(keys)
            np.minimum.at(reached, terms[eligible] * self.problem.is_path, keys[eligible])
        return keys

    def accept(self, scores: Scores) -> None:
        """Keep the best of subsets that have been scored already."""
        insert_all(self.pool, self.problem.ranking, scores)

    def reach(self) -> Floats:
        """By list, the greatest key that is wanted."""
        ranking = self.problem.ranking
        return self.pool.keys[:, 0] * ranking.reach_scale + ranking.reach_shift

    def last_keys(self) -> Floats:
        """By list, the key that a subset must beat to join it."""
        return np.minimum(self._keys_at(-1), self.reach())

    def open_keys(self) -> Floats:
        """By list, a lower bound on the key of every subset that is not in the pool."""
        ranking = self.problem.ranking
        keys = np.maximum(self.bounds, ranking.floor) * ranking.scale + ranking.shift
        keys[np.isneginf(self.pool.cutoff)] = np.inf
        keys = keys if self.problem.is_path else keys.min(keepdims=True)
        pruned_at = np.maximum(self.last_keys() * (1 - ranking.gap), ranking.floor)
        return np.minimum(keys, pruned_at)

    def _keys_at(self, place: int) -> Floats:
        """By list, the key that a subset must beat to take that place."""
        keys = self.pool.keys[:, place]
        return np.minimum.accumulate(keys) if self.n_best == 1 else keys

    def is_proven(self) -> bool:
        """Whether all that is left to the search is to choose among ties."""
        return bool((self.open_keys() >= self.last_keys() * (1 - self.tolerance / 2)).all())

    def progress(self) -> Progress:
        best = self._keys_at(0)
        bound = np.minimum(best, self.open_keys())
        found = np.isfinite(best)
        gaps = 1 - np.divide(bound, best, out=np.zeros(len(best)), where=found)
        worst = np.where(found, gaps, -1).argmax()
        upper, lower = self.problem.value(np.array([best[worst], bound[worst]])).tolist()
        return Progress(self.seconds, upper, lower, float(gaps[worst]), self.nodes)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """While in here, Ctrl-C asks the run to stop, so that nothing found is lost."""

        def interrupt(*_: object) -> None:
            if self.stopped == Status.INTERRUPTED:
                raise KeyboardInterrupt
            self.stopped = Status.INTERRUPTED

        with contextlib.ExitStack() as stack:
            stack.callback(self._line.close)
            in_main = threading.current_thread() is threading.main_thread()
            if in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)
                )
            try:
                yield
            except KeyboardInterrupt:
                self.stopped = Status.INTERRUPTED
