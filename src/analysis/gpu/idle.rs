//! When each GPU was idle, and what the processes that use it and their workers ran meanwhile.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::gap_causes::{GpuUse, GpuUses, PageableCopies};
use crate::analysis::intervals::{Interval, unite, within};
use crate::analysis::model::{Gap, Gpu};
use crate::analysis::pauses::Pauses;
use crate::analysis::profile::{Sum, named};
use crate::analysis::runtimes::{Runtime, Runtimes};
use crate::schema::names::CUDA_AGENT;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Cost, Event, Location, SamplingEvent, Selection, Stacks};

const MOST_GAPS: usize = 100;
const FUNCTIONS_IN_A_GAP: usize = 3;
/// A gap's functions are shown without their binaries, so the agent's would pass for the program's.
const IN_AGENT: &str = "[Vesper's agent]";

#[derive(Default)]
pub struct Device {
    /// When it computed, and when it copied or communicated.
    pub kernels: Vec<Interval>,
    pub transfers: Vec<Interval>,
    /// The end of each copy to the host, and the stack that asked for it.
    pub readbacks: Vec<(u64, u32)>,
    pub pageable: PageableCopies,
    pub untimed_copies: u64,
    /// When the measurement of one of its streams was switched off.
    pub unmeasured: Vec<Interval>,
    /// The sum of the times of its work, as measured and as estimated.
    pub summed_ns: (f64, f64),
    host: u32,
    /// The groups and the ids of the processes that use it.
    groups: BTreeSet<u32>,
    pids: BTreeSet<u32>,
    ranks: BTreeSet<u32>,
}

impl Device {
    pub fn add_stream(&mut self, stream: &Location, mut work: Self) {
        self.kernels.append(&mut work.kernels);
        self.transfers.append(&mut work.transfers);
        self.readbacks.append(&mut work.readbacks);
        self.untimed_copies += work.untimed_copies;
        self.unmeasured.append(&mut work.unmeasured);
        self.pageable.intervals.append(&mut work.pageable.intervals);
        self.pageable.bytes = self.pageable.bytes.saturating_add(work.pageable.bytes);
        for (stack, ns) in work.pageable.ns {
            *self.pageable.ns.entry(stack).or_default() += ns;
        }
        self.host = stream.host;
        self.groups.insert(stream.process);
        self.pids.extend(stream.pid);
        self.ranks.extend(stream.rank);
    }
}

/// For each GPU, the times in which the trace does not say whether it was busy.
///
/// An untimed kernel may have run from its launch until the next probed kernel of its stream
/// started. The times in which a process's GPU work was not recorded are unknown too.
pub fn unknown_intervals(selection: &Selection<'_>) -> Result<BTreeMap<String, Vec<Interval>>> {
    let (trace, window) = (selection.trace, selection.window());
    let [launch, launch_only, stamped] =
        [AttributeName::Launch, AttributeName::LaunchOnly, AttributeName::Stamped]
            .map(|n| trace.attribute(n));
    let mut streams = BTreeMap::<_, [Vec<(u64, Option<u64>)>; 2]>::new();
    let may_have_any = trace.attributes.get(launch_only as usize).is_some();
    for (index, location) in
        selection.iter().filter(|(_, l)| may_have_any && l.kind == TrackKind::Stream)
    {
        let key = (selection.device(location), location.group, location.index);
        let launches = streams.entry(key).or_default();
        // A launch before the window can run within it.
        trace.read(index, |time, event| {
            if let Event::Enter(span) = event
                && !trace.region(span.region).is_transfer()
                && span.attributes.get(stamped).is_none()
            {
                let is_untimed = span.attributes.get(launch_only) == Some(1);
                launches[usize::from(is_untimed)].push((time, span.attributes.get(launch)));
            }
            Ok(())
        })?;
    }
    let mut devices = BTreeMap::<String, Vec<Interval>>::new();
    for ((device, ..), [mut timed, mut untimed]) in streams {
        timed.sort();
        untimed.sort();
        let (intervals, mut later) = (devices.entry(device).or_default(), timed.iter().peekable());
        for (time, number) in untimed {
            let is_earlier = |(start, other): &&(u64, Option<u64>)| {
                *start < time || other.zip(number).is_some_and(|(other, number)| other < number)
            };
            while later.next_if(is_earlier).is_some() {}
            let end = later.peek().map_or(window.end, |next| next.0.min(window.end));
            intervals
                .extend(Some((time.max(window.start), end)).filter(|(start, end)| start < end));
        }
    }
    for (index, location) in selection.iter().filter(|(_, l)| l.kind == TrackKind::NotRecorded) {
        let (intervals, mut start) = (devices.entry(selection.device(location)).or_default(), 0);
        trace.read(index, |time, event| {
            match event {
                Event::Enter(_) => start = time.max(window.start),
                _ => intervals
                    .extend(Some((start, time.min(window.end))).filter(|gap| gap.0 < gap.1)),
            }
            Ok(())
        })?;
    }
    devices.values_mut().for_each(unite);
    Ok(devices)
}

/// A long gap of the device at this position.
struct Watched {
    interval: Interval,
    device: usize,
}

/// The longest gaps, in the order of their starts.
pub struct Gaps {
    devices: Vec<(String, Device)>,
    gaps: Vec<Watched>,
}

/// By gap, sampling event and stack.
pub type GapCosts = FxHashMap<(usize, SamplingEvent, u32), Sum>;

/// Adds up what one location ran in the gaps.
pub struct GapWatch<'g> {
    all: &'g Gaps,
    /// The gaps that concern the location and have not ended, with the first at the end.
    ahead: Vec<usize>,
    /// The start of that first one.
    next_start: u64,
    pub costs: GapCosts,
}

impl Gaps {
    pub fn find(
        selection: &Selection<'_>,
        devices: BTreeMap<String, Device>,
        pauses: &Pauses,
        top: usize,
    ) -> Result<(Self, Vec<Gpu>, GpuUses)> {
        let mut unknown = unknown_intervals(selection)?;
        let mut devices = Vec::from_iter(devices);
        devices.retain(|(_, device)| !device.kernels.is_empty() || !device.transfers.is_empty());
        let (mut gpus, mut uses, mut longest) = (Vec::new(), Vec::new(), BinaryHeap::new());
        let length = |intervals: &[Interval]| intervals.iter().map(|i| i.1 - i.0).sum::<u64>();
        for (index, (name, device)) in devices.iter_mut().enumerate() {
            let mut not_idle = std::mem::take(&mut device.kernels);
            let (launches, summed_kernel_ns) = (not_idle.len() as u64, length(&not_idle));
            unite(&mut not_idle);
            let kernel_ns = length(&not_idle);
            if !device.pageable.intervals.is_empty() {
                not_idle.extend(&device.pageable.intervals);
                unite(&mut not_idle);
                device.pageable.exposed_ns = length(&not_idle) - kernel_ns;
            }
            not_idle.extend(std::mem::take(&mut device.transfers));
            unite(&mut not_idle);
            let busy_ns = length(&not_idle);
            let (in_use, known) = ((not_idle[0].0, not_idle[not_idle.len() - 1].1), not_idle.len());
            not_idle.extend(within(&pauses.of_host(device.host), in_use));
            not_idle.extend(within(&device.unmeasured, in_use));
            not_idle.extend(unknown.remove(name).unwrap_or_default());
            if not_idle.len() > known {
                unite(&mut not_idle);
            }
            let mut idle_ns = 0;
            for pair in not_idle.windows(2) {
                let gap = Reverse((pair[1].0 - pair[0].1, Reverse(pair[0].1), index));
                idle_ns += gap.0.0;
                if longest.len() < top.min(MOST_GAPS) {
                    longest.push(gap);
                } else if let Some(mut shortest) = longest.peek_mut().filter(|s| gap < **s) {
                    *shortest = gap;
                }
            }
            let unknown_ns = length(&not_idle) - busy_ns;
            // The work that was not timed is taken to overlap as much as the rest.
            let scale = device.summed_ns.1 / device.summed_ns.0.max(1.0);
            let estimated_busy_ns =
                ((busy_ns as f64 * scale) as u64).clamp(busy_ns, busy_ns + unknown_ns);
            gpus.push(Gpu {
                device: name.clone(),
                busy_ns,
                idle_ns,
                unknown_ns,
                estimated_busy_ns,
                untimed_copies: device.untimed_copies,
            });
            let mut used = GpuUse {
                name: name.clone(),
                host: device.host,
                groups: device.groups.clone(),
                pids: device.pids.clone(),
                ranks: device.ranks.len(),
                in_use,
                launches,
                summed_kernel_ns,
                kernel_ns,
                busy_ns,
                unknown_ns,
                pageable: std::mem::take(&mut device.pageable),
                ..GpuUse::default()
            };
            used.set_gaps(not_idle, std::mem::take(&mut device.readbacks));
            uses.push(used);
        }
        let uses = GpuUses::new(selection, uses);
        for (group, pid, device) in uses.workers(selection) {
            devices[device].1.groups.insert(group);
            devices[device].1.pids.extend(pid);
        }
        let watch = |Reverse((ns, Reverse(start), device))| Watched {
            interval: (start, start + ns),
            device,
        };
        let mut gaps: Vec<_> = longest.into_iter().map(watch).collect();
        gaps.sort_by_key(|gap| gap.interval);
        Ok((Self { devices, gaps }, gpus, uses))
    }

    pub fn watch(&self, location: &Location) -> GapWatch<'_> {
        let concerns = |&gap: &usize| {
            let device = &self.devices[self.gaps[gap].device].1;
            let is_user =
                location.kind == TrackKind::Cpu || device.groups.contains(&location.process);
            location.kind.is_on_cpu() && location.host == device.host && is_user
        };
        let ahead = Vec::from_iter((0..self.gaps.len()).rev().filter(concerns));
        GapWatch { all: self, ahead, next_start: 0, costs: GapCosts::default() }
    }

    /// A sample in the kernel or the C library counts for its caller. If that is not known, its
    /// function comes after the program's.
    pub fn finish(self, costs: GapCosts, stacks: &Stacks<'_>, runtimes: &mut Runtimes) -> Vec<Gap> {
        let mut gaps = Vec::from_iter(self.gaps.into_iter().map(|gap| (gap, BTreeMap::new())));
        for ((gap, event, stack), sum) in costs {
            gaps[gap].1.insert((event, stack), sum);
        }
        gaps.sort_by_key(|(gap, _)| Reverse(gap.interval.1 - gap.interval.0));
        let describe = |(gap, by_stack): (Watched, BTreeMap<(SamplingEvent, u32), Sum>)| {
            let Watched { interval: (start_ns, end), device } = gap;
            let (mut functions, mut system) = (BTreeMap::<&str, Sum>::new(), BTreeSet::new());
            // Different events do not add up, so only the one with the most samples is shown.
            let mut samples = BTreeMap::<SamplingEvent, u64>::new();
            by_stack
                .iter()
                .for_each(|(key, sum)| *samples.entry(key.0).or_default() += sum.samples);
            let main = samples.into_iter().max_by_key(|pair| pair.1).map(|pair| pair.0);
            for ((_, stack), sum) in by_stack.into_iter().filter(|(key, _)| Some(key.0) == main) {
                let frame = match runtimes.of_stack(stacks, stack) {
                    Runtime::Compute => runtimes.program_frame(stacks, stack),
                    _ => runtimes.function_frame(stacks, stack),
                };
                let region = stacks.frames[frame.unwrap_or(stack) as usize].region;
                let region = stacks.trace.region(region);
                let name = if region.binary() == CUDA_AGENT { IN_AGENT } else { &region.name };
                system.extend(frame.is_none().then_some(name));
                *functions.entry(name).or_default() += sum;
            }
            let mut cpu = named(functions);
            cpu.sort_by_key(|function| system.contains(function.name.as_str()));
            cpu.truncate(FUNCTIONS_IN_A_GAP);
            Gap { device: self.devices[device].0.clone(), start_ns, ns: end - start_ns, cpu }
        };
        gaps.into_iter().map(describe).collect()
    }
}

impl GapWatch<'_> {
    pub fn is_concerned(&self) -> bool {
        !self.ahead.is_empty()
    }

    #[inline(always)]
    pub fn add(&mut self, stacks: &Stacks<'_>, cost: &Cost) {
        if cost.end >= self.next_start {
            self.add_to_gaps(stacks, *cost);
        }
    }

    fn add_to_gaps(&mut self, stacks: &Stacks<'_>, cost: Cost) {
        let Gaps { devices, gaps } = self.all;
        while self.ahead.pop_if(|gap| gaps[*gap].interval.1 <= cost.start).is_some() {}
        self.next_start = self.ahead.last().map_or(u64::MAX, |&gap| gaps[gap].interval.0);
        for &gap in self.ahead.iter().rev().take_while(|&&gap| gaps[gap].interval.0 <= cost.end) {
            let (Watched { interval: (start, end), device }, pid) =
                (&gaps[gap], stacks.ids(cost.stack).0);
            let pids = &devices[*device].1.pids;
            if cost.start < *end && (pids.is_empty() || pid.is_none_or(|pid| pids.contains(&pid))) {
                *self.costs.entry((gap, cost.sampling_event, cost.stack)).or_default() +=
                    match cost.samples {
                        0 => Sum::of_time(cost.end.min(*end) - cost.start.max(*start)),
                        _ => cost.into(),
                    };
            }
        }
    }
}
