"""Compares the Python module with OTF2's own Python reader, on one trace.

cargo build --release && target/test-env/bin/python3 benches/module.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import otf2  # type: ignore[import-untyped, import-not-found, unused-ignore]

ROOT = Path(__file__).resolve().parent.parent
os.environ["PATH"] = f"{ROOT}/target/release:{os.environ['PATH']}"
sys.path.insert(0, str(ROOT / "python"))
from vesper_profiler import read  # noqa: E402

with tempfile.TemporaryDirectory() as work:
    build = f"cc -g -O1 -pthread {ROOT}/examples/split.c -o split"
    subprocess.run(f"{build} && vesper -q -F 50000 -o t ./split 5 2", shell=True, cwd=work)
    start = time.perf_counter()
    trace = read(f"{work}/t")
    rows = sum(len(table) for table in (trace.samples, trace.spans, trace.metrics))
    ours = time.perf_counter() - start
    with otf2.reader.open(f"{work}/t/traces.otf2") as reader:
        events = sum(1 for _ in reader.events)
    theirs = time.perf_counter() - start - ours
print(f"{rows:,} rows in {ours:.2f} s; {events:,} events in {theirs:.2f} s: {theirs / ours:.0f}×")
sys.exit(theirs < 20 * ours)
