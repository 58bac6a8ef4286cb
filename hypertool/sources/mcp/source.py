"""One MCP server as a source of tools."""

import asyncio
from collections.abc import Callable
from typing import Any

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import Tool
from pydantic import ValidationError

from hypertool.config.model import BundledServer, Server
from hypertool.errors import CallError, NotSent, Unanswered, root_cause
from hypertool.reaper import Reaper
from hypertool.sources.base import LIST_RESOURCES, READ_RESOURCE, CallContext, Result, Source, ToolInfo
from hypertool.sources.mcp.stdio import StdioTransport

_START_SECONDS = 30


class McpSource(Source):
    def __init__(self, name: str, server: Server, reaper: Reaper, bundled: Callable[[str], Any]) -> None:
        self.name, self._server, self._reaper, self._bundled = name, server, reaper, bundled
        self.identity = server.model_dump_json(include={"name", "command", "args"})
        self._client: Client | None = None
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        self._owner: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._owner = asyncio.create_task(self._own())
        await self._settled.wait()

    async def _own(self) -> None:
        """The SDK wants a client entered and left in one task."""
        server = self._server
        stdio = None if isinstance(server, BundledServer) else StdioTransport(server, self._reaper)
        try:
            target: Any = stdio.open() if stdio else self._bundled(self.name)
            async with (
                asyncio.timeout(_START_SECONDS) as deadline,
                Client(target, validate_tool_results=False, cache=None) as client,
            ):
                self.tools = await _list_tools(client)
                deadline.reschedule(None)
                self._client = client
                self._settled.set()
                await self._closing.wait()
        except Exception as error:
            cause = root_cause(error)
            why = f"no answer in {_START_SECONDS} s" if isinstance(cause, TimeoutError) else str(cause)
            self.problem = f"{why}. {stdio.last_words() if stdio else ''}".strip()
        finally:
            self._client = None
            self._settled.set()

    async def ready(self, context: CallContext) -> None:
        if not self._client:
            raise NotSent(f"The server {self.name} is not running: {self.problem}")

    async def call(self, tool: ToolInfo, arguments: dict[str, Any], context: CallContext) -> Result:
        assert self._client
        try:
            if tool is LIST_RESOURCES:
                resources = _plain(await self._client.list_resources())["resources"]
                return {"content": [], "structuredContent": resources}
            if tool is READ_RESOURCE:
                contents = _plain(await self._client.read_resource(arguments["uri"]))["contents"]
                blocks = [
                    {"type": "text", "text": item["text"]} if "text" in item else {"type": "resource", "resource": item}
                    for item in contents
                ]
                return {"content": blocks}
            return _plain(await self._client.call_tool(tool.name, arguments))
        except ConnectionClosedError:
            raise Unanswered(f"The server {self.name} closed the connection before it answered.") from None
        except MCPError as error:
            raise CallError(error.message) from None
        except ValidationError:
            raise Unanswered(f"The server {self.name} sent an answer that is not valid MCP.") from None

    async def close(self) -> None:
        if self._owner:
            self._closing.set()
            if not self._settled.is_set():
                self._owner.cancel()
            await asyncio.wait([self._owner])


def _plain(model: Any) -> dict[str, Any]:
    data: dict[str, Any] = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return data


async def _list_tools(client: Client) -> list[ToolInfo]:
    tools: list[Tool] = []
    cursors: list[str | None] = []
    cursor = None
    while cursor not in cursors:
        cursors.append(cursor)
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
    return [
        ToolInfo(
            tool.name,
            tool.description or "",
            tool.input_schema,
            tool.output_schema,
            _plain(tool).get("annotations", {}),
        )
        for tool in tools
    ]
