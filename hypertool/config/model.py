"""The configuration, as the rest of HyperTool sees it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Rule = Literal["allow", "ask", "deny"]
Isolation = Literal["required", "best-effort"]


def matches(patterns: Iterable[str], spellings: Iterable[str]) -> bool:
    return any(pattern == name or fnmatchcase(name, pattern) for pattern in patterns for name in spellings)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Limits(Section):
    timeout: PositiveFloat = 120
    call_timeout: PositiveFloat = 60
    memory_mb: PositiveInt = 1024
    max_calls: PositiveInt = 1000
    max_text: PositiveInt = 8000
    concurrency: PositiveInt = 16
    read_ahead: bool = True
    max_description: int | None = Field(default=None, ge=1000)  # Unset: 2,048 over MCP, and 12,000 elsewhere.
    max_printed: PositiveInt = 16_000_000
    max_code: PositiveInt = 1_000_000
    max_value_mb: int = Field(default=64, gt=0, le=1024)
    max_result_mb: int = Field(default=256, gt=0, le=1024)  # One message from a server.
    max_depth: int = Field(default=200, gt=0, le=250)  # Deeper data would overflow Python's own JSON code.


class Policy(Section):
    deny: list[str] = []
    ask: list[str] = []
    allow: list[str] = ["*"]
    read_only: bool = False

    def rule(self, spellings: Iterable[str], *, read_only: bool) -> Rule:
        if (self.read_only and not read_only) or matches(self.deny, spellings):
            return "deny"
        if matches(self.ask, spellings):
            return "ask"
        return "allow" if matches(self.allow, spellings) else "deny"


class ToolSettings(Section):
    read_only: bool | None = None
    returns: Literal["text", "json", "list"] | None = None
    errors: re.Pattern[str] | None = None
    cache: NonNegativeFloat | None = None


class ServerSettings(Section):
    call_timeout: PositiveFloat | None = None  # Unset: the one under `limits`.
    start_timeout: PositiveFloat = 30
    rate: PositiveFloat | None = None  # Calls a second.
    parallel_writes: bool = False


class Settings(Section):
    """Everything under the `hypertool` key."""

    limits: Limits = Limits()
    policy: Policy = Policy()
    tools: dict[str, ToolSettings] = {}
    servers: dict[str, ServerSettings] = {}
    modules: list[str] = []
    isolation: Isolation = "required"
    embeddings: bool | str = False  # For `search_tools`: true, or a model's name or folder.
    telemetry: bool = False
    saved: Path | None = None

    def for_server(self, name: str) -> ServerSettings:
        return self.servers.get(name) or ServerSettings()

    def for_tool(self, spellings: Iterable[str]) -> ToolSettings:
        """Every entry that matches counts. An exact name beats a pattern, and a later pattern an earlier one."""
        matching = sorted((key for key in self.tools if matches([key], spellings)), key=lambda key: key in spellings)
        merged = {name: value for key in matching for name, value in self.tools[key] if value is not None}
        return ToolSettings(**merged) if merged else _NO_SETTINGS


_NO_SETTINGS = ToolSettings()


class ToolFilter(Section):
    include: list[str] | None = None
    exclude: list[str] = []

    def keeps(self, tool: str) -> bool:
        return (self.include is None or matches(self.include, [tool])) and not matches(self.exclude, [tool])


class StdioServer(Section):
    command: str
    args: list[str] = []
    env: dict[str, str] = Field(default={}, repr=False)
    cwd: Path | None = None
    tools: ToolFilter = ToolFilter()


class OAuthClient(Section):
    """For an authorization server that doesn't let clients register themselves."""

    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    scopes: list[str] | None = None
    redirect_uri: str | None = None


class RemoteServer(Section):
    url: str = Field(repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    sse_first: bool = False  # Whichever transport comes first, the other is the fallback.
    oauth: OAuthClient = OAuthClient()
    tools: ToolFilter = ToolFilter()


class UnusableServer(Section):
    """An entry that can't work on this machine as it stands. It costs only itself."""

    why: str


class BundledServer(Section):
    """One of our own synthetic servers, run inside the host."""

    name: str


Server = StdioServer | RemoteServer | BundledServer | UnusableServer


class Config(Section):
    servers: dict[str, Server] = {}
    settings: Settings = Settings()
    secrets: set[str] = Field(default=set(), repr=False)  # Grows as OAuth tokens are used.
    path: Path | None = None

    def mask(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def with_settings(self, **changes: object) -> "Config":
        return self.model_copy(update={"settings": self.settings.model_copy(update=changes)})

    def with_bundled_servers(self) -> "Config":
        bundled = {name: BundledServer(name=name) for name in ("markets", "repos", "places", "docs")}
        return self.model_copy(update={"servers": bundled})
