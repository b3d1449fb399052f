//! Sorts all idle gaps of each GPU by their causes, and sums up what ran during the long ones.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::intervals::Interval;
use crate::analysis::runtimes::{Runtime, Runtimes};
use crate::schema::names::class;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Cost, Location, NONE, Selection, Span, Stacks, Trace};

/// A launch or a synchronisation takes less than this, so in a longer gap the host did other work.
const LONG_GAP_NS: u64 = 1_000_000;
/// The first of so many parts of a GPU's gaps is its start-up, in which libraries are loaded.
const START_UP: usize = 20;
/// A long gap recurs if so many gaps have at least a third of its length.
const RECURRENCES: usize = 5;

/// The copies that have pageable memory at one end.
#[derive(Default)]
pub struct PageableCopies {
    pub intervals: Vec<Interval>,
    pub bytes: u64,
    /// The time in which one of them ran, and no kernel.
    pub exposed_ns: u64,
    /// Their time, by the stack that asked for them, which may be [`NONE`].
    pub ns: BTreeMap<u32, u64>,
}

#[derive(Default)]
pub struct GpuUse {
    pub name: String,
    pub host: u32,
    /// The groups and the ids of the processes that use it.
    pub groups: BTreeSet<u32>,
    pub pids: BTreeSet<u32>,
    pub ranks: usize,
    /// From its first work to its last.
    pub in_use: Interval,
    /// Of the kernels that compute: their number, the sum of their times, and when any ran.
    pub launches: u64,
    pub summed_kernel_ns: u64,
    pub kernel_ns: u64,
    pub busy_ns: u64,
    pub unknown_ns: u64,
    pub pageable: PageableCopies,
    pub short_gaps: Vec<Interval>,
    /// For each short gap, whether the host had waited for the work before it.
    pub follows_sync: Vec<bool>,
    /// The time of those gaps, by the stack of the copy to the host that they follow.
    pub readback_stacks: BTreeMap<u32, u64>,
    /// The same by the stack of the call that waited.
    pub sync_stacks: BTreeMap<u32, u64>,
    /// Those that recur, after the start-up.
    pub long_gaps: Vec<Interval>,
    /// The time that the processes and their workers ran in the long gaps, by stack.
    pub in_long_gaps: FxHashMap<(u32, Runtime), f64>,
}

impl GpuUse {
    /// `readbacks` has the end and the stack of each copy to the host.
    pub fn set_gaps(&mut self, mut not_idle: Vec<Interval>, mut readbacks: Vec<(u64, u32)>) {
        for index in 1..not_idle.len() {
            not_idle[index - 1] = (not_idle[index - 1].1, not_idle[index].0);
        }
        not_idle.pop();
        let (mut gaps, length) = (not_idle, |gap: &Interval| gap.1 - gap.0);
        let after_start = gaps[gaps.len() / START_UP..].iter();
        self.long_gaps = after_start.copied().filter(|gap| length(gap) >= LONG_GAP_NS).collect();
        let mut lengths: Vec<_> = self.long_gaps.iter().map(length).collect();
        lengths.sort_unstable();
        let usual = lengths.iter().nth_back(RECURRENCES - 1).copied().unwrap_or(0);
        self.long_gaps.retain(|gap| length(gap) / 3 <= usual);
        gaps.retain(|gap| length(gap) < LONG_GAP_NS);
        readbacks.sort_unstable();
        for gap in &gaps {
            let found = readbacks.binary_search_by_key(&gap.0, |readback| readback.0).ok();
            self.follows_sync.push(found.is_some());
            if let Some(stack) = found.map(|at| readbacks[at].1).filter(|&stack| stack != NONE) {
                *self.readback_stacks.entry(stack).or_default() += length(gap);
            }
        }
        self.short_gaps = gaps;
    }

    /// The number and the time of the short gaps that follow a synchronisation, or of the others.
    pub fn short_gaps_where(&self, follows_sync: bool) -> (u64, u64) {
        let gaps = self.short_gaps.iter().zip(&self.follows_sync).filter(|g| *g.1 == follows_sync);
        gaps.fold((0, 0), |(count, ns), (gap, _)| (count + 1, ns + (gap.1 - gap.0)))
    }
}

pub struct GpuUses {
    pub all: Vec<GpuUse>,
    /// The GPUs that a location group uses, or else those that its nearest ancestor uses.
    by_group: FxHashMap<u32, Vec<usize>>,
    /// The id of that attribute.
    launch_stack: u32,
}

/// What the hosts' threads did while GPUs were idle.
#[derive(Default)]
pub struct HostActivity {
    /// Nanoseconds, by GPU and stack.
    in_long_gaps: FxHashMap<(usize, u32), f64>,
    /// The GPU and the position of each short gap that follows a synchronisation, and its stack.
    after_sync: Vec<(usize, usize, u32)>,
}

/// Collects that for one location.
pub struct GpuWatch<'g> {
    /// The location's GPUs, each with its position and its long gaps that have not ended.
    gpus: Vec<(&'g GpuUse, usize, &'g [Interval])>,
    launch_stack: u32,
    pub activity: HostActivity,
}

impl GpuUses {
    pub fn new(selection: &Selection<'_>, all: Vec<GpuUse>) -> Self {
        let (trace, mut by_node) = (selection.trace, FxHashMap::<u32, Vec<usize>>::default());
        let mut by_group = FxHashMap::<u32, Vec<usize>>::default();
        for (index, gpu) in all.iter().enumerate() {
            for &group in &gpu.groups {
                by_group.entry(group).or_default().push(index);
                by_node.entry(trace.groups[group as usize].node).or_default().push(index);
            }
        }
        for (id, group) in (0..).zip(&trace.groups).filter(|_| !all.is_empty()) {
            let above = trace.nodes_from(group.node);
            let mut processes = above.take_while(|(_, node)| node.class == class::PROCESS);
            if let Some(gpus) = processes.find_map(|(node, _)| by_node.get(&node)) {
                by_group.entry(id).or_insert_with(|| gpus.clone());
            }
        }
        Self { all, by_group, launch_stack: trace.attribute(AttributeName::LaunchStack) }
    }

    /// The group and the pid of each process that a GPU's user has started, with that GPU.
    pub fn workers(&self, selection: &Selection<'_>) -> Vec<(u32, Option<u32>, usize)> {
        let mut workers = Vec::new();
        for location in selection.trace.locations.iter().filter(|l| l.kind == TrackKind::Thread) {
            let gpus = self.by_group.get(&location.process).into_iter().flatten();
            let gpus = gpus.filter(|&&gpu| !self.all[gpu].groups.contains(&location.process));
            workers.extend(gpus.map(|&gpu| (location.process, location.pid, gpu)));
        }
        workers
    }

    pub fn watch(&self, location: &Location) -> GpuWatch<'_> {
        let has_events = matches!(location.kind, TrackKind::Thread | TrackKind::ApiCalls);
        let gpus = self.by_group.get(&location.process).filter(|_| has_events).into_iter();
        let gpus = gpus.flatten().map(|&gpu| (&self.all[gpu], gpu, &self.all[gpu].long_gaps[..]));
        GpuWatch {
            gpus: gpus.collect(),
            launch_stack: self.launch_stack,
            activity: HostActivity::default(),
        }
    }

    pub fn finish(
        mut self,
        hosts: HostActivity,
        stacks: &Stacks<'_>,
        runtimes: &mut Runtimes,
    ) -> Vec<GpuUse> {
        for ((gpu, stack), ns) in hosts.in_long_gaps {
            self.all[gpu].in_long_gaps.insert((stack, runtimes.of_stack(stacks, stack)), ns);
        }
        for (gpu, gap, stack) in hosts.after_sync {
            let GpuUse { follows_sync, short_gaps, sync_stacks, .. } = &mut self.all[gpu];
            follows_sync[gap] = true;
            if stack != NONE {
                *sync_stacks.entry(stack).or_default() += short_gaps[gap].1 - short_gaps[gap].0;
            }
        }
        self.all
    }
}

impl HostActivity {
    /// `stack_of` translates the other's stacks.
    pub fn merge(&mut self, mut other: Self, stack_of: impl Fn(u32) -> u32) {
        for ((gpu, stack), ns) in other.in_long_gaps {
            *self.in_long_gaps.entry((gpu, stack_of(stack))).or_default() += ns;
        }
        self.after_sync.append(&mut other.after_sync);
    }
}

impl GpuWatch<'_> {
    pub fn is_concerned(&self) -> bool {
        !self.gpus.is_empty()
    }

    #[inline(always)]
    pub fn add(&mut self, cost: &Cost) {
        for (_, gpu, gaps) in &mut self.gpus {
            let has_ended = |gap: &Interval| gap.1 <= cost.start;
            if gaps.first().is_some_and(has_ended) {
                // A busy thread passes one gap at a time.
                let is_far = gaps.get(1).is_some_and(has_ended);
                *gaps = &gaps[if is_far { gaps.partition_point(has_ended) } else { 1 }..];
            }
            if let Some(gap) = gaps.first().filter(|gap| gap.0 <= cost.end)
                && let Some(ns) = cost.nanoseconds
            {
                let overlap = cost.end.min(gap.1) - cost.start.max(gap.0);
                *self.activity.in_long_gaps.entry((*gpu, cost.stack)).or_default() +=
                    if cost.samples == 0 { overlap as f64 } else { ns };
            }
        }
    }

    /// The last gap that starts during a call that waits for the GPU follows from that call.
    pub fn add_call(&mut self, trace: &Trace, call: &Span<'_>) {
        let is_wait = |&(id, _): &(u32, u64)| {
            trace.attributes[id as usize].known == Some(AttributeName::Wait)
        };
        let waits = || {
            call.attributes.0.iter().any(is_wait)
                || trace.region(call.region).name.contains("Synchronize")
        };
        if self.gpus.is_empty() || !waits() {
            return;
        }
        let stack = call.attributes.get(self.launch_stack).map_or(NONE, |stack| stack as u32);
        for &(GpuUse { short_gaps, .. }, gpu, _) in &self.gpus {
            let last = short_gaps.partition_point(|gap| gap.0 <= call.end).checked_sub(1);
            let is_its_gap = |gap: Interval| gap.0 > call.start && gap.1 >= call.end;
            let last = last.filter(|&last| is_its_gap(short_gaps[last]));
            self.activity.after_sync.extend(last.map(|gap| (gpu, gap, stack)));
        }
    }
}
