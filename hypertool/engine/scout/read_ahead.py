"""Sends a block's coming reads while it waits for a slow one. A scout says which those are.

The block runs unchanged, and takes an answer only for the very call that it makes. So a wrong forecast costs a read,
and never gives a wrong value. What could still differ from running in sequence is when a read was made. Therefore
nothing is sent past a call that may change the world or wait for it, and all waiting answers are dropped when the block
makes such a call, sleeps, asks a person, or gets a new answer to a repeated read.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

from hypertool.calls.record import CallRecord
from hypertool.catalog.tool import Tool
from hypertool.engine.scout.client import RunningBlock, ScoutClient, tool_for
from hypertool.engine.scout.trail import Place, answer_from, place_of
from hypertool.errors import NotSent
from hypertool.sources.base import Result
from hypertool_sandbox.protocol import Answer, CallRequest, Failure, Met

SLOW_SECONDS = 0.005  # A scout's pass takes about as long as a faster call.
_MAX_AGE = 10.0  # An answer that has waited so many seconds is read again.
_MAX_SCOUTS = 16
_PASS_SECONDS = 1.0  # On top of the time that the block has run, up to the next figure.
_MAX_PASS_SECONDS = 10.0
_ROUNDS_AHEAD = 4  # The block is at most so many times `concurrency` calls behind.


@dataclass(slots=True)
class _Coming:
    met: Met
    place: Place
    tool: Tool | None


class ReadAhead:
    """Serves one run of a block, which tells it of each call and each answer."""

    def __init__(self, block: RunningBlock) -> None:
        self._block = block
        self._path = block.path
        self._width = block.path.config.settings.limits.concurrency
        self._began = time.perf_counter()
        self._waits_for: tuple[int, float] | None = None  # The request that holds the block up, and since when.
        self._was_sent_ahead = False  # That request was.
        self._pauses = 0
        self._is_slow = self._is_closed = False
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._scout: ScoutClient | None = None
        self._has_news = asyncio.Event()
        self._is_waiting = asyncio.Event()
        self._is_whole = False
        self._drops = 0
        self._coming: deque[_Coming] = deque()
        self._sent: dict[Place, CallRecord] = {}
        self._answered_at: dict[Place, float] = {}
        self._out: set[asyncio.Task[Result | None]] = set()
        self._first_answers: dict[str, int | None] = {}  # By key: a hash of the answer, or None if they have differed.
        self._answers_seen = 0
        self._wasted = self._strays = 0

    def on_call(self, request: CallRequest, tool: Tool, *, is_writing: bool) -> CallRecord | None:
        """Returns the read that was sent ahead for this call, if there is one."""
        if self._is_closed:
            return None
        if request.pauses != self._pauses or _is_barrier(tool):
            self._pauses = request.pauses
            self.drop()
        if not request.is_alone or is_writing or _is_barrier(tool) or self._path.attempt.rehearsal:
            self._waits_for = None
            # A scout's tasks end in another order than the block's, so it may have taken this call for a lone one.
            return self._take(self._block.trail.place(request.id)) if self._sent else None
        now = time.perf_counter()
        self._waits_for = request.id, now
        if not self._is_slow and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._on_timer)
        if not self._task:
            return None
        place = self._block.trail.place(request.id)
        record = self._take(place)
        self._was_sent_ahead = bool(record)
        if not record:
            self._is_whole = self._is_whole and any(each.place == place for each in self._coming)
            self._has_news.set()
        asyncio.get_running_loop().call_soon(self._send_more)  # The block's own call goes first.
        return record

    def _take(self, place: Place) -> CallRecord | None:
        now = time.perf_counter()
        if now - self._answered_at.pop(place, now) > _MAX_AGE:
            self._drop_answers()
        return self._sent.pop(place, None)

    def on_answer(self, id: int, error: Failure | None) -> None:
        if error and error.type == "ToolTimeout":
            self.close()
        if self._waits_for and self._waits_for[0] == id:
            if not self._was_sent_ahead:
                self._is_slow = self._is_slow and time.perf_counter() - self._waits_for[1] >= SLOW_SECONDS
            self._waits_for = None
        if self._task:
            self._notice_answers()

    def _notice_answers(self) -> None:
        for answer in self._block.trail.answers_from(self._answers_seen):
            self._answers_seen += 1
            self._notice(answer)

    def _notice(self, answer: Answer) -> None:
        self._has_news.set()
        self._is_whole = self._is_whole and not answer.error
        digest = hash((bytes(answer.content), answer.error and answer.error.message))
        if self._first_answers.setdefault(answer.key, digest) != digest:
            self._first_answers[answer.key] = None
            self._drop_answers()

    def drop(self) -> None:
        """Nothing more is sent until the block's next call."""
        self._waits_for = None
        if self._task:
            self._drop_answers()

    def _drop_answers(self) -> None:
        for place, record in self._sent.items():
            self._path.discard(record)
            self._wasted += record.sent
            if self._scout:
                self._scout.forget(place)
        self._sent.clear()
        self._answered_at.clear()
        self._coming.clear()
        self._strays = 0
        self._drops += 1
        self._is_whole = False
        self._has_news.set()

    def close(self) -> None:
        self._is_closed = True
        self.drop()
        if self._timer:
            self._timer.cancel()
        if self._task:
            self._task.cancel()

    async def closed(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def _on_timer(self) -> None:
        self._timer = None
        if not self._waits_for:
            return
        if (left := self._waits_for[1] + SLOW_SECONDS - time.perf_counter()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._on_timer)
            return
        self._is_slow = True
        if not self._task and self._block.pool.scouts < _MAX_SCOUTS:
            self._task = self._path.spawn(self._run_scout())
            self._notice_answers()
            self._has_news.set()
        self._send_more()

    async def _run_scout(self) -> None:
        listed = 3 * _ROUNDS_AHEAD * self._width
        self._scout = scout = ScoutClient(self._block, max_calls=listed, max_guesses=self._width - 1)
        self._block.pool.scouts += 1
        try:
            if await scout.start():
                while await self._make_pass(scout, listed):
                    self._send_more()
        finally:
            self._block.pool.scouts -= 1
            self._scout = None
            scout.end()

    async def _make_pass(self, scout: ScoutClient, listed: int) -> bool:
        while self._is_whole or not (self._has_news.is_set() and self._waits_for and self._is_slow):
            self._is_waiting.clear()
            await self._is_waiting.wait()
        self._has_news.clear()
        drops = self._drops
        forecast = await scout.forecast(min(_PASS_SECONDS + time.perf_counter() - self._began, _MAX_PASS_SECONDS))
        if forecast and drops == self._drops:
            self._coming = deque(_Coming(met, place_of(met), self._tool_of(met)) for met in forecast.calls)
            self._is_whole = forecast.is_whole and not self._has_news.is_set()
            if len(forecast.calls) < listed:
                self._strays = len(self._sent.keys() - {each.place for each in self._coming})
        return bool(forecast)

    def _tool_of(self, met: Met) -> Tool | None:
        with suppress(NotSent):
            return tool_for(met.request, self._block.catalog)
        return None

    def _send_more(self) -> None:
        if not (self._waits_for and self._is_slow):
            return
        self._is_waiting.set()
        trail = self._block.trail
        self._coming = deque(each for each in self._coming if not trail.has(each.place))
        # Reads in vain narrow the window, so that they stay a small share of the block's calls.
        widest = _ROUNDS_AHEAD * self._width
        window = widest + min(0, len(self._path.records) // 10 - 2 * (self._wasted + self._strays))
        room = self._width - len(self._out) - (not self._was_sent_ahead)
        for each in islice(self._coming, max(window, 0)):
            tool = each.tool
            if room <= 0 or not tool or _is_barrier(tool) or each.met.request.pauses != self._pauses:
                break
            if tool.may_send_ahead and self._is_wanted(each) and len(self._sent) < 2 * widest:
                room -= self._send(each, tool)

    def _is_wanted(self, coming: _Coming) -> bool:
        key, number = coming.place
        if coming.met.is_vague or not coming.met.request.is_alone or coming.place in self._sent:
            return False
        return not number or self._first_answers.get(key) is not None

    def _send(self, coming: _Coming, tool: Tool) -> bool:
        request = coming.met.request
        if not (record := self._path.send_ahead(tool, request.args, request.kwargs)):
            return False
        assert record.ahead
        self._sent[coming.place] = record
        self._out.add(record.ahead)
        record.ahead.add_done_callback(partial(self._on_read, coming, record))
        return True

    def _on_read(self, coming: _Coming, record: CallRecord, task: asyncio.Task[Result | None]) -> None:
        self._out.discard(task)
        if not task.cancelled() and task.exception():  # The server may have too much to do, and in sequence may not.
            self.close()
        elif self._sent.get(coming.place) is record and not task.cancelled():
            self._answered_at[coming.place] = time.perf_counter()
            # What `after_call` would remove must not reach a worker, and it sees only what the block takes.
            if self._scout and not self._path.hooks.after and (result := task.result()):
                answer = answer_from(coming.place, coming.met.request, record.tool, result)
                self._scout.tell(answer)
                self._notice(answer)
        self._send_more()


def _is_barrier(tool: Tool) -> bool:
    """Whether a read that comes after a call to `tool` must really be made after it."""
    return not tool.read_only or tool.info.is_code or tool.may_ask or tool.waits
