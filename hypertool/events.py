"""What happens in a session, as it happens. Traces, progress and telemetry all listen to these."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hypertool.outcome import Call, Outcome


@dataclass(frozen=True, slots=True)
class BlockStarted:
    code: str
    variables: dict[str, Any]
    reuse: bool


@dataclass(frozen=True, slots=True)
class CallStarted:
    call: Call


@dataclass(frozen=True, slots=True)
class CallProgressed:
    call: Call
    progress: float
    total: float | None
    message: str | None


@dataclass(frozen=True, slots=True)
class CallFinished:
    call: Call
    result: dict[str, Any] | None  # The MCP result, where there was one.
    error_kind: str | None  # The exception that the block got, if any.


@dataclass(frozen=True, slots=True)
class BlockFinished:
    outcome: Outcome


Event = BlockStarted | CallStarted | CallProgressed | CallFinished | BlockFinished
Listener = Callable[[Event], None]


class Listeners(list[Listener]):
    def emit(self, event: Event) -> None:
        for listener in self:
            try:
                listener(event)
            except Exception:  # Watching a block must not change how it goes.
                logging.getLogger("hypertool").exception("A listener failed.")
