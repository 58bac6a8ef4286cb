"""The seam between the runner and a suite: a stage holds a suite's servers, sets them for a task, and judges it."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from hypertool.blocks.conversation import Conversation
from hypertool.catalog.catalog import Catalog
from hypertool.catalog.shapes.learner import Shapes
from hypertool.config.model import BundledServer, Config
from hypertool.errors import ConfigError
from hypertool.events import BlockFinished, CallFinished, CallStarted, Event
from hypertool.lab.scoring import brief, is_right, same
from hypertool.lab.tasks import Task
from hypertool.outcome import Call, Outcome
from hypertool.runtime import HyperTool
from hypertool.session import Session
from hypertool.sources.base import Source
from hypertool.sources.mcp.source import McpSource
from hypertool.sources.mcp.streams import InProcess
from hypertool.sources.mcp.ways import Way

AnyTask = TypeVar("AnyTask", bound=Task)


class BrokenTask(Exception):
    """A task can't be run or judged, through no fault of the model's."""


@dataclass(slots=True)
class Exchange:
    """What was done about one of a task's questions."""

    answer: str = ""
    started: list[Call] = field(default_factory=list)
    calls: list[CallFinished] = field(default_factory=list)  # In the order in which they ended.
    outcomes: list[Outcome] = field(default_factory=list)

    def hear(self, event: Event) -> None:
        if isinstance(event, CallStarted):
            self.started.append(event.call)
        elif isinstance(event, CallFinished):
            self.calls.append(event)
        elif isinstance(event, BlockFinished):
            self.outcomes.append(event.outcome)


@dataclass(frozen=True, slots=True)
class Fault:
    kind: Literal["wrong_answer", "wrong_state"]
    detail: str


class Stage(Generic[AnyTask]):
    """As it stands, the user's own servers: we can't reset them, so tasks share them."""

    resets = False  # Whether `scene` starts from a fresh state. Such a stage holds one task at a time.

    def __init__(self, config: Config) -> None:
        self.hypertool = HyperTool(config)
        self.hypertool._shared.shapes = Shapes()  # Figures must not depend on earlier runs, nor leave a mark.
        self.sources = self.hypertool._shared.servers
        self.opened = AsyncExitStack()

    async def open(self) -> None:
        """Whether or not this succeeds, `close` ends what it started."""
        shared = self.hypertool._shared
        for name, server in self.own_servers().items():
            ways = [Way(partial(InProcess, server), probe=True)]
            self.sources.append(McpSource(name, BundledServer(name=name), shared.config, ways))
        await self.opened.enter_async_context(self.hypertool)
        await shared.settled()  # The first task must see the same tools as the last.
        if self.sources and all(source.problem for source in self.sources):
            raise ConfigError("No server started, so no task can be run. `hypertool doctor` checks them.")

    async def close(self) -> None:
        await self.opened.aclose()

    def own_servers(self) -> dict[str, Any]:
        """MCP servers to run inside this process, by name."""
        return {}

    @asynccontextmanager
    async def scene(self, task: AnyTask) -> AsyncIterator[Sequence[Source]]:
        """Sets the servers for the task, and gives those that it may use."""
        await self.set_up(task)
        yield self.sources

    async def set_up(self, task: Task) -> None:
        for block in task.setup:
            if not (outcome := await self.hypertool.execute(block)).ok:
                raise BrokenTask(f"Its setup failed: {outcome.text[:300]}")

    def runs_alone(self, task: AnyTask) -> bool:
        """Another task's writes would spoil this one's checks."""
        return bool(task.checks or task.setup)

    def note_call(self, task: AnyTask, event: CallFinished) -> None:
        """Hears of each of the task's calls as it ends."""

    def session(self, sources: Sequence[Source]) -> Session:
        """A fresh session, which has learned nothing from other tasks."""
        return Session(_Scoped(self.hypertool, sources), self.hypertool._open_portal(), lambda _: None)

    async def judge(self, task: AnyTask, exchanges: list[Exchange]) -> Fault | None:
        """Call it inside `scene`."""
        for number, check in enumerate(task.checks, 1):
            outcome = await self.hypertool.execute(check.code)
            if not outcome.ok:
                return Fault("wrong_state", f"Check {number} failed: {outcome.text[:300]}")
            if not same(outcome.value, check.equals, check.match):
                return Fault("wrong_state", f"Check {number} gave {brief(outcome.value)}, not {brief(check.equals)}.")
        answer = exchanges[-1].answer
        if not answer.strip():
            return Fault("wrong_answer", "The answer is empty.")
        if task.has_answer and not is_right(answer, task.answer, task.match):
            return Fault("wrong_answer", f"Expected {brief(task.answer)}.")
        return None


class _Scoped(Conversation):
    def __init__(self, hypertool: HyperTool, sources: Sequence[Source]) -> None:
        super().__init__(hypertool._shared, None, None, None)
        self.shapes, self._sources = Shapes(), sources

    def catalog(self) -> Catalog:
        if self._sources is self.shared.servers:  # Its description is then written once, and not for each task.
            return self.shared.catalog()
        if not (self._catalog and self._catalog.is_current()):
            self._catalog = Catalog(self._sources, self.shared.config.settings)
        return self._catalog


@dataclass(frozen=True, slots=True)
class Suite:
    name: str
    tasks: Sequence[Task]
    stage: Callable[[Config], Stage[Any]]


def without_servers(config: Config) -> Config:
    return config.model_copy(update={"servers": {}})
