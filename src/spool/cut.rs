//! Cuts off the beginning of a stream of events.
//!
//! Some events say what holds from then on: that a thread exists, that it is on a CPU, or that a
//! call is open. What still holds at the cut is carried over it, and is said again there.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::skipped_messages::SkippedMessages;
use crate::clock::Time;
use crate::event::*;
use crate::schema::{AttributeName, MetricName};

/// The attribute of spans that begin before the cut, if the spool has none for that.
const OWN_ATTRIBUTE: AttributeId = AttributeId(u32::MAX);

#[derive(Clone)]
struct Thread {
    /// Parents start before their children.
    order: u64,
    pid: Pid,
    parent: Option<Pid>,
    name: Option<String>,
}

#[derive(Default)]
pub struct Cut {
    from: Time,
    attribute: Option<AttributeId>,
    /// The metric sets whose readings hold until the next, and whether one of 0 says anything.
    state_sets: FxHashMap<MetricSetId, bool>,
    started: u64,
    threads: FxHashMap<Tid, Thread>,
    running: FxHashMap<Cpu, Tid>,
    /// The last reading of each state.
    states: BTreeMap<TrackId, BTreeMap<MetricSetId, Vec<u64>>>,
    open_calls: BTreeMap<TrackId, Event<'static>>,
    skipped: SkippedMessages,
    /// The I/O operations that began after the cut, and have yet to complete.
    operations: FxHashSet<(TrackId, HandleId, u64)>,
}

impl Cut {
    /// Keeps what happens from this time on.
    pub fn at(from: Time) -> Self {
        Self { from, ..Self::default() }
    }

    /// Keeps nothing, and so only follows what is [carried](Self::carried).
    pub fn at_end() -> Self {
        Self::at(Time(u64::MAX))
    }

    /// To be called for each definition, before the events that use it.
    pub fn define(&mut self, definition: &Definition) {
        match definition {
            Definition::MetricSet(id, members)
                if members.iter().all(|member| member.kind == MetricKind::State) =>
            {
                let is_pause = members.iter().any(|it| it.name == MetricName::Recording.name());
                self.state_sets.insert(*id, is_pause);
            }
            Definition::Attribute(id, it) if it.name == AttributeName::Cut.name() => {
                self.attribute = Some(*id)
            }
            _ => {}
        }
    }

    /// The definition that cut spans need, unless the spool has it.
    pub fn missing_definition(&self) -> Option<Definition> {
        let own = || Definition::Attribute(OWN_ATTRIBUTE, AttributeName::Cut.into());
        self.attribute.is_none().then(own)
    }

    /// Whether [`Self::pass`] would hand on a sample or a switch of this time, and nothing else.
    #[inline]
    pub fn is_past(&self, time: Time) -> bool {
        time >= self.from && self.threads.is_empty() && self.running.is_empty()
    }

    pub fn pass(&mut self, time: Time, event: Event<'static>, out: &mut dyn FnMut(Time, &Event)) {
        let (from, is_kept) = (self.from, time >= self.from);
        let cut = (self.attribute.unwrap_or(OWN_ATTRIBUTE), 1);
        match event {
            Event::Span { track, activity, nanoseconds, mut attributes } if !is_kept => {
                let nanoseconds = Time(time.0.saturating_add(nanoseconds)).since(from);
                if nanoseconds > 0 {
                    if !attributes.contains(&cut) {
                        attributes.to_mut().push(cut);
                    }
                    out(from, &Event::Span { track, activity, nanoseconds, attributes });
                }
            }
            Event::Call { track, site, nanoseconds, records, mut attributes } => {
                let end = Time(time.0.saturating_add(nanoseconds));
                let records = records.iter().filter_map(|&record| {
                    let at = if record.is_at_start() { time } else { end };
                    self.skipped.pass(track, record, at >= from)
                });
                let (records, start) = (records.collect(), time.max(from));
                if end >= from {
                    if !is_kept && !attributes.contains(&cut) {
                        attributes.to_mut().push(cut);
                    }
                    let nanoseconds = end.since(start);
                    out(start, &Event::Call { track, site, nanoseconds, records, attributes });
                }
            }
            // An operation is kept or dropped as a whole.
            Event::Io { track, handle, number, step, .. } => {
                let operation = (track, handle, number);
                let is_whole = match step {
                    IoStep::Begin { .. } => {
                        self.operations.extend(is_kept.then_some(operation));
                        is_kept
                    }
                    IoStep::Issued => self.operations.contains(&operation),
                    IoStep::Complete { .. } => self.operations.remove(&operation),
                };
                if is_whole {
                    out(time, &event);
                }
            }
            _ if !is_kept => self.carry(event),
            _ => {
                match event {
                    _ if is_of_cpus(&event) => self.release_threads(out),
                    Event::Metric { track, .. } => self.release_states(track, out),
                    Event::OpenCall { track, .. } | Event::OpenCallEnd { track } => {
                        self.open_calls.remove(&track);
                    }
                    _ => {}
                }
                out(time, &event);
            }
        }
    }

    fn carry(&mut self, event: Event<'static>) {
        match event {
            Event::ThreadStart { pid, tid, parent } => {
                self.started += 1;
                self.threads.insert(tid, Thread { order: self.started, pid, parent, name: None });
            }
            Event::ThreadName { tid, name } => {
                self.threads.entry(tid).and_modify(|thread| thread.name = Some(name.into()));
            }
            Event::ThreadEnd { tid } => {
                self.threads.remove(&tid);
                self.running.retain(|_, running| *running != tid);
            }
            Event::SwitchIn { cpu, tid } => _ = self.running.insert(cpu, tid),
            Event::SwitchOut { cpu } => _ = self.running.remove(&cpu),
            Event::Metric { track, set, values } => match self.state_sets.get(&set) {
                Some(false) if values.iter().all(|&value| value == 0) => {
                    self.states.remove(&track);
                }
                Some(_) => _ = self.states.entry(track).or_default().insert(set, values.into()),
                None => {}
            },
            Event::OpenCall { track, .. } => _ = self.open_calls.insert(track, event),
            Event::OpenCallEnd { track } => _ = self.open_calls.remove(&track),
            Event::TrackEnd { track } => _ = self.states.remove(&track),
            _ => {}
        }
    }

    fn thread_events(&self) -> Vec<Event<'static>> {
        let mut threads = Vec::from_iter(&self.threads);
        threads.sort_by_key(|(_, thread)| thread.order);
        let starts = threads.into_iter().flat_map(|(&tid, thread)| {
            let Thread { pid, parent, name, .. } = thread.clone();
            let name = name.map(|name| Event::ThreadName { tid, name: name.into() });
            [Event::ThreadStart { pid, tid, parent }].into_iter().chain(name)
        });
        starts.chain(self.running.iter().map(|(&cpu, &tid)| Event::SwitchIn { cpu, tid })).collect()
    }

    fn release_threads(&mut self, out: &mut dyn FnMut(Time, &Event)) {
        if !self.is_past(self.from) {
            self.thread_events().iter().for_each(|event| out(self.from, event));
            (self.threads, self.running) = Default::default();
        }
    }

    fn release_states(&mut self, track: TrackId, out: &mut dyn FnMut(Time, &Event)) {
        for (set, values) in self.states.remove(&track).into_iter().flatten() {
            out(self.from, &Event::Metric { track, set, values: values.into() });
        }
    }

    /// After the last event.
    pub fn finish(mut self, out: &mut dyn FnMut(Time, &Event)) {
        self.release_threads(out);
        for track in Vec::from_iter(self.states.keys().copied()) {
            self.release_states(track, out);
        }
        self.open_calls.values().for_each(|call| out(self.from, call));
    }

    /// Events that stand for all that were dropped. Another cut takes them at time 0.
    pub fn carried(&self) -> Vec<Event<'static>> {
        let mut events = self.thread_events();
        for (&track, sets) in &self.states {
            let reading = |(&set, values): (_, &Vec<u64>)| {
                let values = values.clone().into();
                Event::Metric { track, set, values }
            };
            events.extend(sets.iter().map(reading));
        }
        events.extend(self.open_calls.values().cloned());
        events.extend(self.skipped.records().map(|(track, record)| {
            let (site, records, attributes) = (SiteId(0), vec![record].into(), Default::default());
            Event::Call { track, site, nanoseconds: 0, records, attributes }
        }));
        events
    }

    pub fn processes(&self) -> FxHashSet<Pid> {
        self.threads.values().map(|thread| thread.pid).collect()
    }
}

/// Whether the CPU source wrote it. Those events come in the order of their times.
pub fn is_of_cpus(event: &Event<'_>) -> bool {
    matches!(
        event,
        Event::ThreadStart { .. }
            | Event::ThreadName { .. }
            | Event::ThreadEnd { .. }
            | Event::ThreadUsage { .. }
            | Event::SwitchIn { .. }
            | Event::SwitchOut { .. }
            | Event::Sample { .. }
            | Event::LoneSample { .. }
            | Event::PeriodSample { .. }
    )
}
