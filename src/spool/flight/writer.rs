//! Writes a flight recorder's blocks into its segments, and turns those over.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::kept::Kept;
use super::sweep::{self, Needs};
use super::{DEFINITIONS, Keep, SEGMENTS, SegmentName};
use crate::clock::{self, Time};
use crate::event::{Definition, Event, Pid, TrackId};
use crate::schema::ArchiveProperty;
use crate::spool::block::{self, HEADER_LEN, Kind};
use crate::spool::block_writer::BlockWriter;
use crate::spool::cut::Cut;
use crate::spool::{Events, Schedule, codec};

/// Sources deliver late, so a definition outlives its last use by this long.
const GRACE_NS: i64 = 5_000_000_000;
/// Fewer bytes of definitions are not worth a sweep.
const LEAST_SWEPT: u64 = 64 << 10;

struct Segment {
    name: SegmentName,
    file: File,
    /// Without what it carries over.
    len: u64,
    /// Those that were running when it was opened.
    processes: FxHashSet<Pid>,
}

pub struct SegmentWriter {
    keep: Keep,
    /// The directory, and a path through its descriptor, which holds if it is moved.
    directory: (File, PathBuf),
    definitions: File,
    /// The length of that file, now and after the last sweep.
    definitions_len: (u64, u64),
    segments: VecDeque<Segment>,
    cut: Cut,
    /// The time of the latest event.
    latest: Time,
    ended_tracks: FxHashMap<TrackId, Time>,
    schedule: Arc<Schedule>,
}

impl SegmentWriter {
    /// `spool` is the file at `path`. It only says where the data is, until [`Self::finish`].
    pub fn create(spool: &File, path: &Path, keep: Keep, schedule: Arc<Schedule>) -> Result<Self> {
        let place = super::directory_of(path);
        let (mut note, name) = (BlockWriter::new(spool), place.file_name().unwrap_or_default());
        note.define(&Definition::Incomplete(format!(
            "the data of this flight recorder is in the directory {}, which is missing",
            name.display()
        )));
        fs::create_dir(&place)?;
        let directory = File::open(&place)?;
        let through = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd()));
        let definitions = File::create_new(through.join(DEFINITIONS))?;
        let mut head = BlockWriter::new(&definitions);
        if let Keep::Time(time) = keep {
            let (name, value) = (ArchiveProperty::KeepLastNs, clock::nanoseconds(time));
            head.define(&Definition::Property(name.to_string(), value.to_string()));
        }
        head.flush()?;
        let mut writer = Self {
            keep,
            directory: (directory, through),
            definitions,
            definitions_len: (0, 0),
            segments: VecDeque::new(),
            cut: Cut::at_end(),
            latest: Time(0),
            ended_tracks: FxHashMap::default(),
            schedule,
        };
        writer.open_segment(SegmentName { number: 0, opened: Time(0) })?;
        note.flush()?;
        Ok(writer)
    }

    /// Takes a sealed block.
    pub fn write(&mut self, block: &[u8]) -> Result<()> {
        let mut payload = &block[HEADER_LEN..];
        if block::parse_header(block).is_some_and(|header| header.kind == Kind::Definitions) {
            self.definitions.write_all(block)?;
            self.definitions_len.0 += block.len() as u64;
            std::iter::from_fn(|| codec::take(&mut payload)).for_each(|it| self.cut.define(&it));
        } else if let Some(segment) = self.segments.back_mut() {
            segment.file.write_all(block)?;
            segment.len += block.len() as u64;
            self.follow(Events::new(payload));
        }
        self.turn_over_if_due()
    }

    fn follow(&mut self, mut events: Events<'_>) {
        loop {
            events.skip_samples(|time| self.latest = self.latest.max(time));
            let Some((time, event)) = events.take() else { return };
            self.latest = self.latest.max(time);
            if let Event::TrackEnd { track } = event {
                self.ended_tracks.insert(track, time);
            }
            self.cut.pass(time, event, &mut |_, _| {});
        }
    }

    fn turn_over_if_due(&mut self) -> Result<()> {
        let now = Time::now().max(self.latest);
        let Some(newest) = self.segments.back() else { return Ok(()) };
        let is_due = match self.keep {
            Keep::Time(time) => {
                now.since(newest.name.opened) >= clock::nanoseconds(time / SEGMENTS)
            }
            Keep::Bytes(bytes) => newest.len >= bytes / u64::from(SEGMENTS),
        };
        if is_due {
            let opened = now.max(newest.name.opened).shifted(1);
            self.open_segment(SegmentName { number: newest.name.number + 1, opened })?;
        }
        while self.can_spare_oldest(now)
            && let Some(oldest) = self.segments.pop_front()
        {
            fs::remove_file(oldest.name.path(&self.directory.1))?;
        }
        let (len, swept) = self.definitions_len;
        if self.segments[0].name.number > 0 && len >= LEAST_SWEPT.max(2 * swept) {
            self.sweep()?;
        }
        Ok(())
    }

    fn can_spare_oldest(&self, now: Time) -> bool {
        match self.keep {
            Keep::Time(time) => (self.segments.get(1))
                .is_some_and(|next| now.since(next.name.opened) >= clock::nanoseconds(time)),
            Keep::Bytes(bytes) => {
                self.segments.len() > 2
                    && self.segments.iter().map(|it| it.len).sum::<u64>() > bytes
            }
        }
    }

    fn open_segment(&mut self, name: SegmentName) -> io::Result<()> {
        let file = self.create_whole(&name.path(&self.directory.1), |file| {
            let mut head = BlockWriter::new(file);
            self.cut.carried().iter().for_each(|event| head.event(Kind::Carried, Time(0), event));
            for &track in self.ended_tracks.keys() {
                head.event(Kind::Carried, Time(0), &Event::TrackEnd { track });
            }
            head.flush()
        })?;
        self.segments.push_back(Segment { name, file, len: 0, processes: self.cut.processes() });
        self.schedule.count_turnover();
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        let oldest = &self.segments[0];
        let before = oldest.name.opened.shifted(-GRACE_NS);
        let ended = self.ended_tracks.extract_if(|_, time| *time < before);
        let ended_tracks = ended.map(|(track, _)| track).collect();
        let needs = Needs { before, processes: &oldest.processes, ended_tracks };
        let swept = self.create_whole(&self.directory.1.join(DEFINITIONS), |file| {
            sweep::copy(&self.definitions, &needs, file).map_err(io::Error::other)
        })?;
        let len = swept.metadata()?.len();
        (self.definitions, self.definitions_len) = (swept, (len, len));
        Ok(())
    }

    /// A file that gets its name only once `fill` has written its beginning.
    fn create_whole(
        &self,
        path: &Path,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<File> {
        let draft = self.directory.1.join("draft");
        let file = File::create_new(&draft)?;
        fill(&file).and_then(|()| fs::rename(&draft, path)).map(|()| file)
    }

    /// Makes `spool` an ordinary spool of what is kept, and removes the segments.
    pub fn finish(self, mut spool: &File, failure: Option<String>) -> Result<()> {
        let segments = self.segments.into_iter().map(|it| (it.name, it.file)).collect();
        spool.set_len(0).and_then(|()| spool.rewind())?;
        Kept { definitions: self.definitions, segments }.write(spool, failure)?;
        // The segments are the only copy until this is on the disk.
        spool.sync_data()?;
        let place = fs::read_link(&self.directory.1)?;
        Ok(super::remove(&place.with_extension(""))?)
    }
}
