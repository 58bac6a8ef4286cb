"""`HyperTool`: starts the servers and the workers, and hands out sessions."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from hypertool.blocks.conversation import Conversation
from hypertool.blocks.shared import Shared
from hypertool.config.load import ConfigSource, load, validated
from hypertool.config.model import Policy
from hypertool.errors import ConfigError
from hypertool.outcome import Approver, Elicitor, Outcome, ProgressHandler
from hypertool.portal import LoopThread, Portal
from hypertool.session import Session
from hypertool.sources.local import LOCAL, LocalSource
from hypertool.telemetry import Spans
from hypertool.workers.pool import Isolation


class HyperTool:
    """Use it once, in `async with`, or in `with` where there is no event loop.

    `config` is the path of an MCP file, a dict of the same shape, or None for no servers. `tools` are Python functions,
    which form the server `local`. `approve` decides the calls that an `ask` rule holds. `progress` hears how far a
    server's calls have come, and `elicit` answers its questions. `demo=True` takes the bundled servers, whose data is
    synthetic, in place of the config's.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        tools: Iterable[Callable[..., Any]] | None = None,
        approve: Approver | None = None,
        progress: ProgressHandler | None = None,
        elicit: Elicitor | None = None,
        demo: bool = False,
    ) -> None:
        self._config = load(config).with_bundled_servers() if demo else load(config)
        self._shared = Shared(self._config, self._local_source(tools, None), approve)
        self._shared.progress, self._shared.elicit = progress, elicit
        self._sessions: set[Session] = set()
        self._on_session: list[Callable[[Session], None]] = []
        self._portal: Portal | None = None
        self._thread: LoopThread | None = None
        self._closing: asyncio.Task[None] | None = None

    def _local_source(
        self, tools: Iterable[Callable[..., Any]] | None, inherited: LocalSource | None
    ) -> LocalSource | None:
        if callable(tools):
            raise ConfigError("tools= takes a list of functions: write tools=[function].")
        functions = list(tools or ())
        if functions and LOCAL in self._config.servers:
            raise ConfigError(
                f"The config has a server named {LOCAL!r}, which is the name for tools=. Rename that server."
            )
        return LocalSource(functions, inherited) if functions else None

    @property
    def isolation(self) -> Isolation:
        """What really confines blocks here: `confined`, `walls` and `gaps`."""
        self._open_portal()
        return self._shared.pool.isolation

    def session(
        self,
        *,
        tools: Iterable[Callable[..., Any]] | None = None,
        approve: Approver | None = None,
        progress: ProgressHandler | None = None,
        elicit: Elicitor | None = None,
        policy: Mapping[str, Any] | None = None,
    ) -> Session:
        """A new session. Its `tools` add to this HyperTool's, and its `policy` can only tighten the rules."""
        portal = self._open_portal()
        tighter = None if policy is None else validated(Policy, policy, "policy")
        conversation = Conversation(self._shared, self._local_source(tools, self._shared.local), tighter, approve)
        conversation.progress, conversation.elicit = progress or conversation.progress, elicit or conversation.elicit
        if self._config.settings.telemetry:
            conversation.listeners.append(Spans())
        self._sessions.add(session := Session(conversation, portal, self._sessions.discard))
        for watcher in self._on_session:
            watcher(session)
        return session

    async def execute(self, code: str, *, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Runs one block in a throwaway session."""
        async with self.session() as session:
            return await session.execute(code, variables=variables)

    def execute_sync(self, code: str, *, variables: Mapping[str, Any] | None = None) -> Outcome:
        """`execute`, for code that is not on HyperTool's event loop."""
        return self._open_portal().call_sync(self.execute(code, variables=variables))

    def _open_portal(self) -> Portal:
        if self._closing:
            raise RuntimeError("This HyperTool is closed.")
        if not self._portal:
            raise RuntimeError(
                "Open HyperTool first: `async with HyperTool(...) as ht`, or `with HyperTool(...) as ht`."
            )
        return self._portal

    def _check_unused(self) -> None:
        if self._portal:
            raise RuntimeError("A HyperTool can be opened only once. Make a new one.")

    async def __aenter__(self) -> Self:
        self._check_unused()
        self._portal = Portal(asyncio.get_running_loop())
        try:
            await self._shared.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        try:
            await asyncio.gather(*(session.__aexit__() for session in self._sessions))
        finally:
            await self._shared.close()

    def __enter__(self) -> Self:
        self._check_unused()
        self._thread = LoopThread()
        try:
            return self._thread.call_sync(self.__aenter__())
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        assert self._thread
        try:
            self._thread.call_sync(self.__aexit__())
        finally:
            self._thread.stop()
