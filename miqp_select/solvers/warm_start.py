"""Good subsets for a solver to start from."""

import heapq
from functools import cached_property

import numpy as np

from miqp_select.arrays import Ints, Mask
from miqp_select.heuristics.lasso import lasso_subsets
from miqp_select.heuristics.local_search import greedy, polish
from miqp_select.heuristics.neighbours import Neighbours
from miqp_select.solvers.run import Run
from miqp_select.terms.names import as_names, find

_PATIENCE = 4  # sizes that forward selection goes past its best
_BATCH = 24
_LONG_LIST = 200  # subsets that are wanted
_POLISH_SECONDS = 0.05  # at most, at one go: moves are slow with factors or folds


class WarmStart:
    """Each method offers subsets to the run. With `start=`, the user's subset is the only one."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._enabled = run.settings.search.start is None and run.problem.n_terms > 0
        self._polished: set[bytes] = set()
        self._until = np.inf  # when the moves under way must end

    @cached_property
    def _neighbours(self) -> Neighbours:
        run = self.run
        return Neighbours(
            run.problem, lambda: run.must_stop or run.seconds > self._until, guided=True
        )

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def stepwise(self) -> None:
        """Forward selection, then additions, removals and swaps."""
        run, problem = self.run, self.run.problem
        if not self._enabled:
            run.offer(problem.forced[None])
            run.offer(self._given()[None], "given")
            return
        # A path needs a subset of every size, even if it gets no further than this.
        allowed = max(10 * _POLISH_SECONDS, run.seconds_left / 2 if problem.is_path else 0.0)
        subsets, keys, self._until = [problem.forced], [np.inf], run.seconds + allowed
        for subset, key in greedy(self._neighbours, problem.forced, adding=True):
            subsets.append(subset)
            keys.append(key)
            if not problem.is_path and min(keys) not in keys[-_PATIENCE:]:
                break
        if not problem.is_path:
            subsets = [problem.forced, subsets[int(np.argmin(keys))]]
        # Most of a path's sizes are proven at once, and `improve` polishes the rest.
        self._offer(np.array(subsets), "stepwise", polishing=not problem.is_path)
        self._fill_long_list()

    def _fill_long_list(self) -> None:
        """Spread out from the best subset, best first. A search prunes nothing until its list is
        full, and would fill it with poor subsets."""
        run, problem = self.run, self.run.problem
        quick = problem.loss.prices_moves and not problem.has_groups
        if run.n_best < _LONG_LIST or not quick or problem.is_path or run.pool.keys[0, 0] == np.inf:
            return
        frontier = [(float(run.pool.keys[0, 0]), run.pool.best(0).tobytes())]
        keys, flips = {frontier[0][1]: frontier[0][0]}, np.eye(problem.n_terms, dtype=bool)
        self._until, reach = run.seconds + min(run.seconds_left / 4, 1.0), np.inf
        for _ in range(run.n_best // 6):
            if not frontier or frontier[0][0] > reach or self._neighbours.stop():
                break
            key, packed = heapq.heappop(frontier)
            reach = min(reach, key * problem.ranking.reach_scale + problem.ranking.reach_shift)
            subset = np.frombuffer(packed, bool).copy()
            near = self._neighbours.moves(subset).keys[0]
            for term in np.argsort(near)[: min(int((near < reach).sum()), 40)].tolist():
                if (moved := (subset ^ flips[term]).tobytes()) not in keys:
                    keys[moved] = key = float(near[term])
                    heapq.heappush(frontier, (key, moved))
        best = b"".join(sorted(keys, key=keys.__getitem__)[: run.n_best])
        subsets = np.frombuffer(best, bool).reshape(-1, problem.n_terms)
        for some in np.split(subsets, range(20 * _BATCH, len(subsets), 20 * _BATCH)):
            if not run.must_stop:
                run.offer(some)

    def lasso(self) -> None:
        """The best supports on the lasso path, refitted, then the same moves."""
        run = self.run
        if self._enabled and not run.must_stop:
            largest = int(run.pool.kept().subsets.sum(axis=1).max(initial=0))
            subsets = lasso_subsets(run.problem, min(2 * largest + 5, run.problem.n_terms))
            self._offer(subsets[subsets.sum(axis=1) <= run.problem.ranking.max_terms], "lasso")

    def improve(self, seconds: float = 0.0) -> None:
        """Polish whatever has newly become best, then try random changes to it for a while."""
        run, pool = self.run, self.run.pool
        if not self._enabled:
            return
        until, lists = run.seconds + seconds, self._unproven()
        self._until = until + _POLISH_SECONDS
        for own in (*lists, *lists[::-1]):
            subset = pool.best(own)
            if subset.tobytes() not in self._polished and not self._neighbours.stop():
                self._polished.add(subset.tobytes())
                found = [polish(self._neighbours, subset, pool.keys[own, 0])[0]]
                for adding in (True, False) if run.problem.is_path else ():
                    if step := next(greedy(self._neighbours, found[0], adding), None):
                        found.append(polish(self._neighbours, *step)[0])
                run.offer(np.array(found))
        self._until, unproven = until, self._unproven()
        while len(unproven) and not self._neighbours.stop():
            subset = self._shaken(pool.best(self._random.choice(unproven)))
            run.offer(polish(self._neighbours, subset, np.inf)[0][None])

    def _unproven(self) -> Ints:
        """The lists whose best subset may yet be beaten."""
        best = self.run.pool.keys[:, 0]
        return np.flatnonzero(np.isfinite(best) & (self.run.open_keys() < best))

    def _shaken(self, subset: Mask) -> Mask:
        inside, outside = np.flatnonzero(subset & ~self.run.problem.forced), np.flatnonzero(~subset)
        count = min(int(self._random.integers(2, 4 + len(inside) // 2)), len(inside), len(outside))
        shaken = subset.copy()
        for terms in inside, outside:
            shaken[self._random.choice(terms, count, replace=False)] ^= True
        return shaken

    def _offer(self, subsets: Mask, method: str, polishing: bool = True) -> None:
        run, problem = self.run, self.run.problem
        # A path has a subset for every size, and the large ones are slow to fit.
        batches = np.split(subsets, range(_BATCH, len(subsets), _BATCH))
        found = [
            run.offer(some, method) for i, some in enumerate(batches) if not (i and run.must_stop)
        ]
        if not polishing:
            return
        keys = np.concatenate(found)
        subsets, self._until = subsets[: len(keys)], run.seconds + _POLISH_SECONDS
        sizes = subsets.sum(axis=1) * problem.is_path
        order = np.lexsort((keys, sizes))
        leaders = order[np.unique(sizes[order], return_index=True)[1]]
        polished = [polish(self._neighbours, subsets[i], keys[i])[0] for i in leaders]
        if moved := [
            new for i, new in zip(leaders, polished, strict=True) if (new != subsets[i]).any()
        ]:
            run.offer(np.array(moved), method)

    def _given(self) -> Mask:
        schema, subset = self.run.problem.schema, self.run.problem.forced
        known = {schema.inputs[i]: t for t, term in enumerate(schema.terms) for i in term.inputs}
        known |= {term.name: t for t, term in enumerate(schema.terms)}
        for name in as_names("start", self.run.settings.search.start, schema.inputs):
            subset[known[find("start", name, known)]] = True
        return subset
