"""Like make_trace.py, for the views of `report`.

make_report_trace.py SCENARIO DIR
"""

import sys

import _otf2
import otf2
from make_trace import PSEUDO, Builder, ticks
from otf2.enums import LocationGroupType, Paradigm, RegionRole, Type

FUNCTION = (RegionRole.FUNCTION, Paradigm.SAMPLING)


def main_thread(b, rank):
    process = b.process("app", 10 + rank, rank)
    return process, b.lane(f"app ({10 + rank})", process), b.root("app", 10 + rank, 10 + rank)


def scaled(b, ranks, work=800):
    """The ranks share the work. Then rank 0 writes for 200 ms, and the others wait in MPI."""
    for rank in range(ranks):
        _, lane, root = main_thread(b, rank)
        last = ["main", "progress" if rank else "write"]
        b.run(lane, root, [(work // ranks, ["main", "solve"], 0), (200, last, 0)])


def hung(b):
    """Four ranks spin in MPI, rank 2 is blocked, rank 5 runs on a VE, and rank 6 has ended."""
    attribute = b.defs.attribute("vesper::stack", type=Type.CALLING_CONTEXT)
    for rank in range(7):
        process, lane, root = main_thread(b, rank)
        phases = [(100, ["main", "solve"], 0)]
        if rank in (0, 1, 3, 4):
            inside = ["sched_yield"] * (rank % 2)
            phases.append((2900, ["main", "exchange", "progress", *inside], 0))
        b.run(lane, root, phases)
        if rank in (2, 5):
            caller = b.stack(root, ["main", "load"], 7)
            waits = b.lane(f"waits of thread {10 + rank}", process)
            blocked = b.context("blocked", PSEUDO)
            stack = {attribute: b.stack(caller, ["read"])}
            waits.calling_context_enter(ticks(100), blocked, 2, attributes=stack)
            waits.calling_context_leave(ticks(3000), blocked)
        if rank == 5:
            name = "VE0 app (99)"
            lane = b.lane(name, b.device("VE0", process, 15))
            stack = b.stack(b.context(name, PSEUDO), ["spin"])
            lane.calling_context_sample(ticks(2990), stack, 1, b.generator("VE readout", 10))
    reason = "it is a snapshot of a recording that went on"
    _otf2.Archive_SetProperty(b.trace.handle, "VESPER::INCOMPLETE_BECAUSE", reason, True)


def second_hung(b):
    """The ranks of the first launch ran longer, and have ended. Rank 2 of the second is odd."""
    for launch, (start, length) in enumerate([(0, 3000), (5000, 500)]):
        for rank in range(3):
            pid, function = 10 + 3 * launch + rank, "exchange" if launch else "solve"
            lane = b.lane(f"app ({pid})", b.process("app", pid, rank, launch))
            stack = ["main", "load" if (launch, rank) == (1, 2) else function]
            b.run(lane, b.root("app", pid, pid), [(length, stack, 0)], start)
    reason = "it is a snapshot of a recording that went on"
    _otf2.Archive_SetProperty(b.trace.handle, "VESPER::INCOMPLETE_BECAUSE", reason, True)


def counted(b):
    """On a CPU and on a VE, one function runs for 100 ms, and then a slower one."""
    process, lane, root = main_thread(b, 0)
    b.run(lane, root, [(100, ["fast"], 0), (100, ["slow"], 0)])
    group = b.defs.location_group("Metric Location Group", LocationGroupType.UNKNOWN, b.host)
    counters = b.lane("metrics for thread 10", group)
    steps = {"cycles": (1000, 1000), "instructions:u": (3000, 500), "branch-misses": (3, 5)}
    steps |= {"cache-references": (100, 100), "cache-misses": (1, 40)}
    ve = b.lane("VE0 app (11)", b.device("VE0", process, 10))
    ve_root, readout = b.context("VE0 app (11)", PSEUDO), b.generator("VE readout", 10)
    for step in range(21):
        time, is_slow = 10 * step, step > 10
        for name, (fast, slow) in steps.items():
            value = fast * min(step, 10) + slow * max(step - 10, 0)
            b.metric(counters, time, name, "#", value, total=True)
        b.metric(ve, time, "nec::user_cycles", "cycles", 100 * step, total=True)
        b.metric(ve, time, "nec::vector_instructions", "#", 10 * step, total=True)
        if step:
            b.metric(ve, time, "nec::mflops", "MFLOP/s", 50 if is_slow else 9000)
            b.metric(ve, time, "nec::average_vector_length", "elements", 4 if is_slow else 256)
            stack = b.stack(ve_root, ["gather" if is_slow else "axpy"])
            ve.calling_context_sample(ticks(time), stack, 1, readout)


def script(b):
    """Python's `step` is at line 2 for 30 ms, and calls `helper` from line 9 for 60 ms."""
    _, lane, root = main_thread(b, 0)

    def frame(name, parent, line):
        region = b.defs.region(name, region_role=FUNCTION[0], paradigm=FUNCTION[1])
        place = b.defs.source_code_location("/built/elsewhere/pkg/run.py", line)
        return b.defs.calling_context(region, place, parent)

    own = frame("py::Model.step", root, 2)
    helper = frame("py::helper", frame("py::Model.step", root, 9), 12)
    long_name = b.stack(root, ["n" * 400 + "+0x1234"])
    for time, stack in enumerate([own] * 30 + [helper] * 60 + [long_name] * 10):
        lane.calling_context_sample(ticks(time), stack, 1, b.timer)


SCENARIOS = {
    "one": lambda b: scaled(b, 1),
    "two": lambda b: scaled(b, 2),
    "four": lambda b: scaled(b, 4),
    "jitter": lambda b: scaled(b, 1, 830),
    "slower": lambda b: scaled(b, 1, 1000),
    "hung": hung,
    "second-hung": second_hung,
    "counted": counted,
    "script": script,
}

if __name__ == "__main__":
    with otf2.writer.open(sys.argv[2], timer_resolution=10**9) as trace:
        SCENARIOS[sys.argv[1]](Builder(trace))
