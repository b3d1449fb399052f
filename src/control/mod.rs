//! How `vesper ctl` talks to a recorder.
//!
//! A request is a file in a directory next to the spool. The recorder removes the file once it has
//! carried the request out. Unlike a socket, this also reaches recorders on other nodes, through
//! the shared file system.

mod client;
mod server;

use std::fs;
use std::path::Path;

pub use client::{ask_to_sync, send, was_killed, watchable};
pub use server::{PendingRequest, Server};

/// The directory of requests. It exists in the trace directory while the recording runs.
const DIRECTORY: &str = "vesper.control";
const REQUEST_EXTENSION: &str = "request";
/// The most bytes that a mark's name may have.
pub const MAX_MARK_LEN: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Start,
    Stop,
    Mark(String),
    /// Flushes everything recorded so far to the spool.
    Snapshot,
    /// Sends the spool as it is to its file server.
    Sync,
}

impl Request {
    fn to_text(&self) -> String {
        match self {
            Self::Start => "start".into(),
            Self::Stop => "stop".into(),
            Self::Mark(name) => format!("mark {name}"),
            Self::Snapshot => "snapshot".into(),
            Self::Sync => "sync".into(),
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        match str::from_utf8(bytes).ok()? {
            "start" => Some(Self::Start),
            "stop" => Some(Self::Stop),
            "snapshot" => Some(Self::Snapshot),
            "sync" => Some(Self::Sync),
            text => Some(Self::Mark(text.strip_prefix("mark ")?.into())),
        }
    }
}

/// Removes the directory of requests from `trace`, if it is still there.
pub fn remove(trace: &Path) {
    // This follows no symbolic link. If it fails, what is left does no harm.
    let _ = fs::remove_dir_all(trace.join(DIRECTORY));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_request_is_read_only_as_it_was_written() {
        let mark = Request::Mark("stop\né".into());
        for request in [Request::Start, Request::Stop, Request::Snapshot, Request::Sync, mark] {
            let text = request.to_text();
            assert_eq!(Request::parse(text.as_bytes()), Some(request));
            for bytes in mutations(text.as_bytes()) {
                assert!(Request::parse(&bytes).is_none_or(|r| r.to_text().as_bytes() == bytes));
            }
        }
    }
}
