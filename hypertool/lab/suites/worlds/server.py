"""Serves a world's tools, with the schemas and the results that an MCP server would give.

These are sources in our own process, and not MCP servers: a run makes up thousands of worlds, and connecting to each
would take longer than its task. Calls still take the whole call path, with its checks of the arguments.
"""

import json
from typing import Any

from hypertool.lab.suites.worlds.names import plural
from hypertool.lab.suites.worlds.world import Field, Row, Table, Tool, World
from hypertool.sources.base import CallContext, Result, Source, ToolInfo, text_result

Schema = dict[str, Any]
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_INTEGER = {"type": "integer"}
_CURSOR = "after-"


class WorldSource(Source):
    """One of a world's servers. `deleted` holds the rows that were deleted, and the world itself never changes."""

    def __init__(self, name: str, world: World) -> None:
        self.name = name
        self.deleted: list[Row] = []
        self._world = world
        self._tools = {tool.name: tool for tool in world.tools if tool.server == name}
        self.tools = [_declared(tool, world.tables[tool.table]) for tool in self._tools.values()]

    async def call(self, tool: ToolInfo, arguments: dict[str, Any], context: CallContext) -> Result:
        own = self._tools[tool.name]
        table = self._world.tables[own.table]
        wanted = {each.name: arguments[each.name] for each in table.fields if arguments.get(each.name) is not None}
        rows = [row for row in table.rows if row not in self.deleted and all(row[k] == v for k, v in wanted.items())]
        value: Any
        if own.action == "count":
            value = len(rows)
        elif own.action == "list":
            if not str(arguments.get("cursor") or 0).removeprefix(_CURSOR).isdecimal():
                return text_result("That cursor is not one of ours.", is_error=True)
            value = _page(own, rows, arguments)
        elif not rows:
            return text_result(f"There is no {table.noun} {arguments[table.key.name]!r}.", is_error=True)
        elif own.action == "delete":
            self.deleted += rows
            value = True
        else:
            value = rows[0]
        result = text_result(json.dumps(value))
        if tool.output_schema:
            result["structuredContent"] = value if isinstance(value, dict) else {"result": value}
        return result


def sources_of(world: World) -> list[WorldSource]:
    return [WorldSource(name, world) for name in dict.fromkeys(tool.server for tool in world.tools)]


def _page(tool: Tool, rows: list[Row], arguments: dict[str, Any]) -> Any:
    size = arguments.get("limit", tool.page_size)
    if tool.paging == "page":
        page = arguments.get("page", 1)
        more = page * size < len(rows)
        return {"items": rows[(page - 1) * size : page * size], "next_page": page + 1 if more else None}
    if tool.paging == "offset":
        return {"results": rows[arguments.get("offset", 0) :][:size], "total": len(rows)}
    if tool.paging == "cursor":
        start = int(str(arguments.get("cursor") or 0).removeprefix(_CURSOR))
        more = start + size < len(rows)
        return {_items_key(tool): rows[start:][:size], "next_cursor": f"{_CURSOR}{start + size}" if more else None}
    return rows


def _items_key(tool: Tool) -> str:
    return plural(tool.table.split()[-1])


def _declared(tool: Tool, table: Table) -> ToolInfo:
    required = [table.scope] if table.scope else []
    required += [table.key] if tool.action in ("get", "delete") else []
    parameters = {each.name: _type_of(each, table) for each in (*required, *tool.filters)}
    for each in tool.filters if tool.lists_choices else ():
        parameters[each.name]["enum"] = list(dict.fromkeys(row[each.name] for row in table.rows))
    row = _object({each.name: _type_of(each, table) for each in table.fields})
    rows = {"type": "array", "items": row}
    if tool.paging == "page":
        parameters["page"] = _INTEGER | {"default": 1, "minimum": 1}
        returns = _object({"items": rows, "next_page": {"type": ["integer", "null"]}})
    elif tool.paging == "offset":
        parameters["offset"] = _INTEGER | {"default": 0, "minimum": 0}
        parameters["limit"] = _INTEGER | {"default": tool.page_size, "minimum": 1, "maximum": tool.page_size}
        returns = _object({"results": rows, "total": _INTEGER})
    elif tool.paging == "cursor":
        parameters["cursor"] = {"type": "string"}
        returns = _object({_items_key(tool): rows, "next_cursor": {"type": ["string", "null"]}})
    elif tool.action == "get":
        returns = row
    else:
        plain: dict[str, dict[str, Any]] = {"list": rows, "count": _INTEGER, "delete": {"type": "boolean"}}
        returns = _object({"result": plain[tool.action]})
    takes = _object(parameters) | {"required": [each.name for each in required], "additionalProperties": False}
    annotations = {"readOnlyHint": tool.action != "delete"}
    return ToolInfo(tool.name, tool.description, takes, returns if tool.declares_shape else None, annotations)


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _type_of(field: Field, table: Table) -> Schema:
    if field.kind == "list":
        return {"type": "array", "items": {"type": "string"}}
    return {"type": _TYPES[type(table.rows[0][field.name])]}
