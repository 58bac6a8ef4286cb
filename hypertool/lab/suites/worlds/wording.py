"""Words a program as a question, clause by clause.

Any program can be told step by step: "Take the orders. Keep those ... How many are there?" A simple one can also be one
sentence: "How many orders are there whose ...?" Each clause has several wordings. Opposite words stand in the same
place of their lists, so with the same seed, a program and its twin differ in one word.
"""

from random import Random
from typing import Any

from hypertool.lab.suites.worlds.names import plural
from hypertool.lab.suites.worlds.program import (
    Derive,
    Filter,
    Group,
    LookUp,
    Program,
    Reduce,
    Sort,
    Step,
    fields_read_by,
)
from hypertool.lab.suites.worlds.world import Field, World

_TESTS = {
    ">": ("over", "above", "more than", "greater than"),
    "<": ("under", "below", "less than", "smaller than"),
    ">=": ("at least",),
    "<=": ("at most",),
}
_HIGHEST = {True: ("highest", "largest", "greatest"), False: ("lowest", "smallest", "least")}
_LATEST = {True: ("latest",), False: ("earliest",)}
_OPERATORS = {"*": ("times", "multiplied by"), "+": ("plus",), "-": ("minus",)}
_ROUNDED = ", to 2 decimals"


def question_of(program: Program, world: World, seed: float) -> tuple[str, list[str]]:
    """Returns the question, and a sentence for each line of its solution. A question about one row needs none."""
    return Wording(program, world, Random(seed)).question()


def note_holding(value: Any, other: Any, random: Random) -> str:
    """Writes a note that gives a value in prose. `other` is one that the note may mention and reject."""
    return random.choice(
        (
            f"After a long talk, we settled on {value}.",
            f"Use {value} until further notice.",
            f"The board chose {value} at its last meeting.",
            f"It used to be {other}, but from now on it is {value}.",
            f"We agreed on {value}, and not on {other} as first planned.",
        )
    )


class Wording:
    def __init__(self, program: Program, world: World, random: Random) -> None:
        self._program = program
        self._noun = world.main.noun
        self._tables = world.tables
        self._random = random
        self._quotes = random.choice(("{}", "{}", "'{}'", '"{}"'))
        # In one sentence, a field that a step adds is spelled out where it is read.
        self._aliases: dict[Field, str] = {}

    def question(self) -> tuple[str, list[str]]:
        if self._program.is_about_one_row:
            return self._about_one_row(), []
        sentence = self._one_sentence() if self._fits_one_sentence() and self._random.random() < 0.55 else ""
        self._aliases.clear()
        clauses = self._step_by_step()
        return sentence or " ".join(clauses), clauses

    def _any(self, *wordings: str) -> str:
        return self._random.choice(wordings)

    def _words(self, field: Field | None) -> str:
        assert field
        if field in self._aliases:
            return self._aliases[field]
        if field.kind == "date":
            return f"{field.words} date"
        # A link's own value is a key, as "customer id" says and "customer" would not.
        return f"{field.words} {self._tables[field.target].key.words}" if field.kind == "link" else field.words

    def _value(self, value: Any) -> str:
        return self._quotes.format(value) if isinstance(value, str) else str(value)

    def _extreme(self, field: Field | None, highest: bool) -> str:
        assert field
        return f"{self._any(*(_LATEST if field.kind == 'date' else _HIGHEST)[highest])} {self._words(field)}"

    def _fetched(self) -> str:
        """Names the rows that are fetched, without an article."""
        fetch = self._program.fetch
        rows = self._noun if self._program.is_about_one_row else plural(self._noun)
        if fetch.keys:
            *others, last = map(self._value, fetch.keys)
            rows += f" {', '.join(others)} and {last}" if others else f" {last}"
        if fetch.where:
            field, value = fetch.where
            rows += f" {self._any('in', 'of', 'with')} {field.words} {self._value(value)}"
        return rows

    def _condition(self, step: Filter) -> str:
        words = self._words(step.field)
        value = self._any(f"the one in {step.note}", f"what {step.note} says") if step.note else self._value(step.value)
        if step.field.kind == "flag":
            return f"that are {words}" if step.value else f"that are not {words}"
        if step.test == "has":
            return self._any(f"whose {words} include {value}", f"with {value} among their {words}")
        if step.field.kind == "date":
            side = "after" if step.test == ">" else "before"
            return self._any(f"whose {words} is {side} {value}", f"that were {step.field.words} {side} {value}")
        if step.test in _TESTS:
            compared = f"{self._any(*_TESTS[step.test])} {value}"
            return self._any(f"whose {words} is {compared}", f"with {words} {compared}", f"where {words} is {compared}")
        verb = "is" if step.test == "==" else "is not"
        return self._any(f"whose {words} {verb} {value}", f"where the {words} {verb} {value}")

    def _formula(self, step: Derive) -> str:
        if step.operator == "len":
            return f"number of {self._words(step.operands[0])}"
        return f" {self._any(*_OPERATORS[step.operator])} ".join(map(self._words, step.operands))

    def _about_one_row(self) -> str:
        row = self._any("", "the ") + self._fetched()
        for step in self._program.steps:
            assert isinstance(step, LookUp)
            row = f"the {step.link.words} of {row}"
        words = self._words(self._program.reduce.field)
        return self._any(
            f"What is the {words} of {row}?",
            f"Give the {words} of {row}.",
            f"Look up {row}. What is its {words}?",
            f"Which {words} does {row} have?",
            f"For {row}, tell me the {words}.",
        )

    def _step_by_step(self) -> list[str]:
        every = "" if self._program.fetch.keys else self._any("the ", "all ", "all the ")
        opening = f"{self._any('Take', 'Get', 'Start with', 'Fetch', 'Look at')} {every}{self._fetched()}."
        return [opening, *map(self._instruction, self._program.steps), self._closing(self._program.reduce)]

    def _instruction(self, step: Step) -> str:
        words = self._words(step.field)
        match step:
            case Filter():
                keep = self._any("Keep those", "Keep only the ones", "Narrow them to those", "Pick the ones")
                return f"{keep} {self._condition(step)}."
            case LookUp(link=link):
                words = step.field.words if step.field.kind == "link" else words
                return self._any(
                    f"Look up the {words} of each one's {link.words}.",
                    f"For each, get its {link.words}'s {words}.",
                    f"Add the {words} from each one's {link.words}.",
                )
            case Derive():
                formula = self._formula(step)
                return self._any(
                    f"Let each one's {words} be its {formula}.",
                    f"Define {words} as {formula}.",
                    f"For each, work out the {formula}, and call it {words}.",
                )
            case Group(by=by, of=of):
                measure = f"{words} {self._words(of)}" if of else words
                return self._any(
                    f"Group them by {by.words}, with the {measure} of each group.",
                    f"For each {by.words}, find the {measure}.",
                    f"Work out the {measure} per {by.words}.",
                )
            case Sort(highest=highest, count=count):
                extreme = self._extreme(step.field, highest)
                return self._any(
                    f"Keep the {count} with the {extreme}.",
                    f"Take the {count} that have the {extreme}.",
                    f"Sort them by {extreme}, and keep the first {count}.",
                )

    def _closing(self, reduce: Reduce) -> str:
        if reduce.how == "count":
            return self._any("How many are there?", "Count them.", "How many is that?")
        words = self._words(reduce.field)
        if reduce.how == "distinct":
            return self._any(f"How many different {words} values do they have?", f"Count the distinct {words} values.")
        if reduce.how == "list":
            return self._any(f"List the {words} of each.", f"Give each one's {words}, as a list.")
        if reduce.by:
            extreme = self._extreme(reduce.by, reduce.how == "best")
            return self._any(
                f"Which has the {extreme}? Give its {words}.", f"What is the {words} of the one with the {extreme}?"
            )
        measure = self._measure(reduce)
        rounded = _ROUNDED * (reduce.how == "mean")
        return self._any(f"What is their {measure}{rounded}?", f"Give the {measure}{rounded}.")

    def _measure(self, reduce: Reduce) -> str:
        words = self._words(reduce.field)
        if reduce.how == "sum":
            return self._any(f"total {words}", f"combined {words}", f"summed {words}")
        if reduce.how == "mean":
            return self._any(f"average {words}", f"mean {words}")
        return self._extreme(reduce.field, reduce.how == "max")

    def _fits_one_sentence(self) -> bool:
        """Whether the clauses can be read in only one order, and each added field is read by the very next step."""
        program = self._program
        following = [*program.steps[1:], program.reduce]
        for step, after in zip(program.steps, following, strict=False):
            if isinstance(step, LookUp | Derive | Group) and step.field not in fields_read_by(after):
                return False
            if isinstance(step, Group) and not (after is program.reduce and program.reduce.field == step.by):
                return False
            if isinstance(step, Sort) and (len(program.steps) > 1 or program.fetch.keys):
                return False
        return not any(isinstance(step, Derive) and step.field.name != "value" for step in program.steps)

    def _one_sentence(self) -> str:
        program = self._program
        reduce = program.reduce
        rows = self._fetched()
        conditions = list[str]()
        for step in program.steps:
            match step:
                case Filter():
                    conditions.append(self._condition(step))
                case LookUp(link=link, field=field):
                    owner = self._aliases.get(link, link.words)
                    self._aliases[field] = f"{owner}'s {field.words if field.kind == 'link' else self._words(field)}"
                case Derive():
                    self._aliases[step.field] = self._formula(step)
                case Sort():
                    rows = f"{step.count} {rows} with the {self._extreme(step.field, step.highest)}"
                case Group(of=of):
                    self._aliases[step.field] = f"{step.field.words} {self._words(of)}" if of else "count"
        kept = f"{rows} {' and '.join(conditions)}".rstrip()
        if reduce.how == "count":
            return self._any(f"Count the {kept}.", f"What is the number of {kept}?", f"How many {kept} are there?")
        words = self._words(reduce.field)
        if reduce.how == "distinct":
            return f"How many different {words} values are there among the {kept}?"
        if reduce.how == "list":
            return self._any(f"List the {words} of each of the {kept}.", f"For the {kept}, give each {words}.")
        if reduce.by:
            extreme = self._extreme(reduce.by, reduce.how == "best")
            if program.steps and isinstance(program.steps[-1], Group):
                return self._any(
                    f"Among the {kept}, which {words} has the {extreme}?",
                    f"Which {words} has the {extreme}, over the {kept}?",
                )
            return self._any(
                f"Among the {kept}, which one has the {extreme}? Give its {words}.",
                f"Of the {kept}, give the {words} of the one with the {extreme}.",
            )
        measure = self._measure(reduce)
        rounded = _ROUNDED * (reduce.how == "mean")
        return self._any(
            f"What is the {measure} of the {kept}{rounded}?", f"For the {kept}, give the {measure}{rounded}."
        )
