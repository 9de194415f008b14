"""How often 90% prediction intervals hold a new response, when the terms were selected."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import t as student

from benchmarks.studies.page import Study, mean_text
from miqp_select import Result, best_subset, best_subset_cv, forecast

LEVEL, NEW_ROWS, AHEAD, FUTURES = 0.9, 500, 6, 500
Found = Iterator[tuple[str, float, float]]  # a label, the coverage, and the textbook interval's


def covered(table: pd.DataFrame, y: Any) -> np.ndarray:
    return (table.lower.to_numpy() <= y) & (y <= table.upper.to_numpy())


def textbook(model: Result, train: np.ndarray, X: np.ndarray, y: np.ndarray) -> float:
    """The coverage of least squares' own interval, as if the terms had been fixed beforehand."""
    old, new = (np.column_stack([np.ones(len(x)), x[:, model.support]]) for x in (train, X))
    df, leverage = len(old) - old.shape[1], ((new @ np.linalg.pinv(old)) ** 2).sum(axis=1)
    margin = student.ppf((1 + LEVEL) / 2, df) * np.sqrt(model.rss / df * (1 + leverage))
    return float(np.mean(np.abs(y - model.predict(X)) <= margin))


def independent(random: np.random.Generator, limit: float) -> Found:
    settings: dict[str, tuple[int, int, float, Callable[..., Any], dict[str, Any]]] = {
        "60 rows, 25 columns, BIC": (60, 25, 0.5, best_subset, {}),
        "60 rows, 25 columns, AIC": (60, 25, 0.5, best_subset, {"criterion": "aic"}),
        "60 rows, 25 columns, `best_subset_cv`": (60, 25, 0.5, best_subset_cv, {}),
        "50 rows, 100 columns, k = 3": (50, 100, 0.5, best_subset, {"k": 3}),
        "200 rows, 40 columns of noise, AIC": (200, 40, 0, best_subset, {"criterion": "aic"}),
    }
    for name, (n, p, effect, search, options) in settings.items():
        X = random.standard_normal((n + NEW_ROWS, p))
        y = effect * X[:, :4].sum(axis=1) + random.standard_normal(len(X))
        options |= {"intervals": True} if search is best_subset else {}
        found = search(X[:n], y[:n], time_limit=limit, **options)
        model = getattr(found, "result", found)
        share = covered(forecast(model, X[n:], level=LEVEL), y[n:]).mean()
        yield name, share, textbook(model, X[:n], X[n:], y[n:])


def skewed(random: np.random.Generator, limit: float) -> Found:
    frame = pd.DataFrame(random.standard_normal((100 + NEW_ROWS, 12))).add_prefix("x")
    signal = 2.5 + 0.3 * frame.iloc[:, :4].sum(axis=1)
    counts = random.poisson(np.exp(signal) * random.gamma(5, 1 / 5, len(frame)))
    settings = {
        "100 rows, 12 columns, log response, skewed errors": (
            "log(y) ~ .",
            "gaussian",
            np.exp(signal + random.exponential(0.5, len(frame))),
        ),
        "100 rows, 12 columns, Poisson counts": (
            "y ~ .",
            "poisson",
            random.poisson(np.exp(signal)),
        ),
        "100 rows, 12 columns, overdispersed counts": ("y ~ .", "quasipoisson", counts),
    }
    for name, (formula, family, y) in settings.items():
        data = frame.assign(y=y)
        model = best_subset(formula, data[:100], family=family, intervals=True, time_limit=limit)
        yield name, covered(forecast(model, data[100:], level=LEVEL), data.y[100:]).mean(), np.nan


def in_time(random: np.random.Generator, limit: float) -> Found:
    """Each forecast is judged on many futures of the same history."""

    def continued(history: np.ndarray, count: int) -> np.ndarray:
        values = list(history)
        for _ in range(count):
            values.append(
                0.5 * values[-1] + 0.25 * values[-2] + random.standard_normal(values[-1].shape)
            )
        return np.array(values[-count:])

    for name, periods, firms in ("One series of 150 periods", 150, 1), ("20 series of 30", 30, 20):
        past = continued(np.zeros((2, firms)), 50 + periods)[50:]
        frame = pd.DataFrame(past).stack().rename_axis(["t", "firm"]).rename("y").reset_index()
        options = {"time": "t", "panel": "firm", "lags": {"y": 8}, "time_limit": limit}
        model = best_subset("y ~ 1", frame, intervals=True, **options)
        table = forecast(model, frame, periods=AHEAD, level=LEVEL)
        futures = continued(np.repeat(past[-2:, None], FUTURES, axis=1), AHEAD)
        for step in (1, 3, AHEAD):
            share = covered(table.xs(periods - 1 + step, level="t"), futures[step - 1]).mean()
            yield f"{name}, 8 lags, {step} ahead", share, np.nan


def main() -> None:
    study = Study("coverage", samples=200, time_limit=10)
    rows = [
        row
        for seed in study.seeds()
        for i, kind in enumerate((independent, skewed, in_time))
        for row in kind(np.random.default_rng([i, seed]), study.time_limit)
    ]
    found = 100 * pd.DataFrame(rows, columns=["setting", "ours", "textbook"]).set_index("setting")
    figure, lines = Figure((8, 4.6), layout="constrained"), []
    axes = figure.subplots()
    for setting, own in found.groupby("setting", sort=False):
        textbook_text = "" if own.textbook.isna().all() else mean_text(own.textbook, 1)
        lines.append(
            {
                "Setting": setting,
                "`forecast`, %": mean_text(own.ours, 1),
                "Textbook, %": textbook_text,
            }
        )
        for column, colour in ("ours", "C0"), ("textbook", "C1"):
            label = (
                {"ours": "forecast", "textbook": "textbook"}[column] if len(lines) == 1 else None
            )
            axes.plot(
                own[column].mean(), str(setting).replace("`", ""), "o", color=colour, label=label
            )
    axes.axvline(100 * LEVEL, color="grey", linewidth=1)
    axes.set(xlabel="New responses inside their 90% interval, %")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    study.write(
        "The coverage of prediction intervals",
        figure,
        f"Each setting has {study.samples} samples. On each, the terms are selected (by BIC, "
        "unless the setting says otherwise), and the 90% intervals of `forecast` are checked on "
        f"{NEW_ROWS} new rows or futures. The figures are mean coverages, and ± is a standard "
        "error. The textbook interval is that of least squares on the selected terms, which "
        "ignores that they were selected.",
        "Predictors are independent and standard normal, and the first four are real, except in "
        "the noise setting. The counts have means of about 12. The series are autoregressions with "
        "coefficients 0.5 and 0.25.",
        pd.DataFrame(lines),
    )


if __name__ == "__main__":
    main()
