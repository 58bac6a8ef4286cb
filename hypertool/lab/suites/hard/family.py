"""The parts that a family of tasks is written with.

A family is a function under `@family(difficulty, service)`. It gets a fresh instance of the service and a source of
random values, and returns a `Draft`. It works out the answer and the writes from the generated data, and never calls a
tool or runs the solution, so a fault in either shows as a failed task.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from textwrap import dedent
from typing import Any, TypeVar

from hypertool.lab.suites.hard.service import Service
from hypertool.lab.tasks import Match, State, SuiteTask, asking_only_the_answer

AnyService = TypeVar("AnyService", bound=Service)
TASKS_PER_FAMILY = 5
_MAX_DRAWS = 100
_MATCH = Match(tolerance=0.001, ignore_case=True, any_order=True)


class HardTask(SuiteTask):
    """A task on one service, whose data comes from the seed."""

    service: str
    seed: int
    values: dict[str, Any]  # The question names these, and the solution's last block starts by assigning them.


@dataclass(frozen=True, slots=True)
class Draft:
    """A task before it has an id. `look` is a block that comes first, where the solver has to see a result."""

    question: str
    answer: Any
    values: dict[str, Any]
    solution: str
    look: str = ""
    changes: State = field(default_factory=dict)


def block_with(values: dict[str, Any], code: str) -> str:
    """Returns the code as a block that first assigns the values to variables."""
    return "\n".join([*(f"{name} = {value!r}" for name, value in values.items()), dedent(code).strip()])


@dataclass(frozen=True, slots=True)
class Family:
    difficulty: str
    service: type[Service]
    make: Callable[[Any, Random], Draft]

    @property
    def name(self) -> str:
        return f"{self.difficulty}/{self.make.__name__}"

    def tasks(self) -> Sequence[HardTask]:
        """Returns the family's tasks. Each has its own seed and its own question."""
        tasks: dict[str, HardTask] = {}
        for seed in range(_MAX_DRAWS):
            draft = self.make(self.service(seed), Random(f"{self.name} {seed}"))
            question = asking_only_the_answer(draft.question)
            if question not in tasks:
                tasks[question] = HardTask(
                    id=f"{self.make.__name__}-{len(tasks) + 1}",
                    family=self.name,
                    question=question,
                    answer=draft.answer,
                    match=_MATCH,
                    solution=[draft.look] * bool(draft.look) + [block_with(draft.values, draft.solution)],
                    changes=draft.changes,
                    service=self.service.name,
                    seed=seed,
                    values=draft.values,
                )
            if len(tasks) == TASKS_PER_FAMILY:
                return list(tasks.values())
        raise RuntimeError(f"The family {self.name} has fewer than {TASKS_PER_FAMILY} different questions.")


FAMILIES: list[Family] = []
Maker = Callable[[AnyService, Random], Draft]


def family(difficulty: str, service: type[AnyService]) -> Callable[[Maker[AnyService]], Maker[AnyService]]:
    """Registers the decorated function in `FAMILIES`."""

    def register(make: Maker[AnyService]) -> Maker[AnyService]:
        FAMILIES.append(Family(difficulty, service, make))
        return make

    return register
