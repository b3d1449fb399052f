//! A compact copy of each thread's calls.
//!
//! A trace is read one location at a time, while a replay needs all ranks side by side.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::calls::Call;
use super::chunks::{CHUNK_LEN, Chunk, Chunks};
use crate::spool::codec;
use crate::trace::read::{Collective, Message, MpiRecord};

/// Calls are held back until the receives among them have completed, or until they are this many.
const FEW_CALLS: usize = 1 << 10;
const MANY_CALLS: usize = 1 << 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    Record(MpiRecord),
    /// A non-blocking receive starts, and will get this message. MPI matches receives in the order
    /// in which they start, but a trace names the message only where one completes.
    Post(Message),
    /// The same for a non-blocking collective, with its request.
    Join(Collective, u64),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Header {
    /// In the log, it counts from the end of the call before.
    pub start: u64,
    pub length: u64,
    /// The part of the length that lies between folded tests.
    pub outside: u64,
    pub site: u32,
    pub is_unfinished: bool,
    steps: usize,
}

impl Header {
    pub fn end(&self) -> u64 {
        self.start + self.length
    }
}

/// The calls of one thread.
pub struct Stream {
    pub location: usize,
    pub process: u32,
    /// What is added to its times, to make up for a wrong clock.
    pub shift: u64,
    chunks: Vec<Chunk>,
}

#[derive(Default)]
pub struct Log {
    pub streams: Vec<Stream>,
    /// Whether any call has a message or a collective, or never returned.
    pub has_records: bool,
    chunks: Chunks,
}

/// Adds one stream to a log.
pub struct Writer<'a> {
    log: &'a mut Log,
    stream: Stream,
    headers: Vec<Header>,
    steps: Vec<Step>,
    /// The position among the steps of each receive or collective that is under way.
    posted: FxHashMap<u64, usize>,
    bytes: Vec<u8>,
    last_end: u64,
}

impl Log {
    pub fn writer(&mut self, location: usize, process: u32) -> Writer<'_> {
        let (chunks, headers, steps, posted, bytes, last_end) = Default::default();
        let stream = Stream { location, process, shift: 0, chunks };
        Writer { log: self, stream, headers, steps, posted, bytes, last_end }
    }
}

impl Writer<'_> {
    pub fn add(&mut self, call: &Call<'_>) -> Result<()> {
        for &record in call.records {
            match record {
                MpiRecord::ReceivePosted(id) | MpiRecord::CollectivePosted(id) => {
                    _ = self.posted.insert(id, self.steps.len())
                }
                MpiRecord::Cancelled(id) => _ = self.posted.remove(&id),
                MpiRecord::Receive(message @ Message { request: Some(id), .. }) => {
                    if let Some(position) = self.posted.remove(&id) {
                        self.steps[position] = Step::Post(message);
                    }
                }
                MpiRecord::CollectiveComplete(collective, id) => {
                    if let Some(position) = self.posted.remove(&id) {
                        self.steps[position] = Step::Join(collective, id);
                    }
                }
                _ => {}
            }
            self.steps.push(Step::Record(record));
        }
        self.log.has_records |= call.is_unfinished || !call.records.is_empty();
        // An outer call of another tool's trace ends after those within it.
        let start = call.span.start.max(self.last_end);
        let length = call.span.end.saturating_sub(start);
        self.headers.push(Header {
            start: start - std::mem::replace(&mut self.last_end, start + length),
            length,
            outside: length.saturating_sub(call.ns),
            site: call.site,
            is_unfinished: call.is_unfinished,
            steps: call.records.len(),
        });
        let enough = if self.posted.is_empty() { FEW_CALLS } else { MANY_CALLS };
        if self.headers.len() >= enough { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let mut steps = self.steps.drain(..);
        for header in self.headers.drain(..) {
            codec::append(&mut self.bytes, &header);
            steps.by_ref().take(header.steps).for_each(|it| codec::append(&mut self.bytes, &it));
            if self.bytes.len() >= CHUNK_LEN {
                self.stream.chunks.push(self.log.chunks.push(&mut self.bytes)?);
            }
        }
        self.posted.clear();
        Ok(())
    }

    /// A thread without calls gets no stream.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        if !self.bytes.is_empty() {
            self.stream.chunks.push(self.log.chunks.push(&mut self.bytes)?);
        }
        self.log.streams.extend(Some(self.stream).filter(|stream| !stream.chunks.is_empty()));
        Ok(())
    }
}

/// The call that a stream is at.
#[derive(Default)]
pub struct Cursor {
    pub call: Header,
    pub steps: Vec<Step>,
    next_chunk: usize,
    bytes: Vec<u8>,
    position: usize,
}

impl Cursor {
    /// Moves to the next call. False at the stream's end.
    pub fn advance(&mut self, log: &Log, stream: usize) -> Result<bool> {
        if self.position == self.bytes.len() {
            let Some(&chunk) = log.streams[stream].chunks.get(self.next_chunk) else {
                return Ok(false);
            };
            if self.next_chunk == 0 {
                self.call.start = log.streams[stream].shift;
            }
            log.chunks.read(chunk, &mut self.bytes)?;
            (self.next_chunk, self.position) = (self.next_chunk + 1, 0);
        }
        let (mut rest, damaged) = (&self.bytes[self.position..], "a temporary file is damaged");
        let header: Header = codec::take(&mut rest).context(damaged)?;
        self.call = Header { start: self.call.end() + header.start, ..header };
        self.steps.clear();
        for _ in 0..header.steps {
            self.steps.push(codec::take(&mut rest).context(damaged)?);
        }
        self.position = self.bytes.len() - rest.len();
        Ok(true)
    }
}
