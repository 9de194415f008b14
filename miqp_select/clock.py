"""The clock of time limits. It stands still while kernels compile."""

import time


class _Clock:
    def __init__(self) -> None:
        self._paused_for, self._paused_at = 0.0, 0.0

    def __call__(self) -> float:
        return (self._paused_at or time.perf_counter()) - self._paused_for

    def pause(self) -> None:
        self._paused_at = time.perf_counter()

    def resume(self) -> None:
        self._paused_for += time.perf_counter() - self._paused_at
        self._paused_at = 0.0


clock = _Clock()
