//! `pageable-copies`: copies between the GPU and host memory that is not pinned take long.

use super::run::{Run, finding, percent};
use crate::analysis::model::Finding;
use crate::message::counted;
use crate::trace::read::NONE;

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let (gpu, cost) = run.worst_gpu(|gpu| gpu.pageable.exposed_ns as f64)?;
    let copies = &gpu.pageable;
    let stack = copies.ns.iter().max_by_key(|stack| stack.1).filter(|stack| *stack.0 != NONE);
    let evidence = stack.map(|stack| run.place(*stack.0)).unwrap_or_default().on(gpu);
    let text = format!(
        "{} spends {} of its time in use on {} to or from pageable memory, at {:.1} GB/s{}.",
        gpu.name,
        percent(cost / run.recorded(gpu.in_use)),
        counted(copies.intervals.len() as u64, "copy"),
        copies.bytes as f64 / copies.ns.values().sum::<u64>() as f64,
        evidence.clause(", most of all from")
    );
    let remedy = "Use pinned memory (cudaMallocHost, or pin_memory in PyTorch), and overlap the \
                  copies with kernels.";
    Some(finding("pageable-copies", cost, text, remedy, evidence))
}
