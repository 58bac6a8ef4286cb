"""Turns what happens in sessions into records, and hands them to sinks: a file, the terminal."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import msgspec

from hypertool.blocks.conversation import Conversation
from hypertool.catalog.catalog import Catalog
from hypertool.config.model import Config
from hypertool.events import BlockFinished, BlockStarted, CallFinished, CallStarted, Event
from hypertool.outcome import Call, Outcome
from hypertool.runtime import HyperTool
from hypertool.session import Session
from hypertool.traces import records
from hypertool.traces.file import TraceFile
from hypertool.traces.records import Record
from hypertool_sandbox.plain import sendable

Sink = Callable[[Record], None]
_SHOWS_RETURNS = ("describe_tool", "search_tools", "help")


@contextmanager
def recording(hypertool: HyperTool, path: str | os.PathLike[str] | None, *sinks: Sink) -> Iterator[None]:
    """Records each session that `hypertool` makes from now on. With no path and no sink, it does nothing."""
    sinks = (*sinks, TraceFile(path)) if path is not None else sinks
    if not sinks:
        yield
        return
    recorder = Recorder(hypertool._shared.config, *sinks)
    hypertool._on_session.append(recorder.follow)  # Events don't name their session, so each needs its own listener.
    try:
        yield
    finally:
        hypertool._on_session.remove(recorder.follow)
        recorder.sinks = ()


def record(session: Session, entry: Record) -> None:
    """Adds a line to each trace that follows `session`."""
    for listener in session._conversation.listeners:
        if isinstance(listener, _Tape):
            listener.write(entry)


class Recorder:
    def __init__(self, config: Config, *sinks: Sink) -> None:
        self.sinks, self.call_ids = sinks, itertools.count(1)
        self._config, self._began, self._sessions = config, time.perf_counter(), itertools.count(1)
        self._catalogs: dict[bytes, int] = {}
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.write(records.Header(records.VERSION, started, config.settings.model_dump(mode="json")), 0)

    def follow(self, session: Session) -> None:
        session._conversation.listeners.append(_Tape(self, session._conversation, next(self._sessions)))

    def write(self, entry: Record, session: int) -> None:
        entry = msgspec.structs.replace(entry, at=round(time.perf_counter() - self._began, 6), session=session)
        try:
            entry = _masked(entry, self._config.mask) if self._config.secrets else entry
            for sink in self.sinks:
                try:
                    sink(entry)
                except UnicodeError:  # Half of a character, which JSON in UTF-8 can't hold.
                    sink(_masked(entry, sendable))
        except Exception:  # Watching a run must not change how it goes.
            logging.getLogger("hypertool").exception("A %s record could not be written.", type(entry).__name__)

    def catalog_id(self, catalog: Catalog) -> int:
        servers = [
            records.ServerEntry(
                source.name,
                [
                    records.ToolEntry(*(getattr(tool, field) for field in records.ToolEntry.__struct_fields__))
                    for tool in source.tools
                ],
                source.problem,
            )
            for source in catalog.servers.values()
        ]
        key = msgspec.json.encode(_masked(servers, sendable))
        if key not in self._catalogs:
            self._catalogs[key] = len(self._catalogs) + 1
            self.write(records.Catalog(self._catalogs[key], servers), 0)
        return self._catalogs[key]


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Before it is JSON, in which a secret may be spelled with escapes."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {_masked(key, mask): _masked(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, mask) for item in value]
    if isinstance(value, msgspec.Struct):
        return type(value)(**{name: _masked(getattr(value, name), mask) for name in value.__struct_fields__})
    return value


class _Tape:
    """One session's listener."""

    def __init__(self, recorder: Recorder, conversation: Conversation, number: int) -> None:
        self._recorder, self._conversation, self._number = recorder, conversation, number
        self._catalog: tuple[Catalog, int] | None = None
        self._journal = conversation._journal
        self._returns: records.Returns = {}
        self._reads_manual = False
        self._block_began: float | None = None
        self._block_catalogs: list[int] = []  # As the block was sent, and as it first called or ended.
        self._running: dict[int, tuple[int, dict[str, Any]]] = {}  # By the identity of the `Call`.
        self._ended: list[tuple[int, Call]] = []

    def write(self, entry: Record) -> None:
        self._catalog_id()
        self._recorder.write(entry, self._number)

    def __call__(self, event: Event) -> None:
        if not self._recorder.sinks:
            return
        if isinstance(event, BlockStarted):
            self._block_started(event)
        elif isinstance(event, CallStarted):
            self._call_started(event.call)
        elif isinstance(event, CallFinished):
            self._call_finished(event)
        elif isinstance(event, BlockFinished):
            self._block_finished(event.outcome)

    def _catalog_id(self) -> int:
        catalog = self._conversation.catalog()
        if not self._catalog or self._catalog[0] is not catalog:
            self._catalog = catalog, self._recorder.catalog_id(catalog)
        return self._catalog[1]

    def _changed_returns(self) -> records.Returns:
        """Learned shapes come from earlier runs too, so a replay can't work them out. Most sessions never ask."""
        if not self._reads_manual:
            return {}
        now = {tool.name: self._conversation.shapes.returns(tool) for tool in self._conversation.catalog().tools}
        before, self._returns = self._returns, now
        return {name: shown for name, shown in now.items() if before.get(name) != shown}

    def _block_started(self, event: BlockStarted) -> None:
        journal, policy = self._conversation._journal, self._conversation._policy
        self._reads_manual |= any(helper in event.code for helper in _SHOWS_RETURNS)
        block = records.Block(event.code, self._catalog_id(), event.variables, event.reuse)
        block.policy = policy.model_dump(mode="json") if policy else None
        block.reset = journal is not self._journal
        block.expired = bool(journal.entries) and time.monotonic() > journal.expires
        block.returns = self._changed_returns()
        self._journal, self._block_began, self._block_catalogs = journal, time.perf_counter(), [block.catalog]
        self.write(block)

    def _note_catalog(self) -> None:
        if len(self._block_catalogs) == 1:
            self._block_catalogs.append(self._catalog_id())

    def _call_started(self, call: Call) -> None:
        self._note_catalog()
        number = next(self._recorder.call_ids)
        self._running[id(call)] = number, call.arguments
        self.write(records.Call(number, call.tool, call.arguments))

    def _call_finished(self, event: CallFinished) -> None:
        call = event.call
        number, written = self._running.pop(id(call))
        if self._block_began is not None:
            self._ended.append((number, call))
        sent = None if call.arguments == written else call.arguments
        seconds = round(call.seconds, 6)
        self.write(records.Result(number, call.status, seconds, sent, event.result, call.error, event.error_kind))

    def _block_finished(self, outcome: Outcome) -> None:
        # An outcome may hold a copy of a call, but that shares its arguments.
        seen = {id(call.arguments) for _, call in self._ended}
        for call in outcome.calls:
            if id(call.arguments) not in seen:  # The block ended before this one began.
                self._call_started(call)
                self._call_finished(CallFinished(call, None, None))
        seconds = round(time.perf_counter() - (self._block_began or 0), 6)
        entry = records.Outcome(outcome.ok, outcome.text, seconds, outcome.value, outcome.printed)
        if error := outcome.error:
            entry.error = records.Failure(error.type, error.message, error.line, error.hint)
        self._note_catalog()
        entry.catalog = self._block_catalogs[-1] if len(set(self._block_catalogs)) > 1 else None
        entry.unused = [number for number, call in self._ended if call.status == "unused"]
        entry.returns = self._changed_returns()
        self._block_began, self._ended = None, []
        self.write(entry)
