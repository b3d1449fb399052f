//! The buffer through which one thread writes to the spool.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use super::Schedule;
use super::backlog::{Backlog, HOLD};
use super::block::{self, HEADER_LEN, Kind, MAX_PAYLOAD};
use super::codec::{self, Timeline};
use super::pause_filter::{Output, PauseFilter};
use crate::clock::Time;
use crate::event::*;
use crate::message;
use crate::schema::{ArchiveProperty, AttributeName, TrackName};

const BLOCK_LEN: usize = 64 << 10;
/// How long a record may wait in memory, where SIGKILL would lose it.
const MAX_AGE: Duration = Duration::from_millis(200);

/// Gathers records into blocks, and drops those that lie in a pause. It allocates once for each
/// block, and takes a lock only after the recording has started or paused.
pub struct Sink {
    backlog: Backlog,
    pause_filter: PauseFilter,
    blocks: Blocks,
    is_muted: bool,
}

struct Blocks {
    writer: SyncSender<Vec<u8>>,
    definitions: Vec<u8>,
    events: Vec<u8>,
    timeline: Timeline,
    flushed: Instant,
    /// The estimated size of the trace: the total of all sinks, and this sink's part that is not
    /// yet added to it.
    trace_bytes: (Arc<AtomicU64>, usize),
}

impl Sink {
    pub(super) fn new(writer: SyncSender<Vec<u8>>, schedule: Arc<Schedule>) -> Self {
        let blocks = Blocks {
            writer,
            definitions: vec![0; HEADER_LEN],
            events: vec![0; HEADER_LEN],
            timeline: Timeline::default(),
            flushed: Instant::now(),
            trace_bytes: Default::default(),
        };
        Self {
            backlog: Backlog::new(),
            pause_filter: PauseFilter::new(schedule),
            blocks,
            is_muted: false,
        }
    }

    /// A sink into the same spool, for another thread.
    pub fn sibling(&self) -> Self {
        let mut sink = Self::new(self.blocks.writer.clone(), self.schedule().clone());
        sink.blocks.trace_bytes.0 = self.blocks.trace_bytes.0.clone();
        Self { is_muted: self.is_muted, ..sink }
    }

    /// Makes this sink and its siblings spool their notices without printing them.
    pub fn muted(self) -> Self {
        Self { is_muted: true, ..self }
    }

    #[inline]
    pub fn schedule(&self) -> &Arc<Schedule> {
        &self.pause_filter.schedule
    }

    /// The estimated size of a trace of everything spooled so far.
    pub fn trace_bytes(&self) -> u64 {
        self.blocks.trace_bytes.0.load(Ordering::Relaxed)
    }

    pub fn define(&mut self, definition: Definition) {
        self.blocks.define(&definition);
    }

    #[inline]
    pub fn event(&mut self, time: Time, event: Event<'_>) {
        match self.schedule().awaits_source() {
            true => self.backlog.push(time, &event),
            false => self.pause_filter.pass(time, &event, &mut self.blocks),
        }
    }

    /// Spools an event even in a pause.
    pub fn event_even_if_paused(&mut self, time: Time, event: &Event<'_>) {
        self.blocks.write(time, event);
    }

    pub fn lost(&mut self, time: Time, source: &str, count: u64) {
        if count > 0 {
            self.event(time, Event::Lost { source: source.into(), count });
        }
    }

    pub fn device(&mut self, device: Device) -> DeviceId {
        let id = DeviceId::fresh();
        self.define(Definition::Device(id, device));
        id
    }

    pub fn track(&mut self, name: TrackName<'_>, owner: Owner) -> TrackId {
        let id = TrackId::fresh();
        self.define(Definition::Track(id, Track { name: name.to_string(), owner }));
        self.define(Definition::TrackInfo(id, name.info()));
        id
    }

    pub fn metric_set(&mut self, members: impl IntoIterator<Item: Into<Metric>>) -> MetricSetId {
        let id = MetricSetId::fresh();
        self.define(Definition::MetricSet(id, members.into_iter().map(Into::into).collect()));
        id
    }

    pub fn activity(&mut self, name: impl Into<String>, kind: ActivityKind) -> ActivityId {
        let id = ActivityId::fresh();
        self.define(Definition::Activity(id, Activity { name: name.into(), kind }));
        id
    }

    pub fn text(&mut self, text: impl Into<String>) -> TextId {
        let id = TextId::fresh();
        self.define(Definition::Text(id, text.into()));
        id
    }

    pub fn attribute(&mut self, name: AttributeName) -> AttributeId {
        self.blocks.attribute(name)
    }

    /// Adds a line to the summary.
    pub fn remark(&mut self, label: &str, text: impl Display) {
        // Sources count what they see, which may be more than is kept.
        let caveat = if self.schedule().count() > 0 { " (some may lie in pauses)" } else { "" };
        self.define(Definition::Remark(label.into(), format!("{text}{caveat}")));
    }

    pub fn property(&mut self, property: ArchiveProperty, value: impl Display) {
        self.define(Definition::Property(property.to_string(), value.to_string()));
    }

    /// Sets an archive property that each device has a value of.
    pub fn property_of(&mut self, device: &str, property: ArchiveProperty, value: impl Display) {
        self.define(Definition::Property(property.of_device(device), value.to_string()));
    }

    /// Stores an estimate of the share of the program's time that a source took, and the part of
    /// it that lower rates and windows cannot save.
    pub fn cost(&mut self, source: &str, share: f64, fixed: f64) {
        self.property_of(source, ArchiveProperty::Cost, format_args!("{share:.6}"));
        self.property_of(source, ArchiveProperty::FixedCost, format_args!("{fixed:.6}"));
    }

    /// Prints a notice, and stores it in the trace.
    pub fn notice(&mut self, text: impl Display) {
        let text = text.to_string();
        self.tell(&text);
        self.define(Definition::Notice(text));
    }

    /// Like [`Self::notice`], where data is missing that cannot be counted.
    pub fn incomplete(&mut self, reason: impl Display) {
        let reason = reason.to_string();
        self.tell(&reason);
        self.define(Definition::Incomplete(reason));
    }

    fn tell(&self, text: &str) {
        if !self.is_muted {
            message::notice(text);
        }
    }

    /// To be called in each round of a source's loop.
    pub fn flush_if_due(&mut self) {
        if self.schedule().awaits_source() && self.backlog.is_due() {
            self.release();
        }
        self.blocks.tally();
        if self.blocks.flushed.elapsed() >= MAX_AGE {
            self.flush();
        }
    }

    fn release(&mut self) {
        self.backlog.turn(|time, event| self.pause_filter.pass(time, event, &mut self.blocks));
    }

    /// Sends everything to the writer, except the events that are held back.
    pub fn flush(&mut self) {
        self.blocks.flush();
    }

    /// Sends everything to the writer. To be called after the last event.
    pub fn close(mut self) {
        if !self.backlog.is_empty() {
            std::thread::sleep(HOLD);
            self.release();
            self.release();
        }
        self.pause_filter.finish(&mut self.blocks);
        self.flush();
    }
}

impl Output for Blocks {
    #[inline]
    fn write(&mut self, time: Time, event: &Event<'_>) {
        let before = self.events.len();
        self.timeline.append(&mut self.events, time, event);
        self.trace_bytes.1 += self.events.len() - before + growth(event);
        if self.events.len() >= BLOCK_LEN {
            self.flush();
        }
    }

    fn cut_attribute(&mut self, schedule: &Schedule) -> AttributeId {
        *schedule.cut.get_or_init(|| self.attribute(AttributeName::Cut))
    }
}

impl Blocks {
    fn attribute(&mut self, name: AttributeName) -> AttributeId {
        let id = AttributeId::fresh();
        let definition = match name {
            _ if name.is_context() => Definition::StackAttribute,
            _ if name.is_text() => Definition::TextAttribute,
            _ => Definition::Attribute,
        };
        self.define(&definition(id, name.into()));
        id
    }

    fn define(&mut self, definition: &Definition) {
        let before = self.definitions.len();
        codec::append(&mut self.definitions, definition);
        if self.definitions.len() > MAX_PAYLOAD {
            self.definitions.truncate(before);
            let reason = "a definition of more than 16 MiB was left out".into();
            codec::append(&mut self.definitions, &Definition::Incomplete(reason));
        }
        self.trace_bytes.1 += 2 * (self.definitions.len() - before);
        if self.definitions.len() >= BLOCK_LEN {
            self.flush();
        }
    }

    fn tally(&mut self) {
        let (all, own) = &mut self.trace_bytes;
        all.fetch_add(std::mem::take(own) as u64, Ordering::Relaxed);
    }

    fn flush(&mut self) {
        self.tally();
        let buffers =
            [(Kind::Definitions, &mut self.definitions), (Kind::Events, &mut self.events)];
        for (kind, buffer) in buffers {
            if buffer.len() > HEADER_LEN {
                block::seal(kind, buffer);
                // The writer is gone only after a failure that the recorder reports.
                let _ = self.writer.send(buffer.clone());
                buffer.truncate(HEADER_LEN);
            }
        }
        self.timeline = Timeline::default();
        self.flushed = Instant::now();
    }
}

/// About how many more bytes an event takes in OTF2, where each record has a whole timestamp.
#[inline]
fn growth(event: &Event<'_>) -> usize {
    match event {
        Event::Sample { .. } | Event::LoneSample { .. } | Event::TrackSample { .. } => 7,
        Event::PeriodSample { .. } => 13,
        Event::SwitchIn { .. } | Event::SwitchOut { .. } => 20,
        Event::Span { attributes, .. } => 20 + 2 * attributes.len(),
        Event::Call { records, attributes, .. } => 22 + 2 * (records.len() + attributes.len()),
        Event::Metric { values, .. } | Event::MetricWith { values, .. } => 8 + 2 * values.len(),
        // Each thread also gets a name, a region and calling contexts of its own.
        Event::ThreadStart { .. } => 80,
        _ => 12,
    }
}
