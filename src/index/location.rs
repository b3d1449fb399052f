//! Splits the events of a location into rows.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::frames::{Ids, Tables};
use super::item::Item;
use super::readings::Readings;
use super::row::{EXTRA_ATTRIBUTES, Measure, Row, RowKind};
use super::tree::{Tree, Writer};
use crate::analysis::model::Class;
use crate::analysis::runtimes::{Runtime, Runtimes};
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{
    Cost, Event, Location, Message, MpiRecord, NONE, SeekPoints, Selection, Span, Stacks, Unit,
};

/// Spans that are nested deeper have no row. They still count in the profiles.
const DEPTHS: usize = 64;
/// More than any GPU has, so that a damaged trace cannot ask for billions of rows.
const MOST_SMS: u64 = 1024;
const MOST_SLOTS: u64 = 64;
const PROGRESS_STEP: u64 = 1 << 16;

/// A row's kind, its index and its slot.
type Key = (RowKind, u32, u32);
/// A message's direction, communicator, peer and tag.
type Channel = (RowKind, u32, u32, u32);

pub struct Splitter<'s, 't> {
    selection: &'s Selection<'t>,
    blocks: &'s Blocks,
    ids: Ids<'s>,
    stacks: Stacks<'t>,
    runtimes: Runtimes,
    /// The ids of attributes.
    callers: [u32; 3],
    launch_only: u32,
    of_warps: [u32; 3],
    extra: [u32; EXTRA_ATTRIBUTES.len()],
    /// Of the location being read.
    index: usize,
    rows: FxHashMap<Key, Writer>,
    readings: BTreeMap<u32, Readings>,
    open: Vec<u32>,
    messages: FxHashMap<Channel, u64>,
}

impl<'s, 't> Splitter<'s, 't> {
    pub fn new(
        selection: &'s Selection<'t>,
        blocks: &'s Blocks,
        tables: &'s Mutex<Tables>,
    ) -> Self {
        use AttributeName::*;
        let (trace, stacks) = (selection.trace, Stacks::new(selection.trace));
        Self {
            selection,
            blocks,
            ids: Ids::new(tables, trace.contexts.len()),
            runtimes: Runtimes::new(&stacks),
            stacks,
            callers: [LaunchStack, WaitStack, PythonStack].map(|name| trace.attribute(name)),
            launch_only: trace.attribute(LaunchOnly),
            of_warps: [Sm, WarpSlot, Duration].map(|name| trace.attribute(name)),
            extra: std::array::from_fn(|number| (trace.attributes.len() + number) as u32),
            index: 0,
            rows: FxHashMap::default(),
            readings: BTreeMap::new(),
            open: Vec::new(),
            messages: FxHashMap::default(),
        }
    }

    /// There are seek points only where the selection is the whole trace. `advance` is told now and
    /// then how many more events have been read.
    pub fn split(
        &mut self,
        index: usize,
        mut advance: impl FnMut(u64),
    ) -> Result<(Vec<Tree>, SeekPoints)> {
        let (selection, trace) = (self.selection, self.selection.trace);
        let location = &trace.locations[index];
        self.index = index;
        self.messages.clear();
        if location.mpi_process.is_some() && selection.filter.from > 0 {
            trace.read_window(index, 0..selection.filter.from, |_, event| {
                if let Some((kind, message)) = message_of(&event) {
                    self.number(kind, &message);
                }
                Ok(())
            })?;
        }
        let mut events = 0u64;
        let visit = |time, event: Event<'_>| {
            events += 1;
            if events.is_multiple_of(PROGRESS_STEP) {
                advance(PROGRESS_STEP);
            }
            self.add(location, time, event)
        };
        let seek_points = match selection.filter.keeps_all() {
            true => trace.read_for_seeking(index, visit)?,
            false => selection.read(index, visit).map(|()| SeekPoints::default())?,
        };
        for (metric, readings) in std::mem::take(&mut self.readings) {
            if let Some(item) = readings.rest() {
                self.push((RowKind::Metric, metric, 0), item, &[], |_, _| {})?;
            }
            for kind in [RowKind::Metric, RowKind::Rate] {
                if kind != readings.kind() {
                    self.rows.remove(&(kind, metric, 0));
                }
            }
        }
        let mut rows = Vec::from_iter(self.rows.drain());
        rows.sort_by_key(|&((kind, index, slot), _)| (kind as u8, index, slot));
        let trees = rows.into_iter().filter_map(|(_, row)| row.finish(self.blocks).transpose());
        Ok((trees.collect::<Result<_>>()?, seek_points))
    }

    /// `describe` completes the row, if it is new.
    #[inline]
    fn push(
        &mut self,
        key: Key,
        item: Item,
        attributes: &[(u32, u64)],
        describe: impl FnOnce(&mut Row, &Ids<'_>),
    ) -> Result<()> {
        let writer = self.rows.entry(key).or_insert_with(|| {
            let mut row = Row { index: key.1, slot: key.2, ..Row::new(self.index, key.0) };
            describe(&mut row, &self.ids);
            Writer::new(row)
        });
        writer.push(self.blocks, item, attributes)
    }

    #[inline]
    fn add(&mut self, location: &Location, time: u64, event: Event<'_>) -> Result<()> {
        let trace = self.selection.trace;
        if let Some(class) = Class::running(location)
            && let Some(cost) = self.stacks.cost(time, event)
        {
            let generator = if let Event::Sample { generator, .. } = event { generator } else { 0 };
            self.add_cost(class, cost, generator)?;
        }
        let [tag, communicator, number, mode, duration] = self.extra;
        match event {
            Event::Enter(span) if location.kind.runs_code() => {
                let parent = self.open.last().copied().unwrap_or(NONE);
                let is_plain = span.context == NONE;
                let stack =
                    if is_plain { self.ids.child(parent, span.region) } else { span.context };
                self.open.push(stack);
            }
            Event::Leave(span) if location.kind == TrackKind::Warps => self.add_warp(&span)?,
            Event::Leave(span) => self.add_span(location, &span)?,
            Event::Metric { metric, value, .. } => {
                let definition = &trace.metrics[metric as usize];
                if Readings::are_shown(definition) {
                    let readings = self.readings.entry(metric);
                    let readings = readings.or_insert_with(|| Readings::new(definition, location));
                    for (kind, item) in readings.add(time, value).into_iter().flatten() {
                        self.push((kind, metric, 0), item, &[], |_, _| {})?;
                    }
                }
            }
            Event::Io { bytes, handle, begin, .. } => {
                let item = Item::new(begin.map_or(time, |begin| begin.0), time, handle);
                let known =
                    begin.map(|(start, how)| [(mode, how as u64), (duration, time - start)]);
                let attributes = known.as_ref().map_or(&[][..], |known| known);
                let item = Item { amount: bytes, ..item };
                self.push((RowKind::Io, 0, 0), item, attributes, |_, _| {})?;
            }
            _ => {}
        }
        let Some((kind, message)) = message_of(&event) else { return Ok(()) };
        let attributes = [
            (tag, message.tag.into()),
            (communicator, message.communicator.into()),
            (number, self.number(kind, &message)),
        ];
        let item = Item { amount: message.bytes, ..Item::new(time, time, message.peer) };
        self.push((kind, 0, 0), item, &attributes, |_, _| {})
    }

    /// MPI keeps the order of the messages in one channel, so a receive has its send's number.
    fn number(&mut self, kind: RowKind, message: &Message) -> u64 {
        let channel = (kind, message.communicator, message.peer, message.tag);
        let count = self.messages.entry(channel).or_default();
        *count = count.saturating_add(message.skipped).saturating_add(1);
        *count
    }

    #[inline]
    fn add_cost(&mut self, class: Class, cost: Cost, generator: u32) -> Result<()> {
        let (trace, event) = (self.selection.trace, cost.sampling_event);
        let is_in_runtime = self.runtimes.of_stack(&self.stacks, cost.stack) != Runtime::Compute;
        let item = Item {
            count: cost.samples,
            amount: cost.events.unwrap_or(0),
            flags: if is_in_runtime { Item::IN_RUNTIME } else { 0 },
            ..Item::new(cost.start, cost.end, self.ids.translate(&self.stacks, cost.stack))
        };
        let kind = if cost.start < cost.end { RowKind::OwnTime } else { RowKind::Samples };
        self.push((kind, generator, event.unit as u32), item, &[], |row, ids| {
            let generator = trace.generators.get(generator as usize);
            let period = generator.and_then(|generator| generator.nanoseconds);
            row.sample_ns = period.filter(|_| kind == RowKind::Samples).unwrap_or(0.0);
            let unit = match event.unit {
                Unit::Nanoseconds => "ns",
                Unit::Events => "events",
                Unit::Samples => "samples",
            };
            row.measure = Some(ids.measure(Measure {
                name: class.name().into(),
                is_profile: true,
                event: event.name(trace).map(Into::into),
                unit: unit.into(),
                is_timed: event.measures_time(trace) && cost.nanoseconds.is_some(),
            }));
        })
    }

    #[inline]
    fn add_span(&mut self, location: &Location, span: &Span<'_>) -> Result<()> {
        let kind = location.kind;
        let what = self.open.pop().unwrap_or_else(|| {
            let mut attributes = span.attributes.0.iter();
            let caller = attributes.find(|(id, _)| self.callers.contains(id));
            self.ids.child(caller.map_or(NONE, |pair| pair.1 as u32), span.region)
        });
        if span.depth >= DEPTHS {
            return Ok(());
        }
        let item = Item {
            amount: (span.attributes.get(self.launch_only) == Some(1)).into(),
            flags: if span.is_cut { Item::CUT } else { 0 },
            ..Item::new(span.start, span.end, what)
        };
        self.push((RowKind::Spans, span.depth as u32, 0), item, span.attributes.0, |row, ids| {
            let adds_up =
                !kind.runs_code() && !matches!(kind, TrackKind::Sm | TrackKind::SmWindows);
            let api = location.api.map_or(String::new(), |api| format!("{} ", api.name()));
            let (name, unit) = (api + kind.name(), "ns".into());
            let measure = Measure { name, is_profile: false, event: None, unit, is_timed: true };
            row.measure = adds_up.then(|| ids.measure(measure));
        })
    }

    /// A warp is recorded as an instant that has a duration.
    fn add_warp(&mut self, span: &Span<'_>) -> Result<()> {
        let [sm, slot, duration] = self.of_warps.map(|id| span.attributes.get(id).unwrap_or(0));
        let end = span.start + duration.min(self.selection.trace.length());
        let item = Item::new(span.start, end, self.ids.child(NONE, span.region));
        let key = (RowKind::Warps, (sm % MOST_SMS) as u32, (slot % MOST_SLOTS) as u32);
        self.push(key, item, span.attributes.0, |_, _| {})
    }
}

#[inline]
fn message_of(event: &Event<'_>) -> Option<(RowKind, Message)> {
    match *event {
        Event::Mpi(MpiRecord::Send(message)) => Some((RowKind::Sends, message)),
        Event::Mpi(MpiRecord::Receive(message)) => Some((RowKind::Receives, message)),
        _ => None,
    }
}
