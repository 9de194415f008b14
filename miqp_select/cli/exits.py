"""How a command ends: with a status and at most a message, never a traceback."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable
from enum import IntEnum

from miqp_select.cli.messages import in_flags
from miqp_select.cli.terminal import note
from miqp_select.errors import InputError, NotProvenWarning


class Exit(IntEnum):
    DONE = 0  # and every search was proven
    FAILED = 1
    BAD_INPUT = 2  # Typer's own status for a wrong flag
    UNPROVEN = 3
    INTERRUPTED = 130  # 128 plus the signal, as shells report it
    CLOSED_PIPE = 141


def guarded(command: Callable[[], Exit]) -> Exit:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NotProvenWarning)
            warnings.showwarning = _show_warning
            return command()
    except InputError as error:
        status, message = Exit.BAD_INPUT, in_flags(error.message)
    except KeyboardInterrupt:
        status, message = Exit.INTERRUPTED, "Interrupted."
    except BrokenPipeError:
        _abandon_stdout()
        return Exit.CLOSED_PIPE
    except OSError as error:
        _abandon_stdout()
        status = Exit.FAILED
        message = f"{error.filename or 'Output'}: {error.strerror or error}."
    except MemoryError:
        status, message = Exit.FAILED, "Out of memory. Use fewer rows or columns."
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        status = Exit.FAILED
        message = f"A fault in miqp-select: {error!r}. PYTHONDEVMODE=1 shows where."
    note(message, "error")
    return status


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    text = message.args[0] if isinstance(message, NotProvenWarning) else str(message)
    note(in_flags(text), "warning")


def _abandon_stdout() -> None:
    """If stdout has failed, keep Python from complaining of it again on the way out."""
    try:
        sys.stdout.flush()
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
