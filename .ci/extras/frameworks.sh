#!/usr/bin/env bash
# The agent frameworks that examples/ uses, and what embeddings need.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/frameworks
uv venv --quiet --allow-existing --python python3 "$folder"
# Later releases of CrewAI pin version 1 of the MCP SDK, so the `crewai` extra resolves to this one.
uv pip install --quiet --python "$folder" --editable '.[langchain,pydantic-ai,openai-agents,autogen,crewai,embeddings]' \
    langchain==1.7.1 pydantic-ai-slim==2.82.0 openai-agents==0.28.0 autogen-{agentchat,ext}==0.7.5 crewai==1.6.1
