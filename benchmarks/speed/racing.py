"""Run each tool on each case that it takes, and keep the results as CSV."""

import multiprocessing

from benchmarks.speed.cases import CASES, MAP, Case
from benchmarks.speed.rivals import OURS, RIVALS
from benchmarks.speed.timing import quietly, save, timed

LIMIT, OUR_LIMIT, PATIENT_LIMIT = 30.0, 5.0, 600.0
PATIENT_CASES = ("diabetes: BIC", "p = 100: BIC", "p = 200: k = 10")


def race(name: str) -> None:
    rival, rows = RIVALS[name], []
    if not rival.installed:
        print(f"{name}: {rival.needs} is not installed, so its stored results stand")
        return
    for case in CASES + MAP:
        if rival.takes(case, *case.load()[0].shape):
            row = _timed(name, case, OUR_LIMIT) if name in OURS else _timed_apart(name, case)
            rows.append({"series": case.series, "case": case.label, **row})
            print(name, *rows[-1].values(), sep="  ", flush=True)
    save(rows, name)


def race_patiently() -> None:
    """Give the best peer much longer, on a few of the cases where it was stopped."""
    rival, rows = RIVALS["lmSubsets"], []
    for case in (case for case in CASES if case.label in PATIENT_CASES and rival.installed):
        answer = rival.solve(case, *case.load(), PATIENT_LIMIT)
        outcome = "proven" if answer.proven else "timeout"
        row = {"case": case.label, "seconds": answer.seconds, "outcome": outcome}
        rows.append(row | {"score": case.score(answer.supports) if answer.proven else None})
        print(*rows[-1].values(), sep="  ", flush=True)
        save(rows, "patient")


def _timed_apart(name: str, case: Case) -> dict:
    """In a process of its own, since a peer may crash or overrun its limit."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_timed, (name, case, LIMIT)).get(LIMIT + 12)
        except multiprocessing.TimeoutError:
            return {"seconds": LIMIT, "outcome": "timeout"}
        except Exception as error:  # a peer's own crash is a result too
            print(name, "failed:", error)
            return {"seconds": LIMIT, "outcome": "failed"}


def _timed(name: str, case: Case, limit: float) -> dict:
    rival, data = RIVALS[name], case.load()
    with quietly():
        warm_up = Case("main", "", "k", 2, {"p": 6, "real": 2}, case.ridge)
        rival.solve(warm_up, *warm_up.load(), limit)
        once_above = 0 if rival.needs.startswith("R:") else 0.5  # R repeats the search itself
        best, answer = timed(lambda: rival.solve(case, *data, limit), once_above)
    best = answer.seconds or best
    proven = answer.proven and best < limit
    outcome = "proven" if proven else "timeout" if best > 0.95 * limit else "unproven"
    score = case.score(answer.supports) if answer.supports else None
    return {"seconds": min(best, limit), "outcome": outcome, "score": score}
