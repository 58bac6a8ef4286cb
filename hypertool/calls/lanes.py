"""When a call goes out. Reads overlap; writes to one server go one at a time, because servers lose data otherwise.

A call's deadline starts when its turn has come and its server is up, and it covers a read's retries.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from hypertool.calls.breaker import Breaker
from hypertool.calls.cache import Cache
from hypertool.calls.pacing import RateLimit, backoff
from hypertool.catalog.tool import Tool
from hypertool.config.model import Settings
from hypertool.errors import CallError, Unanswered
from hypertool.sources.base import CallContext, Result, Source

HOLD_SECONDS = 5.0  # An unanswered write may still be running, and the next must not overlap it.


@dataclass(slots=True)
class Delivery:
    result: Result
    cached: bool = False


class Lanes:
    """Shared by all the sessions of a HyperTool."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._caches: defaultdict[str, Cache] = defaultdict(Cache)  # By name: each session may have its own `local`.
        self._lanes: WeakKeyDictionary[Source, _Lane] = WeakKeyDictionary()

    async def send(
        self, tool: Tool, arguments: dict[str, Any], context: CallContext, on_sent: Callable[[], None]
    ) -> Delivery:
        """`on_sent` is called at the last moment at which the call has certainly not gone out."""
        lane = self._lanes.get(tool.source) or self._new_lane(tool.source)
        if not tool.read_only:
            return Delivery(await lane.write(tool, arguments, context, on_sent))
        if not tool.settings.cache:
            return Delivery(await lane.read(tool, arguments, context, on_sent))
        key, epoch = lane.cache.key(tool, arguments), lane.cache.epoch
        if (result := lane.cache.get(key)) is not None:
            return Delivery(result, cached=True)
        result = await lane.read(tool, arguments, context, on_sent)
        lane.cache.put(key, tool, result, epoch)
        return Delivery(result)

    def _new_lane(self, source: Source) -> "_Lane":
        lane = self._lanes[source] = _Lane(source, self._settings, self._caches[source.name])
        return lane


class _Lane:
    def __init__(self, source: Source, settings: Settings, cache: Cache) -> None:
        own = settings.for_server(source.name)
        self.cache = cache
        self._seconds = own.call_timeout or settings.limits.call_timeout
        self._setting = f"hypertool.{f'servers.{source.name}' if own.call_timeout else 'limits'}.call_timeout"
        self._reads = asyncio.Semaphore(settings.limits.concurrency)
        self._in_turn = source.queues_writes and not own.parallel_writes
        self._writes: AbstractAsyncContextManager[object] = (
            asyncio.Lock() if self._in_turn else self._reads if source.queues_writes else nullcontext()
        )
        self._unanswered: tuple[float, asyncio.Event] | None = None
        self._rate = RateLimit(own.rate) if own.rate else None
        self._breaker, self._can_break = Breaker(source.name), source.queues_writes  # A Python function can't be down.

    async def read(
        self, tool: Tool, arguments: dict[str, Any], context: CallContext, on_sent: Callable[[], None]
    ) -> Result:
        async with self._reads:
            return await self._deliver(tool, arguments, context, on_sent)

    async def write(
        self, tool: Tool, arguments: dict[str, Any], context: CallContext, on_sent: Callable[[], None]
    ) -> Result:
        async with self._writes:
            if self._unanswered:
                await self._hold(*self._unanswered)
            may_run_until = 0.0
            self.cache.begin_write()
            try:
                return await self._deliver(tool, arguments, context, on_sent)
            except BaseException as error:
                if context.is_out and (isinstance(error, Unanswered) or not isinstance(error, CallError)):
                    may_run_until = time.monotonic() + HOLD_SECONDS
                    if self._in_turn:
                        self._unanswered = may_run_until, context.ended or asyncio.Event()
                raise
            finally:
                self.cache.end_write(may_run_until)

    async def _hold(self, until: float, ended: asyncio.Event) -> None:
        self._breaker.check()
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                await ended.wait()
        self._unanswered = None

    async def _deliver(
        self, tool: Tool, arguments: dict[str, Any], context: CallContext, on_sent: Callable[[], None]
    ) -> Result:
        breaker, started = self._breaker, time.monotonic()
        breaker.check()
        try:
            result = await self._in_time(tool, arguments, context, on_sent)
        except CallError as error:
            if not (error.transient or error.failure.type == "ToolTimeout"):
                breaker.failures = 0
            elif self._can_break and breaker.record(error, started):
                tool.source.on_failing()
            raise
        breaker.failures = 0
        return result

    async def _in_time(
        self, tool: Tool, arguments: dict[str, Any], context: CallContext, on_sent: Callable[[], None]
    ) -> Result:
        source, tries = tool.source, 0
        seconds, now = self._seconds, asyncio.get_running_loop().time
        while True:
            deadline = None
            try:
                if not tries:
                    await self._admit(source, context)
                async with asyncio.timeout(seconds) as deadline:
                    if tries:
                        await self._admit(source, context)
                    on_sent()
                    context.is_out, context.deadline = True, deadline
                    return await source.call(tool.info, arguments, context)
            except TimeoutError:
                raise Unanswered(f"No answer in {self._seconds:g} s ({self._setting}).", kind="ToolTimeout") from None
            except CallError as error:
                if deadline and (when := deadline.when()):
                    seconds = when - now()
                wait = backoff(error, tries := tries + 1) if tool.read_only else None
                if wait is None or wait >= seconds:
                    if error.retry_after:
                        error.failure.hint = f"The server asks for a wait of {error.retry_after:.0f} s."
                    raise
            finally:
                context.deadline = None
            await asyncio.sleep(wait)
            seconds -= wait

    async def _admit(self, source: Source, context: CallContext) -> None:
        await source.ready(context)
        if self._rate:
            await self._rate.wait()
