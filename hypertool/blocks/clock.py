"""A block's time limit, which stands still while a person is being asked."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self, seconds: float, on_expiry: Callable[[], None]) -> None:
        self._left, self._on_expiry = seconds, on_expiry
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._pauses = 0
        self._running = False

    def start(self) -> None:
        self._running = True
        self._timer = self._loop.call_later(self._left, self._on_expiry)

    def stop(self) -> None:
        self._running = False
        if self._timer:
            self._timer.cancel()

    @contextmanager
    def paused(self) -> Iterator[None]:
        if self._timer and not self._pauses:
            self._left = self._timer.when() - self._loop.time()
            self._timer.cancel()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if self._running and not self._pauses:
                self.start()
