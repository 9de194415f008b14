"""The miqp-select command.

commands     the commands and their help, with no slow import
flags        the flags that commands share
searching    what fit, path, demo and compare do; predicting and inspecting do the others
task         from flags and files to the arguments of the Python functions
reading      files to frames, with `cells` for what the text in them means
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
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    try:
        return guarded(lambda: app(arguments, prog_name="miqp-select"))
    except SystemExit as stop:
        return int(stop.code or 0)
