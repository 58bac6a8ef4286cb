"""The stdio servers for speed.py: a plain one on the SDK, and FastMCP's CodeMode in front of it."""

import asyncio
import sys


def upstream() -> None:
    from mcp.server import MCPServer

    server = MCPServer("upstream", log_level="ERROR")

    @server.tool()
    async def add(a: int, b: int) -> int:
        return a + b

    server.run()


async def code_mode() -> None:
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from fastmcp.experimental.transforms.code_mode import CodeMode, MontySandboxProvider
    from fastmcp.server import create_proxy

    # A client that stays connected spares it a new upstream session for each call.
    async with Client(StdioTransport(sys.executable, [__file__, "upstream"])) as client:
        proxy = create_proxy(client)
        sandbox = MontySandboxProvider(limits={"max_suspensions": 10**9})
        proxy.add_transform(CodeMode(sandbox_provider=sandbox, max_tool_calls=None))
        await proxy.run_async(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    upstream() if sys.argv[1] == "upstream" else asyncio.run(code_mode())
