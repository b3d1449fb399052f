#!/usr/bin/env bash
# Regenerates the tables of docs/trace.md, man/ and packaging/completions/, after a change of
# options, of src/schema or of docs/trace.md.
set -euo pipefail
cd "$(dirname "$0")/.."
VESPER_UPDATE_MANUAL=1 cargo test --workspace --locked --lib schema::tests::the_manual_has
VESPER_UPDATE_MANUAL=1 cargo test --workspace --locked --lib cli::manual
