//! The ranges, marks, starts and stops that a program sends through `vesper.h` or the Python module.
//!
//! A program looks for a named pipe that is called after one of its ancestors, so its environment
//! need not change. It never waits for the pipe. `docs/scripting.md` has the format of the records.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use super::{Setup, Stop};
use crate::clock::Time;
use crate::event::{ActivityId, ActivityKind, Definition, Event, Owner, Pid, TrackId};
use crate::procfs;
use crate::schema::{Api, AttributeName, TrackName};
use crate::spool::Sink;

const PIPE_LEN: i32 = 1 << 20;
/// Waking the recorder costs the program time, so that happens at most this often.
const LEAST_PAUSE: Duration = Duration::from_millis(2);
const HEADER_LEN: usize = 24;
const MAX_NAME_LEN: usize = 1000;
/// Limits on the memory that a program can take here.
const MAX_THREADS: usize = 1 << 14;
const MAX_DEPTH: usize = 256;
const MAX_NAMES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Begin,
    End,
    Mark,
    Start,
    Stop,
}

#[derive(Debug, PartialEq)]
struct Record<'a> {
    /// On `CLOCK_MONOTONIC_RAW`.
    time: u64,
    pid: u32,
    tid: u32,
    kind: Kind,
    name: &'a [u8],
}

fn take<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    let (time, rest) = bytes.get(..HEADER_LEN)?.split_first_chunk()?;
    let [pid, tid, kind, len] =
        <[_; 4]>::try_from(rest.as_chunks().0).ok()?.map(u32::from_ne_bytes);
    let kinds = [Kind::Begin, Kind::End, Kind::Mark, Kind::Start, Kind::Stop];
    let (kind, len) =
        (*kinds.get(kind as usize)?, Some(len as usize).filter(|&len| len <= MAX_NAME_LEN)?);
    let name = &bytes.split_off(..HEADER_LEN + len)?[HEADER_LEN..];
    Some(Record { time: u64::from_ne_bytes(*time), pid, tid, kind, name })
}

/// It is removed when it is dropped.
struct Pipe {
    path: PathBuf,
    file: File,
    capacity: usize,
}

impl Pipe {
    fn create(command: Pid, user: Option<u32>) -> Result<Self> {
        let path = PathBuf::from(format!("/dev/shm/vesper-annotations-{command}"));
        // A recorder that was killed may have left one.
        let _ = fs::remove_file(&path);
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let file =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let mut pipe =
            Self { file: file.inspect_err(|_| _ = fs::remove_file(&path))?, path, capacity: 0 };
        std::os::unix::fs::fchown(&pipe.file, user, None)?;
        let enlarged = fcntl(&pipe.file, FcntlArg::F_SETPIPE_SZ(PIPE_LEN));
        pipe.capacity = enlarged.or_else(|_| fcntl(&pipe.file, FcntlArg::F_GETPIPE_SZ))? as usize;
        Ok(pipe)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// `user` runs the command, if that is not the recorder's user.
pub fn prepare(user: Option<u32>, setup: &mut Setup) {
    // The command may send records before the worker's thread runs.
    let program = Program { began: Time::now(), ..Program::default() };
    match setup.command.map(|command| Pipe::create(command, user)) {
        Some(Ok(pipe)) => {
            setup.add_worker("annotations", move |sink, stop| run(&pipe, program, sink, stop))
        }
        // Few programs would miss it, so this is only noted in the trace.
        Some(Err(error)) => setup.sink.define(Definition::Notice(format!(
            "the program's own ranges and marks are not recorded: no pipe in /dev/shm: {error}"
        ))),
        None => {}
    }
}

fn run(pipe: &Pipe, mut program: Program, sink: &mut Sink, stop: &Stop) -> Result<()> {
    let mut bytes = Vec::new();
    loop {
        let mut ready =
            [pipe.file.as_fd(), stop.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(&mut ready, if bytes.is_empty() { PollTimeout::NONE } else { 100u8.into() });
        let is_last = stop.is_requested();
        if ready[0].any() == Some(true) || is_last && !bytes.is_empty() {
            // Records are written whole, so one read of all that fits ends with a whole record.
            bytes.resize(pipe.capacity, 0);
            let len = (&pipe.file).read(&mut bytes).unwrap_or(0);
            let mut rest = &bytes[..len];
            std::iter::from_fn(|| take(&mut rest)).for_each(|it| program.handle(it, sink, stop));
            // A page of the pipe is full once the next record does not fit.
            if !rest.is_empty() || len > pipe.capacity / 4 * 3 {
                program.lose("came too fast", sink);
            }
        }
        if is_last {
            program.finish(sink);
            return Ok(());
        }
        sink.flush_if_due();
        std::thread::sleep(LEAST_PAUSE);
    }
}

#[derive(Default)]
struct Thread {
    track: Option<TrackId>,
    open: Vec<(ActivityId, Time)>,
    /// The open ranges past the limit.
    too_deep: u64,
}

#[derive(Default)]
struct Program {
    began: Time,
    threads: BTreeMap<(u32, u32), Thread>,
    names: BTreeMap<Vec<u8>, ActivityId>,
    marks: BTreeMap<u32, TrackId>,
    has_lost: bool,
}

fn owner(pid: u32) -> Owner {
    let program = procfs::stat(Pid(pid).main_thread()).map_or("<unknown>".into(), |stat| stat.name);
    Owner::Host { pid: Pid(pid), program }
}

fn span(
    sink: &mut Sink,
    track: TrackId,
    (activity, start): (ActivityId, Time),
    end: Time,
    is_open: bool,
) {
    let attributes =
        Vec::from_iter(is_open.then(|| (sink.attribute(AttributeName::Unfinished), 1)));
    sink.event(
        start,
        Event::Span {
            track,
            activity,
            nanoseconds: end.since(start),
            attributes: attributes.into(),
        },
    );
}

impl Program {
    fn handle(
        &mut self,
        Record { time, pid, tid, kind, name }: Record<'_>,
        sink: &mut Sink,
        stop: &Stop,
    ) {
        let time = Time::from_raw(time).min(Time::now()).max(self.began);
        match kind {
            Kind::Start | Kind::Stop => {
                sink.schedule().switch_at(time, kind == Kind::Start);
                stop.wake_sources();
            }
            _ if self.threads.len().max(self.marks.len()) >= MAX_THREADS => {
                self.lose("came from too many threads", sink)
            }
            Kind::Mark => {
                let activity = self.activity(name, sink);
                let track = *self
                    .marks
                    .entry(pid)
                    .or_insert_with(|| sink.track(TrackName::Marks, owner(pid)));
                let mark =
                    Event::Span { track, activity, nanoseconds: 0, attributes: Vec::new().into() };
                sink.event_even_if_paused(time, &mark);
            }
            Kind::Begin => {
                let (activity, thread) =
                    (self.activity(name, sink), self.threads.entry((pid, tid)).or_default());
                let name = TrackName::Ranges(Api::Vesper, Some(tid));
                thread.track.get_or_insert_with(|| sink.track(name, owner(pid)));
                match thread.open.len() {
                    ..MAX_DEPTH => thread.open.push((activity, time)),
                    _ => {
                        thread.too_deep += 1;
                        sink.lost(time, "annotations", 1);
                    }
                }
            }
            Kind::End => match self.threads.get_mut(&(pid, tid)) {
                Some(Thread { too_deep: count @ 1.., .. }) => *count -= 1,
                Some(Thread { track: Some(track), open, .. }) => {
                    open.pop().inspect(|&range| span(sink, *track, range, time, false));
                }
                // The range began in the parent of this process.
                _ => {}
            },
        }
    }

    fn activity(&mut self, name: &[u8], sink: &mut Sink) -> ActivityId {
        let has_room = self.names.len() < MAX_NAMES || self.names.contains_key(name);
        let name = if has_room { name } else { b"[too many names]" };
        let define = || sink.activity(&*String::from_utf8_lossy(name), ActivityKind::Range);
        *self.names.entry(name.into()).or_insert_with(define)
    }

    /// An end may be missing, so the open ranges would be matched with the wrong ones.
    fn lose(&mut self, cause: &str, sink: &mut Sink) {
        self.threads
            .values_mut()
            .for_each(|thread| (thread.open, thread.too_deep) = Default::default());
        if !std::mem::replace(&mut self.has_lost, true) {
            sink.incomplete(format_args!(
                "the program's own ranges and marks {cause}, so some are missing"
            ));
        }
    }

    fn finish(self, sink: &mut Sink) {
        let end = Time::now();
        for Thread { track, open, .. } in self.threads.into_values() {
            track.inspect(|&track| {
                open.into_iter().rev().for_each(|range| span(sink, track, range, end, true))
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Config;
    use crate::spool::spooled;
    use crate::symbols::Resolver;
    use crate::testing::mutations;

    #[test]
    fn a_range_that_ends_before_the_worker_runs_keeps_its_times() {
        let (pid, mut start) = (std::process::id(), Time(0));
        let events = spooled(|sink| {
            let (config, resolver) = (Config::default(), Resolver::discarding());
            let mut setup = Setup::new(&config, sink.sibling(), resolver, Some(Pid(pid)));
            prepare(None, &mut setup);
            start = Time::now();
            let record = |time: u64, kind: Kind| {
                let words = [pid, pid, kind as u32, 0].map(u32::to_ne_bytes);
                [&time.to_ne_bytes()[..], words.as_flattened()].concat()
            };
            let range = [record(start.0, Kind::Begin), record(start.0 + 1000, Kind::End)];
            fs::write(format!("/dev/shm/vesper-annotations-{pid}"), range.concat()).unwrap();
            std::thread::sleep(Duration::from_millis(1));
            let stop = Stop::new().unwrap();
            stop.request();
            (setup.workers.remove(0).run)(sink, &stop).unwrap();
        });
        assert!(
            matches!(events[..], [(time, Event::Span { nanoseconds: 1000, .. })] if time == start),
            "{events:?}"
        );
    }

    #[test]
    fn a_record_is_taken_whole_or_not_at_all() {
        let words = [7, 8, 2, 4].map(u32::to_ne_bytes);
        let bytes = [&9u64.to_ne_bytes()[..], words.as_flattened(), b"step"].concat();
        let expected = Record { time: 9, pid: 7, tid: 8, kind: Kind::Mark, name: b"step" };
        assert_eq!(take(&mut &bytes[..]), Some(expected));
        for damaged in mutations(&bytes) {
            let mut rest = &damaged[..];
            let taken = take(&mut rest).map_or(0, |record| HEADER_LEN + record.name.len());
            assert_eq!(taken + rest.len(), damaged.len());
        }
    }
}
