#!/usr/bin/env bash
# Wine, and Windows' CPython with our dependencies, for scripts/wine.sh. Needs Debian on x86-64, and micromamba.
# Wine comes from Debian 13, unpacked into a folder, because Debian 12's lacks functions that our dependencies call.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder="$PWD/.cache/wine"
if ! command -v mmdebstrap >/dev/null || ! command -v bwrap >/dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        bubblewrap debian-archive-keyring mmdebstrap >/dev/null
fi

if [ ! -f "$folder/ready" ]; then
    rm -rf "$folder" && mkdir -p "$folder"
    mmdebstrap --quiet --variant=extract --include=wine,wine64,base-files,dash,coreutils trixie "$folder/root"
    # Debian's installation script, which doesn't run here, gives wine this library and marks it as one of wine's own.
    zlib="$folder/root/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll"
    cp "$folder/root/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
    printf 'Wine builtin DLL\0' | dd of="$zlib" bs=1 seek=64 conv=notrunc status=none
    micromamba create -q -y -p "$folder/python" --platform win-64 -c conda-forge python=3.12
    rm -rf "$folder/python/lib"  # Micromamba puts pip there as on Linux, and it would hide Lib.
    touch "$folder/ready"
fi

packages="$folder/python/Lib/site-packages"
uv pip install --quiet --target "$packages" --python-version 3.12 --python-platform x86_64-pc-windows-msvc \
    --editable '.[test]'
paths=$(echo "$packages"/*hypertool*.pth)
rm "$paths"  # It may be a hard link that uv's cache and every other environment share.
printf 'Z:\\src\\%s\n' . sandbox mcp_servers >"$paths"  # Where wine will see the checkout.
