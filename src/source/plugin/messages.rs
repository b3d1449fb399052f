//! What the recorder and a plugin's process tell each other, each after its length.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::event::Metric;
use crate::spool::codec;

const MAX_LEN: usize = 4 << 20;

/// The one message to the process. It stops measuring when the connection ends.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub plugin: String,
    pub metrics: Vec<String>,
    pub interval: Duration,
    pub user: (u32, u32),
    pub clock: i32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// The channels, and the names that the plugin has refused.
    Ready(Vec<Metric>, Vec<String>),
    /// A problem, and its remedy.
    Failed(String, String),
    /// By the channel's position.
    Values(usize, Vec<(Time, u64)>),
    Done,
}

pub struct Connection {
    pub socket: UnixStream,
    /// The part of a message that came before a timeout.
    received: Vec<u8>,
}

impl Connection {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, received: Vec::new() }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut bytes = Vec::new();
        codec::append(&mut bytes, message);
        self.socket.write_all(&[&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.fill(4)?;
        let len = u32::from_le_bytes(self.received.as_chunks().0[0]) as usize;
        if len > MAX_LEN {
            return Err(ErrorKind::InvalidData.into());
        }
        self.fill(4 + len)?;
        codec::take(&mut &std::mem::take(&mut self.received)[4..])
            .ok_or(ErrorKind::InvalidData.into())
    }

    fn fill(&mut self, len: usize) -> io::Result<()> {
        let missing = len.saturating_sub(self.received.len());
        let read = (&self.socket).take(missing as u64).read_to_end(&mut self.received)?;
        if read < missing { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_damaged_reply_is_an_error_or_another_reply() {
        let receive = |bytes: &[u8]| {
            let (mut theirs, ours) = UnixStream::pair().unwrap();
            theirs.write_all(bytes).unwrap();
            drop(theirs);
            Connection::new(ours).receive::<Reply>()
        };
        let bytes = [5, 0, 0, 0, 2, 1, 1, 7, 9];
        assert_eq!(receive(&bytes).unwrap(), Reply::Values(1, vec![(Time(7), 9)]));
        assert!(mutations(&bytes).filter(|bytes| receive(bytes).is_err()).count() > 1000);
    }
}
