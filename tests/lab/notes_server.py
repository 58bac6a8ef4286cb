"""A user's own server: it keeps notes in the file that it is given."""

import sys
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server, file = MCPServer("notes"), Path(sys.argv[1])
met = anyio.Event()
waiting = []


@server.tool()
def add(text: str) -> int:
    with file.open("a") as notes:
        notes.write(text + "\n")
    return len(read())


@server.tool()
def clear() -> None:
    file.write_text("")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def read() -> list[str]:
    return file.read_text().splitlines() if file.exists() else []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def meet() -> str:
    """Answers only when two calls are waiting."""
    waiting.append(None)
    if len(waiting) == 2:
        met.set()
    await met.wait()
    return "met"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def wait_for(path: str) -> str:
    while not Path(path).exists():
        await anyio.sleep(0.05)
    return "there"


server.run()
