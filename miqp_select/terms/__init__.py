"""From what users pass to a Design.

    plain         finite arrays, with no copy and no pandas
    frames        everything else, in these steps:
      table, kinds            the user's columns, and what each holds
      formulas, expansions    the products of variables that are wanted
      samples                 the rows that can be used
      candidates, proxies     exclusions, dummies and hierarchy
    rules, names  groups and rules, for both routes
    coding        how columns are computed, for fitting, predicting and saved models alike

Importing this package does not import pandas or formulaic.
"""

from typing import Any

from miqp_select.design import Design
from miqp_select.errors import InputError
from miqp_select.options import Options
from miqp_select.terms.plain import plain_design


def build_design(X: Any, y: Any, options: Options) -> Design:
    """X and y are an array or a frame and a vector, a frame and a name, or a formula and None."""
    if isinstance(X, str):
        if (y is None) == (options.data.data is None):
            raise InputError("A formula needs one data frame: best_subset('y ~ .', data=frame).")
    elif options.data.data is not None:
        raise InputError("data= goes with a formula: best_subset('y ~ .', data=frame).")
    elif y is None:
        raise InputError("y is missing. Give the response's values, or its name in the frame.")
    elif (design := plain_design(X, y, options)) is not None:
        return design

    from miqp_select.terms.frames import frame_design

    return frame_design(X, y, options)
