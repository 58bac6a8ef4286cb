"""Reads a config from a file or a dict."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hypertool.config.model import Config, Server, Settings, StdioServer
from hypertool.errors import ConfigError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | None
Model = TypeVar("Model", bound=BaseModel)


def load(source: ConfigSource) -> Config:
    if source is None or isinstance(source, Config):
        return source or Config()
    if isinstance(source, Mapping):
        return _from_data(source, "config")
    path = Path(source).expanduser()
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"Can't read the config file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    return _from_data(data, str(path))


def _from_data(data: Any, origin: str) -> Config:
    if not isinstance(data, Mapping):
        raise ConfigError(f'{origin}: expected an object with "mcpServers".')
    servers: dict[str, Server] = {}
    for name, entry in data.get("mcpServers", {}).items():
        known = {key: value for key, value in entry.items() if key in StdioServer.model_fields}
        servers[name] = validated(StdioServer, known, f"{origin}: mcpServers.{name}")
    return Config(servers=servers, settings=validated(Settings, data.get("hypertool", {}), f"{origin}: hypertool"))


def validated(model: type[Model], data: Any, place: str) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [f"{'.'.join([place, *map(str, each['loc'])])}: {each['msg']}" for each in error.errors()]
        raise ConfigError("\n".join(problems)) from None
