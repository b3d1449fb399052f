#!/usr/bin/env bash
# Has Clippy compile every crate for aarch64, without linking. scripts/package.sh links that target.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

triple=aarch64-unknown-linux-gnu
install_build_tools
rustup -q target add $triple
PKG_CONFIG_ALLOW_CROSS=1 cargo clippy --workspace --locked --target $triple -- -D warnings
