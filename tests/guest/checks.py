"""Known answers for the CPU source, to be run as root inside a guest of run.sh."""

import json
import os
import platform
import shutil
import signal
import subprocess
import time
import traceback
from pathlib import Path

HAS_PMU = platform.machine() == "aarch64"
# An emulated guest is slow, so the rate is low.
RECORD = "vesper -q -F 199 -o t"


def start(command, user=1000):
    words = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(f"exec {command}", shell=True, user=user, group=user, **words)


def run(command, user=1000):
    process = start(command, user)
    output = process.communicate()[0]
    assert process.returncode == 0, f"{command} gave {process.returncode}"
    return output


def report(is_whole=True):
    found = json.loads(run("vesper report t --json", 0))
    assert found["lost"]["complete"] == is_whole and not found["lost"]["records"], found["lost"]
    return found


def share(found, name, which="self"):
    rows = [row for row in found["profiles"][0]["functions"] if row["name"] == name]
    return sum(row[which]["share"] for row in rows)


def increase(found, name):
    return sum(row["increase"] for row in found["metrics"] if row["name"] == name)


def near(value, expected, tolerance):
    assert abs(value - expected) <= tolerance, f"{value} is not {expected} ± {tolerance}"


def check_callers(found):
    """The loader's start takes some percent in a guest."""
    main, work = (share(found, name, "total") for name in ("main", "work"))
    assert main > 0.85 and work > 0.85, found["profiles"][0]["functions"][:9]
    near(share(found, "three_quarters", "total") / main, 0.75, 0.06)


def pointer_authentication():
    if not HAS_PMU:
        return "it needs aarch64"
    assert "paca" in Path("/proc/cpuinfo").read_text().split()


def samples():
    run(f"{RECORD} split 1")
    found = report()
    profile = found["profiles"][0]
    assert ("cycles" in profile["event"]) == HAS_PMU, profile["event"]
    # The loader's start takes some percent in a guest.
    three, one = (share(found, name) for name in ("three_quarters", "one_quarter"))
    assert three + one > 0.85, profile["functions"][:9]
    near(three / (three + one), 0.75, 0.06)
    # QEMU's cycle counter runs at 1 GHz, so in both cases the weights add up to a second.
    near(profile["events"] or profile["ns"], 1e9, 1.5e8)


def counter_groups():
    events = "-E instructions -E cycles" if HAS_PMU else "-E task-clock -E page-faults"
    run(f"{RECORD} {events} split 1")
    found = report()
    near(increase(found, "cycles" if HAS_PMU else "task-clock"), 1e9, 2e8)
    if HAS_PMU:
        # run.sh gives each instruction 4 ns.
        near(increase(found, "cycles") / increase(found, "instructions"), 4, 0.1)


def multiplexing():
    if not HAS_PMU:
        return "it needs a PMU"
    # These all count instructions, and the PMU has six counters.
    events = [f"r{'0' * zeros}8" for zeros in range(10)]
    run(f"{RECORD} {' '.join(f'--userspace-metric-event {it}' for it in events)} split 1")
    found = report()
    assert any("estimates" in notice for notice in found["lost"]["notices"]), found["lost"]
    for event in events:
        near(increase(found, event), 2.5e8, 6e7)


def dwarf_stacks():
    run(f"{RECORD} -g split 1")
    found = report()
    check_callers(found)
    near(found["lost"]["cut_stacks"], 0, 3)


def frame_pointer_stacks():
    run(f"{RECORD} -g --unwind fp split-fp 1")
    check_callers(report())


def kernel_stacks_and_waits():
    load = "sleep 1; dd if=/dev/zero of=/dev/null bs=16k count=20000"
    run(f"{RECORD} -g --off-cpu sh -c '{load}'", 0)
    found = report()
    assert any("nanosleep" in wait["call"] and wait["ns"] > 9e8 for wait in found["waits"])
    assert share(found, "vfs_read", "total") > 0.05, found["profiles"][0]["functions"][:5]


def python_frames():
    # The interpreter's start takes a while here, so the loop runs five times as long as that.
    script = "import time\ndef spin(end):\n while time.thread_time() < end: sum(range(999))\n"
    script += "spin(1 + 6 * time.thread_time())"
    run(f"{RECORD} -g python3.11 -c '{script}'")
    found = report()
    assert share(found, "py::spin", "total") > 0.7, found["profiles"][0]["functions"][:5]
    near(found["lost"]["cut_stacks"] / found["lost"]["unwound_stacks"], 0, 0.02)


def system_calls():
    # A descriptor gets its name only if it stays open for a while.
    script = "import os,time\nf=os.open('out',65)\nfor _ in range(300): os.write(f,bytes(100))\n"
    run(f'{RECORD} -s write --posix-io python3.11 -c "{script}time.sleep(1)"', 0)
    found = report()
    written = [row["written_bytes"] for row in found["files"] if row["file"] == "/tmp/out"]
    assert written == [30_000], found["files"]
    near(next(row["count"] for row in found["spans"] if row["name"] == "write"), 300, 0)


def attach():
    program = start("split 100")
    time.sleep(1)
    run(f"{RECORD} -g -p {program.pid} --duration 2")
    program.kill()
    program.wait()
    check_callers(report())


def all_cpus():
    run(f"{RECORD} -A split 1", 0)
    found = report()
    near(share(found, "three_quarters") / share(found, "one_quarter"), 3, 0.9)


def recovery():
    recording = start(f"{RECORD} split 100")
    time.sleep(3)
    children = Path(f"/proc/{recording.pid}/task/{recording.pid}/children").read_text()
    names = {Path(f"/proc/{pid}/comm").read_text(): int(pid) for pid in children.split()}
    os.kill(names["vesper-recorder\n"], signal.SIGKILL)
    os.killpg(recording.pid, signal.SIGKILL)
    recording.wait()
    run("vesper recover t")
    near(share(report(is_whole=False), "three_quarters"), 0.75, 0.08)


def annotations():
    run(f"{RECORD} annotated")
    assert {row["name"] for row in report()["spans"]} == {"step", "inner"}


CHECKS = [samples, counter_groups, multiplexing, dwarf_stacks, frame_pointer_stacks]
CHECKS += [kernel_stacks_and_waits, python_frames, system_calls, attach, all_cpus, recovery]
CHECKS += [annotations, pointer_authentication]

print(platform.machine(), platform.release(), f"with pages of {os.sysconf('SC_PAGESIZE')} bytes")
failures = 0
for check in CHECKS:
    if os.environ.get("checks") and check.__name__ not in os.environ["checks"].split(","):
        continue
    shutil.rmtree("t", ignore_errors=True)
    try:
        skipped = check()
        print(f"SKIPPED {check.__name__}: {skipped}" if skipped else f"ok {check.__name__}")
    except Exception:
        failures += 1
        print(f"FAILED {check.__name__}: {traceback.format_exc(limit=-2)[-1500:]}")
print(f"{failures} checks failed" if failures else "all checks passed")
