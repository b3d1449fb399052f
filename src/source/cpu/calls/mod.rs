//! System calls, from the two tracepoints that every call passes.

mod compat;
mod descriptors;
mod io;
mod names;

use std::ffi::CString;

use anyhow::Result;
use indicatif::HumanCount;
use rustc_hash::FxHashMap;

use self::io::{PosixIo, Transfer};
pub use self::names::SystemCall;
use super::thread_tracks::{ThreadInfo, ThreadTrack, ThreadTracks};
use super::{Config, SOURCE};
use crate::clock::Time;
use crate::event::{ActivityId, ActivityKind, AttributeId, Pid, Tid};
use crate::schema::{AttributeName, TrackName};
use crate::source::perf::{Field, Payload, Tracefs, Tracepoint};
use crate::spool::Sink;

/// What the exit of a call that replaced the registers has for a number, as `rt_sigreturn` does.
const UNNUMBERED: SystemCall = SystemCall(u64::MAX);
/// Results from here up are negated error numbers.
const FIRST_ERROR: u64 = -4095i64 as u64;
/// The kernel takes a filter of less than a page.
const MAX_FILTERED: usize = 200;

#[derive(Clone, Debug, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SystemCalls {
    All,
    Only(Vec<SystemCall>),
}

pub struct Points {
    pub entry: Tracepoint,
    pub exit: Tracepoint,
    /// The number and the arguments at the entry, and the number and the result at the exit.
    fields: [Field; 4],
}

impl Points {
    pub fn find() -> Result<Self> {
        let tracefs = Tracefs::open()?;
        let entry = tracefs.tracepoint("raw_syscalls:sys_enter")?;
        let exit = tracefs.tracepoint("raw_syscalls:sys_exit")?;
        let fields =
            [entry.field("id")?, entry.field("args")?, exit.field("id")?, exit.field("ret")?];
        Ok(Self { entry, exit, fields })
    }
}

/// Keeps the calls that nobody wants out of the rings.
pub fn filter(config: &Config) -> Option<CString> {
    let mut wanted = match &config.system_calls {
        Some(SystemCalls::All) => return None,
        Some(SystemCalls::Only(calls)) => calls.clone(),
        None => Vec::new(),
    };
    wanted.extend(io::effects().into_keys().filter(|_| config.posix_io));
    // The kernel cannot filter by the kind of program, so each number passes for both kinds.
    let narrow = compat::native_calls().into_iter().filter(|(_, native)| wanted.contains(native));
    let narrow: Vec<_> = narrow.map(|(number, _)| number).collect();
    wanted.extend(narrow);
    // Linux 4.18 refuses a negative number in a filter, so `UNNUMBERED` is not written out.
    let terms =
        Vec::from_iter(wanted.iter().map(|call| format!("id=={}", call.0)).chain(["id<0".into()]));
    CString::new(terms.join("||")).ok().filter(|_| terms.len() <= MAX_FILTERED)
}

struct Call {
    start: Time,
    number: SystemCall,
    is_32_bit: bool,
    /// Where its span goes, if it is to have one.
    thread_track: Option<ThreadTrack>,
    transfer: Option<Transfer>,
}

pub struct Calls {
    fields: [Field; 4],
    shown: Option<SystemCalls>,
    tracks: ThreadTracks,
    /// By the number, and whether it is a 32-bit program's.
    activities: FxHashMap<(SystemCall, bool), ActivityId>,
    native_calls: FxHashMap<SystemCall, SystemCall>,
    result: AttributeId,
    errno: AttributeId,
    count: u64,
    io: Option<PosixIo>,
    open: FxHashMap<Tid, Call>,
}

impl Calls {
    pub fn new(
        config: &Config,
        points: Points,
        tid_attribute: AttributeId,
        sink: &mut Sink,
    ) -> Self {
        Self {
            fields: points.fields,
            shown: config.system_calls.clone(),
            tracks: ThreadTracks::for_spans(TrackName::Syscalls, tid_attribute),
            activities: FxHashMap::default(),
            native_calls: compat::native_calls(),
            result: sink.attribute(AttributeName::SyscallResult),
            errno: sink.attribute(AttributeName::SyscallErrno),
            count: 0,
            io: config.posix_io.then(|| PosixIo::new(tid_attribute)),
            open: FxHashMap::default(),
        }
    }

    pub fn enter(
        &mut self,
        sink: &mut Sink,
        start: Time,
        thread_info: ThreadInfo<'_>,
        payload: Payload<'_>,
    ) {
        let read = |field: usize, index| self.fields[field].integer(payload.raw()?, index);
        let Some(number) = read(0, 0).map(SystemCall) else { return sink.lost(start, SOURCE, 1) };
        let arguments = [0, 1, 2, 3, 4].map(|index| read(1, index).unwrap_or(0));
        let is_32_bit = payload.is_32_bit();
        let native = if is_32_bit { self.native_calls.get(&number).copied() } else { Some(number) };
        let is_shown = self.shown.as_ref().is_some_and(|shown| match shown {
            SystemCalls::All => true,
            SystemCalls::Only(calls) => native.is_some_and(|call| calls.contains(&call)),
        });
        let thread_track = is_shown.then(|| self.tracks.thread_track(sink, thread_info));
        let transfer =
            self.io.as_mut().and_then(|io| io.enter(sink, start, thread_info, native?, arguments));
        if let Some(unended) = self
            .open
            .insert(thread_info.tid, Call { start, number, is_32_bit, thread_track, transfer })
        {
            self.close(sink, unended.start, unended, None);
        }
    }

    /// A new thread leaves a call that it never entered, and that has no span.
    pub fn exit(&mut self, sink: &mut Sink, time: Time, tid: Tid, payload: Payload<'_>) {
        let Some(call) = self.open.remove(&tid) else { return };
        let [number, result] = [2, 3].map(|field| self.fields[field].integer(payload.raw()?, 0));
        match number.map(SystemCall) {
            Some(number) if number == call.number => self.close(sink, time, call, result),
            Some(UNNUMBERED) => self.close(sink, time, call, None),
            _ => self.close(sink, call.start, call, None),
        }
    }

    fn close(&mut self, sink: &mut Sink, end: Time, call: Call, result: Option<u64>) {
        if let Some(thread_track) = call.thread_track {
            let name = if call.is_32_bit { compat::name } else { SystemCall::name };
            let define = || sink.activity(name(call.number), ActivityKind::Remark);
            let activity =
                *self.activities.entry((call.number, call.is_32_bit)).or_insert_with(define);
            let outcome = result.map(|result| match result {
                FIRST_ERROR.. => (self.errno, result.wrapping_neg()),
                _ => (self.result, result),
            });
            thread_track.span(sink, activity, (call.start, end), outcome);
            self.count += 1;
        }
        if let Some((io, transfer)) = self.io.as_mut().zip(call.transfer) {
            let moved = result.map(|result| if result < FIRST_ERROR { result } else { 0 });
            io.record(sink, (call.start, end), &transfer, moved);
        }
    }

    pub fn end_thread(&mut self, sink: &mut Sink, time: Time, tid: Tid) {
        if let Some(call) = self.open.remove(&tid) {
            self.close(sink, time, call, None);
        }
        self.tracks.release(tid);
        self.io.iter_mut().for_each(|io| io.tracks.release(tid));
    }

    pub fn end_program(&mut self, sink: &mut Sink, time: Time, pid: Pid) {
        self.io.iter_mut().for_each(|io| io.descriptors.close(sink, time, pid, 0..=u32::MAX));
    }

    /// Ends all calls at the last moment that they are known to have lasted to.
    pub fn end_all(&mut self, sink: &mut Sink, time: Time) {
        for call in std::mem::take(&mut self.open).into_values() {
            self.close(sink, time, call, None);
        }
        self.io.iter_mut().for_each(|io| io.descriptors.forget_all(sink, time));
    }

    pub fn finish(self, sink: &mut Sink) {
        if self.shown.is_some() {
            sink.remark("syscalls", HumanCount(self.count));
        }
        self.io.inspect(|io| io.summarize(sink));
    }
}
