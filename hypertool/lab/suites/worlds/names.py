"""Draws the names of a world's servers, tables and fields, and the words in its rows.

Each is a word from `words.toml`, or nonsense. A checksum reserves one word in five for test tasks, so a model that was
trained on worlds has seen none of a test world's names.
"""

import tomllib
import zlib
from functools import cache
from importlib.resources import files
from random import Random

_ONE_RESERVED_IN = 5
_NONSENSE = 0.2  # This share of the names means nothing, so that a model has to read them from the prompt.
_ONSETS = ("b", "br", "d", "dr", "f", "g", "gl", "j", "k", "kr", "l", "m", "n", "p", "pl", "r", "sn", "t", "v", "z")
_ENDINGS = ("b", "d", "g", "k", "l", "m", "n", "nd", "p", "r", "rt", "t", "v")
_VOWELS = "aeiou"
_MAX_TRIES = 20


def is_reserved(word: str) -> bool:
    return zlib.crc32(word.encode()) % _ONE_RESERVED_IN == 0


@cache
def pools() -> dict[str, list[str]]:
    text = files(__package__).joinpath("words.toml").read_text(encoding="utf-8")
    return {name: words.split() for name, words in tomllib.loads(text).items()}


@cache
def _pool(name: str, for_tests: bool) -> list[str]:
    return [word for word in pools()[name] if is_reserved(word) == for_tests]


def plural(noun: str) -> str:
    if noun.endswith(("s", "x", "ch", "sh")):
        return f"{noun}es"
    return f"{noun[:-1]}ies" if noun.endswith("y") and noun[-2] not in _VOWELS else f"{noun}s"


class Names:
    """Gives the names of one world, and never the same one twice."""

    def __init__(self, random: Random, *, for_tests: bool) -> None:
        self._random = random
        self._for_tests = for_tests
        self._taken = set[str]()

    def word(self, pool: str) -> str:
        """Returns a new word of the pool, or nonsense. A pool that is nearly used up gives nonsense too."""
        tries = 0 if self._random.random() < _NONSENSE else _MAX_TRIES
        while True:
            word = self._random.choice(_pool(pool, self._for_tests)) if tries > 0 else self._nonsense()
            if word not in self._taken and is_reserved(word) == self._for_tests:
                self._taken.add(word)
                return word
            tries -= 1

    def claim(self, word: str) -> bool:
        """Takes a word from elsewhere, and says whether it was still free."""
        is_free = word not in self._taken and is_reserved(word) == self._for_tests
        self._taken.add(word)
        return is_free

    def words(self, pool: str, count: int) -> list[str]:
        return [self.word(pool) for _ in range(count)]

    def _nonsense(self) -> str:
        return "".join(map(self._random.choice, (_ONSETS, _VOWELS, _ONSETS, _VOWELS, _ENDINGS)))
