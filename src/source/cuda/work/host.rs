//! What a process's threads did on the host: calls of CUDA, and NVTX ranges.

use std::collections::BTreeMap;

use agent_channel::Corrupt;
use cuda_protocol::{Details, MemoryChange, Origin, RangeDetails};
use rustc_hash::FxHashMap;

use super::{MAX_TEXT_LEN, MAX_TRACKS, Program, SharedState};
use crate::event::{ActivityId, Owner, Pid, Tid, TrackId};
use crate::schema::{Api, AttributeName, TrackName};
use crate::source::agent::ThreadIds;
use crate::spool::Sink;

const MAX_OPEN_RANGES: usize = 1 << 16;

pub struct Host {
    tids: ThreadIds,
    calls: FxHashMap<u32, TrackId>,
    ranges: FxHashMap<u32, TrackId>,
    open: BTreeMap<u64, Range>,
}

struct Range {
    track: Option<TrackId>,
    activity: ActivityId,
    /// In the process's own time.
    start: u64,
    details: Details,
}

impl Host {
    pub fn new(pid: Pid) -> Self {
        let (calls, ranges, open) = Default::default();
        Self { tids: ThreadIds::new(pid), calls, ranges, open }
    }

    /// Our id for one of its threads.
    pub fn tid(&mut self, own: u32) -> Tid {
        self.tids.get(own)
    }
}

impl Program {
    pub(super) fn call(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        (thread, name): (u32, u32),
        (start, nanoseconds): (u64, u64),
        correlation: u32,
    ) -> Result<(), Corrupt> {
        let (activity, track) = (self.name(name)?, self.thread_track(sink, Api::Cuda, thread));
        shared.set([AttributeName::Correlation], [correlation]);
        shared.span(sink, track, activity, self.time(start), nanoseconds);
        Ok(())
    }

    /// A call that freed several allocations gets a further span, of no length, for each.
    pub(super) fn detailed_call(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        (thread, name): (u32, u32),
        (start, nanoseconds): (u64, u64),
        (origin, waits): (Origin, bool),
        memory: Option<MemoryChange>,
    ) -> Result<(), Corrupt> {
        let (activity, track) = (self.name(name)?, self.thread_track(sink, Api::Cuda, thread));
        let changes = memory.map_or_else(Vec::new, |change| self.memory.apply(change));
        let end = self.time(start.saturating_add(nanoseconds));
        self.set_origin(shared, sink, origin);
        shared.flag(AttributeName::Wait, waits);
        changes.first().inspect(|change| self.set_change(shared, sink, change));
        shared.span(sink, track, activity, self.time(start), nanoseconds);
        for change in changes.iter().skip(1) {
            self.set_change(shared, sink, change);
            shared.span(sink, track, activity, end, 0);
        }
        if !changes.is_empty() {
            self.write_totals(shared, sink, end);
        }
        Ok(())
    }

    pub(super) fn start_range(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        (thread, name): (u32, u32),
        start: u64,
        id: Option<u64>,
        details: Details,
    ) -> Result<(), Corrupt> {
        let (activity, track) = (self.name(name)?, self.thread_track(sink, Api::Nvtx, thread));
        match id {
            Some(id) if self.host.open.len() < MAX_OPEN_RANGES => {
                shared
                    .capture_range
                    .iter_mut()
                    .for_each(|it| it.note_range(activity, self.time(start), true, sink));
                self.host
                    .open
                    .insert(id, Range { track, activity, start, details: details.map(shortened) });
            }
            // A mark, or else a range that is counted as lost.
            _ => {
                set_details(shared, sink, details.map(shortened));
                _ = shared.span(sink, track.filter(|_| id.is_none()), activity, self.time(start), 0)
            }
        }
        Ok(())
    }

    /// An id that is not open is of a range that was counted as lost, or began in a parent.
    pub(super) fn end_range(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        id: u64,
        end: u64,
        latest: Details,
    ) {
        if let Some(Range { track, activity, start, details }) = self.host.open.remove(&id) {
            set_details(shared, sink, latest.map(shortened).or(details));
            shared.span(sink, track, activity, self.time(start), end.saturating_sub(start));
            shared
                .capture_range
                .iter_mut()
                .for_each(|it| it.note_range(activity, self.time(end), false, sink));
        }
    }

    pub(super) fn end_ranges(&mut self, shared: &mut SharedState, sink: &mut Sink, end: u64) {
        while let Some((&id, _)) = self.host.open.first_key_value() {
            shared.flag(AttributeName::Unfinished, true);
            self.end_range(shared, sink, id, end, None);
        }
    }

    /// The track of a thread's CUDA calls, or of its NVTX ranges.
    fn thread_track(&mut self, sink: &mut Sink, api: Api, thread: u32) -> Option<TrackId> {
        fn tracks(host: &mut Host, api: Api) -> &mut FxHashMap<u32, TrackId> {
            if api == Api::Cuda { &mut host.calls } else { &mut host.ranges }
        }
        let known = tracks(&mut self.host, api);
        if known.contains_key(&thread) || known.len() >= MAX_TRACKS {
            return known.get(&thread).copied();
        }
        let tid = Some(self.host.tid(thread)).filter(|&tid| tid != Tid::GONE).map(|tid| tid.0);
        let name = if api == Api::Cuda {
            TrackName::ApiCalls(api, tid)
        } else {
            TrackName::Ranges(api, tid)
        };
        let track = sink.track(name, Owner::Host { pid: self.pid, program: self.name.clone() });
        Some(*tracks(&mut self.host, api).entry(thread).or_insert(track))
    }
}

fn shortened(mut details: Box<RangeDetails>) -> Box<RangeDetails> {
    for text in [&mut details.category, &mut details.text] {
        text.truncate(text.floor_char_boundary(MAX_TEXT_LEN));
        text.shrink_to_fit();
    }
    details
}

fn set_details(shared: &mut SharedState, sink: &mut Sink, details: Details) {
    let Some(RangeDetails { category, number, text, nccl }) = details.as_deref() else { return };
    shared.set_text(AttributeName::Category, category, sink);
    shared.set_if(AttributeName::Payload, *number);
    shared.set_text(AttributeName::PayloadText, text, sink);
    if let Some(call) = nccl {
        shared.set_if(AttributeName::NcclCommunicator, call.communicator);
        shared.set(
            [AttributeName::NcclBytes, AttributeName::NcclGroup],
            [call.bytes, call.group.into()],
        );
    }
}
