#!/usr/bin/env bash
# Installs what the full tier of the tests needs. It changes the host, and needs root or sudo.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

install_test_tools
install_packages slurmctld slurmd slurm-client munge openmpi-bin libopenmpi-dev libpmix-dev iproute2
install_packages mpich libmpich-dev libomp-dev libtrilinos-kokkos-dev
[[ $(uname -m) != x86_64 ]] || install_packages libc6-i386
install_packages chromium golang-go vite
python_environment tests/cli/viewing/requirements.txt target/viewers-env
command -v npm >/dev/null || install_packages nodejs npm
if ! cmp -s viewer/package-lock.json viewer/node_modules/installed.json; then
    npm ci --prefix viewer --ignore-scripts --no-audit --no-fund --loglevel error
    cp viewer/package-lock.json viewer/node_modules/installed.json
fi

install_packages default-jdk-headless dwz lld llvm
install_packages debuginfod gfortran libc6-dbg mount python3-numpy
install_perf
install_pythons

if ! command -v apptainer >/dev/null &&
    [[ ! -x target/apptainer/bin/apptainer ]] && command -v micromamba >/dev/null; then
    micromamba create -qy -p "$PWD/target/apptainer" -c conda-forge apptainer ||
        echo "Apptainer is not installed" >&2
fi
