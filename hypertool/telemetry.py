"""OpenTelemetry spans for each block and call. They hold names, statuses and sizes, but no code, argument or result."""

from typing import TYPE_CHECKING

from hypertool.events import BlockFinished, BlockStarted, CallFinished, CallStarted, Event

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_TOOL_SPAN = {"gen_ai.operation.name": "execute_tool"}


class Spans:
    """One conversation's. Its blocks run in turn, so a call belongs to the block that started last."""

    def __init__(self) -> None:
        from opentelemetry import trace

        self._trace, self._tracer = trace, trace.get_tracer("hypertool")
        self._block: Span = trace.INVALID_SPAN
        self._calls: dict[int, Span] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, BlockStarted):
            if self._block.is_recording():  # Cancelled before it reached a worker.
                self._end(self._block, "Cancelled")
            self._block = self._tracer.start_span("hypertool.block")
        elif isinstance(event, CallStarted):
            self._calls[id(event.call)] = self._tracer.start_span(
                f"execute_tool {event.call.tool}",
                self._trace.set_span_in_context(self._block),
                attributes=_TOOL_SPAN | {"gen_ai.tool.name": event.call.tool},
            )
        elif isinstance(event, CallFinished) and (span := self._calls.pop(id(event.call), None)):
            span.set_attribute("hypertool.call.status", event.call.status)
            failed = event.call.status in ("error", "denied", "unknown")
            self._end(span, (event.error_kind or event.call.status) if failed else None)
        elif isinstance(event, BlockFinished):
            outcome = event.outcome
            self._block.set_attributes(
                {"hypertool.block.calls": len(outcome.calls), "hypertool.block.text_length": len(outcome.text)}
            )
            self._end(self._block, outcome.error.type if outcome.error else None)

    def _end(self, span: "Span", error_type: str | None) -> None:
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(self._trace.StatusCode.ERROR)
        span.end()
