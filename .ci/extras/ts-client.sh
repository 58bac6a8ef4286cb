#!/usr/bin/env bash
# The official TypeScript client, which drives `hypertool serve` in a test.
set -euo pipefail
cd "$(dirname "$0")/../.."
npm install --silent --no-audit --no-fund --no-package-lock --prefer-offline --prefix .cache/extras/ts-client \
    @modelcontextprotocol/client@2.6.0
