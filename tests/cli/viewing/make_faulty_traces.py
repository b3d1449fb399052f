"""Writes a trace with one planted fault as DIR/faulty, and the same without it as DIR/mended.

make_faulty_traces.py SCENARIO DIR

Times are in milliseconds. The comment of each scenario says what its fault costs.
"""

import sys

import _otf2
import otf2
from make_trace import BINARIES, CALL, COPY, KERNEL, NASTY, PSEUDO, Builder, ticks
from otf2.enums import Type

BINARIES |= dict.fromkeys(["pthread_mutex_lock", "fsync", "mmap"], "/lib/libc.so.6")
BINARIES |= dict.fromkeys(["__schedule", "_raw_spin_unlock_irq", "clear_page"], "[kernel]")
BINARIES["spin_in_driver"] = "/usr/lib/libcuda.so.1"
BINARIES["serialize"] = "/tmp/vesper-1/libvesper-agent.so"
WORK, MPI, BARRIER = ["main", "work"], ["main", "progress"], ["main", "team_wait"]


def thread(b, group, pid, tid, phases, start=0):
    lane, root = b.lane(f"{group.name} ({tid})", group), b.root(group.name, pid, tid)
    b.run(lane, root, [(length, names, 7) for length, names in phases if length], start)
    return root


def ranks(b, *phases):
    for rank, own in enumerate(phases):
        thread(b, b.process("app", 10 + rank, rank), 10 + rank, 10 + rank, own)


def threads(b, *phases):
    group = b.process("app", 10)
    return group, [thread(b, group, 10, 10 + number, own) for number, own in enumerate(phases)]


def wait(b, lane, name, start, end, **values):
    """The values are calling contexts, by the prefixes of their attributes."""
    kind, context = Type.CALLING_CONTEXT, b.context(name, PSEUDO)
    attributes = {b.defs.attribute(f"{key}::stack", type=kind): v for key, v in values.items()}
    lane.calling_context_enter(ticks(start), context, 2, attributes=attributes)
    lane.calling_context_leave(ticks(end), context)


def slow_rank(b, faulty):
    """300. The others yield in MPI, and their samples have no callers."""
    slow, fast = (1000, 550) if faulty else (700, 700)
    idle = (slow - fast) // 5
    waiting = [(idle, ["progress"]), (idle, ["sched_yield"]), (3 * idle, ["__schedule"])]
    ranks(b, [(fast, ["work"]), *waiting], [(slow, ["work"])], [(fast, ["work"]), *waiting])


def second_launch(b, faulty):
    """300. The first launch is balanced, and each of its ranks runs longer than the second's."""
    slow, fast = (800, 200) if faulty else (500, 500)
    second = [[(fast, WORK), (slow - fast, MPI)], [(slow, WORK)]]
    for launch, (start, all_phases) in enumerate([(0, [[(1000, WORK)]] * 2), (1000, second)]):
        for rank, phases in enumerate(all_phases):
            pid = 10 + 2 * launch + rank
            thread(b, b.process("app", pid, rank, launch), pid, pid, phases, start)


def second_launch_on_cards(b, faulty):
    """The same on Vector Engines."""
    slow, fast = (80, 20) if faulty else (50, 50)
    second = [["axpy"] * fast + ["MPI_Wait"] * (slow - fast), ["axpy"] * slow]
    readout = b.generator("VE readout", 10)
    for launch, (start, all_steps) in enumerate([(0, [["axpy"] * 100] * 2), (100, second)]):
        for rank, steps in enumerate(all_steps):
            pid = 10 + 2 * launch + rank
            name, process = f"VE{rank} app ({pid})", b.process("app", pid, rank, launch)
            lane = b.lane(name, b.device(f"VE{rank}", process, pid))
            root = b.context(name, PSEUDO)
            for step, function in enumerate(steps, start):
                lane.calling_context_sample(ticks(10 * step), b.stack(root, [function]), 1, readout)


def moving(b, faulty):
    """400. Both ranks compute equally long in all."""
    slow, fast = [(100, WORK)], [(20, WORK), (80, MPI)]
    even = [(60, WORK), (40, MPI)] * 10
    ranks(b, *([(slow + fast) * 5, (fast + slow) * 5] if faulty else [even, even]))


def slow_thread(b, faulty):
    """300. The pool's parent only prepares, and a daemon has two unequal threads."""
    slow, fast = (1000, 400) if faulty else (700, 700)
    work = [[(slow, [NASTY])], [(fast, [NASTY]), (slow - fast, BARRIER)]]
    threads(b, [(60, ["main", "prepare"])], *work)
    daemon = b.process("orted", 20)
    for tid, length in ((20, 4), (21, 1)):
        thread(b, daemon, 20, tid, [(length, ["listen"])])


def pool(b, *phases, parents=()):
    for pid, own in enumerate(phases, 11):
        parent = dict(parents).get(pid, 10)
        thread(b, b.process("app", pid, parent=parent), pid, pid, own)


def slow_worker(b, faulty):
    """700. The parent and a helper run the same code for a while."""
    slow, fast = (2000, 600) if faulty else (1300, 1300)
    thread(b, b.process("app", 10), 10, 10, [(150, WORK)])
    pool(b, [(fast, WORK)], [(slow, WORK)], [(200, WORK)])


def slow_worker_on_cards(b, faulty):
    """700"""
    readout = b.generator("VE readout", 10)
    for card, steps in enumerate((60, 200) if faulty else (130, 130)):
        pid = 11 + card
        name, process = f"VE{card} app ({pid})", b.process("app", pid, parent=10)
        thread(b, process, pid, pid, [(5, ["load"])])
        lane, root = b.lane(name, b.device(f"VE{card}", process, pid)), b.context(name, PSEUDO)
        for step in range(steps):
            lane.calling_context_sample(ticks(10 * step), b.stack(root, ["work"]), 1, readout)


def unlike_children(b, faulty):
    """700. In the twin, they run different code."""
    pool(b, [(600, WORK if faulty else ["main", "pack"])], [(2000, WORK)])


def unrelated_processes(b, faulty):
    """700. In the twin, they have different parents."""
    pool(b, [(600, WORK)], [(2000, WORK)], parents={11: 10 if faulty else 9})


def consumer(b, faulty):
    """700. In the twin, the parent uses the CPU that the faster worker leaves."""
    thread(b, b.process("app", 10), 10, 10, [(100 if faulty else 1400, ["main", "train"])], 600)
    pool(b, [(600, WORK)], [(2000, WORK)])


def pipeline(b, faulty):
    """700. In the twin, the faster computes whenever the slower has some output."""
    thread(b, b.process("app", 12, parent=10), 12, 12, [(2000, WORK)])
    lane, root = b.lane("app (11)", b.process("app", 11, parent=10)), b.root("app", 11, 11)
    for step in range(200):
        b.run(lane, root, [(3, WORK, 7)], step * (3 if faulty else 10))


def library_with_openmp(b, faulty):
    """300. Two threads of a pool share the work, and a library's thread spins before they start."""
    slow, fast = (1000, 400) if faulty else (700, 700)
    threads(b, [(20, ["main", "prepare"])], [(slow, WORK)], [(fast, WORK)], [(200, BARRIER)])


def idle_blas_threads(b, faulty):
    """300. OpenBLAS's threads spin for longer in all than the program's two threads share work."""
    slow, fast = (1000, 400) if faulty else (700, 700)
    threads(b, [(slow, WORK)], [(fast, WORK)], *[[(120, ["blas_thread_server"])]] * 15)


def inlined_operators(b, faulty):
    """300. All of `work` is in five functions that were inlined."""
    group = b.process("app", 10)
    for tid, length in enumerate((1000, 400) if faulty else (700, 700), 10):
        phases = [(length // 5, [*WORK, name]) for name in "+-*/%"]
        root = thread(b, group, 10, tid, phases)
        for _, names in phases:
            context = b.stack(root, names, 7)
            b.defs.calling_context_property(context, "VESPER::INLINED", Type.UINT64, 1)


def inlined_without_caller(b, faulty):
    """300. The trace is damaged: its only context is marked as inlined."""
    group, context = b.process("app", 10), b.stack(None, ["work"], 7)
    b.defs.calling_context_property(context, "VESPER::INLINED", Type.UINT64, 1)
    for tid, length in enumerate((1000, 400) if faulty else (700, 700), 10):
        lane = b.lane(f"app ({tid})", group)
        for time in range(length):
            lane.calling_context_sample(ticks(time + 0.5), context, 1, b.timer)


def serial(b, faulty):
    """450, as three of four threads wait for 600."""
    alone = 600 if faulty else 20
    others = [[(alone, BARRIER), (400, WORK)]] * 3
    threads(b, [(alone, ["main", "assemble"]), (400, WORK)], *others)


def shared_core(b, faulty):
    """500"""
    for cpu in range(2):
        b.defs.system_tree_node(f"cpu {cpu}", "cpu", b.host)
    group = b.process("app", 10)
    for number in range(2):
        lane, root = b.lane(f"app ({10 + number})", group), b.root("app", 10, 10 + number)
        for start in range(4 * number, 1000, 8) if faulty else range(0, 500, 4):
            b.metric(lane, start, "CPU", "cpuid", 0 if faulty else number)
            b.run(lane, root, [(4, WORK, 7)], start)


def locks(b, faulty):
    """400"""
    locked = 40 if faulty else 1
    threads(b, *[[(60, WORK), (locked, ["main", "update", "pthread_mutex_lock"])] * 10] * 2)


def io(b, faulty):
    """500: 200 running and 300 blocked. A helper that is blocked on a pipe does not count."""
    reading, blocked = (200, 300) if faulty else (10, 10)
    group, roots = threads(b, [(500, WORK), (reading, ["main", "save", "read"])], [(40, ["log"])])
    stack, start = b.stack(roots[0], ["main", "save", "fsync"]), 500 + reading
    wait(b, b.lane("waits of thread 10", group), "blocked", start, start + blocked, vesper=stack)
    stack = b.stack(roots[1], ["log", "read"])
    wait(b, b.lane("waits of thread 11", group), "blocked", 40, start, vesper=stack)


def synced_writes(b, faulty):
    """400"""
    threads(b, [(600, WORK), (400 if faulty else 20, ["main", "save", "fsync", "__schedule"])])


def system_time(b, faulty):
    """400"""
    threads(b, [(600, WORK), (400 if faulty else 20, ["main", "grow", "mmap", "clear_page"])])


def unsampled_kernel(b, faulty):
    """400"""
    group = b.process("app", 10)
    lane, root = b.lane("app (10)", group), b.root("app", 10, 10)
    b.run(lane, root, [(600, WORK, 7)])
    lane.calling_context_enter(ticks(600), root, 2)
    lane.calling_context_leave(ticks(1000 if faulty else 620), root)
    _otf2.Archive_SetProperty(b.trace.handle, "VESPER::KERNEL_SAMPLED", "false", True)
    return root


def unsampled_user_time(b, faulty):
    """400. In the twin, the kernel has counted the time without samples as the program's own."""
    root, in_kernel = unsampled_kernel(b, True), 400 if faulty else 10
    for name, time in (("USER_NS", 1000 - in_kernel), ("SYSTEM_NS", in_kernel)):
        b.defs.calling_context_property(root, f"VESPER::{name}", Type.UINT64, time * 10**6)


def gil(b, faulty):
    """500. In the mended run, the second thread needs the lock only for moments."""
    group, roots = threads(b, [(500, ["py::count"])], [(500 if faulty else 5, ["py::count"])])
    for number, root in enumerate(roots):
        lane, stack = b.lane(f"GIL {10 + number}", group), b.stack(root, ["py::count"])
        for key, kind, value in (("KIND", Type.STRING, "gil"), ("TID", Type.UINT64, 10 + number)):
            b.defs.location_property(lane._location, f"VESPER::{key}", kind, value)
        for turn in range(10):
            name = "holds the GIL" if turn % 2 == number else "waits for the GIL"
            length = 100 if faulty or turn % 2 == 0 else 1
            wait(b, lane, name, 100 * turn, 100 * turn + length, python=stack)


def gpu(b, phases):
    """A process with a GPU, its root context and its stream."""
    group, roots = threads(b, phases)
    return group, roots[0], b.lane("GPU0 stream 7", b.device("GPU0", group, 10))


def kernels(b, stream, length, period, count, start=0, **values):
    for begin in (start + number * period for number in range(count)):
        b.span(stream, "gemm", KERNEL, begin, begin + length, **values)


def starved_by_workers(b, faulty):
    """570. The main thread sleeps, and is sampled only as it wakes up."""
    group, _, stream = gpu(b, [(20, ["_raw_spin_unlock_irq"])])
    kernels(b, stream, 20 if faulty else 49.9, 50, 20)
    for pid in (20, 21):
        node = b.defs.system_tree_node(f"loader ({pid})", "process", group.system_tree_parent)
        worker = b.defs.location_group(f"loader {pid}", system_tree_parent=node)
        item = ["py::loop", "py::Slow.__getitem__", "py::Slow.__getitem__.<locals>.<genexpr>"]
        thread(b, worker, pid, pid, [(970, [*item, "long_mul"])])


def starved_by_host(b, faulty):
    """570. The mended run has one long gap, at its start."""
    _, _, stream = gpu(b, [(20, ["main", "cuStreamSynchronize"]), (30, ["main", "mesh"])] * 20)
    if faulty:
        kernels(b, stream, 20, 50, 20)
    else:
        kernels(b, stream, 1, 1, 1)
        kernels(b, stream, 20, 20, 20, start=600)


def starved_in_cuda(b, faulty):
    """570. The process waits for kernels that cannot start, since another program has the GPU."""
    _, _, stream = gpu(b, [(1000, ["main", "solve", "spin_in_driver"])])
    kernels(b, stream, 20 if faulty else 49.9, 50, 20)


def starved_by_several(b, faulty):
    """570. Of each gap, 40% is in the program's code, and 30% in CUDA."""
    step = [(29, ["main", "spin_in_driver"]), (12, ["main", "mesh"]), (9, ["__schedule"])]
    _, _, stream = gpu(b, step * 20)
    kernels(b, stream, 20 if faulty else 49.9, 50, 20)


def threads_beside_gpu(b, faulty):
    """Two threads share out one function. In the twin, they run different ones."""
    second = WORK if faulty else ["backward"]
    group, _ = threads(b, [(1000, WORK)], [(200, second)])
    kernels(b, b.lane("GPU0 stream 7", b.device("GPU0", group, 10)), 50, 50, 20)


def threads_beside_card(b, faulty):
    """The same beside a Vector Engine."""
    group, _ = threads(b, [(1000, WORK)], [(200, WORK if faulty else ["backward"])])
    name, readout = "VE0 app (12)", b.generator("VE readout", 10)
    lane, root = b.lane(name, b.device("VE0", group, 10)), b.context(name, PSEUDO)
    lane.calling_context_sample(ticks(10), b.stack(root, ["axpy"]), 1, readout)


def read_out_by_agent(b, faulty):
    """Only the agent runs between the kernels. In the faulty run, a copy there was not timed."""
    _, _, stream = gpu(b, [(100, ["serialize"])])
    kernels(b, stream, 10, 90, 1)
    b.span(stream, "memcpy HtoD", COPY, 20, 20 if faulty else 30, launch_only=int(faulty))
    kernels(b, stream, 10, 90, 1, start=90)


def driver_start(b, faulty):
    """400. In the mended run that time has no caller, and may be the driver's."""
    stack = ["main", "grow", "mmap", "clear_page"] if faulty else ["clear_page"]
    kernels(b, gpu(b, [(400, stack), (600, WORK)])[2], 100, 100, 6, start=400)


def driver_start_in_python(b, faulty):
    """400. The mended run is without -g, so it has Python's frames but no native callers."""
    stack = ["py::empty", *(["mmap"] if faulty else []), "clear_page"]
    kernels(b, gpu(b, [(400, stack), (600, WORK)])[2], 100, 100, 6, start=400)


def other_work(b, faulty):
    """500. Both threads may use both CPUs, but the other one is taken. In the mended run, they
    wait only while the recorder starts."""
    for cpu in range(2):
        b.defs.system_tree_node(f"cpu {cpu}", "cpu", b.host)
    group, waited = b.process("app", 10), 500 if faulty else 248
    usage = b.lane("resource usage of process 10", group)
    for time, value in ((0, 0), (500 + waited, 2 * waited * 10**6)):
        b.metric(usage, time, "process::runnable_time", "ns", value, total=True)
    for number in range(2):
        lane, root = b.lane(f"app ({10 + number})", group), b.root("app", 10, 10 + number)
        b.defs.calling_context_property(root, "VESPER::ALLOWED_CPUS", Type.STRING, "0-1")
        b.defs.calling_context_property(root, "VESPER::RUNNABLE_NS", Type.UINT64, waited * 10**6)
        for start in range(4 * number, 1000, 8) if faulty else range(waited, 748, 4):
            b.metric(lane, start, "CPU", "cpuid", 0 if faulty else number)
            b.run(lane, root, [(4, WORK, 7)], start)


def launch_bound(b, faulty):
    """380"""
    kernels(b, gpu(b, [(400, WORK)])[2], 0.01 if faulty else 0.198, 0.2, 2000)


def gpu_sync(b, faulty):
    """250. Half of the gaps follow a copy to the host, and half a call."""
    group, root, stream = gpu(b, [(500, WORK)])
    calls, stack = b.lane("CUDA calls of thread 10", group), b.stack(root, ["main", "residual"], 9)
    for step in range(500):
        end = step + (0.5 if faulty else 0.99)
        b.span(stream, "gemm", KERNEL, step, end - 0.01)
        if step % 2:
            b.span(stream, "memcpy DtoH", COPY, end - 0.01, end, bytes=8, launch_stack=stack)
        else:
            b.span(calls, "cudaDeviceSynchronize", CALL, step + 0.1, end)


def pageable(b, faulty):
    """500. The mended run copies while a kernel runs."""
    group, root, stream = gpu(b, [(1000, WORK)])
    other, stack = b.lane("GPU0 stream 8", b.device("GPU0", group, 10)), b.stack(root, ["upload"])
    for start in range(0, 1000, 100):
        values = {"bytes": 10**8, "pageable": 1, "launch_stack": stack}
        b.span(other, "memcpy HtoD", COPY, start, start + 50, **values)
        b.span(stream, "gemm", KERNEL, start + 50 * faulty, start + 100)


def two_gpus(b, uses):
    """Each rank has a GPU, and the length and the start of its kernels."""
    for name in {"GPU0", "GPU1"} - {use[0] for use in uses}:
        b.defs.system_tree_node(name, "gpu", b.host)
    for rank, (name, length, start) in enumerate(uses):
        group = b.process(f"app{rank}", 10 + rank, rank)
        thread(b, group, 10 + rank, 10 + rank, [(1000, ["main", "cuStreamSynchronize"])])
        stream = b.lane(f"{name} stream 7", b.device(name, group, 10 + rank))
        for begin in range(start, 1000, 100):
            b.span(stream, "gemm", KERNEL, begin, begin + length)
            if uses[0][0] != uses[1][0] and length < 100:
                b.span(stream, "ncclDevKernel", KERNEL, begin + length, begin + 100)


def shared_gpu(b, faulty):
    """500"""
    two_gpus(b, [("GPU0", 50, 0), ("GPU0", 50, 50) if faulty else ("GPU1", 50, 0)])


def slow_gpu(b, faulty):
    """300"""
    two_gpus(b, [("GPU0", 40 if faulty else 100, 0), ("GPU1", 100, 0)])


def hot_gpu(b, faulty):
    """300. Both GPUs run the same kernels, and the second has a lower clock."""
    two_gpus(b, [("GPU0", 70, 0), ("GPU1", 100 if faulty else 70, 0)])
    for name, clock in (("GPU0", 1980), ("GPU1", 1380 if faulty else 1980)):
        node = next(node for node in b.defs.system_tree_nodes if node.name == name)
        lane = b.lane(f"sensors for {name}", b.defs.location_group(name, system_tree_parent=node))
        for key, value in (("KIND", "metrics"), ("DEVICE", name)):
            b.defs.location_property(lane._location, f"VESPER::{key}", Type.STRING, value)
        for time in (0, 500):
            b.metric(lane, time, "cuda::sm_clock", "MHz", clock)


def hot_node(b, faulty):
    """300. Each rank has a host, and the second's CPUs are slower."""
    for rank, (length, clock) in enumerate([(700, 3000), (1000, 2100) if faulty else (700, 3000)]):
        b.host = b.defs.system_tree_node(f"node{rank}", "machine", b.host.parent)
        group = b.process("app", 10 + rank, rank)
        phases = [(length, WORK), (1000 - length if faulty else 0, MPI)]
        thread(b, group, 10 + rank, 10 + rank, phases)
        health = b.defs.location_group(f"metrics {rank}", system_tree_parent=b.host)
        b.metric(b.lane("health of the node", health), 1, "node::cpu_frequency_max", "MHz", clock)


def small_grid(b, faulty):
    """750"""
    group, _ = threads(b, [(1000, ["main", "cuStreamSynchronize"])])
    device, blocks = b.device("GPU0", group, 10), 1 if faulty else 4
    shape = {f"{kind}_{axis}": 1 for kind in ("grid", "block") for axis in "xyz"}
    shape |= {"grid_x": blocks, "launch": 0, "sms": 4, "blocks_per_sm": 1}
    b.span(b.lane("GPU0 stream 7", device), "gemm", KERNEL, 0, 1000, **shape)
    for sm in range(blocks):
        b.span(b.lane(f"GPU0 SM {sm}", device), "gemm", KERNEL, 0, 1000, launch=0, blocks=1)
    _otf2.Archive_SetProperty(b.trace.handle, "VESPER::CUDA_SM", "blocks", True)


def vector_engine(b, rates):
    """`filter` has these rates for 400, between good code and a wait in MPI, which is scalar."""
    lane = b.lane("VE0 app (11)", b.device("VE0", b.process("app", 10), 10))
    root, readout = b.context("VE0 app (11)", PSEUDO), b.generator("VE readout", 10)
    steps = [("axpy", 0.99, 256)] * 40 + [("filter", *rates)] * 40 + [("MPI_Wait", 0, 1)] * 20
    for step, (function, ratio, length) in enumerate(steps):
        b.metric(lane, 10 * step, "nec::user_cycles", "cycles", step, total=True)
        b.metric(lane, 10 * step, "nec::vector_operation_ratio", "1", ratio)
        b.metric(lane, 10 * step, "nec::average_vector_length", "elements", length)
        lane.calling_context_sample(ticks(10 * step), b.stack(root, [function], 7), 1, readout)


def ve_scalar(b, faulty):
    """400"""
    vector_engine(b, (0.02 if faulty else 0.98, 200))


def ve_short_vectors(b, faulty):
    """375"""
    vector_engine(b, (0.9, 16 if faulty else 200))


if __name__ == "__main__":
    scenario, directory = sys.argv[1:]
    chunks = {"chunk_size_events": 256 << 10, "chunk_size_definitions": 256 << 10}
    for name in ("faulty", "mended"):
        with otf2.writer.open(f"{directory}/{name}", timer_resolution=10**9, **chunks) as trace:
            globals()[scenario](Builder(trace), name == "faulty")
