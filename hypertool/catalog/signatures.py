"""A tool's schema as a Python signature."""

import json
from typing import Any

from hypertool.catalog import schema
from hypertool.catalog.tool import Parameter, Tool

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_LONGEST_TYPE = 300


def type_text(node: Any, root: schema.Schema, depth: int) -> str:
    """`depth` is how many levels of nested fields are spelled out."""
    node = schema.resolved(node, root)
    if depth < -4:
        return "Any"
    if "const" in node or schema.listed(node, "enum"):
        return " | ".join(map(literal, schema.listed(node, "enum") or [node["const"]]))
    kinds = schema.types(node) or (["object"] if schema.properties(node) else ["array"] if "items" in node else [])
    if schema.alternatives(node) and not schema.properties(node):
        inner = depth if depth > 0 and len(schema.alternatives(node)) <= 2 and kinds == [] else depth - 1
        return " | ".join(dict.fromkeys(_choice_text(choice, root, inner) for choice in schema.alternatives(node)))
    return " | ".join(_kind_text(kind, node, root, depth) for kind in kinds) or "Any"


def _choice_text(choice: Any, root: schema.Schema, depth: int) -> str:
    nested = schema.alternatives(schema.resolved(choice, root))
    return type_text(choice, root, depth - bool(nested))


def _kind_text(kind: str, node: schema.Schema, root: schema.Schema, depth: int) -> str:
    if kind == "array":
        item = schema.resolved(node.get("items"), root)
        plain = not schema.alternatives(item) and "array" not in schema.types(item)
        return f"list[{type_text(item, root, depth if plain else depth - 1)}]" if item else "list"
    if kind != "object":
        return _SCALARS.get(kind, "Any")
    if not schema.properties(node) or depth <= 0:
        values = node.get("additionalProperties")
        return f"dict[str, {type_text(values, root, depth - 1)}]" if values and isinstance(values, dict) else "dict"
    required = schema.listed(node, "required")
    fields = (
        f"{name}{'' if name in required else '?'}: {type_text(field, root, depth - 1)}"
        for name, field in schema.properties(node).items()
    )
    return "{" + ", ".join(fields) + "}"


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _short_type(node: Any, root: schema.Schema, longest: int) -> str:
    texts = (type_text(node, root, depth) for depth in (4, 3, 2, 1))
    return next((text for text in texts if len(text) <= longest), None) or type_text(node, root, 0)


def _parameter_text(parameter: Parameter, root: schema.Schema, longest: int) -> str:
    text = f"{parameter.python_name}: {_short_type(parameter.schema, root, longest)}"
    if parameter.must_be_given:
        return text
    return f"{text} = {literal(parameter.schema.get('default'))}"


def declared_return(tool: Tool) -> str | None:
    """None where the output schema says nothing useful."""
    root = tool.info.output_schema or {}
    node = schema.properties(schema.resolved(root, root))[tool.wrapper_key] if tool.wrapper_key else root
    text = _short_type(node, root, _LONGEST_TYPE * 2)
    return None if text in ("Any", "dict") else text


def signature(tool: Tool, returns: str | None = None, *, longest_type: int = _LONGEST_TYPE) -> str:
    parameters = [_parameter_text(each, tool.info.input_schema, longest_type) for each in tool.parameters]
    if tool.takes_any_keyword and "additionalProperties" in tool.info.input_schema:
        parameters.append("**more")
    return f"{tool.python_name}({', '.join(parameters)})" + (f" -> {returns}" if returns else "")


def whole_input(tool: Tool) -> str:
    """For an error: the signature with its nested fields."""
    return signature(tool, longest_type=1500)
