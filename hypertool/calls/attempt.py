"""What the host knows of a call, beyond what the outcome shows."""

import re
from dataclasses import dataclass

from hypertool.catalog.tool import Tool
from hypertool.outcome import Call

_NAMED_LIKE_A_READ = re.compile(r"(?:[a-z]+[-_])?(?:read|get|list|describe|search|query|select)(?![a-z])")
_ONE_SELECT = re.compile(r"\s*select\s(?!.*\b(?:into|nextval)\b)[^;]*\sfrom\s[^;]*;?\s*", re.IGNORECASE | re.DOTALL)


@dataclass(slots=True, eq=False)
class Attempt:
    tool: Tool
    call: Call
    sent: bool = False
    foreseen: bool = False  # It may have been sent ahead.
    doubtful: bool = False  # It was answered with what looks like an error.

    @property
    def may_be_a_look(self) -> bool:
        """A write only because nobody said otherwise, to a tool that is named like a read."""
        tool = self.tool
        undeclared = tool.settings.read_only is None and "readOnlyHint" not in tool.info.annotations
        return undeclared and bool(_NAMED_LIKE_A_READ.match(tool.info.name))

    @property
    def is_write(self) -> bool:
        """For the journal and the text, never the rules. A SELECT replayed after new inserts gives a wrong answer."""
        if self.tool.read_only:
            return False
        texts = (value for value in self.call.arguments.values() if isinstance(value, str) and len(value) < 10_000)
        return not (any(map(_ONE_SELECT.fullmatch, texts)) and self.may_be_a_look)

    @property
    def is_completed_write(self) -> bool:
        return self.call.status in ("ok", "reused") and not self.doubtful and self.is_write

    @property
    def is_unknown_write(self) -> bool:
        return self.call.status == "unknown" and self.is_write
