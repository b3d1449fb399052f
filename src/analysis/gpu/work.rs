//! The totals of kernels and copies.
//!
//! Only streams are read. The locations of SMs repeat the same kernels, and would count them twice.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::idle::Device;
use super::launch_times::{Launches, Shape, Totals, estimate_untimed};
use super::nccl::{Group, NcclWork};
use super::occupancy::SmLimits;
use super::{kernel_names, range_times, stream, unwatched};
use crate::analysis::imbalance::Workers;
use crate::analysis::intervals::Interval;
use crate::analysis::model::{Class, Kernel, Occupancy, RangeTime, Transfer};
use crate::analysis::profile::Sum;
use crate::analysis::runtimes::{Runtime, Runtimes};
use crate::schema::TrackKind;
use crate::thread_pool;
use crate::trace::read::{SamplingEvent, Selection, Trace};

#[derive(Default)]
pub struct DeviceWork {
    pub kernels: Vec<Kernel>,
    pub copies: Vec<Transfer>,
    pub ranges: Vec<RangeTime>,
    pub nccl: NcclWork,
    /// Kernel time.
    pub runtimes: [Sum; Runtime::ALL.len()],
    pub devices: BTreeMap<String, Device>,
}

#[derive(Default)]
struct OneGpu {
    limits: Option<SmLimits>,
    totals: FxHashMap<Launches, Totals>,
    nccl: Vec<(Group, Interval)>,
}

/// What one kernel, or one kind of copy, did on all GPUs.
#[derive(Default)]
struct OneRegion {
    totals: Totals,
    /// With the estimated time of its shape.
    occupancy: Option<(u64, Occupancy)>,
}

pub fn totals(
    selection: &Selection<'_>,
    runtimes: &Runtimes,
    workers: &mut Workers,
) -> Result<DeviceWork> {
    let (trace, unwatched) = (selection.trace, unwatched::read(selection)?);
    let (mut work, mut gpus) = (DeviceWork::default(), BTreeMap::<String, OneGpu>::new());
    // By location group and region, and then by sample.
    let mut in_samples = BTreeMap::<(u32, u32), FxHashMap<usize, u64>>::new();
    let streams = selection.iter().filter(|(_, location)| location.kind == TrackKind::Stream);
    let streams = Vec::from_iter(streams.map(|(index, _)| index));
    let new_reader = || {
        |index: usize| {
            stream::read(selection, runtimes, unwatched.get(&trace.locations[index].group), index)
        }
    };
    thread_pool::run_in_order(&streams, new_reader, |index, stream| {
        let (location, name) = (&trace.locations[index], selection.device(&trace.locations[index]));
        work.devices.entry(name.clone()).or_default().add_stream(location, stream.device);
        let limits = || trace.device_node(location).and_then(SmLimits::of);
        let gpu =
            gpus.entry(name).or_insert_with(|| OneGpu { limits: limits(), ..OneGpu::default() });
        stream
            .totals
            .iter()
            .for_each(|(&key, more)| gpu.totals.entry(key).or_default().merge(more));
        gpu.nccl.extend(stream.nccl.into_iter().map(|(group, it)| ((location.process, group), it)));
        for ((region, sample), ns) in stream.in_samples {
            *in_samples.entry((location.group, region)).or_default().entry(sample).or_default() +=
                ns;
        }
        for (runtime, ns) in Runtime::ALL.into_iter().zip(stream.by_runtime) {
            work.runtimes[runtime as usize] += Sum::of_time(ns);
            if let Some(rank) = trace.rank_of(location, None) {
                workers
                    .rank((Class::Gpu, SamplingEvent::default()), rank)
                    .add(runtime, Sum::of_time(ns));
            }
        }
        Ok(())
    })?;
    let (mut regions, mut by_path) =
        (BTreeMap::<u32, OneRegion>::new(), BTreeMap::<u32, Totals>::new());
    for (mut gpu, device) in gpus.into_values().zip(work.devices.values_mut()) {
        estimate_untimed(&mut gpu.totals);
        let mut shapes = BTreeMap::<(u32, Shape), u64>::new();
        for (key, totals) in &gpu.totals {
            regions.entry(key.region).or_default().totals.merge(totals);
            key.ranges.inspect(|&path| by_path.entry(path).or_default().merge(totals));
            let estimate = totals.estimate().estimated_ns;
            device.summed_ns =
                (device.summed_ns.0 + totals.ns() as f64, device.summed_ns.1 + estimate as f64);
            let of_shape = shapes.entry((key.region, Shape { size: 0, ..key.shape })).or_default();
            *of_shape = of_shape.saturating_add(estimate);
        }
        for ((region, shape), ns) in shapes {
            let best = &mut regions.entry(region).or_default().occupancy;
            if best.is_none_or(|best| ns > best.0) {
                *best = gpu.limits.and_then(|it| it.occupancy(shape)).map(|it| (ns, it)).or(*best);
            }
        }
        work.nccl.add_gpu(gpu.nccl, &device.kernels);
    }
    for ((group, region), ns) in in_samples {
        let variance = unwatched[&group].variance(|sample| ns.get(&sample).copied().unwrap_or(0));
        regions.entry(region).or_default().totals.add_variance(variance);
    }
    (work.kernels, work.copies) = rows(trace, regions);
    work.ranges = range_times::sum(trace, by_path);
    Ok(work)
}

fn rows(trace: &Trace, regions: BTreeMap<u32, OneRegion>) -> (Vec<Kernel>, Vec<Transfer>) {
    let (mut kernels, mut copies) = (Vec::new(), Vec::new());
    let short_names =
        kernel_names::shorten(regions.keys().map(|&id| trace.region(id).name.as_str()));
    for (region, OneRegion { totals, occupancy }) in regions {
        let Totals { count, untimed, max_ns, bytes, moving_ns, .. } = totals;
        let (ns, probed) = (totals.ns(), totals.probed.count);
        let (region, estimate) = (trace.region(region), totals.estimate());
        let name = region.name.clone();
        if region.is_transfer() {
            let bytes_per_second = (moving_ns > 0).then(|| bytes as f64 * 1e9 / moving_ns as f64);
            let (pageable, pageable_ns) = totals.pageable;
            copies.push(Transfer {
                name,
                count,
                untimed,
                ns,
                bytes,
                bytes_per_second,
                pageable,
                pageable_ns,
                estimate,
            });
        } else {
            let (short_name, occupancy) = (short_names[&*name].clone(), occupancy.map(|it| it.1));
            kernels.push(Kernel {
                name,
                short_name,
                launches: count,
                untimed,
                probed,
                ns,
                max_ns,
                estimate,
                occupancy,
            });
        }
    }
    kernels
        .sort_by_key(|kernel| Reverse((kernel.estimate.estimated_ns, kernel.ns, kernel.launches)));
    copies.sort_by_key(|copy| Reverse(copy.estimate.estimated_ns));
    (kernels, copies)
}
