"""Training tasks that teach a model to find the tool and the field that a question needs.

Programs, answers and solutions are those of `worlds`, at its lowest depths. But the world has a longer tool list
(`world.py`), and the question doesn't name what to use (`wording.py`). The comments in a solution do.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from random import Random

from hypertool.lab.suites.worlds import MadeUpTask, match_for
from hypertool.lab.suites.worlds.code import commented, lines_of
from hypertool.lab.suites.worlds.draw import Draw, Redraw
from hypertool.lab.suites.worlds.everyday.wording import everyday_question
from hypertool.lab.suites.worlds.everyday.world import EverydayWorldMaker
from hypertool.lab.suites.worlds.mistakes import misread, spoiled
from hypertool.lab.suites.worlds.names import Names
from hypertool.lab.suites.worlds.oracle import Oracle
from hypertool.lab.suites.worlds.program import Operator
from hypertool.lab.suites.worlds.wording import question_of

# Each kind of program has its operators, the number of rows that it fetches by key, and its weight.
_PROGRAMS: dict[str, tuple[list[Operator], int, int]] = {
    "one_row": ([], 1, 7),
    "linked_row": (["look_up"], 1, 5),
    "all_rows": ([], 0, 2),
    "some_rows": (["filter"], 0, 4),
    "linked_rows": (["look_up", "filter"], 0, 2),
}
_MISTAKEN = 0.3


def training_tasks() -> Iterator[MadeUpTask]:
    """Yields tasks without end."""
    for number in count(1):
        name = f"everyday-{number}"
        random = Random(name)
        family = random.choices(list(_PROGRAMS), [weight for *_, weight in _PROGRAMS.values()])[0]
        while True:
            with suppress(Redraw):
                task = _task(name, family, random)
                break
        yield task


def _task(name: str, family: str, random: Random) -> MadeUpTask:
    """Raises `Redraw` if the world that it makes up doesn't suit the family."""
    operators, keys, _ = _PROGRAMS[family]
    world = EverydayWorldMaker(random, Names(random, for_tests=False), random.randint(8, 12), 2).world
    with closing(Oracle(world)) as oracle:
        program = Draw(random, world, oracle).program(operators, keys)
        answer = oracle.answer(program)
    _, clauses = question_of(program, world, random.random())
    code = lines_of(program, world)
    attempts = [code]
    if random.random() < _MISTAKEN:
        mistake = misread if program.is_about_one_row else spoiled
        attempts.insert(0, mistake(code, program, world, random))
    return MadeUpTask(
        id=name,
        family=family,
        question=everyday_question(program, world, random),
        answer=answer,
        match=match_for(program),
        solution=["\n".join(filter(None, commented(lines, clauses, program, world))) for lines in attempts],
        world=world,
        is_mistaken=len(attempts) > 1,
    )
