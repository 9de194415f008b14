"""The Python functions' messages, reworded for the command line."""

import re

_FLAGS = {
    name: "--" + name.replace("_", "-")
    for name in (
        *("k", "max_k", "criterion", "gamma", "variance", "folds", "ridge", "n_best", "solver"),
        *("time_limit", "gap", "checkpoint", "validation", "test", "weights", "missing"),
        *("include", "hierarchy", "interactions", "powers", "logs", "lags", "seasons", "time"),
        *("panel", "costs", "budget", "signs", "at_most_one", "at_least_one", "rule"),
        *("methods", "outer_folds", "exclude_proxies"),
    )
} | {"n_jobs": "--jobs", "client": "--scheduler", "exclude": "--drop", "y": "--target"}
_OPTION = "|".join(_FLAGS)

_REWORDINGS = (
    # The reader's index is the row's number in the file.
    (r"row \d+ \(index (\d+)\)", r"row \1"),
    (r" If a level is spelt None or NA, read the file with .*", ""),
    (r"Call \.best\(.*\) on the path\.", "Its table shows them all; fit takes one."),
    (r"\bbest_subset_cv\b", "fit --cv"),
    (r"\bselection_stability\b", "fit --stability"),
    (r"\bbest_subset\b", "a plain fit"),
    (r"\bsave\(\)", "fit --save"),
    (r"^folds=(\d+):", r"\1 folds:"),  # three flags give a number of folds
    (r"=\.\.\.", "="),
    (r"\b(seasons|lags|powers)=\{'(.*?)': '?(\w+)'?\}", r"--\1 \2=\3"),
    (r"^(costs|signs|exclude_proxies)\['(.*?)'\]=", r"\1=: \2 is "),
    (r"put it in C\(\) in a formula", "put it in C() in --formula"),
    (r"Convert it with pandas\.to_datetime.*", "Write them in that form."),
    (r"\b([Ee])xclude (it|them|some|those columns)\b", r"\1xclude \2 with --drop"),
    (r"\b(Raise|lower|with|out of) (time_limit|max_k|k|include)\b(?!=)", r"\1 \2="),
    (rf"^({_OPTION}):", r"\1=:"),
)
_ASSIGNMENT = re.compile(rf"(?<![\w'-])({_OPTION})=(?:'([^']*)'|([-\w.]*\w))?")


def in_flags(message: str) -> str:
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return _ASSIGNMENT.sub(lambda m: f"{_FLAGS[m[1]]} {m[2] or m[3] or ''}".strip(), message)
