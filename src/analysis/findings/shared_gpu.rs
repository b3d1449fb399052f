//! `shared-gpu`: several ranks use one GPU, while other GPUs of the host are unused.

use super::run::{Run, finding};
use crate::analysis::gpu::gap_causes::GpuUse;
use crate::analysis::model::{Evidence, Finding};
use crate::message::counted;
use crate::schema::{DeviceKind, TrackKind};

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let trace = run.stacks.trace;
    // Filters do not change which GPUs were used.
    let unused = |gpu: &GpuUse| {
        let streams = trace.locations.iter().filter(|l| l.kind == TrackKind::Stream);
        let used: Vec<_> = streams.filter(|l| l.host == gpu.host).flat_map(|l| &l.device).collect();
        let of_host = trace.nodes.iter().filter(|node| node.parent == gpu.host);
        of_host.filter(|n| n.class == DeviceKind::Gpu.name() && !used.contains(&&n.name)).count()
    };
    let (gpu, cost) = run.worst_gpu(|gpu| {
        // Ranks that leave their GPU idle most of the time hardly wait for each other.
        if gpu.ranks < 2 || (gpu.busy_ns as f64) < 0.7 * run.recorded(gpu.in_use) {
            return 0.0;
        }
        gpu.busy_ns as f64 * (1.0 - 1.0 / gpu.ranks.min(unused(gpu) + 1) as f64)
    })?;
    let text = format!(
        "{} ranks share {}, while the program leaves {} of that host unused.",
        gpu.ranks,
        gpu.name,
        counted(unused(gpu) as u64, "GPU")
    );
    let remedy = "Choose each rank's GPU by its local rank, with cudaSetDevice, \
                  CUDA_VISIBLE_DEVICES or srun's --gpus-per-task.";
    Some(finding("shared-gpu", cost, text, remedy, Evidence::default().on(gpu)))
}
