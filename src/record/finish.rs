//! Converts a spool into a trace, at the end of a recording and for `vesper recover`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use nix::sys::stat::{Mode, umask};

use super::summary;
use super::user::{User, with_fs_ids};
use crate::message::{self, advice, quoted};
use crate::spool::{self, Reader, flight};
use crate::trace::{self, Totals, directory};

/// A smaller spool is converted too quickly for a progress bar to be of use.
const BAR_FROM_BYTES: u64 = 4 << 20;

pub(super) fn finish(spool: &File, directory: &Path, quiet: bool) -> Result<()> {
    crate::control::remove(directory);
    let path = directory.join(spool::FILE_NAME);
    let totals = flight::assemble(&path, directory)
        .and_then(|kept| convert(Reader::new(kept.as_ref().unwrap_or(spool))?, directory, quiet));
    let totals = totals.map_err(|error| {
        let name = quoted(directory);
        let remedy = format!(
            "the recorded data is kept: free some disk space or fix the cause, then run `vesper recover {name}`"
        );
        let remedy = message::remedy(&error).unwrap_or(&remedy);
        advice(format!("cannot write the trace in {name}: {error:#}"), remedy)
    })?;
    flight::remove(&path)
        .and_then(|()| fs::remove_file(path))
        .context("cannot remove the spool")?;
    if !quiet || totals.lost_records() > 0 || !totals.incomplete.is_empty() {
        message::say(&summary::text(&totals, directory));
    }
    Ok(())
}

/// Leaves the spool for `vesper recover` or `vesper merge`.
pub(super) fn leave(spool: &File, directory: &Path, quiet: bool) -> Result<()> {
    let name = quoted(directory);
    spool.sync_data().with_context(|| format!("cannot write to {name}"))?;
    if !quiet {
        let size = HumanBytes(spool.metadata()?.len());
        message::notice(&format!(
            "left a spool of {size}; run `vesper recover {name}` to convert it into a trace"
        ));
    }
    Ok(())
}

/// Writes a trace into a directory other than its spool's, and prints the summary.
pub fn write_trace(reader: Reader<'_>, directory: &Path, quiet: bool) -> Result<()> {
    let totals = convert(reader, directory, quiet)
        .with_context(|| format!("cannot write the trace in {}", quoted(directory)))?;
    if !quiet {
        message::say(&summary::text(&totals, directory));
    }
    Ok(())
}

fn convert(reader: Reader<'_>, directory: &Path, quiet: bool) -> Result<Totals> {
    let progress = ProgressBar::hidden();
    if !quiet && reader.len() >= BAR_FROM_BYTES {
        progress.set_style(ProgressStyle::with_template(
            "vesper: writing the trace {bar:30} {percent}%",
        )?);
        // This draws only on a terminal.
        progress.set_draw_target(ProgressDrawTarget::stderr());
    }
    let totals = trace::convert(reader, directory, &progress);
    progress.finish_and_clear();
    totals
}

/// If only its owner can read the spool, sets the umask so that the same holds for the trace.
pub fn keep_private(spool: &File) -> Result<()> {
    if spool.metadata()?.permissions().mode() & 0o077 == 0 {
        umask(Mode::S_IRWXG | Mode::S_IRWXO);
    }
    Ok(())
}

/// Makes a trace of the spool that a recording left in `directory`.
pub fn recover(directory: &Path) -> Result<()> {
    let name = quoted(directory);
    // Whoever owns the directory could have put a link or a pipe there.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let opened =
        File::options().read(true).custom_flags(flags).open(directory.join(spool::FILE_NAME));
    let spool = match opened {
        Ok(spool) => spool,
        Err(error)
            if error.kind() == ErrorKind::NotFound
                && directory.join(directory::ANCHOR).is_file() =>
        {
            message::notice(&format!(
                "{name} holds a finished trace, so there is nothing to recover"
            ));
            return Ok(());
        }
        Err(error) => {
            return Err(advice(
                format!("cannot open {name}/{}: {error}", spool::FILE_NAME),
                "name the directory of a recording that was killed, or that ran with --no-convert",
            ));
        }
    };
    directory::lock_spool(&spool, directory)?;
    keep_private(&spool)?;
    with_fs_ids(User::owning(&spool.metadata()?).as_ref(), || finish(&spool, directory, false))
}
