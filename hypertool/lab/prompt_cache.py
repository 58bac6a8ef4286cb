"""Works out what a provider's prompt cache would read and write over one task's requests.

It follows Anthropic's rules, with the marks that our client sets. A request leaves two entries: its definitions (the
tools and the system prompt), and the whole of it. A later request reads the longest entry that it begins with, and
writes the rest. So a compressed history keeps only the definitions, and a changed tool list keeps nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from hypertool.models.base import Request

MIN_CACHED = 1024  # A prefix with fewer tokens is not cached.


@dataclass(frozen=True, slots=True)
class SizedRequest:
    """A request with its input tokens, of which `definitions` are the tools and the system prompt."""

    request: Request
    tokens: int
    definitions: int


class SimulatedCache(msgspec.Struct, frozen=True):
    """Input tokens over a task that starts with an empty cache. It is stored in a result."""

    read: int
    written: int
    definitions: int  # This part of `written` would be read instead, if earlier tasks had left it in the cache.


def simulate(requests: Sequence[SizedRequest]) -> SimulatedCache:
    """No entry expires, since a task's turns follow each other closely."""
    read = written = definitions = 0
    cached: list[SizedRequest] = []
    for each in requests:
        if each.tokens < MIN_CACHED:
            continue
        alike = [earlier for earlier in cached if _share_definitions(earlier.request, each.request)]
        prefixes = [earlier.tokens for earlier in alike if _is_continued(earlier.request, each.request)]
        if each.definitions >= MIN_CACHED:
            if alike:
                prefixes.append(alike[0].definitions)
            else:
                definitions += each.definitions
        # An endpoint's counts can shrink, as when it drops thinking.
        found = min(max(prefixes, default=0), each.tokens)
        read += found
        written += each.tokens - found
        cached.append(each)
    return SimulatedCache(read, written, definitions)


def _share_definitions(earlier: Request, later: Request) -> bool:
    return earlier.tools == later.tools and earlier.system == later.system


def _is_continued(earlier: Request, later: Request) -> bool:
    return later.messages[: len(earlier.messages)] == earlier.messages
