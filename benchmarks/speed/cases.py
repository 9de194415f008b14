"""What is timed, and the one scorer that every tool's answer goes through."""

import math
from dataclasses import dataclass, field

import numpy as np

from benchmarks.speed.instances import real, synthetic


@dataclass(frozen=True)
class Case:
    series: str
    label: str
    task: str  # "k", "path", "aic" or "bic"
    k: int = 0
    data: str | dict = field(default_factory=dict)  # a real data set's name, or a recipe
    ridge: float = 0.0

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        return real(self.data) if isinstance(self.data, str) else synthetic(**self.data)

    def subsets(self, p: int) -> int:
        return sum(math.comb(p, size) for size in range((self.k or p) + 1))

    def score(self, supports: list[list[int]]) -> float:
        """RSS with any ridge, summed over a path; for a criterion, RSS * exp(penalty / n)."""
        X, y = self.load()
        X, y, total = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), 0.0
        for support in supports:
            assert len(support) <= (self.k or X.shape[1])
            columns = np.vstack([X[:, support], np.sqrt(self.ridge) * np.eye(len(support))])
            target = np.append(y, np.zeros(len(support)))
            residuals = target - columns @ np.linalg.lstsq(columns, target)[0]
            penalty = {"aic": 2, "bic": np.log(len(y))}.get(self.task, 0) * len(support)
            total += residuals @ residuals * np.exp(penalty / len(y))
        return float(total)


def _main(task: str, k: int = 0, data: str = "", ridge: float = 0.0, **recipe: float) -> Case:
    what = {"k": f"k = {k}", "path": f"path to {k}"}.get(task, task.upper())
    names = {"rho": "ρ", "snr": "SNR"}
    label = data or ", ".join(f"{names.get(key, key)} = {value}" for key, value in recipe.items())
    return Case("ridge" if ridge else "main", f"{label}: {what}", task, k, data or recipe, ridge)


CASES = [
    _main("path", 10, "mtcars"),
    _main("path", 19, "hitters"),
    _main("bic", p=20),
    _main("k", 4, p=25),
    _main("bic", p=50),
    _main("path", 50, p=50),
    _main("aic", data="chicago"),
    _main("k", 8, "diabetes"),
    _main("bic", data="diabetes"),
    _main("bic", data="caravan"),
    _main("k", 4, "meats"),
    _main("k", 15, p=100),
    _main("bic", p=100),
    _main("aic", p=100),
    _main("k", 10, p=100, rho=0.9),
    _main("path", 50, p=100),
    _main("k", 10, p=200),
    _main("bic", p=200),
    _main("bic", n=1000, p=200, real=100, snr=100),
    _main("k", 4, n=100, p=200),
    _main("k", 10, ridge=50, p=100, rho=0.7),
    _main("k", 15, ridge=50, p=200),
    _main("k", 10, ridge=50, n=150, p=200, snr=5),
    *(Case("p", str(p), "bic", data={"p": p}) for p in (20, 40, 60, 80, 100, 150, 200)),
    *(Case("k", str(k), "k", k, {"p": 80}) for k in (3, 6, 10, 15, 20, 30)),
    *(Case("n", str(n), "bic", data={"p": 80, "n": n}) for n in (100_000, 10_000, 1000, 300, 150)),
    *(Case("ρ", str(r), "bic", data={"p": 70, "rho": r}) for r in (0, 0.35, 0.7, 0.9, 0.97)),
    *(Case("SNR", str(s), "bic", data={"p": 70, "snr": s}) for s in (30, 3, 1, 0.3, 0.05)),
]

# What can be proven in a few seconds, by the default solver alone.
MAP = [
    Case("map", f"{name}|{p}|{rho}", task, k, {"p": p, "rho": rho})
    for name, task, k in (("BIC", "bic", 0), ("k = 20", "k", 20), ("AIC", "aic", 0))
    for rho in (0, 0.35, 0.7, 0.9)
    for p in (50, 100, 150, 200)
]
