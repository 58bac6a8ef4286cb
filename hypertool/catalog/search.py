"""Finds tools by what they do: BM25 over names, descriptions and parameters."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from hypertool.catalog.tool import Tool

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in _WORD.findall(text)]


class Index:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        documents = [
            Counter(_words(f"{tool.name} {tool.name} {tool.info.description} {' '.join(tool.by_keyword)}"))
            for tool in tools
        ]
        average = sum(document.total() for document in documents) / max(len(documents), 1)
        self._postings: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
        for number, document in enumerate(documents):
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * document.total() / (average or 1))
            for word, count in document.items():
                self._postings[word].append((number, count / (count + damping)))

    def search(self, query: str, limit: int) -> list[Tool]:
        scores: defaultdict[int, float] = defaultdict(float)
        for word in dict.fromkeys(_words(query)):
            postings = self._postings.get(word, [])
            rarity = math.log(1 + (len(self._tools) - len(postings) + 0.5) / (len(postings) + 0.5))
            for number, weight in postings:
                scores[number] += rarity * weight
        return [self._tools[number] for number in sorted(scores, key=lambda number: (-scores[number], number))[:limit]]
