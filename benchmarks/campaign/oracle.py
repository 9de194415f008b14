"""An exhaustive search in extended precision that shares no code with the package."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.campaign.problems import Case

RANK_TOLERANCE = 1e-11
EPSILON = np.finfo(float).eps


@dataclass
class Table:
    """One entry for each subset of terms; bit t of its position says whether term t is in."""

    low: np.ndarray  # the objective (negated if it is maximised), less the rounding error
    high: np.ndarray  # and plus it
    sure: np.ndarray  # eligible
    possible: np.ndarray  # eligible, or too near the rank tolerance to say
    size: np.ndarray


def exhaust(case: Case, tolerance: float) -> Table:
    options, count = case.options, len(case.terms)
    chosen = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    data = _Data(case, nudge=None)
    loss, rank = data.losses(), data.fit(data.train)[1]
    # How far a change in the data's last digit moves a loss is the rounding error it implies.
    moved = np.max([abs(_Data(case, nudge).losses() ** 0.5 - loss**0.5) for nudge in (1, 2)], 0)
    error = 200 * moved + 100 * EPSILON * data.total**0.5 / data.divisor**0.5
    exact = (data.tolerance[-1] ** 2 * data.total / data.divisor, data.divisor)
    low = np.maximum(loss**0.5 - error, 0) ** 2 * (1 - tolerance)
    high = (loss**0.5 + error) ** 2 * (1 + tolerance)
    low, high = np.where(low < 9 * exact[0], 0, low), np.maximum(high, 9 * exact[0])

    doubtful, fits = data.doubts(chosen, data.train, rank), np.ones(len(chosen), bool)
    if case.objective == "validation":
        both = np.arange(len(data.rows))
        wider = data.fit(both)[1]
        doubtful |= data.doubts(chosen, both, wider, ceiling=1e-7)
        fits = wider == rank
    for train, _ in data.splits if case.objective in ("press", "kfold") else ():
        narrower = data.fit(train)[1]
        doubtful |= data.doubts(chosen, train, narrower, ceiling=1e-8)
        fits &= narrower == rank
    firsts = np.cumsum([0, *map(len, case.terms)])[:-1]
    obeys, constant = case.obeys(chosen), ~np.logical_or.reduceat(data.varies[:-1], firsts)
    obeys &= ~(chosen & constant & ~chosen[obeys].all(axis=0)).any(axis=1)  # unless it is forced
    idle = np.zeros(len(chosen), bool)
    for term in range(count):
        without = np.arange(len(chosen)) & ~(1 << term)
        idle |= chosen[:, term] & obeys[without] & (rank[without] >= rank)
        doubtful |= doubtful[without]
    allowed = obeys & case.affordable(chosen) & (chosen.sum(axis=1) <= options.get("k", count))
    if case.objective not in ("rss", "validation", "press", "kfold"):
        floor = exact[0]
        allowed &= (rank + data.intercept < data.n) | (case.objective == "cp") | doubtful
        spread = [
            _criterion(case, data, np.maximum(x, floor / 9), rank, low[-1], high[-1])
            for x in (low, high)
        ]
        low, high = np.min(spread[0], axis=0), np.max(spread[1], axis=0)
        # The formulas' own rounding, and for Cp the tie tolerance on RSS + 2 d variance.
        slack = 1e-13 * data.n + 1e-10 * rank * (case.objective == "cp")
        low, high = low - slack, high + slack
        doubtful |= (case.objective == "cp") & doubtful[-1] & ("variance" not in options)
    sure = allowed & fits & ~idle & ~doubtful & np.isfinite(high)
    low, high = np.where(doubtful, -np.inf, low), np.where(doubtful, np.inf, high)
    return Table(low, high, sure, sure | (allowed & doubtful), chosen.sum(axis=1))


def _criterion(case, data, rss, rank, full_low, full_high):
    """The textbook formulas. Cp has two values, from the two ends of the variance's range."""
    n, name, ones = data.n, case.objective, data.intercept
    count = rank + ones + 1
    with np.errstate(all="ignore"):
        if name == "cp":
            floor = data.tolerance[-1] ** 2 * data.total / 9
            ends = np.maximum([full_low, full_high], floor) / (n - rank[-1] - ones)
            variance = np.array([case.options["variance"]]) if "variance" in case.options else ends
            return rss / variance[:, None] - n + 2 * (rank + ones)
        if name == "adjr2":
            total = data.total if data.varies[-1] else data.tolerance[-1] ** 2
            return [rss / (n - rank - ones) / (total / (n - ones)) - 1]
        p = int(data.varies[:-1].sum())
        models = np.array([math.log(math.comb(p, min(int(d), p))) for d in rank])
        penalty = (
            {
                "aic": 2 * count,
                "aicc": 2 * count + 2 * count * (count + 1) / np.maximum(n - count - 1, 0),
                "bic": np.log(n) * count,
                "ebic": np.log(n) * count + 2 * case.options.get("gamma", 1) * models,
                "hq": 2 * np.log(np.log(n)) * count,
            }.get(name)
            if isinstance(name, str)
            else name * count
        )
        return [n * (np.log(2 * np.pi * rss / n) + 1) - data.log_weights + penalty]


class _Data:
    """Rows of [1, X, y]: training, then any ridge, then validation."""

    def __init__(self, case: Case, nudge: int | None) -> None:
        self.case, options = case, case.options
        self.intercept = options.get("fit_intercept", True)
        weights = options.get("weights", np.ones(len(case.y)))
        kept = weights > 0
        X, y, weights = case.X[kept], case.y[kept], weights[kept]
        n, frequency = len(y), options.get("weight_type") == "frequency"
        self.n = weights.sum() if frequency else n
        self.log_weights = 0 if frequency else np.log(weights).sum()
        self.divisor = weights.sum() if case.objective in ("press", "kfold") else 1.0
        if "validation" in options:
            X_held, y_held, *rest = options["validation"]
            X, y = np.vstack([X, X_held]), np.append(y, y_held)
            weights = np.append(weights, rest[0] if rest else np.ones(len(y_held)))
        self.held_weight = weights[n:].sum()
        values = np.column_stack([X[:, case.columns], y]).astype(np.longdouble)
        root = np.sqrt(weights.astype(np.longdouble))[:, None]
        raw = np.linalg.norm((root * values)[:n], axis=0)
        if self.intercept:
            values -= values[0]
            values -= np.average(values[:n], axis=0, weights=weights[:n])
        values *= root
        length = np.linalg.norm(values[:n], axis=0)
        self.varies = length > 2 * EPSILON * raw
        self.scale = length[-1] if self.varies[-1] else 1.0
        self.total = float(self.scale**2)
        values /= np.where(self.varies, length, 1)
        values[:n] *= self.varies
        self.tolerance = np.maximum(
            RANK_TOLERANCE, 4 * EPSILON * raw / np.where(self.varies, length, np.inf)
        ).astype(float)
        if nudge:
            noise = np.random.default_rng(nudge).standard_normal(values.shape) * self.varies
            values += EPSILON * noise / np.sqrt(n)
        rows = np.hstack([root / np.linalg.norm(root[:n]) * self.intercept, values])
        ridge = np.sqrt(options.get("ridge", 0) / self.n) * np.diag([0, *self.varies[:-1], 0])
        ridge = ridge[ridge.any(axis=1)]
        self.rows = np.vstack([rows[:n], ridge, rows[n:]])
        self.train = np.arange(n + len(ridge))
        if case.objective in ("press", "kfold"):
            labels = options["folds"][kept] if "folds" in options else np.arange(n)
            held = [np.flatnonzero(labels == label) for label in np.unique(labels)]
            self.splits = [(np.setdiff1d(self.train, rows), rows) for rows in held]
        elif case.objective == "validation":
            self.splits = [(self.train, np.arange(len(self.train), len(self.rows)))]
            self.divisor = self.held_weight
        else:
            self.splits = [(self.train, self.train)]

    def losses(self) -> np.ndarray:
        total = sum((self.fit(train)[0][:, held] ** 2).sum(axis=1) for train, held in self.splits)
        return (total * self.scale**2 / self.divisor).astype(float)

    def fit(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every subset's residuals on all rows when fitted on `train`, and its rank."""

        def project(stack, least):
            pivot, rest = stack[:, :, :1], stack[:, :, 1:]
            norm = (pivot[:, train] ** 2).sum(axis=1, keepdims=True)
            counts = norm > least**2
            along = (pivot[:, train] * rest[:, train]).sum(axis=1, keepdims=True)
            return rest - pivot * along * counts / np.where(counts, norm, 1), counts.ravel()

        stack, rank, column = project(self.rows[None], 1e-15)[0], np.zeros(1, int), 0
        for term in self.case.terms:
            used, gained = stack, rank
            for _ in term:
                used, counts = project(used, self.tolerance[column])
                gained, column = gained + counts, column + 1
            stack = np.concatenate([stack[:, :, len(term) :], used])
            rank = np.append(rank, gained)
        return stack[:, :, 0], rank

    def doubts(self, chosen, train, rank, ceiling=0.0):
        """Whether each subset's singular values are too near the tolerance to settle its rank."""
        used = np.repeat(chosen, [len(term) for term in self.case.terms], axis=1)

        def singular(rows):
            block = self.rows[rows]
            ones = block[:, :1] / max(np.linalg.norm(block[:, 0]), 1e-300)
            block = (block - ones @ (ones.T @ block))[:, 1:-1].astype(float)
            return np.linalg.svd(np.linalg.qr(block, mode="r") * used[:, None], compute_uv=False)

        values = singular(train)
        upper = np.maximum(3 * (used * self.tolerance[:-1]).max(axis=1, initial=0), ceiling)
        near = ((values > RANK_TOLERANCE / 10) & (values < upper[:, None])).any(axis=1)
        return near | ((values >= upper[:, None]).sum(axis=1) != rank) & used.any(axis=1)
