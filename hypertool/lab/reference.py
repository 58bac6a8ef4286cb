"""`--model reference`: plays a task's solution through the real agent loop. It measures the interface, and no model.

`Scripted` is a model that replies with the next message of a script. `as_blocks` makes a script of the solution's
blocks. `as_steps` makes one of direct calls, from a `Recording` of the calls that those blocks made. Where the calls
must not reach a server a second time, `playback_sources` answers them from the recording.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hypertool.agent.mode_tools import ModeTools
from hypertool.agent.roles import NEED_TOOLS
from hypertool.calls.record import call_key
from hypertool.engine.direct import reuse_flag
from hypertool.engine.state import SessionState
from hypertool.errors import NotSent
from hypertool.lab.environment import Episode
from hypertool.lab.tasks import Task
from hypertool.lab.unfold import RecordedCall, unfold, without_repeats
from hypertool.models.base import EXECUTE, Message, Model, Progress, Reply, Request, ToolCall
from hypertool.models.prompts import PROMPTS
from hypertool.outcome import Call, Outcome
from hypertool.sources.base import CallContext, Result, Source, ToolInfo

REFERENCE = "reference"


class Scripted(Model):
    """A model that replies with the next message of its script.

    If that is a call, and the request offers it no tools, it asks for them, and sends the call next time.
    """

    name = REFERENCE
    context_tokens = 10**9  # A script needs no compression, which would hide what the history costs.

    def __init__(self, script: Iterator[Message]) -> None:
        self._script = script
        self._held: Message | None = None

    async def complete(self, request: Request, progress: Progress) -> Reply:
        message = self._held or next(self._script)
        self._held = message if message.calls and NEED_TOOLS in request.system else None
        return Reply(Message("assistant", NEED_TOOLS) if self._held else message)


class TrustsPlans(Scripted):
    """Answers with a saved plan's value whenever it is shown one, so that a wrong hit fails its task."""

    def __init__(self, script: Iterator[Message], task: Task, episodes: list[Episode]) -> None:
        super().__init__(script)
        self._task = task
        self._episodes = episodes

    async def complete(self, request: Request, progress: Progress) -> Reply:
        if PROMPTS["say"]["plan_ran"].partition("{")[0] in request.messages[-1].text:
            return Reply(_answer(self._task, self._episodes[-1].outcomes[-1]))
        return await super().complete(request, progress)


def as_blocks(task: Task, session: SessionState, episodes: list[Episode], *, sees_all_tools: bool) -> Iterator[Message]:
    """Yields the replies for each question: any tool look-ups, then the solution's blocks, then the answer.

    The answer is the last block's value. It is read from `episodes`, which the caller fills while the script is played.
    """
    looked_up: set[str] = set()
    for blocks in task.solutions:
        if not sees_all_tools and (discovery := _discovery(blocks, session, looked_up)):
            yield block_message(discovery)
        yield from map(block_message, blocks)
        yield _answer(task, episodes[-1].outcomes[-1] if blocks else None)


def tools_named_in(blocks: Iterable[str], session: SessionState) -> dict[str, str]:
    """Maps the name of each tool that the blocks mention to its Python name. It matches text, and parses nothing."""
    code = "\n".join(blocks)
    catalog = session.catalog()
    words = set(re.findall(r"[\w.-]+", code))
    quoted = {".".join(pair) for pair in re.findall(r"""call_tool\w*\(\s*["'](.+?)["'],\s*["'](.+?)["']""", code)}
    called = set(re.findall(r"""(?<![\w.])(\w+)\(""", code) + re.findall(r"""call_tool\w*\(\s*["'](.+?)["']""", code))
    return {
        tool.name: tool.python_name
        for tool in catalog.tools
        if {tool.name, tool.python_name} & (words | quoted)
        or ((bare := tool.python_name.partition(".")[2]) in called and catalog.is_bare_name(bare))
    }


def _discovery(blocks: list[str], session: SessionState, looked_up: set[str]) -> str:
    """Returns a block that looks up each needed tool whose signature isn't in the description, as a model must.

    A tool that the description names is looked up by that name, and any other by search. `looked_up` gains the tools
    that are dealt with, so that a later question doesn't pay for them again.
    """
    lines = []
    for name in tools_named_in(blocks, session).values():
        bare = re.escape(name.partition(".")[2])
        if name not in looked_up and not re.search(rf"\b{bare}\(", session.description()):
            is_listed = re.search(rf"\b{bare}\b", session.description())
            words = re.sub(r"[._]+", " ", name)
            lines.append(f"print(describe_tool({name!r}))" if is_listed else f"print(search_tools({words!r}))")
        looked_up.add(name)
    return "\n".join(lines)


def block_message(code: str, thought: str = "", call_id: str = "") -> Message:
    """Returns an assistant's message that calls `execute` with this code."""
    return Message("assistant", thought, (ToolCall(call_id, EXECUTE, json.dumps({"code": code})),))


def _answer(task: Task, outcome: Outcome | None) -> Message:
    """Returns the final reply, which gives the block's value. It is an empty answer if the block failed."""
    if not task.needs_tools:
        return Message("assistant", str(task.answer))
    if task.final_reply is not None and outcome and outcome.ok:
        return Message("assistant", task.final_reply or "<answer></answer>")
    if not (outcome and outcome.ok) or outcome.value == "":
        return Message("assistant", "<answer></answer>")
    value = outcome.value
    if not isinstance(value, str) or not value.strip() or re.search("[<`]", value):  # It must not read as markup.
        value = json.dumps(value, ensure_ascii=False).replace("<", "\\u003c").replace("`", "\\u0060")
    return Message("assistant", value)


@dataclass(slots=True)
class Recording:
    """The calls that a solution made when it ran as blocks, with their results."""

    blocks: list[list[list[RecordedCall]]]  # This is indexed by question, then by block.
    last_outcomes: list[Outcome | None]  # Each question has the outcome of its last block, if it has one.

    def add(self, task: Task, calls_by_block: list[list[RecordedCall]], last_outcome: Outcome | None = None) -> None:
        """Adds the calls for one of the task's questions, as a step-wise agent would make them."""
        self.blocks.append(calls_by_block if task.keeps_repeated_reads else without_repeats(calls_by_block))
        self.last_outcomes.append(last_outcome)


async def record_solution(task: Task, session: SessionState) -> Recording:
    """Runs the task's solution in the session, and records the calls that each block really made."""
    recording = Recording([], [])
    episode = Episode()
    session.listeners.append(episode.on_event)
    writes = {tool.name: not tool.read_only for tool in session.catalog().tools}
    for blocks in task.solutions:
        calls_by_block = []
        outcome = None
        for block in blocks:
            episode.started.clear()
            outcome = await session.execute(block)
            results = {id(each.call): each.result for each in episode.calls}
            sent = [call for call in episode.started if call.tool in writes and call.status != "reused"]
            calls_by_block.append([RecordedCall(call, results.get(id(call)), writes[call.tool]) for call in sent])
        recording.add(task, calls_by_block, outcome)
    return recording


def as_steps(task: Task, session: SessionState, recording: Recording) -> Iterator[Message]:
    """Yields the replies of a step-wise agent that makes the recorded calls directly, and then answers."""
    direct = {tool.name: (name, tool) for name, tool in ModeTools(session, "steps", "tools").direct.items()}
    unknown = set[bytes]()

    def written(call: Call) -> ToolCall:
        name, tool = direct[call.tool]
        key = call_key(call.tool, call.arguments)
        # A write whose outcome was unknown is stopped when it is sent again, unless the call insists.
        arguments = call.arguments | ({reuse_flag(tool): False} if key in unknown else {})
        if call.status == "unknown":
            unknown.add(key)
        return ToolCall("", name, json.dumps(arguments, ensure_ascii=False))

    def step(calls: list[Call]) -> Message:
        return Message("assistant", calls=tuple(map(written, calls)))

    for index, question in enumerate(task.questions):
        # A block ends where its writer had to look, so no turn spans two blocks.
        for code, recorded in zip(task.solutions[index], recording.blocks[index], strict=True):
            yield from map(step, unfold(recorded, f"{question}\n{code}"))
        yield _answer(task, recording.last_outcomes[index])


def playback_sources(sources: Sequence[Source], recording: Recording) -> list[Source]:
    """Returns stand-ins for the servers that answer from the recording, so that no write is made twice."""
    recorded = [each for blocks in recording.blocks for calls in blocks for each in calls]
    return [_PlaybackSource(source, recorded) for source in sources]


class _PlaybackSource(Source):
    """Offers a server's tools, and answers each call with the next recorded result for that tool and arguments."""

    def __init__(self, source: Source, recorded: list[RecordedCall]) -> None:
        self.name = source.name
        self.identity = source.identity
        self.tools = source.tools
        self.problem = source.problem
        self._by_key: defaultdict[bytes, deque[RecordedCall]] = defaultdict(deque)
        for each in recorded:
            self._by_key[call_key(each.call.tool, each.call.arguments)].append(each)

    async def call(self, tool: ToolInfo, arguments: dict[str, Any], context: CallContext) -> Result:
        waiting = self._by_key[call_key(f"{self.name}.{tool.name}", arguments)]
        recorded = waiting.popleft() if waiting else None
        if recorded is None or recorded.result is None:
            raise NotSent((recorded and recorded.call.error) or "The solution did not make this call.")
        return recorded.result
