"""Where each client keeps the user's own MCP file. A project's file is never picked up: it has to be named."""

import os
import sys
from pathlib import Path

from hypertool.errors import ConfigError


def client_files() -> dict[str, list[Path]]:
    home = Path.home()

    def folder(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default)

    xdg = folder("XDG_CONFIG_HOME", home / ".config")
    apps = {
        "win32": folder("APPDATA", home / "AppData" / "Roaming"),
        "darwin": home / "Library" / "Application Support",
    }.get(sys.platform, xdg)
    code = apps / "Code" / "User"
    return {
        "claude-desktop": [apps / "Claude" / "claude_desktop_config.json"],
        "claude-code": [folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"],
        "cursor": [home / ".cursor" / "mcp.json"],
        "vscode": [code / "mcp.json", code / "settings.json"],
        "windsurf": [home / ".codeium" / "windsurf" / "mcp_config.json"],
        "gemini": [home / ".gemini" / "settings.json"],
        "codex": [folder("CODEX_HOME", home / ".codex") / "config.toml"],
        "zed": [(apps / "Zed" if sys.platform == "win32" else xdg / "zed") / "settings.json"],
        "opencode": [xdg / "opencode" / "opencode.json", xdg / "opencode" / "opencode.jsonc"],
        "cline": [code / "globalStorage" / "saoudrizwan.claude-dev" / "settings" / "cline_mcp_settings.json"],
    }


def config_path(source: str | os.PathLike[str]) -> Path:
    """The file that a path or a client's name stands for."""
    clients = client_files()
    name = source.lower().removesuffix("-cli") if isinstance(source, str) else ""
    if name in clients:
        if found := next(filter(Path.is_file, clients[name]), None):
            return found
        raise ConfigError(f"There is no config of {name} at {' or '.join(map(str, clients[name]))}. Give its path.")
    path = Path(os.path.expanduser(source))
    if name and name.replace("-", "").isalnum() and not path.exists():
        raise ConfigError(f"{source!r} is neither a file nor a client's name ({', '.join(clients)}).")
    return path
