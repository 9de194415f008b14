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
_MOST_DRAWS = 2048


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


class Draws(NamedTuple):
    """A priority sample of the models' fits (Duffield, Lund and Thorup), for predictions that are
    not linear in the coefficients. It has the highest weights over uniform numbers, and so every
    model while there is room."""

    fits: Floats
    weights: Floats
    priorities: Floats
    lowest: Ints  # its one entry is the place that only marks the threshold

    @classmethod
    def of(cls, problem: Problem, shares: int = 1) -> "Draws":
        room = _MOST_DRAWS // shares * (problem.schema.family != "gaussian")
        fits = np.zeros((room, len(problem.owners) + 2))
        return cls(fits, np.zeros(room), np.zeros(room), np.zeros(1, np.int64))

    def sample(self) -> tuple[Floats, Floats]:
        """Fits, and weights with which a sum over them is unbiased for the sum over all."""
        threshold = self.priorities.min(initial=np.inf)
        kept = self.priorities > threshold
        return self.fits[kept], np.maximum(self.weights[kept], threshold)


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
def offer(draws: Draws, fit: Floats, weight: float) -> None:
    place, priorities = draws.lowest[0], draws.priorities
    priority = weight / (1 - np.random.random())  # noqa: NPY002
    if len(priorities) and priority > priorities[place]:
        priorities[place], draws.weights[place] = priority, weight
        for j in range(len(fit)):
            draws.fits[place, j] = fit[j]
        for other in range(len(priorities)):
            place = other if priorities[other] < priorities[place] else place
        draws.lowest[0] = place


@kernel
def add_model(sums: Floats, subset: Mask, fit: Floats, weight: float) -> None:
    sums[TERMS, -1] += weight
    for term in range(len(subset)):
        sums[TERMS, term] += weight * subset[term]
    for j in range(len(fit)):
        sums[FIRST, j] += weight * fit[j]
        sums[SECOND, j] += weight * fit[j] ** 2
