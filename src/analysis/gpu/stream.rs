//! Adds up the spans of one GPU stream.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::idle::Device;
use super::launch_times::{Launches, Shape, Totals, totals_for};
use super::unwatched::Unwatched;
use crate::analysis::intervals::Interval;
use crate::analysis::runtimes::{Runtime, Runtimes};
use crate::schema::AttributeName::*;
use crate::schema::names::MIGRATION;
use crate::trace::read::{Event, NONE, Selection, Span, Trace};

#[derive(Default)]
pub struct Stream {
    pub totals: FxHashMap<Launches, Totals>,
    /// Kernel time.
    pub by_runtime: [u64; Runtime::ALL.len()],
    pub device: Device,
    /// The time by region and by sample of [`Unwatched`].
    pub in_samples: FxHashMap<(u32, usize), u64>,
    /// The timed work of NCCL's calls, with their groups.
    pub nccl: Vec<(u64, Interval)>,
}

/// What the attributes of a span say.
#[derive(Default)]
struct Work {
    shape: Shape,
    bytes: Option<u64>,
    is_untimed: bool,
    is_probed: bool,
    is_pageable: bool,
    stack: Option<u32>,
    ranges: Option<u32>,
    nccl_group: Option<u64>,
}

impl Work {
    #[inline]
    fn of(trace: &Trace, span: &Span<'_>) -> Self {
        let mut work = Self::default();
        let shape = &mut work.shape;
        for &(id, value) in span.attributes.0 {
            let attribute = &trace.attributes[id as usize];
            match attribute.known {
                Some(GridX | GridY | GridZ) => shape.size = shape.size.max(1).saturating_mul(value),
                Some(BlockX | BlockY | BlockZ) => {
                    shape.threads = shape.threads.max(1).saturating_mul(value as u32)
                }
                Some(Registers) => shape.registers = value as u32,
                Some(StaticSharedMemory | DynamicSharedMemory) => {
                    shape.shared_memory = shape.shared_memory.saturating_add(value as u32)
                }
                Some(Bytes) => work.bytes = Some(value),
                Some(LaunchOnly) => work.is_untimed = value == 1,
                Some(Probed) => work.is_probed = value == 1,
                Some(Pageable) => work.is_pageable = value == 1,
                Some(LaunchStack) if attribute.is_context => work.stack = Some(value as u32),
                Some(Ranges) if attribute.is_text => work.ranges = Some(value as u32),
                Some(NcclGroup) => work.nccl_group = Some(value),
                _ => {}
            }
        }
        if let Some(bytes) = work.bytes {
            // Copies can have any size, so those that agree in five bits share an entry.
            let dropped = bytes.max(16).ilog2() - 4;
            shape.size = bytes >> dropped << dropped;
        }
        work
    }
}

pub fn read(
    selection: &Selection<'_>,
    runtimes: &Runtimes,
    unwatched: Option<&Unwatched>,
    index: usize,
) -> Result<Stream> {
    let (trace, mut stream) = (selection.trace, Stream::default());
    let Stream { totals, by_runtime, device, in_samples, nccl } = &mut stream;
    selection.read(index, |_, event| {
        let Event::Leave(span) = event else { return Ok(()) };
        let (interval, ns) = ((span.start, span.end), span.end - span.start);
        if trace.is_unmeasured(span.region) {
            device.unmeasured.push(interval);
            return Ok(());
        }
        let (work, region) = (Work::of(trace, &span), trace.region(span.region));
        let launches = Launches { region: span.region, shape: work.shape, ranges: work.ranges };
        let total = totals_for(totals, launches);
        let sample = unwatched.and_then(|unwatched| unwatched.sample_at(span.start));
        total.add(
            (!work.is_untimed).then_some(ns),
            work.is_probed,
            sample.map_or(0.0, |sample| sample.1),
        );
        if let Some((sample, _)) = sample {
            *in_samples.entry((span.region, sample)).or_default() += ns;
        }
        nccl.extend(work.nccl_group.filter(|_| !work.is_untimed).map(|group| (group, interval)));
        if !region.is_transfer() {
            let runtime = runtimes.of_region(span.region);
            by_runtime[runtime as usize] += ns * u64::from(span.depth == 0);
            let computes = runtime == Runtime::Compute && work.nccl_group.is_none();
            (if computes { &mut device.kernels } else { &mut device.transfers }).push(interval);
            return Ok(());
        }
        if let Some(bytes) = work.bytes.filter(|_| !(span.is_cut || work.is_untimed)) {
            total.bytes = total.bytes.saturating_add(bytes);
            total.moving_ns = total.moving_ns.saturating_add(ns);
        }
        device.transfers.push(interval);
        device.untimed_copies += u64::from(work.is_untimed);
        let stack = work.stack.unwrap_or(NONE);
        if region.name.ends_with("DtoH") && !region.name.starts_with(MIGRATION) {
            device.readbacks.push((span.end, stack));
        }
        if work.is_pageable {
            total.pageable = (total.pageable.0 + 1, total.pageable.1.saturating_add(ns));
            let copies = &mut device.pageable;
            copies.intervals.push(interval);
            copies.bytes = copies.bytes.saturating_add(work.bytes.unwrap_or(0));
            *copies.ns.entry(stack).or_default() += ns;
        }
        Ok(())
    })?;
    Ok(stream)
}
