//! The names of regions, groups and system tree nodes that readers of a trace look for.

/// The frame right below the root of a truncated stack.
pub const CUT_STACK: &str = "[cut stack]";
/// A frame in a stack whose outer frames were not read at the moment of the sample.
pub const INFERRED_CALLERS: &str = "[inferred callers]";
/// What the name of a Python function starts with.
pub const PYTHON_PREFIX: &str = "py::";
/// What the innermost frame of a GPU's PC sample starts with. The stall reason follows.
pub const STALL_PREFIX: &str = "stall: ";
/// The binary of the CUDA agent's functions.
pub const CUDA_AGENT: &str = "libvesper-agent.so";
/// The root of an idle CPU, and the same in a pid namespace.
pub const IDLE: &str = "<idle>";
pub const IDLE_OR_OUTSIDE: &str = "<idle or outside>";
/// The spans of a thread that is off the CPUs.
pub const BLOCKED: &str = "blocked";
pub const PREEMPTED: &str = "preempted";
/// The spans of a Python thread while some thread waits for the GIL.
pub const HOLDS_GIL: &str = "holds the GIL";
pub const WAITS_FOR_GIL: &str = "waits for the GIL";
/// The span in which `--overhead` had a process's GPU work left out.
pub const NOT_WATCHED: &str = "GPU work not watched";
/// What the names of the spans of moved managed memory start with. A direction follows.
pub const MIGRATION: &str = "migration";
/// The communicator of all ranks of one launch.
pub const COMM_WORLD: &str = "MPI_COMM_WORLD";
/// The spans of a thread in a parallel region. Threads run a region's tasks in its barriers.
pub const OPENMP_WORK: &str = "omp parallel";
pub const OPENMP_BARRIER: &str = "omp barrier";
pub const OPENMP_LOCK: &str = "omp lock";
pub const OPENMP_TASKS: &str = "omp barrier with tasks";

/// The location group of the processes that came too late for a group of their own.
pub const OTHER_PROCESSES: &str = "other processes";
pub const METRICS_GROUP: &str = "Metric Location Group";
pub const BLOCK_DEVICES_GROUP: &str = "block devices";

/// The classes of system tree nodes. Those of devices are in [`super::DeviceKind`].
pub mod class {
    pub const CLUSTER: &str = "cluster";
    pub const MACHINE: &str = "machine";
    /// What Score-P, and Vesper's export of regions, call a host.
    pub const NODE: &str = "node";
    pub const PACKAGE: &str = "package";
    pub const CORE: &str = "core";
    pub const CPU: &str = "cpu";
    pub const PROCESS: &str = "process";
}
