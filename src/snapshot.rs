//! `vesper ctl snapshot`: a trace of what a running recording has so far.
//!
//! The `vesper ctl` process converts the spool, so the recorder is not slowed down.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::control::{self, Request};
use crate::job;
use crate::message::{self, advice, quoted};
use crate::record::{keep_private, write_trace};
use crate::spool::{self, Reader, flight};
use crate::trace::directory;

/// Writes the snapshot into `output`, or else into the first free `snapshot-N` in `directory`.
pub fn write(directory: &Path, output: Option<&Path>) -> Result<()> {
    if let Some(output) = output.filter(|output| directory::holds_trace(output)) {
        let problem = format!("{} already holds a trace", quoted(output));
        return Err(advice(problem, "name another directory with -o"));
    }
    if let Some(parts) = job::parts_of(directory) {
        // A rank that has ended or was killed does not answer, but has nothing left to flush.
        if let Err(error) = control::send(&parts, &Request::Snapshot) {
            message::notice(&format!("{error:#}"));
        }
        return job::merge_job(directory, &create(directory, output)?);
    }
    let recordings = control::send(directory, &Request::Snapshot)?;
    let open = |recording: &PathBuf| {
        let ended = || format!("the recording in {} has ended meanwhile", quoted(recording));
        let spool = File::open(recording.join(spool::FILE_NAME)).with_context(ended)?;
        keep_private(&spool).map(|()| spool)
    };
    crate::record::raise_limits()?;
    let spools = recordings.iter().map(open).collect::<Result<Vec<_>>>()?;
    let output = create(directory, output)?;
    let kept = |(recording, spool): (&PathBuf, File)| {
        Ok(flight::assemble(&recording.join(spool::FILE_NAME), &output)?.unwrap_or(spool))
    };
    let spools = recordings.iter().zip(spools).map(kept).collect::<Result<Vec<_>>>()?;
    // Each spool's length is taken now, so that all end at about the same moment.
    let readers = spools.iter().map(Reader::of_growing).collect::<Result<Vec<_>>>()?;
    for (recording, reader) in recordings.iter().zip(readers) {
        let part = output.join(recording.strip_prefix(directory)?);
        fs::create_dir_all(&part)?;
        write_trace(reader, part.components().as_path(), false)?;
    }
    Ok(())
}

fn create(directory: &Path, output: Option<&Path>) -> Result<PathBuf> {
    let numbered = (1..).map(|number| directory.join(format!("snapshot-{number}")));
    let attempts = output.map(|path| (fs::create_dir_all(path), path.to_owned()));
    let mut attempts =
        attempts.into_iter().chain(numbered.map(|path| (fs::create_dir(&path), path)));
    let is_taken = |error: &std::io::Error| error.kind() == ErrorKind::AlreadyExists;
    let (created, path) = attempts
        .find(|(created, _)| output.is_some() || !created.as_ref().is_err_and(is_taken))
        .expect("there is no end of numbers");
    created.map(|()| path.clone()).map_err(|error| {
        advice(
            format!("cannot create {}: {error}", quoted(&path)),
            "name another directory with -o",
        )
    })
}
