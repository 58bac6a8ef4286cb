"""What a model can read about its tools: search results, one tool in full, and the description of `execute`."""

from hypertool.catalog.catalog import Catalog
from hypertool.catalog.shapes.learner import Shapes
from hypertool.catalog.signatures import signature, whole_input
from hypertool.catalog.tool import Tool
from hypertool.errors import NotSent

_RULES = """\
Run a block of Python in which tools are functions. Only the block's value (`result`, or its last expression) and \
its prints come back, so chain, filter and aggregate in the block and return just what you need. Variables last \
between blocks. Tools return plain data, and raise ToolError. No files or network, except through tools.

    late = [o for o in shop.list_orders(status="open") if o["days"] > 30]
    result = sorted(o["id"] for o in late)

search_tools("what it does") finds tools; describe_tool("server.tool") shows one in full."""


class Manual:
    def __init__(self, catalog: Catalog, shapes: Shapes) -> None:
        self._catalog, self._shapes = catalog, shapes

    def signature(self, tool: Tool) -> str:
        returns, observed = self._shapes.returns(tool)
        marks = ["observed"] * observed + ["writes"] * (not tool.read_only)
        return signature(tool, returns) + (f"  # {'; '.join(marks)}" if marks else "")

    def entry(self, tool: Tool) -> dict[str, str]:
        return {"tool": tool.name, "signature": self.signature(tool), "description": tool.info.description}

    def search(self, query: str, limit: int) -> list[dict[str, str]]:
        return [self.entry(tool) for tool in self._catalog.index.search(query, limit)]

    def describe(self, name: str) -> str:
        if source := self._catalog.server(name):
            return "\n".join(map(self.signature, self._catalog.tools_of(source))) or f"No tools. {source.problem or ''}"
        tool = self._catalog.find([name])
        if tool.rule == "deny":
            raise NotSent(f"{tool.python_name} is denied by the user's rules.", kind="ToolDenied")
        returns, observed = self._shapes.returns(tool)
        lines = [
            whole_input(tool) + (f" -> {returns}" if returns else "") + "  # observed" * observed,
            tool.info.description,
        ]
        lines += [
            f"  {each.python_name}: {each.schema['description']}"
            for each in tool.parameters
            if "description" in each.schema
        ]
        return "\n".join(lines)

    def description(self, budget: int) -> str:
        servers = self._catalog.servers
        head = [_RULES, "", f"Servers: {', '.join(servers) or 'none'}."]
        head += [f"{name} is not available: {source.problem}" for name, source in servers.items() if source.problem]
        listing = "\n".join([*head, *map(self.signature, self._catalog.tools[: budget // 20])])
        return listing if len(listing) <= budget else "\n".join(head)
