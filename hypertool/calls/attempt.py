"""What the host knows of a call, beyond what the outcome shows."""

from dataclasses import dataclass

from hypertool.catalog.tool import Tool
from hypertool.outcome import Call


@dataclass(slots=True, eq=False)
class Attempt:
    tool: Tool
    call: Call
    sent: bool = False
    foreseen: bool = False  # It may have been sent ahead.
    doubtful: bool = False  # It was answered with what looks like an error.

    @property
    def is_completed_write(self) -> bool:
        return not self.tool.read_only and self.call.status in ("ok", "reused") and not self.doubtful

    @property
    def is_unknown_write(self) -> bool:
        return not self.tool.read_only and self.call.status == "unknown"
