//! Reads the intact blocks of a spool, and counts the bytes that are damaged.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::Result;

use super::block::{self, HEADER_LEN, Header, Kind};
use super::codec::{self, Timeline};
use super::{Events, FILE_HEADER_LEN, MAGIC, VERSION};
use crate::clock::Time;
use crate::event::Definition;
use crate::message::advice;

pub struct Reader<'a> {
    file: &'a File,
    len: u64,
    damaged_bytes: u64,
    is_growing: bool,
    /// Where [`Self::next_block`] goes on.
    position: u64,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a File) -> Result<Self> {
        let mut header = [0; FILE_HEADER_LEN];
        let found = file.read_exact_at(&mut header, 0).ok();
        let version = found.and_then(|()| header.strip_prefix(MAGIC)?.first_chunk());
        match version.copied().map(u32::from_le_bytes) {
            Some(VERSION) => {
                let (len, position) = (file.metadata()?.len(), FILE_HEADER_LEN as u64);
                Ok(Self { file, len, damaged_bytes: 0, is_growing: false, position })
            }
            Some(version) => Err(advice(
                format!("the spool has format {version}, and this Vesper reads format {VERSION}"),
                "recover it with a newer Vesper",
            )),
            None => Err(advice(
                "the file does not start like a spool",
                "if it is a copy, copy it again; if it is empty, nothing was recorded",
            )),
        }
    }

    /// Reads the spool of a running recording, whose last block may be incomplete.
    pub fn of_growing(file: &'a File) -> Result<Self> {
        Ok(Self { is_growing: true, ..Self::new(file)? })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Bytes that could not be read. The count is final after both passes.
    pub fn damaged_bytes(&self) -> u64 {
        self.damaged_bytes
    }

    /// The first pass.
    pub fn definitions(&mut self, mut visit: impl FnMut(Definition)) -> Result<()> {
        let mut latest = Time::default();
        let unframed = self.blocks(Kind::Definitions, |bytes, _, _| {
            while let Some(definition) = codec::take(bytes) {
                if let Definition::Clock(reading) = definition {
                    latest = reading.time;
                }
                visit(definition);
            }
            Ok(())
        })?;
        self.damaged_bytes += unframed;
        if self.is_growing {
            visit(Definition::Incomplete("it is a snapshot of a recording that went on".into()));
            visit(Definition::End(latest));
        }
        Ok(())
    }

    /// The second pass. Any part of a block that `visit` does not read counts as damaged.
    pub fn events(&mut self, mut visit: impl FnMut(&mut Events<'_>) -> Result<()>) -> Result<()> {
        self.blocks(Kind::Events, |bytes, position, follows_damage| {
            let timeline = Timeline::default();
            let mut events = Events { position, follows_damage, bytes, timeline };
            visit(&mut events)?;
            *bytes = events.bytes;
            Ok(())
        })?;
        Ok(())
    }

    pub(super) fn resumed_at(self, position: u64) -> Self {
        Self { position: position.max(self.position).min(self.len), ..self }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Reads the next intact block of any kind. A last block that is cut off is no damage.
    pub(super) fn next_block(&mut self, payload: &mut Vec<u8>) -> io::Result<Option<Kind>> {
        while let Some((start, header)) = self.next_header(self.position)? {
            let end = start + (HEADER_LEN + header.len) as u64;
            if end > self.len {
                break;
            }
            self.damaged_bytes += start - std::mem::replace(&mut self.position, end);
            payload.resize(header.len, 0);
            self.file.read_exact_at(payload, start + HEADER_LEN as u64)?;
            if crc32fast::hash(payload) == header.checksum {
                return Ok(Some(header.kind));
            }
            self.damaged_bytes += header.len as u64;
        }
        Ok(None)
    }

    /// The damaged bytes since the last call.
    pub(super) fn take_damage(&mut self) -> u64 {
        std::mem::take(&mut self.damaged_bytes)
    }

    /// Passes each intact payload of one kind to `consume`. Returns the number of bytes that belong
    /// to no block.
    fn blocks(
        &mut self,
        kind: Kind,
        mut consume: impl FnMut(&mut &[u8], u64, bool) -> Result<()>,
    ) -> Result<u64> {
        let (mut position, mut unframed) = (FILE_HEADER_LEN as u64, 0);
        let (mut payload, mut follows_damage) = (Vec::new(), false);
        while let Some((start, header)) = self.next_header(position)? {
            let end = start + (HEADER_LEN + header.len) as u64;
            if end > self.len {
                break;
            }
            unframed += start - position;
            follows_damage |= start > position;
            position = end;
            if header.kind == kind {
                payload.resize(header.len, 0);
                self.file.read_exact_at(&mut payload, start + HEADER_LEN as u64)?;
                let mut rest = payload.as_slice();
                if crc32fast::hash(rest) == header.checksum {
                    consume(&mut rest, position, std::mem::take(&mut follows_damage))?;
                }
                follows_damage |= !rest.is_empty();
                self.damaged_bytes += rest.len() as u64;
            }
        }
        Ok(unframed + if self.is_growing { 0 } else { self.len - position })
    }

    /// The first header at or after `position`.
    fn next_header(&self, mut position: u64) -> io::Result<Option<(u64, Header)>> {
        let mut window = vec![0; HEADER_LEN];
        while self.len - position >= HEADER_LEN as u64 {
            window.truncate((self.len - position).try_into().unwrap_or(usize::MAX));
            self.file.read_exact_at(&mut window, position)?;
            for candidate in window.windows(HEADER_LEN) {
                if let Some(header) = block::parse_header(candidate) {
                    return Ok(Some((position, header)));
                }
                position += 1;
            }
            window.resize(64 << 10, 0);
        }
        Ok(None)
    }
}
