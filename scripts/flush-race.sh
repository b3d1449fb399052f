#!/usr/bin/env bash
# Shows, without Vesper, whether a flush makes this machine's CUPTI crash a program. It needs nvcc.
#
#   scripts/flush-race.sh DIR
#
# Each run leaves its output in DIR. It fails if a run fails whose threads share a buffer.
set -euo pipefail
results=$(realpath -m "${1:?usage: scripts/flush-race.sh DIR}")
cd "$(dirname "$0")/../tests/corpus/loads"
[[ -e /dev/nvidiactl ]] || { echo "error: this machine has no NVIDIA GPU" >&2 && exit 1; }

built=$(mktemp -d)
trap 'rm -r "$built"' EXIT
mkdir -p "$results"
nvcc -O2 -arch=native preempted.cu -o "$built/preempted"
nvcc -O2 -shared -Xcompiler -fPIC -cudart none flushing_client.cpp -lcupti -o "$built/client.so"
ldd "$built/client.so" | grep -F libcupti

# Freed memory is overwritten, so that a later use of it shows.
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=165
runs=12 rounds=1500
for buffers in per-thread shared; do
    for run in $(seq $runs); do
        BUFFERS=$buffers CUDA_INJECTION64_PATH=$built/client.so \
            timeout 40 "$built/preempted" $rounds 1000 >"$results/$buffers-$run.log" 2>&1 &
        ((run % 3)) || wait
    done 2>/dev/null
    whole=$(cat "$results/$buffers"-*.log | grep -cx "kernels=$((rounds * 20))" || true)
    echo "$buffers buffers: $((runs - whole)) of $runs runs failed"
done
((whole == runs))
