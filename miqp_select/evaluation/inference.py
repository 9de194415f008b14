"""Intervals and tests after selection: choose on some rows, and estimate on the others."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from miqp_select import families
from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.basis.reduction import RANK_TOLERANCE, Reduction
from miqp_select.clock import clock
from miqp_select.design import Sample
from miqp_select.errors import InputError, listing, say
from miqp_select.evaluation.reports import Report
from miqp_select.losses.glm.refit import refit
from miqp_select.options import calls, takes
from miqp_select.problem import build_problem
from miqp_select.result import Result
from miqp_select.solvers.dispatch import solve, warn_unless_proven
from miqp_select.splits import split_in_two
from miqp_select.terms import build_design

if TYPE_CHECKING:
    import pandas as pd

_SEPARATED = 1e-7  # a fitted variance below this is that of a row at the edge


class TermTest(NamedTuple):
    """The test of dropping a whole term: by F, or by the likelihood ratio, which is `f * df`."""

    term: str
    df: int
    f: float
    p_value: float


@dataclass(frozen=True, repr=False, eq=False)
class Inference(Report):
    """A fit to `rows`, of the terms that `result` chose on the other rows."""

    result: Result
    rows: Ints  # positions in the user's data
    names: tuple[str, ...]  # the intercept, if any, and the selected columns
    estimates: Floats  # NaN where these rows do not determine one
    standard_errors: Floats
    sigma: float  # for other families, the root of the dispersion
    df: float  # of the residuals; infinite where the dispersion is known
    level: float
    tests: tuple[TermTest, ...]
    notes: tuple[str, ...]

    def table(self) -> "pd.DataFrame":
        """One row a coefficient: its t test and its interval."""
        import pandas as pd

        estimates, errors = self.estimates, self.standard_errors
        margin = stdtrit(self.df, (1 + self.level) / 2) * errors
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
            t = estimates / errors
        columns = {"estimate": estimates, "se": errors, "z" if np.isinf(self.df) else "t": t}
        columns["p_value"] = 2 * stdtr(self.df, -np.abs(t))
        columns |= {"lower": estimates - margin, "upper": estimates + margin}
        return pd.DataFrame(columns, pd.Index(self.names, name="column"))

    def term_table(self) -> "pd.DataFrame":
        """One row a term. A factor is tested as a whole."""
        import pandas as pd

        return pd.DataFrame(self.tests, columns=TermTest._fields).set_index("term")


@takes(calls.SplitInference)
def split_inference(call: calls.SplitInference) -> Inference:
    """Select on a random `share` of the rows, then estimate and test on the rest.

    The other options are those of `best_subset`. The errors must be independent. For rows in time,
    the earlier periods select. Trying several seeds and keeping the best is selection again, and
    voids the p-values.
    """
    began, options = clock(), call.options()
    design = build_design(call.X, call.y, options)
    splits = split_in_two(design, call.share, call.seed)
    selecting, held = design.fold(*splits[0])
    selecting = replace(selecting, test=design.test and selecting.aligned(design.test))
    result = solve(
        build_problem(selecting, options.settings, sparse_default=True), options.settings, began
    )
    warn_unless_proven(result)
    counts = call.weight_type == "frequency"
    result = replace(result, notes=result.notes + splits.notes)
    return _infer(result, held, design.rows[splits[0][1]], call.level, counts)


def _infer(result: Result, sample: Sample, rows: Ints, level: float, counts: bool) -> Inference:
    schema, columns = result.schema, np.array(result.used_columns, np.int64)
    family, reduction = schema.family, Reduction.of(sample, columns, schema.intercept)

    def loss_and_rank(kept: Mask) -> tuple[float, int]:
        if family != "gaussian":
            own = refit(sample, columns[kept], family, schema.intercept)
            return own.deviance, own.rank
        X, y = reduction.factor[:, 1:][:, kept], reduction.factor[:, 0]
        coef, _, rank, _ = np.linalg.lstsq(X, y, rcond=RANK_TOLERANCE)
        return ((y - X @ coef) ** 2).sum() * reduction.scale[0] ** 2, int(rank)

    loss, rank = loss_and_rank(np.ones(len(columns), bool))
    df = (reduction.weight if counts else len(rows)) - rank - schema.intercept
    if family in ("binomial", "poisson"):
        df = np.inf  # nothing is spent on a dispersion
    elif df <= 0:
        template = (
            "The {n} rows left for inference cannot test {rank} selected columns. Lower {--share}, "
            "or cap the size with {--k}."
        )
        raise InputError(say(template, n=len(rows), rank=rank))
    if family == "gaussian":
        (estimates, variances), dispersion = _coefficients(reduction), loss / df
    else:
        estimates, variances, pearson = _by_likelihood(sample, columns, family, schema.intercept)
        dispersion = pearson / df if family == "quasipoisson" else 1.0

    names = ["(intercept)"] * schema.intercept + [schema.columns[j] for j in columns]
    notes = result.notes
    if (unknown := np.isnan(estimates)).any():
        notes += (f"The inference rows do not determine: {listing(np.array(names)[unknown])}.",)
    tests = []
    for term in (schema.terms[t] for t in np.flatnonzero(result.subset)):
        without, lower = loss_and_rank(~np.isin(columns, term.columns))
        lost = rank - lower
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.maximum(without - loss, 0.0) / (lost or np.nan) / dispersion
        p_value = chdtrc(lost, f * lost) if np.isinf(df) else fdtrc(lost, df, f)
        tests.append(TermTest(term.name, lost, float(f), float(p_value)))
    errors, sigma = np.sqrt(variances * dispersion), float(np.sqrt(dispersion))
    return Inference(
        result, rows, tuple(names), estimates, errors, sigma, df, level, tuple(tests), notes
    )


def _coefficients(reduction: Reduction) -> tuple[Floats, Floats]:
    """By least squares, any intercept first, and their variances for errors of variance 1.

    Both are NaN where the rows do not determine a coefficient.
    """
    X, y, scale = reduction.factor[:, 1:], reduction.factor[:, 0], reduction.scale
    # Each coefficient in the user's units is a contrast of those on the scaled columns.
    contrasts, means = np.diag(1 / scale[1:]), reduction.shift + reduction.drift
    if reduction.intercept:
        contrasts = np.vstack([-means[1:] @ contrasts, contrasts])
    loadings = contrasts @ np.linalg.pinv(X, rcond=RANK_TOLERANCE)
    estimates, variances = loadings @ y * scale[0], (loadings**2).sum(axis=1)
    if reduction.intercept:
        estimates[0] += means[0]
        variances[0] += 1 / reduction.weight
    missed = np.linalg.norm(loadings @ X - contrasts, axis=1)
    unknown = missed > 1e-5 * np.linalg.norm(contrasts, axis=1)
    estimates[unknown] = variances[unknown] = np.nan
    return estimates, variances


def _by_likelihood(
    sample: Sample, columns: Ints, family: str, intercept: bool
) -> tuple[Floats, Floats, float]:
    """Likewise by maximum likelihood, with the sum of the squared Pearson residuals."""
    fit = refit(sample, columns, family, intercept)
    spread = np.maximum(families.variance(family, fit.linear), 1e-300)
    pearson = sample.row_weights @ ((sample.y - families.mean(family, fit.linear)) ** 2 / spread)
    # The fit is also that of weighted least squares on its own linear predictor. Rows that it
    # separates carry no information, and without them a coefficient that diverges is undetermined.
    working = sample._replace(y=fit.linear, weights=sample.row_weights * spread)
    informative = np.flatnonzero((spread > _SEPARATED) | ~fit.diverging.any())
    estimates, variances = np.full((2, intercept + len(columns)), np.nan)
    if len(informative):
        reduction = Reduction.of(working.take(informative), columns, intercept)
        estimates, variances = _coefficients(reduction)
    estimates[int(intercept) :][fit.diverging] = variances[int(intercept) :][fit.diverging] = np.nan
    return estimates, variances, float(pearson)


def orthonormal(X: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """A basis for the intercept, if any, and the columns, whatever their scales and rank.

    With it comes the matrix that takes coefficients of the basis to those of the columns.
    """
    means = X.mean(axis=0) * intercept
    centred = np.where(intercept & (np.ptp(X, axis=0) == 0), 0.0, X - means)
    lengths = np.hypot.reduce(centred, axis=0, initial=0.0)
    lengths[lengths == 0] = np.inf
    basis, values, turn = np.linalg.svd(centred / lengths, full_matrices=False)
    kept = values > RANK_TOLERANCE
    basis, back = basis[:, kept], turn[kept].T / values[kept] / lengths[:, None]
    if not intercept:
        return basis, back
    back = np.block([[np.ones((1, 1)), -(means @ back)[None]], [np.zeros((len(back), 1)), back]])
    back[0, 0] = one = 1 / np.sqrt(len(X))
    return np.column_stack([np.full(len(X), one), basis]), back
