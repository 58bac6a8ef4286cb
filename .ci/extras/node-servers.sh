#!/usr/bin/env bash
# The official MCP servers that are written for Node.
set -euo pipefail
cd "$(dirname "$0")/../.."
npm install --silent --no-audit --no-fund --no-package-lock --prefix .cache/extras/node-servers \
    @modelcontextprotocol/server-{filesystem,memory,everything}@2026.8.31
