"""An exhaustive search in extended precision that shares no code with the package."""

import math
from dataclasses import dataclass, replace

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
    nudged = [loss if case.is_large else _Data(case, nudge).losses() for nudge in (1, 2)]
    moved = np.nan_to_num(np.max(np.abs(np.sqrt(nudged) - loss**0.5), 0), posinf=np.inf)
    moved += 1e-13 * data.total**0.5 * (case.is_large or "coef_sum" in options)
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
    idle, at_zero = np.zeros((2, len(chosen)), bool)
    for term in range(count):
        without = np.arange(len(chosen)) & ~(1 << term)
        at_zero |= chosen[:, term] & obeys[without] & data.at_zero[:, term]
        idle |= chosen[:, term] & obeys[without] & (rank[without] >= rank)
        doubtful |= doubtful[without]
    allowed = obeys & case.affordable(chosen) & (chosen.sum(axis=1) <= options.get("k", count))
    if case.objective not in ("rss", "validation", "press", "kfold"):
        floor, full = exact[0] / (3 * data.widening) ** 2, (rank[-1], low[-1], high[-1])
        if case.objective == "cp" and case.bounds is not None:  # the full model is unconstrained
            plain = {name: value for name, value in options.items() if name != "coef_sum"}
            plain = replace(case, bounds=None, objective="rss", options=plain)
            table, data_of_plain = exhaust(plain, tolerance), _Data(plain, None)
            full = data_of_plain.fit(data_of_plain.train)[1][-1], table.low[-1], table.high[-1]
        allowed &= (rank + data.intercept < data.n) | (case.objective == "cp") | doubtful
        spread = [_criterion(case, data, np.maximum(x, floor), rank, *full) for x in (low, high)]
        low, high = np.min(spread[0], axis=0), np.max(spread[1], axis=0)
        # The formulas' own rounding, and for Cp the tie tolerance on RSS + 2 d variance.
        slack = 1e-13 * data.n + 1e-10 * rank * (case.objective == "cp")
        low, high = low - slack, high + slack
        doubtful |= (
            (case.objective == "cp")
            & (doubtful[-1] | np.isinf(full[2]))
            & ("variance" not in options)
        )
    sure = allowed & fits & ~idle & ~doubtful & np.isfinite(high)
    # A term whose coefficients are within rounding of 0 may count as adding nothing, or may not.
    possible = sure & data.near_box | (allowed & doubtful)
    sure &= ~at_zero & data.in_box
    low, high = np.where(doubtful, -np.inf, low), np.where(doubtful, np.inf, high)
    return Table(low, high, sure, possible, chosen.sum(axis=1))


def _criterion(case, data, rss, rank, full_rank, full_low, full_high):
    """The textbook formulas. Cp has two values, from the two ends of the variance's range."""
    n, name, ones = data.n, case.objective, data.intercept
    count = rank + ones + 1
    with np.errstate(all="ignore"):
        if name == "cp":
            # The full model has no total to meet, so its tolerance is not widened for one.
            floor = (data.tolerance[-1] / data.widening) ** 2 * data.total / 9
            ends = np.maximum([full_low, full_high], floor) / (n - full_rank - ones)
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
        precision = float if case.is_large else np.longdouble
        values = np.column_stack([X[:, case.columns], y]).astype(precision)
        root = np.sqrt(weights.astype(precision))[:, None]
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
        self.widening = 5 if "coef_sum" in options else 1
        self.tolerance *= self.widening
        if nudge:
            noise = np.random.default_rng(nudge).standard_normal(values.shape) * self.varies
            values += EPSILON * noise / np.sqrt(n)
        rows = np.hstack([root / np.linalg.norm(root[:n]) * self.intercept, values])
        ridge = np.sqrt(options.get("ridge", 0) / self.n) * np.diag([0, *self.varies[:-1], 0])
        ridge = ridge[ridge.any(axis=1)]
        units = np.where(self.varies, length, 1)[:-1] / self.scale  # of a coefficient of 1
        self.bounds = None if case.bounds is None else case.bounds[:, case.columns] * units
        self.sum_row = None
        if "coef_sum" in options:
            self.sum_row, total = (
                n + len(ridge),
                [0, *(self.varies[:-1] / units), options["coef_sum"]],
            )
            ridge = np.vstack([ridge, np.array(total) * units.min()])
        self.rows = np.vstack([rows[:n], ridge, rows[n:]])
        self.train = np.arange(n + len(ridge))
        self.in_box = self.near_box = np.ones(2 ** len(case.terms), bool)
        self.at_zero = np.zeros((1, len(case.terms)), bool)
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
        """Infinite where no coefficients meet the constraints."""
        folded = self.case.objective in ("press", "kfold")
        if self.bounds is not None and folded:  # the plain fit on all rows must be in the box
            coefs, used = (
                self.walk(self.train, track=True)[2],
                self.used(np.arange(len(self.in_box))),
            )
            excess = np.maximum(self.bounds[0] - coefs, coefs - self.bounds[1])
            excess = np.where(used, excess, -1).max(axis=1) / (1 + np.abs(coefs).max(axis=1))
            self.in_box, self.near_box = excess < -1e-5, excess < 1e-5
        fit = self.fit if self.bounds is None or folded else self.fit_in_box
        total = sum((fit(train)[0][:, held] ** 2).sum(axis=1) for train, held in self.splits)
        return (total * self.scale**2 / self.divisor).astype(float)

    def used(self, subsets: np.ndarray) -> np.ndarray:
        owners = np.repeat(np.arange(len(self.case.terms)), [len(term) for term in self.case.terms])
        return (subsets[:, None] >> owners & 1).astype(bool)

    def fit(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every subset's residuals on all rows when fitted on `train`, and its rank."""
        return self.walk(train)[:2]

    def fit_in_box(self, train: np.ndarray) -> tuple[np.ndarray]:
        """The best of all the ways to hold some coefficients at a bound and fit the others."""
        residuals, _, coefs, subsets = self.walk(train, track=True, hold=True)
        slack = 1e-15 * (1 + np.abs(coefs))
        outside = (coefs < self.bounds[0] - slack) | (coefs > self.bounds[1] + slack)
        residuals[(outside & self.used(subsets)).any(axis=1)] = np.inf
        order = np.lexsort(((residuals[:, train] ** 2).sum(axis=1), subsets))
        best = order[np.unique(subsets[order], return_index=True)[1]]
        sizes, firsts = np.abs(coefs[best]), np.cumsum([0, *map(len, self.case.terms)])[:-1]
        tiny = sizes <= 1e-5 * (1 + sizes.max(axis=1, keepdims=True))
        self.at_zero = np.logical_and.reduceat(tiny, firsts, axis=1)
        return (residuals[best],)

    def walk(self, train: np.ndarray, track: bool = False, hold: bool = False) -> tuple:
        """Take each column in turn, and keep every outcome: left out, fitted, or held at a bound.

        Returns each outcome's residuals, rank, coefficients (if tracked) and subset.
        """

        def project(stack, least):
            pivot, rest = stack[:, :, :1], stack[:, :, 1:]
            norm = (pivot[:, train] ** 2).sum(axis=1, keepdims=True)
            counts = norm > least**2
            slope = (pivot[:, train] * rest[:, train]).sum(axis=1, keepdims=True)
            slope = slope * counts / np.where(counts, norm, 1)
            if self.sum_row is not None:  # the first column that can makes up the total exactly
                own, others = pivot[:, [self.sum_row]], rest[:, [self.sum_row]]
                slope = np.where(own != 0, others / np.where(own != 0, own, 1), slope)
                rest = rest - pivot * slope
                rest[:, [self.sum_row]] *= own == 0
                return rest, counts.ravel()
            return rest - pivot * slope, counts.ravel()

        def held_at(stack, value):
            rest = stack[:, :, 1:].copy()
            rest[:, :, -1] -= value * stack[:, :, 0]
            return rest

        count, width = self.rows.shape
        rows = np.vstack([self.rows, np.eye(width)[1:-1]]) if track else self.rows
        stack, column = project(rows[None], 1e-15)[0], 0
        rank, subsets = np.zeros((2, 1), int)
        for t, term in enumerate(self.case.terms):
            used, gained, own = stack, rank, subsets | 1 << t
            for _ in term:
                ends = {end for end in self.bounds[:, column] if np.isfinite(end)} if hold else ()
                fitted, counts = project(used, self.tolerance[column])
                used = np.concatenate([fitted, *(held_at(used, end) for end in ends)])
                gained = np.concatenate([gained + counts, *[gained] * len(ends)])
                own, column = np.tile(own, 1 + len(ends)), column + 1
            stack = np.concatenate([stack[:, :, len(term) :], used])
            rank, subsets = np.append(rank, gained), np.append(subsets, own)
        residuals = stack[:, :count, 0]
        if self.sum_row is not None:
            residuals[np.abs(residuals[:, self.sum_row]) > 1e-14] = np.inf
        return residuals, rank, -stack[:, count:, 0], subsets

    def doubts(self, chosen, train, rank, ceiling=0.0):
        """Whether each subset's singular values are too near the tolerance to settle its rank."""
        if self.case.is_large:
            return np.zeros(len(chosen), bool)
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
