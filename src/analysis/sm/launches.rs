//! Sums up the probed launches of a trace, and their spans on the SMs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::model::{Kernel, LastWave, Sm, SmReport, product};
use super::other_processes::{Users, UsualTime};
use super::verdict::verdict;
use super::whole_run::{self, AllLaunches};
use crate::analysis::gpu::kernel_names;
use crate::analysis::intervals::{hull, length_without};
use crate::analysis::pauses::Pauses;
use crate::message::advice;
use crate::schema::AttributeName::{
    BlockX, BlockY, BlockZ, Blocks, BlocksPerSm, ClusterX, ClusterY, ClusterZ, Continues,
    EndInferred, GridX, GridY, GridZ, RemoteAccesses, Sms, SubCore0, SubCore1, SubCore2, SubCore3,
};
use crate::schema::{ArchiveProperty, AttributeName, DeviceKind, NodeProperty, TrackKind};
use crate::trace::read::{Event, Location, Selection, Span, Trace};

/// One probed launch.
#[derive(Default)]
struct Launch {
    kernel: usize,
    start: u64,
    end: u64,
    is_end_inferred: bool,
    sms_used: u64,
    /// Over the SMs that it used: from the last block on each to its own end.
    idle_after: u64,
    /// The same for those that had no block of the last wave, and how many they are.
    early: (u64, u64),
}

/// A kernel, and its SMs by their ids.
type Entry = (Kernel, BTreeMap<u32, Sm>);

#[derive(Default)]
struct Sums {
    kernels: Vec<Entry>,
    /// By the location group and the launch's number.
    launches: FxHashMap<(u32, u64), Launch>,
}

/// Takes the launches that start within the selection, each as a whole.
pub fn analyse(selection: &Selection<'_>) -> Result<SmReport> {
    let (trace, times) = (selection.trace, selection.window());
    if trace.property(ArchiveProperty::CudaSm).is_none() {
        return Err(advice(
            "the trace has no timeline of SMs",
            "record one with `vesper --cuda-sm COMMAND`",
        ));
    }
    let lost_records = trace
        .property(ArchiveProperty::LostRecords)
        .and_then(|count| count.parse().ok())
        .unwrap_or(0);
    let mut report = SmReport {
        version: 1,
        windows: 0,
        watched_ns: 0,
        untraced_launches: 0,
        lost_records,
        gpus: Vec::new(),
        kernels: Vec::new(),
    };
    let each_span = |wanted: fn(TrackKind) -> bool, visit: &mut dyn FnMut(&Location, Span<'_>)| {
        let mut locations = selection.iter().filter(|(_, location)| wanted(location.kind));
        locations.try_for_each(|(index, location)| {
            trace.read(index, |_, event| {
                if let Event::Leave(span) = event {
                    visit(location, span);
                }
                Ok(())
            })
        })
    };
    each_span(|kind| kind == TrackKind::SmWindows, &mut |_, span| {
        if span.start < times.end && span.end >= times.start {
            report.windows += 1;
            report.watched_ns += span.end.min(times.end) - span.start.max(times.start);
        }
    })?;

    let (mut sums, mut kernel_ids) = (Sums::default(), FxHashMap::default());
    let mut gpus = BTreeMap::<String, AllLaunches<'_>>::new();
    let id = |name| trace.attribute(name);
    let [grid, block, cluster] =
        [[GridX, GridY, GridZ], [BlockX, BlockY, BlockZ], [ClusterX, ClusterY, ClusterZ]]
            .map(|axes| axes.map(id));
    let [number, usable, fit, inferred, stamped] =
        [AttributeName::Launch, Sms, BlocksPerSm, EndInferred, AttributeName::Stamped].map(id);
    each_span(|kind| kind == TrackKind::Stream, &mut |location, span| {
        let get = |attribute| span.attributes.get(attribute);
        let sizes = |axes: [u32; 3]| Some([get(axes[0])?, get(axes[1])?, get(axes[2])?]);
        let Some((grid, block)) =
            sizes(grid).zip(sizes(block)).filter(|_| times.contains(&span.start))
        else {
            return;
        };
        let gpu = selection.device(location);
        let all = gpus.entry(gpu.clone()).or_default();
        all.in_use = Some(hull(all.in_use.into_iter().chain([(span.start, span.end)])));
        let Some(number) = get(number) else {
            let untraced =
                all.untraced.entry((&trace.region(span.region).name, grid, block)).or_default();
            untraced.count += 1;
            untraced.stamped.extend(get(stamped).map(|_| span.end - span.start));
            return report.untraced_launches += 1;
        };
        let (cluster, usable_sms, blocks_per_sm) =
            (sizes(cluster), get(usable).unwrap_or(0), get(fit));
        let kernel = *kernel_ids
            .entry((span.region, gpu.clone(), grid, block, cluster, usable_sms, blocks_per_sm))
            .or_insert_with(|| {
                let waves = blocks_per_sm
                    .map(|fit| fit.saturating_mul(usable_sms))
                    .filter(|&room| room > 0)
                    .map(|room| product(grid).div_ceil(room));
                let name = trace.region(span.region).name.clone();
                let kernel = Kernel {
                    name,
                    gpu,
                    grid,
                    block,
                    cluster,
                    usable_sms,
                    blocks_per_sm,
                    waves,
                    ..Kernel::default()
                };
                sums.kernels.push((kernel, BTreeMap::new()));
                sums.kernels.len() - 1
            });
        let is_end_inferred = get(inferred).is_some();
        sums.launches.insert(
            (location.group, number),
            Launch {
                kernel,
                start: span.start,
                end: span.end,
                is_end_inferred,
                ..Launch::default()
            },
        );
    })?;
    sums.drop_interrupted(&Users::read(selection)?);

    let (warps, [blocks, continues, remote]) = (
        [SubCore0, SubCore1, SubCore2, SubCore3].map(id),
        [Blocks, Continues, RemoteAccesses].map(id),
    );
    each_span(|kind| kind == TrackKind::Sm, &mut |location, span| {
        let get = |attribute| span.attributes.get(attribute);
        let (Some(sm), Some(launch)) =
            (location.index, get(number).and_then(|n| sums.launches.get_mut(&(location.group, n))))
        else {
            return;
        };
        let (kernel, sms) = &mut sums.kernels[launch.kernel];
        let sm = sms.entry(sm).or_insert(Sm { sm, ..Sm::default() });
        sm.busy_ns += span.end - span.start;
        if get(continues).is_none() {
            let blocks = get(blocks).unwrap_or(0);
            sm.blocks = sm.blocks.saturating_add(blocks);
            launch.add_sm(kernel, blocks, span.end);
            kernel.add_warps(warps.map(|id| get(id).unwrap_or(0)), get(remote));
        }
    })?;
    report.kernels = sums.finish(trace);
    let untraced = gpus.values().flat_map(|all| all.untraced.keys().map(|key| key.0));
    let probed = kernel_ids.keys().map(|key| trace.region(key.0).name.as_str());
    let short_names = kernel_names::shorten(untraced.chain(probed));
    report.kernels.iter_mut().for_each(|it| it.short_name.clone_from(&short_names[&*it.name]));
    let pauses = Pauses::read(selection)?.of_any();
    for (gpu, all) in gpus {
        let ns = length_without(all.in_use.unwrap_or_default(), &pauses);
        let mut own = Vec::from_iter(report.kernels.iter_mut().filter(|kernel| kernel.gpu == gpu));
        report.gpus.push(whole_run::estimate(gpu, ns, all, &mut own));
    }
    report.kernels.sort_by_key(|kernel| Reverse(kernel.estimated_ns));
    Ok(report)
}

impl Launch {
    fn add_sm(&mut self, kernel: &Kernel, blocks: u64, end: u64) {
        let idle = self.end.saturating_sub(end);
        self.sms_used += 1;
        self.idle_after += idle;
        let earlier = kernel
            .waves
            .zip(kernel.blocks_per_sm)
            .map(|(waves, fit)| waves.saturating_sub(1).saturating_mul(fit));
        if earlier.is_some_and(|earlier| blocks <= earlier) {
            self.early = (self.early.0 + idle, self.early.1 + 1);
        }
    }
}

impl Kernel {
    fn add_warps(&mut self, warps: [u64; 4], remote_accesses: Option<u64>) {
        let sub_cores = &mut self.sub_cores;
        sub_cores.warps =
            std::array::from_fn(|index| sub_cores.warps[index].saturating_add(warps[index]));
        let (least, most) = warps
            .iter()
            .fold((u64::MAX, 0), |(least, most), &count| (least.min(count), most.max(count)));
        sub_cores.largest_difference = sub_cores.largest_difference.max(most - least);
        if let Some(accesses) = remote_accesses {
            self.remote_accesses = Some(self.remote_accesses.unwrap_or(0).saturating_add(accesses));
        }
    }

    /// Works out what follows from the sums.
    fn derive_figures(&mut self, gpcs: &[&str]) {
        self.usable_sms = self.usable_sms.max(self.sms.len() as u64);
        let (time, usable) = (self.time_ns.max(1) as f64, self.usable_sms.max(1) as f64);
        let busy = || self.sms.iter().map(|sm| sm.busy_ns as f64);
        self.balance = busy().sum::<f64>() / usable / busy().fold(1.0, f64::max);
        self.tail_share = self.tail_ns as f64 / time / usable;
        self.busy_histogram[0] = self.usable_sms - self.sms.len() as u64;
        for sm in &self.sms {
            self.busy_histogram[((sm.busy_ns as f64 / time * 10.0) as usize).min(9)] += 1;
        }
        self.sub_cores.round_robin_warps =
            self.sub_cores.warps.iter().map(|&count| count as f64).sum::<f64>() / 4.0;
        let threads = product(self.block).clamp(1, 1 << 32);
        self.idle_lane_share = 1.0 - threads as f64 / threads.next_multiple_of(32) as f64;
        self.clusters_by_gpc = self.cluster.map(|cluster| {
            let mut counts = BTreeMap::new();
            for sm in &self.sms {
                let gpc = gpcs
                    .get(sm.sm as usize)
                    .filter(|gpc| gpc.parse::<u32>().is_ok())
                    .unwrap_or(&"unknown");
                *counts.entry(gpc.to_string()).or_default() +=
                    sm.blocks as f64 / product(cluster).max(1) as f64;
            }
            counts
        });
        self.verdict = verdict(self);
    }
}

impl Sums {
    fn drop_interrupted(&mut self, users: &Users) {
        let mut times = vec![Vec::new(); self.kernels.len()];
        self.launches.values().for_each(|it| times[it.kernel].push(it.end - it.start));
        let usual = Vec::from_iter(times.into_iter().map(UsualTime::new));
        self.launches.retain(|_, launch| {
            let (kernel, usual) = (&mut self.kernels[launch.kernel].0, &usual[launch.kernel]);
            if !users.is_shared(&kernel.gpu, (launch.start, launch.end)) {
                return true;
            }
            kernel.may_hold_other_process |= usual.may_hold_a_turn();
            let Some(excess) = usual.excess(launch.end - launch.start) else { return true };
            kernel.interrupted_launches += 1;
            kernel.other_process_ns = kernel.other_process_ns.saturating_add(excess);
            false
        });
    }

    fn finish(mut self, trace: &Trace) -> Vec<Kernel> {
        // For each kernel: launches with a partial last wave, its SMs, and its share of the time.
        let mut last_waves = vec![(0.0, 0.0, 0.0); self.kernels.len()];
        for launch in self.launches.values() {
            let (kernel, time) = (&mut self.kernels[launch.kernel].0, launch.end - launch.start);
            kernel.launches += 1;
            kernel.inferred_launches += u64::from(launch.is_end_inferred);
            kernel.time_ns += time;
            let unused = kernel.usable_sms.saturating_sub(launch.sms_used).saturating_mul(time);
            kernel.tail_ns =
                kernel.tail_ns.saturating_add(launch.idle_after).saturating_add(unused);
            if let (idle, early @ 1..) = launch.early {
                let sum = &mut last_waves[launch.kernel];
                *sum = (
                    sum.0 + 1.0,
                    sum.1 + (launch.sms_used - early) as f64,
                    sum.2 + idle as f64 / early as f64 / time.max(1) as f64,
                );
            }
        }
        let finish = |(entry, (count, wave_sms, share)): (Entry, (f64, f64, f64))| {
            let (mut kernel, sms) = entry;
            kernel.sms = sms.into_values().collect();
            kernel.last_wave = (count > 0.0)
                .then(|| LastWave { sms: wave_sms / count, time_share: share / count });
            let is_its_gpu = |id: &usize| {
                let node = &trace.nodes[*id];
                let host = trace.nodes.get(node.parent as usize).map_or("", |host| &host.name);
                node.class == DeviceKind::Gpu.name()
                    && [node.name.clone(), format!("{host} {}", node.name)].contains(&kernel.gpu)
            };
            let node = (0..trace.nodes.len()).find(is_its_gpu).map(|id| &trace.nodes[id]);
            let gpcs = node.and_then(|node| node.properties.get(NodeProperty::SmGpc.name()));
            kernel.derive_figures(&gpcs.map_or(Vec::new(), |list| list.split(',').collect()));
            kernel
        };
        self.kernels.into_iter().zip(last_waves).map(finish).collect()
    }
}
