"""A session's tools by name. A catalogue never changes: when a source does, a new one is built."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from hypertool.catalog.names import nearest, python_names
from hypertool.catalog.search import Index
from hypertool.catalog.signatures import signature
from hypertool.catalog.tool import Tool
from hypertool.config.model import Policy, Rule, Settings
from hypertool.errors import NotSent
from hypertool.sources.base import LIST_RESOURCES, READ_RESOURCE, Source, ToolInfo
from hypertool_sandbox.names import BUILTINS, HELPERS, TOP_MODULES

_NOT_FOR_SERVERS = BUILTINS | {*HELPERS, "result"}
_STRICTEST_FIRST: tuple[Rule, ...] = ("deny", "ask", "allow")
_TOOLS_LISTED = 25


class Catalog:
    def __init__(self, sources: Sequence[Source], settings: Settings, tighter: Policy | None = None) -> None:
        self._settings = settings
        self._policies = [settings.policy, *filter(None, [tighter])]
        self._built_from = [(source, source.tools, source.problem) for source in sources]
        self._server_names = python_names((source.name for source in sources), _NOT_FOR_SERVERS)
        self.servers = {self._server_names[source.name]: source for source in sources}  # By Python name.
        self._by_either_name = self.servers | {source.name: source for source in sources}
        self.all_tools: list[Tool] = []
        self._of_server: dict[str, dict[str, Tool]] = {}
        self._bare: defaultdict[str, list[Tool]] = defaultdict(list)
        for source in sources:
            self._add(source)
        self.tools = [tool for tool in self.all_tools if tool.rule != "deny"]
        self.descriptions: dict[int, str] = {}  # Of `execute`, by budget.
        self._not_for_tools = _NOT_FOR_SERVERS | TOP_MODULES | {*self.servers, *settings.modules}

    def _add(self, source: Source) -> None:
        infos = {info.name: info for info in source.tools}
        names = python_names(infos)
        tools = {name: self._tool(source, info, names[name]) for name, info in infos.items()}
        self.all_tools += tools.values()
        self._of_server[source.name] = {names[name]: tool for name, tool in tools.items()} | tools
        for name, tool in self._of_server[source.name].items():
            self._bare[name].append(tool)

    def _tool(self, source: Source, info: ToolInfo, python_name: str) -> Tool:
        server = self._server_names[source.name]
        tool_names = {info.name, python_name}
        spellings = frozenset(
            {f"{prefix}.{name}" for prefix in (source.name, server) for name in tool_names} | tool_names
        )
        settings = self._settings.for_tool(spellings)
        read_only = info.annotations.get("readOnlyHint") is True if settings.read_only is None else settings.read_only
        rule = min(
            (policy.rule(spellings, read_only=read_only) for policy in self._policies), key=_STRICTEST_FIRST.index
        )
        return Tool(
            source, info, f"{source.name}.{info.name}", f"{server}.{python_name}", spellings, settings, read_only, rule
        )

    def is_current(self) -> bool:
        return all(source.tools is tools and source.problem == problem for source, tools, problem in self._built_from)

    @cached_property
    def index(self) -> Index:
        return Index(self.tools)

    def server(self, name: str) -> Source | None:
        return self._by_either_name.get(name)

    def tools_of(self, source: Source) -> list[Tool]:
        return [tool for tool in dict.fromkeys(self._of_server[source.name].values()) if tool.rule != "deny"]

    def is_bare_name(self, name: str) -> bool:
        return name not in self._not_for_tools and len(self._named(name)) == 1

    def _named(self, name: str) -> list[Tool]:
        """A denied tool is hidden, so it makes no other ambiguous; alone, it is found, to be refused."""
        tools = self._bare.get(name, [])
        return [tool for tool in tools if tool.rule != "deny"] or tools[:1]

    def split(self, target: Sequence[str]) -> tuple[Source | None, str]:
        """The server and the tool's name in [server, tool], ["server.tool"] or [tool]."""
        if len(target) == 2:
            return self.server(target[0]), target[1]
        name = target[0]
        # Both a server's name and a tool's may hold dots.
        splits = [(self.server(name[:at]), name[at + 1 :]) for at, c in enumerate(name[:500]) if c == "."]
        known = [(source, rest) for source, rest in splits if source]
        exact = [(source, rest) for source, rest in known if rest in self._of_server[source.name]]
        return exact[0] if exact else known[0] if known and name not in self._bare else (None, name)

    def find(self, target: Sequence[str]) -> Tool:
        """Raises `NotSent`, with the nearest name, where there is no such tool."""
        source, name = self.split(target)
        if source:
            if tool := self._of_server[source.name].get(name):
                return tool
            raise self._not_on_server(source, name)
        if len(target) == 2:
            raise self._no_server(target[0])
        if len(tools := self._named(name)) == 1:
            return tools[0]
        hint = self.advice(name) or 'search_tools("what it does") finds tools.'
        raise NotSent(
            f"Several servers have a tool named {name!r}." if tools else f"There is no tool {name!r}.", hint=hint
        )

    def resource_tool(self, server: str, name: str) -> Tool:
        if not (source := self.server(server)):
            raise self._no_server(server)
        info = READ_RESOURCE if name == READ_RESOURCE.name else LIST_RESOURCES
        return self._tool(source, info, info.name)

    def advice(self, name: str) -> str | None:
        """What to write in place of a bare `name` that isn't a tool."""
        if tools := [tool for tool in self._bare.get(name, ()) if tool.rule != "deny"]:
            return "Name its server: " + " or ".join(tool.python_name for tool in tools[:5]) + "."
        choices = {tool.python_name: tool.python_name for tool in self.tools}
        choices |= {tool.info.name: tool.python_name for tool in self.tools} | {
            server: server for server in self.servers
        }
        match = nearest(name, choices, cutoff=0.75)
        return f"Did you mean `{choices[match]}`?" if match else None

    def _no_server(self, name: str) -> NotSent:
        return NotSent(f"There is no server {name!r}.", hint=f"The servers are: {', '.join(self.servers) or 'none'}.")

    def _not_on_server(self, source: Source, name: str) -> NotSent:
        server = self._server_names[source.name]
        if source.problem and not source.tools:
            return NotSent(f"The server {server} is not available: {source.problem}")
        tools = {tool.python_name.partition(".")[2]: tool for tool in self.tools_of(source)}
        elsewhere = [tool for tool in self._bare.get(name, ()) if tool.rule != "deny"]
        if tool := next(iter(elsewhere), None) or tools.get(nearest(name, tools) or ""):
            hint = f"Did you mean {signature(tool)}?"
        else:
            more = f", ... (describe_tool({server!r}) lists all)" if len(tools) > _TOOLS_LISTED else ""
            hint = f"It has: {', '.join(list(tools)[:_TOOLS_LISTED]) or 'no tools'}{more}."
        return NotSent(f"{server} has no tool {name!r}.", hint=hint)
