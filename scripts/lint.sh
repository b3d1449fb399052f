#!/usr/bin/env bash
# Checks the form of every source file. Run scripts/setup-host.sh once first, for its tools.
# shellcheck disable=SC2016 # `each` expands its command later.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

install_build_tools
install_packages clang-format clang-tidy shellcheck
tools=target/test-env/bin
cuda=$(echo target/test-env/lib/python3*/site-packages/nvidia/cu13)
each() { git ls-files -z "${@:2}" | xargs -0 -r -P "$(nproc)" -n 4 bash -c "$1" -; }

cargo fmt --all --check
cargo clippy --workspace --all-targets --locked -- -D warnings
each 'shellcheck -x "$@"' '*.sh' .ci/run
"$tools/ruff" format --check -q .
"$tools/ruff" check -q .
git ls-files -z '*.py' ':!tests' ':!packaging/spack' | xargs -0 -r "$tools/mypy" --strict
"$tools/mypy" --strict tests/corpus/*.py
# The ignored rules need Fortran 2018, or forbid C's strings. Fortitude cannot read the macros of *.F90.
git ls-files -z '*.f90' | xargs -0 "$tools/fortitude" check -q --ignore C003,C071,C072
npm run --silent --prefix viewer lint
each 'clang-format --dry-run -Werror "$@"' '*.c' '*.cpp' '*.cu' '*.cuh' '*.h'
tidy="clang-tidy --quiet \"\$@\" -- -Wall -isystem $cuda/include -isystem /usr/include/$(uname -m)-linux-gnu/mpi"
each "$tidy" '*.c'
each "$tidy -std=c++17 -isystem /usr/include/trilinos" '*.cpp'
# clang cannot parse CUDA 13, so its own compiler is the judge.
each "for file; do $cuda/bin/nvcc -arch=sm_90 -Werror all-warnings -dc \$file -o /dev/null || exit; done" '*.cu'
