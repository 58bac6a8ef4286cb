"""One source's tools under one set of rules. Catalogues share shelves, so a session costs little however many tools."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cache, partial
from weakref import WeakValueDictionary

from hypertool.catalog.embeddings import Vectors
from hypertool.catalog.names import python_names
from hypertool.catalog.search import Postings
from hypertool.catalog.tool import Tool
from hypertool.config.model import Policy, Rule, Settings
from hypertool.sources.base import Source, ToolInfo

_STRICTEST_FIRST: tuple[Rule, ...] = ("deny", "ask", "allow")


class Shelf:
    def __init__(self, source: Source, server: str, settings: Settings) -> None:
        """`server` is the source's Python name."""
        self.source, self.server, self._settings = source, server, settings
        self._listed = source.tools
        self._tighter: Policy | None = None
        infos = {info.name: info for info in source.tools}
        names = python_names(infos)
        self._stock([self.tool(info, names[name]) for name, info in infos.items()])
        self.postings: Callable[[], Postings] = cache(partial(Postings, self.all_tools))
        self.vectors = Vectors(self.all_tools, settings.embeddings) if settings.embeddings and infos else None

    def _stock(self, tools: list[Tool]) -> None:
        self.all_tools = tools
        self.tools = [tool for tool in tools if tool.rule != "deny"]
        self.by_name = {tool.short_name: tool for tool in tools} | {tool.info.name: tool for tool in tools}

    def tool(self, info: ToolInfo, python_name: str) -> Tool:
        source, server, names = self.source, self.server, {info.name, python_name}
        spellings = frozenset({f"{prefix}.{name}" for prefix in (source.name, server) for name in names} | names)
        settings = self._settings.for_tool(spellings)
        read_only = info.annotations.get("readOnlyHint") is True if settings.read_only is None else settings.read_only
        rule = self._settings.policy.rule(spellings, read_only=read_only)
        if info.asks and rule == "allow" and spellings.isdisjoint(self._settings.policy.allow):
            rule = "ask"
        name = f"{source.name}.{info.name}"
        return self._tightened(
            Tool(source, info, name, f"{server}.{python_name}", spellings, settings, read_only, rule)
        )

    def _tightened(self, tool: Tool) -> Tool:
        rule = self._tighter.rule(tool.spellings, read_only=tool.read_only) if self._tighter else tool.rule
        return replace(tool, rule=rule) if _STRICTEST_FIRST.index(rule) < _STRICTEST_FIRST.index(tool.rule) else tool

    def under(self, tighter: Policy) -> "Shelf":
        shelf = copy(self)
        shelf._tighter = tighter
        shelf._stock([shelf._tightened(tool) for tool in self.all_tools])
        return shelf


# A shelf holds on to each object whose id is in its key, so no id is reused while the entry lasts.
_in_use: WeakValueDictionary[tuple[object, ...], Shelf] = WeakValueDictionary()


def shelf_for(source: Source, server: str, settings: Settings, tighter: Policy | None) -> Shelf:
    key = (id(source), id(source.tools), id(settings), server, tighter and tighter.model_dump_json())
    if not (shelf := _in_use.get(key)):
        shelf = shelf_for(source, server, settings, None).under(tighter) if tighter else Shelf(source, server, settings)
        _in_use[key] = shelf
    return shelf
