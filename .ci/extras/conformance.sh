#!/usr/bin/env bash
# The official MCP conformance suite, and the Node 22 that it needs.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/conformance
[ -x "$folder/node_modules/node/bin/node" ] && grep -qs '"version": "0.2.0-alpha.12"' \
    "$folder/node_modules/@modelcontextprotocol/conformance/package.json" && exit
npm install --silent --no-audit --no-fund --no-package-lock --prefix "$folder" \
    node@22.23.3 @modelcontextprotocol/conformance@0.2.0-alpha.12
