#!/usr/bin/env bash
# Runs tests, and then lists those that were skipped. docs/testing.md describes the tiers.
#
#   scripts/test.sh            the quick tier: it needs no root, and changes nothing on the host
#   scripts/test.sh --full     installs what all tests need, and runs them
#   scripts/test.sh --rest     the same, but for what the last quick tier ran; a skip is a failure
#   scripts/test.sh FILTER...  the tests of any tier that `cargo test FILTER...` picks
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/install.sh

# The quick tier is these modules of tests/cli, and all tests outside tests/cli.
quick_modules='annotations|command|cpu|cuda|names|nec|output|processes|recovery|resources|support|viewing::report'
# What a test may lack under --rest: hardware, and traces that are not ours to ship.
excused="^(a GPU|a VE card|a hardware PMU|a machine without a (GPU|CUDA toolkit)|Score-P's traces)"
(($(nproc) > 1)) || excused+='|two CPUs'

export VESPER_TEST_SKIPS=$PWD/target/skipped-tests
quick_skips=target/skipped-quick-tests

cargo_test() { cargo test --workspace --locked --no-fail-fast "$@"; }

slow_tests() {
    cargo_test -q --test cli -- --list | sed -n 's/: test$//p' | grep -Ev "^($quick_modules)::"
}

# Like install_test_tools, but it writes only below target/.
require_test_tools() {
    local missing
    missing=$(missing_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" | xargs)
    [[ -z $missing ]] || echo "error: build tools are missing: sudo apt-get install $missing" >&2
    command -v cargo >/dev/null || echo "error: Rust is missing: see https://rustup.rs" >&2
    [[ -z $missing ]] && command -v cargo >/dev/null || exit 1
    python_environment tests/requirements.txt target/test-env
}

list_skips() {
    echo "$(cut -f1 "$VESPER_TEST_SKIPS" | sort -u | wc -l) of the tests that passed were skipped," \
        "in whole or in part"
    sort -u "$VESPER_TEST_SKIPS" | cut -f2 | sort | uniq -c | sort -rn | sed -E 's/[0-9]+ /&need /'
}

case ${1-} in
--full | --rest) scripts/setup-host.sh ;;
*) require_test_tools ;;
esac
cargo_test --no-run
: >"$VESPER_TEST_SKIPS"
status=0
case ${1-} in
'')
    mapfile -t slow < <(slow_tests)
    VESPER_TEST_QUICK=1 cargo_test -- --exact "${slow[@]/#/--skip=}" || status=$?
    cp "$VESPER_TEST_SKIPS" "$quick_skips"
    echo "${#slow[@]} more tests are in the full tier: scripts/test.sh --full"
    ;;
--rest)
    rest=$(slow_tests && cut -f1 "$quick_skips")
    # shellcheck disable=SC2086 # Each name is one word.
    cargo_test --test cli -- --exact $rest || status=$?
    ;;
--full) cargo_test "${@:2}" || status=$? ;;
*) cargo_test "$@" || status=$? ;;
esac
list_skips
if [[ ${1-} == --rest ]]; then
    awk -F '\t' -v excused="$excused" '
        $2 !~ excused { print "error: " $1 " did not run: it needs " $2; failed = 1 }
        END { exit failed }' "$VESPER_TEST_SKIPS" >&2 || status=1
fi
exit "$status"
