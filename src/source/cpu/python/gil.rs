//! Spans for the times at which threads compete for the GIL. Their ends are those of readings.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::super::thread_tracks::{ThreadInfo, ThreadTrack, ThreadTracks};
use super::reading::{GilUse, Reading, Stack};
use crate::clock::Time;
use crate::event::{ActivityId, ActivityKind, AttributeId, StackId, ThreadStack, Tid};
use crate::schema::{AttributeName, TrackName, names};
use crate::spool::Sink;
use crate::symbols::Stacks;

/// A longer span is spooled in pieces, so that a snapshot or a kill finds most of it there.
const MAX_NANOSECONDS: u64 = 200_000_000;

struct Open {
    start: Time,
    /// When its last reading expires.
    expires: Time,
    gil: GilUse,
    stack: Arc<Stack>,
    stack_id: Option<StackId>,
    track: ThreadTrack,
}

pub struct GilSpans {
    tracks: ThreadTracks,
    /// Holding, and waiting.
    activities: [ActivityId; 2],
    stack_attribute: AttributeId,
    open: FxHashMap<Tid, Open>,
}

impl GilSpans {
    pub fn new(sink: &mut Sink, tid_attribute: AttributeId) -> Self {
        Self {
            tracks: ThreadTracks::for_spans(TrackName::Gil, tid_attribute),
            activities: [names::HOLDS_GIL, names::WAITS_FOR_GIL]
                .map(|name| sink.activity(name, ActivityKind::Remark)),
            stack_attribute: sink.attribute(AttributeName::PythonStack),
            open: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, sink: &mut Sink, stacks: &mut Stacks, reading: &Reading, program: &str) {
        let &Reading { pid, tid, start, expires, gil, ref stack, .. } = reading;
        if let Some(open) = self.open.get_mut(&tid)
            && open.gil == gil
            && Arc::ptr_eq(&open.stack, stack)
            && start.since(open.start) < MAX_NANOSECONDS
            && start <= open.expires
        {
            open.expires = expires;
            return;
        }
        self.end(sink, start, tid);
        if gil.is_competing() {
            let track = self.tracks.thread_track(sink, ThreadInfo { pid, tid, name: program });
            let python = stack.with_verified(usize::MAX);
            let stack_id = python.map(|python| stacks.with_python(sink, (&[], false), python).0);
            let stack = stack.clone();
            self.open.insert(tid, Open { start, expires, gil, stack, stack_id, track });
        }
    }

    fn end(&mut self, sink: &mut Sink, time: Time, tid: Tid) {
        let Some(Open { start, expires, gil, stack_id, track, .. }) = self.open.remove(&tid) else {
            return;
        };
        let activity = self.activities[usize::from(gil == GilUse::Awaited)];
        let stack = stack_id.map(|stack| (self.stack_attribute, ThreadStack(tid, stack).into()));
        track.span(sink, activity, (start, time.min(expires)), stack);
    }

    pub fn end_thread(&mut self, sink: &mut Sink, time: Time, tid: Tid) {
        self.end(sink, time, tid);
        self.tracks.release(tid);
    }

    pub fn finish(mut self, sink: &mut Sink, time: Time) {
        for tid in Vec::from_iter(self.open.keys().copied()) {
            self.end(sink, time, tid);
        }
    }
}
