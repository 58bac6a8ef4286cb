"""A task, and the file that holds tasks: JSON Lines, or one JSON array."""

import hashlib
import json
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, field_validator, model_validator

from hypertool.config.load import validated
from hypertool.config.model import Section
from hypertool.errors import ConfigError

State = dict[str, Any]  # It is flat, so that two states differ key by key.
_MAX_PROBLEMS = 20


class Match(Section):
    """How far an answer may be from the expected one."""

    tolerance: NonNegativeFloat = 0
    ignore_case: bool = False
    any_order: bool = False


class Check(Section):
    """A block that reads the final state, in a session of its own, and the value that it must have."""

    code: str
    equals: Any
    match: Match = Match()


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    question: str = Field(pattern=r"\S")
    answer: Any = None
    solution: list[str] = []
    family: str = ""
    match: Match = Match()
    setup: list[str] = []  # Blocks that put the user's servers in the state that the task starts from.
    checks: list[Check] = []

    @property
    def questions(self) -> list[str]:
        """What the user says, turn by turn."""
        return [self.question]

    @property
    def solutions(self) -> list[list[str]]:
        """The blocks for each of `questions`."""
        return [self.solution]

    @property
    def instructions(self) -> str | None:
        """What the suite adds to the system prompt."""
        return None

    @property
    def keeps_repeated_reads(self) -> bool:
        """Says whether the step-wise reference repeats a read wherever the solution does."""
        return False

    @property
    def final_reply(self) -> str | None:
        """What the reference answers, where that is not the last block's value."""
        return None

    @property
    def needs_tools(self) -> bool:
        """If not, the task has no solution, and the reference just gives its answer."""
        return True

    @property
    def shows_mending(self) -> bool:
        """If so, the solution fails once on purpose, and training data keeps that block with its error."""
        return False

    @property
    def has_answer(self) -> bool:
        """Beside checks, a null answer means that any answer will do."""
        return self.answer is not None or ("answer" in self.model_fields_set and not self.checks)

    @property
    def digest(self) -> str:
        """Changes when the task does, so that a stored result is never taken for an edited task's."""
        return digest_of(self.model_dump())


class SuiteTask(Task):
    """A task on servers whose whole state we can read."""

    changes: State = {}  # Nothing else may differ afterwards. None stands for a key that is gone.


class _Line(Task):
    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_keys(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Other keys are the user's own, but a check lost to a typing error would pass in silence."""
        for key in data.keys() - cls.model_fields.keys():
            for meant in get_close_matches(key.lower(), cls.model_fields.keys() - data.keys(), 1, 0.8):
                raise ValueError(f"unknown key {key!r}: did you mean {meant!r}?")
        return data

    @field_validator("solution", "setup", mode="before")
    @classmethod
    def _as_blocks(cls, blocks: Any) -> Any:
        return [blocks] if isinstance(blocks, str) else [] if blocks is None else blocks

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.has_answer or self.checks):
            raise ValueError('a task needs "answer" or "checks"')
        return self


def read_tasks(path: Path) -> list[Task]:
    """Raises `ConfigError` with every bad line, or every bad item of an array, by number."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from None
    tasks: list[Task] = []
    problems: list[str] = []
    first_seen: dict[str, str] = {}
    for where, entry in _entries(data, path):
        place = f"{path}, {where}"
        try:
            task = _task(_parsed(entry, place) if isinstance(entry, bytes) else entry, place)
        except ConfigError as error:
            problems.append(str(error).replace(f"{place}.", f"{place}: ").replace("Value error, ", ""))
            continue
        if (first := first_seen.setdefault(task.id, where)) != where:
            problems.append(f"{place}: the id {task.id!r} is already taken, by {first}.")
        tasks.append(task)
    if problems:
        more = [f"... and {len(problems) - _MAX_PROBLEMS} more."] * (len(problems) > _MAX_PROBLEMS)
        raise ConfigError("\n".join(problems[:_MAX_PROBLEMS] + more))
    if not tasks:
        raise ConfigError(f"{path} holds no tasks.")
    return tasks


def _entries(data: bytes, path: Path) -> list[tuple[str, Any]]:
    """Each task with its place: a line that is still to be parsed, or an item of a file that is one JSON value."""
    lines = [(f"line {number}", line) for number, line in enumerate(data.splitlines(), 1) if line.strip()]
    try:
        whole = json.loads(data)
    except json.JSONDecodeError as error:
        if not error.doc.lstrip().startswith("[") or error.msg == "Extra data":
            return lines
        raise ConfigError(f"{path}, line {error.lineno}: {_not_json(error)}") from None
    except (ValueError, RecursionError):
        return lines
    if isinstance(whole, list):
        return [(f"task {number}", item) for number, item in enumerate(whole, 1)]
    return [(lines[0][0], whole)]


def _not_json(error: json.JSONDecodeError) -> str:
    return f"not valid JSON ({error.msg}, at column {error.colno})."


def _parsed(line: bytes, place: str) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise ConfigError(f"{place}: {_not_json(error)}") from None
    except UnicodeError:
        raise ConfigError(f"{place}: not UTF-8 text.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{place}: can't be read ({error}).") from None


def _task(data: Any, place: str) -> Task:
    if not isinstance(data, dict):
        raise ConfigError(f'{place}: expected an object, with "id", "question" and "answer".')
    return validated(_Line, data, place)


def asking_only_the_answer(question: str) -> str:
    """Asks for a bare answer, because the scorer can't tell a name inside a sentence from a hedge."""
    return " ".join([*question.split(), "Give only the answer."])


def changes_between(before: State, after: State) -> State:
    return {key: after.get(key) for key in sorted(before.keys() | after.keys()) if before.get(key) != after.get(key)}


def digest_of(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]
