"""The miqp-select command.

commands     the commands and their help, with no slow import
flags        the flags that commands share
searching    what fit, path, demo and compare do; predicting and inspecting do the others
task         from flags and files to the arguments of the Python functions
reading      files to frames: `formats` parses them, `layout` finds the table, `cells` says what
             its text means, and `overrides` has the flags for all three
writing      frames to files
terminal     stdout and stderr, with `messages` for errors in terms of flags
exits        how a command ends
"""

import io
import sys
from collections.abc import Sequence

from miqp_select.cli.commands import app
from miqp_select.cli.exits import guarded


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    # A stream that the shell closed is None, and print would send notes to stdout in its place.
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale, or `predict > out.csv` would lose the IDs that it cannot spell.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return guarded(lambda: app(arguments, prog_name="miqp-select"))
    except SystemExit as stop:
        return int(stop.code or 0)
