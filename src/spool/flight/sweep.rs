//! Drops the definitions that neither a kept event nor a later one can refer to.
//!
//! A source may use an id at any time after it has defined it. So a definition goes only when its
//! subject has ended: a process, a track, or the last mapping of a file.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::clock::Time;
use crate::event::{Definition, Owner, Pid, TrackId};
use crate::spool::block_writer::BlockWriter;
use crate::spool::{Reader, codec};

/// Only the newest so many notices stay.
const MOST_NOTICES: usize = 100;

pub struct Needs<'a> {
    /// No kept event is about what ended before this time.
    pub before: Time,
    /// Those that had begun by then, and had not ended.
    pub processes: &'a FxHashSet<Pid>,
    pub ended_tracks: FxHashSet<TrackId>,
}

/// Writes the definitions that are still needed, as a spool without events.
pub fn copy(definitions: &File, needs: &Needs<'_>, out: impl Write) -> Result<()> {
    let (mut unmapped, mut processes) = (FxHashSet::default(), needs.processes.clone());
    let mut notices = 0;
    let mut reader = Reader::new(definitions)?;
    reader.definitions(|definition| match definition {
        Definition::ModuleEnd(id, time) if time < needs.before => _ = unmapped.insert(id),
        Definition::ModuleEnd(id, _) | Definition::Module(id, _) => _ = unmapped.remove(&id),
        // A process on a device need not be followed on the CPUs.
        Definition::Track(id, track) if !needs.ended_tracks.contains(&id) => {
            if let Owner::Process { pid, .. } = track.owner {
                processes.insert(pid);
            }
        }
        Definition::Notice(_) => notices += 1,
        _ => {}
    })?;
    // A stack is defined after its caller, but may be defined before its frame.
    let (mut frames, mut stacks) = (FxHashSet::default(), FxHashSet::default());
    reader.definitions(|definition| match definition {
        Definition::Frame(id, module, _) if unmapped.contains(&module) => _ = frames.insert(id),
        _ => {}
    })?;
    let mut is_needed = |definition: &Definition| match *definition {
        Definition::Clock(reading) => reading.time >= needs.before,
        Definition::Module(id, _) | Definition::Frame(_, id, _) => !unmapped.contains(&id),
        Definition::ModuleEnd(_, time) => time >= needs.before,
        Definition::Stack(id, frame, caller) => {
            let is_gone = frames.contains(&frame) || caller.is_some_and(|it| stacks.contains(&it));
            stacks.extend(is_gone.then_some(id));
            !is_gone
        }
        Definition::Identity(pid, time, _) => time >= needs.before || processes.contains(&pid),
        Definition::Track(id, _) | Definition::TrackInfo(id, _) => {
            !needs.ended_tracks.contains(&id)
        }
        Definition::Notice(_) => {
            notices -= 1;
            notices < MOST_NOTICES
        }
        _ => true,
    };
    let (mut out, mut payload) = (BlockWriter::new(out), Vec::new());
    while reader.next_block(&mut payload)?.is_some() {
        let mut rest = payload.as_slice();
        let all = std::iter::from_fn(|| codec::take(&mut rest));
        all.filter(&mut is_needed).for_each(|definition| out.define(&definition));
        out.flush()?;
    }
    Ok(out.flush()?)
}
