"""Compares the kernel times that --cuda-sm estimates with those that --cuda measures.

It needs PyTorch, transformers and timm.

    cargo build --release && python3 benches/cuda/estimates.py [LOAD]...

Each run does the same work. A second run with --cuda shows how much the kernels themselves vary.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

VESPER = os.environ.get("VESPER_BIN", "target/release/vesper")
LOADS = Path(__file__).parent / "../../tests/corpus/loads/frameworks.py"


def total_times(load: str, option: str) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as work:
        trace = f"{work}/trace"
        record = [VESPER, "-q", option, "-o", trace, "--", sys.executable, str(LOADS), load]
        subprocess.run(record, check=True, stdout=subprocess.DEVNULL)
        report = subprocess.check_output([VESPER, "report", "--json", "--top", "1000", trace])
    return {kernel["name"]: kernel["estimated_ns"] for kernel in json.loads(report)["kernels"]}


for load in sys.argv[1:] or ["decode", "starved"]:
    measured, estimated, again = (total_times(load, it) for it in ["--cuda", "--cuda-sm", "--cuda"])
    print(f"{load}\n     --cuda  --cuda-sm  --cuda again  kernel")
    for name in sorted(measured, key=lambda name: -measured[name])[:10]:
        ratios = [(run.get(name) or float("nan")) / measured[name] for run in (estimated, again)]
        print(f"{measured[name] / 1e6:8.1f} ms {ratios[0]:10.3f} {ratios[1]:13.3f}  {name[:60]}")
