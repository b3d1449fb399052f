//! The figures of a finished trace, for the closing summary.

use std::collections::BTreeMap;

use crate::event::ActivityKind;

#[derive(Default)]
pub struct Totals {
    pub nanoseconds: u64,
    /// By source.
    pub samples: BTreeMap<String, u64>,
    pub spans: BTreeMap<ActivityKind, u64>,
    /// Spans on the tracks of a device's parts.
    pub part_spans: u64,
    pub device_readouts: u64,
    /// By source.
    pub lost: BTreeMap<String, u64>,
    /// Why the trace is not complete. Empty if it is.
    pub incomplete: Vec<String>,
    /// Further rows for the summary: a label and a text.
    pub remarks: Vec<(String, String)>,
    pub locations: usize,
    pub bytes: u64,
    /// The part of `bytes` that is global definitions.
    pub definition_bytes: u64,
    /// One for each sampler that gave samples, since their samples stand for different costs.
    pub hottest: Vec<HotFunctions>,
}

/// The functions in which most of one sampler's stacks end, the hottest first.
pub struct HotFunctions {
    /// The sampler's source, such as `CPU` or `VE`.
    pub source: String,
    pub functions: Vec<HotFunction>,
}

pub struct HotFunction {
    pub name: String,
    pub module: String,
    /// From 0 to 1. Where periods vary, each sample is weighted by its period.
    pub share: f64,
}

impl Totals {
    pub fn lost_records(&self) -> u64 {
        self.lost.values().fold(0, |sum, &count| sum.saturating_add(count))
    }
}
