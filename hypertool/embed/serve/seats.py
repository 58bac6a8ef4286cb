"""The sessions of a server: who has one, for how long, and who must give way."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field

from hypertool.embed.serve.exchange import Exchange
from hypertool.runtime import HyperTool
from hypertool.session import Session

_REMEMBERED = 10_000  # So many transport sessions can still be told that their variables are gone.
_GONE = "Its variables are gone, and this block was not run."


class Refused(Exception):
    """The block was not run. The message is for the model."""


@dataclass(eq=False)
class Seat:
    session: Session
    handle: str | None = field(default=None, repr=False)
    resumed: bool = False
    last_used: float = field(default_factory=time.monotonic)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    exchanges: set[Exchange] = field(default_factory=set)  # Running, waiting or parked.


class Seats:
    def __init__(self, hypertool: HyperTool, most: int, idle_seconds: float) -> None:
        self._hypertool, self._most, self._idle_seconds = hypertool, most, idle_seconds
        self._seats: dict[tuple[str, str], Seat] = {}  # By kind of key, and key: a handle is no transport's id.
        self._lost: dict[str, None] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def find(self, handle: str | None, transport: str | None) -> Seat:
        """The session with this handle; else the transport's own; else a new one."""
        self.expire()
        if handle:
            seat = self._seats.get(("handle", handle))
            if not seat:
                raise Refused(
                    f"That session has expired, or is unknown here. {_GONE} Leave `session` out to start a new one."
                )
        elif transport is None:
            handle = secrets.token_hex(16)
            return self._open(("handle", handle), handle)
        elif transport in self._lost:
            del self._lost[transport]
            raise Refused(f"This session has expired. {_GONE} The next block starts a new one.")
        elif not (seat := self._seats.get(("transport", transport))):
            return self._open(("transport", transport), None)
        seat.resumed, seat.last_used = True, time.monotonic()
        return seat

    def _open(self, key: tuple[str, str], handle: str | None) -> Seat:
        if len(self._seats) >= self._most:
            spare = next((key for key, seat in self._seats.items() if not seat.resumed and not seat.exchanges), None)
            if not spare:
                raise Refused(
                    f"This server is full: its {self._most} sessions are all in use, and this block was not run. "
                    "Try again later."
                )
            self._take_back(spare)
        session = self._hypertool.session()
        conversation = session._conversation
        conversation.shapes = conversation.shapes.private()  # Even the keys of a result may be one user's data.
        self._seats[key] = seat = Seat(session, handle)
        return seat

    def expire(self) -> None:
        earliest = time.monotonic() - self._idle_seconds
        for key in [key for key, seat in self._seats.items() if seat.last_used < earliest and not seat.exchanges]:
            self._take_back(key)

    def _take_back(self, key: tuple[str, str]) -> None:
        self._close(key)
        if key[0] == "transport":
            self._lost[key[1]] = None
            if len(self._lost) > _REMEMBERED:
                del self._lost[next(iter(self._lost))]

    def leave(self, transport: str) -> None:
        self._lost.pop(transport, None)
        self._close(("transport", transport))

    def _close(self, key: tuple[str, str]) -> None:
        if seat := self._seats.pop(key, None):
            for exchange in seat.exchanges:
                exchange.task.cancel()
            self._closing.add(closing := asyncio.create_task(seat.session.__aexit__()))
            closing.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for key in list(self._seats):
            self._close(key)
        await asyncio.gather(*self._closing)
