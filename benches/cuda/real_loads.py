"""Measures real loads on a GPU: without a profiler, under Nsight Systems and under Vesper.

It needs nvcc, PyTorch, transformers, timm and JAX. NSYS names Nsight's program.

    cargo build --release && python3 benches/cuda/real_loads.py [LOAD[:MODE,...]]...

All modes of a load start together, and then take turns, so a host that changes its speed affects
them alike. Between its turns, a recording is stopped with all its processes. The modes that keep
to a budget count that time as theirs to spend, so their turns are ten times as long. Nsight Systems
is not stopped, so under it the data loader of `starved` works ahead, and that figure is too low.
"""

import contextlib
import os
import re
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TURNS = int(os.environ.get("TURNS", 5))
SECONDS = float(os.environ.get("SECONDS_PER_TURN", 2))
PATIENCE = 120
HERE = Path(__file__).parent
WORK = Path(os.environ.get("KEEP_IN") or tempfile.mkdtemp())
NSYS = [os.environ.get("NSYS", "nsys"), "profile", "-t", "cuda", "-f", "true"]
PROGRAM = os.environ.get("VESPER_BIN", "target/release/vesper")
# Only one recorder could have the GPU's counters.
VESPER = [PROGRAM, "--cuda-counters", "gpm"]
MODES = {
    "nsys": NSYS,
    "nsys-nodes": [*NSYS, "--cuda-graph-trace", "node"],
    "cpu": [PROGRAM],
    "cpu-stacks": [PROGRAM, "-g"],
    "cuda": [*VESPER, "--cuda"],
    "stacks": [*VESPER, "--cuda", "-g"],
    "whole": [*VESPER, "--cuda", "--cuda-graphs", "whole"],
    "budget": [*VESPER, "--cuda", "--overhead", "1%"],
    "sm": [*VESPER, "--cuda-sm"],
}
WITH_BUDGET = {"budget", "sm"}
LOADS = {
    "decode": "nsys,cpu,cpu-stacks,cuda,stacks,budget,sm",
    "starved": "nsys,cuda,stacks,budget,sm",
    "compiled": ",".join(MODES),
    "jax_scan": ",".join(MODES),
    "graphs": "nsys,nsys-nodes,cuda,whole",
}


class Run:
    """One load under one tool."""

    def __init__(self, load: str, mode: str) -> None:
        self.mode, self.output = mode, WORK / f"{load}-{mode}"
        self.steps: list[float] = []
        script = HERE / "../../tests/corpus/loads/frameworks.py"
        program = [WORK / load] if load == "graphs" else [sys.executable, script, load, "turns"]
        tool = [] if mode.startswith("bare") else [*MODES[mode], "-o", self.output]
        with self.output.with_suffix(".log").open("w") as log:
            self.process = subprocess.Popen(
                [*map(str, [*tool, *program])],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )

    def signal(self, number: int) -> None:
        """To each process of its session. Nsight's daemon is outside it."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(process.name)) == self.process.pid:
                    os.kill(int(process.name), number)

    def answer(self) -> float:
        assert self.process.stdout
        while select.select([self.process.stdout], [], [], PATIENCE)[0]:
            if not (line := self.process.stdout.readline().decode()):
                break
            if line.startswith("TURN"):
                return float(line.split()[1])
        print(f"{self.mode} failed: {self.log()[-1000:]}", flush=True)
        return float("nan")

    def log(self) -> str:
        return self.output.with_suffix(".log").read_text()

    def switch(self, number: int) -> None:
        if not self.mode.startswith("nsys"):
            self.signal(number)

    def turn(self, seconds: float) -> float:
        assert self.process.stdin
        self.switch(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{seconds}\n".encode())
        step = self.answer()
        self.switch(signal.SIGSTOP)
        return step

    def end(self) -> None:
        """Nsight Systems has been seen to wait for ever after a PyTorch program."""
        assert self.process.stdin
        self.signal(signal.SIGKILL if self.mode.startswith("nsys") else signal.SIGCONT)
        self.process.stdin.close()


def compare(load: str, modes: list[str]) -> None:
    if load == "graphs":
        compiler = ["nvcc", "-O2", "-arch=native"]
        subprocess.run([*compiler, str(HERE / "graphs.cu"), "-o", str(WORK / load)], check=True)
    runs = [Run(load, mode) for mode in ["bare", *modes, "bare-again"]]
    try:
        for run in runs:
            run.answer()
            run.switch(signal.SIGSTOP)
        for run in runs:
            run.turn(SECONDS / 4)
        for _ in range(TURNS):
            for run in runs:
                run.steps.append(run.turn(SECONDS * (10 if run.mode in WITH_BUDGET else 1)))
    finally:
        for run in runs:
            run.end()
    bare = [statistics.mean(pair) for pair in zip(runs[0].steps, runs[-1].steps, strict=True)]
    print(f"{load}: a bare step takes {statistics.median(bare):.0f} µs")
    ended = time.time()
    for run in runs:
        run.process.wait(PATIENCE)
        ratios = sorted(ours / alone for ours, alone in zip(run.steps, bare, strict=True))
        notes = re.findall(r"^ +(?:lost +[1-9]|incomplete|devices|cost).*", run.log(), re.MULTILINE)
        figures = f"{statistics.median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})"
        print(f"  {run.mode:11} {figures}", *(" ".join(note.split()) for note in notes), sep="; ")
    print(f"  the traces were finished {time.time() - ended:.1f} s later", flush=True)


def main() -> None:
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    WORK.mkdir(exist_ok=True)
    for word in sys.argv[1:] or LOADS:
        load, _, modes = word.partition(":")
        compare(load, (modes or LOADS[load]).split(","))


try:
    main()
finally:
    if "KEEP_IN" not in os.environ:
        shutil.rmtree(WORK)
