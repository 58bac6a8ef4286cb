#!/usr/bin/env bash
# BFCL's tasks, back ends and checker. Its own dependencies are model clients that we don't use; mpmath is all they need.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ -d .cache/extras/bfcl/bfcl_eval-2026.3.23.dist-info ] ||
    uv pip install --quiet --no-deps --target .cache/extras/bfcl bfcl-eval==2026.3.23 mpmath==1.3.0
