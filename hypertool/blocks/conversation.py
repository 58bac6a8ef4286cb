"""The inside of a session: its worker, its journal and its view of the catalogue. Runs on HyperTool's event loop."""

import asyncio
from typing import Any

from hypertool.blocks import availability
from hypertool.blocks.clock import Clock
from hypertool.blocks.run import VARIABLES_LOST, BlockRun
from hypertool.blocks.shared import Shared
from hypertool.calls.approval import Approvals
from hypertool.calls.caller import Caller
from hypertool.calls.journal import Journal
from hypertool.calls.path import CallPath
from hypertool.catalog.catalog import Catalog
from hypertool.catalog.manual import Manual
from hypertool.config.model import Policy
from hypertool.errors import ConfigError
from hypertool.events import BlockFinished, BlockStarted, Listeners
from hypertool.fold.outcome import Report, fold
from hypertool.outcome import Approver, Outcome
from hypertool.sources.base import Source
from hypertool.sources.local import LocalSource
from hypertool.workers.worker import Worker
from hypertool_sandbox.plain import sendable
from hypertool_sandbox.protocol import Done, Failure, KeepResult, Run, past_limit

_CANCELLED = Failure("Cancelled", "The block was cancelled.")
_CLOSED = Failure("Cancelled", "The session was closed.")


class Conversation:
    def __init__(
        self, shared: Shared, local: LocalSource | None, policy: Policy | None, approve: Approver | None
    ) -> None:
        self.shared = shared
        self.approve = approve or shared.approve
        self.progress, self.elicit = shared.progress, shared.elicit  # These three are read as each block starts.
        self.shapes = shared.shapes
        self.listeners = Listeners()
        self.closed = False
        self._local, self._policy = local, policy
        self._catalog: Catalog | None = None
        self._journal = Journal()
        self._restarts_seen: dict[Source, int] = {}
        self._turn, self._closing = asyncio.Lock(), asyncio.Event()
        self._worker: Worker | None = None
        self._worker_knows: Catalog | None = None
        self._running: BlockRun | None = None
        self._winding_down: asyncio.Task[None] | None = None

    def catalog(self) -> Catalog:
        if not (self._local or self._policy):
            return self.shared.catalog()
        if not (self._catalog and self._catalog.is_current()):
            sources = [*self.shared.servers, *filter(None, [self._local or self.shared.local])]
            self._catalog = Catalog(sources, self.shared.config.settings, self._policy)
        return self._catalog

    def manual(self) -> Manual:
        return Manual(self.catalog(), self.shapes)

    async def execute(self, code: str, variables: dict[str, Any], *, reuse: bool) -> Outcome:
        await self._turn.acquire()
        try:
            outcome = await self._execute(code, variables, reuse)
        except BaseException:
            if self._running:
                # The caller goes at once. The next block waits until this one has really stopped.
                self._running.stop(_CANCELLED, at_once=True)
                self._winding_down = asyncio.create_task(self._wind_down(self._running))
            else:
                self._turn.release()
            raise
        self._turn.release()
        return outcome

    async def _wind_down(self, run: BlockRun) -> None:
        try:
            self._conclude(await run.finish())
        finally:
            self._turn.release()

    async def _execute(self, code: str, variables: dict[str, Any], reuse: bool) -> Outcome:
        if self.closed:
            raise RuntimeError("This session is closed.")
        limits = self.shared.config.settings.limits
        failure, servers = _unfit(code, limits.max_code), self.shared.servers
        unnamed = [] if failure else await availability.catch_up(servers, code, limits.timeout, self._closing)
        self.listeners.emit(BlockStarted(sendable(code), variables, reuse))
        if failure:
            return self._conclude(Report(Done(error=failure, started=False)))
        notes = [VARIABLES_LOST] if self._worker and not self._worker.alive else []
        catalog = self.catalog()
        report = await self._run(code, variables, reuse, catalog)
        if unnamed and availability.was_refused_for_a_name(report):  # It may be a bare name of one of their tools.
            await availability.wait_for(unnamed, limits.timeout, self._closing)
            if self.catalog() is not catalog:
                report = await self._run(code, variables, reuse, self.catalog())
        notes += availability.restarts(report, self._restarts_seen)
        report.notes = list(dict.fromkeys(notes + report.notes + availability.absences(report, servers, code)))
        return self._conclude(report)

    async def _run(self, code: str, variables: dict[str, Any], reuse: bool, catalog: Catalog) -> Report:
        limits = self.shared.config.settings.limits
        if self.closed:
            return Report(Done(error=_CLOSED, started=False))
        try:
            worker = await self._live_worker()
        except ConfigError as error:
            return Report(Done(error=Failure("WorkerError", str(error)), started=False))

        def path_for(clock: Clock) -> CallPath:
            approvals = Approvals(self.approve, clock.paused)
            caller = Caller(self.progress, self.elicit, clock.paused, self.shared.config.mask)
            replay = self._journal.begin(reuse=reuse)
            return CallPath(self.shared.lanes, self.shapes, replay, approvals, self.listeners, caller)

        self._running = run = BlockRun(worker, limits, catalog, Manual(catalog, self.shapes), path_for)
        run.start(Run(sendable(code), variables, None if catalog is self._worker_knows else list(catalog.servers)))
        self._worker_knows = catalog
        report = await run.finish()
        self._running = None
        if not worker.alive:
            self._worker = None  # The model has been told.
        return report

    async def _live_worker(self) -> Worker:
        if not (self._worker and self._worker.alive):
            self._worker, self._worker_knows = await self.shared.pool.take(), None
        if self.closed:
            raise RuntimeError("This session is closed.")
        return self._worker

    def _conclude(self, report: Report) -> Outcome:
        self._running = None
        config = self.shared.config
        outcome, is_cut = fold(report, config.settings.limits.max_text, config.mask)
        if is_cut and self._worker:
            self._worker.send(KeepResult())
        self.listeners.emit(BlockFinished(outcome))
        return outcome

    async def reset(self) -> None:
        async with self._turn:
            if self._worker:
                self._worker.end()
            self._worker, self._journal = None, Journal()

    async def close(self) -> None:
        self.closed = True
        self._closing.set()
        if self._running:
            self._running.stop(_CLOSED, at_once=True)
        if self._worker:
            self._worker.end()
        await self.reset()


def _unfit(code: str, max_code: int) -> Failure | None:
    if len(code) > max_code:
        return past_limit("has too many characters", "max_code", max_code, "Fetch data with tools; don't paste it in.")
    try:
        sendable(code, "strict")
    except UnicodeError:
        return Failure("SyntaxError", "The code holds a lone surrogate, which is half of a character.")
    return None
