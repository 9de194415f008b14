"""What a rival returns."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from miqp_select.errors import InputError, say
from miqp_select.result import Result, Status
from miqp_select.solvers.outcome import results
from miqp_select.solvers.run import Run

if TYPE_CHECKING:
    import pandas as pd


class Step(NamedTuple):
    """One move of a selecting method. The first is from the empty model to where it starts."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    size: int
    objective: float
    p_value: float | None = None


@dataclass(frozen=True, repr=False, eq=False)
class RivalResult(Result):
    """A Result whose status is always "heuristic". `solver` names the method."""

    steps: tuple[Step, ...] = ()
    tuning: tuple[tuple[str, float], ...] = ()  # the settings that a shrinkage method chose
    stopped_early: bool = False  # by the time limit, Ctrl-C or the callback

    def table(self) -> "pd.DataFrame":
        """One row a step."""
        import pandas as pd

        table = pd.DataFrame(self.steps, columns=Step._fields).rename_axis("step")
        for name in ("added", "removed"):
            table[name] = table[name].map(", ".join)
        return table if table["p_value"].notna().any() else table.drop(columns="p_value")

    @property
    def verdict(self) -> str:
        tuning = "".join(f", {name} {value:.4g}" for name, value in self.tuning)
        return f"NOT PROVEN (heuristic: {self.solver}{tuning})"


class Stopped(InputError):
    """A rival in a comparison ran out of time."""

    def __init__(self) -> None:
        super().__init__(say("It was stopped before it ended. Raise {--time_limit}."))


def finish(run: Run, method: str, **changes: Any) -> RivalResult:
    """The best subset that the run was offered, with no claim that it is optimal."""
    if np.isinf(run.pool.keys).all():
        raise InputError(
            say(
                "{method} found no subset that meets {--k}, the rules and the constraints. Use "
                "{best_subset()}, which finds one if there is any.",
                method=method,
            )
        )
    if stopped := run.stopped:
        run.notes.append(f"The method was stopped before it ended ({stopped}).")
    run.stopped = Status.HEURISTIC
    best = results(run, method)[0]
    shared = {field.name: getattr(best, field.name) for field in fields(Result)}
    return RivalResult(**shared | changes, stopped_early=stopped is not None)
