//! Current findings. The last seconds become a trace, and get the analysis of `vesper report`.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;

use crate::analysis::{self, model::Finding};
use crate::clock::Time;
use crate::spool::{Cut, Events, Excerpt, Reader, Update, codec};
use crate::trace;
use crate::trace::read::{Filter, MergeInput, Selection, Trace};

/// Findings are about this much time, or as much of it as fits in so many bytes.
const LENGTH_NS: u64 = 10_000_000_000;
const MOST_BYTES: usize = 64 << 20;

/// The payloads of a spool's definitions, and of its recent events.
pub struct History {
    definitions: Vec<Vec<u8>>,
    /// Each with a time that none of its events is after.
    blocks: VecDeque<(Time, Vec<u8>)>,
    bytes: usize,
    /// What the earlier blocks have left, and the time from which the others hold everything.
    earlier: Cut,
    from: Time,
}

impl Default for History {
    fn default() -> Self {
        let (definitions, blocks, bytes, from) = Default::default();
        Self { definitions, blocks, bytes, earlier: Cut::at_end(), from }
    }
}

impl History {
    /// `latest` is the time of the latest event so far.
    pub fn add(&mut self, update: &Update<'_>, latest: Time) {
        match *update {
            Update::Definitions(payload) => {
                self.definitions.push(payload.into());
                self.tell_cut(payload);
            }
            Update::Events(payload) => {
                // What a flight recorder carries over has the time 0, and belongs before the start.
                if self.from == Time(0) {
                    self.from = latest;
                }
                self.blocks.push_back((latest, payload.into()));
                self.bytes += payload.len();
            }
            Update::ForgetDefinitions => self.definitions.clear(),
            Update::ForgetEvents => {
                let definitions = std::mem::take(self).definitions;
                definitions.iter().for_each(|payload| self.tell_cut(payload));
                self.definitions = definitions;
            }
        }
        while let Some((time, payload)) = (self.blocks)
            .pop_front_if(|(time, _)| self.bytes > MOST_BYTES || latest.since(*time) > LENGTH_NS)
        {
            (self.from, self.bytes) = (self.from.max(time), self.bytes - payload.len());
            let mut events = Events::new(&payload);
            while let Some((time, event)) = events.skip_samples(|_| {}).take() {
                self.earlier.pass(time, event, &mut |_, _| {});
            }
        }
    }

    fn tell_cut(&mut self, mut payload: &[u8]) {
        std::iter::from_fn(|| codec::take(&mut payload)).for_each(|it| self.earlier.define(&it));
    }

    pub fn write(&self, out: impl Write, now: Time) -> io::Result<()> {
        let from = self.from.max(Time(now.0.saturating_sub(LENGTH_NS).max(1)));
        let mut excerpt = Excerpt::new(out, from);
        self.definitions.iter().try_for_each(|payload| excerpt.definitions(payload))?;
        self.earlier.carried().into_iter().for_each(|event| excerpt.event(Time(0), event));
        self.blocks.iter().try_for_each(|(_, payload)| excerpt.events(Events::new(payload)))?;
        excerpt.finish()
    }
}

/// The findings in the excerpts of a run's recordings. The traces go into the directory `work`.
pub fn find(excerpts: &[File], work: &Path) -> Result<Vec<Finding>> {
    let mut traces = Vec::new();
    for (number, spool) in excerpts.iter().enumerate() {
        let directory = traces.push_mut(work.join(number.to_string()));
        fs::create_dir(&directory)?;
        trace::convert(Reader::of_growing(spool)?, directory, &ProgressBar::hidden())?;
    }
    let mut whole = work.join("0");
    if traces.len() > 1 {
        let inputs = traces.iter().map(|trace| MergeInput::check(trace));
        whole = work.join("merged");
        trace::merge(inputs.collect::<Result<_>>()?, &whole, &[], |_| Default::default())?;
    }
    let trace = Trace::open(&whole)?;
    Ok(analysis::summarize(&Selection::new(&trace, &Filter::default())?, 0)?.findings)
}
