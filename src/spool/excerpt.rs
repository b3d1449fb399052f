//! Writes an ordinary spool of what a recording holds from some time on.

use std::io::{self, Write};

use super::block::Kind;
use super::block_writer::BlockWriter;
use super::cut::{Cut, is_of_cpus};
use super::{Events, codec};
use crate::clock::{Reading, Time};
use crate::event::{Definition, Event, Run};
use crate::schema::ArchiveProperty;

/// All definitions must come before the first event.
pub struct Excerpt<W> {
    out: BlockWriter<W>,
    cut: Cut,
    from: Time,
    /// The last reading of the clock before the cut.
    reading: Option<Reading>,
}

impl<W: Write> Excerpt<W> {
    /// `from` lies after the recording's start, or else is 0.
    pub fn new(out: W, from: Time) -> Self {
        Self { out: BlockWriter::new(out), cut: Cut::at(from), from, reading: None }
    }

    /// Takes the payload of a block of definitions.
    pub fn definitions(&mut self, mut payload: &[u8]) -> io::Result<()> {
        std::iter::from_fn(|| codec::take(&mut payload)).for_each(|it| self.define(it));
        self.out.add_damage(payload.len() as u64);
        self.out.flush()
    }

    pub fn define(&mut self, definition: Definition) {
        self.cut.define(&definition);
        let definition = match definition {
            Definition::Clock(reading) if reading.time < self.from => {
                return self.reading = Some(reading);
            }
            Definition::Clock(_) => {
                self.write_earlier_reading();
                definition
            }
            Definition::Run(run) if run.start < self.from => {
                self.tell_of_cut(self.from.since(run.start));
                Definition::Run(Run { start: self.from, ..run })
            }
            // A process that is carried over the cut starts there.
            Definition::Identity(pid, time, who) => {
                Definition::Identity(pid, time.max(self.from), who)
            }
            other => other,
        };
        self.out.define(&definition);
    }

    fn tell_of_cut(&mut self, nanoseconds: u64) {
        let property = ArchiveProperty::DiscardedNs.to_string();
        self.out.define(&Definition::Property(property, nanoseconds.to_string()));
        let time = format!("the first {:.2} s", nanoseconds as f64 / 1e9);
        self.out.define(&Definition::Notice(format!("{time} of the recording were not kept")));
        let text = format!("{time}; the lines below count them too");
        self.out.define(&Definition::Remark("not kept".into(), text));
    }

    fn write_earlier_reading(&mut self) {
        if let Some(reading) = self.reading.take() {
            self.out.define(&Definition::Clock(reading));
        }
    }

    /// Takes the events of a block.
    pub fn events(&mut self, mut events: Events<'_>) -> io::Result<()> {
        if self.is_unchanged(events) {
            self.out.copy(Kind::Events, events.bytes);
            return self.out.flush();
        }
        while let Some((time, event)) = events.take() {
            self.event(time, event);
        }
        self.out.add_damage(events.bytes.len() as u64);
        self.out.flush()
    }

    pub fn event(&mut self, time: Time, event: Event<'static>) {
        self.cut.pass(time, event, &mut |time, event| self.out.event(Kind::Events, time, event));
    }

    /// Most blocks hold only what CPUs did after the cut, and need not be encoded again.
    fn is_unchanged(&self, mut events: Events<'_>) -> bool {
        let mut earliest = Time(u64::MAX);
        loop {
            events.skip_samples(|time| earliest = earliest.min(time));
            match events.take() {
                Some((time, event)) if is_of_cpus(&event) => earliest = earliest.min(time),
                Some(_) => return false,
                None => return self.cut.is_past(earliest),
            }
        }
    }

    /// Notes that this many bytes could not be read here.
    pub fn add_damage(&mut self, len: u64) {
        self.out.add_damage(len);
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write_earlier_reading();
        let Self { mut out, cut, from, .. } = self;
        cut.missing_definition().filter(|_| from > Time(0)).inspect(|it| out.define(it));
        cut.finish(&mut |time, event| out.event(Kind::Events, time, event));
        out.flush()
    }
}
