//! Reads the spool of a running recording as it grows, whether or not that is a flight recorder.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Reader;
use super::block::Kind;
use super::flight::{self, DEFINITIONS, SegmentName};

/// One call of [`Follower::poll`] reads about this much.
const MOST_BYTES: usize = 32 << 20;

pub enum Update<'a> {
    /// The payload of a block of definitions.
    Definitions(&'a [u8]),
    Events(&'a [u8]),
    /// Those that are still needed come again.
    ForgetDefinitions,
    /// Events were missed. What is carried over them comes next.
    ForgetEvents,
}

/// A file, and how far it has been read.
struct Tail(File, u64);

pub struct Follower {
    path: PathBuf,
    /// The spool, or a flight recorder's definitions.
    main: Option<Tail>,
    /// With whether what it carries over is wanted.
    segment: Option<(SegmentName, Tail, bool)>,
    payload: Vec<u8>,
}

impl Follower {
    pub fn new(spool: &Path) -> Self {
        Self { path: spool.into(), main: None, segment: None, payload: Vec::new() }
    }

    /// Visits what is new. Returns false if there is more of it.
    pub fn poll(&mut self, mut visit: impl FnMut(Update<'_>)) -> Result<bool> {
        let directory = flight::directory_of(&self.path);
        // Opening a file anew also makes an NFS client ask for its length.
        let (file, has_segments) = match flight::open(&directory.join(DEFINITIONS)) {
            Ok(file) => (file, true),
            // The recording is ending.
            Err(_) if self.segment.is_some() => return Ok(true),
            Err(_) => (File::open(&self.path)?, false),
        };
        let inode = |file: &File| file.metadata().map(|found| found.ino()).ok();
        self.main.take_if(|main| inode(&main.0) != inode(&file));
        let main = self.main.get_or_insert_with(|| {
            visit(Update::ForgetDefinitions);
            Tail(file, 0)
        });
        let is_current = main.read(false, &mut self.payload, &mut visit)?;
        if !is_current || !has_segments {
            return Ok(is_current);
        }
        // A segment is whole once a later one exists, so they are listed before it is read.
        let names = SegmentName::list(&directory);
        loop {
            let mut next = names.iter().rev().nth(1).or(names.last()).map(|&name| (name, true));
            if let Some((name, tail, wants_carried)) = &mut self.segment {
                let _ = flight::open(&name.path(&directory));
                if !tail.read(*wants_carried, &mut self.payload, &mut visit)? {
                    return Ok(false);
                }
                let later = names.iter().find(|later| later.number > name.number);
                next = later.map(|&later| (later, later.number > name.number + 1));
            }
            let Some((name, wants_carried)) = next else { return Ok(true) };
            let Ok(file) = flight::open(&name.path(&directory)) else { return Ok(true) };
            if wants_carried {
                visit(Update::ForgetEvents);
            }
            self.segment = Some((name, Tail(file, 0), wants_carried));
        }
    }
}

impl Tail {
    /// Returns whether it has reached the end.
    fn read(
        &mut self,
        wants_carried: bool,
        payload: &mut Vec<u8>,
        visit: &mut impl FnMut(Update<'_>),
    ) -> Result<bool> {
        let (mut reader, mut bytes) = (Reader::new(&self.0)?.resumed_at(self.1), 0);
        while bytes < MOST_BYTES
            && let Some(kind) = reader.next_block(payload)?
        {
            bytes += payload.len();
            match kind {
                Kind::Definitions => visit(Update::Definitions(payload)),
                Kind::Carried if !wants_carried => {}
                Kind::Events | Kind::Carried => visit(Update::Events(payload)),
            }
        }
        self.1 = reader.position();
        Ok(bytes < MOST_BYTES)
    }
}
