#!/usr/bin/env bash
# Packs what scripts/gpu-checks.sh needs on a GPU machine that has no Rust and no network.
#
#   scripts/gpu-kit.sh KIT.tar.xz
set -euo pipefail
archive=$(realpath -m "${1:?usage: scripts/gpu-kit.sh KIT.tar.xz}")
cd "$(dirname "$0")/.."
source scripts/install.sh
kit=$(mktemp -d)
trap 'rm -r "$kit"' EXIT
mkdir -p "$kit"/{bin,lib/python}

install_test_tools
scripts/package.sh
cp target/packages/"$(uname -m)"/*.whl "$kit"

tests=$(cargo test --workspace --locked --test cli --no-run 2>&1 | grep -oP 'Executable.*\(\K[^)]+')
strip -o "$kit/bin/cli-tests" "$tests"
# A test of the stand-in card compiles its VE program with clang, which that machine may lack.
VESPER_TEST_CACHE=$kit/programs "$tests" -q nec::

cp -r target/test-env/lib/python3*/site-packages/{otf2,_otf2} "$kit/lib/python"
# OTF2 has no wheel for Python 3.12 and later. Its library is loaded by ctypes, and suits any version.
mv "$kit"/lib/python/_otf2/_otf2.*.so "$kit/lib/python/_otf2/_otf2.so"
reader=$(command -v otf2-print)
cp "$reader" "$(ldd "$reader" | grep -oP '=> \K\S*(otf2|trace-format2)\S*')" "$kit/lib"
cat >"$kit/bin/otf2-print" <<'END'
#!/bin/sh
LD_LIBRARY_PATH=$VESPER_KIT/lib exec "$VESPER_KIT/lib/otf2-print" "$@"
END
chmod +x "$kit/bin/otf2-print"
scripts/cuda-12.sh "$kit/cuda-12"

mkdir -p "$(dirname "$archive")"
tar -C "$kit" -c . | xz -T0 >"$archive"
du -h "$archive"
