"""How subsets of different sizes compete under an objective."""

from typing import TYPE_CHECKING

import numpy as np

from miqp_select.criteria import Criterion
from miqp_select.errors import InputError, listing
from miqp_select.kernels.pool import TIE
from miqp_select.kernels.space import Ranking
from miqp_select.options import CROSS_VALIDATED, Settings

if TYPE_CHECKING:
    from miqp_select.problem.core import Problem

LOSSES = ("rss", "validation", *CROSS_VALIDATED)  # objectives that put no price on size


def rank_by(problem: "Problem", objective: Criterion, settings: Settings, path: bool) -> Ranking:
    schema, criteria, forced = problem.schema, problem.criteria, problem.forced
    max_terms = (
        problem.n_terms
        if settings.objective.k is None
        else min(int(settings.objective.k), problem.n_terms)
    )
    if forced.sum() > max_terms:
        names = listing(schema.terms[term].name for term in np.flatnonzero(forced))
        raise InputError(
            f"{forced.sum()} terms must be in the model ({names}), but k={settings.objective.k}. "
            "Included terms count towards k: raise it, or include fewer."
        )
    called_for = any(rule.one_of and len(rule.given + rule.one_of) > 1 for rule in schema.rules)
    redundancy = (called_for or forced.any()) and problem.rank < problem.space.starts[-1] - 1
    if objective in LOSSES:
        most = max_terms if redundancy else min(max_terms, problem.rank)
        scale, shift = np.ones(most + 1), np.zeros(most + 1)
    else:
        if path or problem.ridge:
            raise InputError(
                f"A path takes no criterion={objective!r}. Call .best({objective!r}) on the path."
                if path
                else "ridge= shrinks the fit, so information criteria do not apply. Give k= and "
                "no criterion, or use a path."
            )
        widths = np.sort(np.diff(problem.space.starts))[::-1]
        most = min(int(widths[:max_terms].sum()), problem.rank)
        _check_unsaturated(problem, objective, settings, most)
        scale, shift = criteria.key_terms(objective, np.arange(most + 1))
    sizes = np.arange(most + 1)
    # Enough to make a smaller subset win a tie, and far below the tolerance of a proof.
    # But the least RSS with room for every term is a request for the full model.
    steps = sizes[::-1] if objective == "rss" and max_terms == problem.n_terms else sizes
    nudge = 1 if path else 1 + steps * min(4 * TIE, 2e-9 / (most + 1))
    return Ranking(
        scale=scale * nudge,
        shift=shift / problem.unit,
        shelf=sizes * path,
        floor=float(problem.space.tolerance[0]),
        counts_terms=objective in LOSSES,
        max_terms=max_terms,
        step=int(objective in LOSSES or not (called_for and redundancy)),
        gap=float(settings.search.gap),
    )


def _check_unsaturated(
    problem: "Problem", objective: Criterion, settings: Settings, most: int
) -> None:
    room = int(problem.criteria.n) - problem.schema.intercept
    capped_groups = settings.objective.k is not None and settings.objective.k < room
    if most >= room and objective != "cp" and not capped_groups:
        raise InputError(
            f"With n={problem.criteria.n:g} rows, {room} of these columns fit exactly, so "
            f"criterion={objective!r} would pick a saturated model. Cap the size with k= (well "
            f"below {room}), preferably with criterion='ebic', or cross-validate with "
            "best_subset_cv."
        )
