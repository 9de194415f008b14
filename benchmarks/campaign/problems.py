"""Small random problems that combine hard data with every option."""

import itertools
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

CRITERIA = ("aic", "aicc", "bic", "ebic", "hq", "cp", "adjr2", 0.5, 7.0)
OBJECTIVES = ("rss", "path", "criterion", "validation", "validation path", "press", "kfold")
KINDS = (
    "plain", "correlated", "near copies", "ill-conditioned", "polynomial", "spectra",
    "dummies", "dependent", "wide", "ties", "outliers", "overlaps",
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
    bounds: np.ndarray | None = None  # the lower and the upper, by column of X

    def dumps(self) -> str:
        """As JSON, so that a test can keep a problem whatever becomes of `draw`."""
        return json.dumps(_tagged(asdict(self)))

    @classmethod
    def loads(cls, text: str) -> "Case":
        kinds = {"array": np.array, "tuple": tuple, "dict": dict}
        return cls(**json.loads(text, object_hook=lambda tag: kinds[tag["kind"]](tag["items"])))

    @property
    def is_large(self) -> bool:
        return len(self.columns) > 12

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


def _tagged(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return {"kind": "array", "items": value.tolist()} if value.ndim else value.item()
    if isinstance(value, dict):
        return {"kind": "dict", "items": [[_tagged(k), _tagged(v)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        items = [_tagged(item) for item in value]
        return items if isinstance(value, list) else {"kind": "tuple", "items": items}
    return value


def draw(
    seed: int,
    kind: str | None = None,
    objective: str | None = None,
    constrained: bool = False,
    large: bool = False,
) -> Case:
    """A `large` problem has 15 to 20 columns that are far from dependent."""
    random = np.random.default_rng(seed)

    def maybe(chance: float) -> bool:
        return bool(random.random() < chance)

    kind = kind or str(random.choice(KINDS[:2] if large else KINDS))
    task = objective or str(random.choice(OBJECTIVES, p=[0.2, 0.15, 0.35, 0.12, 0.06, 0.05, 0.07]))
    p = int(random.integers(1, 8) if task in ("press", "kfold") else random.integers(2, 11))
    bounded = constrained and maybe(0.7)
    if large:
        slow = bounded or task in ("press", "kfold")
        p = 15 if slow else min(14 + int(random.geometric(0.45)), 20)
    elif bounded:  # each bound multiplies the oracle's work
        p = min(p, 7)
    n = int(random.integers(4, max(p + 2, 5)) if kind == "wide" else random.integers(p + 5, 28))
    n += 12 * large
    held = int(random.integers(2, 20)) if task.startswith("validation") else 0
    X = _columns(random, kind, n + held, p)
    products = kind not in ("ties", "polynomial") and p > 4 and maybe(0.15)
    if products:
        X[:, -2:] = X[:, :2] * X[:, 1:3]
    y = _response(random, kind, X)
    summed = bounded and maybe(0.3)
    if maybe(0.3) and not products and not summed:
        X = X * 10.0 ** random.integers(-9, 10, p)
        y = y * 10.0 ** random.integers(-9, 10)

    options: dict[str, Any] = {}
    if maybe(0.15):
        options["fit_intercept"] = False
    elif maybe(0.15) and not products and not large:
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
    elif task == "criterion" and maybe(0.2):
        options["within"] = float(random.uniform(0, 0.05 if name == "adjr2" else 5))

    case = Case(kind, X[:n], y[:n], name, task.endswith("path"), [[j] for j in range(p)], options)
    if products:
        _add_hierarchy(random, case)
    else:
        _add_structure(random, case)
    if constrained and not products and (not bounded or maybe(0.3)):
        _add_constraints(random, case)
    if bounded:
        _add_bounds(random, case, summed)
    if task == "rss" or maybe(0.4) or (kind == "wide" and task == "criterion"):
        most = min(len(case.terms), n - 3) if task == "criterion" else len(case.terms)
        options["k"] = int(random.integers(0, most + 1))
    if task in ("press", "kfold"):
        case.is_path = maybe(0.2)
        _strain_folds(random, case)
    return case


def _strain_folds(random: np.random.Generator, case: Case) -> None:
    """Unequal folds, a level that occurs in one fold, and a row of great leverage."""
    options, X, n = case.options, case.X, len(case.y)
    if "folds" in options and random.random() < 0.3:
        options["folds"] = np.minimum(random.permutation(n) // random.integers(1, 4), n // 4)
    if {"hierarchy", "max_correlation", "coef_sum"} & options.keys():  # these were drawn for X
        return
    folds = options.get("folds", np.arange(n))
    if random.random() < 0.2:
        X[:, random.integers(X.shape[1])] = (folds == folds[-1]) & (random.random(n) < 0.8)
    if random.random() < 0.2:
        X[random.integers(n)] *= 10 ** random.uniform(0.5, 3)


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
    elif kind == "overlaps":  # once they are grouped, terms that share directions
        for j in range(2, p):
            X[:, j] = [X[:, j], X[:, random.integers(j)] - X[:, j - 1]][random.random() < 0.5]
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


def _add_structure(random: np.random.Generator, case: Case) -> None:
    options, terms = case.options, case.terms
    if len(terms) > 2 and random.random() < 0.15:
        options["exclude"] = terms.pop(random.integers(len(terms)))
    if len(terms) > 3 and case.kind == "overlaps":
        for start in range(len(terms) - 2, 0, -2):
            if random.random() < 0.7:
                terms[start : start + 2] = [terms[start] + terms[start + 1]]
        options["groups"] = [term for term in terms if len(term) > 1]
    elif len(terms) > 3 and random.random() < 0.3:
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


def _add_constraints(random: np.random.Generator, case: Case) -> None:
    """On the choice of terms."""
    options, terms = case.options, case.terms
    if len(terms) < 3:
        return
    if random.random() < 0.6:
        case.costs = random.integers(0, 4, len(terms)).astype(float)
        case.costs[0] += 1e9 * (random.random() < 0.1)
        options["costs"] = {term[0]: cost for term, cost in zip(terms, case.costs, strict=True)}
        options["budget"] = float(random.integers(2, len(terms) + 2))
    for option in ("at_most_one", "at_least_one"):
        if random.random() < 0.3:
            members = random.choice(len(terms), random.integers(2, 4), replace=False).tolist()
            options[option] = [[terms[t][0] for t in members]]
            pairs = [(list(pair), []) for pair in itertools.combinations(members, 2)]
            case.rules += pairs if option == "at_most_one" else [([], members)]
    if case.kind in ("plain", "correlated", "wide", "spectra") and random.random() < 0.4:
        options["max_correlation"] = most = float(random.uniform(0.2, 0.95))
        weights = options.get("weights", np.ones(len(case.y)))
        X = case.X - np.average(case.X, axis=0, weights=weights)
        X = X * np.sqrt(weights)[:, None] / np.linalg.norm(X, axis=0)
        spans = [
            np.linalg.qr(X[:, term])[0][:, : np.linalg.matrix_rank(X[:, term], 1e-9)]
            for term in terms
        ]
        for a, b in itertools.combinations(range(len(terms)), 2):
            case.rules += [([a, b], [])] * bool(np.linalg.norm(spans[a].T @ spans[b], 2) > most)


def _add_bounds(random: np.random.Generator, case: Case, summed: bool) -> None:
    """On the coefficients: signs, intervals (of one point too) and a total."""
    options, X = case.options, case.X
    case.bounds = np.outer([-np.inf, np.inf], np.ones(X.shape[1]))
    spreads, only_signs = X.std(axis=0), random.random() < 0.5
    names = [f"x{j}" for j in range(X.shape[1])]
    if "hierarchy" in options:
        names[-2:] = "x0:x1", "x1:x2"
    share = 0.2 if case.is_large else random.choice([0.3, 0.6, 1.0])
    for j in [j for j in case.columns if random.random() < share][: 4 if case.is_large else None]:
        unit = case.y.std() / spreads[j] if spreads[j] > 1e-12 * np.abs(X[:, j]).max() else 1.0
        if only_signs or random.random() < 0.4:
            sign = options.setdefault("signs", {})[names[j]] = str(random.choice(["+", "-"]))
            case.bounds[int(sign == "-"), j] = 0.0
        else:
            low, high = np.sort(0.5 * unit * random.standard_normal(2)).tolist()
            ends = [(low, high), (low, low), (low, np.inf), (-np.inf, high), (0.0, abs(high))]
            case.bounds[:, j] = ends[random.integers(len(ends))]
            given = tuple(end if np.isfinite(end) else None for end in case.bounds[:, j].tolist())
            options.setdefault("coef_bounds", {})[names[j]] = given
    lengths = spreads if options.get("fit_intercept", True) else np.linalg.norm(X, axis=0)
    if summed and lengths.min() > 1e-2 * lengths.max() and case.y.std() > 1e-2 * spreads.mean():
        options["coef_sum"] = float(random.choice([0, 1, 1, random.standard_normal()]))
