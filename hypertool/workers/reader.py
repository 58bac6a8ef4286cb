"""Has a worker read Python files for the host, which never parses any."""

import asyncio

import msgspec

from hypertool.errors import ConfigError
from hypertool.workers.pool import Pool
from hypertool.workers.worker import Worker
from hypertool_sandbox.protocol import Definition, Describe, Done, FromWorker

_SECONDS = 30
_UNREADABLE = "the worker could not read it"


class _Reading:
    def __init__(self) -> None:
        self.answer: asyncio.Future[FromWorker | None] = asyncio.get_running_loop().create_future()

    def on_message(self, message: FromWorker | None) -> None:
        if not self.answer.done():
            self.answer.set_result(message)

    def on_death(self, cause: str | None) -> None:
        self.on_message(None)


async def describe_files(pool: Pool, sources: dict[str, str]) -> dict[str, Definition | str]:
    """A file that kills its reader costs only itself."""
    found: dict[str, Definition | str] = {}
    worker = None
    try:
        for name, source in sources.items():
            try:
                worker = worker if worker and worker.alive else await pool.take()
                found[name] = await _describe(worker, name, source)
            except ConfigError:
                found[name] = _UNREADABLE
    finally:
        if worker:
            worker.end()
    return found


async def _describe(worker: Worker, name: str, source: str) -> Definition | str:
    worker.occupant = reading = _Reading()
    worker.send(Describe(name, source))
    try:
        answer = await asyncio.wait_for(reading.answer, _SECONDS)
        if isinstance(answer, Done):
            return answer.error.message[:300] if answer.error else msgspec.convert(answer.value, Definition)
    except (TimeoutError, msgspec.ValidationError):
        pass
    worker.end()
    return _UNREADABLE
