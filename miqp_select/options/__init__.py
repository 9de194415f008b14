"""Every option, declared once for the functions, the estimators and the command.

checks      what a value may be
declaring   how an option is declared, and how a function gets its signature from a record
records     the options: data, terms, objective, constraints and the running of the search
bundles     those five records as the rest of the package receives them
calls       the options that each public function honours
"""

from miqp_select.options.bundles import Options, Settings
from miqp_select.options.checks import check_choice, check_number
from miqp_select.options.declaring import takes
from miqp_select.options.records import (
    MAX_N_BEST,
    ConstraintOptions,
    DataOptions,
    ObjectiveOptions,
    Progress,
    SearchOptions,
    TermOptions,
)

__all__ = [
    "MAX_N_BEST",
    "ConstraintOptions",
    "DataOptions",
    "ObjectiveOptions",
    "Options",
    "Progress",
    "SearchOptions",
    "Settings",
    "TermOptions",
    "check_choice",
    "check_number",
    "takes",
]
