"""Records small programs that have one planted fault each, and their mended twins.

    python3 tests/planted [NAME...]

The fault must be the first finding, its cost must be within 20% of the time that the twin saves,
and the twin must have no finding. This needs two CPUs that nothing else uses.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
VESPER = os.environ.get("VESPER_BIN", str(HERE.parent.parent / "target/debug/vesper"))
#: Other work on the machine is a true finding too, so a case may be tried again.
ATTEMPTS = 5
CPU_FLAGS = f"-O1 -g -fopenmp {HERE}/cpu.c"
BUILDS = {
    "./cpu": f"cc {CPU_FLAGS} -o cpu",
    "./mpi": f"mpicc -DWITH_MPI {CPU_FLAGS} -o mpi",
    "./gpu": f"nvcc -O2 -g -arch=native {HERE}/gpu.cu -o gpu",
}
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none -np 2"
#: The files that set a limit, in each version of cgroups.
LIMITS = {
    "cpu": {"cpu.max": "100000 100000", "cpu.cfs_quota_us": "100000"},
    "memory": {"memory.max": "400M", "memory.limit_in_bytes": "400M"},
}


@dataclass
class Case:
    name: str
    finding: str
    command: str
    options: str = ""
    function: str = ""
    #: The controller whose limit the faulty run gets. Both runs get that of `memory`.
    limit: str = ""


CASES = [
    Case("shared-core", "shared-core", "./cpu shared_core"),
    Case("oversubscribed", "oversubscribed", "./cpu oversubscribed"),
    Case("throttled", "throttled", "./cpu busy", limit="cpu"),
    Case("slow-thread", "imbalance", "./cpu slow_thread", function="solve"),
    Case("slow-rank", "imbalance", f"{MPIRUN} ./mpi slow_rank", function="solve"),
    Case("moving-rank", "imbalance", f"{MPIRUN} ./mpi moving_rank", function="solve"),
    Case("slow-worker", "imbalance", f"{sys.executable} {HERE}/pool.py", "-g", "py::count"),
    Case("serial", "serial", "./cpu serial", function="assemble"),
    Case("spin-lock", "locks", "./cpu spin_lock", "-g", "update"),
    Case("mutex", "locks", "./cpu mutex", "--off-cpu", "update"),
    Case("io", "io", "./cpu io", "-g"),
    Case("io-unsampled", "io", "./cpu io", "--no-kernel"),
    Case("system-time", "system-time", "./cpu system_time"),
    Case("system-time-unsampled", "system-time", "./cpu system_time", "--no-kernel"),
    Case("page-faults", "page-faults", "./cpu page_faults"),
    Case("page-faults-unsampled", "page-faults", "./cpu page_faults", "--no-kernel"),
    Case("gil", "gil", f"{sys.executable} {HERE}/gil.py"),
    Case("memory-growth", "memory-growth", "./cpu leak", limit="memory"),
    Case("gpu-starved", "gpu-starved", "./gpu starved", "--cuda", "prepare"),
    Case("launch-bound", "launch-bound", "./gpu launch_bound", "--cuda"),
    Case("gpu-sync", "gpu-sync", "./gpu readback", "--cuda"),
    Case("pageable-copies", "pageable-copies", "./gpu pageable", "--cuda"),
    Case("idle-sms", "idle-sms", "./gpu small_grid", "--cuda-sm"),
]


class Skipped(Exception):
    pass


def shell(command, directory):
    done = subprocess.run(["sh", "-c", command], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, f"`{command}` failed: {done.stderr[-1000:]}"
    return done.stdout


@contextlib.contextmanager
def limited(controller):
    """Yields the start of a command line that runs a program in a new cgroup below our own."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = [f"{controller}{path}" for _, names, path in lines if controller in names.split(",")]
    group = Path("/sys/fs/cgroup/" + (own or [lines[-1][2]])[0]) / f"planted-{os.getpid()}"
    try:
        group.mkdir()
    except OSError:
        raise Skipped("the right to make a cgroup") from None
    try:
        files = [name for name in LIMITS[controller] if (group / name).exists()]
        if not files:
            raise Skipped(f"a cgroup with the controller {controller}")
        (group / files[0]).write_text(LIMITS[controller][files[0]])
        yield f"""sh -c 'echo $$ >{group}/cgroup.procs && exec "$@"' -"""
    finally:
        group.rmdir()


def record(case, variant, directory):
    """Returns the program's own time in seconds, and the findings."""
    is_limited = case.limit == "memory" or (case.limit and variant == "faulty")
    shutil.rmtree(directory / "trace", ignore_errors=True)
    with limited(case.limit) if is_limited else contextlib.nullcontext("") as prefix:
        command = f"{VESPER} {case.options} -o trace -- {prefix} {case.command} {variant}"
        seconds = float(re.search(r"seconds=(\S+)", shell(command, directory))[1])
    return seconds, json.loads(shell(f"{VESPER} report --json trace", directory))["findings"]


def check(case, directory):
    if "./gpu" in case.command and not Path("/dev/nvidiactl").exists():
        raise Skipped("a GPU")
    if len(os.sched_getaffinity(0)) < 2:
        raise Skipped("two CPUs")
    for program, build in BUILDS.items():
        if program in case.command and not (directory / program).exists():
            shell(build, directory)
    slow, findings = record(case, "faulty", directory)
    assert findings and findings[0]["id"] == case.finding, f"it has the findings {findings}"
    first = findings[0]
    assert not case.function or first["evidence"]["function"] == case.function, first
    fast, false_alarms = record(case, "mended", directory)
    assert not false_alarms, f"the twin has the findings {false_alarms}"
    if first["cost_ns"] is None:
        return first["text"]
    cost, saved = first["cost_ns"] / 1e9, slow - fast
    figures = f"{cost:.2f} s, and the twin saves {saved:.2f} s"
    assert abs(cost - saved) <= 0.2 * saved, f"the cost is {figures}: {first['text']}"
    return f"{figures}: {first['text']}"


def verdict(case, directory):
    for _ in range(ATTEMPTS):
        try:
            return "passed", check(case, directory)
        except Skipped as need:
            return "skipped", f"it needs {need}"
        except AssertionError as error:
            failure = str(error)
            print(f"attempt  {case.name}: {failure}", flush=True)
    return "failed", failure


def main():
    names = sys.argv[1:] or [case.name for case in CASES]
    cases = [case for case in CASES if case.name in names]
    if len(cases) != len(set(names)):
        sys.exit(f"the cases are {', '.join(case.name for case in CASES)}")
    counts = dict.fromkeys(["passed", "failed", "skipped"], 0)
    with tempfile.TemporaryDirectory() as directory:
        for case in cases:
            word, text = verdict(case, Path(directory))
            counts[word] += 1
            print(f"{word:8} {case.name}: {text}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in counts.items()))
    sys.exit(counts["failed"] > 0)


main()
