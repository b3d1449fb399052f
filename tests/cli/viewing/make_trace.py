"""Writes traces with known answers, with OTF2's own Python writer: times are in milliseconds.

make_trace.py SCENARIO DIR [EVENTS]
"""

import random
import sys

import _otf2
import otf2
from otf2.enums import (
    GroupType,
    InterruptGeneratorMode,
    LocationGroupType,
    LocationType,
    MetricMode,
    Paradigm,
    RegionRole,
    Type,
)

NASTY = "=1+1;@\"a\",'b' </script><img src=x onerror=alert(1)>\x1b[2J\n\x9b\u202eé"
BINARIES = {
    "read": "/lib/libc.so.6",
    "sched_yield": "/lib/libc.so.6",
    "futex_wait": "[kernel]",
    "progress": "/lib/libmpi.so.40",
    "team_start": "/lib/libgomp.so.1",
    "team_wait": "/lib/libgomp.so.1",
    "ncclAllReduce": "/lib/libnccl.so.2",
    "cuStreamSynchronize": "/lib/libcuda.so.1",
}
KERNEL, COPY = (RegionRole.FUNCTION, Paradigm.CUDA), (RegionRole.DATA_TRANSFER, Paradigm.CUDA)
CALL, RANGE = (RegionRole.WRAPPER, Paradigm.CUDA), (RegionRole.CODE, Paradigm.USER)
PSEUDO = (RegionRole.ARTIFICIAL, Paradigm.USER)


class Builder:
    def __init__(self, trace):
        self.trace, self.defs, self.known = trace, trace.definitions, {}
        self.host = self.defs.system_tree_node("node1", class_name="machine")
        self.timer = self.generator("cpu-clock", 1)

    def once(self, key, create):
        if key not in self.known:
            self.known[key] = create()
        return self.known[key]

    def generator(self, name, milliseconds):
        mode = InterruptGeneratorMode.TIME
        return self.defs.interrupt_generator(name, mode, exponent=-3, period=milliseconds)

    def context(self, name, kind, parent=None, line=0, binary=""):
        role, paradigm = kind
        region = self.defs.region(name, description=binary, region_role=role, paradigm=paradigm)
        place = self.defs.source_code_location("/src/app.c", line) if line else None
        return self.defs.calling_context(region, place, parent)

    def stack(self, root, names, line=0):
        for depth, name in enumerate(names, 1):
            kind, binary = (RegionRole.FUNCTION, Paradigm.SAMPLING), BINARIES.get(name, "/bin/app")
            root = self.context(name, kind, root, line if depth == len(names) else 0, binary)
        return root

    def process(self, name, pid, rank=None, launch=None, parent=None):
        node = self.defs.system_tree_node(f"{name} ({pid})", "process", self.host)
        group = self.defs.location_group(name, system_tree_parent=node)
        if rank is not None:
            self.defs.location_group_property(group, "VESPER::RANK", Type.STRING, str(rank))
        for key, value in (("LAUNCH", launch), ("PARENT", parent)):
            if value is not None:
                self.defs.location_group_property(group, f"VESPER::{key}", Type.UINT64, value)
        return group

    def device(self, name, process, pid, **properties):
        node = self.defs.system_tree_node(name, "gpu", self.host)
        for key, value in properties.items():
            self.defs.system_tree_node_property(node, f"CUDA::{key}", Type.STRING, value)
        kind, title = LocationGroupType.ACCELERATOR, f"{name} {process.name} ({pid})"
        return self.defs.location_group(title, kind, node, process)

    def lane(self, name, group):
        kind = {
            LocationGroupType.ACCELERATOR: LocationType.ACCELERATOR_STREAM,
            LocationGroupType.PROCESS: LocationType.CPU_THREAD,
        }.get(group.location_group_type, LocationType.METRIC)
        location = self.defs.location(name, type=kind, group=group)
        return self.trace.event_writer_from_location(location)

    def attributes(self, prefix="cuda", **values):
        def attribute(name):
            kind = Type.CALLING_CONTEXT if name == "launch_stack" else Type.UINT64
            return self.defs.attribute(f"{prefix}::{name}", type=kind)

        return {attribute(name): value for name, value in values.items()}

    def span(self, lane, name, kind, start, end, **values):
        context = self.context(name, kind)
        lane.calling_context_enter(ticks(start), context, 2, attributes=self.attributes(**values))
        lane.calling_context_leave(ticks(end), context)

    def root(self, name, pid, tid):
        root = self.context(f"{name} ({tid})", PSEUDO)
        for key, value in (("PID", pid), ("TID", tid)):
            self.defs.calling_context_property(root, f"VESPER::{key}", Type.UINT64, value)
        return root

    def run(self, lane, root, phases, start=0):
        """Each phase is its length, its stack and its line. It has a sample each millisecond."""
        lane.calling_context_enter(ticks(start), root, 2)
        for length, names, line in phases:
            context = self.stack(root, names, line)
            for time in range(start, start + length):
                lane.calling_context_sample(ticks(time + 0.5), context, 1, self.timer)
            start += length
        lane.calling_context_leave(ticks(start), root)

    def metric(self, lane, time, name, unit, value, total=False):
        mode = MetricMode.ACCUMULATED_START if total else MetricMode.ABSOLUTE_POINT
        metric = self.once(name, lambda: self.defs.metric(name, unit=unit, metric_mode=mode))
        lane.metric(ticks(time), metric, float(value))


def ticks(milliseconds):
    return 10**12 + round(milliseconds * 10**6)


def job(b, changed=False):
    """Two ranks for a second, with two GPUs and a VE."""
    first, second = b.process("solver", 100, 0), b.process("other", 200, 1)
    main, shift = b.root("solver", 100, 100), 100 if changed else 0
    phases = [
        (300 + shift, ["main", "solve", "solve"], 10),
        (100, ["main", NASTY], 20),
        (200 - shift, ["main", "load", "read"], 0),
        (200, ["main", "progress", "sched_yield"], 0),
        (100 - changed, ["main", "ncclAllReduce"], 0),
        (100 + changed, ["main", "cuStreamSynchronize"], 0),
    ]
    b.run(b.lane("solver (100)", first), main, phases)
    phases = [(200, ["team_start", "solve"], 11), (800, ["team_wait", "futex_wait"], 0)]
    b.run(b.lane(f"{NASTY} (101)", first), b.root(NASTY, 100, 101), phases)
    b.run(b.lane("helper (102)", first), b.root("helper", 100, 102), [(1, ["team_wait"], 0)])
    phases = [(400, ["main", "solve"], 10), (600, ["main", "progress"], 0)]
    b.run(b.lane("other (200)", second), b.root("other", 200, 200), phases)

    calls = b.lane("CUDA calls of thread 100", first)
    b.span(calls, "cudaLaunchKernel", CALL, 98, 99, correlation=1)
    b.span(calls, "cudaLaunchKernel", CALL, 598, 599, correlation=2)
    b.span(b.lane("NVTX ranges of thread 100", first), "step", RANGE, 0, 900)
    b.span(b.lane("waits of thread 102", first), "sleep", PSEUDO, 1, 1000)
    plain_gpu(b, b.device("GPU0", first, 100), b.stack(main, ["main", "solve"]), 400 - shift / 2)
    watched_gpu(b, b.device("GPU1", second, 200, SM_GPC="1,0,1,?"))
    vector_engine(b, b.device("VE0", second, 200))

    group = b.defs.location_group("Metric Location Group", LocationGroupType.UNKNOWN, b.host)
    gpu, ve = b.lane("sensors for GPU0", group), b.lane("metrics for VE0", group)
    for step in range(11):
        b.metric(gpu, step * 100, "cuda::energy", "J", 25 * step, total=True)
        b.metric(gpu, step * 100, "cuda::power", "W", 240)
        b.metric(ve, step * 100, "nec::power", "W", 50 + 10 * step)
    b.metric(b.lane("lost records of CPU", group), 5, "vesper::lost_records", "#", 7, total=True)
    properties = {"LOST_RECORDS": "7", "COMPLETE": "false", "COMMAND_LINE": NASTY}
    for name, value in (properties | {"INCOMPLETE_BECAUSE": "it was cut off"}).items():
        _otf2.Archive_SetProperty(b.trace.handle, f"VESPER::{name}", value, True)


def plain_gpu(b, gpu, stack, first_end):
    one, other = b.lane("GPU0 stream 7", gpu), b.lane("GPU0 stream 8", gpu)
    b.span(one, "memcpy HtoD", COPY, 10, 20, bytes=200_000_000)
    b.span(one, "gemm", KERNEL, 100, first_end, correlation=1, launch_stack=stack, grid_x=5)
    b.span(one, "gemm", KERNEL, 600, 700, correlation=2, launch_stack=stack, grid_x=5)
    b.span(other, NASTY, KERNEL, 650, 750)
    b.span(other, "ncclDevKernel_AllReduce", KERNEL, 800, 900)


def watched_gpu(b, gpu):
    stream, windows = b.lane("GPU1 stream 7", gpu), b.lane("GPU1 SM windows", gpu)
    b.span(stream, "stencil", KERNEL, 100, 200, launch=0, probed=1)
    b.span(stream, "stencil", KERNEL, 300, 300, launch=1, launch_only=1)
    b.span(stream, "stencil", KERNEL, 600, 700, launch=2, probed=1)
    b.span(stream, "stencil", KERNEL, 800, 900, launch=3, probed=1)
    b.span(windows, "SMs watched", PSEUDO, 90, 210)
    b.span(windows, "SMs watched", PSEUDO, 590, 910)
    for name, start, end in (("0", 100, 200), ("0 #2", 150, 200), ("1", 600, 700)):
        b.span(b.lane(f"GPU1 SM {name}", gpu), "stencil", KERNEL, start, end, blocks=1)
    warps = b.lane("GPU1 warps", gpu)
    b.span(warps, "warp", PSEUDO, 100, 100, launch=0, duration=5000, sm=0, lanes=2**32 - 1)
    b.span(warps, "warp", PSEUDO, 600, 600, launch=2, duration=7000, sm=1, lanes=3)
    samples, root = b.lane("GPU1 PC samples", gpu), b.context("GPU1 PC samples", PSEUDO)
    counter = b.defs.interrupt_generator("PC sampling", InterruptGeneratorMode.COUNT, period=4096)
    for time, reason, weight in ((200, "memory", 30), (700, "barrier", 10)):
        context = b.stack(b.stack(root, ["stencil"], 33), [f"stall: {reason}"])
        attributes = b.attributes("vesper", weight=weight)
        samples.calling_context_sample(ticks(time), context, 1, counter, attributes=attributes)


def vector_engine(b, card):
    """It runs three times as long in its second step as in its first, with as many instructions."""
    lane, readout = b.lane("VE0 other (201)", card), b.generator("VE readout", 10)
    context = b.stack(b.context("VE0 other (201)", PSEUDO), ["axpy"], 5)
    for time, cycles, count, rates in (
        (0, 0, 0, 0),
        (10, 10, 5, (400, 64)),
        (20, 40, 10, (800, 256)),
    ):
        b.metric(lane, time, "nec::user_cycles", "cycles", cycles, total=True)
        b.metric(lane, time, "nec::vector_instructions", "#", count, total=True)
        if rates:
            b.metric(lane, time, "nec::mflops", "MFLOP/s", rates[0])
            b.metric(lane, time, "nec::average_vector_length", "elements", rates[1])
            lane.calling_context_sample(ticks(time), context, 1, readout)


def cpus(b):
    """Two processes take turns on one CPU, as with -A."""
    lane = b.lane("samples for cpu 3", b.defs.location_group("cpu 3", system_tree_parent=b.host))
    b.run(lane, b.root("one", 10, 10), [(30, ["first"], 0)])
    b.run(lane, b.root("two", 20, 20), [(70, ["second"], 0)], start=30)


def paused(b):
    """A GPU that works until 300 and from 700, with a pause from 400 to 600."""
    process = b.process("app", 1)
    stream = b.lane("GPU0 stream 7", b.device("GPU0", process, 1))
    b.run(b.lane("app (1)", process), b.root("app", 1, 1), [(1, ["main"], 0)])
    b.span(stream, "gemm", KERNEL, 0, 300)
    b.span(stream, "memset", COPY, 300, 300, bytes=64, launch_only=1)
    attributes = b.attributes(bytes=10**9) | b.attributes("vesper", cut=1)
    copy = b.context("memcpy HtoD", COPY)
    stream.calling_context_enter(ticks(600), copy, 2, attributes=attributes)
    stream.calling_context_leave(ticks(650), copy)
    b.span(stream, "gemm", KERNEL, 700, 1000)
    group = b.defs.location_group("Metric Location Group", LocationGroupType.UNKNOWN, b.host)
    pauses, sensors = b.lane("pauses", group), b.lane("sensors for GPU0", group)
    for time, is_on in ((0, 1), (400, 0), (600, 1)):
        b.metric(pauses, time, "vesper::recording", "1", is_on)
    # Another rank's recorder, which ended during the pause.
    ended = b.lane("pauses of another rank", group)
    for time, is_on in ((0, 1), (400, 0)):
        b.metric(ended, time, "vesper::recording", "1", is_on)
    for time, joules in ((0, 0), (400, 40), (600, 500), (1000, 540)):
        b.metric(sensors, time, "cuda::energy", "J", joules, total=True)


def many(b):
    group = b.process("crowd", 1)
    for tid in range(1, 5001):
        lane = b.lane(f"crowd ({tid})", group)
        b.run(lane, b.root("crowd", 1, tid), [(2, ["work"], 0)], start=tid)


def long(b):
    """Its files have several chunks."""
    phases = [(1, ["main", "abc"[step % 3]], 0) for step in range(30_000)]
    b.run(b.lane("app (1)", b.process("app", 1)), b.root("app", 1, 1), phases)


def lo2s(b):
    """As lo2s writes: no clock offset, a frame for the process, and a region for each line."""
    mode = InterruptGeneratorMode.COUNT
    counter = b.defs.interrupt_generator("perf HW_INSTRUCTIONS", mode, period=11010113)
    lane = b.lane("app (7)", b.process("app", 7))
    root = b.context("app (7)", (RegionRole.FUNCTION, Paradigm.USER), b.context("app", PSEUDO))
    regions = [
        b.defs.region("work", paradigm=Paradigm.SAMPLING, begin_line_number=n) for n in (1, 2)
    ]
    b.defs.group("/bin/app", GroupType.REGIONS, Paradigm.COMPILER, members=regions)
    for time in range(10):
        place = b.defs.source_code_location("app.c", 1 + time % 2)
        context = b.defs.calling_context(regions[time % 2], place, root)
        lane.calling_context_sample(ticks(time), context, 1, counter)
    b.trace._first_timestamp = 0


def big(b, events):
    """For the benchmark: 60% samples, 20% kernels, 15% spans on SMs and 5% readings."""
    rng, process, length = random.Random(1), b.process("app", 1), events * 40_000
    gpu = b.device("GPU0", process, 1, SM_GPC=",".join(str(sm % 8) for sm in range(132)))

    def times(lane, count, events_each):
        """The writer's own methods take four times as long, so this keeps their books."""
        lane._location._number_of_events_written += count * events_each
        step = length // count
        for time in range(ticks(0), ticks(0) + count * step, step):
            yield time + rng.randrange(step // 4), step

    paths = [["main"]]
    while len(paths) < 2000:
        paths.append([*rng.choice(paths), f"function_{rng.randrange(1500)}"])
    for tid in range(1, 17):
        lane, root = b.lane(f"app ({tid})", process), b.root("app", 1, tid)
        stacks = [b.stack(root, path, rng.randrange(1, 900))._ref for path in paths]
        for time, _ in times(lane, events * 6 // 160, 1):
            stack = stacks[int(rng.random() ** 3 * len(stacks))]
            _otf2.EvtWriter_CallingContextSample(lane._handle, None, time, stack, 1, b.timer._ref)
    kernels = [b.context(f"kernel_{number}", KERNEL)._ref for number in range(50)]
    keys, attributes = b.attributes(grid_x=0, block_x=0, launch=0), _otf2.AttributeList_New()
    lanes = [(f"stream {n}", events // 20) for n in range(2)]
    for name, count in lanes + [(f"SM {n}", events * 15 // 26400 + 1) for n in range(132)]:
        lane = b.lane(f"GPU0 {name}", gpu)
        for time, step in times(lane, count, 2):
            kernel = rng.choice(kernels)
            for key in keys:
                _otf2.AttributeList_AddUint64(attributes, key._ref, time % 1024)
            _otf2.EvtWriter_CallingContextEnter(lane._handle, attributes, time, kernel, 2)
            end = time + rng.randrange(step // 2)
            _otf2.EvtWriter_CallingContextLeave(lane._handle, None, end, kernel)
    lane = b.lane("metrics for GPU0", b.defs.location_group("m", LocationGroupType.UNKNOWN, b.host))
    for step in range(events // 20 + 1):
        b.metric(lane, step * 0.8, "cuda::sm_active", "1", rng.random())


if __name__ == "__main__":
    scenario, directory, *numbers = sys.argv[1:]
    chunks = {"chunk_size_events": 256 << 10, "chunk_size_definitions": 256 << 10}
    with otf2.writer.open(directory, timer_resolution=10**9, **chunks) as trace:
        scenarios = {f.__name__: f for f in (job, cpus, paused, many, long, lo2s, big)}
        scenarios["changed"] = lambda b: job(b, changed=True)
        scenarios[scenario](Builder(trace), *map(int, numbers))
