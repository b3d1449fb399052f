//! The totals of kernels and copies.
//!
//! Only streams are read. The locations of SMs repeat the same kernels, and would count them twice.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::idle::Device;
use super::imbalance::Workers;
use super::model::{Class, Kernel, Transfer};
use super::profile::Sum;
use super::runtimes::{Runtime, Runtimes};
use super::thread_pool;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Event, NONE, SamplingEvent, Selection};

#[derive(Clone, Copy, Default)]
struct Totals {
    count: u64,
    untimed: u64,
    probed: u64,
    ns: u64,
    max_ns: u64,
    bytes: u64,
    /// The time that those bytes took.
    moving_ns: u64,
}

impl Totals {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.untimed += other.untimed;
        self.probed += other.probed;
        self.ns = self.ns.saturating_add(other.ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.moving_ns = self.moving_ns.saturating_add(other.moving_ns);
    }
}

/// Of one stream: the totals by region, the kernels' time by runtime, and when it was busy.
type Stream = (FxHashMap<u32, Totals>, [u64; Runtime::ALL.len()], Device);

pub struct DeviceWork {
    pub kernels: Vec<Kernel>,
    pub copies: Vec<Transfer>,
    /// Kernel time.
    pub runtimes: [Sum; Runtime::ALL.len()],
    pub devices: BTreeMap<String, Device>,
}

pub fn totals(
    selection: &Selection<'_>,
    runtimes: &Runtimes,
    workers: &mut Workers,
) -> Result<DeviceWork> {
    let trace = selection.trace;
    let mut totals = vec![Totals::default(); trace.regions.len()];
    let mut devices = BTreeMap::<String, Device>::new();
    let mut all_runtimes = [Sum::default(); Runtime::ALL.len()];
    let streams = selection.iter().filter(|(_, location)| location.kind == TrackKind::Stream);
    let streams = Vec::from_iter(streams.map(|(index, _)| index));
    let new_reader = || |index| read_stream(selection, runtimes, index);
    thread_pool::run_in_order(&streams, new_reader, |index, (own, by_runtime, work)| {
        let location = &trace.locations[index];
        devices.entry(selection.device(location)).or_default().add_stream(location, work);
        own.into_iter().for_each(|(region, more)| totals[region as usize].merge(more));
        for (runtime, ns) in Runtime::ALL.into_iter().zip(by_runtime) {
            all_runtimes[runtime as usize] += Sum::of_time(ns);
            if let Some(rank) = location.rank {
                workers
                    .rank((Class::Gpu, SamplingEvent::default()), rank)
                    .add(runtime, Sum::of_time(ns));
            }
        }
        Ok(())
    })?;
    let (mut kernels, mut copies) = (Vec::new(), Vec::new());
    for (total, region) in totals.into_iter().zip(&trace.regions).filter(|(t, _)| t.count > 0) {
        let Totals { count, untimed, probed, ns, max_ns, bytes, moving_ns } = total;
        let name = region.name.clone();
        if region.is_transfer() {
            let bytes_per_second = (moving_ns > 0).then(|| bytes as f64 * 1e9 / moving_ns as f64);
            copies.push(Transfer { name, count, untimed, ns, bytes, bytes_per_second });
        } else {
            kernels.push(Kernel { name, launches: count, untimed, probed, ns, max_ns });
        }
    }
    kernels.sort_by_key(|kernel| Reverse((kernel.ns, kernel.launches)));
    copies.sort_by_key(|copy| Reverse(copy.ns));
    Ok(DeviceWork { kernels, copies, runtimes: all_runtimes, devices })
}

fn read_stream(selection: &Selection<'_>, runtimes: &Runtimes, index: usize) -> Result<Stream> {
    let trace = selection.trace;
    let [bytes, launch_only, probed] =
        [AttributeName::Bytes, AttributeName::LaunchOnly, AttributeName::Probed]
            .map(|name| trace.attribute(name));
    let [launch_stack, pageable] =
        [AttributeName::LaunchStack, AttributeName::Pageable].map(|name| trace.attribute(name));
    let (mut totals, mut by_runtime, mut device) = Stream::default();
    selection.read(index, |_, event| {
        let Event::Leave(span) = event else { return Ok(()) };
        if trace.is_unmeasured(span.region) {
            device.unmeasured.push((span.start, span.end));
            return Ok(());
        }
        let (total, ns) = (totals.entry(span.region).or_default(), span.end - span.start);
        total.count += 1;
        let is_untimed = span.attributes.get(launch_only) == Some(1);
        total.untimed += u64::from(is_untimed);
        total.probed += u64::from(span.attributes.get(probed) == Some(1));
        total.ns = total.ns.saturating_add(ns);
        total.max_ns = total.max_ns.max(ns);
        if !trace.region(span.region).is_transfer() {
            by_runtime[runtimes.of_region(span.region) as usize] += ns * u64::from(span.depth == 0);
        } else if let Some(bytes) =
            span.attributes.get(bytes).filter(|_| !(span.is_cut || is_untimed))
        {
            total.bytes = total.bytes.saturating_add(bytes);
            total.moving_ns = total.moving_ns.saturating_add(ns);
        }
        let region = trace.region(span.region);
        if region.is_transfer() || runtimes.of_region(span.region) != Runtime::Compute {
            device.transfers.push((span.start, span.end));
        } else {
            device.kernels.push((span.start, span.end));
        }
        let stack = || span.attributes.get(launch_stack).map_or(NONE, |stack| stack as u32);
        if region.is_transfer() && region.name.ends_with("DtoH") {
            device.readbacks.push((span.end, stack()));
        }
        if region.is_transfer() && span.attributes.get(pageable) == Some(1) {
            let (copies, more) = (&mut device.pageable, span.attributes.get(bytes));
            copies.intervals.push((span.start, span.end));
            copies.bytes = copies.bytes.saturating_add(more.unwrap_or(0));
            *copies.ns.entry(stack()).or_default() += ns;
        }
        Ok(())
    })?;
    Ok((totals, by_runtime, device))
}
