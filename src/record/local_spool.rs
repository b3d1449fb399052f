//! `--scratch`: the spool is written to a node's local disk, and moved to the trace directory at
//! the end. Until then, the trace directory has a symbolic link to it.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};

use crate::message::quoted;
use crate::spool::flight;
use crate::{machine, spool};

/// Creates a spool in `scratch`, and a link to it in `directory`.
pub(super) fn create(scratch: &Path, directory: &Path) -> io::Result<File> {
    fs::create_dir_all(directory).and(fs::create_dir_all(scratch))?;
    let part = directory.file_name().unwrap_or_default().display();
    let spool = tempfile::Builder::new()
        .prefix(&format!("vesper-{}-{part}-", machine::host_name()))
        .suffix(".spool")
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(scratch.canonicalize()?)?;
    symlink(spool.path(), directory.join(spool::FILE_NAME))?;
    Ok(spool.keep()?.0)
}

/// Moves the spool into `directory`, if that has only a link to it.
pub fn move_spool_to_trace_dir(directory: &Path) -> Result<()> {
    let link = directory.join(spool::FILE_NAME);
    let Ok(local) = fs::read_link(&link) else { return Ok(()) };
    let move_it = || -> Result<()> {
        let (mut spool, mut copy) =
            (File::open(&local)?, tempfile::NamedTempFile::new_in(directory)?);
        copy.as_file().set_permissions(spool.metadata()?.permissions())?;
        // A flight recorder that was killed has left its segments.
        if let Some(kept) = flight::assemble(&local, directory)? {
            spool = kept;
            spool.rewind()?;
        }
        io::copy(&mut spool, copy.as_file_mut())?;
        copy.as_file().sync_data()?;
        copy.persist(&link)?;
        Ok(flight::remove(&local).and_then(|()| fs::remove_file(&local))?)
    };
    move_it().with_context(|| format!("cannot move {} to {}", quoted(&local), quoted(directory)))
}
