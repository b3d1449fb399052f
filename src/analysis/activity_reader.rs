//! Follows the threads of one location through its events.
//!
//! Time is cut into slices, whose number falls as that of the threads grows, so that memory is
//! bounded however long the trace is. Only samples that measure time count.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::overhead::Overheads;
use super::runtimes::{Runtime, Runtimes};
use super::thread::{Spent, Thread};
use crate::schema::names::{BLOCKED, PREEMPTED};
use crate::schema::{AttributeName, MetricName, TrackKind};
use crate::trace::read::{Cost, Event, Location, NONE, SamplingEvent, Selection, Span, Stacks};

const SLICES_OF_ALL_THREADS: u64 = 1 << 21;
const SHORTEST_SLICE_NS: u64 = 10_000_000;

/// A thread's waits.
#[derive(Default)]
pub struct OffCpu {
    pub preempted: u64,
    pub blocked: [Spent; 3],
}

pub struct LocationActivity {
    pub threads: Vec<Thread>,
    /// The position of each thread, by its frame.
    pub by_frame: FxHashMap<u32, usize>,
    /// By recording and tid.
    pub off_cpu: FxHashMap<(u32, Option<u32>), OffCpu>,
}

pub struct ActivityReader {
    slice_ns: u64,
    threads: Vec<Thread>,
    /// The threads of the location being read, by their frames, and the last that was used.
    current: FxHashMap<u32, usize>,
    last: Option<(u32, usize)>,
    /// The CPU that the location's thread is on, and the rates that a VE has last given.
    cpu: u32,
    readings: Vec<(MetricName, f64)>,
    /// The last sampling event, and whether it measures time.
    event: (SamplingEvent, bool),
    overheads: Overheads,
    off_cpu: FxHashMap<(u32, Option<u32>), OffCpu>,
    wait_stack: u32,
}

fn has_threads(location: &Location) -> bool {
    matches!(location.kind, TrackKind::Thread | TrackKind::DeviceThread)
}

impl ActivityReader {
    pub fn new(selection: &Selection<'_>) -> Self {
        let locations = selection.iter().filter(|(_, location)| has_threads(location)).count();
        let slices = (SLICES_OF_ALL_THREADS / locations.max(1) as u64).clamp(16, 1 << 14);
        let window = selection.window();
        Self {
            slice_ns: (window.end.saturating_sub(window.start) / slices).max(SHORTEST_SLICE_NS),
            threads: Vec::new(),
            current: FxHashMap::default(),
            last: None,
            cpu: NONE,
            readings: Vec::new(),
            event: (SamplingEvent::default(), true),
            overheads: Overheads::new(selection.trace),
            off_cpu: FxHashMap::default(),
            wait_stack: selection.trace.attribute(AttributeName::WaitStack),
        }
    }

    #[inline(always)]
    fn thread(&mut self, frame: u32) -> &mut Thread {
        let index = match self.last {
            Some((last, index)) if last == frame => index,
            _ => *self.current.entry(frame).or_insert_with(|| {
                self.threads.push(Thread { slice_ns: self.slice_ns, ..Thread::default() });
                self.threads.len() - 1
            }),
        };
        self.last = Some((frame, index));
        &mut self.threads[index]
    }

    /// To be called with each event.
    #[inline(always)]
    pub fn add_event(
        &mut self,
        stacks: &Stacks<'_>,
        runtimes: &mut Runtimes,
        location: &Location,
        event: &Event<'_>,
    ) {
        match (location.kind, *event) {
            (TrackKind::Thread, Event::Metric { metric, value, .. })
                if value >= 0.0 && stacks.trace.metrics[metric as usize].is_cpu_number() =>
            {
                self.cpu = value as u32;
            }
            (TrackKind::Thread, Event::Enter(span) | Event::Leave(span))
                if span.context != NONE && span.depth == 0 && !stacks.is_code(span.context) =>
            {
                let (cpu, ns) = (self.cpu, span.end - span.start);
                let thread = self.thread(span.context);
                thread.spread((span.start, span.end), ns as f64, |slice, ns| slice.on_cpu += ns);
                if ns > 0 {
                    *thread.on_cpus.entry(cpu).or_default() += ns;
                }
            }
            (TrackKind::DeviceThread, Event::Metric { metric, value, .. }) => {
                let name = stacks.trace.metrics[metric as usize].known;
                // Only the last readout before a sample counts.
                self.readings
                    .retain(|old| name != Some(old.0) && name != Some(MetricName::VeUserCycles));
                self.readings.extend(name.map(|name| (name, value)));
            }
            (TrackKind::Waits, Event::Leave(span)) => {
                self.add_wait(stacks, runtimes, location, &span)
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn add_wait(
        &mut self,
        stacks: &Stacks<'_>,
        runtimes: &mut Runtimes,
        location: &Location,
        span: &Span<'_>,
    ) {
        let tid = span.thread.and_then(|thread| stacks.trace.tid(thread)).or(location.tid);
        let off_cpu = self.off_cpu.entry((location.recording, tid)).or_default();
        let (name, ns) = (&stacks.trace.region(span.region).name, span.end - span.start);
        let stack =
            span.attributes.get(self.wait_stack).filter(|&id| id < stacks.frames.len() as u64);
        if name == PREEMPTED {
            off_cpu.preempted = off_cpu.preempted.saturating_add(ns);
        } else if let Some(stack) = stack.map(|stack| stack as u32).filter(|_| name == BLOCKED) {
            let place = (stack, runtimes.of_stack(stacks, stack));
            if let Some(overhead) = self.overheads.of(stacks, runtimes, place, true) {
                off_cpu.blocked[overhead as usize].add(stack, ns as f64);
            }
        }
    }

    #[inline(always)]
    pub fn add_cost(
        &mut self,
        stacks: &Stacks<'_>,
        runtimes: &mut Runtimes,
        location: &Location,
        cost: &Cost,
    ) {
        if self.event.0 != cost.sampling_event {
            self.event = (cost.sampling_event, cost.sampling_event.measures_time(stacks.trace));
        }
        let Some(ns) = cost.nanoseconds.filter(|_| self.event.1 && has_threads(location)) else {
            return;
        };
        let runtime = runtimes.of_stack(stacks, cost.stack);
        let is_useful = !runtimes.may_poll(stacks, cost.stack)
            && !matches!(runtime, Runtime::Mpi | Runtime::Nccl);
        let frame = stacks.frames[cost.stack as usize];
        let thread = self.thread(frame.thread);
        if cost.samples == 1 {
            thread.period = ns;
        }
        thread.spread((cost.start, cost.end), if is_useful { ns } else { 0.0 }, |slice, ns| {
            slice.outside_mpi += ns;
            slice.compute += if runtime == Runtime::Compute { ns } else { 0.0 };
        });
        if location.kind == TrackKind::DeviceThread {
            let readings = take(&mut self.readings);
            let thread = self.thread(frame.thread);
            readings.into_iter().for_each(|(name, value)| thread.vectors.add_reading(name, value));
            thread.vectors.add_sample(frame.region, cost.stack, ns, runtime != Runtime::Compute);
        }
    }

    pub fn end_location(&mut self) -> LocationActivity {
        (self.last, self.cpu) = (None, NONE);
        self.readings.clear();
        let (threads, by_frame) = (take(&mut self.threads), take(&mut self.current));
        LocationActivity { threads, by_frame, off_cpu: take(&mut self.off_cpu) }
    }
}
