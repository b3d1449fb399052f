//! Tells the process of `--live` when to take the terminal, and when to give it back.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// A terminal whose output is stopped must not hold up the trace.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The screen's end of the socket gets a byte when the recording begins, and then its end.
#[derive(Clone, Debug)]
pub struct ScreenLink(Arc<UnixStream>);

impl ScreenLink {
    pub fn new(socket: UnixStream) -> Self {
        Self(socket.into())
    }

    pub(super) fn open(&self) {
        // The user may have closed the screen already.
        let _ = (&*self.0).write_all(&[1]);
    }

    /// Returns once the screen is gone, so that what is printed next stays.
    pub fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Write).and(self.0.set_read_timeout(Some(TIMEOUT)));
        let _ = (&*self.0).read(&mut [0]);
    }
}
