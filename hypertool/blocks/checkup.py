"""Starts everything that a config names, and reports on it. No tool is called."""

import textwrap
from collections.abc import Iterator, Sequence

from hypertool.blocks.shared import Shared
from hypertool.catalog.tool import Tool
from hypertool.config.model import Config
from hypertool.errors import ConfigError
from hypertool.sources.base import Source

_MOST_NAMED = 8


async def check_up(config: Config) -> tuple[str, bool]:
    """The report, and whether blocks can run with every server."""
    # So that a worker starts, and says what holds it, even where the config's own settings would refuse it.
    shared = Shared(config.with_settings(isolation="best-effort", modules=[]), None, None)
    try:
        try:
            await shared.start()
            isolation = shared.pool.isolation
            can_run = isolation.confined or (config.settings.isolation != "required" and not config.settings.modules)
            summary = f"Isolation: blocks are {isolation}."
            if not can_run:
                way = "remove hypertool.modules, and " * bool(config.settings.modules)
                summary += f"\nBlocks won't run. To run them anyway, {way}pass --isolation best-effort."
        except ConfigError as error:
            can_run, summary = False, f"Isolation: unknown. {error}"
        await shared.settled()
        servers, tools = shared.servers, shared.catalog().all_tools
        lines = _table(servers) if servers else ["The config has no servers."]
        for source in servers:
            if findings := list(_findings(source, [tool for tool in tools if tool.source is source])):
                lines += ["", f"{source.name}:", textwrap.indent("\n".join(findings), "  ")]
        report = config.mask("\n".join([*lines, "", summary]))
        return report, can_run and not any(source.problem for source in servers)
    finally:
        await shared.close()


def _table(servers: Sequence[Source]) -> list[str]:
    rows = [("server", "state", "transport", "protocol", "tools", "start")]
    for source in servers:
        if started := source.started:
            facts = started.transport, started.protocol, str(len(source.tools)), f"{started.seconds:.2f} s"
            rows.append((source.name, "ok", *facts))
        else:
            rows.append((source.name, "down", "-", "-", "-", "-"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _findings(source: Source, tools: Sequence[Tool]) -> Iterator[str]:
    if source.problem:
        yield f"Not available: {source.problem}"
    for name, flaw in source.left_out.items():
        yield f"The tool {name} is left out: {flaw}."
    if silent := [tool for tool in tools if not tool.info.description.strip()]:
        yield f"No description, so a model has only the name to go by: {_named(silent)}."
    unmarked = [tool for tool in tools if tool.settings.read_only is None and not _has_hints(tool)]
    if unmarked:
        yield f"No annotations, so they count as writes, which queue and are never retried: {_named(unmarked)}."
        yield f'  For one that only reads: "hypertool": {{"tools": {{"{source.name}.TOOL": {{"read_only": true}}}}}}'


def _has_hints(tool: Tool) -> bool:
    return any(key.endswith("Hint") for key in tool.info.annotations)


def _named(tools: Sequence[Tool]) -> str:
    more = len(tools) - _MOST_NAMED
    return ", ".join(tool.info.name for tool in tools[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
