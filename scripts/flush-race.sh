#!/usr/bin/env bash
# Looks for faults of CUPTI itself, on a GPU machine with nvcc, and without Vesper.
#
#   scripts/flush-race.sh DIR [VARIANT...]
#
# Each run leaves its output in DIR. docs/testing.md describes the variants.
set -euo pipefail
results=$(realpath -m "${1:?usage: scripts/flush-race.sh DIR [VARIANT...]}")
variants=("${@:2}")
((${#variants[@]})) || variants=(agent protected kept shared exclusive periodic small-pool{,-kernels})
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
for variant in "${variants[@]}"; do
    copies=4 rounds=1500 pause=4000
    [[ $variant != small-pool* ]] || copies=1 rounds=60000 pause=0
    for copy in $(seq $copies); do
        (
            log=$results/$variant-$copy.log status=0
            VARIANT=$variant CUDA_INJECTION64_PATH=$built/client.so \
                timeout 40 "$built/preempted" $rounds $pause >"$log" 2>&1 || status=$?
            echo "$variant: exit status $status, $((rounds * 20)) launches:" \
                "$(grep -E '^(kernels|buffers|fault)' "$log" | xargs -r || echo "the client counted nothing")"
        ) &
    done
    wait
done
