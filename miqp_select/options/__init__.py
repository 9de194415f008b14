"""Every option, declared once for the functions, the estimators and the command line."""

from miqp_select.options.checks import check_choice, check_number
from miqp_select.options.constraints import ConstraintOptions
from miqp_select.options.search import CROSS_VALIDATED, Options, Progress, refuse
from miqp_select.options.terms import TermOptions

__all__ = [
    "CROSS_VALIDATED",
    "ConstraintOptions",
    "Options",
    "Progress",
    "TermOptions",
    "check_choice",
    "check_number",
    "refuse",
]
