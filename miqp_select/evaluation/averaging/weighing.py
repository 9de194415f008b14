"""A model's weight, exp(-criterion / 2), and the weighted sums that an average is made of."""

import math
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Floats, Ints, Mask
from miqp_select.numerics.compiling import kernel, small
from miqp_select.problem import Problem

# The rows of an array of sums. The first is by term, and ends with the total weight. The others
# have the first and second powers of a row of Scores.fits.
TERMS, FIRST, SECOND = range(3)


class Weighing(NamedTuple):
    """The log of a weight is fitness(loss) + prior[rank], and is 0 for the best model known."""

    logarithmic: bool  # whether the criterion is linear in the log of the loss, or in the loss
    slope: float
    floor: float
    prior: Floats
    max_terms: int
    stop: Ints  # another thread sets its one entry to end a kernel early

    @classmethod
    def of(cls, problem: Problem, best: Mask) -> "Weighing":
        ranking, (losses, ranks) = problem.ranking, problem.score(best[None])
        factor, addition = problem.criteria.reach(problem.objective, 2.0)
        logarithmic = not addition
        slope = 1 / math.log(factor) if logarithmic else problem.loss.unit / addition
        sizes = np.flatnonzero(np.isfinite(ranking.scale))
        values = problem.objectives(np.full(len(sizes), losses[0]), sizes)
        prior = np.full(len(problem.owners) + 1, -np.inf)
        prior[sizes] = (problem.objectives(losses, ranks) - values) / 2
        stop = np.zeros(1, np.int64)
        found = cls(logarithmic, slope, ranking.floor, prior, ranking.max_terms, stop)
        prior -= fitness(found, losses[0])
        return found


def no_sums(problem: Problem) -> Floats:
    return np.zeros((3, len(problem.owners) + 2))


def cost_of_score(problem: Problem, columns: float) -> float:
    """Roughly, in nanoseconds. Work is planned by counts, so that a seed fixes the answer."""
    loss = problem.loss
    rows = loss.space.fit_rows + columns if loss.prices_moves else 4 * loss.rows
    return 200 + rows * (columns + 4) ** 2 / 4


@small
def fitness(weighing: Weighing, loss: float) -> float:
    loss = max(loss, weighing.floor)
    return -weighing.slope * (math.log(loss) if weighing.logarithmic else loss)


@kernel
def add_model(sums: Floats, subset: Mask, fit: Floats, weight: float) -> None:
    sums[TERMS, -1] += weight
    for term in range(len(subset)):
        sums[TERMS, term] += weight * subset[term]
    for j in range(len(fit)):
        sums[FIRST, j] += weight * fit[j]
        sums[SECOND, j] += weight * fit[j] ** 2
