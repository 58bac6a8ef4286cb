"""When a call goes out. Reads overlap; writes to one server go one at a time, because servers lose data otherwise."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from hypertool.catalog.tool import Tool
from hypertool.config.model import Settings
from hypertool.errors import Unanswered
from hypertool.sources.base import CallContext, Result, Source


@dataclass(slots=True)
class Delivery:
    result: Result
    cached: bool = False


class Lanes:
    """Shared by all the sessions of a HyperTool."""

    def __init__(self, settings: Settings) -> None:
        self._limits = settings.limits
        self._lanes: WeakKeyDictionary[Source, _Lane] = WeakKeyDictionary()

    async def send(
        self, tool: Tool, arguments: dict[str, Any], context: CallContext, on_sent: Callable[[], None]
    ) -> Delivery:
        """`on_sent` is called at the last moment at which the call has certainly not gone out."""
        source = tool.source
        if source not in self._lanes:
            self._lanes[source] = _Lane(self._limits.concurrency)
        async with self._lanes[source].turn(tool):
            await source.ready(context)
            on_sent()
            try:
                async with asyncio.timeout(self._limits.call_timeout):
                    return Delivery(await source.call(tool.info, arguments, context))
            except TimeoutError:
                message = f"No answer in {self._limits.call_timeout:g} s (hypertool.limits.call_timeout)."
                raise Unanswered(message, kind="ToolTimeout") from None


class _Lane:
    def __init__(self, concurrency: int) -> None:
        self._reads, self._writes = asyncio.Semaphore(concurrency), asyncio.Lock()

    def turn(self, tool: Tool) -> AbstractAsyncContextManager[object]:
        return self._reads if tool.read_only else self._writes if tool.source.queues_writes else nullcontext()
