#!/usr/bin/env bash
# Runs the checks that need a GPU, with what scripts/gpu-kit.sh has packed. Run it as root.
#
#   scripts/gpu-checks.sh KIT.tar.xz DIR [CHECK...]
#
# Each check leaves its output in DIR/CHECK.log. docs/testing.md says what they do.
set -euo pipefail
all_checks=(preempted races corpus pc_sampling wheel self_test planted tests clocks estimates benchmark)
usage="usage: scripts/gpu-checks.sh KIT.tar.xz DIR [CHECK...], with checks of: ${all_checks[*]}"
archive=$(realpath -e "${1:?$usage}")
results=$(realpath -m "${2:?$usage}")
checks=("${@:3}")
((${#checks[@]})) || checks=("${all_checks[@]}")
for check in "${checks[@]}"; do
    [[ " ${all_checks[*]} " == *" $check "* ]] || { echo "$usage" >&2 && exit 2; }
done
cd "$(dirname "$0")/.."
[[ -e /dev/nvidiactl ]] || { echo "error: this machine has no NVIDIA GPU" >&2 && exit 1; }

kit=$(mktemp -d)
trap 'rm -r "$kit"' EXIT
tar -C "$kit" --no-same-owner -xf "$archive"
python=$(command -v python3)
export PIP_ROOT_USER_ACTION=ignore
"$python" -m pip install -q --no-index --no-deps --target "$kit/installed" "$kit"/*.whl
mkdir -p "$results" "$kit/readers/bin"
printf '#!/bin/sh\nPYTHONPATH=%q exec %q "$@"\n' "$kit/lib/python" "$python" >"$kit/readers/bin/python3"
chmod +x "$kit/readers/bin/python3"
cp tests/corpus/loads/frameworks.py "$kit"
chmod -R a+rX "$kit"
export VESPER_KIT=$kit VESPER_BIN=$kit/installed/bin/vesper VESPER_TEST_ENV=$kit/readers
export VESPER_TEST_CACHE=$kit/programs PATH=$kit/bin:$PATH PYTHONUNBUFFERED=1

run_corpus() { python3 tests/corpus --cuda-12 "$kit/cuda-12" --keep-in "$results/failed" "$@"; }

preempted() { run_corpus preempted -m cuda,cuda-stacks -n 32 -j 32; }

races() {
    local status=0
    run_corpus jax_scan -m cuda -n 100 -j 10 || status=1
    run_corpus jax_scan -m cuda-stacks,cuda-sm -n 20 -j 10 || status=1
    return $status
}

corpus() { run_corpus gpu -j 6; }

# CUPTI's sample without a name comes about once a minute, which the corpus's runs are too short for.
pc_sampling() {
    for _ in 1 2 3 4 5 6; do
        "$VESPER_BIN" --cuda-pc-sampling --force -o "$kit/sampled" -- \
            python3 "$kit/frameworks.py" starved turns <<<30
        "$VESPER_BIN" report --device gpu --top 10000 "$kit/sampled" | grep -F '[unknown]' || true
    done
}

as_nobody() {
    setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups env -C "$kit/home" HOME="$kit/home" "$@"
}

wheel() {
    install -d -o nobody "$kit/home"
    as_nobody python3 -m pip install -q --no-index --no-deps --target site "$kit"/*.whl
    for option in --cuda --cuda-sm; do
        as_nobody site/bin/vesper -g "$option" --force -o trace -- python3 "$kit/frameworks.py" starved 2>&1 |
            tee "$kit/summary"
        as_nobody site/bin/vesper report trace
        as_nobody site/bin/vesper report trace --json >"$kit/report.json"
        python3 -c 'import json, sys; assert json.load(sys.stdin)["kernels"]' <"$kit/report.json"
        [[ $option == --cuda ]] || continue
        grep -q '^  finding .*__getitem__' "$kit/summary"
        python3 -c 'import json, sys; assert "__getitem__" in json.load(sys.stdin)["findings"][0]["text"]' \
            <"$kit/report.json"
        as_nobody site/bin/vesper report trace --html starved.html
        cp "$kit/home/starved.html" "$results"
    done
}

self_test() {
    env -C "$results" "$VESPER_BIN" doctor --self-test
    # A skipped load does not fail the self-test.
    grep -q '^ok  GPU:' "$results/vesper-self-test.txt"
}

planted() { python3 tests/planted gpu-starved launch-bound gpu-sync pageable-copies idle-sms; }

tests() { cli-tests gpu:: --skip the_clocks_stay_aligned --test-threads 1; }

clocks() { cli-tests gpu::the_clocks_stay_aligned; }

estimates() { python3 benches/cuda/estimates.py; }

benchmark() { SECONDS_PER_TURN=0.6 python3 benches/cuda/real_loads.py; }

failures=0
for check in "${checks[@]}"; do
    start=$SECONDS
    set +e
    (set -e && "$check") >"$results/$check.log" 2>&1
    status=$?
    set -e
    tail -n 15 "$results/$check.log"
    skips=$(grep -cE '^skipped|SKIPPED' "$results/$check.log" || true)
    echo "== $check: exit status $status, $skips skipped, $((SECONDS - start)) s"
    ((status == 0)) || failures=$((failures + 1))
done
((failures == 0))
