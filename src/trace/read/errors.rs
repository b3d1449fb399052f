//! The errors of reading a trace.

use std::io;
use std::path::Path;

use anyhow::Error;

use crate::message::{advice, quoted};

/// What a visitor returns to stop reading early. It never reaches the user.
#[derive(Debug)]
pub struct StopReading;

impl std::fmt::Display for StopReading {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the reading was ended early")
    }
}

impl std::error::Error for StopReading {}

/// The error for a trace that cannot be read: it is damaged, unless the system ran out of
/// something.
#[cold]
pub(super) fn damaged(anchor: &Path, cause: &Error) -> Error {
    let errno = cause.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    let remedy = match errno {
        Some(libc::ENOMEM) => "allow more memory, with `ulimit` or in the batch job",
        Some(libc::EMFILE | libc::ENFILE) => "raise `ulimit -n`",
        Some(libc::EACCES) => "ask its owner to make all its files readable",
        _ => {
            return advice(
                format!("the trace {} is cut or damaged: {cause:#}", quoted(anchor)),
                "copy its whole directory again from where it was recorded, or record it again",
            );
        }
    };
    advice(format!("cannot read the trace {}: {cause:#}", quoted(anchor)), remedy)
}
