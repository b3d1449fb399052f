//! The settings that the recorder passes to the CUDA agent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The defaults record kernels, copies and memsets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Probes SMs through the Sanitizer, in place of using CUPTI.
    pub sm: Option<SmSettings>,
    /// The TPCs that the program may use.
    pub tpcs: Option<TpcSet>,
    /// Whether calls of the runtime and the driver are recorded.
    pub with_calls: bool,
    /// Whether GPU work carries the CPU stack that submitted it.
    pub with_stacks: bool,
    /// Whether those stacks have the thread's Python frames.
    pub with_python: bool,
    /// The interval between readouts of PC samples. `None` turns PC sampling off.
    pub pc_interval: Option<Duration>,
    /// Turns off the hooks that notice when the program calls CUPTI itself.
    pub without_hooks: bool,
    /// Whether a graph's launch is one record, in place of one for each node.
    pub with_whole_graphs: bool,
    /// Whether allocations, migrations and page faults are recorded.
    pub with_memory: bool,
    /// Whether calls of `cudaProfilerStart` and `cudaProfilerStop` are reported.
    pub with_profiler_api: bool,
    /// The share of the program's time that the agent may take.
    pub budget: Option<f64>,
}

/// How SMs are traced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SmSettings {
    /// Whether each warp is recorded.
    pub with_warps: bool,
    /// The mean pause between windows. Zero traces every launch. With `None`, the pause follows
    /// from what each window cost.
    pub interval: Option<Duration>,
    /// A regular expression for the demangled names of the kernels to trace.
    pub kernels: Option<String>,
}

/// A set of TPCs, given without knowing how many TPCs the GPU has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TpcSet {
    /// The TPCs in the set or, if `is_complement` is true, those outside it.
    pub listed: Vec<u32>,
    /// Whether the set is all TPCs except those in `listed`.
    pub is_complement: bool,
}

impl TpcSet {
    /// Those of a GPU's `count` TPCs that are in the set.
    pub fn among(&self, count: usize) -> Vec<usize> {
        (0..count)
            .filter(|&tpc| self.listed.contains(&(tpc as u32)) != self.is_complement)
            .collect()
    }
}
