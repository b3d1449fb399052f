#!/usr/bin/env bash
# Installs what is needed, builds Vesper, and records the bundled example.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

install_build_tools
cargo build --release --locked
cc -g -O1 -fno-omit-frame-pointer -pthread examples/split.c -o target/split
target/release/vesper --force -o target/example-trace -- target/split
