//! Carries out the requests of `vesper ctl` in the recorder.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::pauses::Pauses;
use super::user::{User, with_fs_ids};
use crate::clock::Time;
use crate::control::{PendingRequest, Request, Server};
use crate::event::{ActivityKind, Event, Owner, Pid, TrackId};
use crate::schema::TrackName;
use crate::source::Stop;
use crate::spool::{self, Sink, flight};

/// After this long, everything recorded so far has passed through all buffers into the spool.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// A snapshot does not wait longer than this for the names of functions.
const SYMBOLS_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Requests<'a> {
    server: Option<Server>,
    spool_path: PathBuf,
    user: Option<&'a User>,
    /// The process under which marks appear in the trace.
    pid: Pid,
    marks: Option<TrackId>,
    snapshot: Option<Snapshot>,
}

struct Snapshot {
    pending: PendingRequest,
    /// Alive while a source or the symbol resolver is still working for the snapshot.
    work: Weak<()>,
    asked: Instant,
    last_busy: Instant,
}

impl<'a> Requests<'a> {
    /// If this fails, the recording goes on without `vesper ctl`.
    pub fn open(directory: &Path, user: Option<&'a User>, pid: Pid, sink: &mut Sink) -> Self {
        let server = with_fs_ids(user, || Ok(Server::create(directory)?))
            .inspect_err(|e| sink.notice(format_args!("`vesper ctl` will not work: {e:#}")));
        let spool_path = directory.join(spool::FILE_NAME);
        Self { server: server.ok(), spool_path, user, pid, marks: None, snapshot: None }
    }

    pub fn serve(&mut self, pauses: &mut Pauses, stop: &Stop, spool: &File, sink: &mut Sink) {
        let user = self.user;
        // This cannot fail: switching to the user's ids has worked before.
        let _: Result<()> = with_fs_ids(user, || {
            for pending in self.server.as_mut().map(Server::collect).unwrap_or_default() {
                self.act(pending, pauses, stop, spool, sink);
            }
            if let Some(snapshot) = self.snapshot.take_if(Snapshot::is_ready) {
                self.sync(spool);
                snapshot.pending.answer();
            }
            Ok(())
        });
    }

    /// Another node sees only what the file server has.
    fn sync(&self, spool: &File) {
        let _ = spool.sync_data();
        flight::sync(&self.spool_path);
    }

    fn act(
        &mut self,
        pending: PendingRequest,
        pauses: &mut Pauses,
        stop: &Stop,
        spool: &File,
        sink: &mut Sink,
    ) {
        match &pending.request {
            Request::Sync => {
                self.sync(spool);
                pending.answer();
            }
            Request::Start | Request::Stop => {
                pauses.switch(pending.request == Request::Start);
                stop.wake_sources();
                pending.answer();
            }
            Request::Mark(name) => {
                let time = Time::now();
                if pending.answer() {
                    self.mark(time, name, sink);
                }
            }
            // A second snapshot stays pending until the first is done.
            Request::Snapshot if self.snapshot.is_some() => {}
            Request::Snapshot => {
                let (work, now) = (stop.ask_for_snapshot(), Instant::now());
                self.snapshot = Some(Snapshot { pending, work, asked: now, last_busy: now });
            }
        }
    }

    pub fn mark(&mut self, time: Time, name: &str, sink: &mut Sink) {
        let owner = Owner::Thread { pid: self.pid, program: "vesper".into() };
        let track = *self.marks.get_or_insert_with(|| sink.track(TrackName::Marks, owner));
        let (activity, attributes) = (sink.activity(name, ActivityKind::Remark), Vec::new().into());
        sink.event_even_if_paused(
            time,
            &Event::Span { track, activity, nanoseconds: 0, attributes },
        );
        sink.flush();
    }
}

impl Snapshot {
    fn is_ready(&mut self) -> bool {
        if self.work.strong_count() > 0 && self.asked.elapsed() < SYMBOLS_TIMEOUT {
            self.last_busy = Instant::now();
        }
        self.last_busy.elapsed() >= DRAIN_TIME
    }
}
