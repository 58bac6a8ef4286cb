"""The sources that a config names."""

from functools import cache
from typing import Any

from hypertool.config.model import Config
from hypertool.reaper import Reaper
from hypertool.sources.base import Source


def sources_for(config: Config, reaper: Reaper) -> list[Source]:
    if not config.servers:
        return []
    from hypertool.sources.mcp.source import McpSource

    @cache
    def bundled_servers() -> dict[str, Any]:
        """Over one fresh world for each HyperTool."""
        from hypertool_servers import build_servers

        return build_servers()

    return [
        McpSource(name, server, reaper, lambda key: bundled_servers()[key]) for name, server in config.servers.items()
    ]
