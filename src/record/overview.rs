//! What the closing summary reads back from the finished trace: its greatest finding, and how its
//! GPUs were used.

use std::path::Path;

use crate::analysis;
use crate::analysis::model::{Finding, Gpu, Kernel};
use crate::event::ActivityKind;
use crate::trace::Totals;
use crate::trace::read::{Filter, Selection, Trace};

const MIB: u64 = 1 << 20;
/// If the trace is not searched, only about this many kernels and copies are added up.
const ANALYSED_GPU_SPANS: u64 = 1_000_000;

#[derive(Default)]
pub struct Overview {
    pub finding: Option<Finding>,
    pub gpus: Vec<Gpu>,
    pub kernels: Vec<Kernel>,
    /// Where the GPUs' figures end, if before the trace does.
    pub until: Option<u64>,
}

/// Whether the search for findings is cheap beside the run, whose node it keeps.
///
/// Its time grows with the events and the locations, and its memory with the definitions.
pub fn is_searched(totals: &Totals) -> bool {
    let seconds = totals.nanoseconds / 1_000_000_000;
    totals.bytes <= (4 + seconds).min(256) * MIB
        && totals.locations as u64 <= (100 + 100 * seconds).min(5000)
        && totals.definition_bytes <= 8 * MIB
}

impl Overview {
    /// If the trace cannot be read, `vesper report` says why.
    pub fn read(totals: &Totals, directory: &Path) -> Option<Self> {
        if is_searched(totals) {
            return Self::of_whole(&Trace::open(directory).ok()?);
        }
        let on_gpus =
            [ActivityKind::Kernel, ActivityKind::Graph, ActivityKind::Copy, ActivityKind::Memset];
        let spans: u64 = on_gpus.iter().filter_map(|kind| totals.spans.get(kind)).sum();
        let trace = (spans > 0).then(|| Trace::open(directory).ok())??;
        let part = ANALYSED_GPU_SPANS as f64 / spans as f64;
        Self::of_gpus(&trace, (part < 1.0).then_some((totals.nanoseconds as f64 * part) as u64))
    }

    fn of_whole(trace: &Trace) -> Option<Self> {
        let selection = Selection::new(trace, &Filter::default()).ok()?;
        let report = analysis::summarize(&selection, 0).ok()?;
        let finding = report.findings.into_iter().next();
        Some(Self { finding, gpus: report.gpus, kernels: report.kernels, until: None })
    }

    /// `length` limits the time that is read, from the first work on a GPU.
    fn of_gpus(trace: &Trace, length: Option<u64>) -> Option<Self> {
        let until =
            length.and_then(|length| Some(analysis::gpu::first_work(trace).ok()?? + length));
        let selection = Selection::new(trace, &Filter { to: until, ..Filter::default() }).ok()?;
        let (gpus, kernels) = analysis::gpu::overview(&selection).ok()?;
        Some(Self { finding: None, gpus, kernels, until })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_run_may_have_a_larger_trace_searched() {
        let searched = |seconds: u64, mebibytes: u64, locations, of_definitions: u64| {
            is_searched(&Totals {
                nanoseconds: seconds * 1_000_000_000,
                bytes: mebibytes * MIB,
                definition_bytes: of_definitions * MIB,
                locations,
                ..Totals::default()
            })
        };
        assert!(searched(0, 4, 100, 1) && !searched(0, 5, 100, 1) && !searched(0, 4, 101, 1));
        assert!(searched(20, 24, 2100, 8) && !searched(20, 25, 9, 1) && !searched(20, 24, 9, 9));
        assert!(searched(9000, 256, 5000, 8));
        assert!(!searched(9000, 257, 9, 1) && !searched(9000, 1, 5001, 1));
    }
}
