//! Writes blocks straight to a file, for a spool that is made from another.

use std::io::{self, Write};

use super::block::{self, HEADER_LEN, Kind};
use super::codec::{self, Timeline};
use super::{MAGIC, VERSION};
use crate::clock::Time;
use crate::event::{Definition, Event};

const BLOCK_LEN: usize = 64 << 10;

/// Records are gathered into blocks in their order. [`Self::flush`] writes them.
pub struct BlockWriter<W> {
    out: W,
    /// Sealed blocks, and then the open one.
    bytes: Vec<u8>,
    /// The kind of the open block, and where it starts.
    open: Option<(Kind, usize)>,
    timeline: Timeline,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(out: W) -> Self {
        let bytes = [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat();
        Self { out, bytes, open: None, timeline: Timeline::default() }
    }

    pub fn define(&mut self, definition: &Definition) {
        self.begin(Kind::Definitions);
        codec::append(&mut self.bytes, definition);
    }

    pub fn event(&mut self, kind: Kind, time: Time, event: &Event<'_>) {
        self.begin(kind);
        self.timeline.append(&mut self.bytes, time, event);
    }

    /// Adds the payload of a whole block.
    pub fn copy(&mut self, kind: Kind, payload: &[u8]) {
        self.seal();
        self.begin(kind);
        self.bytes.extend_from_slice(payload);
        self.seal();
    }

    /// Adds bytes that belong to no block, so that a reader counts them as damaged.
    pub fn add_damage(&mut self, len: u64) {
        if len > 0 {
            self.seal();
            self.bytes.resize(self.bytes.len() + len.min(block::MAX_PAYLOAD as u64) as usize, 0);
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.seal();
        self.out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    fn begin(&mut self, kind: Kind) {
        let has_room = |(open, start)| open == kind && self.bytes.len() - start < BLOCK_LEN;
        if !self.open.is_some_and(has_room) {
            self.seal();
            (self.open, self.timeline) = (Some((kind, self.bytes.len())), Timeline::default());
            self.bytes.extend([0; HEADER_LEN]);
        }
    }

    fn seal(&mut self) {
        if let Some((kind, start)) = self.open.take() {
            block::seal(kind, &mut self.bytes[start..]);
        }
    }
}
