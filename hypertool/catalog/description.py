"""Writes the description of `execute`, in four parts: our rules, the servers' names, the tools, and what servers say.

Some hosts cut a description at 2,048 characters, so the first two parts fit in those and stand alone. The rules depend
only on the settings and the system, never on which servers are up. The tools take what they need of the budget
(tool_list.py), and the servers' own instructions get what is left. For such a host, the supplement has more of both.
"""

import sys

from hypertool.catalog import instructions
from hypertool.catalog.catalog import Catalog
from hypertool.catalog.shapes.learner import Shapes
from hypertool.catalog.summaries import summary
from hypertool.catalog.tool_list import Form, ToolList
from hypertool.sources.base import LLM, STARTING

STANDS_ALONE = 2048
WHOLE_BUDGET = 12_000
_RULES = """\
Run Python in which tools are functions. Only prints and `result` (or the last expression) come back, so filter and \
aggregate there. A made-up example:

result = [crm.get_customer(id=o["customer"])["email"] for o in shop.list_orders() if o["days"] > 30]

- Never guess a name: use search_tools("what it does") and describe_tool("server.tool").
- Tools return data or text, or raise ToolError. Sample an unknown shape. Mind default limits: \
all_pages(server.tool, **args) lists every page's items.
- Variables last. Modules (json, re, datetime...) need no import. No network. Files only in in/ and out/.
"""
_MENDING = (
    "- Resend a failed block unchanged up to its last write, and no write repeats. "
    "Or send only the rest, with reuse=false."
)
_WINDOWS = r'- This computer runs Windows, so its paths are Windows paths: r"C:\data\a.txt".'
_HELPERS = (
    "- Also: parallel(fn, items), call_tool_raw(tool, **args), list_resources(server), read_resource(server, uri)."
)
_SAVING = "- save_tool(fn) keeps a function for later conversations, as saved.NAME."
_LLM = (
    "- llm(prompt, schema=None) asks a model that sees only the prompt: for text, or data that fits a JSON schema. "
    "Use it in parallel() to judge many items, up to {} a block."
)
_ROOM_FOR_SERVERS = 170  # Under a very small budget, the last rules give way to this much.
_ROOM_FOR_TOOLS = 60
_MAX_MODULES = 200
_SUPPLEMENT = "\nMore than its description has room for:"


class Description:
    """A `short` one is for a model that was tuned on it. It has no rules, and one style for any number of tools."""

    def __init__(self, catalog: Catalog, shapes: Shapes, budget: int, *, short: bool = False) -> None:
        self._tools = ToolList(catalog, shapes, always_tight=short)
        alone = min(budget, STANDS_ALONE)
        rules = "" if short else _rules(catalog, alone - _ROOM_FOR_SERVERS)
        room = alone - len(rules) - _ROOM_FOR_TOOLS
        start = rules + _servers(catalog, room, with_counts=False)
        listing, self._shown = self._tools.fit(budget - len(start))
        if len(self._shown) < len(catalog.tools):
            start = rules + _servers(catalog, room, with_counts=True)
            listing, self._shown = self._tools.fit(budget - len(start))
        self._is_complete = all(self._shown.get(tool) == Form.SUMMARY for tool in catalog.tools)
        said = {name: words for name, source in catalog.servers.items() if (words := catalog.instructions_of(source))}
        section = instructions.section(said, budget - len(start) - len(listing))
        if self._is_complete and self._tools.has_long_summaries():
            # They get only the room that the servers' instructions leave.
            listing, self._shown = self._tools.fit(budget - len(start) - len(section), fullest=Form.LONG_SUMMARY)
        self._unsaid = {} if section == instructions.section(said, WHOLE_BUDGET) else said
        self.text = start + listing + section
        self._supplements: dict[int, str] = {}

    def supplement(self, room: int) -> str:
        """What the description had to leave out, as far as it fits in `room`. The servers' own words get a third."""
        if room not in self._supplements:
            left = room - len(_SUPPLEMENT)
            kept = len(instructions.section(self._unsaid, left // 3))
            listing = "" if self._is_complete else self._tools.fit(left - kept, self._shown)[0]
            more = listing + instructions.section(self._unsaid, left - len(listing))
            self._supplements[room] = more and _SUPPLEMENT + more
        return self._supplements[room]


def _rules(catalog: Catalog, room: int) -> str:
    settings = catalog.settings
    more = [_MENDING]
    if sys.platform == "win32":
        more.append(_WINDOWS)
    if settings.modules:
        more.append(f"- You can also import: {summary(', '.join(settings.modules), _MAX_MODULES)}")
    more.append(_HELPERS)
    if settings.llm and catalog.llm and catalog.llm.rule != "deny" and not catalog.is_bare_name(LLM):
        more.append(_LLM.format(settings.llm.max_calls))
    if settings.saved:
        more.append(_SAVING)
    text = _RULES
    for rule in more:
        if len(text) + len(rule) < room:
            text += rule + "\n"
    return text


def _servers(catalog: Catalog, room: int, *, with_counts: bool) -> str:
    def status(name: str, longest_problem: int) -> str:
        source = catalog.servers[name]
        if count := len(catalog.tools_of(source)):
            return f"{name} ({count} tool{'s' * (count > 1)})" if with_counts else name
        if not source.problem or source.problem == STARTING:
            return f"{name} ({'still starting' if source.problem else 'no tools'})"
        return f"{name} (not available{': ' + summary(source.problem, longest_problem) if longest_problem else ''})"

    names = list(catalog.servers)
    for entries in ([status(name, 160) for name in names], [status(name, 0) for name in names], names):
        if len(text := f"Servers: {', '.join(entries) or 'none'}.") <= room:
            return text
    rest = f", and more: {len(names)} in all."
    return text[: room - len(rest)].rpartition(", ")[0] + rest if ", " in text[: room - len(rest)] else "Servers: many."
