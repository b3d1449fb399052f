//! The tree of call stacks, for sampled and instrumented traces alike, and the cost of each event.

use std::iter::successors;

use otf2_sys::{OTF2_PARADIGM_USER, OTF2_REGION_ROLE_CODE};
use rustc_hash::FxHashMap;

use super::events::{Event, Span};
use super::sampling_event::SamplingEvent;
use super::trace::Trace;
use crate::schema::AttributeName;
use crate::trace::otf2::NONE;

/// The agent that lies between a program and MPI or libgomp. It is left out of a stack, unless it is
/// the innermost frame.
const WRAPPERS: &str = "libvesper-parallel.";

#[derive(Clone, Copy)]
pub struct Frame {
    pub region: u32,
    pub line: u32,
    pub parent: u32,
    /// The frame, this one or above it, that stands for its thread.
    pub thread: u32,
}

/// A sample, or a stretch of time in which a span was the innermost.
#[derive(Clone, Copy)]
pub struct Cost {
    pub start: u64,
    pub end: u64,
    pub stack: u32,
    pub samples: u64,
    /// `None` for samples that count events.
    pub nanoseconds: Option<f64>,
    /// How many events the samples stand for, if that is known.
    pub events: Option<u64>,
    pub sampling_event: SamplingEvent,
}

/// A stack is named by its innermost frame. The trace's calling contexts keep their ids.
pub struct Stacks<'t> {
    pub trace: &'t Trace,
    /// A parent comes before its children.
    pub frames: Vec<Frame>,
    children: FxHashMap<(u32, u32), u32>,
    sampling_events: Vec<SamplingEvent>,
    launch_stack: u32,
    open: Vec<u32>,
    since: u64,
}

impl Cost {
    /// A time that was measured.
    pub fn of_time(start: u64, end: u64, stack: u32) -> Self {
        let (nanoseconds, sampling_event) = (Some((end - start) as f64), SamplingEvent::default());
        Self { start, end, stack, samples: 0, nanoseconds, events: None, sampling_event }
    }

    /// Its weight, in the unit of its sampling event.
    #[inline]
    pub fn amount(&self) -> f64 {
        self.events.map(|events| events as f64).or(self.nanoseconds).unwrap_or(self.samples as f64)
    }
}

impl<'t> Stacks<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut frames = Vec::<Frame>::with_capacity(trace.contexts.len());
        let wraps =
            Vec::from_iter(trace.regions.iter().map(|it| it.binary().starts_with(WRAPPERS)));
        for (id, context) in (0..).zip(&trace.contexts) {
            let (region, mut parent) = (trace.region(context.region), context.parent);
            if let Some(wrapper) =
                frames.get(parent as usize).filter(|it| wraps[it.region as usize])
            {
                parent = wrapper.parent;
            }
            let above = frames.get(parent as usize).map_or(NONE, |frame| frame.thread);
            // lo2s puts a frame for the process above that of the thread.
            let is_thread = above == parent
                && region.paradigm == OTF2_PARADIGM_USER
                && region.role != OTF2_REGION_ROLE_CODE;
            let thread = if is_thread { id } else { above };
            frames.push(Frame { region: context.region, line: context.line, parent, thread });
        }
        let (children, launch_stack) =
            (FxHashMap::default(), trace.attribute(AttributeName::LaunchStack));
        let sampling_events = SamplingEvent::all(trace);
        Self { trace, frames, children, sampling_events, launch_stack, open: Vec::new(), since: 0 }
    }

    /// To be called with each event of a location on which code runs.
    #[inline(always)]
    pub fn cost(&mut self, time: u64, event: Event<'_>) -> Option<Cost> {
        let generators = &self.trace.generators;
        let entered = match event {
            Event::Sample { context: stack, generator, weight: samples, period } => {
                let mut sampling_event =
                    self.sampling_events[generators.len().min(generator as usize)];
                let generator = generators.get(generator as usize);
                let nanoseconds = generator.and_then(|g| Some(g.nanoseconds? * samples as f64));
                let mut events = generator.and_then(|g| Some(g.events?.saturating_mul(samples)));
                if period.is_some() {
                    (events, sampling_event) = (period, sampling_event.counting_events());
                }
                return Some(Cost {
                    start: time,
                    end: time,
                    stack,
                    samples,
                    nanoseconds,
                    events,
                    sampling_event,
                });
            }
            // No other span is open meanwhile.
            Event::Enter(span) | Event::Leave(span) if self.trace.is_unmeasured(span.region) => {
                return None;
            }
            // In a sampled trace, the on-CPU spans would count the same time again.
            Event::Enter(span) | Event::Leave(span)
                if span.context != NONE && !generators.is_empty() =>
            {
                return None;
            }
            Event::Enter(span) => Some(span),
            Event::Leave(_) => None,
            Event::Metric { .. } | Event::Io { .. } | Event::Mpi(_) => return None,
        };
        let (start, stack) = (std::mem::replace(&mut self.since, time), self.open.last().copied());
        match entered {
            Some(Span { context: NONE, region, .. }) => {
                let child = self.child(stack.unwrap_or(NONE), region);
                self.open.push(child);
            }
            Some(span) => self.open.push(span.context),
            None => _ = self.open.pop(),
        }
        let stack = stack.filter(|&stack| start < time && self.is_code(stack))?;
        Some(Cost::of_time(start, time, stack))
    }

    /// A kernel or copy, below the stack that launched it if that is known.
    pub fn of_gpu_work(&mut self, span: &Span<'_>) -> u32 {
        self.child(span.attributes.get(self.launch_stack).map_or(NONE, |id| id as u32), span.region)
    }

    /// Takes out the stacks that are no calling contexts.
    pub fn take_added(&mut self) -> Vec<Frame> {
        self.children = FxHashMap::default();
        self.frames.split_off(self.trace.contexts.len())
    }

    /// Adds those that another has given up, and returns what translates that one's ids.
    pub fn adopt(&mut self, added: &[Frame]) -> impl Fn(u32) -> u32 + use<> {
        let (contexts, mut ids) = (self.trace.contexts.len(), Vec::new());
        let translate = move |ids: &[u32], stack: u32| {
            let own = (stack as usize).checked_sub(contexts);
            own.and_then(|own| ids.get(own).copied()).unwrap_or(stack)
        };
        for frame in added {
            ids.push(self.child(translate(&ids, frame.parent), frame.region));
        }
        move |stack| translate(&ids, stack)
    }

    fn child(&mut self, parent: u32, region: u32) -> u32 {
        *self.children.entry((parent, region)).or_insert_with(|| {
            let thread = self.frames.get(parent as usize).map_or(NONE, |frame| frame.thread);
            self.frames.push(Frame { region, line: NONE, parent, thread });
            self.frames.len() as u32 - 1
        })
    }

    /// False for a frame that stands for a thread.
    #[inline]
    pub fn is_code(&self, stack: u32) -> bool {
        self.frames[stack as usize].thread != stack
    }

    /// The ids and frames of a stack's functions, innermost first.
    pub fn code(&self, stack: u32) -> impl Iterator<Item = (u32, &Frame)> {
        let get = |id: u32| Some((id, self.frames.get(id as usize).filter(|f| f.thread != id)?));
        successors(get(stack), move |(_, frame)| get(frame.parent))
    }

    /// The name of the thread that a stack belongs to, if it has a frame for it.
    pub fn thread_name(&self, stack: u32) -> Option<&'t str> {
        let thread = self.frames.get(self.frames.get(stack as usize)?.thread as usize)?;
        Some(&self.trace.region(thread.region).name)
    }

    /// The process and thread ids that a stack's root has.
    pub fn ids(&self, stack: u32) -> (Option<u32>, Option<u32>) {
        let thread = self.frames.get(stack as usize).map_or(NONE, |frame| frame.thread);
        self.trace.contexts.get(thread as usize).map_or((None, None), |root| (root.pid, root.tid))
    }
}
