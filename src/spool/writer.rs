//! The thread that writes blocks, so that a slow file system does not hold up a source.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use super::block::{self, HEADER_LEN, Kind};
use super::flight::{Keep, SegmentWriter};
use super::{FILE_HEADER_LEN, MAGIC, Schedule, Sink, VERSION, codec};
use crate::event::Definition;

/// Blocks that may wait for the disk. After that sources wait, and count what they miss.
const QUEUE_LEN: usize = 512;
/// Enough for a block that tells why the spool ends.
const NOTE_LEN: usize = 200;

/// A spool that has no file yet: sources can be set up, or refuse, before anything is on disk.
pub struct Spool(Receiver<Vec<u8>>, Arc<Schedule>);

impl Spool {
    pub fn new() -> (Self, Sink) {
        let (sender, receiver) = sync_channel(QUEUE_LEN);
        let schedule = Arc::<Schedule>::default();
        (Self(receiver, Arc::clone(&schedule)), Sink::new(sender, schedule))
    }

    /// Starts writing. The thread ends at the first error, or once every sink is dropped.
    pub fn write_to(self, mut file: File) -> io::Result<JoinHandle<io::Result<()>>> {
        file.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())?;
        let write = move || {
            let (mut end, mut spare) = (FILE_HEADER_LEN as u64, None);
            for block in self.0 {
                let places = std::iter::once(end).chain(spare);
                file.write_all(&block).inspect_err(|error| leave_note(&file, places, error))?;
                spare = Some(end).filter(|_| block.len() >= NOTE_LEN).or(spare);
                end += block.len() as u64;
            }
            Ok(())
        };
        thread::Builder::new().name("vesper-spool".into()).spawn(write)
    }

    /// Like [`Self::write_to`], for a flight recorder. `file` is at `path`. It gets what was kept
    /// when the thread ends. If that fails, the segments stay.
    pub fn keep_in(
        self,
        (file, path): (File, &Path),
        keep: Keep,
    ) -> io::Result<JoinHandle<io::Result<()>>> {
        let Self(blocks, schedule) = self;
        let to_io = |error: anyhow::Error| io::Error::other(format!("{error:#}"));
        let mut segments = SegmentWriter::create(&file, path, keep, schedule).map_err(to_io)?;
        let write = move || {
            let written = blocks.into_iter().try_for_each(|block| segments.write(&block));
            let reason = written.as_ref().err().map(|e| format!("the spool could not grow: {e}"));
            written.and(segments.finish(&file, reason)).map_err(to_io)
        };
        thread::Builder::new().name("vesper-spool".into()).spawn(write)
    }
}

/// Ends the spool with the reason, at the first of `places` where bytes can be overwritten.
fn leave_note(file: &File, mut places: impl Iterator<Item = u64>, error: &io::Error) {
    let (mut note, reason) = (vec![0; HEADER_LEN], format!("the spool could not grow: {error}"));
    codec::append(&mut note, &Definition::Incomplete(reason));
    block::seal(Kind::Definitions, &mut note);
    if let Some(place) = places.find(|&place| file.write_all_at(&note, place).is_ok()) {
        // What is left over would only count as damage.
        let _ = file.set_len(place + note.len() as u64);
    }
}
