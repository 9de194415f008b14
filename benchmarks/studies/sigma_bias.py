"""How far selection and shrinkage bias the estimate of the noise's standard deviation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import ttest_rel
from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV

from benchmarks.studies.page import Study, mean_text, proven_text
from miqp_select import best_subset
from miqp_select.evaluation.inference import split_inference

PENALTIES = [0.01, 0.1, 1, 10]
SMALL, LARGE = "n = 100, 6 predictors, 2 real", "n = 200, 100 predictors, 50 real"
SHAPES = {SMALL: (100, 6, 2), LARGE: (200, 100, 50)}
TRUE = "true model"


def estimates(setting: str, seed: int, time_limit: float) -> Iterator[tuple[str, float, float]]:
    """Each method's name and estimate, and whether its search was proven."""
    n, p, real = SHAPES[setting]
    intercept, *coef = np.random.default_rng([0, p]).normal(5, 1, real + 1)
    random = np.random.default_rng([1, p, seed])
    X = random.standard_normal((n, p))
    y = intercept + X[:, :real] @ coef + random.standard_normal(n)

    def sigma(predicted: np.ndarray, columns: int) -> float:
        return np.sqrt(((y - predicted) ** 2).sum() / (n - columns - 1))

    yield TRUE, sigma(LinearRegression().fit(X[:, :real], y).predict(X[:, :real]), real), np.nan
    if setting == SMALL:
        for criterion in ("aic", "bic"):
            fit = best_subset(X, y, criterion=criterion)
            yield (
                f"best {criterion.upper()}",
                sigma(fit.predict(X), fit.df),
                fit.status == "optimal",
            )
        split = split_inference(X, y, criterion="aic")
    else:
        lasso = LassoCV(alphas=PENALTIES, cv=3).fit(X, y)
        yield "lasso", sigma(lasso.predict(X), np.count_nonzero(lasso.coef_)), np.nan
        ridge = RidgeCV(PENALTIES, cv=3, scoring="neg_mean_squared_error").fit(X, y)
        yield "ridge", sigma(ridge.predict(X), p), np.nan
        split = split_inference(X, y, share=0.65, criterion="bic", k=55, time_limit=time_limit)
    yield "split sample", split.sigma, split.result.status == "optimal"


def main() -> None:
    study = Study("sigma_bias", samples=500, time_limit=0.5)
    rows = [
        (setting, *estimate)
        for seed in study.seeds()
        for setting in SHAPES
        for estimate in estimates(setting, seed, study.time_limit)
    ]
    found = pd.DataFrame(rows, columns=["setting", "method", "sigma", "proven"])
    figure, tables = Figure((8, 2.8), layout="constrained"), {}
    for axes, setting in zip(figure.subplots(1, 2), SHAPES, strict=True):
        methods = dict(iter(found[found.setting == setting].groupby("method", sort=False)))
        truth, lines = methods[TRUE].sigma.to_numpy(), []
        for method, own in methods.items():
            line = {"Method": method, "Mean σ̂": mean_text(own.sigma, 4)}
            if method != TRUE:
                bias, p_value = own.sigma - truth, ttest_rel(own.sigma, truth).pvalue
                side = "biased low" if bias.mean() < 0 else "biased high"
                line |= {
                    "Less the true model's": mean_text(bias, 4),
                    "Paired t-test p": f"{p_value:.2g}",
                    "At the 5% level": side if p_value < 0.05 else "no clear bias",
                    "Searches proven": proven_text(own.proven),
                }
                axes.errorbar(bias.mean(), method, xerr=1.96 * bias.sem(), fmt="o", capsize=3)
            lines.append(line)
        tables[setting] = pd.DataFrame(lines).fillna("")
        axes.axvline(0, color="grey", linewidth=1)
        axes.set(title=setting, xlabel="σ̂ less the true model's, 95% interval")
        axes.margins(y=0.25)
        axes.locator_params("x", nbins=5)
        axes.invert_yaxis()
    study.write(
        "The bias of σ̂ after selection",
        figure,
        f"Each setting has {study.samples} samples, with independent standard normal predictors "
        "and noise, so σ = 1. The intercept and the real coefficients are drawn once from N(5, 1). "
        "σ̂² is the RSS over the residual degrees of freedom. Each method is paired with least "
        "squares on the real predictors of the same sample, and ± is a standard error.",
        f"## {SMALL}",
        "The split sample selects by AIC on half the rows, and estimates on the other half.",
        tables[SMALL],
        f"## {LARGE}",
        "Lasso and ridge choose their penalty among 0.01, 0.1, 1 and 10 by 3-fold "
        "cross-validation. The lasso counts its intercept and non-zero coefficients, and ridge all "
        "101. The split sample selects at most 55 terms by BIC on 130 rows, within "
        f"{study.time_limit:g} s, and estimates on the other 70. If a selection misses a real "
        "term, that term's effect counts as noise and raises σ̂.",
        tables[LARGE],
    )


if __name__ == "__main__":
    main()
