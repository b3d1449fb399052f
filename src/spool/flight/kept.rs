//! Joins the segments of a flight recorder into an ordinary spool.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::{DEFINITIONS, SegmentName};
use crate::clock::Time;
use crate::event::Definition;
use crate::message::quoted;
use crate::schema::ArchiveProperty;
use crate::spool::block::Kind;
use crate::spool::{Events, Excerpt, Reader};

/// The files are open, so the recorder may go on turning them over.
pub struct Kept {
    pub definitions: File,
    pub segments: Vec<(SegmentName, File)>,
}

/// If the spool at `path` is a flight recorder's, returns a temporary spool in `work` of what that
/// has kept.
pub fn assemble(path: &Path, work: &Path) -> Result<Option<File>> {
    let directory = super::directory_of(path);
    let assemble = || {
        // The newest come first, so that a turnover can only take the oldest away.
        let names = SegmentName::list(&directory).into_iter().rev();
        let mut segments = Vec::new();
        for name in names {
            match super::open(&name.path(&directory)) {
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                file => segments.insert(0, (name, file?)),
            }
        }
        let definitions = match super::open(&directory.join(DEFINITIONS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let spool = tempfile::tempfile_in(work)?;
        Kept { definitions, segments }.write(&spool, None)?;
        anyhow::Ok(Some(spool))
    };
    assemble().with_context(|| format!("cannot join the segments in {}", quoted(&directory)))
}

impl Kept {
    /// `failure` is why the recording ended early, if it did.
    pub fn write(&self, out: impl Write, failure: Option<String>) -> Result<()> {
        // Lengths are taken here. The definitions are the last, so that none is missing.
        let segments = self.segments.iter().map(|(_, file)| Reader::new(file));
        let segments = segments.collect::<Result<Vec<_>>>()?;
        let (mut definitions, from) = (Reader::new(&self.definitions)?, self.start()?);
        let (mut excerpt, mut payload) = (Excerpt::new(out, from), Vec::new());
        while definitions.next_block(&mut payload)?.is_some() {
            excerpt.definitions(&payload)?;
        }
        excerpt.add_damage(definitions.take_damage());
        failure.into_iter().for_each(|reason| excerpt.define(Definition::Incomplete(reason)));
        if self.segments.windows(2).any(|pair| pair[0].0.number + 1 != pair[1].0.number) {
            excerpt.define(Definition::Incomplete("a segment of the spool is missing".into()));
        }
        for (index, mut segment) in segments.into_iter().enumerate() {
            while let Some(kind) = segment.next_block(&mut payload)? {
                excerpt.add_damage(segment.take_damage());
                if kind == Kind::Events || index == 0 {
                    excerpt.events(Events::new(&payload))?;
                }
            }
            excerpt.add_damage(segment.take_damage());
        }
        Ok(excerpt.finish()?)
    }

    /// The time from which events are kept, or 0 for all.
    fn start(&self) -> Result<Time> {
        let (mut start, mut latest, mut end, mut length) = (Time(0), Time(0), None, u64::MAX);
        Reader::new(&self.definitions)?.definitions(|definition| match definition {
            Definition::Run(run) => start = run.start,
            Definition::Clock(reading) => latest = reading.time,
            Definition::End(time) => end = Some(time),
            Definition::Property(name, value) if name == ArchiveProperty::KeepLastNs.name() => {
                length = value.parse().unwrap_or(length)
            }
            _ => {}
        })?;
        let opened = self.segments.first().map_or(Time(0), |(name, _)| name.opened);
        let from = opened.max(Time(end.unwrap_or(latest).0.saturating_sub(length)));
        // Only the first segment has nothing to carry over.
        Ok(if from > start { from } else { opened })
    }
}
