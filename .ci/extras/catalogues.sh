#!/usr/bin/env bash
# Four servers with large catalogues. Tests list their tools, and call none.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/catalogues
npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --prefer-offline --prefix "$folder" \
    @notionhq/notion-mcp-server@2.5.2 @playwright/mcp@0.0.86 @modelcontextprotocol/server-github@2025.4.8 &
npm=$!
uv venv --quiet --allow-existing --python python3 "$folder/atlassian"
uv pip install --quiet --python "$folder/atlassian" mcp-atlassian==0.23.1 'mcp<2'
wait "$npm"
