#!/usr/bin/env bash
# Playwright's client and the system's Chromium, to test pages. Playwright's own browser is never downloaded.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=.cache/extras/browser
[ -d $folder/playwright-1.66.1.dist-info ] ||
    uv pip install --quiet --no-deps --target $folder playwright==1.66.1 pyee==13.0.1
find_chromium() { command -v chromium || command -v chromium-browser || command -v google-chrome; }
if ! find_chromium >/dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
fi
ln -sf "$(find_chromium)" $folder/chromium
