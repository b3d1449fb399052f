"""Measures what Vesper costs on a real GPU, beside the bare program and Nsight Systems.

It needs nvcc and PyTorch. NSYS names Nsight's program, if that is not on PATH.

    cargo build --release && python3 benches/cuda/run.py [MODE...] [LOAD...] [recorder] [flat]

A MODE is a name from the table below, or Vesper's options as one word: '--cuda -F 99'.
"""

import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VESPER = [os.environ.get("VESPER_BIN", "target/release/vesper"), "--force", "-o"]
NSYS = [os.environ.get("NSYS", "nsys"), "profile", "-t", "cuda", "-f", "true", "-o"]
ROUNDS = int(os.environ.get("ROUNDS", 3))
SECONDS = os.environ.get("SECONDS_PER_LOAD", "1")
PATIENCE = 40 + 5 * float(SECONDS)
# Nsight Systems has been seen to wait for ever after a PyTorch program.
LONGEST_FINISH = 10 + 4 * float(SECONDS)
HERE = Path(__file__).parent
WORK = Path(tempfile.mkdtemp())
TRACE = str(WORK / "trace")
LOADS = str(WORK / "loads")
FLOOR = str(WORK / "floor.so")

MODES = {
    "nsys": [*NSYS, str(WORK / "nsys")],
    "floor": ["env", f"CUDA_INJECTION64_PATH={FLOOR}"],
    "cuda": [*VESPER, TRACE, "--cuda"],
    "api": [*VESPER, TRACE, "--cuda-api"],
    "stacks": [*VESPER, TRACE, "--cuda", "-g"],
    "pcs": [*VESPER, TRACE, "--cuda-pc-sampling"],
    "sm": [*VESPER, TRACE, "--cuda-sm"],
    "sm-all": [*VESPER, TRACE, "--cuda-sm", "--cuda-sm-interval", "0"],
}
PROGRAMS = [
    ([LOADS, SECONDS], ["launch", "spin", "axpy"]),
    ([sys.executable, str(HERE / "loads.py"), SECONDS], ["gemm", "train", "train-64"]),
]


def run_to_end(command: list[str]) -> tuple[str, float]:
    """The output, and when it ended by itself. A tool's daemon would keep a pipe open."""
    with (WORK / "output").open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    deadline = time.time() + PATIENCE
    while process.poll() is None:
        time.sleep(0.02)
        for stamp in re.findall(r"^\d{10}\.\d{9}$", (WORK / "output").read_text(), re.MULTILINE):
            deadline = float(stamp) + LONGEST_FINISH
        if time.time() > deadline:
            os.killpg(process.pid, signal.SIGKILL)
            print(f"{command[0]} did not end", file=sys.stderr)
            return (WORK / "output").read_text(), math.nan
    return (WORK / "output").read_text(), time.time()


def run_once(tool: list[str], wanted: list[str]) -> dict[str, float]:
    """The microseconds of a round of each load, and the seconds that the tool outlasts each."""
    figures: dict[str, float] = {}
    for program, known in PROGRAMS:
        if not (loads := [load for load in known if load in wanted]):
            continue
        stamped = ["sh", "-c", '"$@" && date +%s.%N', "-", *program, *loads]
        output, end = run_to_end([*tool, *stamped])
        numbers = re.findall(r"^\d+\.\d+", output, re.MULTILINE)
        if len(numbers) != len(loads) + 1:
            print(f"{tool} failed: {output[-2000:]}", file=sys.stderr)
            numbers = ["nan"] * (len(loads) + 1)
        losses = re.findall(r"^ +(?:lost +[1-9]|incomplete).*", output, re.MULTILINE)
        print(*tool[-2:], *numbers[:-1], *losses, file=sys.stderr)
        figures |= dict(zip(loads, map(float, numbers[:-1]), strict=True))
        figures[f"finish {loads[-1]}"] = end - float(numbers[-1])
    return figures


def spread(values: list[float], form: str) -> str:
    if any(map(math.isnan, values)):
        return "failed in some rounds"
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def compare(modes: list[str], loads: list[str]) -> None:
    named = {mode: MODES.get(mode, [*VESPER, TRACE, *mode.split()]) for mode in modes}
    tools = {"bare": [], **named}
    rounds = [{mode: run_once(tool, loads) for mode, tool in tools.items()} for _ in range(ROUNDS)]
    for figure in rounds[0]["bare"]:
        is_finish = figure.startswith("finish")
        bare = [one["bare"][figure] for one in rounds]
        print(f"{figure}, seconds:" if is_finish else f"{figure}, bare {spread(bare, '.2f')} µs:")
        for mode in modes:
            pairs = list(zip([one[mode][figure] for one in rounds], bare, strict=True))
            if is_finish:
                text = spread([ours for ours, _ in pairs], ".2f")
            elif figure == "launch":
                text = spread([ours - alone for ours, alone in pairs], "+.2f") + " µs"
            else:
                text = spread([ours / alone for ours, alone in pairs], ".3f")
            print(f"  {mode:7} {text}", flush=True)


def child(parent: int, name: str) -> Path:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        if stat.exists() and re.search(rf"\({name}\) . {parent} ", stat.read_text()):
            return stat.parent
    sys.exit(f"{name} is not running")


def cpu_by_thread(process: Path) -> dict[str, float]:
    seconds = {}
    for task in (process / "task").iterdir():
        name = f"{(task / 'comm').read_text().strip()} ({task.name})"
        seconds[name] = int((task / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def recorder_cpu() -> None:
    """With the GPU kept busy by a process that is not followed."""
    with subprocess.Popen([LOADS, "100", "spin"]) as load:
        for metrics in ["full", "sm"]:
            command = [*MODES["cuda"], "-q", "--cuda-metric-set", metrics, "sleep", "8"]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as vesper:
                time.sleep(3)
                before = cpu_by_thread(recorder := child(vesper.pid, "vesper-recorder"))
                time.sleep(5)
                shares = {k: (v - before.get(k, 0)) / 5 for k, v in cpu_by_thread(recorder).items()}
            parts = ", ".join(f"{name} {share:.1%}" for name, share in shares.items() if share)
            print(f"recorder, --cuda-metric-set {metrics}: {sum(shares.values()):.1%}: {parts}")
        load.kill()


def memory(supervisor: int) -> str:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"]
    figures = [f"device {subprocess.check_output(query, text=True).strip()}"]
    for name in ["loads", "vesper-recorder"]:
        status = (child(supervisor, name) / "status").read_text()
        figures.append(f"{name} {int(re.findall(r'VmRSS:.*?([0-9]+)', status)[0]) >> 10} MiB")
    return ", ".join(figures)


def ten_million_kernels() -> None:
    trial = subprocess.run([*MODES["cuda"], LOADS, "1", "launch"], capture_output=True, text=True)
    seconds = 11 * float(trial.stdout.split()[0])
    command = [*MODES["cuda"], LOADS, str(seconds), "launch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as vesper:
        for pause, moment in [(0.15, "early"), (0.8, "late")]:
            time.sleep(pause * seconds)
            print(f"{moment}: {memory(vesper.pid)}", flush=True)
        print(f"launched {int(vesper.communicate()[0].split()[1]):,}", flush=True)


def main() -> None:
    wanted = sys.argv[1:] or [*MODES, "recorder", "flat"]
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    print(*re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1], flush=True)
    subprocess.run(["nvcc", "-O2", "-arch=native", HERE / "loads.cu", "-o", LOADS], check=True)
    if "floor" in wanted:
        library = ["-O2", "-shared", "-Xcompiler", "-fPIC", "-cudart", "none", "-lcupti"]
        subprocess.run(["nvcc", HERE / "floor.cpp", *library, "-o", FLOOR], check=True)
    if modes := [mode for mode in wanted if mode in MODES or mode.startswith("-")]:
        known = [load for _, loads in PROGRAMS for load in loads]
        compare(modes, [load for load in known if load in wanted] or known)
    if "recorder" in wanted:
        recorder_cpu()
    if "flat" in wanted:
        ten_million_kernels()


try:
    main()
finally:
    shutil.rmtree(WORK)
