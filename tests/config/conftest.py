import json

import pytest


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """An empty home folder."""
    (folder := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("API_KEY", "sample-key")
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "NOTES"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mcp.json"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
