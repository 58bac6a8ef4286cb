"""A made-up world that looks more like real servers.

It has more servers and tools, and wider tables. A table's tools share a server. Usually only the description of the
listing tool says which table a link leads to.
"""

import tomllib
from dataclasses import replace
from functools import cache
from importlib.resources import files
from string import ascii_uppercase
from typing import Any

from hypertool.lab.suites.worlds.names import is_reserved, plural
from hypertool.lab.suites.worlds.world import Action, Field, Kind, Table, WorldMaker

_KEYS = ("plate", "symbol", "isbn", "serial", "callsign", "code", "ref", "sku", "tag", "{} id", "{} id", "{} no")
_LINKED_KINDS: tuple[Kind, ...] = ("number", "number", "category", "label", "label", "date")
_KINDS: tuple[Kind, ...] = (*_LINKED_KINDS, "flag", "list")
_LINKED_TOOLS: tuple[list[Action], ...] = (["get"], ["get", "list"])
_DISTRACTING_TOOLS: tuple[list[Action], ...] = (["get"], ["list"], ["list", "get"], ["get", "delete"])
_PARAPHRASED = 0.55  # This share of the fields is from `fields.toml`.


@cache
def paraphrases() -> dict[str, dict[str, list[str]]]:
    """Returns, by kind and by field, a phrase that means the field, followed by questions that ask for it."""
    kinds = tomllib.loads(files(__package__).joinpath("fields.toml").read_text(encoding="utf-8"))
    return {kind: {name: own for name, own in each.items() if not is_reserved(name)} for kind, each in kinds.items()}


class EverydayWorldMaker(WorldMaker):
    """Its main table always links to one other."""

    _SERVER_COUNTS = (2, 3, 4, 4)

    def _add_chain(self, size: int, linked: int) -> None:
        random = self._random
        second = self._table(self._names.word("nouns"), ["category", *random.sample(_LINKED_KINDS, 2)], 5)
        kinds: list[Kind] = ["category", "number", *random.sample(_KINDS, random.randint(2, 3))]
        main = self._table(self._names.word("nouns"), kinds, size, second)
        self.world.tables = {main.noun: main} | self.world.tables
        category = next(each for each in main.fields if each.kind == "category")
        main.scope = category if random.random() < 0.3 else None
        link = next(each for each in main.fields if each.kind == "link")
        about = random.choice(
            (
                f"`{link.name}` is a {second.noun}'s {second.key.words}.",
                f"Each links to a {second.noun} by `{link.name}`.",
                f"Look `{link.name}` up among the {plural(second.noun)}.",
            )
        )
        self._offer_together(main, ["list", "get"], filters=() if main.scope else (category,))
        self.world.tools[-2] = replace(self.world.tools[-2], description=about)
        self._offer_together(second, random.choice(_LINKED_TOOLS))

    def _add_distractors(self, count: int) -> None:
        random = self._random
        for _ in range(count + 1):
            table = self._table(self._names.word("nouns"), random.sample(_KINDS, 3), 4)
            self._offer_together(table, random.choice(_DISTRACTING_TOOLS))

    def _offer_together(self, table: Table, actions: list[Action], filters: tuple[Field, ...] = ()) -> None:
        server = self._random.choice(self._servers)
        for action in actions:
            self._offer(action, table, filters if action == "list" else ())
            self.world.tools[-1] = replace(self.world.tools[-1], server=server, lists_choices=True)

    def _key(self, noun: str, size: int) -> tuple[Field, list[Any]]:
        random = self._random
        field, keys = super()._key(noun, size)
        words = random.choice(_KEYS).format(noun)
        if random.random() < 0.5 and isinstance(keys[0], str):
            initials = random.sample(ascii_uppercase, size)
            keys = [initial + "".join(random.choices(ascii_uppercase, k=3)) for initial in initials]
        return (Field(self._spelled(words), "key", words) if self._names.claim(words) else field), keys

    def _link(self, table: Table) -> Field:
        words = self._paraphrased("link") or table.noun
        return Field(self._spelled(f"{words} {self._random.choice(('id', 'ref', 'key'))}"), "link", words, table.noun)

    def _column(self, kind: Kind, size: int) -> tuple[Field, list[Any]]:
        field, values = super()._column(kind, size)
        if kind in paraphrases() and self._random.random() < _PARAPHRASED and (name := self._paraphrased(kind)):
            field = Field(name, kind, name)
        return field, values

    def _paraphrased(self, kind: str) -> str | None:
        name = self._random.choice(list(paraphrases()[kind]))
        return name if self._names.claim(name) else None
