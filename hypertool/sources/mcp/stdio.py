"""A server as a child process.

The SDK's own stdio transport keeps the process to itself. We need its id, so that it ends even if we are killed, and
its exit status and standard error, to say why it failed.
"""

import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from hypertool.config.model import StdioServer
from hypertool.reaper import Reaper, signal_group

_STDERR_KEPT = 2000
_GRACE_SECONDS = 1.0
_BROKEN = (anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)


class StdioTransport:
    def __init__(self, server: StdioServer, reaper: Reaper) -> None:
        self._server, self._reaper = server, reaper
        self._stderr = b""
        self._exit_status: int | None = None

    def last_words(self) -> str:
        """How the process ended, and the end of its standard error."""
        lines = self._stderr.decode(errors="replace").strip().splitlines()[-5:]
        status = "" if self._exit_status is None else f"It exited with status {self._exit_status}. "
        return (status + ("Its stderr ends: " + "\n".join(lines)[-400:] if lines else "")).strip()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        server = self._server
        environment = get_default_environment() | server.env
        command = shutil.which(server.command, path=environment.get("PATH")) if sys.platform == "win32" else None
        process = await anyio.open_process(
            [command or server.command, *server.args],
            stderr=PIPE,
            env=environment,
            cwd=server.cwd,
            start_new_session=True,
        )
        self._reaper.watch(process.pid)
        assert process.stdin and process.stdout and process.stderr
        incoming, read_stream = anyio.create_memory_object_stream[SessionMessage | Exception](0)
        write_stream, outgoing = anyio.create_memory_object_stream[SessionMessage](0)
        with incoming, read_stream, write_stream, outgoing:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_read_messages, process.stdout, incoming)
                tasks.start_soon(_write_messages, outgoing, process.stdin, incoming)
                tasks.start_soon(self._keep_stderr, process.stderr)
                try:
                    yield read_stream, write_stream
                finally:
                    with anyio.CancelScope(shield=True):
                        await self._end(process)
                    tasks.cancel_scope.cancel()

    async def _keep_stderr(self, stream: ByteReceiveStream) -> None:
        with suppress(*_BROKEN):
            async for chunk in stream:
                self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]

    async def _end(self, process: Process) -> None:
        assert process.stdin
        with suppress(*_BROKEN), anyio.move_on_after(_GRACE_SECONDS):
            await process.stdin.aclose()
        await _exit_of(process)
        self._exit_status = process.returncode
        signal_group(process.pid, force=False)
        await _exit_of(process)
        signal_group(process.pid, force=True)  # Also whatever it started.
        with suppress(*_BROKEN), anyio.move_on_after(_GRACE_SECONDS):
            await process.aclose()
        self._reaper.forget(process.pid)


async def _exit_of(process: Process) -> None:
    """Polls, because `wait` also waits for pipes that the server's own children may hold."""
    with anyio.move_on_after(_GRACE_SECONDS):
        while process.returncode is None:
            await anyio.sleep(0.005)


async def _read_messages(stdout: ByteReceiveStream, incoming: ObjectSendStream[SessionMessage | Exception]) -> None:
    unfinished = bytearray()
    with suppress(*_BROKEN):
        async with incoming:
            async for chunk in stdout:
                unfinished += chunk
                if b"\n" in chunk:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in lines:
                        try:
                            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        except ValueError:
                            continue  # Many servers log to stdout.
                        await incoming.send(SessionMessage(message))


async def _write_messages(
    outgoing: ObjectReceiveStream[SessionMessage], stdin: ByteSendStream, incoming: ObjectSendStream[Any]
) -> None:
    try:
        async for item in outgoing:
            await stdin.send(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
    except _BROKEN:
        await incoming.aclose()  # So that nobody waits for an answer.
