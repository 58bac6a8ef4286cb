"""One task, worked by one model in one mode through the real agent loop, and judged."""

import asyncio
import logging
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hypertool.agent.loop import Agent, AgentRun
from hypertool.agent.model import Model
from hypertool.agent.offer import Mode, Protocol
from hypertool.errors import root_cause
from hypertool.events import CallFinished, Event
from hypertool.lab import reference
from hypertool.lab.causes import cause_of
from hypertool.lab.results import Result
from hypertool.lab.stage import BrokenTask, Exchange, Stage
from hypertool.lab.tasks import Task
from hypertool.lab.tokens import Counter
from hypertool.sources.base import Source

_MAX_TURNS = 20
_LONGEST_ANSWER = 4000  # In a result.


@dataclass(frozen=True, slots=True)
class Player:
    model: Model | None  # None plays each task's solution.
    mode: Mode = "blocks"
    protocol: Protocol | None = None
    max_turns: int | None = None


@dataclass(slots=True)
class Played:
    """`runs` holds each request, reply and outcome. `cause` is None for a pass."""

    runs: list[AgentRun] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    cause: str | None = None
    detail: str | None = None
    seconds: float = 0


async def play(task: Task, stage: Stage[Any], player: Player) -> Played:
    """A task that breaks gives a result too, so that it can't end the run."""
    played = Played()
    try:
        await _play(task, stage, player, played)
    except Exception as error:
        logging.getLogger("hypertool").debug("The task %s broke.", task.id, exc_info=True)
        cause = root_cause(error)
        played.cause = "error"
        played.detail = str(cause) if isinstance(cause, BrokenTask) else f"{type(cause).__name__}: {cause}"
    mask = stage.hypertool._shared.config.mask
    played.detail = played.detail and mask(played.detail)
    for exchange in played.exchanges:
        exchange.answer = mask(exchange.answer)
    return played


async def _play(task: Task, stage: Stage[Any], player: Player, played: Played) -> None:
    if player.model is None and not any(task.solutions):
        raise BrokenTask("The task has no solution for the reference to play.")
    unfolds, rehearsal = player.model is None and player.mode == "steps", None

    def note_call(event: Event) -> None:
        if isinstance(event, CallFinished):
            stage.note_call(task, event)

    async def rehearsed(sources: Sequence[Source]) -> reference.Rehearsal:
        async with stage.session(sources) as session:
            session._conversation.listeners.append(note_call)
            return await reference.rehearse(task, session)

    if unfolds and stage.resets:
        async with stage.scene(task) as sources:
            rehearsal = await rehearsed(sources)
    async with stage.scene(task) as sources:
        listeners = [lambda event: played.exchanges[-1].hear(event), note_call]
        if unfolds and not stage.resets:
            rehearsal = await rehearsed(sources)
            sources = reference.recordings(sources, rehearsal)
            listeners.remove(note_call)
        async with stage.session(sources) as session:
            session._conversation.listeners.extend(listeners)
            model = player.model or reference.Scripted(
                reference.as_steps(task, session, rehearsal)
                if rehearsal
                else reference.as_blocks(task, session, played.exchanges, sees_all_tools=player.mode == "hybrid")
            )
            max_turns = player.max_turns or (_MAX_TURNS if player.model else sys.maxsize)
            await _converse(
                task, Agent(session, model, mode=player.mode, protocol=player.protocol, max_turns=max_turns), played
            )
            needed = set(reference.tools_named_in((block for blocks in task.solutions for block in blocks), session))
        fault = await stage.judge(task, played.exchanges) if played.runs[-1].stop == "answered" else None
    played.cause = cause_of(played.runs, fault, needed)
    played.detail = fault.detail if fault else played.runs[-1].reason
    last = rehearsal.last[-1] if rehearsal else next(reversed(played.exchanges[-1].outcomes), None)
    if fault and last and last.error:
        played.detail = f"{fault.detail} The last block failed: {last.error.type}: {last.error.message[:300]}"


async def _converse(task: Task, agent: Agent, played: Played) -> None:
    began = time.perf_counter()
    for question in task.questions:
        played.exchanges.append(exchange := Exchange())
        played.runs.append(run := await agent.run(question))
        exchange.answer, played.seconds = run.answer or "", time.perf_counter() - began
        if run.stop != "answered":
            return


async def result_of(task: Task, mode: Mode, played: Played, counter: Counter) -> Result:
    turns = [turn for run in played.runs for turn in run._log]
    tokens = await asyncio.to_thread(counter.tokens, turns)
    return Result(
        id=task.id,
        mode=mode,
        family=task.family,
        passed=played.cause is None,
        cause=played.cause,
        detail=played.detail,
        answer=played.exchanges[-1].answer[:_LONGEST_ANSWER] if played.exchanges else "",
        turns=len(turns),
        visible_calls=sum(len(turn.actions) for turn in turns),
        inner_calls=sum(len(exchange.calls) for exchange in played.exchanges),
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        definition_tokens=tokens.definitions,
        counted_with=tokens.counted_with if turns else None,
        seconds=round(played.seconds, 3),
        digest=task.digest,
    )
