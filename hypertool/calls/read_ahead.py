"""Reads that were sent before their turn. Each waits here until the block makes that very call, or is left unused."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from hypertool.calls.attempt import Attempt
from hypertool.calls.lanes import Delivery
from hypertool.catalog.tool import Tool
from hypertool.outcome import Call
from hypertool_sandbox.protocol import encode


@dataclass(slots=True)
class _Early:
    key: bytes
    attempt: Attempt
    task: asyncio.Task[Delivery]
    since: float


class ReadAhead:
    def __init__(self, send: Callable[[Attempt], Coroutine[Any, Any, Delivery]]) -> None:
        self._send = send
        self.waiting: list[_Early] = []
        self.unused: list[Attempt] = []
        self.cancelling: set[asyncio.Task[Delivery]] = set()

    def start(self, tool: Tool, arguments: dict[str, Any]) -> None:
        attempt = Attempt(tool, Call(tool.name, arguments, "unused"))
        task = asyncio.create_task(self._send(attempt))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Unused, its error is nobody's.
        self.waiting.append(_Early(encode([tool.name, arguments]), attempt, task, time.perf_counter()))

    async def take(self, attempt: Attempt) -> Delivery:
        """The answer to `attempt`, which is sent now if it wasn't before."""
        key = encode([attempt.tool.name, attempt.call.arguments])
        early = next((each for each in self.waiting if each.key == key), None)
        if early is None:
            return await self._send(attempt)
        self.waiting.remove(early)
        try:
            return await early.task
        finally:
            attempt.sent = early.attempt.sent

    def drop(self) -> None:
        """After a write, or when their comprehension is over, their answers may be out of date."""
        for early in self.waiting:
            if early.task.cancel():
                self.cancelling.add(early.task)
            if early.attempt.sent:
                early.attempt.call.seconds = time.perf_counter() - early.since
                self.unused.append(early.attempt)
        self.waiting.clear()
