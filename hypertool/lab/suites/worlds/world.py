"""A small world, made up at random: a chain of linked tables, and the tools that offer them.

A task is about the main table. Each of its rows links to a row of the second, which may link to a third. Some tools are
distractors: they are about other tables, or they count, delete or list old rows of the main one.
"""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from random import Random
from typing import Any, Literal

from hypertool.lab.suites.worlds.names import Names, plural

Row = dict[str, Any]
Kind = Literal["key", "label", "category", "number", "flag", "date", "list", "link", "prose"]
Action = Literal["list", "get", "count", "delete"]
Paging = Literal["none", "page", "offset", "cursor"]

_PAGING: tuple[Paging, ...] = ("none", "none", "page", "page", "offset", "cursor")
_VERBS: dict[Action, tuple[str, ...]] = {
    "list": ("list", "list", "list", "search", "find", "query", "browse", "get"),
    "get": ("get", "get", "get", "read", "fetch", "show", "lookup", "load"),
    "count": ("count",),
    "delete": ("delete", "remove"),
}
_KEYS = ("id", "id", "code", "ref", "key", "sku", "uid")
_OLD = ("archived", "deleted", "old", "trashed")
_FIRST_DAY = date(2021, 1, 1)
_DAYS = 1500
_MANY_DISTRACTORS = 0.04  # This share of the worlds has a long list of tools, as real servers do.


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    kind: Kind
    words: str  # This is what a question calls it.
    target: str = ""  # A link holds keys of the table with this noun.


@dataclass(slots=True)
class Table:
    noun: str
    fields: list[Field]  # The key comes first.
    rows: list[Row]
    scope: Field | None = None  # Its tools require this category, as an issue tracker's require a project.

    @property
    def key(self) -> Field:
        return self.fields[0]


@dataclass(frozen=True, slots=True)
class Tool:
    server: str
    name: str
    action: Action
    table: str
    description: str = ""
    filters: tuple[Field, ...] = ()  # A listing takes these as optional arguments.
    paging: Paging = "none"
    page_size: int = 0
    declares_shape: bool = True
    lists_choices: bool = False  # Its schema gives the values that each filter can take.

    @property
    def python_name(self) -> str:
        return f"{self.server}.{self.name}"


@dataclass(slots=True)
class World:
    tables: dict[str, Table] = field(default_factory=dict)  # They are keyed by noun, and the main one is first.
    tools: list[Tool] = field(default_factory=list)

    @property
    def main(self) -> Table:
        return next(iter(self.tables.values()))

    def tool(self, action: Action, table: str) -> Tool:
        return next(each for each in self.tools if (each.action, each.table) == (action, table))


class WorldMaker:
    """Makes one world, whose main table has `size` rows and is the first of `linked` tables."""

    _SERVER_COUNTS: tuple[int, ...] = (1, 1, 2)

    def __init__(self, random: Random, names: Names, size: int, linked: int) -> None:
        self._random = random
        self._names = names
        self._is_camel = random.random() < 0.15
        self._verb_is_last = random.random() < 0.1
        self._verbs = {action: random.choice(verbs) for action, verbs in _VERBS.items()}
        self._servers = names.words("servers", random.choice(self._SERVER_COUNTS))
        self.world = World()
        self._add_chain(size, linked)
        self._add_distractors(random.randint(6, 10) if random.random() < _MANY_DISTRACTORS else random.randint(1, 2))
        self._mix_tools()

    def add_note(self, text: str) -> tuple[Table, str]:
        """Adds a table with one note in prose, and returns it with the note's key."""
        table = self._table(self._names.word("notes"), [], 1)
        name = self._random.choice(("content", "wording", "details"))
        table.fields.append(Field(name, "prose", name))
        table.rows[0][name] = text
        self._offer("get", table)
        self._mix_tools()
        return table, table.rows[0][table.key.name]

    def hide_main_shape(self) -> None:
        """Takes the return type from the main table's tools, so that a model has to look at a row."""
        main = self.world.main.noun
        self.world.tools = [replace(each, declares_shape=each.table != main) for each in self.world.tools]

    def _mix_tools(self) -> None:
        self._random.shuffle(self.world.tools)
        self.world.tools.sort(key=lambda tool: self._servers.index(tool.server))

    def _add_chain(self, size: int, linked: int) -> None:
        random = self._random
        chain = list[Table]()
        for rows in (3, 5)[3 - linked :]:
            kinds: list[Kind] = ["number", random.choice(("category", "category", "label"))]
            chain.insert(0, self._table(self._names.word("nouns"), kinds, rows, chain[0] if chain else None))
        extra: Kind = random.choice(("label", "flag", "date", "list", "category"))
        main = self._table(self._names.word("nouns"), ["category", "number", "number", extra], size, chain[0])
        self.world.tables = {main.noun: main} | self.world.tables
        category = next(each for each in main.fields if each.kind == "category")
        way = random.random()
        main.scope = category if way < 0.2 else None
        self._offer("list", main, filters=(category,) if 0.2 <= way < 0.45 else ())
        for table in (main, *chain):
            self._offer("get", table)

    def _add_distractors(self, count: int) -> None:
        main, second, *_ = self.world.tables.values()
        near: list[tuple[Action, Table]] = [("list", second), ("count", main), ("delete", main), ("delete", second)]
        near.append(("list", replace(main, noun=f"{self._random.choice(_OLD)} {main.noun}", rows=main.rows[::3])))
        self._random.shuffle(near)
        for _ in range(count):
            if near and self._random.random() < 0.6:
                action, table = near.pop()
                self.world.tables.setdefault(table.noun, table)
            else:
                action = self._random.choice(("list", "list", "get"))
                table = self._table(self._names.word("nouns"), ["number", "category"], 4)
            self._offer(action, table)

    def _offer(self, action: Action, table: Table, filters: tuple[Field, ...] = ()) -> None:
        random = self._random
        noun = plural(table.noun) if action in ("list", "count") else table.noun
        verb = self._verbs[action]
        name = self._spelled(f"{noun} {verb}" if self._verb_is_last else f"{verb} {noun}")
        about = {
            "list": f"Gives the {noun} on record.",
            "get": f"Gives the details of one {noun}.",
            "count": f"Tells how many {noun} there are in all.",
            "delete": f"Erases the {noun} for good.",
        }
        paging = random.choice(_PAGING) if action == "list" else "none"
        description = about[action] if random.random() < 0.15 else ""
        server = random.choice(self._servers)
        self.world.tools.append(
            Tool(server, name, action, table.noun, description, filters, paging, random.choice((4, 5, 10)))
        )

    def _spelled(self, words: str) -> str:
        first, *rest = words.replace("_", " ").split()
        return first + "".join(word.title() if self._is_camel else f"_{word}" for word in rest)

    def _table(self, noun: str, kinds: list[Kind], size: int, linked: Table | None = None) -> Table:
        random = self._random
        columns = dict(self._column(kind, size) for kind in kinds)
        if linked:
            link = self._link(linked)
            columns[link] = [random.choice(linked.rows)[linked.key.name] for _ in range(size)]
        key, keys = self._key(noun, size)
        columns = {key: keys} | dict(random.sample(list(columns.items()), len(columns)))
        rows = [{each.name: values[index] for each, values in columns.items()} for index in range(size)]
        self.world.tables[noun] = table = Table(noun, list(columns), rows)
        return table

    def _key(self, noun: str, size: int) -> tuple[Field, list[Any]]:
        random = self._random
        numbers = sorted(random.sample(range(1, 100), size))
        keys: list[Any] = numbers if random.random() < 0.4 else [f"{noun[0].upper()}{number}" for number in numbers]
        name = random.choice(_KEYS)
        return Field(name, "key", name), keys

    def _link(self, table: Table) -> Field:
        return Field(self._spelled(f"{table.noun} {table.key.words}"), "link", table.noun, table.noun)

    def _column(self, kind: Kind, size: int) -> tuple[Field, list[Any]]:
        random = self._random
        names = self._names
        values: list[Any]
        if kind == "number":
            words = names.word("numbers")
            name = words = f"{names.word('qualifiers')} {words}" if random.random() < 0.25 else words
            values = [random.randint(1, top) for top in [random.choice((20, 100, 100, 900))] * size]
            # Quarters are exact in binary, so sums don't depend on their order.
            values = [value / 4 for value in values] if random.random() < 0.15 else values
        elif kind == "category":
            name = words = names.word("categories")
            values = random.choices(names.words("values", random.randint(2, 3)), k=size)
        elif kind == "label":
            name = words = names.word("labels").replace("_", " ")
            values = [word.title() for word in names.words("values", size)]
        elif kind == "flag":
            words = names.word("flags")
            name = random.choice((words, f"is {words}"))
            values = [random.random() < 0.5 for _ in range(size)]
        elif kind == "date":
            words = names.word("dates")
            name = f"{words} {random.choice(('on', 'at', 'date'))}"
            values = [str(_FIRST_DAY + timedelta(days)) for days in random.sample(range(_DAYS), size)]
        else:
            name = words = names.word("lists")
            choices = names.words("values", 4)
            values = [random.sample(choices, random.randint(0, 3)) for _ in range(size)]
        return Field(self._spelled(name), kind, words), values
