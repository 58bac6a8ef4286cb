"""Takes one task from the teacher's run to a verdict.

1. The teacher solves the task, and the environment judges the attempt.
2. Its failed blocks are removed (`repair.py`).
3. The kept blocks are replayed through the agent loop on the recorded results, to show that they work by themselves.
   This is skipped where the reference's first run already is that conversation.
4. The answer's evidence is checked (`evidence.py`).

Only where the reference fails on purpose, to show how an error is mended, does the data keep the failed block. That
turn has the weight 0, so that a model reads it and doesn't learn to write it.

What is exported is always a request that the real loop made, so the data matches what a model is sent at run time.
"""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from hypertool.agent.loop import Agent
from hypertool.agent.mode_tools import ModeTools
from hypertool.agent.result import AgentRun
from hypertool.catalog.catalog import Catalog
from hypertool.engine.state import SessionState
from hypertool.events import Listener
from hypertool.lab import reference
from hypertool.lab.bench import config_for
from hypertool.lab.environment import Environment, Episode, without_servers
from hypertool.lab.solve import Attempt, Solver, solve
from hypertool.lab.synth.code import program_of, type_and_form
from hypertool.lab.synth.evidence import ExecutedBlock, check_evidence
from hypertool.lab.synth.repair import KeptBlock, repaired
from hypertool.lab.synth.roles import by_role
from hypertool.lab.synth.verdict import Chat, Rejected, Verdict, normalized
from hypertool.lab.tasks import Task, digest_of
from hypertool.lab.unfold import RecordedCall
from hypertool.models import model_named, text_protocol
from hypertool.models.base import Message, Model, Protocol, Request
from hypertool.outcome import Call
from hypertool.session import Session

PROPOSED = "proposed"  # This is the family of the tasks that a teacher wrote.


@dataclass
class Rollout:
    """Called with a task and an environment, it returns the task's verdict.

    A pickled copy carries only the settings, because each process must load the models for itself.
    """

    model: str
    judge: str | None = None
    base_url: str | None = None
    protocol: Protocol | None = None
    with_steps: bool = False
    with_roles: bool = False
    default_protocol: Protocol = "text"  # Every chat template can hold this, and `local:DIR` has no native calls.
    _step_envs: dict[Environment[Any], Environment[Any]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rollout, tuple(getattr(self, each.name) for each in fields(self) if not each.name.startswith("_"))

    @cached_property
    def teacher(self) -> Model | None:
        """The model that solves the tasks, or None for the reference."""
        return None if self.model == reference.REFERENCE else model_named(self.model, self.base_url)

    @cached_property
    def judge_model(self) -> Model | None:
        """The model that votes on evidence. It is the teacher, unless the user names another."""
        if not self.judge:
            return self.teacher
        provider = self.judge.partition(":")[0]
        # The teacher's endpoint must not be sent another provider's key.
        shares_endpoint = provider != "local" and self.model.partition(":")[0] in (provider, reference.REFERENCE)
        return model_named(self.judge, self.base_url if shares_endpoint else None)

    @property
    def data_protocol(self) -> Protocol:
        """The protocol that the data is written in."""
        return self.protocol or self.default_protocol

    async def __call__(self, task: Task, env: Environment[Any]) -> Verdict:
        # A teacher was not tuned on the short prompt.
        protocol: Protocol | None = None if self.protocol == "short" else self.protocol
        if not self.teacher:
            # Playing a solution in the data's protocol usually saves the replay. But the text protocol can't hold
            # a block that has a code fence in it.
            protocol = "tools" if any("```" in block for block in task.solution) else self.data_protocol
        attempt = await solve(task, env, Solver(self.teacher, protocol=protocol))
        try:
            return await self._verified(task, env, attempt)
        except Rejected as rejected:
            detail = env.config.mask(rejected.detail)
            return Verdict(task.id, task.digest, rejected.reason, detail)

    async def _verified(self, task: Task, env: Environment[Any], attempt: Attempt) -> Verdict:
        """Returns the verdict on an attempt that passes every check, or raises `Rejected`."""
        if attempt.cause in ("error", "cap"):
            raise Rejected(attempt.cause, attempt.detail)
        run = attempt.runs[0]
        episode = attempt.episodes[0]
        catalog = Catalog(env.sources, env.config.settings)
        names = [tool.python_name.split(".", 1) for tool in catalog.tools]
        kept = repaired(run, {name for _, name in names} | {tool.info.name for tool in catalog.tools})
        invalid = {id(each.call.arguments) for each in episode.calls if each.error_kind == "ArgumentError"}
        for call in (call for block in kept for call in block.outcome.calls if id(call.arguments) in invalid):
            raise Rejected("bad_arguments", call.error)
        if attempt.cause:
            is_about_state = (attempt.detail or "").startswith(("Check ", "A write", "An extra write", "A wrong write"))
            raise Rejected("wrong_state" if is_about_state else "wrong_answer", attempt.detail)
        write_tools = {tool.name for tool in catalog.tools if not tool.read_only}
        if self.teacher or len(kept) != len(run.turn_log) - 1 or run.turn_log[0].protocol != self.data_protocol:
            run, episode = await self._replayed(task, env, kept, episode, write_tools)
        executed = [
            ExecutedBlock(each.code, each.outcome.text, each.outcome.value, _answered(each.outcome.calls))
            for each in kept
        ]
        if task.family == PROPOSED and not task.has_answer and sum(block.calls for block in executed) == 1:
            raise Rejected("single_call")
        tools = {part for parts in names for part in parts}
        await check_evidence(task, executed, episode.answer, tools, self.judge_model)
        roles = {}
        if self.with_roles:
            async with _playback(env, episode, write_tools) as session:
                roles = await by_role(task.question, kept, episode.answer, session, self.data_protocol)
        return Verdict(
            task.id,
            task.digest,
            fingerprint=fingerprint(task, episode.answer),
            blocks=[type_and_form(block.code, block.calls) for block in executed],
            program=program_of((block.code for block in kept), tools),
            chat=self._chat(attempt.runs[0] if task.shows_mending and not self.teacher else run, episode.answer),
            roles=roles,
            steps=await self._step_wise(task, env, kept, episode, write_tools) if self.with_steps else {},
            pairs=[
                self._pair(turn.request, block.code, failed)
                for turn, block in zip(run.turn_log, kept, strict=False)
                for failed in block.failed
                if failed != block.code  # If the same code then worked, there was nothing wrong with it.
            ],
        )

    async def _replayed(
        self, task: Task, env: Environment[Any], kept: list[KeptBlock], first: Episode, write_tools: set[str]
    ) -> tuple[AgentRun, Episode]:
        """Runs only the kept blocks in a fresh session, and checks that they give the same values and writes.

        Their calls are answered from the first run's results, so no write reaches a server twice. Each kept block is
        given its new outcome.
        """
        script = [*(reference.block_message(block.code, block.thought) for block in kept), self._answer(first.answer)]
        episode = Episode(first.answer)
        async with _playback(env, first, write_tools, episode.on_event) as session:
            model = reference.Scripted(iter(script))
            run = await Agent(Session(session), model, protocol=self.data_protocol, max_turns=len(script)).run(
                task.question
            )
        if run.stop != "answered" or len(episode.outcomes) != len(kept):
            raise Rejected("failed_replay", "The blocks can't be written in this protocol.")
        for block, outcome in zip(kept, episode.outcomes, strict=True):
            if not outcome.ok or (outcome.calls and outcome.value != block.outcome.value):
                raise Rejected("failed_replay", outcome.text[:300])
            block.outcome = outcome
        if _writes(episode, write_tools) != _writes(first, write_tools):
            raise Rejected("failed_replay", "A failed block made a write that its fix does not make.")
        return run, episode

    async def _step_wise(
        self, task: Task, env: Environment[Any], kept: list[KeptBlock], episode: Episode, write_tools: set[str]
    ) -> Chat:
        """Returns the same trajectory as direct calls, which are answered from the recorded results."""
        if env not in self._step_envs:
            # Step-wise results must not be cut, which takes an engine with other limits. It needs no servers.
            uncut = Environment[Task](config_for("steps", without_servers(env.config)))
            env.exit_stack.push_async_callback(uncut.close)
            await uncut.open()
            self._step_envs[env] = uncut
        recording = reference.Recording([], [])
        recording.add(task, [_recorded_calls(episode, write_tools, block.outcome.calls) for block in kept])
        solved = task.model_copy(update={"solution": [block.code for block in kept]})
        async with self._step_envs[env].session(reference.playback_sources(env.sources, recording)) as session:
            *script, _ = reference.as_steps(solved, session, recording)
            if self.data_protocol != "tools":  # There, the prompt lists tools by their Python names.
                direct = ModeTools(session, "steps", "tools").direct
                script = [
                    replace(each, calls=tuple(replace(c, name=direct[c.name].python_name) for c in each.calls))
                    for each in script
                ]
            model = reference.Scripted(iter([*script, self._answer(episode.answer)]))
            agent = Agent(Session(session), model, mode="steps", protocol=self.data_protocol, max_turns=sys.maxsize)
            return self._chat(await agent.run(task.question), episode.answer)

    def _answer(self, answer: str) -> Message:
        return Message("assistant", answer if self.data_protocol == "tools" else f"<answer>{answer}</answer>")

    def _chat(self, run: AgentRun, answer: str) -> Chat:
        """Returns the whole conversation: the loop's last request, followed by the answer."""
        request = run.turn_log[-1].request
        chat = replace(request, messages=(*request.messages, self._answer(answer))).chat()
        replies = [message for message in chat["messages"] if message["role"] == "assistant"]
        for reply, turn in zip(replies, run.turn_log, strict=True):
            if any(action.is_block and not action.ok for action in turn.actions):
                reply["weight"] = 0
        return chat

    def _pair(self, request: Request, fix: str, failed: str) -> Chat:
        """Returns a preference pair in TRL's format, where the fix is chosen and the failed block is rejected."""

        def reply(code: str) -> list[dict[str, Any]]:
            message = reference.block_message(code, call_id="mended000")
            as_text = Message("assistant", text_protocol.written(message.calls))
            return [(message if self.data_protocol == "tools" else as_text).chat()]

        chat = request.chat()
        return {"prompt": chat.pop("messages"), "chosen": reply(fix), "rejected": reply(failed)} | chat


def fingerprint(task: Task, answer: str) -> str:
    """Returns a digest that is equal for trajectories with the same question and answer."""
    return digest_of([normalized(task.question), task.answer if task.has_answer else normalized(answer)])


def _playback(env: Environment[Any], episode: Episode, write_tools: set[str], *listeners: Listener) -> SessionState:
    """Returns a fresh session whose calls are answered from the episode's results."""
    recording = reference.Recording([[_recorded_calls(episode, write_tools, episode.started)]], [])
    return env.session(reference.playback_sources(env.sources, recording), *listeners, in_sequence=True)


def _recorded_calls(episode: Episode, write_tools: set[str], calls: Iterable[Call]) -> list[RecordedCall]:
    """Joins each call to its result in the episode.

    They are matched by the identity of their arguments, because an outcome may hold a copy of a call, and the copy
    shares that dict.
    """
    results = {id(each.call.arguments): each.result for each in episode.calls}
    return [
        RecordedCall(call, results.get(id(call.arguments)), call.tool in write_tools)
        for call in calls
        if call.status not in ("reused", "unused")
    ]


def _writes(episode: Episode, write_tools: set[str]) -> Counter[str]:
    """Counts the writes that took effect or may have, by tool and arguments."""
    writes = (call for call in episode.started if call.tool in write_tools and call.status in ("ok", "unknown"))
    return Counter(digest_of([call.tool, call.arguments]) for call in writes)


def _answered(calls: list[Call]) -> int:
    return sum(call.status in ("ok", "cached") for call in calls)
