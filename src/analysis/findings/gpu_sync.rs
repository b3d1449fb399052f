//! `gpu-sync`: the host waits for the GPU so often that the GPU's queue keeps running empty.

use super::run::{Run, finding, percent};
use crate::analysis::model::Finding;
use crate::message::counted;

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let (gpu, cost) = run.worst_gpu(|gpu| gpu.short_gaps_where(true).1 as f64)?;
    let stack = gpu.readback_stacks.iter().chain(&gpu.sync_stacks).max_by_key(|stack| stack.1);
    let evidence = stack.map(|stack| run.place(*stack.0)).unwrap_or_default().on(gpu);
    let text = format!(
        "{} is idle for {} of its time in use, after {} or copies to the host{}.",
        gpu.name,
        percent(cost / run.recorded(gpu.in_use)),
        counted(gpu.short_gaps_where(true).0, "synchronisation"),
        evidence.clause(", most of all from")
    );
    let remedy = "Synchronise less often, and keep results on the GPU until they are needed.";
    Some(finding("gpu-sync", cost, text, remedy, evidence))
}
