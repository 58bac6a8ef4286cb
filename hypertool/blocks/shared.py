"""What all the sessions of one HyperTool share: its servers, its workers, and what it knows of its tools."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

from hypertool.calls.lanes import Lanes
from hypertool.catalog.catalog import Catalog
from hypertool.catalog.shapes.learner import Shapes
from hypertool.catalog.shapes.store import ShapeStore
from hypertool.config.home import home
from hypertool.config.logs import masked_logs
from hypertool.config.model import Config
from hypertool.outcome import Approver, Elicitor, ProgressHandler
from hypertool.reaper import Reaper
from hypertool.sources.base import STARTING, Source
from hypertool.sources.local import LocalSource
from hypertool.sources.saved import SavedSource
from hypertool.sources.servers import sources_for
from hypertool.workers.pool import Pool
from hypertool.workers.reader import describe_files

_log = logging.getLogger("hypertool")
STRAGGLER_SECONDS = 10.0  # How long after the last server that started the others are waited for.


class Shared:
    pool: Pool

    def __init__(self, config: Config, local: LocalSource | None, approve: Approver | None) -> None:
        self.config, self.local, self.approve = config, local, approve
        self.progress: ProgressHandler | None = None
        self.elicit: Elicitor | None = None
        self.servers: list[Source] = []  # Sources put here before `start` are started with the config's own.
        self.lanes = Lanes(config.settings)
        self.shapes = Shapes(ShapeStore(home() / "shapes"))
        self.start_wait: float | None = None  # Set before `start`: slower servers then join the catalogue later.
        self._catalog: Catalog | None = None
        self._starts: list[asyncio.Task[None]] = []
        self._started = AsyncExitStack()

    async def start(self) -> None:
        """Whether or not this succeeds, `close` ends what it started."""
        self._started.enter_context(masked_logs(self.config.mask))
        reaper = Reaper()
        self._started.push_async_callback(asyncio.to_thread, reaper.close)
        self.pool = Pool(self.config.settings, reaper)
        self._started.push_async_callback(self.pool.close)
        self.servers += sources_for(self.config, reaper)
        if folder := self.config.settings.saved:
            self.servers.append(SavedSource(folder, partial(describe_files, self.pool)))
        self._started.push_async_callback(_close_all, self.servers)
        self._starts = [asyncio.create_task(source.start()) for source in self.servers]
        checking = asyncio.create_task(self._check_rules())
        for task in (*self._starts, checking):
            self._started.callback(task.cancel)
        await asyncio.gather(self.pool.start(), self._wait_for_servers())
        if all(start.done() for start in self._starts):
            await checking

    async def _wait_for_servers(self) -> None:
        """A straggler doesn't hold up the rest. It joins the catalogue later, and a block that needs it waits."""
        waiting, timeout = set(self._starts), self.start_wait
        while waiting:
            until = asyncio.FIRST_COMPLETED if self.start_wait is None else asyncio.ALL_COMPLETED
            done, waiting = await asyncio.wait(waiting, timeout=timeout, return_when=until)
            if self.start_wait is not None or not done:
                break
            if any(source.tools for source in self.servers):
                timeout = STRAGGLER_SECONDS
        for source in self.servers:
            if source.problem == STARTING:
                _log.warning("The server %s is still starting. Its tools will join the others.", source.name)

    async def settled(self) -> None:
        """Returns when every server has started, or failed to."""
        if self._starts:
            await asyncio.wait(self._starts)

    async def _check_rules(self) -> None:
        await self.settled()
        self.catalog().warn_of_idle_rules(self.config.settings.policy, "hypertool.policy")

    async def close(self) -> None:
        await self._started.aclose()

    def catalog(self) -> Catalog:
        if not (self._catalog and self._catalog.is_current()):
            self._catalog = Catalog([*self.servers, *filter(None, [self.local])], self.config.settings)
        return self._catalog


async def _close_all(sources: Sequence[Source]) -> None:
    await asyncio.gather(*(source.close() for source in sources))
