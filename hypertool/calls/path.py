"""Takes each of a block's calls from its arguments to its value, and keeps the record of them."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hypertool.calls import results
from hypertool.calls.approval import Approvals, denied
from hypertool.calls.arguments import bind
from hypertool.calls.attempt import Attempt
from hypertool.calls.caller import Caller
from hypertool.calls.journal import Replay
from hypertool.calls.lanes import Delivery, Lanes
from hypertool.calls.read_ahead import ReadAhead
from hypertool.catalog.shapes.learner import Shapes
from hypertool.catalog.tool import Tool
from hypertool.errors import CallError, NotSent, StopBlock, Unanswered
from hypertool.events import CallFinished, CallProgressed, CallStarted, Listeners
from hypertool.outcome import Call, Progress
from hypertool.sources.base import CallContext, Result, text_result
from hypertool_sandbox.protocol import Code, Content, encode

HandOver = Callable[[bytes], None] | None
_LONGEST_ERROR = 20_000
_MAY_HAVE_HAPPENED = "The write may have taken effect. Check before you try it again."


class CallPath:
    def __init__(
        self,
        lanes: Lanes,
        shapes: Shapes,
        replay: Replay,
        approvals: Approvals,
        listeners: Listeners,
        caller: Caller | None = None,
    ) -> None:
        self._lanes, self._shapes, self._approvals, self._listeners = lanes, shapes, approvals, listeners
        self._caller = caller or Caller()
        self.replay = replay
        self.ahead = ReadAhead(self._send)
        self.attempts: list[Attempt] = []
        self.notes: dict[str, None] = {}  # For the model: in order, and each once.

    def note(self, text: str) -> None:
        self.notes[text] = None

    def open(self, tool: Tool, kwargs: dict[str, Any]) -> Attempt:
        """Enters a call in the record, in the order in which the block made it."""
        self.attempts.append(
            attempt := Attempt(tool, Call(tool.name, kwargs, error="Not sent: the block ended first."))
        )
        return attempt

    async def call(
        self, attempt: Attempt, args: Sequence[Any] = (), *, raw: bool = False, hand_over: HandOver = None
    ) -> bytes:
        """The encoded `Content` for the block. Raises `CallError` or `StopBlock`.

        `hand_over` gets the content before the bookkeeping is done, so that a block can go on meanwhile.
        """
        call, started = attempt.call, time.perf_counter()
        result: Result | None = None
        error_kind = None
        try:
            self._listeners.emit(CallStarted(call))
            result = await self._fetch(attempt, args)
            return self._deliver(attempt, result, raw, hand_over)
        except CallError as error:
            error_kind = error.failure.type
            call.error = str(error)
            if result is None:
                call.status = (
                    "unknown" if isinstance(error, Unanswered) else "denied" if error_kind == "ToolDenied" else "error"
                )
            if attempt.is_unknown_write:
                error.failure.hint = _MAY_HAVE_HAPPENED
            raise
        except StopBlock as stop:
            call.error = f"Not sent. {stop}"
            raise
        except asyncio.CancelledError:
            if attempt.sent:
                call.status, call.error = "unknown", "Cancelled before it was answered."
            raise
        finally:
            call.seconds = time.perf_counter() - started
            self._listeners.emit(CallFinished(call, result, error_kind))

    async def _fetch(self, attempt: Attempt, args: Sequence[Any]) -> Result:
        tool, call = attempt.tool, attempt.call
        if tool.rule == "deny":
            raise denied(f"{tool.python_name} is denied by the user's rules.")
        call.arguments = bind(tool, args, call.arguments)
        if (result := self.replay.recall(attempt)) is not None:
            call.status = "reused"
            return result
        if tool.rule == "ask":
            await self._approvals.require(attempt)
        if not tool.read_only:
            self.ahead.drop()
        try:
            delivery = await (self.ahead.take(attempt) if attempt.foreseen else self._send(attempt))
        except (NotSent, Unanswered):
            raise
        except CallError as error:  # The server's own answer, like `isError`.
            call.status = "ok"
            return text_result(str(error), is_error=True)
        except Exception as error:
            logging.getLogger("hypertool").debug("A call to %s broke.", tool.name, exc_info=True)
            raise (Unanswered if attempt.sent else NotSent)(
                f"The call broke: {type(error).__name__}: {error}"
            ) from None
        call.status = "cached" if delivery.cached else "ok"
        return delivery.result

    async def _send(self, attempt: Attempt) -> Delivery:
        tool, call = attempt.tool, attempt.call

        def on_sent() -> None:
            attempt.sent = True

        context = CallContext(self.note, partial(self._on_progress, call))
        if elicit := self._caller.elicit:
            context.elicit, context.user = partial(self._caller.ask, tool.name), elicit
        return await self._lanes.send(tool, call.arguments, context, on_sent)

    def _on_progress(self, call: Call, progress: float, total: float | None, message: str | None) -> None:
        message = message and self._caller.mask(message)
        self._listeners.emit(CallProgressed(call, progress, total, message))
        self._caller.report(Progress(call.tool, progress, total, message))

    def _deliver(self, attempt: Attempt, result: Result, raw: bool, hand_over: HandOver) -> bytes:
        tool, call = attempt.tool, attempt.call
        if tool.info.is_code and not raw:  # The calls that it makes are what gets inspected and journalled.
            call.error, code = None, Code(tool.info.name, result["content"][0]["text"], tool.rule == "allow")
            encoded = encode(Content([], code=code))
            if hand_over:
                hand_over(encoded)
            return encoded
        is_new = call.status != "reused"
        call.error = (results.error_text(tool, result) or "")[:_LONGEST_ERROR] or None
        content = results.content_of(tool, result)
        encoded = encode(Content([result]) if raw else content)
        if hand_over and (raw or not call.error):
            hand_over(encoded)
        if call.error is None:
            self._inspect(attempt, result, content)
        elif is_new:
            call.status = "error"
        if is_new:
            self.replay.record(attempt, result, len(encoded))
        if call.error and not raw:
            raise CallError(call.error)
        return encoded

    def _inspect(self, attempt: Attempt, result: Result, content: Content) -> None:
        """A wrong answer that passes in silence is the worst outcome, so anything odd becomes a note."""
        tool = attempt.tool
        if text := results.unflagged_error(result):
            attempt.doubtful = True
            consequence = "" if tool.read_only else " That write may not have happened."
            self.note(f"{tool.python_name} returned what looks like an error: {text[:200]!r}.{consequence}")
            return
        if breach := results.schema_breach(tool, result):
            self.note(f"A result of {tool.python_name} breaks its declared schema: {breach}.")
        if attempt.call.status == "ok":
            for note in self._shapes.learn(tool, attempt.call.arguments, content):
                self.note(note)
