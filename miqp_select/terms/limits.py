"""How large a design may grow. Each limit is checked before the work that it guards."""

from miqp_select.errors import InputError

MAX_LEVELS = 1_000  # of one factor
MAX_TERMS = 10_000  # in a formula or an expansion, before exclusions
MAX_CELLS = 500_000_000  # rows times columns that are coded from a frame: 4 GB
MAX_POWER = 20  # in powers=; raw powers are numerically dependent long before this
MAX_DEPTH = 100  # of the operations within one variable


def check_terms(count: int, cause: str) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"{cause} gives more than {MAX_TERMS:,} terms, which is the limit. Use fewer "
            "variables or a lower order."
        )
