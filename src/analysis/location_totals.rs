//! Adds up the events of one location. Several threads do so at once, each with its own reader.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::activity_reader::{ActivityReader, LocationActivity};
use super::gil::Gil;
use super::gpu::gap_causes::{GpuUses, HostActivity};
use super::gpu::host_calls::HostCalls;
use super::gpu::idle::{GapCosts, Gaps};
use super::metrics::{LocationMetrics, MetricsReader};
use super::model::{Class, Mark};
use super::pauses::Pauses;
use super::profile::{Sum, Sums};
use super::resources::{Process, Resources};
use super::runtimes::Runtimes;
use super::waits::Waits;
use crate::schema::{Api, TrackKind};
use crate::trace::read::{Event, Frame, Location, SamplingEvent, Selection, Span, Stacks};

/// Its stacks are the trace's calling contexts, and after those its own `frames`.
pub struct LocationTotals<'t> {
    pub frames: Vec<Frame>,
    pub costs: Vec<(SamplingEvent, Vec<(u32, Sum)>)>,
    pub activity: LocationActivity,
    pub in_gaps: GapCosts,
    pub beside_gpus: HostActivity,
    pub metrics: LocationMetrics,
    pub process: Option<Process>,
    pub others: Others<'t>,
}

/// What is collected from the events that are no costs and no readings.
pub struct Others<'t> {
    pub unmeasured_ns: u64,
    /// Count and time, by region.
    pub spans: FxHashMap<u32, (u64, u64)>,
    /// Operations and bytes, by the threads that had the location.
    pub io: BTreeMap<Option<u32>, (u64, u64)>,
    pub marks: Vec<Mark>,
    pub waits: Waits,
    pub gil: Gil<'t>,
    pub host_calls: HostCalls,
}

/// What the readers share.
#[derive(Clone, Copy)]
pub struct Inputs<'s, 't> {
    pub selection: &'s Selection<'t>,
    pub pauses: &'s Pauses,
    pub gaps: &'s Gaps,
    pub gpu_uses: &'s GpuUses,
}

pub struct LocationReader<'s, 't> {
    inputs: Inputs<'s, 't>,
    stacks: Stacks<'t>,
    runtimes: Runtimes,
    activity: ActivityReader,
    metrics: MetricsReader<'s, 't>,
    resources: Resources,
    /// A trace has very few sampling events.
    costs: Vec<(SamplingEvent, Sums)>,
}

impl<'s, 't> LocationReader<'s, 't> {
    pub fn new(inputs: Inputs<'s, 't>, runtimes: Runtimes) -> Self {
        let Inputs { selection, pauses, .. } = inputs;
        Self {
            inputs,
            stacks: Stacks::new(selection.trace),
            runtimes,
            activity: ActivityReader::new(selection),
            metrics: MetricsReader::new(selection.trace, pauses),
            resources: Resources::default(),
            costs: Vec::new(),
        }
    }

    pub fn read(&mut self, index: usize) -> Result<LocationTotals<'t>> {
        let Inputs { selection, pauses, gaps, gpu_uses } = self.inputs;
        let Self { stacks, runtimes, activity, metrics, resources, costs, .. } = self;
        let (trace, location) = (selection.trace, &selection.trace.locations[index]);
        let (mut gaps, mut gpus) = (gaps.watch(location), gpu_uses.watch(location));
        let (class, mut others) = (Class::running(location), Others::new(selection));
        selection.read(
            index,
            #[inline(always)]
            |time, event| {
                activity.add_event(stacks, runtimes, location, &event);
                match event {
                    Event::Metric { metric, value, .. } => {
                        match trace.metrics[metric as usize].resource() {
                            Some(name) => resources.add(pauses, (location, time), name, value),
                            None => metrics.add(location, time, metric, value),
                        }
                    }
                    Event::Io { bytes: more, thread, .. } => {
                        let tid = thread.and_then(|it| trace.tid(it)).or(location.attached_tid());
                        let (operations, bytes) = others.io.entry(tid).or_default();
                        (*operations, *bytes) = (*operations + 1, bytes.saturating_add(more));
                    }
                    Event::Leave(span) if trace.is_unmeasured(span.region) => {
                        others.unmeasured_ns =
                            others.unmeasured_ns.saturating_add(span.end - span.start);
                    }
                    _ if class.is_some() => {
                        let Some(cost) = stacks.cost(time, event) else { return Ok(()) };
                        sums_of(costs, cost.sampling_event).add(cost.stack, cost.into());
                        gaps.add(stacks, &cost);
                        gpus.add(&cost);
                        activity.add_cost(stacks, runtimes, location, &cost);
                        if class == Some(Class::Ve) {
                            metrics.ve_thread = stacks.thread_name(cost.stack);
                        }
                    }
                    Event::Leave(span) => {
                        if location.kind == TrackKind::ApiCalls {
                            gpus.add_call(trace, &span);
                        }
                        others.add_span(selection, stacks, location, &span);
                    }
                    Event::Enter(_) | Event::Sample { .. } | Event::Mpi(_) => {}
                }
                Ok(())
            },
        )?;
        runtimes.forget_stacks_from(trace.contexts.len());
        Ok(LocationTotals {
            frames: stacks.take_added(),
            costs: costs.iter_mut().map(|(event, sums)| (*event, sums.take())).collect(),
            activity: activity.end_location(),
            in_gaps: gaps.costs,
            beside_gpus: gpus.activity,
            metrics: metrics.end_location(location),
            process: resources.end_location(selection, location),
            others,
        })
    }
}

/// They stay in the order of their events.
#[inline(always)]
fn sums_of(all: &mut Vec<(SamplingEvent, Sums)>, event: SamplingEvent) -> &mut Sums {
    let index = all.iter().position(|it| it.0 == event).unwrap_or_else(|| {
        let index = all.partition_point(|it| it.0 < event);
        all.insert(index, (event, Sums::default()));
        index
    });
    &mut all[index].1
}

impl<'t> Others<'t> {
    fn new(selection: &Selection<'t>) -> Self {
        let (unmeasured_ns, spans, io, marks, gil, host_calls) = Default::default();
        Self {
            unmeasured_ns,
            spans,
            io,
            marks,
            waits: Waits::new(selection.trace),
            gil,
            host_calls,
        }
    }

    #[inline(never)]
    fn add_span(
        &mut self,
        selection: &Selection<'t>,
        stacks: &Stacks<'t>,
        location: &Location,
        span: &Span<'_>,
    ) {
        match location.kind {
            TrackKind::Marks => {
                let name = selection.trace.region(span.region).name.clone();
                return self.marks.push(Mark { time_ns: span.end, name });
            }
            TrackKind::Gil => return self.gil.add(selection, stacks, location, span),
            TrackKind::Waits => self.waits.add(selection.trace, span),
            _ if matches!(location.api, Some(Api::Cuda | Api::Nvtx)) => {
                self.host_calls.add(selection, location, span)
            }
            _ => {}
        }
        let (count, ns) = self.spans.entry(span.region).or_default();
        (*count, *ns) = (*count + 1, ns.saturating_add(span.end - span.start));
    }
}
