"""Reads a tool's answer as the value that a block gets."""

import ast
import json
import warnings
from typing import Any

import msgspec

from hypertool_sandbox.errors import ToolError
from hypertool_sandbox.protocol import Content

_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, msgspec.DecodeError)
_BRACKETS = frozenset({"[]", "{}"})


def value_of(content: Content) -> Any:
    values = content.parts
    if content.parse != "never":
        parse = parse_container if content.parse == "containers" else _parse_always
        values = [parse(part) if isinstance(part, str) else part for part in values]
    if len(values) == 1 and (isinstance(values[0], list) or not content.as_list):
        return values[0]
    return values if values or content.as_list else None


def parse_container(text: str) -> Any:
    """The object or array that `text` wholly is, else `text` itself."""
    stripped = text.strip()
    if stripped[:1] + stripped[-1:] in _BRACKETS:
        for parse in (msgspec.json.decode, json.loads, _python_literal):
            try:
                return parse(stripped)
            except _UNREADABLE:
                continue
    return text


def _parse_always(text: str) -> Any:
    try:
        return json.loads(text)
    except _UNREADABLE:
        value = parse_container(text)
    if value is text:
        raise ToolError(f"The tool ran and is set to return JSON, but it answered: {text[:200]!r}")
    return value


def _python_literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text, mode="eval")
    # "{1}" and "[...]" are prose, and "[1], [2]" is two things.
    if not isinstance(tree.body, ast.List | ast.Dict) or "[...]" in text[:5]:
        raise ValueError(text)
    return ast.literal_eval(tree)
