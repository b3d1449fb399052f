//! A trace: an archive, and the process that each of its locations, stacks and events belongs to.

use std::ops::Deref;
use std::path::Path;

use anyhow::Result;

use super::archive::Archive;
use super::definitions::Location;
use super::events::{Event, Thread};
use super::launches::{self, LaunchRank};
use super::processes::{Process, Processes};
use crate::schema::ProcessProperty;
use crate::trace::otf2::NONE;

pub struct Trace {
    archive: Archive,
    pub processes: Processes,
}

impl Deref for Trace {
    type Target = Archive;

    fn deref(&self) -> &Archive {
        &self.archive
    }
}

impl Trace {
    /// `path` is a trace directory or its anchor file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut archive = Archive::open(path)?;
        let mut processes = Processes::new(&archive)?;
        let launches = launches::assign(&archive, &mut processes);
        // A device's location can belong to a process that has no group, and so no rank in one.
        for location in &mut archive.definitions.locations {
            let process = processes.of_location(location).filter(|_| location.pid.is_some());
            let process = process.map(|id| &processes.all[id as usize]);
            location.rank = location.rank.or_else(|| process?.rank);
            location.launch = launches[location.process as usize].or_else(|| process?.launch);
        }
        Ok(Self { archive, processes })
    }

    /// The launch and the rank of a location, or else of a process that has events on it.
    pub fn rank_of(&self, location: &Location, process: Option<u32>) -> Option<LaunchRank> {
        let process = || self.process(process).and_then(|it| Some((it.launch, it.rank?)));
        location.rank.map(|rank| (location.launch, rank)).or_else(process)
    }

    /// The position among all processes of the one that an event belongs to.
    pub fn owner(&self, location: &Location, time: u64, event: &Event<'_>) -> Option<u32> {
        let (thread, time) = match *event {
            Event::Enter(span) | Event::Leave(span) => (span.thread, span.start),
            Event::Metric { thread, .. } | Event::Io { thread, .. } => (thread, time),
            Event::Sample { .. } | Event::Mpi(_) => (None, time),
        };
        self.processes.of_event(location, self.root(event.context()), thread, time)
    }

    /// The same for a stack on a location. `context` may be [`NONE`].
    pub fn owner_of_stack(&self, location: &Location, context: u32) -> Option<u32> {
        self.processes.of_event(location, self.root(context), None, 0)
    }

    /// The location's recording, if an earlier one has a process of the same host, name and pid.
    pub fn distinguishing_recording(&self, location: &Location) -> Option<u32> {
        self.processes.with_duplicate_pids.get(&location.recording).copied()
    }

    pub fn tid(&self, thread: Thread) -> Option<u32> {
        match thread {
            Thread::Root(root) => self.contexts[root as usize].tid,
            Thread::Tid(tid) => Some(tid),
        }
    }

    fn root(&self, context: u32) -> u32 {
        self.contexts.get(context as usize).map_or(NONE, |context| context.root)
    }

    pub fn process(&self, id: Option<u32>) -> Option<&Process> {
        id.map(|id| &self.processes.all[id as usize])
    }

    /// The pid of the process that started it.
    pub fn parent_of(&self, process: Option<u32>) -> Option<u32> {
        self.process_property(self.process(process)?, ProcessProperty::Parent)?.parse().ok()
    }

    pub fn process_property(&self, process: &Process, name: ProcessProperty) -> Option<&str> {
        process.properties(self)?.get(name.name()).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{ArchiveProperty, AttributeName, TrackKind};

    /// It is `launches spin 5 100` on an H100, as the first release wrote it.
    #[test]
    fn a_trace_of_format_version_1_is_read_as_often_as_asked() {
        let trace = Trace::open(Path::new("tests/fixtures/trace-1-gpu")).unwrap();
        assert_eq!(trace.property(ArchiveProperty::FormatVersion), Some("1"));
        let stream = trace.locations.iter().position(|l| l.kind == TrackKind::Stream).unwrap();
        assert_eq!(trace.locations[stream].device.as_deref(), Some("GPU0"));
        for _ in 0..2 {
            let mut spins = Vec::new();
            let read = trace.read(stream, |_, event| {
                if let Event::Leave(span) = event
                    && trace.region(span.region).name.starts_with("spin")
                {
                    let blocks = span.attributes.get(trace.attribute(AttributeName::GridX));
                    spins.push(((span.end - span.start) / 1_000_000, blocks));
                }
                Ok(())
            });
            assert_eq!((read.ok(), spins), (Some(()), vec![(100, Some(5))]));
        }
    }
}
