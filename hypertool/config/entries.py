"""One server's entry, in any client's spelling."""

import json
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, NonNegativeFloat, model_validator

from hypertool.config.model import OAuthClient, RemoteServer, StdioServer, ToolFilter
from hypertool.config.variables import Unusable, Variables


def _as_text(value: Any) -> Any:
    """People write `"PORT": 8080` and `"DEBUG": true`, and put a `Path` in a dict."""
    return json.dumps(value) if isinstance(value, int | float) else str(value) if isinstance(value, Path) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Words = Annotated[list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]

_REMOTE = {"http", "streamablehttp", "sse", "remote"}
_LOCAL = {"stdio", "local"}
_CLINE_KEYS = {"autoApprove", "alwaysAllow", "transportType", "disabled"}
_GEMINI_KEYS = {"httpUrl", "trust", "includeTools", "excludeTools"}


def _spelt(*names: str, default: Any = None) -> Any:
    return Field(default=default, validation_alias=AliasChoices(*names))


class _OAuth(BaseModel):
    client_id: Text | None = _spelt("clientId", "client_id", "CLIENT_ID")
    client_secret: Text | None = _spelt("clientSecret", "client_secret", "CLIENT_SECRET")
    scopes: Words | None = _spelt("scopes", "scope")
    redirect_uri: str | None = _spelt("redirectUri", "redirect_uri")
    callback_port: int | None = _spelt("callbackPort", "callback_port")


class Entry(BaseModel):
    """Keys that mean nothing to us are the client's own, and are ignored."""

    type: str = _spelt("type", "transportType", "transport", default="")
    enabled: bool = True
    disabled: bool = False
    command: Text = ""
    args: list[Text] = []
    env: dict[str, Text | None] = _spelt("env", "environment", default={})
    env_file: Text | None = _spelt("envFile", "env_file")
    env_vars: list[str | dict[str, Any]] = []
    cwd: Text | None = None
    url: str = _spelt("httpUrl", "url", "serverUrl", default="")
    headers: dict[str, Text | None] = _spelt("headers", "http_headers", default={})
    env_http_headers: dict[str, str] = {}
    bearer_token: str | None = None
    bearer_token_env_var: str | None = None
    oauth: _OAuth | bool | str = _spelt("oauth", "auth", default=True)
    include: list[str] | None = _spelt("includeTools", "enabled_tools")
    exclude: list[str] = _spelt("excludeTools", "disabled_tools", "disabledTools", default=[])
    tool_timeout_sec: NonNegativeFloat | None = None
    startup_timeout_sec: NonNegativeFloat | None = None
    timeout: NonNegativeFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError('expected an object with "command" or "url"')
        data = {key: value for key, value in given.items() if value is not None}
        if isinstance(data.get("transport"), Mapping):
            data |= data.pop("transport")
        command = data.get("command")
        if isinstance(command, Mapping):  # Zed
            data |= {key: command[key] for key in ("args", "env") if command.get(key)}
            data["command"] = command.get("path", "")
        elif isinstance(command, list) and isinstance(data.get("args", []), list):  # OpenCode
            data |= {"command": command[0] if command else "", "args": command[1:] + data.get("args", [])}
        if isinstance(milliseconds := data.get("startup_timeout_ms"), int | float):
            data.setdefault("startup_timeout_sec", milliseconds / 1000)
        if isinstance(timeout := data.get("timeout"), int | float):
            if data.get("type") in ("local", "remote"):  # In OpenCode it is the time to list the tools.
                data.setdefault("startup_timeout_sec", timeout / 1000)
            else:
                data.setdefault("tool_timeout_sec", timeout if _in_seconds(timeout, data) else timeout / 1000)
        return data

    def timeouts(self) -> dict[str, float]:
        given = {"call_timeout": self.tool_timeout_sec, "start_timeout": self.startup_timeout_sec}
        return {name: seconds for name, seconds in given.items() if seconds}

    def server(self, variables: Variables, default_cwd: Path | None) -> StdioServer | RemoteServer:
        """Raises `Unusable`."""
        kind = "".join(filter(str.isalpha, self.type.lower()))
        if kind and kind not in _LOCAL | _REMOTE:
            raise Unusable(f"its type is {self.type!r}, and HyperTool speaks stdio, http and sse.")
        from_file = variables.read_env_file(self.env_file) if self.env_file else {}
        tools = ToolFilter(include=self.include, exclude=self.exclude)
        if self.url and (kind in _REMOTE or not self.command):
            return self._remote(variables, kind, tools)
        passed_on = [each if isinstance(each, str) else each.get("name") for each in self.env_vars]
        env = from_file | {name: variables.require(name) for name in passed_on if name in variables.values}
        env |= {name: variables.expand(value) for name, value in self.env.items() if value is not None}
        variables.values |= env  # `"--header", "Authorization:${TOKEN}"` often means the entry's own TOKEN.
        command, *args = map(variables.expand, [*self._command_words(variables), *self.args])
        if any("\0" in each for each in (command, *args, *env, *env.values())):
            raise Unusable("its command, arguments or environment hold a NUL character.")
        cwd = variables.path(self.cwd) if self.cwd else default_cwd
        return StdioServer(command=command, args=args, env=env, cwd=cwd, tools=tools)

    def _command_words(self, variables: Variables) -> list[str]:
        """Cursor takes a whole command line as the command."""
        whole = variables.expand(self.command)
        if " " not in self.command or shutil.which(whole):
            return [self.command]
        try:
            words = shlex.split(self.command.replace("\\", "\\\\"))
        except ValueError:
            return [self.command]
        return words if words and shutil.which(variables.expand(words[0])) else [self.command]

    def _remote(self, variables: Variables, kind: str, tools: ToolFilter) -> RemoteServer:
        variables.values = {name: value for name, value in self.env.items() if value} | variables.values
        url = variables.expand(self.url).strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise Unusable("its url is not a valid address that begins with http:// or https://.")
        headers = {name: variables.expand(value) for name, value in self.headers.items() if value is not None}
        headers |= {name: variables.require(key) for name, key in self.env_http_headers.items()}
        if token := variables.require(self.bearer_token_env_var) if self.bearer_token_env_var else self.bearer_token:
            headers["Authorization"] = f"Bearer {token}"
        headers = {name.strip(): value.replace("\xa0", " ").strip() for name, value in headers.items()}
        for name, value in headers.items():
            if not ((name + value).isascii() and (name + value).isprintable()):
                raise Unusable(f"its header {name!r} holds a line break, or another character that a header can't.")
        sse_first = kind == "sse" or (kind in ("", "remote") and parts.path.rstrip("/").endswith("/sse"))
        return RemoteServer(url=url, headers=headers, sse_first=sse_first, oauth=self._client(variables), tools=tools)

    def _client(self, variables: Variables) -> OAuthClient:
        if not isinstance(given := self.oauth, _OAuth):
            return OAuthClient()
        port = given.callback_port
        return OAuthClient(
            client_id=given.client_id and variables.expand(given.client_id),
            client_secret=given.client_secret and variables.expand(given.client_secret),
            scopes=given.scopes,
            redirect_uri=given.redirect_uri or (f"http://localhost:{port}/callback" if port else None),
        )


def _in_seconds(timeout: float, data: Mapping[str, Any]) -> bool:
    """Cline counts seconds, up to 3,600, and the others milliseconds. Without a sign of either, size decides."""
    if not _GEMINI_KEYS.isdisjoint(data):
        return False
    is_cline = not _CLINE_KEYS.isdisjoint(data) or data.get("type") == "streamableHttp"
    return timeout <= 3600 if is_cline else timeout < 1000
