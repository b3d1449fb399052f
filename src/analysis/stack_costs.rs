//! The cost of each stack on each thread. The call tree, the source lines, the breakdowns and the
//! scaling table are all computed from these.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::header::header;
use super::lost;
use super::model::{Class, Header, Lost, VERSION};
use super::pauses::Pauses;
use super::profile::{ProfileKey, Sum, function_ids};
use super::runtimes::{Runtime, Runtimes};
use crate::schema::TrackKind;
use crate::schema::names::STALL_PREFIX;
use crate::trace::read::{
    Cost, Event, LaunchRank, Location, Region, SamplingEvent, Selection, Stacks,
};

/// A thread or a GPU stream, and what it belongs to.
#[derive(PartialEq, Eq, Hash)]
pub struct Owner {
    pub thread: String,
    pub process: String,
    pub host: String,
    pub device: String,
    pub rank: Option<LaunchRank>,
}

pub struct Entry {
    /// A position in [`StackCosts::owners`].
    pub owner: usize,
    pub stack: u32,
    pub runtime: Runtime,
    pub sum: Sum,
}

/// One frame of a stack.
#[derive(Clone, Copy)]
pub struct Call<'t> {
    /// The region that stands for all regions of this name and binary.
    pub function: u32,
    /// The file and the line at which the function was.
    pub line: Option<(&'t str, u32)>,
}

pub struct StackCosts<'s, 't> {
    pub selection: &'s Selection<'t>,
    pub owners: IndexSet<Owner>,
    /// Kernels and copies are a profile of the class GPU without a sampling event.
    pub profiles: BTreeMap<ProfileKey, Vec<Entry>>,
    stacks: Stacks<'t>,
    functions: Vec<usize>,
    unmeasured_ns: u64,
}

/// What a profile measures, and its total.
#[derive(Clone, Serialize)]
pub struct Measure {
    pub class: Class,
    pub event: Option<String>,
    pub samples: u64,
    pub ns: Option<u64>,
    pub events: Option<u64>,
    /// Whether `ns` is a fair measure of time.
    #[serde(skip)]
    pub is_timed: bool,
}

/// The JSON of a view that has one result for each profile.
#[derive(Serialize)]
pub struct View<T> {
    pub version: u32,
    pub trace: Header,
    pub lost: Lost,
    pub profiles: Vec<Measured<T>>,
}

#[derive(Serialize)]
pub struct Measured<T> {
    #[serde(flatten)]
    pub measure: Measure,
    #[serde(flatten)]
    pub content: T,
}

impl<'s, 't> StackCosts<'s, 't> {
    pub fn read(selection: &'s Selection<'t>) -> Result<Self> {
        let mut costs = Self {
            selection,
            owners: IndexSet::new(),
            profiles: BTreeMap::new(),
            stacks: Stacks::new(selection.trace),
            functions: function_ids(selection.trace),
            unmeasured_ns: 0,
        };
        let mut runtimes = Runtimes::new(&costs.stacks);
        for (index, location) in selection.iter() {
            let of_stream = (location.kind == TrackKind::Stream).then_some(Class::Gpu);
            let Some(class) = Class::running(location).or(of_stream) else { continue };
            let mut owners = FxHashMap::default();
            for ((stack, sampling_event), sum) in costs.sums(index, location)? {
                let thread = costs.stacks.frames[stack as usize].thread;
                let owner = *owners.entry(thread).or_insert_with(|| {
                    let owner = costs.owner(location, thread);
                    costs.owners.insert_full(owner).0
                });
                let runtime = runtimes.of_stack(&costs.stacks, stack);
                let entries = costs.profiles.entry((class, sampling_event)).or_default();
                entries.push(Entry { owner, stack, runtime, sum });
            }
        }
        Ok(costs)
    }

    fn sums(
        &mut self,
        index: usize,
        location: &Location,
    ) -> Result<FxHashMap<(u32, SamplingEvent), Sum>> {
        let (selection, mut sums) = (self.selection, FxHashMap::<_, Sum>::default());
        let is_stream = location.kind == TrackKind::Stream;
        selection.read(index, |time, event| {
            let cost = match event {
                Event::Leave(span) if selection.trace.is_unmeasured(span.region) => {
                    self.unmeasured_ns = self.unmeasured_ns.saturating_add(span.end - span.start);
                    None
                }
                Event::Leave(span) if is_stream => {
                    Some(Cost::of_time(span.start, span.end, self.stacks.of_gpu_work(&span)))
                }
                _ if is_stream => None,
                _ => self.stacks.cost(time, event),
            };
            if let Some(cost) = cost {
                *sums.entry((cost.stack, cost.sampling_event)).or_default() += cost.into();
            }
            Ok(())
        })?;
        sums.retain(|_, sum| !sum.is_empty());
        Ok(sums)
    }

    fn owner(&self, location: &Location, thread: u32) -> Owner {
        let (selection, trace) = (self.selection, self.selection.trace);
        let id = trace.owner_of_stack(location, thread);
        let process = selection.name_of(location, id);
        let name = self.stacks.thread_name(thread).filter(|_| location.kind.runs_code());
        Owner {
            thread: match name.filter(|_| location.kind != TrackKind::DeviceSamples) {
                Some(name) => selection.in_recording(location, name),
                // Processes give their streams the same names, and Score-P its threads.
                None => format!("{} of {process}", location.name),
            },
            host: trace.nodes.get(location.host as usize).map_or("", |host| &host.name).into(),
            device: selection.device(location),
            rank: trace.rank_of(location, id),
            process,
        }
    }

    /// The frames of a stack, innermost first. A GPU's stall reason is no frame.
    pub fn calls(&self, stack: u32) -> impl Iterator<Item = Call<'t>> {
        let trace = self.stacks.trace;
        let frames = self.stacks.code(stack).map(|(_, frame)| frame);
        frames.filter(|f| !trace.region(f.region).name.starts_with(STALL_PREFIX)).map(|frame| {
            let line = trace.lines.get(frame.line as usize).filter(|line| line.number > 0);
            Call {
                function: self.functions[frame.region as usize] as u32,
                line: line.map(|line| (line.file.as_str(), line.number)),
            }
        })
    }

    pub fn region(&self, function: u32) -> &'t Region {
        self.stacks.trace.region(function)
    }

    pub fn measure(&self, (class, sampling_event): ProfileKey, whole: Sum) -> Measure {
        let (trace, all) = (self.stacks.trace, whole.part_of(whole));
        Measure {
            class,
            event: sampling_event.name(trace).map(Into::into),
            samples: all.samples,
            ns: all.ns,
            events: all.events,
            is_timed: sampling_event.measures_time(trace) && all.ns.is_some(),
        }
    }

    /// `analyse` gets the entries of each profile and their sum. It may leave the profile out.
    pub fn view<T>(&self, mut analyse: impl FnMut(&[Entry], Sum) -> Option<T>) -> Result<View<T>> {
        let profiles = self.profiles.iter().filter_map(|(&key, entries)| {
            let whole = entries.iter().map(|entry| entry.sum).sum();
            Some(Measured { content: analyse(entries, whole)?, measure: self.measure(key, whole) })
        });
        Ok(View {
            version: VERSION,
            profiles: profiles.collect(),
            trace: header(self.selection, &Pauses::read(self.selection)?),
            lost: lost::read(self.selection, self.unmeasured_ns)?,
        })
    }
}

/// The sum of each stack over all owners.
pub fn by_stack(entries: &[Entry]) -> BTreeMap<u32, Sum> {
    let mut sums = BTreeMap::<u32, Sum>::new();
    entries.iter().for_each(|entry| *sums.entry(entry.stack).or_default() += entry.sum);
    sums
}
