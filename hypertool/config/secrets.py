"""Tells secrets from harmless settings, so that only the first are masked."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from hypertool.config.model import RemoteServer, Server, StdioServer

_SECRET_NAME = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|credential|cookie|apikey|accesskey|privatekey|authorization)s?(?![a-z])"
    r"|(?<![a-z])(?:keys?|pass|pwd|pat|auth|sig|signature|jwt|bearer|dsn|webhook)(?![a-z])"
)
_HARMLESS_NAME = re.compile(
    r"(?<![a-z])(?:region|model|project|host|user|username|name|id|version|dir|path|file|org|bucket|email|level|mode|"
    r"type|method|url|uri|lang|tz|branch|repo|database|db|options|agent|accept|scopes?)$"
)
_HARMLESS_VALUE = re.compile(r"(?i)true|false|yes|no|on|off|none|null|enabled|disabled|required|optional|[\d.]{1,5}")
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)[/\\].*|/[^+=]*")
_URL = re.compile(r"""[a-zA-Z][\w+]{0,30}://[^\s"']+""")
_CREDENTIAL = re.compile(r"\b(?:Bearer|Basic|[Tt]oken) +([\w.~+/=-]{6,})")
_NAMED = re.compile(r"""([\w-]+)["']?\s*[=:]\s*["']?([^\s"';,&]+)""")
_SHORTEST = 4
_SAYS_SO = re.compile(r"(?i)(?=[\w-]{10,}$)(?:sk-|xox[a-z]-|glpat-|.*(?:secret|passw|token))[\w-]*")
# These protect nothing, and masking them would garble the names of tools and parameters.
_STAND_INS = {"admin", "dummy", "example", "guest", "mysql", "password", "postgres", "root", "test", "token", "user"}


def forms(secret: str) -> set[str]:
    """The ways in which a secret is spelt once it is inside JSON, a repr or a URL."""
    escaped = {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1]}
    twice = {json.dumps(each, ensure_ascii=False)[1:-1] for each in escaped}
    lines = {line for line in secret.splitlines() if len(line) >= 32}  # Of a key in PEM, say.
    return escaped | twice | lines | {quote(secret, safe="", errors="replace")}


def secrets_of(server: Server, variables: dict[str, str]) -> set[str]:
    """`variables` are those that went into the server's entry."""
    named = list(variables.items())
    found: list[str] = []
    if isinstance(server, StdioServer):
        named += server.env.items()
        named += [(flag, value) for flag, value in pairwise(server.args) if _is_secret_flag(flag, value)]
        found += [secret for argument in server.args for secret in _embedded(argument)]
    elif isinstance(server, RemoteServer):
        named += [*server.headers.items(), ("secret", server.oauth.client_secret or "")]
        found += _embedded(server.url)
    for name, value in named:
        found += [*_embedded(value), *[value.strip()] * _is_secret(name, value.strip())]
    return {form for secret in set(found) - _STAND_INS if len(secret) >= _SHORTEST for form in forms(secret)}


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _is_secret_flag(flag: str, value: str) -> bool:
    return flag.startswith("-") and "=" not in flag and not value.startswith("-") and _is_secret_name(flag)


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(_words(name))) and not _HARMLESS_NAME.search(_words(name))


def _is_secret(name: str, value: str) -> bool:
    if _HARMLESS_VALUE.fullmatch(value):
        return False
    if _PATH.fullmatch(value) and not (_is_secret_name(name) and _looks_random(value.replace("/", ""), 30)):
        return False
    looks_secret = _looks_random(value, 12) or bool(_SAYS_SO.fullmatch(value))
    return _is_secret_name(name) or (looks_secret and not _HARMLESS_NAME.search(_words(name)))


def _looks_random(value: str, shortest: int) -> bool:
    mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    is_word = re.fullmatch(r"[\w+=~!#$%^&*-]+", value) or re.fullmatch(r"[\w-]{10,}(?:\.[\w-]{10,})+", value)
    return len(value) >= shortest and bool(is_word and (mixed or (value.isalpha() and len(value) >= 24)))


def _embedded(text: str) -> Iterator[str]:
    """Secrets inside a URL, a header line, a connection string or JSON."""
    yield from _CREDENTIAL.findall(text)
    for name, value in _NAMED.findall(_CREDENTIAL.sub("", _URL.sub("", text))):
        if _is_secret_name(name) and _is_secret(name, value):
            yield value
    for url in _URL.findall(text):
        with suppress(ValueError):
            parts = urlsplit(url)
            if credential := parts.password or (parts.username if _looks_random(parts.username or "", 12) else None):
                yield from (credential, unquote(credential))
                yield base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
            yield from (value for name, value in parse_qsl(parts.query) if _is_secret(name, value))
            if parts.scheme.startswith("http"):
                yield from (step for step in parts.path.split("/") if _looks_random(step, 24))
