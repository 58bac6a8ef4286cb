"""One block, from the moment that it is sent to a worker until nothing of it is left running."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from hypertool.blocks import questions
from hypertool.blocks.clock import Clock
from hypertool.calls.arguments import bind
from hypertool.calls.attempt import Attempt
from hypertool.calls.path import CallPath
from hypertool.catalog.catalog import Catalog
from hypertool.catalog.manual import Manual
from hypertool.config.model import Limits
from hypertool.errors import CallError, NotSent, StopBlock
from hypertool.fold.outcome import Report
from hypertool.workers.worker import Worker
from hypertool_sandbox.protocol import (
    Abandon,
    Ahead,
    Call,
    Check,
    Content,
    Done,
    Failure,
    FromWorker,
    Lookup,
    Printed,
    Reply,
    Run,
    encode,
    past_limit,
)

VARIABLES_LOST = "The worker had to be replaced, so all variables from earlier blocks are gone."
_INTERRUPTS, _INTERRUPT_SECONDS = 6, 0.1  # A block gets so long to stop by itself, and keep its variables.
_REQUESTS_PER_CALL = 10  # Look-ups and calls to unknown tools are cheap, but not free.
_NO_CONTENT = msgspec.Raw(b"null")


class BlockRun:
    def __init__(
        self, worker: Worker, limits: Limits, catalog: Catalog, manual: Manual, path_for: Callable[[Clock], CallPath]
    ) -> None:
        self._worker, self._limits, self._catalog, self._manual = worker, limits, catalog, manual
        self._clock = Clock(limits.timeout, self._on_timeout)
        self._path = path_for(self._clock)
        self._calls: dict[asyncio.Task[None], tuple[int, Attempt]] = {}
        self._requests = 0
        self._printed: list[str] = []
        self._print_room = limits.max_printed
        self._done: Done | None = None
        self._ended = asyncio.Event()
        self._stop_cause: Failure | None = None

    def start(self, request: Run) -> None:
        self._worker.occupant = self
        self._worker.send(request)
        self._clock.start()

    async def finish(self) -> Report:
        """Can be cancelled, and then awaited again."""
        await self._ended.wait()
        while self._calls:
            await asyncio.wait(self._calls)
        path, done = self._path, self._done
        path.ahead.drop()
        if path.ahead.cancelling:
            await asyncio.wait(path.ahead.cancelling)
        self._clock.stop()
        assert done
        if cause := self._stop_cause:
            at = done.error or cause
            done.error = Failure(cause.type, cause.message, at.line, at.source, cause.hint)
        if done.started or path.attempts:
            path.replay.end(path.attempts, ok=not done.error)
        notes = [VARIABLES_LOST] * (not self._worker.alive) + list(path.notes)
        return Report(done, "".join(self._printed), path.attempts + path.ahead.unused, path.replay.changed, notes)

    def stop(self, cause: Failure, *, at_once: bool) -> None:
        """Unless `at_once`, writes that are already out get to finish: knowing how they went beats guessing."""
        self._cancel_calls(spare_writes=not at_once)
        if not self._stop_cause and not self._done:
            self._stop_cause = cause
            self._interrupt(_INTERRUPTS)

    def _on_timeout(self) -> None:
        self.stop(past_limit("ran out of time", "timeout", self._limits.timeout), at_once=True)

    def _interrupt(self, tries: int) -> None:
        if self._done:
            return
        if not tries:
            self._worker.end()
            return
        self._worker.interrupt()
        asyncio.get_running_loop().call_later(_INTERRUPT_SECONDS, self._interrupt, tries - 1)

    def _cancel_calls(self, *, spare_writes: bool, only: int | None = None) -> None:
        for task, (number, attempt) in self._calls.items():
            if only in (None, number) and not (spare_writes and attempt.sent and not attempt.tool.read_only):
                task.cancel()

    def _end(self, done: Done) -> None:
        self._done, self._worker.occupant = done, None
        self._cancel_calls(spare_writes=True)
        self._ended.set()

    def on_death(self, cause: str | None) -> None:
        if cause == "memory":
            failure = past_limit("ran out of memory", "memory_mb", self._limits.memory_mb)
        elif cause == "protocol":
            failure = Failure("WorkerError", "The worker sent something that it shouldn't, and was ended.")
        else:
            hint = "The usual causes are very deep recursion, and too much memory (hypertool.limits.memory_mb)."
            failure = Failure("WorkerError", "The worker process died while it ran the block.", hint=hint)
        self._end(Done(error=failure))

    def on_message(self, message: FromWorker) -> None:
        if isinstance(message, Done):
            self._end(message)
        elif isinstance(message, Call | Check | Lookup):
            self._on_request(message)
        elif isinstance(message, Ahead):
            self._on_ahead(message)
        elif isinstance(message, Printed) and len(message.text) <= self._print_room:
            self._print_room -= len(message.text)
            self._printed.append(message.text)
        elif isinstance(message, Abandon):
            self._cancel_calls(spare_writes=not message.on_purpose, only=message.id)
        else:
            self._worker.end("protocol")

    def _on_ahead(self, message: Ahead) -> None:
        path, limits = self._path, self._limits
        waiting = len(path.ahead.waiting)
        # A worker that only ever sends ahead must still run into the limit on calls.
        has_room = (
            waiting < limits.concurrency
            and waiting + max(len(path.attempts), len(path.ahead.unused)) < limits.max_calls
        )
        if not message.target:
            path.ahead.drop()
        elif has_room and limits.read_ahead and not self._stop_cause and not path.replay.reuses_reads:
            with suppress(CallError):
                tool = self._catalog.find(message.target[:2])
                if tool.read_only and tool.rule == "allow":
                    path.ahead.start(tool, bind(tool, message.args, message.kwargs))

    def _on_request(self, request: Call | Check | Lookup) -> None:
        limits = self._limits
        self._requests += 1
        over = isinstance(request, Call) and len(self._path.attempts) >= limits.max_calls
        if over or self._requests > 1000 + _REQUESTS_PER_CALL * limits.max_calls:
            # After the calls that came before it have had their turn to go out.
            cause = past_limit("made too many calls", "max_calls", limits.max_calls)
            asyncio.get_running_loop().call_soon(lambda: self.stop(cause, at_once=False))
            return
        if self._stop_cause:
            return
        try:
            if isinstance(request, Call):
                self._start_call(request)
            else:
                self._reply(request.id, encode(Content([self._answer(request)])))
        except CallError as error:
            self._worker.send(Reply(request.id, _NO_CONTENT, error.failure))

    def _answer(self, request: Check | Lookup) -> Any:
        if isinstance(request, Lookup):
            return questions.look_up(request, self._catalog, self._manual)
        verdict, named = questions.check(request, self._catalog, read_ahead=self._limits.read_ahead)
        self._path.replay.block_names(named)
        return verdict

    def _start_call(self, request: Call) -> None:
        if len(request.target) not in ((2,) if request.form == "resource" else (1, 2)):
            raise NotSent("Name a server and a tool.")
        catalog = self._catalog
        tool = catalog.resource_tool(*request.target) if request.form == "resource" else catalog.find(request.target)
        attempt = self._path.open(tool, request.kwargs)
        attempt.foreseen = request.foreseen
        task = asyncio.create_task(self._call(request, attempt))
        self._calls[task] = (request.id, attempt)
        task.add_done_callback(self._calls.pop)

    async def _call(self, request: Call, attempt: Attempt) -> None:
        try:
            reply = partial(self._reply, request.id)
            await self._path.call(attempt, request.args, raw=request.form == "raw", hand_over=reply)
        except CallError as error:
            if not self._done:
                self._worker.send(Reply(request.id, _NO_CONTENT, error.failure))
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            # Not our doing: a user's function let a cancellation of its own escape.
            self._worker.send(Reply(request.id, _NO_CONTENT, Failure("ToolError", "The tool was cancelled.")))
        except StopBlock as stop:
            self.stop(stop.failure, at_once=False)
        except Exception as error:  # Our own fault. The block must not wait for ever because of it.
            logging.getLogger("hypertool").exception("HyperTool failed on a call to %s.", attempt.tool.name)
            message = f"HyperTool failed on a call to {attempt.tool.python_name}: {type(error).__name__}."
            self.stop(Failure("InternalError", message), at_once=False)

    def _reply(self, number: int, content: bytes) -> None:
        if not self._done:
            self._worker.send(Reply(number, msgspec.Raw(content)))
