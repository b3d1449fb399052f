//! Scales the probed launches up to all launches, and says where a GPU's SM time went.

use std::collections::BTreeMap;

use super::model::{Blamed, Kernel, SmUse, product};
use super::other_processes::UsualTime;
use crate::analysis::gpu::nearest_in_size;
use crate::analysis::intervals::Interval;

const MOST_BLAMED: usize = 5;

/// What one GPU was asked to run.
#[derive(Default)]
pub struct AllLaunches<'t> {
    /// From the first launch to the last.
    pub in_use: Option<Interval>,
    /// By kernel, grid and block.
    pub untraced: BTreeMap<(&'t str, [u64; 3], [u64; 3]), Untraced>,
}

/// Launches without probes.
#[derive(Default)]
pub struct Untraced {
    pub count: u64,
    /// The times of those that have stamps.
    pub stamped: Vec<u64>,
}

/// Sets the estimates of `kernels`, which are those of this GPU. `ns` is its time in use.
pub fn estimate(gpu: String, ns: u64, all: AllLaunches<'_>, kernels: &mut [&mut Kernel]) -> SmUse {
    let mut by_name = BTreeMap::<String, Vec<usize>>::new();
    kernels
        .iter()
        .enumerate()
        .for_each(|(at, it)| by_name.entry(it.name.clone()).or_default().push(at));
    let mut used = SmUse { gpu, ..SmUse::default() };
    let size = |grid, block| product(grid) as f64 * product(block) as f64;
    let mut stamped = vec![Vec::new(); kernels.len()];
    for ((name, grid, block), Untraced { count, stamped: mut times }) in all.untraced {
        let shapes = by_name.get(name).into_iter().flatten().copied();
        let same =
            shapes.clone().find(|&at| (kernels[at].grid, kernels[at].block) == (grid, block));
        let sizes = shapes.map(|at| (at, size(kernels[at].grid, kernels[at].block)));
        match same.or_else(|| nearest_in_size(sizes, size(grid, block))) {
            Some(at) => {
                kernels[at].untraced_launches += count;
                stamped[at].append(&mut times);
            }
            None => used.unestimated_launches += count,
        }
    }
    let mut lost = BTreeMap::<(&str, &str), [f64; 2]>::new();
    for (kernel, mut stamped) in kernels.iter_mut().zip(stamped) {
        let probed = (kernel.launches + kernel.interrupted_launches) as f64;
        let launches = probed + kernel.untraced_launches as f64;
        if kernel.interrupted_launches > 0 {
            let usual = UsualTime::new(stamped.clone());
            stamped.retain(|&ns| usual.excess(ns).is_none());
        }
        let time = launches
            * match stamped.len() {
                0 => kernel.time_ns as f64 / kernel.launches.max(1) as f64,
                count => stamped.iter().map(|&ns| ns as f64).sum::<f64>() / count as f64,
            };
        kernel.estimated_ns = time as u64;
        let (small_grid, tail) = kernel.idle_shares();
        used.busy += time * (1.0 - small_grid - tail);
        used.other_processes += kernel.other_process_ns as f64 / probed * launches;
        let sums = lost.entry((&kernel.name, &kernel.short_name)).or_default();
        *sums = [sums[0] + time * small_grid, sums[1] + time * tail];
    }
    [used.small_grids, used.tails] = [0, 1].map(|part| lost.values().map(|sums| sums[part]).sum());
    // Kernels that run side by side can add up to more than the time in use.
    let known = used.busy + used.small_grids + used.tails + used.other_processes;
    let whole = known.max(ns as f64).max(1.0);
    (used.ns, used.gaps) = (whole as u64, whole - known);
    let SmUse { busy, small_grids, tails, other_processes, gaps, .. } = &mut used;
    [busy, small_grids, tails, other_processes, gaps].into_iter().for_each(|part| *part /= whole);
    [used.small_grid_kernels, used.tail_kernels] = [0, 1].map(|part| {
        let blame = |(&(name, short), sums): (&(&str, &str), &[f64; 2])| Blamed {
            name: name.into(),
            short_name: short.into(),
            share: sums[part] / whole,
        };
        let mut blamed: Vec<_> = lost.iter().map(blame).filter(|it| it.share > 0.0).collect();
        blamed.sort_by(|a, b| b.share.total_cmp(&a.share));
        blamed.truncate(MOST_BLAMED);
        blamed
    });
    used
}
