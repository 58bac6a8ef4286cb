"""Things that tests need beyond pip's `test` extra. The scripts in .ci/extras install them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXTRAS = ROOT / ".cache" / "extras"


def extra(path, script):
    """The installed file at `path`. Without it the test is skipped, except in CI, where it fails."""
    if not (EXTRAS / path).exists():
        missing = pytest.fail if os.environ.get("HYPERTOOL_REQUIRE_EXTRAS") else pytest.skip
        missing(f"needs {path}: run `bash .ci/extras/{script}`")
    return EXTRAS / path


def node_server(name, *args, **more):
    """A config entry for @modelcontextprotocol/server-NAME."""
    script = extra(f"node-servers/node_modules/@modelcontextprotocol/server-{name}/dist/index.js", "node-servers.sh")
    return {"command": "node", "args": [str(script), *map(str, args)], **more}


def python_server(module, *args):
    return {"command": sys.executable, "args": ["-m", module, *map(str, args)]}


def cli(*args, **options):
    command = [sys.executable, "-m", "hypertool", *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=100, **{"input": "", **options})
