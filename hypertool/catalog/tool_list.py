"""Lists the tools within a number of characters.

A tool has eight forms, from its name to its signature with a summary. All tools get the fullest form in which they all
fit. What room is left gives the next form to as many as it can, the most useful first. The three short forms share one
line for each server and mark.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import cache, cached_property

from hypertool.catalog.catalog import Catalog
from hypertool.catalog.named_types import NamedTypes
from hypertool.catalog.shapes.learner import Shapes
from hypertool.catalog.signatures import brief, marks, signature
from hypertool.catalog.summaries import adds_to, summary
from hypertool.catalog.tool import Tool
from hypertool.catalog.usefulness import by_usefulness


class Form(IntEnum):
    ABSENT = 0
    NAME = 1
    REQUIRED = 2
    PARAMETERS = 3
    SIGNATURE = 4
    RETURNS = 5
    SHORT_SUMMARY = 6
    SUMMARY = 7
    LONG_SUMMARY = 8  # A description's later sentences often hold a unit or a default that decides the answer.


Forms = Mapping[Tool, Form]
_SUMMARY_LENGTHS = {Form.SHORT_SUMMARY: 80, Form.SUMMARY: 200, Form.LONG_SUMMARY: 600}
_MAX_SAMPLED = 500  # Of a server with more tools, a few names would be no guide.
_MAX_LOOKED_UP = 1000  # Whether a tool has been used is in a file of its own.
_MIN_ENTRY = 5
_MIN_SAVED = 100  # For a smaller saving than this, signatures stay plain Python.


class ToolList:
    def __init__(self, catalog: Catalog, shapes: Shapes, *, always_tight: bool = False) -> None:
        self._always_tight = always_tight
        self._catalog = catalog
        self._shapes = shapes
        self._by_server = {name: catalog.tools_of(source) for name, source in catalog.servers.items()}
        self._entry = cache(self._write_entry)
        self._summary = cache(self._write_summary)

    @cached_property
    def _ranked(self) -> list[Tool]:
        servers = [tools for tools in self._by_server.values() if len(tools) <= _MAX_SAMPLED]
        are_few = sum(map(len, servers)) <= _MAX_LOOKED_UP
        return by_usefulness(servers, lambda tool: are_few and self._shapes.has_seen(tool))

    def fit(self, room: int, shown: Forms | None = None, fullest: Form = Form.SUMMARY) -> tuple[str, Forms]:
        """Gives the text, and each tool's form in it. What is `shown` elsewhere is listed only in a fuller form."""
        tools = self._catalog.tools
        if sum(len(tool.short_name) + 2 for tool in tools) > room:
            tools = self._ranked  # Without the servers that are too large to sample.

        def fits(forms: Forms) -> bool:
            return len(self._text(forms, shown)) <= room

        def fits_all(form: Form) -> bool:
            return (bool(shown) or len(tools) * _MIN_ENTRY <= room) and fits(dict.fromkeys(tools, form))

        # A fuller form may be the shorter one, as it can do without a heading, so a few tools try each of them.
        tried = list(Form)[1 : fullest + 1]
        if len(tools) * 100 > room:
            tried = tried[: _first_failure(len(tried), lambda at: fits_all(tried[at]))]
        base = next((form for form in reversed(tried) if fits_all(form)), Form.ABSENT)
        forms = dict.fromkeys(tools if base else (), base)
        if base < fullest:
            ranked = [tool for tool in self._ranked if not shown or shown.get(tool, 0) <= base][: room // _MIN_ENTRY]

            def with_first(count: int) -> dict[Tool, Form]:
                return forms | dict.fromkeys(ranked[:count], Form(base + 1))

            forms = with_first(bisect_left(range(len(ranked)), True, key=lambda at: not fits(with_first(at + 1))))
        return (self._text(forms, shown), forms) if fits(forms) else ("", {})

    def has_long_summaries(self) -> bool:
        return any(len(tool.info.description) > _SUMMARY_LENGTHS[Form.SUMMARY] for tool in self._catalog.tools)

    def _text(self, forms: Forms, shown: Forms | None) -> str:
        listed = [tool for tool in self._catalog.tools if tool in forms] if forms else []
        if shown is not None:
            listed = [tool for tool in listed if self._is_news(tool, forms[tool], shown.get(tool, Form.ABSENT))]
            if not listed:
                return ""
        full = [tool for tool in listed if forms[tool] >= Form.SIGNATURE]
        short = [tool for tool in listed if forms[tool] < Form.SIGNATURE]
        lines = self._signature_lines(full, forms) + self._short_lines(short, forms)
        if left_out := len(self._catalog.tools) - len(forms.keys() | (shown or {}).keys()):
            how_many = (
                f"{left_out:,} more tools are not listed" if forms or shown else "There are too many tools to list"
            )
            lines.append(f"{how_many}. Start with search_tools.")
        return "".join(f"\n{line}" for line in lines)

    def _is_news(self, tool: Tool, form: Form, shown: Form) -> bool:
        if form <= shown:
            return False
        if not shown or form >= Form.SHORT_SUMMARY:
            return True
        calls = {self._entry(tool, each).partition("  #")[0].partition("(")[1:] for each in (form, shown)}
        return len(calls) > 1

    def _signature_lines(self, tools: list[Tool], forms: Forms) -> list[str]:
        if not tools:
            return []
        plain, tight = (
            [self._entry(tool, min(forms[tool], Form.RETURNS), how) for tool in tools] for how in (False, True)
        )
        is_tight = self._always_tight or sum(map(len, plain)) - sum(map(len, tight)) >= _MIN_SAVED
        types = NamedTypes(tight if is_tight else plain)
        indent = " " if is_tight else "    "
        lines = [f"{name} = {definition}" for name, definition in types.definitions.items()]
        for tool, line in zip(tools, types.signatures, strict=True):
            about = self._summary(tool, _SUMMARY_LENGTHS[forms[tool]]) if forms[tool] in _SUMMARY_LENGTHS else ""
            lines.append(f"{line}\n{indent}{about}" if about else line)
        legend = ["no type means str"] * (is_tight or any("{" in line for line in lines))
        legend += ["? is optional"] * any(re.search(r"\w\?[:,)}]", line) for line in lines)
        legend += ["an unmarked tool may write"] * any("unmarked" in marks(tool) for tool in tools)
        return [f"Tools ({'; '.join(legend)}):" if legend else "Tools:", *lines]

    def _short_lines(self, tools: list[Tool], forms: Forms) -> list[str]:
        if not tools:
            return []
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for tool in tools:
            said = marks(tool) if forms[tool] > Form.NAME else []
            label = tool.python_name.partition(".")[0] + (f" ({'; '.join(said)})" if said else "")
            groups[label].append(self._entry(tool, forms[tool]))
        heading = {
            Form.NAME: "Tools by name. Get their parameters from describe_tool before you call them:",
            Form.REQUIRED: "Tools, most without their optional parameters:",
            Form.PARAMETERS: "Tools, without their types (? is optional):",
        }[min(forms[tool] for tool in tools)]
        return [heading, *(f"{label}: {', '.join(entries)}" for label, entries in groups.items())]

    def _write_entry(self, tool: Tool, form: Form, tight: bool = True) -> str:
        if form < Form.SIGNATURE:
            return tool.short_name if form == Form.NAME else brief(tool, optional=form == Form.PARAMETERS)
        returns, observed = self._shapes.returns(tool) if form >= Form.RETURNS else (None, False)
        said = ["observed"] * observed + marks(tool)
        return signature(tool, returns, tight=tight) + (f"  # {'; '.join(said)}" if said else "")

    def _write_summary(self, tool: Tool, longest: int) -> str:
        known = f"{self._entry(tool, Form.RETURNS)} {tool.source.instructions[:2000]}"
        return adds_to(known, summary(tool.info.description, longest))


def _first_failure(count: int, holds: Callable[[int], bool]) -> int:
    return next((at for at in range(count) if not holds(at)), count)
