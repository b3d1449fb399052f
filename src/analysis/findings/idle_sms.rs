//! `idle-sms`: a kernel's grid is too small for the GPU, or its last blocks run alone.

use anyhow::Result;

use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::model::{Evidence, Finding};
use crate::analysis::sm;
use crate::schema::ArchiveProperty;

pub fn find(run: &Run<'_>) -> Result<Option<Finding>> {
    // Where kernels overlap, one may use the SMs that another leaves.
    let mut gpus: Vec<_> = run.gpus.iter().collect();
    gpus.retain(|gpu| {
        run.matters((gpu.kernel_ns + gpu.unknown_ns) as f64)
            && gpu.summed_kernel_ns as f64 <= 1.1 * gpu.kernel_ns as f64
    });
    if gpus.is_empty() || run.stacks.trace.property(ArchiveProperty::CudaSm).is_none() {
        return Ok(None);
    }
    let mut kernels = sm::analyse(run.selection)?.kernels;
    kernels.retain(|kernel| {
        let is_measured = kernel.inferred_launches == 0 && !kernel.may_hold_other_process
            || kernel.blocks() < kernel.usable_sms;
        is_measured && kernel.tail_share >= 0.2 && !kernel.sms.is_empty()
    });
    let idle = |kernel: &sm::Kernel| kernel.estimated_ns as f64 * kernel.tail_share;
    let costs = gpus.into_iter().map(|gpu| {
        (gpu, kernels.iter().filter(|kernel| kernel.gpu == gpu.name).map(idle).sum::<f64>())
    });
    Ok(greatest(costs).filter(|gpu| run.matters(gpu.1)).and_then(|(gpu, cost)| {
        let own = kernels.iter().filter(|kernel| kernel.gpu == gpu.name);
        let (kernel, _) = greatest(own.map(|kernel| (kernel, idle(kernel))))?;
        let text = format!(
            "The SMs of {} are idle for {} of the time of {}, which has {} blocks for {} SMs.",
            gpu.name,
            percent(kernel.tail_share),
            short(&kernel.short_name),
            kernel.blocks(),
            kernel.usable_sms
        );
        let remedy = "Use more and smaller blocks, or run other kernels beside it. \
                      `vesper report --sm` has the details.";
        let evidence = Evidence { kernel: Some(kernel.name.clone()), ..Evidence::default() };
        Some(finding("idle-sms", cost, text, remedy, evidence.on(gpu)))
    }))
}
