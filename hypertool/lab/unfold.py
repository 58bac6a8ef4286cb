"""Groups the calls that a block made into the turns in which a good step-wise agent would make them.

Each call goes in the earliest turn that it could. It must come after the result that one of its arguments came from,
and after the first page of its listing. A write must also come after the reads before it, and nothing moves ahead of a
write.

Where it is in doubt whether one call needs another, they share a turn. That favours the step-wise baseline, so the
saving from blocks is not overstated.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hypertool.calls.record import call_key
from hypertool.outcome import Call
from hypertool.sources.base import Result

_PAGING = re.compile(r"page|page_?(number|index)|offset|skip", re.IGNORECASE)


@dataclass(slots=True)
class RecordedCall:
    """A call that a block made, with its result if it got one, and whether its tool writes."""

    call: Call
    result: Result | None
    writes: bool


@dataclass(slots=True)
class _PlacedCall:
    """A call that has been given its turn."""

    recorded: RecordedCall
    turn: int
    text: str  # This holds every value in its result, one a line.


def without_repeats(blocks: Iterable[Sequence[RecordedCall]]) -> list[list[RecordedCall]]:
    """Leaves out each read that gave the same result before, with no write since.

    A block may look up one customer for each of many orders. A step-wise agent would use the result that it has.
    """
    seen: dict[bytes, Result | None] = {}

    def is_new(recorded: RecordedCall) -> bool:
        if recorded.writes:
            seen.clear()
            return True
        key = call_key(recorded.call.tool, recorded.call.arguments)
        is_repeat = recorded.call.status == "ok" and key in seen and seen[key] == recorded.result
        seen[key] = recorded.result
        return not is_repeat

    return [list(filter(is_new, calls)) for calls in blocks]


def unfold(calls: Sequence[RecordedCall], known: str) -> list[list[Call]]:
    """Returns the calls, grouped by turn.

    `known` is the text of the question and the block's code. A value that is written there needs no earlier call.
    """
    placed: list[_PlacedCall] = []
    for recorded in calls:
        turn = max(
            (each.turn + _gap(each.recorded, recorded) for each in placed if each.recorded.writes or recorded.writes),
            default=0,
        )
        for value in _values(recorded.call.arguments):
            turn = max(turn, _first_turn_knowing(value, known, placed))
        same_listing = [each.turn for each in placed if _is_another_page(each.recorded.call, recorded.call)]
        turn = max(turn, min(same_listing, default=-1) + 1)  # The first page says how many there are.
        placed.append(_PlacedCall(recorded, turn, "\n".join(_values(_payload(recorded.result)))))
    turns = sorted({each.turn for each in placed})
    return [[each.recorded.call for each in placed if each.turn == turn] for turn in turns]


def _first_turn_knowing(value: str, known: str, placed: list[_PlacedCall]) -> int:
    """Returns the turn after the earliest result that holds this argument, or 0 if it needs no result."""
    for part in (value, value.rpartition("/")[2] or value):  # A path is often put together from a listed name.
        if _holds(known, part):
            break
        if sources := [each.turn for each in placed if _holds(each.text, part)]:
            return min(sources) + 1
    return 0


def _gap(earlier: RecordedCall, later: RecordedCall) -> int:
    """Returns 1 if `later` needs a turn after `earlier`, and 0 if they can share one.

    Writes keep their order within a turn. But a write waits for the reads before it, and for a write that failed.
    """
    return int(later.writes and (not earlier.writes or earlier.call.status in ("error", "unknown")))


def _is_another_page(first: Call, second: Call) -> bool:
    """Whether two calls to one tool differ only in a paging argument."""
    keys = first.arguments.keys() | second.arguments.keys()
    differing = [key for key in keys if first.arguments.get(key) != second.arguments.get(key)]
    return first.tool == second.tool and len(differing) == 1 and bool(_PAGING.fullmatch(differing[0]))


def _payload(result: Result | None) -> Any:
    """Returns a result's structured content, or else its texts, which are parsed if they are all JSON."""
    if result and result.get("structuredContent") is not None:
        return result["structuredContent"]
    texts = [block.get("text") for block in (result or {}).get("content") or ()]
    with suppress(ValueError, TypeError, RecursionError):
        return [json.loads(text) for text in texts]
    return texts


def _values(data: Any) -> Iterator[str]:
    """Yields each string and number in the data as text. Page numbers are left out, as they would match by chance."""
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            if not (isinstance(key, str) and _PAGING.fullmatch(key)):
                yield from _values(item)
    elif not isinstance(data, bool | None) and data != "":
        yield str(data)


def _holds(text: str, value: str) -> bool:
    """Whether the text has the value as a whole word, so that 7 is not found in 70."""
    return value in text and bool(re.search(rf"(?<![\w-]){re.escape(value)}(?![\w-])", text))
