"""From a config file's bytes to data, however an editor saved it."""

import json
import logging
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hypertool.errors import ConfigError

_log = logging.getLogger("hypertool")
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_BACKSLASHES = "In a Windows path, write each backslash twice, or use /."


def read_text(path: Path) -> str:
    """Raises `OSError` or `UnicodeError`."""
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeError:
        if encoding != "utf-8":
            raise
        text = data.decode("cp1252")
        _log.warning("%s is not UTF-8, so it was read as Windows-1252.", path)
    return re.sub(r"\r+\n|\r", "\n", text).lstrip("\ufeff").rstrip("\0\x1a")


def read_data(path: Path) -> Any:
    try:
        text = read_text(path)
    except OSError as error:
        raise ConfigError(f"Can't read the config file {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not text in a known encoding. Save it as UTF-8.") from None
    text = re.sub(r"\A\s*```\w*\n([\s\S]*)```\s*\Z", r"\n\1", text)  # Pasted from a README, with its fence.
    if not text.strip():
        raise ConfigError(f"{path} is empty.")
    is_toml = re.match(r"""\s*(?:#|\[+\s*[\w"'.\- ]+\]+[ \t]*(?:#|\n)|[\w"'.\-]+[ \t]*=)""", text)
    try:
        return _toml(text, path) if is_toml else _json(text, path)
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None


def _toml(text: str, path: Path) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = f" {_BACKSLASHES}" if re.search("Unescaped|hex value", str(error)) else ""
        raise ConfigError(f"{path} is not valid TOML: {error}.{hint}") from None


def _json(text: str, path: Path) -> Any:
    def blank(match: re.Match[str]) -> str:
        return match[1] or re.sub(r"[^\n]", " ", match[0])  # Lines and columns stay where they were.

    def checked(given: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        pairs = list(given)
        if len(data := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            _log.warning("%s has the key %r twice in one object. The last counts.", path, max(keys, key=keys.count))
        return data

    try:
        return json.loads(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)), object_pairs_hook=checked)
    except json.JSONDecodeError as error:
        problem = error
    hint = ""
    # JSON5 takes single quotes and bare keys, but it would read "C:\Users" as "C:Users".
    strings = re.findall(_STRING, _COMMENT.sub(blank, text))
    if any(escape not in "\"'\\/bfnrtu" for each in strings for escape in re.findall(r"\\(.)", each)):
        hint = f" {_BACKSLASHES}"
    else:
        import json5

        try:
            return json5.loads(text, object_pairs_hook=checked)
        except ValueError:
            if text[problem.pos : problem.pos + 1] in tuple("\u201c\u201d\u2018\u2019"):
                hint = ' That is a curly quote: write ".'
    cause = problem.msg.removesuffix(" at").removesuffix(" starting")
    raise ConfigError(f"{path}, line {problem.lineno}, column {problem.colno}: not valid JSON. {cause}.{hint}")
