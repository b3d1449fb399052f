//! The part of `report --json` that is about GPUs.

use serde::Serialize;

/// The first three times add up to that from its first work to its last.
#[derive(Serialize)]
pub struct Gpu {
    pub device: String,
    pub busy_ns: u64,
    pub idle_ns: u64,
    pub unknown_ns: u64,
    /// With the work that was not timed or not watched.
    pub estimated_busy_ns: u64,
    /// Copies and memsets that were not timed. None of the busy times has them.
    pub untimed_copies: u64,
}

impl Gpu {
    pub fn in_use_ns(&self) -> u64 {
        self.busy_ns + self.idle_ns + self.unknown_ns
    }
}

#[derive(Default, Serialize)]
pub struct Kernel {
    pub name: String,
    pub short_name: String,
    pub launches: u64,
    /// Launches whose duration is not known. `ns` and `max_ns` are those of the others.
    pub untimed: u64,
    /// Launches that probes may have stretched.
    pub probed: u64,
    pub ns: u64,
    pub max_ns: u64,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Of the launch configuration that has most of its time.
    pub occupancy: Option<Occupancy>,
}

/// A total with the launches that were not timed or not watched.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Estimate {
    pub estimated_ns: u64,
    /// Two standard errors.
    pub estimated_error_ns: u64,
    /// Untimed launches that it leaves out, since none like them was timed.
    pub unestimated: u64,
}

/// The share of an SM's warps that the kernel can have resident.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    pub theoretical: f64,
    pub blocks_per_sm: u64,
    pub limited_by: Limit,
    /// Of a block, of a thread and of a block.
    pub threads: u64,
    pub registers: u64,
    pub shared_memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Warps,
    Blocks,
    Registers,
    SharedMemory,
}

#[derive(Default, Serialize)]
pub struct Transfer {
    pub name: String,
    pub count: u64,
    /// Those whose duration is not known. The time is that of the others.
    pub untimed: u64,
    pub ns: u64,
    /// Of those that were timed, and that no filter or pause has cut.
    pub bytes: u64,
    pub bytes_per_second: Option<f64>,
    /// Those with pageable memory at one end.
    pub pageable: u64,
    pub pageable_ns: u64,
    #[serde(flatten)]
    pub estimate: Estimate,
}

/// The kernels and copies that were launched within the NVTX ranges of one name.
#[derive(Default, Serialize)]
pub struct RangeTime {
    pub name: String,
    pub launches: u64,
    pub ns: u64,
    pub estimated_ns: u64,
    /// The part of the estimate that no inner range has.
    pub estimated_self_ns: u64,
}

/// Where the program called CUDA. It is empty if no stack was recorded.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Callers {
    /// Innermost first. The file and the line are those of the first.
    pub callers: Vec<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The calls from one place in which the host waited for a GPU.
#[derive(Default, Serialize)]
pub struct Synchronisation {
    pub call: String,
    #[serde(flatten)]
    pub site: Callers,
    /// Whether some of the calls have the stack of an earlier one.
    pub inferred: bool,
    pub count: u64,
    pub ns: u64,
    pub max_ns: u64,
}

/// What one process allocated of one kind of memory.
#[derive(Default, Serialize)]
pub struct MemoryUse {
    pub process: String,
    /// A GPU's name, `managed` or `pinned`.
    pub memory: String,
    pub allocations: u64,
    pub frees: u64,
    pub allocated_bytes: u64,
    pub peak_bytes: u64,
    pub peak_at_ns: u64,
    pub unfreed_bytes: u64,
    pub held_at_peak: Vec<Holder>,
}

#[derive(Serialize)]
pub struct Holder {
    #[serde(flatten)]
    pub site: Callers,
    pub allocations: u64,
    pub bytes: u64,
}

/// The calls of NCCL with one operation on one communicator.
#[derive(Default, Serialize)]
pub struct NcclCalls {
    /// Calls of one group share their GPU work, so their names are joined by `+`.
    pub operation: String,
    /// Its hash, in hexadecimal.
    pub communicator: Option<String>,
    pub calls: u64,
    pub bytes: u64,
    /// The time of their kernels and copies.
    pub ns: u64,
    /// Of the calls whose GPU work was timed.
    pub bytes_per_second: Option<f64>,
    /// The share of `ns` in which the GPU also computed.
    pub overlap: Option<f64>,
}

impl Kernel {
    /// Whether `ns` lacks some of its launches.
    pub fn is_partial(&self) -> bool {
        self.untimed > 0 || self.estimate.estimated_ns != self.ns
    }
}

impl Transfer {
    pub fn is_partial(&self) -> bool {
        self.untimed > 0 || self.estimate.estimated_ns != self.ns
    }
}
