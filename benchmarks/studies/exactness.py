"""Best subset, forward stepwise, lasso and relaxed lasso, across signal-to-noise ratios."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.linalg import toeplitz

from benchmarks.studies.page import Study, mean_text, proven_text
from miqp_select import best_subset_path, rivals

N, P, REAL, MAX_K = 500, 100, 5, 50
RATIOS = np.geomspace(0.05, 6, 10)
COVARIANCE = toeplitz(0.35 ** np.arange(P))
COEF = (np.arange(P) < REAL).astype(float)
EXACT = "best subset"


def contest(ratio: float, seed: int, time_limit: float) -> Iterator[dict[str, Any]]:
    random, variance = np.random.default_rng(seed), COEF @ COVARIANCE @ COEF / ratio
    X = random.standard_normal((2 * N, P)) @ np.linalg.cholesky(COVARIANCE).T
    y = X @ COEF + np.sqrt(variance) * random.standard_normal(2 * N)
    train, held = (X[:N], y[:N]), (X[N:], y[N:])
    # As `test`, the validation rows score each size without steering the search.
    plain = {"fit_intercept": False}
    path = best_subset_path(*train, max_k=MAX_K, test=held, time_limit=time_limit, **plain)
    steps = [rivals.forward(*train, k=k, test=held, **plain) for k in range(MAX_K + 1)]
    fits = {
        EXACT: min(path, key=lambda fit: fit.test_mse),
        "forward stepwise": min(steps, key=lambda fit: fit.test_mse),
        "lasso": rivals.lasso(*train, validation=held, **plain),
        "relaxed lasso": rivals.relaxed_lasso(*train, validation=held, **plain),
    }
    for method, fit in fits.items():
        miss = fit.coef - COEF
        yield {
            "ratio": ratio,
            "method": method,
            "error": 1 + miss @ COVARIANCE @ miss / variance,
            "size": fit.size,
            "proven": fit.status == "optimal",
            "sizes_proven": sum(own.status == "optimal" for own in path),
            "seconds": fit.seconds,
        }


def main() -> None:
    study = Study("exactness", samples=10, time_limit=5)
    found = pd.DataFrame(
        row
        for seed in study.seeds()
        for ratio in RATIOS
        for row in contest(ratio, seed, study.time_limit)
    )
    table = pd.DataFrame(
        {"SNR": f"{ratio:.2f}"}
        | {method: mean_text(own.error) for method, own in same.groupby("method")}
        | {
            "Sizes proven": f"{same.sizes_proven.mean():.1f}",
            "Chosen size proven": proven_text(same[same.method == EXACT].proven),
        }
        for ratio, same in found.groupby("ratio")
    )
    figure = Figure((8, 3.2), layout="constrained")
    panels = {"error": "relative test error", "size": "terms in the model"}
    for axes, (column, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for (method, own), style in zip(found.groupby("method"), "osv^", strict=True):
            values = own.groupby("ratio")[column]
            shape = {"marker": style, "markerfacecolor": "none", "label": method}
            axes.errorbar(RATIOS, values.mean(), values.sem(), **shape)
        axes.set(xscale="log", xlabel="signal-to-noise ratio", ylabel=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    means, paths = found.pivot_table("error", "ratio", "method"), found[found.method == EXACT]
    wins = means.le(means.min(axis=1) + 1e-9, axis=0).sum()
    study.write(
        "When exactness pays",
        figure,
        f"The design is that of Hastie, Tibshirani and Tibshirani (2017): n = {N} and p = {P}, the "
        f"first {REAL} coefficients 1 and the rest 0, and a correlation of 0.35^|i−j| between "
        f"predictors. Each method is tuned on {N} further rows: best subset and forward stepwise "
        f"over sizes 0 to {MAX_K}, and the lassos over their penalties. There are {study.samples} "
        "samples, whose predictors and standardised noise serve at every signal-to-noise ratio "
        "(SNR).",
        "The table gives the expected squared error on a new row, over the noise variance, so 1 is "
        f"perfect; ± is a standard error. Each path of {MAX_K + 1} sizes has "
        f"{study.time_limit:g} s, and a size that is not proven by then has the best subset found.",
        table,
        f"Of the {len(RATIOS)} ratios, each method has the lowest mean error, alone or tied, at "
        f"this many: {', '.join(f'{method} {count}' for method, count in wins.items())}. "
        f"{proven_text(paths.sizes_proven == MAX_K + 1)} paths were proven at every size, and the "
        f"median path took {paths.seconds.median():.2g} s.",
    )


if __name__ == "__main__":
    main()
