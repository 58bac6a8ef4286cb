#!/usr/bin/env bash
# The official SQLite server. It needs version 1 of the MCP SDK, so it gets an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/sqlite-server
uv venv --quiet --allow-existing "$folder"
uv pip install --quiet --compile-bytecode --python "$folder" mcp-server-sqlite==2025.4.25 'mcp>=1.20,<2'
