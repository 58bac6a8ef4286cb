"""The ways to reach each kind of server, in the order in which they are tried."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hypertool.config.model import Config, RemoteServer, StdioServer
from hypertool.reaper import Reaper
from hypertool.sources.mcp.http import HttpTransport
from hypertool.sources.mcp.stdio import StdioTransport
from hypertool.sources.mcp.streams import Transport


@dataclass(frozen=True, slots=True)
class Way:
    transport: Callable[[], Transport]
    probe: bool  # Whether to ask for the newer protocol first.


def stdio_ways(server: StdioServer, config: Config, reaper: Reaper) -> list[Way]:
    """Some older servers exit when they are probed."""
    return [Way(partial(StdioTransport, server, config, reaper), probe) for probe in (True, False)]


def remote_ways(name: str, server: RemoteServer, config: Config, *, signed_in: bool = True) -> list[Way]:
    return [
        Way(partial(HttpTransport, name, server, config, sse=sse, signed_in=signed_in), probe=not sse)
        for sse in (server.sse_first, not server.sse_first)
    ]
