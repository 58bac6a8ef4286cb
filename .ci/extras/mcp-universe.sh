#!/usr/bin/env bash
# MCP-Universe's evaluators. They pin mcp 1, so they get their own environment, with only what they import.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/mcp-universe
[ -f "$folder/ready" ] && exit
uv venv --quiet --clear --python python3 "$folder"
uv pip install --quiet --python "$folder" --no-deps mcpuniverse==1.1.3
uv pip install --quiet --python "$folder" mcp==1.13.1 pydantic==2.11.7 jinja2==3.1.6 python-dotenv==1.0.1 \
    requests==2.32.4 openai==1.106.1 yfinance==0.2.61 playwright==1.52.0 notion-client==2.7.0 pyyaml==6.0.2 \
    redis==6.1.0 'aiohttp>=3.9,<4'
# One import writes the bytecode of just what is used.
env -u PYTHONDONTWRITEBYTECODE "$folder/bin/python" -c "import mcpuniverse.benchmark.task"
touch "$folder/ready"
