"""Runs the actions of one turn. Blocks and direct calls take the same call path."""

import asyncio
from contextlib import nullcontext
from itertools import groupby
from typing import Any

import msgspec

from hypertool.agent.actions import Action
from hypertool.agent.prompts import say
from hypertool.blocks.conversation import Conversation
from hypertool.calls.approval import Approvals
from hypertool.calls.caller import Caller
from hypertool.calls.journal import Journal
from hypertool.calls.path import CallPath
from hypertool.catalog.tool import Tool
from hypertool.errors import CallError
from hypertool.fold.outcome import Report, fold
from hypertool.outcome import Outcome
from hypertool.session import Session
from hypertool_sandbox.content import value_of
from hypertool_sandbox.errors import ToolError
from hypertool_sandbox.protocol import Content, Done, Failure

# Asking leaves no variable behind, and uses no name that a model is likely to have taken, such as `type`.
_LIST_VARIABLES = """\
# HyperTool lists the variables, to shorten the history.
print(", ".join([f"{name[:60]} ({held.__class__.__name__})" for name, held in locals().items()][-100:]))"""


async def run_all(actions: list[Action], session: Session) -> None:
    """In order, except that neighbouring direct reads overlap. However this ends, each action has its text."""
    approvals = Approvals(session._conversation.approve, nullcontext)
    block_failed = False
    try:
        for are_reads, group in groupby(actions, lambda action: bool(action.tool and action.tool.read_only)):
            for batch in [list(group)] if are_reads else [[action] for action in group]:
                for action in batch if block_failed else ():
                    action.refuse("not_run", say("not_run"))
                await asyncio.gather(*(_run(action, session, approvals) for action in batch if not action.problem))
                block_failed |= batch[0].is_block and not batch[0].ok and batch[0].problem != "unknown_tool"
    finally:
        for action in actions:
            if not action.outcome and not action.problem:
                action.refuse("not_run", say("never_began"))


async def _run(action: Action, session: Session, approvals: Approvals) -> None:
    action.refuse("stopped", say("stopped"))
    if action.tool:
        outcome = await session._portal.call(_call(session._conversation, approvals, action.tool, action.arguments))
    else:
        outcome = await session.execute(action.arguments["code"], reuse=action.arguments.get("reuse") is not False)
    action.problem, action.outcome, action.text = None, outcome, outcome.text
    writers = {tool.name for tool in session._conversation.catalog().all_tools if not tool.read_only}
    action.writes = [call.tool for call in outcome.calls if call.status == "ok" and call.tool in writers]


async def _call(conversation: Conversation, approvals: Approvals, tool: Tool, arguments: dict[str, Any]) -> Outcome:
    shared = conversation.shared
    caller = Caller(conversation.progress, conversation.elicit, mask=shared.config.mask)
    replay = Journal().begin(reuse=True)
    path = CallPath(shared.lanes, conversation.shapes, replay, approvals, conversation.listeners, caller)
    try:
        encoded = await path.call(path.open(tool, dict(arguments)))
        done = Done(value_of(msgspec.json.decode(encoded, type=Content)), has_value=True)
    except CallError as error:
        done = Done(error=error.failure)
    except ToolError as error:
        done = Done(error=Failure("ToolError", str(error)))
    report = Report(done, attempts=path.attempts, notes=list(path.notes), keeps_value=False)
    return fold(report, shared.config.settings.limits.max_text, shared.config.mask)[0]


async def live_variables(session: Session) -> str | None:
    """Each name with its type, or None where they can't be listed."""
    if session._conversation._journal.unknown:
        return None  # Another block would lift the guard against resending an unanswered write.
    outcome = await session.execute(_LIST_VARIABLES)
    return session._conversation.shared.config.mask(outcome.printed.strip()) if outcome.ok else None
