"""From the calls that a model wrote to what can be run, and to calls that are safe to send back as history."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import json5

from hypertool.agent.model import ToolCall
from hypertool.agent.offer import EXECUTE, Offer, accepted_name
from hypertool.agent.prompts import say
from hypertool.catalog.names import nearest
from hypertool.catalog.tool import Tool
from hypertool.errors import NotSent
from hypertool.outcome import Outcome
from hypertool_sandbox.plain import sendable

_LONGEST_JSON5 = 20_000  # Its parser is slow.


@dataclass(slots=True)
class Action:
    """One call that the model made, and later its result. It is a block or a direct call, or it has a `problem`."""

    call: ToolCall
    arguments: dict[str, Any] = field(default_factory=dict)
    tool: Tool | None = None
    problem: str | None = None  # unknown_tool, bad_arguments, not_run or stopped; there is then no outcome.
    text: str = ""  # What the model is told.
    outcome: Outcome | None = None
    writes: list[str] = field(default_factory=list)  # The tool of each write that went through.

    @property
    def is_block(self) -> bool:
        return self.call.name == EXECUTE

    @property
    def ok(self) -> bool:
        return self.outcome is not None and self.outcome.ok

    def refuse(self, problem: str, text: str) -> None:
        self.problem, self.text = problem, text


class Ids:
    """A conversation's call ids, each used once."""

    def __init__(self) -> None:
        self._used = {""}
        self._fresh: Iterator[str] = (f"call{number:05}" for number in count(1))  # Mistral wants nine characters.

    def unique(self, wanted: str) -> str:
        while wanted in self._used:
            wanted = next(self._fresh)
        self._used.add(wanted)
        return wanted


def action_for(call: ToolCall, offer: Offer, ids: Ids, *, cut_off: bool) -> Action:
    """`cut_off` is for the last call of a reply that ran into the length limit."""
    action = Action(call)
    name = call.name.strip().removeprefix("functions.")
    try:
        action.arguments = parsed_object(call.arguments if call.arguments.strip() or cut_off else "{}")
    except ValueError as error:
        text = say("call_was_cut") if cut_off else say("bad_arguments", problem=error, start=call.arguments[:200])
        action.refuse("bad_arguments", text)
    if name == EXECUTE and offer.mode != "steps":
        if not action.problem and not _fits_execute(action.arguments):
            action.refuse("bad_arguments", say("bad_execute"))
    elif offer.mode == "blocks":
        action.refuse("unknown_tool", say("only_execute", name=name[:100]))
    else:
        try:
            action.tool = offer.direct.get(name) or _found(name, offer)
            name = offer.name_of(action.tool) or name
        except NotSent as error:
            text = say("no_execute") if name == EXECUTE else f"{error} {_advice(name, offer)}"
            action.refuse("unknown_tool", text)
    # Servers parse the arguments in the history, so text that isn't JSON would fail every later request.
    arguments = call.arguments if _is_exactly(call.arguments, action.arguments) else _as_json(action.arguments)
    action.call = replace(call, id=ids.unique(call.id), name=accepted_name(name), arguments=arguments)
    return action


def _fits_execute(arguments: dict[str, Any]) -> bool:
    return isinstance(arguments.get("code"), str) and isinstance(arguments.get("reuse"), bool | None)


def _found(name: str, offer: Offer) -> Tool:
    try:
        return offer.catalog.find([name])
    except NotSent:
        if "__" not in name:
            raise
        return offer.catalog.find(name.split("__", 1))


def _advice(name: str, offer: Offer) -> str:
    match = nearest(name, offer.direct if offer.tools else (tool.python_name for tool in offer.direct.values()))
    return f"Did you mean `{match}`?" if match else "Use one of the tools that you were given."


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _is_exactly(text: str, value: dict[str, Any]) -> bool:
    try:
        return bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def parsed_object(text: str) -> dict[str, Any]:
    value = parsed(text)
    value = parsed(value) if isinstance(value, str) else value  # Encoded twice.
    if not isinstance(value, dict | None):
        raise ValueError(f"it is a {type(value).__name__}")
    return value or {}


def parsed(text: str) -> Any:
    """Forgives raw line breaks, single quotes and trailing commas. Never completes what was cut short."""
    try:
        try:
            value = json.loads(text, strict=False)
        except ValueError as error:
            value = _lenient(text, error)
        return json.loads(sendable(_as_json(value), "strict"))
    except UnicodeError:
        raise ValueError("it holds half of a character") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _lenient(text: str, error: ValueError) -> Any:
    if len(text) <= _LONGEST_JSON5:
        with suppress(ValueError):
            return json5.loads(text)
    raise error
