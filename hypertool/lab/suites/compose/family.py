"""The parts that a family of tasks is written with.

A family is a function under `@family(kind)`. It takes a `Draw`, picks values with it, and returns a `Draft`. If the
values make a poor task, `Redraw` is raised and the family is called again. Answers come from SQL on the world's
database, and never from the solution or the servers' code, so a fault in either shows as a failed task.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import acos, cos, radians, sin
from random import Random
from textwrap import dedent
from typing import Any, TypeVar

from hypertool.lab.tasks import Match, asking_only_the_answer
from hypertool_servers.world import Row, World

Item = TypeVar("Item")
NAME = Match(ignore_case=True)
NAMES = Match(ignore_case=True, any_order=True)
CENTS = Match(tolerance=0.011, ignore_case=True)  # The last digit depends on where one rounds.

_EVERY = """\
def every(tool, **arguments):
    page, items = 1, []
    while page:
        found = tool(page=page, per_page=50, **arguments)
        items, page = items + found["items"], found["next_page"]
    return items
"""


class Redraw(Exception):
    """These values make a task with no answer, or with more than one."""


class Draft:
    """A question, its answer, and the blocks that solve it.

    A block that calls the paging helper `every` gets its definition put in front.
    """

    def __init__(self, question: str, answer: Any, *blocks: str, match: Match = NAME) -> None:
        self.question = asking_only_the_answer(question)
        self.answer = answer
        self.match = match
        self.blocks = [_EVERY * ("every(" in block) + dedent(block).strip() for block in blocks]


class Draw:
    """Queries one world and picks random values from it. A query that finds too little raises `Redraw`."""

    def __init__(self, world: World, random: Random) -> None:
        self.world = world
        self.random = random

    def pick(self, choices: Sequence[Item]) -> Item:
        return self.random.choice(choices)

    def rows(self, sql: str, *values: Any, at_least: int = 1) -> list[Row]:
        if len(rows := self.world.rows(sql, *values)) < at_least:
            raise Redraw
        return rows

    def row(self, sql: str, *values: Any) -> Row:
        """Returns one of the query's rows at random."""
        # The rows are sorted, so that the draw doesn't depend on SQLite's query plan.
        return self.pick(sorted(self.rows(sql, *values), key=repr))

    def column(self, sql: str, *values: Any, at_least: int = 1) -> list[Any]:
        """Returns the first column of every row."""
        return [next(iter(row.values())) for row in self.rows(sql, *values, at_least=at_least)]

    def pairs(self, sql: str, *values: Any) -> dict[Any, Any]:
        """Returns a query's two columns as a dict."""
        return dict(tuple(row.values()) for row in self.rows(sql, *values))

    def value(self, sql: str, *values: Any) -> Any:
        """Returns the first column of the first row, which must not be null."""
        if (value := self.column(sql, *values)[0]) is None:
            raise Redraw
        return value

    def company(self) -> Row:
        return self.row("SELECT * FROM companies")

    def tickers(self, count: int) -> list[str]:
        return self.random.sample(self.column("SELECT ticker FROM companies ORDER BY 1"), count)

    def sector(self) -> str:
        return str(self.row("SELECT DISTINCT sector FROM companies")["sector"])

    def repo(self) -> str:
        return str(self.row("SELECT full_name FROM repositories WHERE NOT archived")["full_name"])

    def day(self, first: str = "2025-01-01", last: str = "2025-06-30") -> str:
        """Returns a random trading day in the range."""
        return str(self.row("SELECT DISTINCT date FROM rates WHERE date BETWEEN ? AND ?", first, last)["date"])

    def km(self, first_id: str, second_id: str) -> float:
        """Returns the distance by the law of cosines, as an independent check on the server's haversine formula."""
        sql = "SELECT latitude, longitude FROM places WHERE place_id = ?"
        (a, x), (b, y) = (map(radians, self.rows(sql, each)[0].values()) for each in (first_id, second_id))
        return 6371 * acos(min(sin(a) * sin(b) + cos(a) * cos(b) * cos(x - y), 1))


def best(scores: dict[Item, Any], margin: float = 0) -> Item:
    """Returns the key with the highest score. It raises `Redraw` unless that beats a runner-up by over `margin`."""
    first, *rest = sorted(scores, key=scores.__getitem__, reverse=True)
    if not rest or scores[first] - scores[rest[0]] <= margin:
        raise Redraw
    return first


def between(text: str, before: str, after: str) -> str:
    return text.partition(before)[2].partition(after)[0]


Maker = Callable[[Draw], Draft]


@dataclass(frozen=True, slots=True)
class Family:
    name: str  # This is the kind and the function's name, as in "join/based_in".
    make: Maker
    held_out: bool  # A held-out family is tested, but never trained on.


FAMILIES: list[Family] = []


def family(kind: str, *, held_out: bool = False) -> Callable[[Maker], Maker]:
    """Registers the decorated function in `FAMILIES`."""

    def register(make: Maker) -> Maker:
        FAMILIES.append(Family(f"{kind}/{make.__name__}", make, held_out))
        return make

    return register
