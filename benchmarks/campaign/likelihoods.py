"""Small logistic and Poisson problems, and an exhaustive fit that shares no code with the package.

Which subsets are eligible does not depend on the family, so that comes from the other oracle.
"""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space
from scipy.special import expit, gammaln, xlogy

from benchmarks.campaign import oracle, problems
from benchmarks.campaign.oracle import EPSILON, Table
from benchmarks.campaign.problems import Case

FAMILIES = ("binomial", "poisson", "quasipoisson")
RESPONSES = ("ordinary", "rare", "separated", "empty level", "many", "constant")
_WELL_POSED = ("plain", "correlated", "dummies", "wide", "ties")


def draw(seed: int, family: str | None = None, response: str | None = None) -> Case:
    """A least-squares problem's columns and options, with another response."""
    random = np.random.default_rng([seed, 2])
    family = family or str(random.choice(FAMILIES, p=[0.55, 0.35, 0.1]))
    response = response or str(random.choice(RESPONSES, p=[0.4, 0.15, 0.1, 0.15, 0.18, 0.02]))
    while True:
        task = str(random.choice(["rss", "path", "criterion"], p=[0.25, 0.2, 0.55]))
        case = problems.draw(int(random.integers(2**31)), None, task, random.random() < 0.35)
        options = case.options
        limited = 0 if case.bounds is None else np.isfinite(case.bounds).any(axis=0).sum()
        posed = case.kind in _WELL_POSED or not (limited or "coef_sum" in options)
        if case.objective not in ("cp", "adjr2") and posed and len(case.terms) + 1.2 * limited < 9:
            break
    if case.kind != "wide" and random.random() < 0.6:  # rows enough for the bounds to bite
        _repeat_rows(random, case, int(random.integers(2, 12)))
    if response == "empty level" and not {"hierarchy", "max_correlation", "coef_sum"} & {*options}:
        column = random.integers(case.X.shape[1])
        case.X[:, column] = np.arange(len(case.y)) % 9 == 1
        case.X[:, column] = 1 - case.X[:, column] if random.random() < 0.3 else case.X[:, column]
    if case.bounds is not None:
        _rescale_bounds(case)
    case.y, options["family"] = _response(random, case, family, response), family
    case.kind += f", {response}"
    if family == "quasipoisson" and (case.kind.startswith("wide") or random.random() < 0.3):
        options["variance"] = float(random.uniform(0.5, 4))
    return case


def _repeat_rows(random: np.random.Generator, case: Case, times: int) -> None:
    case.X, case.y = np.tile(case.X, (times, 1)), np.tile(case.y, times)
    if "weights" in case.options:
        case.options["weights"] = np.tile(case.options["weights"], times)
    if case.kind == "plain" and not {"hierarchy", "max_correlation"} & {*case.options}:
        case.X = case.X + random.standard_normal(case.X.shape) * case.X.std(axis=0)


def _rescale_bounds(case: Case) -> None:
    """They were drawn for a response of another spread."""
    spread = float(case.y.std()) or 1.0
    case.bounds = case.bounds / spread
    for name, ends in case.options.get("coef_bounds", {}).items():
        case.options["coef_bounds"][name] = tuple(end and end / spread for end in ends)
    if "coef_sum" in case.options:
        case.options["coef_sum"] /= max(np.abs(case.X).max(), 1.0)


def _response(random: np.random.Generator, case: Case, family: str, response: str) -> np.ndarray:
    (n, p), options = case.X.shape, case.options
    centred = case.X - np.median(case.X, axis=0)
    spreads = np.abs(centred).mean(axis=0)
    effects = (random.random(p) < 0.5) * random.standard_normal(p) * random.choice([0.2, 0.6, 2])
    linear = np.clip(centred / np.where(spreads > 0, spreads, 1) @ effects, -6, 6)
    linear -= 3.0 * (response == "rare")
    if random.random() < 0.3:
        options["offset"] = random.normal(random.choice([0, 0, 5]), random.choice([0.3, 2]), n)
        linear += options["offset"] - options["offset"].mean()
    if family == "binomial":
        trials = np.ones(n, int)
        if response == "many" and "max_correlation" not in options:  # which depends on weights
            trials = random.integers(1, random.choice([5, 100, 10**5]), n)
            options["weights"] = trials * (options.get("weights", 1.0) > 0) * 1.0
        y = random.binomial(trials, expit(linear)) / trials
    else:
        size = 10 ** random.uniform(2, 9) if response == "many" else 1.0
        y = random.poisson(size * np.exp(linear) * random.choice([1, random.gamma(2, 0.5)])) * 1.0
        y[random.random(n) < 0.2 * (random.random() < 0.2)] = 0
    if response == "separated":
        y = (linear > np.median(linear)) * (1.0 if family == "binomial" else y)
    if response == "empty level":
        y[np.arange(n) % 9 == 1] = 0
    return np.full(n, float(random.integers(2))) if response == "constant" else y


def exhaust(case: Case, tolerance: float) -> Table:
    count = len(case.terms)
    noise = np.random.default_rng(0).standard_normal(len(case.y))
    plain = replace(case, y=noise, objective="rss", bounds=None)
    table, data = oracle.exhaust(plain, tolerance), oracle._Data(plain, None)
    ranks, model = data.fit(data.train)[1], _Model(case)
    values, errors = np.full((2, 2**count), np.inf)
    for subset in np.flatnonzero(table.sure):
        columns = [j for t, term in enumerate(case.terms) if subset >> t & 1 for j in term]
        values[subset], errors[subset] = model.least(columns)
    sure = table.sure & np.isfinite(values) & (errors < 0.01 * (values + model.weights.mean()))
    errors += tolerance * values
    if case.bounds is not None:  # a term that a bound holds at 0 adds nothing, and is not eligible
        for term in range(count):
            subsets = np.flatnonzero(np.arange(2**count) >> term & 1)
            others = subsets ^ 1 << term
            sure[subsets] &= ~(values[others] < values[subsets] + 100 * errors[subsets])
    # Newton's method may stall a little above an infimum of 0.
    low, high = np.where(values > 1e-7, np.maximum(values - errors, 0), 0), values + errors
    if case.objective != "rss":
        scales = model.dispersions(data)
        penalty = _penalty(case, data, ranks + data.intercept + (model.family == "quasipoisson"))
        ends = [(end + model.saturated()) / scale for end in (low, high) for scale in scales]
        slack = tolerance * penalty + 1e-14 * model.size() / min(scales)
        low, high = np.min(ends, axis=0) + penalty - slack, np.max(ends, axis=0) + penalty + slack
        sure &= np.isfinite(high)
    known = table.sure & np.isfinite(high)
    return Table(
        np.where(known, low, -np.inf),
        np.where(known, high, np.inf),
        sure,
        table.possible,
        table.size,
    )


def _penalty(case: Case, data, count: np.ndarray) -> np.ndarray:
    n, p, name = data.n, int(data.varies[:-1].sum()), case.objective
    if not isinstance(name, str):
        return name * count
    models = np.array([math.log(math.comb(p, min(int(d), p))) for d in count - count[0]])
    return {
        "aic": 2 * count,
        "aicc": 2 * count + 2 * count * (count + 1) / np.maximum(n - count - 1, 0),
        "bic": np.log(n) * count,
        "ebic": np.log(n) * count + 2 * case.options.get("gamma", 1) * models,
        "hq": 2 * np.log(np.log(n)) * count,
    }[name]


class _Model:
    """Columns have unit length, and are centred if there is an intercept."""

    def __init__(self, case: Case) -> None:
        options, self.case = case.options, case
        weights = options.get("weights", np.ones(len(case.y)))
        kept, self.family = weights > 0, options["family"]
        self.y, self.weights = case.y[kept], weights[kept]
        self.offset = options.get("offset", 0 * weights)[kept]
        self.ones = np.ones((len(self.y), int(options.get("fit_intercept", True))))
        X = case.X[kept].astype(np.longdouble)
        raw = np.sqrt(self.weights @ X**2)
        if self.ones.size:
            X -= np.average(X - X[0], axis=0, weights=self.weights) + X[0]
        lengths = np.sqrt(self.weights @ X**2)
        varies = lengths > 2 * EPSILON * raw
        self.lengths = np.where(varies, lengths, 1).astype(float)
        self.X, self.coarse = X * varies / self.lengths, raw * varies / self.lengths
        n = self.weights.sum() if options.get("weight_type") == "frequency" else len(self.y)
        self.ridge = np.sqrt(options.get("ridge", 0) / n) * varies

    def least(self, columns: list[int]) -> tuple[float, float]:
        """The infimum over every way to hold coefficients at bounds, and its rounding error."""
        case, lengths = self.case, self.lengths[columns]
        bounds = np.outer([-np.inf, np.inf], lengths)
        if case.bounds is not None:
            bounds = case.bounds[:, columns] * lengths
        best = np.inf, 0.0
        for held in itertools.product(*({np.nan, *ends[np.isfinite(ends)]} for ends in bounds.T)):
            free, fixed = np.isnan(held), np.nan_to_num(held)
            moves = np.eye(len(columns))[:, free]
            if "coef_sum" in case.options:
                row = self.X[:, columns].any(axis=0) / lengths
                lacking, own = case.options["coef_sum"] - row @ fixed, row * free
                if own.any():
                    fixed = fixed + own * lacking / (own @ own)
                    moves = moves @ null_space(row[None, free])
                elif abs(lacking) > 1e-12 * np.abs(row * fixed).sum():
                    continue
            value, error, coef, _ = self.fit(columns, fixed, moves)
            slack = 1e-11 * (1 + np.abs(coef))
            if ((bounds[0] - slack <= coef) & (coef <= bounds[1] + slack)).all():
                best = min(best, (value, error))
        return best

    def fit(self, columns: list[int], fixed: np.ndarray, moves: np.ndarray) -> tuple:
        """Newton's method with a search along each step, in an orthogonal basis of the moves."""
        n, ones = self.ones.shape
        rows = np.vstack([self.X[:, columns], np.diag(self.ridge[columns])])
        ends = np.vstack([self.ones, np.zeros((len(columns), ones))])
        weights = np.append(self.weights, np.ones(len(columns)))
        basis, back = _orthogonal(np.hstack([ends, rows @ moves]), weights)
        linear = (rows @ fixed).astype(float) + np.append(self.offset, np.zeros(len(columns)))
        if ones and self.family != "binomial":
            linear[:n] -= linear[:n].max() - np.log(self.y.mean() + 1e-3)
        position, value = np.zeros(basis.shape[1]), self.loss(linear)
        for _ in range(1000):
            residual, curve = self.slopes(linear[:n])
            least = 1e-18 * (1 + self.y.mean()) / (1 + (linear[:n] / 100) ** 2)
            least += 1e-9 * np.abs(residual)
            roots = np.sqrt(weights * np.append(np.maximum(curve, least), np.ones(len(columns))))
            pull = weights * np.append(residual, -linear[n:]) / roots
            step = np.linalg.lstsq(basis * roots[:, None], pull, rcond=1e-15)[0]
            change, size = basis @ step, 1.0
            while not (after := self.loss(linear + size * change)) <= value and size > 1e-14:
                size /= 2
            while size < 8 and (further := self.loss(linear + 2 * size * change)) < after * 0.999:
                size, after = 2 * size, further
            if not after < value * (1 - 1e-15) or value < 1e-18:
                break
            linear, position, value = linear + size * change, position + size * step, after
        unlimited = self.case.bounds is None and not (fixed.any() or self.ridge.any())
        if unlimited and self.family == "binomial" and not (self.y % 1).any():  # noqa: SIM102
            if ((linear[:n] - self.offset) * (2 * self.y - 1) > 1e-3).all():
                value = 0.0  # it separates every row, however slowly the steps were getting there
        coef = fixed + moves @ (back @ position)[ones:]
        # A change in each column's last digit moves the predictor by about this much.
        moved = (
            100 * EPSILON * float(np.abs(coef) @ self.coarse[columns] + self.weights.sum() ** 0.5)
        )
        error = moved * np.sqrt(self.weights @ residual**2) + moved**2 * (1 + self.y.max())
        return value, error + 1e-12 * self.weights.sum() + 1e-18 * self.size(), coef, linear[:n]

    def slopes(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.family == "binomial":
            up, down = expit(linear), expit(-linear)
            return self.y * down - (1 - self.y) * up, up * down
        return self.y - np.exp(linear), np.exp(linear)

    def loss(self, linear: np.ndarray) -> float:
        y, (linear, penalised) = self.y, np.split(linear, [len(self.y)])
        if self.family == "binomial":
            rows = y * np.logaddexp(0, -linear) + (1 - y) * np.logaddexp(0, linear)
            rows += xlogy(y, y) + xlogy(1 - y, 1 - y)
        else:
            off = linear - np.log(np.where(y > 0, y, 1))
            rows = np.where(y > 0, y * (np.expm1(off) - off), np.exp(off))
        return float(2 * self.weights @ rows + penalised @ penalised)

    def size(self) -> float:
        """Of the parts of the log likelihood."""
        return float(self.weights @ (1 + self.y)) * np.log(2 + (self.weights * self.y).max())

    def saturated(self) -> float:
        y, w = self.y, self.weights
        if self.family != "binomial":
            return float(-2 * w @ (xlogy(y, y) - y - gammaln(y + 1)))
        orders = gammaln(w + 1) - gammaln(w * y + 1) - gammaln(w * (1 - y) + 1)
        return float(-2 * (orders + xlogy(w * y, y) + xlogy(w * (1 - y), 1 - y)).sum())

    def dispersions(self, data) -> tuple[float, ...]:
        """The two ends of the range of what criteria are scaled by; NaN if that is in doubt."""
        case, columns = self.case, self.case.columns
        if self.family != "quasipoisson" or "variance" in case.options:
            return (case.options.get("variance", 1.0),)
        value, error, _, linear = self.fit(columns, np.zeros(len(columns)), np.eye(len(columns)))
        residual, curve = self.slopes(linear)
        singular = np.linalg.svd(self.X[:, columns].astype(float), compute_uv=False)
        singular /= max(singular[0], 1e-300)
        spare = data.n - data.intercept - (singular > 1e-7).sum()
        if spare <= 0 or error > 1e-6 * value or ((singular > 1e-14) & (singular <= 1e-7)).any():
            return (np.nan,)
        found = self.weights @ (residual**2 / np.maximum(curve, 1e-300)) / spare
        return found * (1 - 1e-5), found * (1 + 1e-5)


def _orthogonal(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis of their span, and the map from its coefficients to theirs."""
    n, count = columns.shape
    work, kept = np.vstack([columns, np.eye(count)]).astype(np.longdouble), []
    for _ in range(count):
        lengths = np.sqrt(weights @ work[:n] ** 2)
        j = int(lengths.argmax())
        if lengths[j] < 2e-12:
            break
        kept.append(work[:, j] / lengths[j])
        for _ in range(2):
            work -= np.outer(kept[-1], (weights * kept[-1][:n]) @ work[:n])
    found = np.array(kept, float).reshape(len(kept), n + count).T
    return found[:n], found[n:]
