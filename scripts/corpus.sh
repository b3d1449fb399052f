#!/usr/bin/env bash
# Installs the corpus's programs, builds Vesper, and runs tests/corpus with these arguments.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

install_test_tools
install_perf
install_pythons
install_packages python3-numpy openmpi-bin lammps lammps-examples gromacs hpcc golang-go node-typescript
install_packages quantum-espresso quantum-espresso-data
command -v javac >/dev/null || install_packages default-jdk-headless
[[ ! -e /dev/nvidiactl || -d target/cuda-12 ]] || scripts/cuda-12.sh target/cuda-12
cargo test -q --workspace --locked --no-run
exec python3 tests/corpus "$@"
