"""Takes a server's progress and questions to whoever ran the block."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from hypertool.outcome import Elicitor, Progress, ProgressHandler, Question
from hypertool.portal import call_any

_log = logging.getLogger("hypertool")
_reporting: set[asyncio.Task[None]] = set()


@dataclass(frozen=True, slots=True)
class Caller:
    progress: ProgressHandler | None = None
    elicit: Elicitor | None = None
    pause_clock: Callable[[], AbstractContextManager[None]] = nullcontext
    mask: Callable[[str], str] = str

    def report(self, progress: Progress) -> None:
        try:
            returned = self.progress and self.progress(progress)
        except Exception:  # Watching a block must not change how it goes.
            _log.exception("The progress function failed.")
            return
        if inspect.isawaitable(returned):
            _reporting.add(task := asyncio.create_task(_finish(returned)))
            task.add_done_callback(_reporting.discard)

    async def ask(self, tool: str, request: dict[str, Any]) -> dict[str, Any]:
        """From the parameters of an MCP elicitation request to its result."""
        assert self.elicit
        schema = request.get("requestedSchema")
        question = Question(tool, self.mask(request.get("message", "")), schema, request.get("url"))
        try:
            with self.pause_clock():
                answer = to_jsonable_python(await call_any(self.elicit, question))
        except Exception:
            _log.exception("The elicit function failed, so the question from %s is cancelled.", tool)
            return {"action": "cancel"}
        if answer is not True and not isinstance(answer, dict):
            return {"action": "cancel" if answer == "cancel" else "decline"}
        if schema is None:
            return {"action": "accept"}
        fields = schema.get("properties", {}).items()
        defaults = {name: field["default"] for name, field in fields if isinstance(field, dict) and "default" in field}
        return {"action": "accept", "content": defaults | ({} if answer is True else answer)}


async def _finish(report: Awaitable[object]) -> None:
    try:
        await report
    except Exception:
        _log.exception("The progress function failed.")
