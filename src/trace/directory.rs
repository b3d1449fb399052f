//! The files of a trace directory. Nothing here deletes a file that is not part of a trace.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Totals;
use crate::message::{advice, quoted};
use crate::spool;

pub const ANCHOR: &str = "traces.otf2";
/// In the directory of a job, a link to the parts that its ranks write.
pub const PARTS: &str = "vesper.parts";
const DEFINITIONS: &str = "traces.def";
/// The directory of the locations' files.
pub const LOCATIONS: &str = "traces";
/// Holds the archive until it is whole.
const STAGING: &str = "vesper.partial";

/// Whether `directory` holds a trace, or what a recording left of one.
pub fn holds_trace(directory: &Path) -> bool {
    let parts = [ANCHOR, DEFINITIONS, LOCATIONS, STAGING, spool::FILE_NAME];
    parts.iter().any(|part| directory.join(part).symlink_metadata().is_ok())
        || spool::flight::directory_of(&directory.join(spool::FILE_NAME)).exists()
}

/// Whether a new trace in `directory` would replace `path`. Both paths must be canonical.
pub fn is_replaced(directory: &Path, path: &Path) -> bool {
    [ANCHOR, DEFINITIONS, LOCATIONS, STAGING]
        .iter()
        .any(|part| path.starts_with(directory.join(part)))
}

/// Whether `path` is a file of any OTF2 archive or a spool, or lies among an archive's locations.
/// The test reads its first bytes, so it also works for a link or a renamed file.
pub fn is_part_of_trace(path: &Path) -> bool {
    let mut start = Vec::new();
    if path.is_file() {
        // What cannot be read is no input.
        let _ = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    }
    // A chunk's mark, and either byte order.
    let is_otf2 = matches!(start[..], [3, 0x42 | 0x23, ..]);
    let nearest = path.ancestors().find_map(|above| Path::new(".").join(above).canonicalize().ok());
    let directory = nearest.as_deref().and_then(|path| path.ancestors().find(|path| path.is_dir()));
    let holds_locations = directory.is_some_and(|directory| {
        ["otf2", "def"].iter().all(|part| directory.with_added_extension(part).is_file())
    });
    is_otf2 || start.starts_with(spool::MAGIC) || holds_locations
}

/// Locks other Vespers out of `directory` while the file is open, if the file system has locks.
/// A merge has no spool, and locks the directory itself.
pub fn lock_spool(spool: &File, directory: &Path) -> Result<()> {
    match spool.try_lock() {
        Err(TryLockError::WouldBlock) => Err(advice(
            format!("another Vesper is still writing to {}", quoted(directory)),
            "wait until it has ended, or use another directory",
        )),
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}

/// Removes the trace and the spool in `directory`.
pub fn clear(directory: &Path) -> Result<()> {
    let path = directory.join(spool::FILE_NAME);
    let is_file = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    let spool = is_file.then(|| File::open(&path)).transpose()?;
    if let Some(spool) = &spool {
        lock_spool(spool, directory)?;
    }
    remove_archive(directory)?;
    remove_staging(directory)?;
    spool::flight::remove(&path)?;
    Ok(unless_missing(fs::remove_file(path))?)
}

/// Has `write` fill an empty directory with an archive, which then replaces that of `directory`.
pub(super) fn replace_archive(
    directory: &Path,
    write: impl FnOnce(&Path) -> Result<Totals>,
) -> Result<Totals> {
    remove_staging(directory)?;
    let staging = directory.join(STAGING);
    fs::create_dir(&staging)?;
    let written = write(&staging).and_then(|mut totals| {
        totals.definition_bytes = fs::metadata(staging.join(DEFINITIONS))?.len();
        totals.bytes = publish(directory)?;
        Ok(totals)
    });
    if written.is_err() {
        // Only the first error is reported.
        let _ = remove_staging(directory);
    }
    written
}

/// Moves the staged archive into place, the anchor last, and returns its size.
fn publish(directory: &Path) -> Result<u64> {
    let staging = directory.join(STAGING);
    let mut size = 0;
    for path in archive_files(&staging)? {
        let file = File::open(path)?;
        file.sync_data()?;
        size += file.metadata()?.len();
    }
    remove_archive(directory)?;
    for part in [LOCATIONS, DEFINITIONS, ANCHOR] {
        fs::rename(staging.join(part), directory.join(part))?;
    }
    fs::remove_dir(staging)?;
    for path in [&directory.join(LOCATIONS), directory] {
        // Some file systems cannot sync a directory.
        let _ = File::open(path)?.sync_all();
    }
    Ok(size)
}

fn remove_staging(directory: &Path) -> Result<()> {
    let staging = directory.join(STAGING);
    if staging.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        remove_archive(&staging)?;
        fs::remove_dir(&staging).with_context(|| format!("cannot remove {}", quoted(&staging)))?;
    }
    Ok(())
}

fn remove_archive(directory: &Path) -> Result<()> {
    for path in archive_files(directory)? {
        let removed = unless_missing(fs::remove_file(&path));
        removed.with_context(|| format!("cannot remove {}", quoted(&path)))?;
    }
    Ok(unless_missing(fs::remove_dir(directory.join(LOCATIONS)))?)
}

/// The files that an archive may have, the anchor first. Fails if others are mixed in.
fn archive_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let foreign = |path: &Path| {
        advice(
            format!("{} is not part of a trace, and is in the way of one", quoted(path)),
            "move it away, or use another directory",
        )
    };
    let mut files = vec![directory.join(ANCHOR), directory.join(DEFINITIONS)];
    let locations = directory.join(LOCATIONS);
    match locations.symlink_metadata() {
        Err(_) => return Ok(files),
        Ok(metadata) if !metadata.is_dir() => return Err(foreign(&locations)),
        Ok(_) => {}
    }
    for entry in fs::read_dir(locations)? {
        let entry = entry?;
        let name = entry.file_name();
        match name.to_string_lossy().split_once('.') {
            Some((id, "evt" | "def"))
                if id.parse::<u64>().is_ok() && !entry.file_type()?.is_dir() =>
            {
                files.push(entry.path());
            }
            _ => return Err(foreign(&entry.path())),
        }
    }
    Ok(files)
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
