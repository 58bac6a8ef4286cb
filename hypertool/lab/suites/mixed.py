"""The mixed suite: as many tasks that need no tool, as need one block, and as need the loop. It is for `auto`.

A task's family is the cheapest way that can solve it. The last two kinds are compose's tasks, told apart by the number
of blocks in their solutions.
"""

import calendar
from collections.abc import Iterator
from itertools import islice
from random import Random

from hypertool.lab.suites.compose import fixed_tasks
from hypertool.lab.suites.compose.family import NAME
from hypertool.lab.suites.world import WorldTask
from hypertool.lab.tasks import asking_only_the_answer

_PER_KIND = 35
_CAPITALS = {"Japan": "Tokyo", "Kenya": "Nairobi", "Peru": "Lima", "Norway": "Oslo", "Egypt": "Cairo"}
_OPPOSITES = {"heavy": "light", "early": "late", "buy": "sell", "import": "export", "north": "south"}


class DirectTask(WorldTask):
    """A task that common knowledge answers."""

    @property
    def needs_tools(self) -> bool:
        return False


def mixed_tasks() -> list[WorldTask]:
    direct = [
        DirectTask(id=f"direct-{number}", family="direct", question=asking_only_the_answer(text), answer=it, match=NAME)
        for number, (text, it) in enumerate(islice(_direct_questions(), _PER_KIND), 1)
    ]
    composed = fixed_tasks()
    one_block = [task.model_copy(update={"family": "one block"}) for task in composed if len(task.solution) == 1]
    loop = [task.model_copy(update={"family": "loop"}) for task in composed if len(task.solution) > 1]
    return [task for three in zip(direct, one_block, loop, strict=False) for task in three]


def _direct_questions() -> Iterator[tuple[str, str | int]]:
    """Some share words with the bundled tools, as real questions will."""
    random = Random(0)
    numbers = random.sample(range(3, 20), 2 * len(_CAPITALS))
    months = random.sample(range(1, 12), len(_CAPITALS))
    for (country, capital), (word, opposite) in zip(_CAPITALS.items(), _OPPOSITES.items(), strict=True):
        first = numbers.pop()
        second = numbers.pop()
        month = months.pop()
        yield f"What is {first} times {second}?", first * second
        yield f"How many minutes are there in {first} hours?", first * 60
        yield f"What is the capital of {country}?", capital
        yield f'What is the opposite of "{word}"?', opposite
        yield f"Which month comes after {calendar.month_name[month]}?", calendar.month_name[month + 1]
        yield f"A price of {first * 100} rises by {second} percent. What is it then?", first * (100 + second)
        yield f"A train goes {first * 10} km an hour. What distance is that in {second} hours?", first * 10 * second
