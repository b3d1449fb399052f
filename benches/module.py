"""Compares the Python module with OTF2's own Python reader, and fails on a miss.

cargo build --release && target/test-env/bin/python3 benches/module.py
"""

import os
import sys
import time
from pathlib import Path

import otf2  # type: ignore[import-untyped, import-not-found, unused-ignore]
from report import ROUNDS, VESPER, WORK, check, trace_of

os.environ["PATH"] = f"{Path(VESPER).resolve().parent}:{os.environ['PATH']}"
sys.path.insert(0, "python")
from vesper_profiler import read  # noqa: E402


def with_module(path: Path) -> tuple[float, int]:
    start, trace = time.perf_counter(), read(path)
    rows = sum(len(table) for table in (trace.samples, trace.spans, trace.metrics))
    return time.perf_counter() - start, rows


WORK.mkdir(parents=True, exist_ok=True)
path = trace_of(10**7)
ours, rows = sorted(with_module(path) for _ in range(ROUNDS))[ROUNDS // 2]
start = time.perf_counter()
with otf2.reader.open(str(path)) as reader:
    events = sum(1 for _ in reader.events)
theirs = time.perf_counter() - start
line = f"{rows:,} rows in {ours:.2f} s; {events:,} events in {theirs:.1f} s: {theirs / ours:.0f}×"
sys.exit(not check(line, theirs >= 20 * ours))
