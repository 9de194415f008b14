"""How subsets of different sizes compete under an objective."""

import math
from typing import NamedTuple

import numpy as np

from miqp_select.arrays import Ints, Mask
from miqp_select.criteria import Criterion
from miqp_select.design import Design, Schema
from miqp_select.errors import Advice, InputError, Option, listing, say
from miqp_select.losses import LOSSES, is_held_out
from miqp_select.losses.base import Loss
from miqp_select.options import Settings
from miqp_select.search.pool import TIE
from miqp_select.search.space import Ranking

# Where the columns could use up more than this share of the rows, BIC rewards fitting the noise.
_CROWDED = 0.75
_MOST_SUBSETS = 1e10  # of a size that we choose for the user, so that even noise is soon proven


class Field(NamedTuple):
    """What a ranking needs to know of the candidates."""

    names: tuple[str, ...]
    widths: Ints  # each term's number of columns
    forced: Mask
    called_for: bool  # a rule may call for a term that is not forced
    room: int  # the distinct rows less the intercept, counted as far as it matters

    @classmethod
    def of(cls, design: Design, schema: Schema, loss: Loss, called_for: Mask) -> "Field":
        most = min(2 * loss.basis.rank + 4, int(loss.criteria.n))
        room, forced = distinct_rows(design, most) - schema.intercept, forced_by(schema)
        names = tuple(term.name for term in schema.terms)
        chosen = any(rule.one_of and len(rule.given + rule.one_of) > 1 for rule in schema.rules)
        called = chosen or bool((called_for & ~forced).any())
        return cls(names, np.diff(loss.basis.starts), forced, called, room)


def distinct_rows(design: Design, most: int) -> int:
    """How many different training rows there are, up to `most`."""
    sample = design.train
    if len(set(sample.y[:most].tolist())) == most:
        return most
    seen = set()
    for x, y in zip(sample.X, sample.y.tolist(), strict=True):
        seen.add((x.tobytes(), y))
        if len(seen) >= most:
            break
    return min(len(seen), most)


def forced_by(schema: Schema) -> Mask:
    """The terms that the rules force, outright or through those that they force."""
    forced, count = np.zeros(len(schema.terms), bool), -1
    while schema.rules and count < (count := int(forced.sum())):
        for given, one_of in schema.rules:
            if len(one_of) == 1 and all(forced[term] for term in given):
                forced[one_of[0]] = True
    return forced


def is_crowded(loss: Loss, field: Field) -> bool:
    return loss.basis.rank > _CROWDED * field.room and not loss.may_saturate


def sparse_cap(field: Field, columns: float = math.inf) -> int:
    """A number of terms whose columns are far from fitting the rows exactly, and easy to prove."""
    forced, free = int(field.forced.sum()), np.sort(field.widths[~field.forced])[::-1]
    columns = min(columns, (field.room + 1) // 2)
    fitting = int((field.widths[field.forced].sum() + free.cumsum() <= columns).sum())
    provable = (k for k in range(len(free)) if math.comb(len(free), k + 1) > _MOST_SUBSETS)
    return forced + min(max(fitting, 1), next(provable, len(free)))


def rank_by(
    loss: Loss, field: Field, objective: Criterion, settings: Settings, path: bool
) -> Ranking:
    k, within, count = settings.objective.k, settings.objective.within, len(field.names)
    max_terms, rank = count if k is None else min(int(k), count), loss.basis.rank
    if (forced := int(field.forced.sum())) > max_terms:
        names = listing(np.array(field.names)[field.forced])
        template = (
            "{forced} terms must be in the model ({names}), but {k=}. Included terms count "
            "towards {--k}: raise it, or include fewer."
        )
        raise InputError(say(template, forced=forced, names=names, k=k))
    redundancy = (field.called_for or forced > 0) and rank < loss.basis.starts[-1] - 1
    reach = 1.0, math.inf if within is None else within
    if objective in LOSSES:
        most = max_terms if redundancy else min(max_terms, rank)
        scale, shift = np.ones(most + 1), np.zeros(most + 1)
    else:
        _check_criterion_applies(objective, settings, path)
        most = min(int(np.sort(field.widths)[::-1][:max_terms].sum()), rank)
        if most >= field.room and objective != "cp" and not loss.may_saturate:
            raise saturation(field, objective)
        scale, shift = loss.criteria.key_terms(objective, np.arange(most + 1))
        reach = reach if within is None else loss.criteria.reach(objective, within)
    sizes = np.arange(most + 1)
    # Enough to make a smaller subset win a tie, and far below the tolerance of a proof.
    # But the least training loss with room for every term is a request for the full model.
    wants_all = objective in LOSSES and not is_held_out(objective) and max_terms == count
    nudge = (
        1 if path else 1 + (sizes[::-1] if wants_all else sizes) * min(4 * TIE, 2e-9 / (most + 1))
    )
    return Ranking(
        scale=scale * nudge,
        shift=shift / loss.unit,
        lists=sizes * path,
        floor=loss.floor,
        counts_terms=objective in LOSSES,
        max_terms=max_terms,
        step=int(objective in LOSSES or not (field.called_for and redundancy)),
        gap=float(settings.search.gap),
        reach_scale=float(reach[0]),
        reach_shift=float(reach[1] / loss.unit),
    )


def _check_criterion_applies(objective: Criterion, settings: Settings, path: bool) -> None:
    if path:
        remedy = Advice(f"Call .best({objective!r}) on the path.", "Its table shows them all.")
        template = "A path takes no {criterion=}. {remedy}"
        raise InputError(say(template, criterion=objective, remedy=remedy))
    if settings.objective.ridge:
        raise InputError(
            say(
                "{ridge=} shrinks the fit, so information criteria do not apply. Give {k=} and no "
                "criterion, or use a path."
            )
        )


def saturation(field: Field, objective: Criterion, nearly: bool = False) -> InputError:
    template = (
        "The rows leave {room} degrees of freedom, and these columns can use up {share} of them, "
        "so {criterion} would pick a {nearly}saturated model. Cap the size, as with {k=}, "
        "preferably under {ebic}, or cross-validate with {best_subset_cv()}."
    )
    return InputError(
        say(
            template,
            room=field.room,
            share="most" if nearly else "all",
            criterion=f"the default, {objective}," if nearly else Option("criterion", objective),
            nearly="nearly " * nearly,
            k=sparse_cap(field),
            ebic=Option("criterion", "ebic"),
        )
    )
