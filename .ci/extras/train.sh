#!/usr/bin/env bash
# What `train` and `--scheduler` need, in an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/train
[ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
# With pip, which follows pip's own settings and so can take a CPU build. The next step brings what it depends on.
"$folder/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps torch==2.13.0
uv pip install --quiet --python "$folder" --editable . \
    torch==2.13.0 transformers==5.27.1 trl==1.20.0 peft==0.22.0 distributed==2026.11.0
