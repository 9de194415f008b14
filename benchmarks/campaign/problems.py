"""Small random problems that combine hard data with every option."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

CRITERIA = ("aic", "aicc", "bic", "ebic", "hq", "cp", "adjr2", 0.5, 7.0)
OBJECTIVES = ("rss", "path", "criterion", "validation", "validation path", "press", "kfold")
KINDS = (
    "plain", "correlated", "near copies", "ill-conditioned", "polynomial", "spectra",
    "dummies", "dependent", "wide", "ties", "outliers",
)  # fmt: skip


@dataclass
class Case:
    kind: str
    X: np.ndarray
    y: np.ndarray
    objective: Any
    is_path: bool
    terms: list[list[int]]  # the candidates' columns
    options: dict[str, Any]
    rules: list[tuple[list[int], list[int]]] = field(default_factory=list)  # if all, then one of
    costs: np.ndarray | None = None

    @property
    def columns(self) -> list[int]:
        return [column for term in self.terms for column in term]

    def obeys(self, chosen: np.ndarray) -> np.ndarray:
        obeys = np.ones(len(chosen), bool)
        for given, one_of in self.rules:
            obeys &= ~chosen[:, given].all(axis=1) | chosen[:, one_of].any(axis=1)
        return obeys

    def affordable(self, chosen: np.ndarray) -> np.ndarray:
        costs = np.zeros(len(self.terms)) if self.costs is None else self.costs
        return chosen @ costs <= self.options.get("budget", 0)


def draw(
    seed: int, kind: str | None = None, objective: str | None = None, constrained: bool = False
) -> Case:
    random = np.random.default_rng(seed)

    def maybe(chance: float) -> bool:
        return bool(random.random() < chance)

    kind = kind or str(random.choice(KINDS))
    task = objective or str(random.choice(OBJECTIVES, p=[0.2, 0.15, 0.35, 0.12, 0.06, 0.05, 0.07]))
    p = int(random.integers(1, 8) if task in ("press", "kfold") else random.integers(2, 11))
    n = int(random.integers(4, max(p + 2, 5)) if kind == "wide" else random.integers(p + 5, 28))
    held = int(random.integers(2, 20)) if task.startswith("validation") else 0
    X = _columns(random, kind, n + held, p)
    products = kind not in ("ties", "polynomial") and p > 4 and maybe(0.15)
    if products:
        X[:, -2:] = X[:, :2] * X[:, 1:3]
    y = _response(random, kind, X)
    if maybe(0.3) and not products:
        X = X * 10.0 ** random.integers(-9, 10, p)
        y = y * 10.0 ** random.integers(-9, 10)

    options: dict[str, Any] = {}
    if maybe(0.15):
        options["fit_intercept"] = False
    elif maybe(0.15) and not products:
        column = random.integers(p)
        X[:, column] += 10.0 ** random.integers(2, 10) * X[:, column].std()
    if maybe(0.25):
        options["weights"] = random.integers(1, 5, n) * (1.0 if maybe(0.5) else random.lognormal())
        options["weights"][0] *= n < 8 or maybe(0.5)
        if (options["weights"] % 1 == 0).all() and maybe(0.5):
            options["weight_type"] = "frequency"
    if held:
        options["validation"] = (X[n:], y[n:], *[random.uniform(0.5, 2, held)] * maybe(0.3))
    name = "rss" if task == "path" else task.split()[0]
    if task == "criterion":
        name = CRITERIA[random.integers(len(CRITERIA))]
        if name == "cp" and (kind == "wide" or maybe(0.3)):
            options["variance"] = float(y.var() * random.uniform(0.01, 1)) or 1.0
        if name == "ebic" and maybe(0.5):
            options["gamma"] = float(random.random())
    elif maybe(0.15):
        options["ridge"] = 10.0 ** random.uniform(-6, 2)
    if task in ("criterion", "press", "kfold"):
        options["criterion"] = name
    if task == "kfold":
        options["folds"] = random.permutation(n) % random.integers(2, 5)
    if maybe(0.3):
        options["n_best"] = int(random.integers(2, 6))

    case = Case(kind, X[:n], y[:n], name, task.endswith("path"), [[j] for j in range(p)], options)
    if products:
        _add_hierarchy(random, case)
    else:
        _add_structure(random, case, constrained)
    if task == "rss" or maybe(0.4) or (kind == "wide" and task == "criterion"):
        most = min(len(case.terms), n - 3) if task == "criterion" else len(case.terms)
        options["k"] = int(random.integers(0, most + 1))
    return case


def _columns(random: np.random.Generator, kind: str, n: int, p: int) -> np.ndarray:
    X = random.standard_normal((n, p))
    if kind == "correlated":
        rho = random.choice([0.5, 0.9, 0.99, 0.9999])
        for j in range(1, p):
            X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    elif kind == "near copies":
        for j in random.integers(p, size=random.integers(1, 4)):
            X[:, j] = X[:, j - 1] + 10.0 ** -random.integers(2, 15) * X[:, j]
    elif kind == "ill-conditioned":
        left, values, right = np.linalg.svd(X, full_matrices=False)
        X = left * np.logspace(0, -random.uniform(3, 10), len(values)) @ right
    elif kind == "polynomial":
        X = random.uniform(random.choice([-1, 0, 1]), 2, (n, 1)) ** np.arange(1, p + 1)
    elif kind == "spectra":
        peaks = np.exp(-((np.linspace(0, 1, p) - random.random((4, 1))) ** 2) / 0.2)
        X = random.lognormal(size=(n, 4)) @ peaks + 10.0 ** -random.integers(3, 9) * X
    elif kind == "dummies":
        width = min(p, random.integers(2, 6))
        X = (random.random((n, p)) < random.choice([0.05, 0.15, 0.5], p)).astype(float)
        X[:, :width] = np.eye(width)[random.integers(width, size=n)]
    elif kind == "dependent":
        for j in random.integers(p, size=random.integers(1, 4)):
            a, b = X[:, j - 1], X[:, (j - 2) % p]
            X[:, j] = [a, -2 * a, a + b, a + 1e-5 * b, np.full(n, 3.0), 0 * a][random.integers(6)]
        if p > 2 and random.random() < 0.3:  # a start, an end and a duration, in any order
            start, duration = random.integers(3e7, size=n), random.integers(1, 100, n)
            X[:, random.permutation(p)[:3]] = np.column_stack([start, start + duration, duration])
    elif kind == "outliers":
        X[random.integers(n, size=2), random.integers(p, size=2)] = 10 ** random.uniform(2, 8, 2)
    elif kind == "ties":
        X = (-1.0) ** np.bitwise_count(np.arange(n)[:, None] % 16 & np.arange(1, p + 1))
    return X


def _response(random: np.random.Generator, kind: str, X: np.ndarray) -> np.ndarray:
    n, p = X.shape
    effects = (random.random(p) < 0.4) * (1.0 if kind == "ties" else random.standard_normal(p))
    signal = X @ effects
    if random.random() < 0.25:  # along the weakest directions, where the numerics are worst
        signal = np.linalg.svd(X, full_matrices=False)[0][:, -2:].sum(axis=1) * np.sqrt(n)
    noise = random.choice([0, 1e-9, 1e-5, 1e-2, 0.3, 1, 5], p=[0.1, 0.05, 0.05, 0.1, 0.3, 0.3, 0.1])
    return signal + noise * random.standard_normal(n)


def _add_hierarchy(random: np.random.Generator, case: Case) -> None:
    """The last two columns are x0:x1 and x1:x2, which the package builds from a formula."""
    p, weak = len(case.terms), random.random() < 0.5
    case.options["hierarchy"] = "weak" if weak else "strong"
    for product, parents in (p - 2, [0, 1]), (p - 1, [1, 2]):
        case.rules += [([product], parents)] if weak else [([product], [t]) for t in parents]


def _add_structure(random: np.random.Generator, case: Case, constrained: bool) -> None:
    options, terms = case.options, case.terms
    if len(terms) > 2 and random.random() < 0.15:
        options["exclude"] = terms.pop(random.integers(len(terms)))
    if len(terms) > 3 and random.random() < 0.3:
        for start in range(random.integers(1, 3)):
            end = start + random.integers(2, 4)
            terms[start:end] = [[column for term in terms[start:end] for column in term]]
        options["groups"] = [term for term in terms if len(term) > 1]
    for option, chance in ("include", 0.2), ("needs", 0.2), ("not_both", 0.15):
        if len(terms) > 2 and random.random() < chance:
            a, b = random.choice(len(terms), 2, replace=False).tolist()
            first, second = terms[a][0], terms[b][0]
            options[option], rule = {
                "include": ([first], ([], [a])),
                "needs": ({first: second}, ([a], [b])),
                "not_both": ([(first, second)], ([a, b], [])),
            }[option]
            case.rules.append(rule)
    if constrained and len(terms) > 2:
        case.costs = random.integers(0, 4, len(terms)).astype(float)
        options["costs"] = {term[0]: cost for term, cost in zip(terms, case.costs, strict=True)}
        options["budget"] = float(random.integers(2, 10))
