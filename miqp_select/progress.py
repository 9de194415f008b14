"""A line on stderr that shows how a long job is going."""

import sys

from miqp_select.clock import clock

_QUIET_SECONDS = 2.0


class StatusLine:
    """Silent for the first two seconds. With `enabled=None`, for terminals and notebooks only."""

    def __init__(self, enabled: bool | None) -> None:
        self._live = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._enabled = self._live if enabled is None else enabled
        self._began = clock()
        self._next = _QUIET_SECONDS
        self._width = 0

    def show(self, text: str) -> None:
        seconds = clock() - self._began
        if self._enabled and seconds >= self._next:
            self._next = seconds + (0.25 if self._live else 2.0)
            line = f"{seconds:5.0f} s  {text}".ljust(self._width)
            self._width = len(line) * self._live
            print(line, end="\r" if self._live else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0
