"""`Agent`: the model decides, we run, the result goes back, until it answers or a cap is reached."""

import asyncio
import json
import logging
import math
import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

from hypertool.agent import text_protocol
from hypertool.agent.actions import Ids
from hypertool.agent.history import History
from hypertool.agent.model import ContextOverflow, Model, ModelError, Progress, Reply, Request, Usage, estimated_tokens
from hypertool.agent.offer import Mode, Offer, Protocol
from hypertool.agent.prompts import say
from hypertool.agent.providers import model_named
from hypertool.agent.running import live_variables, run_all
from hypertool.agent.turn import Turn, turn_from
from hypertool.blocks.availability import catch_up
from hypertool.errors import ConfigError
from hypertool.session import Session
from hypertool.traces import records
from hypertool.traces.file import TraceFile
from hypertool.traces.recorder import Recorder, record
from hypertool_sandbox.plain import sendable

_NEARLY_FULL, _AFTER_COMPRESSING = 0.8, 0.5  # Far apart, because each compression spoils the prompt cache.
_LEAST_PLAUSIBLE = 0.5  # Tokens for each estimated one. Fewer, and the endpoint didn't count all that was sent.
_GRACE = 400  # Characters that are read past the first block, in the hope of the reply's end and its token counts.


@dataclass(slots=True)
class AgentRun:
    """How a task went. Unless `stop` is `answered`, `answer` is None and `reason` says why in one line."""

    answer: str | None = None
    stop: Literal["answered", "max_turns", "budget", "error"] = "error"
    turns: int = 0
    usage: Usage = field(default_factory=Usage)
    reason: str | None = None
    _log: list[Turn] = field(default_factory=list, repr=False)  # Each request, reply and outcome.


class Agent:
    """Works tasks in a session. Each `run` goes on with the same conversation, and has the caps to itself.

    `model` is `openai:NAME`, `anthropic:NAME` or `local:DIR`. `max_tokens` counts input and output over all turns.
    `context_tokens` is the size of the model's window. `trace` is a file to record to.
    """

    def __init__(
        self,
        session: Session,
        model: str | Model,
        *,
        base_url: str | None = None,
        mode: Mode = "blocks",
        protocol: Protocol | None = None,
        max_turns: int = 20,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        context_tokens: int | None = None,
        trace: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(session, Session):
            raise TypeError(f"Agent takes a session, from HyperTool.session(), not a {type(session).__name__}.")
        _check_choice("mode", mode, get_args(Mode))
        _check_choice("protocol", protocol or "tools", get_args(Protocol))
        _check_positive(max_turns=max_turns or 0, max_tokens=max_tokens)
        _check_positive(max_seconds=max_seconds, context_tokens=context_tokens)
        self._session, self._mode = session, mode
        self._model = model if isinstance(model, Model) else model_named(model, base_url)
        self._protocol = protocol or self._model.protocol
        self._max_turns, self._max_tokens, self._max_seconds = max_turns, max_tokens, max_seconds
        self._window = context_tokens or self._model.context_tokens
        self._tokens_per_estimate = 1.0
        self._history, self._ids = History(), Ids()
        self._offer: Offer | None = None
        self._one_at_a_time = asyncio.Lock()
        self._on_text: Callable[[str], None] | None = None
        if trace is not None:
            Recorder(session._conversation.shared.config, TraceFile(trace)).follow(session)

    async def run(self, task: str) -> AgentRun:
        """Whatever the model or its endpoint does, the answer is a result and not an exception."""
        self._session._check_open()
        if not isinstance(task, str) or not task.strip():
            raise ValueError("The task must be text, and not empty.")
        return await self._session._portal.call(self._run(sendable(task)))

    def run_sync(self, task: str) -> AgentRun:
        """`run`, for code that is not on HyperTool's event loop."""
        self._session._check_open()
        try:
            return self._session._portal.call_sync(self.run(task))
        except KeyboardInterrupt:
            self._session._portal.call_sync(self._wound_down())  # So that the trace gets its last line.
            raise

    async def _wound_down(self) -> None:
        async with self._one_at_a_time:
            return

    async def _run(self, task: str) -> AgentRun:
        async with self._one_at_a_time:
            run = AgentRun(reason="The run was interrupted.")
            self._history.ask(task)
            record(self._session, records.Task(task, self._model.name, self._mode, self._protocol))
            try:
                async with asyncio.timeout(self._max_seconds) as clock:
                    await self._work(run)
            except TimeoutError:
                if not clock.expired():
                    raise
                run.stop, run.reason = "budget", f"The run used up its time (max_seconds = {self._max_seconds:g})."
            except ModelError as error:
                run.reason = self._session._conversation.shared.config.mask(str(error))
            finally:
                self._history.withdraw()
                spent = records.Tokens(**asdict(run.usage))
                record(self._session, records.End(run.stop, run.turns, spent, run.answer, run.reason))
            return run

    async def _work(self, run: AgentRun) -> None:
        failures: Counter[str] = Counter()
        while run.turns < self._max_turns:
            turn = await self._decide(run)
            note = None
            try:
                await run_all(turn.actions, self._session)
                note = _note_on_repeats(turn, failures)
            finally:  # Also when cut short: a call without a result would spoil any follow-up.
                results = turn.results(note)
                self._history.add(turn.message, results, turn.actions)
                for result in results:
                    record(self._session, records.Observation(result.text, result.call_id, result.is_error))
            if turn.answer is not None:
                run.answer, run.stop, run.reason = turn.answer, "answered", None
                return
            if self._max_tokens and run.usage.input_tokens + run.usage.output_tokens >= self._max_tokens:
                run.stop, run.reason = "budget", f"The run used up its tokens (max_tokens = {self._max_tokens})."
                return
        run.stop, run.reason = "max_turns", f"The model had not answered in time (max_turns = {self._max_turns})."

    async def _decide(self, run: AgentRun) -> Turn:
        offer, began = await self._current_offer(), time.perf_counter()
        request, reply = await self._ask(offer)
        estimate = request.estimated_tokens()
        usage = reply.usage or Usage(estimate, estimated_tokens(reply.message.chat()), estimated=True)
        if usage.input_tokens:
            self._calibrate(usage.input_tokens, estimate, run.turns == 0 and bool(request.tools))
        turn = turn_from(request, reply, usage, offer, self._protocol, self._ids)
        run._log.append(turn)
        run.turns, run.usage = run.turns + 1, run.usage + usage
        pairs = zip(reply.message.calls, turn.message.calls, strict=False)  # In the text protocol, none are kept.
        calls = [records.WrittenCall(kept.id, call.name, call.arguments, call.extra) for call, kept in pairs]
        spent, seconds = records.Tokens(**asdict(usage)), round(time.perf_counter() - began, 6)
        text, reasoning = turn.message.text, turn.message.reasoning
        record(self._session, records.Turn(run.turns, text, calls, spent, seconds, reasoning, turn.dropped))
        return turn

    def _calibrate(self, counted: int, estimate: int, may_warn: bool) -> None:
        self._tokens_per_estimate = max(counted / estimate, _LEAST_PLAUSIBLE)
        if may_warn and counted < estimate * _LEAST_PLAUSIBLE / 2:
            # The model would then answer from nothing, and nothing else would show it.
            logging.getLogger("hypertool").warning(
                "The endpoint read only %d tokens of about %d, so it may have dropped the tools. Try --protocol text.",
                counted,
                estimate,
            )

    async def _current_offer(self) -> Offer:
        shared = self._session._conversation.shared
        await catch_up(shared.servers, "", shared.config.settings.limits.timeout)  # A call may have changed the tools.
        if not self._offer or self._offer.catalog is not self._session._conversation.catalog():
            self._offer = offer = Offer(self._session, self._mode, self._protocol)
            record(self._session, records.Prompt(offer.system, [asdict(tool) for tool in offer.tools]))
        return self._offer

    async def _ask(self, offer: Offer) -> tuple[Request, Reply]:
        request = Request(offer.system, self._history.messages(), offer.tools)
        if self._tokens(request) > self._window * _NEARLY_FULL:
            request = await self._compressed(request, at_any_cost=self._tokens(request) > self._window) or request
        while True:
            try:
                return request, await self._model.complete(request, _Watch(self))
            except ContextOverflow:
                self._window = min(self._window, self._tokens(request))
                if not (shorter := await self._compressed(request, at_any_cost=True)):
                    raise
                request = shorter

    def _tokens(self, request: Request) -> int:
        return math.ceil(request.estimated_tokens() * self._tokens_per_estimate)

    async def _compressed(self, request: Request, *, at_any_cost: bool) -> Request | None:
        history = self._history
        excess = (self._tokens(request) - self._window * _AFTER_COMPRESSING) / self._tokens_per_estimate
        if not history.compress(int(excess), at_any_cost=at_any_cost):
            return None
        variables = await live_variables(self._session) if history.left_out and self._mode != "steps" else ""
        history.write_note(variables, room=self._window // 4)  # In characters: under a tenth of the window.
        record(self._session, records.Compression(history.left_out, history.note))
        return Request(request.system, history.messages(), request.tools)


class _Watch(Progress):
    def __init__(self, agent: Agent) -> None:
        self._agent, self._text, self._read_to = agent, "", 0

    def wrote(self, text: str) -> bool:
        agent = self._agent
        self._text += text
        if agent._on_text:
            agent._on_text(self._text)
        if agent._protocol != "text" or len(self._text) < self._read_to * 1.1 + 50:
            return False
        self._read_to = len(self._text)
        return text_protocol.is_finished(self._text, _GRACE)

    def retrying(self, cause: str, wait: float) -> None:
        self._text, self._read_to = "", 0
        record(self._agent._session, records.Retry(cause, round(wait, 3)))


def _note_on_repeats(turn: Turn, failures: Counter[str]) -> str | None:
    calls = [[action.call.name, action.arguments] for action in turn.actions]
    key = json.dumps(calls or turn.message.text, sort_keys=True)
    failures[key] = failures[key] + 1 if turn.failed else 0
    return say("repeated", count=failures[key]) if failures[key] > 1 else None


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ConfigError(f"{name} is one of {', '.join(choices)}, not {value!r}.")


def _check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise ConfigError(f"{name} must be a number above 0, not {value!r}.")
