"""Minimising hold-out error on the sales data, and what that is worth on untouched rows."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.studies.page import Study, mean_text, proven_text
from miqp_select import best_subset, rivals
from miqp_select.datasets import SALES_TERMS, sales

PART, CAP = 200, 6
UNCAPPED_SECONDS = 5  # far too few for a proof


def contest(seed: int, time_limit: float) -> Iterator[dict[str, Any]]:
    X, y = sales(3 * PART, seed)
    train, validation, test = ((X[i : i + PART], y[i : i + PART]) for i in (0, PART, 2 * PART))
    held_out = {"validation": validation}
    exact = functools.partial(best_subset, **held_out)
    methods = {
        "AIC stepwise": functools.partial(rivals.stepwise, criterion="aic"),
        "lasso": functools.partial(rivals.lasso, **held_out),
        "genetic": functools.partial(rivals.genetic, **held_out),
        "exact": functools.partial(exact, time_limit=UNCAPPED_SECONDS),
        f"genetic, k = {CAP}": functools.partial(rivals.genetic, k=CAP, **held_out),
        f"exact, k = {CAP}": functools.partial(exact, k=CAP, time_limit=time_limit),
    }
    fits = {name: method(*train, test=test, **SALES_TERMS) for name, method in methods.items()}
    for name, fit in fits.items():
        score = ((validation[1] - fit.predict(validation[0])) ** 2).mean()
        reference = fits[f"exact, k = {CAP}" if "k =" in name else "exact"]
        searched = name.startswith("exact")
        yield {
            "method": name,
            "candidates": len(fit.schema.terms),
            "size": fit.size,
            "score": score,
            "excess": round(score / reference.objective - 1, 9) + 0.0,
            "gap": fit.gap if searched else np.nan,
            "proven": fit.status == "optimal" if searched else np.nan,
            "seconds": fit.seconds,
            "test": fit.test_mse,
        }


def main() -> None:
    study = Study("sales", samples=8, time_limit=60)
    found = pd.DataFrame([row for seed in study.seeds() for row in contest(seed, study.time_limit)])
    methods = found.groupby("method", sort=False)
    table = pd.DataFrame(
        {
            "Method": method,
            "Terms": f"{own['size'].mean():.1f}",
            "Selection score": mean_text(own.score),
            "Against exact": f"{own.excess.mean():+.1%}",
            "Proven": proven_text(own.proven),
            "Gap to bound": f"{own.gap.mean():.1%}" if own.gap.notna().any() else "",
            "Seconds": f"{own.seconds.median():.2g}",
            "Test MSE": mean_text(own.test),
        }
        for method, own in methods
    )
    figure = Figure((7, 3.2), layout="constrained")
    axes, means, errors = figure.subplots(), methods.mean(), methods[["score", "test"]].sem()
    for column, label in {"score": "selection score", "test": "test MSE"}.items():
        axes.errorbar(means[column], means.index, xerr=errors[column], fmt="o", label=label)
    axes.axvline(1, color="grey", linewidth=1, label="noise variance")
    axes.set(xlabel="mean squared error, with its standard error")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    lowest, best = means.score.idxmin(), means.test.idxmin()
    study.write(
        "Minimising hold-out error on the sales data",
        figure,
        f"Each of {study.samples} data sets from `datasets.sales` is cut, in time order, into "
        f"{PART} training, {PART} validation and {PART} test rows. `SALES_TERMS` expands it into "
        f"{found.candidates.max()} terms, of which 6 are real. The noise variance is 1.",
        "The genetic algorithm and the exact search minimise the validation MSE, once over all "
        f"sizes and once with at most {CAP} terms. The lasso tunes its penalty on the validation "
        "rows, and stepwise selection minimises AIC on the training rows. The exact search has "
        f"{study.time_limit:g} s with the cap, and {UNCAPPED_SECONDS} s without.",
        table,
        "The selection score is the validation MSE. *Against exact* compares it with the exact "
        "search under the same cap; a rival can be below that only where the search is unproven, "
        "or with shrunken coefficients. Seconds are medians, the rest are means, and ± is a "
        "standard error.",
        f"The lowest selection score is that of **{lowest}**: {means.score[lowest]:.3f}, with a "
        f"test MSE of {means.test[lowest]:.3f}. The lowest test MSE is that of **{best}**: "
        f"{means.test[best]:.3f}.",
    )


if __name__ == "__main__":
    main()
