"""Words a program as a person would who has not seen the tools.

"How heavy is KDRA?" names no table and no field, and "the red trucks" doesn't say which argument takes "red".
"""

from random import Random

from hypertool.lab.suites.worlds.everyday.world import paraphrases
from hypertool.lab.suites.worlds.names import plural
from hypertool.lab.suites.worlds.program import Filter, LookUp, Program
from hypertool.lab.suites.worlds.wording import Wording
from hypertool.lab.suites.worlds.world import Field, World

_CLOSINGS = ("", "", "", " Be brief.", " Just the value, please.", " Reply with nothing else.", " No explanation.")


def everyday_question(program: Program, world: World, random: Random) -> str:
    return _EverydayWording(program, world, random).sentence() + random.choice(_CLOSINGS)


def _ways(field: Field) -> list[str]:
    return paraphrases().get(field.kind, {}).get(field.words, [])


class _EverydayWording(Wording):
    def sentence(self) -> str:
        if self._program.is_about_one_row:
            return self._about_one_row()
        return self._one_sentence() if self._fits_one_sentence() else " ".join(self._step_by_step())

    def _words(self, field: Field | None) -> str:
        assert field
        if field in self._aliases or field.kind == "link" or not (ways := _ways(field)):
            return super()._words(field)
        return self._any(field.words, ways[0])

    def _fetched(self) -> str:
        where = self._program.fetch.where
        rows = plural(self._noun)
        if not where:
            return rows
        return f"{rows} {self._any('of', 'in')} {where[1]}" if self._tables[self._noun].scope else f"{where[1]} {rows}"

    def _condition(self, step: Filter) -> str:
        if step.field in self._aliases or self._random.random() < 0.3:
            return super()._condition(step)
        if step.field.kind == "category":
            return f"that are {step.value}" if step.test == "==" else f"that aren't {step.value}"
        if step.test == "has":
            return f"{self._any('marked', 'that come with', 'listed under')} {step.value}"
        return super()._condition(step)

    def _about_one_row(self) -> str:
        row = self._one_row()
        for step in self._program.steps:
            assert isinstance(step, LookUp)
            row = f"the {self._any(step.link.words, *_ways(step.link))} of {row}"
        field = self._program.reduce.field
        assert field
        return self._any(*self._questions(field)).format(row)

    def _one_row(self) -> str:
        fetch = self._program.fetch
        key = fetch.keys[0]
        called = self._tables[self._noun].key.words.split()[-1]
        named = f"{self._noun} {key}"
        if fetch.where:
            return f"{named} {self._any('of', 'in', 'at')} {fetch.where[1]}"
        spelled_out = f"the {self._noun} {self._any('with', 'with the', 'that has the')} {called} {key}"
        return self._any(named, spelled_out, key if isinstance(key, str) else named)

    def _questions(self, field: Field) -> list[str]:
        words = field.words
        if ways := _ways(field):
            phrase, *questions = ways
            return [f"What is the {phrase} of {{}}?", *questions, *questions]
        if field.kind == "date":
            return [f"When was {{}} {words}?", f"On what day was {{}} {words}?"]
        if field.kind == "number" and words.endswith("s"):
            return [f"How many {words} has {{}} got?", f"How many {words} does {{}} have?"]
        if field.kind == "category":
            return [f"What {words} is {{}}?", f"In which {words} is {{}}?", f"Which {words} does {{}} belong to?"]
        return [f"What was the {words} of {{}}?", f"Do you know the {words} of {{}}?", f"I need the {words} for {{}}."]
