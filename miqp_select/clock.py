"""The clock of time limits. It stands still while kernels compile."""

import time


class _Clock:
    def __init__(self) -> None:
        self._paused_for = self._paused_at = 0.0
        self._pauses = 0  # they nest, but never overlap: Numba compiles under one lock

    def __call__(self) -> float:
        return (self._paused_at if self._pauses else time.perf_counter()) - self._paused_for

    def pause(self) -> None:
        if not self._pauses:
            self._paused_at = time.perf_counter()
        self._pauses += 1

    def resume(self) -> None:
        if self._pauses == 1:
            self._paused_for += time.perf_counter() - self._paused_at
        self._pauses -= 1


clock = _Clock()
