"""A digest of the data and the options that shape a search, so that a checkpoint fits no other."""

import hashlib
import itertools

from miqp_select.design import Design
from miqp_select.losses.base import Loss
from miqp_select.options import Settings
from miqp_select.problem.restrictions import Constraints


def fingerprint(
    design: Design, loss: Loss, constraints: Constraints, settings: Settings, path: bool
) -> str:
    """Whatever a problem does not use adds nothing, which keeps earlier releases' digests."""
    schema, digest, own = design.schema, hashlib.sha256(), settings.objective
    shaping = own.k, own.gamma, own.variance, own.ridge, own.n_best, settings.search.gap
    columns = [list(map(int, term.columns)) for term in schema.terms]
    rules = [[list(map(int, terms)) for terms in rule] for rule in schema.rules]
    objective = settings.minimised(path)
    parts: list[object] = [objective if isinstance(objective, str) else float(objective)]
    parts += [own.weight_type, *(None if value is None else float(value) for value in shaping)]
    parts += [float(own.within)] if own.within is not None else []
    digest.update(repr([parts, columns, rules, bool(schema.intercept), path]).encode())
    for sample in filter(None, (design.train, design.validation)):
        digest.update(repr(len(sample.y)).encode())
        used = (sample.X[:, j] for term in columns for j in term)
        for values in itertools.chain([sample.y], used, [sample.weights, sample.offset]):
            digest.update(b"" if values is None else values.astype("<f8").tobytes())
    digest.update(loss.fingerprint(design, settings))
    if settings.constraints.constrained:
        digest.update(
            repr([constraints.required, constraints.conflicts, constraints.total]).encode()
        )
        for values in (*(constraints.spending or ()), constraints.bounds):
            digest.update(b"none" if values is None else values.astype("<f8").tobytes())
    return digest.hexdigest()
