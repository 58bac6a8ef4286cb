"""The worlds suite: each task is about a small world of its own, so a model can learn the interface and nothing else.

A task is made in four steps. A world is made up (`world.py`), and a program is drawn that suits it (`draw.py`). SQL
works out the answer (`oracle.py`). The program is then written as a question (`wording.py`) and as a solution
(`code.py`). Some training solutions first look at a row or a note, and some first make a mistake (`mistakes.py`).

Every test task uses names that are kept out of training. Two of the three families also use programs that are.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from itertools import count
from random import Random

from hypertool.config.model import Config
from hypertool.lab.environment import Environment, Episode, Fault, without_servers
from hypertool.lab.suites.worlds.code import commented, lines_of, literal
from hypertool.lab.suites.worlds.draw import Draw, Redraw, draw_operators, twins_of
from hypertool.lab.suites.worlds.mistakes import spoiled
from hypertool.lab.suites.worlds.names import Names
from hypertool.lab.suites.worlds.oracle import Oracle
from hypertool.lab.suites.worlds.program import Filter, Operator, Program
from hypertool.lab.suites.worlds.server import WorldSource, sources_of
from hypertool.lab.suites.worlds.wording import note_holding, question_of
from hypertool.lab.suites.worlds.world import World, WorldMaker
from hypertool.lab.tasks import Match, Task
from hypertool.sources.base import Source

# Each family has its depths, and says whether its programs have a held-out pair of operators.
FAMILIES = {
    "new_names": ((1, 2, 3, 4), False),
    "held_out_pairs": ((3, 4), True),
    "deeper": ((5, 6), False),
}
_PER_FAMILY = 100
_TRAINING_DEPTHS = {1: 2, 2: 3, 3: 3, 4: 2}  # Each depth has its weight.
# These are shares of the tasks that could be of each kind.
_ONE_ROW = 0.4
_SOME_ROWS = 0.12
_HIDDEN_SHAPE = 0.07
_FROM_A_NOTE = 0.12
_MISTAKEN = 0.12
_WITH_TWIN = 0.25
_DRAWS_PER_WORLD = 12
_WORLDS_PER_PROGRAM = 10
_ROUNDING = 0.006  # A mean is asked for to 2 decimals.


class MadeUpTask(Task):
    """A task with its own world."""

    world: World
    is_mistaken: bool = False

    @property
    def shows_mending(self) -> bool:
        return self.is_mistaken


class MadeUpEnvironment(Environment[MadeUpTask]):
    """Serves each task's own world. No task asks for a write, so any write fails it."""

    resets = True

    def __init__(self, config: Config) -> None:
        super().__init__(without_servers(config))
        self._servers: list[WorldSource] = []

    @property
    def sources(self) -> list[Source]:
        return list(self._servers)

    @asynccontextmanager
    async def prepared(self, task: MadeUpTask) -> AsyncIterator[Sequence[Source]]:
        self._servers = sources_of(task.world)
        yield self.sources

    async def judge(self, task: MadeUpTask, episodes: list[Episode]) -> Fault | None:
        if any(server.deleted for server in self._servers):
            return Fault("wrong_state", "An extra write: a row was deleted.")
        return await super().judge(task, episodes)


def fixed_tasks() -> list[MadeUpTask]:
    """Returns the test set, which is the same on every run."""
    tasks = list[MadeUpTask]()
    for family, (depths, held_out) in FAMILIES.items():
        for number in range(_PER_FAMILY):
            name = f"{family}-{number + 1}"
            tasks += _tasks(name, family, depths[number % len(depths)], held_out=held_out, for_tests=True)
    return tasks


def training_tasks() -> Iterator[MadeUpTask]:
    """Yields tasks without end. A twin comes directly after the task that it differs from in one word."""
    random = Random(0)
    for number in count(1):
        depth = random.choices(list(_TRAINING_DEPTHS), list(_TRAINING_DEPTHS.values()))[0]
        yield from _tasks(f"world-{number}", f"depth_{depth}", depth, held_out=False, for_tests=False)


def match_for(program: Program) -> Match:
    return Match(tolerance=_ROUNDING * (program.reduce.how == "mean"), any_order=True)


def _tasks(name: str, family: str, depth: int, *, held_out: bool, for_tests: bool) -> Iterator[MadeUpTask]:
    """Yields the task of this name, and in training perhaps its twin."""
    random = Random(name)
    maker, program = _world_and_program(random, depth, held_out=held_out, for_tests=for_tests)
    world = maker.world
    look = ""
    if not program.fetch.keys and program.reduce.field and random.random() < _HIDDEN_SHAPE:
        maker.hide_main_shape()
    elif random.random() < _FROM_A_NOTE:
        program, look = _with_note(program, maker, random)
    wording = random.random()
    with closing(Oracle(world)) as oracle:
        twins = list(twins_of(program, oracle)) if not for_tests and random.random() < _WITH_TWIN else []
        for suffix, each in zip(("", "-twin"), [program, *random.sample(twins, len(twins))], strict=False):
            question, clauses = question_of(each, world, wording)
            code = lines_of(each, world)
            lines = commented(code, clauses, each, world)
            blocks = ["\n".join(lines)]
            is_mistaken = False
            if look:
                blocks.insert(0, look)
            elif not world.tool("list", world.main.noun).declares_shape:
                blocks = [f"{lines[0]}\nresult = rows[0]", "\n".join(lines[1:])]
            elif is_mistaken := not for_tests and random.random() < _MISTAKEN:
                mistaken = commented(spoiled(code, each, world, random), clauses, each, world)
                blocks.insert(0, "\n".join(filter(None, mistaken)))
            yield MadeUpTask(
                id=name + suffix,
                family=family,
                question=question,
                answer=oracle.answer(each),
                match=match_for(each),
                solution=blocks,
                world=world,
                is_mistaken=is_mistaken,
            )


def _world_and_program(random: Random, depth: int, *, held_out: bool, for_tests: bool) -> tuple[WorldMaker, Program]:
    """Keeps to one order of operators for many tries, so that orders that are hard to fill in don't become rare."""
    while True:
        operators = draw_operators(random, depth, held_out=held_out)
        keys = _keys_for(operators, random)
        linked = 3 if operators.count("look_up") > 1 or random.random() < 0.1 else 2
        for _ in range(_WORLDS_PER_PROGRAM):
            maker = WorldMaker(random, Names(random, for_tests=for_tests), random.randint(5, 8) + depth, linked)
            with closing(Oracle(maker.world)) as oracle:
                for _ in range(_DRAWS_PER_WORLD):
                    with suppress(Redraw):
                        return maker, Draw(random, maker.world, oracle).program(operators, keys)


def _keys_for(operators: list[Operator], random: Random) -> int:
    """Returns how many rows the program fetches by their keys."""
    if set(operators) <= {"look_up"} and random.random() < _ONE_ROW:
        return 1
    return random.randint(2, 4) if len(operators) < 3 and random.random() < _SOME_ROWS else 0


def _with_note(program: Program, maker: WorldMaker, random: Random) -> tuple[Program, str]:
    """Moves a filter's value from the question into a note. It returns the block that reads the note too, or ""."""
    for index, step in enumerate(program.steps):
        if isinstance(step, Filter) and step.field.kind in ("number", "category"):
            tables = maker.world.tables.values()
            values = [row.get(step.field.name, step.value) for table in tables for row in table.rows]
            other = next((each for each in values if each != step.value), "undecided")
            notes, key = maker.add_note(note_holding(step.value, other, random))
            noted = replace(step, note=f"{notes.noun} {key}")
            call = f"{maker.world.tool('get', notes.noun).python_name}({notes.key.name}={literal(key)})"
            steps = (*program.steps[:index], noted, *program.steps[index + 1 :])
            return replace(program, steps=steps), f"result = {call}"
    return program, ""
