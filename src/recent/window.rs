//! Sums up the events of the last seconds, in slices of time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::kernels::Timing;
use super::names::Names;
use crate::clock::{self, Time};
use crate::event::*;
use crate::schema::TrackKind;
use crate::spool::Events;

/// The time that a view covers.
pub const WINDOW: Duration = Duration::from_secs(3);
/// SMs are traced only now and then, so their map looks back further.
pub const MEMORY: Duration = Duration::from_secs(10);
const SLICE_NS: u64 = 250_000_000;
/// Most events reach the spool within this time.
const DELAY_NS: u64 = 350_000_000;

/// What a sample was taken of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sampled {
    Process(Pid),
    Track(TrackId),
}

#[derive(Default)]
pub struct Slice {
    pub on_cpu: FxHashMap<(Cpu, Pid), u64>,
    pub samples: FxHashMap<(Sampled, SamplerId, StackId), u64>,
    /// On devices: the nanoseconds in this slice, and how many spans began in it.
    pub spans: FxHashMap<(TrackId, ActivityId, Timing), (u64, u64)>,
    /// The MPI calls that completed a transfer.
    pub transfers: u64,
}

pub type Series = VecDeque<(Time, Vec<u64>)>;

#[derive(Default)]
pub struct Window {
    pub latest: Time,
    /// By their number since time 0.
    slices: BTreeMap<u64, Slice>,
    pub threads: FxHashMap<Tid, Pid>,
    /// A process's name outlasts it while it has time in the window.
    pub programs: FxHashMap<Pid, String>,
    /// Each with the time since which that has not been counted.
    running: FxHashMap<Cpu, (Tid, Time)>,
    pub series: BTreeMap<(TrackId, MetricSetId), Series>,
    pub last_stacks: FxHashMap<TrackId, (Time, StackId)>,
    pub ended_tracks: FxHashSet<TrackId>,
    pub lost: u64,
}

impl Window {
    pub fn add_block(&mut self, names: &Names, mut events: Events<'_>) {
        while let Some((time, event)) = events.take() {
            self.add(names, time, event);
        }
        self.trim(self.latest);
    }

    fn add(&mut self, names: &Names, time: Time, event: Event<'_>) {
        self.latest = self.latest.max(time);
        match event {
            Event::ThreadStart { pid, tid, .. } => _ = self.threads.insert(tid, pid),
            Event::ThreadName { tid, name } => {
                let pid = self.pid(tid);
                if pid.main_thread() == tid || !self.programs.contains_key(&pid) {
                    self.programs.insert(pid, name.into());
                }
            }
            Event::ThreadEnd { tid } => {
                let cpu = self.running.iter().find(|(_, (on, _))| *on == tid).map(|(&cpu, _)| cpu);
                cpu.inspect(|&cpu| self.switch(cpu, None, time));
                self.threads.remove(&tid);
            }
            Event::SwitchIn { cpu, tid } => self.switch(cpu, Some(tid), time),
            Event::SwitchOut { cpu } => self.switch(cpu, None, time),
            Event::Sample { cpu, tid, sampler, stack } => {
                self.sample(names, (time, cpu, tid), (sampler, stack), 1, false)
            }
            Event::LoneSample { cpu, tid, sampler, stack } => {
                self.sample(names, (time, cpu, tid), (sampler, stack), 1, true)
            }
            Event::PeriodSample { cpu, tid, sampler, stack, period, is_lone } => {
                self.sample(names, (time, cpu, tid), (sampler, stack), period, is_lone)
            }
            Event::TrackSample { track, sampler, stack } => {
                self.last_stacks.insert(track, (time, stack));
                self.count(time, (Sampled::Track(track), sampler, stack), 1);
            }
            Event::TrackSamples { track, sampler, stack, count } => {
                self.count(time, (Sampled::Track(track), sampler, stack), count)
            }
            Event::Span { track, activity, nanoseconds, attributes } => {
                use TrackKind::{Sm, SmWindows, Stream};
                if matches!(
                    names.infos.get(&track).map(|it| it.kind),
                    Some(Stream | Sm | SmWindows)
                ) {
                    let key = (track, activity, names.timing(&attributes));
                    self.slice(time).spans.entry(key).or_default().1 += 1;
                    self.spread(time..Time(time.0.saturating_add(nanoseconds)), |slice, ns| {
                        slice.spans.entry(key).or_default().0 += ns
                    });
                }
            }
            Event::Call { nanoseconds, records, .. } if !records.is_empty() => {
                self.slice(Time(time.0.saturating_add(nanoseconds))).transfers += 1
            }
            Event::Metric { track, set, values } => {
                self.series.entry((track, set)).or_default().push_back((time, values.into()))
            }
            Event::TrackEnd { track } => _ = self.ended_tracks.insert(track),
            Event::Lost { count, .. } => self.lost = self.lost.saturating_add(count),
            _ => {}
        }
    }

    /// A thread whose start was lost counts as a process.
    fn pid(&self, tid: Tid) -> Pid {
        self.threads.get(&tid).copied().unwrap_or(Pid(tid.0))
    }

    fn slice(&mut self, time: Time) -> &mut Slice {
        self.slices.entry(time.0 / SLICE_NS).or_default()
    }

    fn count(&mut self, time: Time, key: (Sampled, SamplerId, StackId), weight: u64) {
        let sum = self.slice(time).samples.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }

    fn sample(
        &mut self,
        names: &Names,
        (time, cpu, tid): (Time, Cpu, Tid),
        (sampler, stack): (SamplerId, StackId),
        weight: u64,
        is_lone: bool,
    ) {
        let pid = self.pid(tid);
        self.count(time, (Sampled::Process(pid), sampler, stack), weight);
        if !is_lone {
            if tid != Tid::GONE && self.running.get(&cpu).is_none_or(|(on, _)| *on != tid) {
                self.running.insert(cpu, (tid, time));
            }
        } else if let Some(Period::Nanoseconds(ns)) = names.samplers.get(&sampler).map(|s| s.period)
        {
            let sum = self.slice(time).on_cpu.entry((cpu, pid)).or_default();
            *sum = sum.saturating_add(ns);
        }
    }

    fn switch(&mut self, cpu: Cpu, tid: Option<Tid>, time: Time) {
        let before = match tid.filter(|&tid| tid != Tid::IDLE) {
            Some(tid) => self.running.insert(cpu, (tid, time)),
            None => self.running.remove(&cpu),
        };
        if let Some((tid, since)) = before {
            let key = (cpu, self.pid(tid));
            self.spread(since..time, |slice, ns| *slice.on_cpu.entry(key).or_default() += ns);
        }
    }

    /// Hands each slice its part of a time, as far back as slices are kept.
    fn spread(&mut self, Range { start, end }: Range<Time>, mut add: impl FnMut(&mut Slice, u64)) {
        let mut from = start.0.max(end.0.saturating_sub(clock::nanoseconds(MEMORY)));
        while from < end.0 {
            let to = (from - from % SLICE_NS).saturating_add(SLICE_NS).min(end.0);
            add(self.slice(Time(from)), to - from);
            from = to;
        }
    }

    /// Forgets what no view will show any more.
    pub fn trim(&mut self, now: Time) {
        let oldest = Time(now.0.saturating_sub(clock::nanoseconds(MEMORY) + 2 * DELAY_NS));
        if self.slices.first_key_value().is_none_or(|(&first, _)| first >= oldest.0 / SLICE_NS) {
            return;
        }
        self.slices = self.slices.split_off(&(oldest.0 / SLICE_NS));
        self.series.retain(|(track, _), _| !self.ended_tracks.contains(track));
        self.last_stacks.retain(|_, (time, _)| *time >= oldest);
        for series in self.series.values_mut() {
            series.drain(..series.partition_point(|it| it.0 < oldest).min(series.len() - 1));
        }
        let used = self.slices.values().flat_map(|slice| slice.on_cpu.keys().map(|key| key.1));
        let used: FxHashSet<_> = used.chain(self.threads.values().copied()).collect();
        self.programs.retain(|pid, _| used.contains(pid));
    }

    /// The whole slices within `length` before `now`, of a recording that began at `start`.
    pub fn range(start: Time, now: Time, length: Duration) -> Range<Time> {
        let end = now.0.saturating_sub(DELAY_NS) / SLICE_NS * SLICE_NS;
        Time(end.saturating_sub(clock::nanoseconds(length))).max(start)..Time(end).max(start)
    }

    pub fn slices(&self, range: &Range<Time>) -> impl Iterator<Item = &Slice> {
        let first = range.start.0 / SLICE_NS;
        self.slices.range(first..first.max(range.end.0 / SLICE_NS)).map(|(_, slice)| slice)
    }

    /// The nanoseconds that processes were on CPUs. Each pair may come several times.
    pub fn on_cpu(&self, range: &Range<Time>) -> impl Iterator<Item = (Cpu, Pid, u64)> {
        let ended = self.slices(range).flat_map(|slice| &slice.on_cpu);
        let open = self.running.iter().map(|(&cpu, &(tid, since))| {
            (cpu, self.pid(tid), range.end.since(since.max(range.start)))
        });
        ended.map(|(&(cpu, pid), &ns)| (cpu, pid, ns)).chain(open)
    }
}
