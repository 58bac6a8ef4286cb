"""Runs the official MCP conformance suite, on loopback only."""

import subprocess
from pathlib import Path

from support.extras import extra

LOOPBACK_ONLY = ["--require", str(Path(__file__).with_name("loopback.cjs"))]  # Arguments for `node`.


def conformance(*args, cwd, timeout=100):
    """For example `conformance("server", "--url", url, "--scenario", "ping", cwd=tmp_path)`. It may write in `cwd`."""
    node = extra("conformance/node_modules/node/bin/node", "conformance.sh")
    suite = extra("conformance/node_modules/@modelcontextprotocol/conformance/dist/index.js", "conformance.sh")
    return subprocess.run(
        [node, *LOOPBACK_ONLY, suite, *map(str, args)],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=timeout,
    )
