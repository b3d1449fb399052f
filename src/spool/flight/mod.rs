//! The spool of a flight recorder, which keeps only the recent past.
//!
//! Its data lies in a directory beside the spool's file. One file there holds the definitions. The
//! events are in segments, of which the oldest is deleted when a new one begins. A segment starts
//! with what is carried over from all before it, so any segment can be the first.

mod kept;
mod sweep;
mod writer;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

pub use kept::assemble;
pub(super) use writer::SegmentWriter;

use crate::clock::Time;

pub(super) const DEFINITIONS: &str = "definitions";
/// What is kept is divided into about this many segments.
pub const SEGMENTS: u32 = 8;

/// How much a flight recorder keeps.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keep {
    Time(Duration),
    /// Of events in the spool.
    Bytes(u64),
}

/// What the name of a segment's file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentName {
    pub number: u64,
    /// No earlier segment has an event from after this time.
    pub opened: Time,
}

impl SegmentName {
    pub fn path(self, directory: &Path) -> PathBuf {
        directory.join(format!("{}.{}", self.number, self.opened.0))
    }

    /// The segments in a directory, oldest first.
    pub fn list(directory: &Path) -> Vec<Self> {
        let parse = |name: &String| {
            let (number, opened) = name.split_once('.')?;
            Some(Self { number: number.parse().ok()?, opened: Time(opened.parse().ok()?) })
        };
        let mut all = Vec::from_iter(crate::procfs::names_in(directory).iter().filter_map(parse));
        all.sort();
        all
    }
}

/// Where the segments of the spool at `path` would be. A spool may be a link to a node's own disk.
pub fn directory_of(path: &Path) -> PathBuf {
    fs::read_link(path).unwrap_or(path.into()).with_added_extension("segments")
}

/// Removes the segments of the spool at `path`, if it has any.
pub fn remove(path: &Path) -> io::Result<()> {
    let directory = path.with_added_extension("segments");
    if !directory.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(());
    }
    // Without this file the others mean nothing, so a kill from here on does no harm.
    let _ = fs::remove_file(directory.join(DEFINITIONS));
    fs::remove_dir_all(directory)
}

/// Sends the segments of the spool at `path` to their file server.
pub fn sync(path: &Path) {
    for entry in fs::read_dir(directory_of(path)).into_iter().flatten().flatten() {
        // A segment may have been deleted meanwhile.
        let _ = open(&entry.path()).and_then(|file| file.sync_data());
    }
}

/// Whoever owns the directory could have put a link or a pipe there.
pub(super) fn open(path: &Path) -> io::Result<fs::File> {
    use std::os::unix::fs::OpenOptionsExt;
    fs::File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}
