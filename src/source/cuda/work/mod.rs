//! Turns an agent's messages into spans. They come from the user's process, and are not trusted.

mod capture_range;
mod code;
mod host;
mod memory;
mod shared;
mod sms;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use agent_channel::Corrupt;
use cuda_protocol::{MAX_DEFINITIONS, MAX_NAME_LEN, Message, NameKind, Origin, SmLimits, Work};
use rustc_hash::FxHashMap;

pub use self::capture_range::Trigger;
use self::code::Code;
use self::host::Host;
use self::memory::Memory;
pub use self::shared::{SharedState, Target};
use self::shared::{copy_name, migration_name};
use crate::clock::{self, Time};
use crate::event::*;
use crate::procfs;
use crate::schema::{AttributeName, NodeProperty, TrackName, names};
use crate::spool::Sink;

/// Limits on the memory and the notices that one process can cause.
const MAX_TRACKS: usize = 1 << 16;
const MAX_NOTICES: usize = 4;
const MAX_TEXT_LEN: usize = 500;

/// A track of one process on one device.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TrackKey {
    Stream(u32),
    Migrations,
    Windows,
    Sm(u32),
    Warps,
    PcSamples,
    Gaps,
}

#[derive(Clone, Copy)]
enum Name {
    Activity(ActivityId),
    RangePath(TextId),
}

/// One process that uses CUDA or NVTX.
pub struct Program {
    pub pid: Pid,
    name: String,
    /// The offset from its time namespace to ours.
    clock_offset: i64,
    /// For each of its CUDA device numbers, the position among our GPUs.
    devices: Vec<Option<usize>>,
    names: Vec<Name>,
    host: Host,
    memory: Memory,
    code: Code,
    tracks: FxHashMap<(u32, TrackKey), TrackId>,
    /// By device: since when its SMs are watched, in the process's own time.
    windows: BTreeMap<u32, u64>,
    /// Since when its agent leaves out GPU work to keep a budget, in the process's own time.
    unwatched_since: Option<u64>,
    /// What its agent has cost it, and the fixed part of that, in nanoseconds.
    cost: (u64, u64),
    /// The end of the latest work that it has reported, on its own clock.
    last_heard: Option<u64>,
    /// When it was found, on our clock.
    found: Time,
    /// Whether the agent has left CUPTI to the program.
    is_detached: bool,
    has_failed: bool,
    notices: usize,
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.pid)
    }
}

impl Program {
    pub fn new(pid: Pid) -> Self {
        let offsets = clock::namespace_offset("self").zip(clock::namespace_offset(pid));
        Self {
            pid,
            name: procfs::stat(pid.main_thread()).map_or("<unknown>".into(), |stat| stat.name),
            clock_offset: offsets.map_or(0, |(ours, theirs)| ours.saturating_sub(theirs)),
            devices: Vec::new(),
            names: Vec::new(),
            host: Host::new(pid),
            memory: Memory::default(),
            code: Code::new(pid),
            tracks: FxHashMap::default(),
            windows: BTreeMap::new(),
            unwatched_since: None,
            cost: (0, 0),
            last_heard: None,
            found: Time::now(),
            is_detached: false,
            has_failed: false,
            notices: 0,
        }
    }

    pub fn handle(
        &mut self,
        message: Message<'_>,
        shared: &mut SharedState,
        sink: &mut Sink,
    ) -> Result<(), Corrupt> {
        let short = |text: &'_ str| text[..text.floor_char_boundary(MAX_TEXT_LEN)].to_owned();
        match message {
            Message::Devices(uuids) => {
                self.devices = uuids
                    .iter()
                    .map(|uuid| shared.gpus.iter().position(|gpu| gpu.uuid == *uuid))
                    .collect();
                shared.has_seen_cuda = true;
            }
            Message::Name(kind, name) => self.define_name(shared, sink, kind, name)?,
            Message::Limits(device, limits) => {
                self.gpu(shared, device).inspect(|gpu| define_limits(sink, gpu.id, limits));
            }
            Message::Graph(work, name) => {
                let graph = self.name(name)?;
                self.span(shared, sink, TrackKey::Stream(work.stream), work, graph);
            }
            Message::Migration(work, direction, bytes) => {
                let activity = shared.activity(migration_name(direction), ActivityKind::Copy, sink);
                shared.set([AttributeName::Bytes], [bytes]);
                self.span(shared, sink, TrackKey::Migrations, work, activity);
            }
            Message::PageFaults { time, on_gpus, on_cpus } => {
                self.page_faults(shared, sink, self.time(time), [on_gpus, on_cpus])
            }
            Message::Kernel(work, launch) | Message::Stamped(work, launch) => {
                let kernel = self.name(launch.name)?;
                shared.set_shape(&launch);
                shared.flag(AttributeName::Stamped, matches!(message, Message::Stamped(..)));
                self.span(shared, sink, TrackKey::Stream(work.stream), work, kernel);
            }
            Message::Copy(work, _, bytes)
            | Message::PageableCopy(work, _, bytes)
            | Message::Memset(work, bytes) => {
                let transfer = match message {
                    Message::Copy(_, direction, _) | Message::PageableCopy(_, direction, _) => {
                        shared.activity(copy_name(direction), ActivityKind::Copy, sink)
                    }
                    _ => shared.activity("memset", ActivityKind::Memset, sink),
                };
                shared.set([AttributeName::Bytes], [bytes]);
                shared.flag(AttributeName::Pageable, matches!(message, Message::PageableCopy(..)));
                self.span(shared, sink, TrackKey::Stream(work.stream), work, transfer);
            }
            Message::Failure(reason) => self.fail(sink, &short(reason)),
            Message::Notice(text) => {
                self.notices += 1;
                if self.notices <= MAX_NOTICES {
                    sink.notice(format_args!("{self}: {}", short(text)));
                }
            }
            Message::Probed(work, launch, probe) => {
                self.probed(shared, sink, work, &launch, probe)?
            }
            Message::Residence(work, residence) => {
                self.residence(shared, sink, work, &residence)?
            }
            Message::Warp(work, warp) => self.warp(shared, sink, work, &warp),
            Message::Window { device, time, is_open } => {
                self.window(shared, sink, device, time, is_open)
            }
            Message::Mapping(line) => self.code.map(shared, line),
            Message::PythonLine { function, file, line } => {
                self.code.add_python_line(shared, sink, function, (file, line))?
            }
            Message::Stack { thread, addresses, python, is_whole } => {
                let tid = self.host.tid(thread);
                self.code.add_stack(shared, sink, tid, (&addresses, is_whole), &python)?
            }
            Message::Place { function, file, line, stall } => {
                self.code.add_place(shared, sink, function, (file, line), stall)?
            }
            Message::PcSamples { device, time, place, count } => {
                self.pc_samples(shared, sink, (device, time), place, count)?
            }
            Message::Call { thread, name, start, nanoseconds, correlation } => {
                self.call(shared, sink, (thread, name), (start, nanoseconds), correlation)?
            }
            Message::DetailedCall { thread, name, start, nanoseconds, origin, waits, memory } => {
                let (call, interval) = ((thread, name), (start, nanoseconds));
                self.detailed_call(shared, sink, call, interval, (origin, waits), memory)?
            }
            Message::RangeStart { thread, name, time, id, details } => {
                self.start_range(shared, sink, (thread, name), time, id, details)?
            }
            Message::RangeEnd { id, time, details } => {
                self.end_range(shared, sink, id, time, details)
            }
            Message::Profiler { time, is_on } => self.switch_profiler(shared, sink, time, is_on),
            Message::Watching { time, is_on: true } => {
                self.end_unwatched(shared, sink, time, false)
            }
            Message::Watching { time, is_on: false } => {
                _ = self.unwatched_since.get_or_insert(time)
            }
            Message::Cost { total, fixed } => self.cost = (total, fixed.min(total)),
            Message::Detached => {
                (self.is_detached, shared.are_counters_wanted) = (true, true);
                self.fail(
                    sink,
                    "it uses CUPTI itself, as torch.profiler does, so Vesper detached from CUPTI",
                );
            }
            Message::Reattached(time) if std::mem::take(&mut self.is_detached) => {
                self.gap(shared, sink, time)
            }
            Message::Reattached(_) => return Err(Corrupt),
        }
        Ok(())
    }

    /// After the last message. Unless it `is_whole`, its latest work may be missing.
    pub fn end(&mut self, is_whole: bool, shared: &mut SharedState, sink: &mut Sink) {
        for (device, start) in self.windows.clone() {
            self.window(shared, sink, device, self.last_heard.unwrap_or(start), false);
        }
        let now = self.own_time(Time::now().min(shared.end));
        if self.is_detached || !is_whole {
            self.gap(shared, sink, now);
        }
        self.end_unwatched(shared, sink, now, true);
        self.end_ranges(shared, sink, now);
        self.switch_profiler(shared, sink, now, false);
        shared.cost.total += self.cost.0 as f64;
        shared.cost.fixed += self.cost.1 as f64;
        shared.cost.lifetime += self.time(now).since(self.found) as f64;
    }

    fn switch_profiler(&self, shared: &mut SharedState, sink: &Sink, time: u64, is_on: bool) {
        let ranges = shared.capture_range.iter_mut();
        ranges.for_each(|range| range.note_profiler(self.pid, self.time(time), is_on, sink));
    }

    /// Marks the time that was not watched, on each GPU that it has used.
    fn end_unwatched(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        end: u64,
        is_last: bool,
    ) {
        let Some(start) = self.unwatched_since.take() else { return };
        let activity = shared.activity(names::NOT_WATCHED, ActivityKind::Remark, sink);
        for device in BTreeSet::from_iter(self.tracks.keys().map(|key| key.0)) {
            shared.flag(AttributeName::Unfinished, is_last);
            self.span(shared, sink, TrackKey::Gaps, interval_on(device, start, end), activity);
        }
    }

    /// Marks the time from its last known work until `end`, on each GPU that it can see.
    fn gap(&mut self, shared: &mut SharedState, sink: &mut Sink, end: u64) {
        let start = self.last_heard.unwrap_or(self.own_time(self.found));
        let activity = shared.activity("GPU work not recorded", ActivityKind::Remark, sink);
        for device in 0..self.devices.len() as u32 {
            self.span(shared, sink, TrackKey::Gaps, interval_on(device, start, end), activity);
        }
    }

    fn define_name(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        kind: NameKind,
        name: &[u8],
    ) -> Result<(), Corrupt> {
        let name = text(name, self.names.len())?;
        let Some(kind) = activity_kind(kind) else {
            self.names.push(Name::RangePath(sink.text(name)));
            return Ok(());
        };
        let activity = sink.activity(name.as_str(), kind);
        self.names.push(Name::Activity(activity));
        shared.capture_range.iter_mut().for_each(|range| range.note_name(activity, &name));
        Ok(())
    }

    fn name(&self, number: u32) -> Result<ActivityId, Corrupt> {
        match self.names.get(number as usize) {
            Some(&Name::Activity(activity)) => Ok(activity),
            _ => Err(Corrupt),
        }
    }

    fn gpu<'a>(&self, shared: &'a SharedState, device: u32) -> Option<&'a Target> {
        self.devices.get(device as usize)?.map(|position| &shared.gpus[position])
    }

    /// Gives the next span the attributes that say where it comes from.
    fn set_origin(&mut self, shared: &mut SharedState, sink: &mut Sink, origin: Origin) {
        let Origin { correlation, stack, is_stack_reused, ranges, nccl_group } = origin;
        let stack = stack.and_then(|number| self.code.stack(shared, sink, number, is_stack_reused));
        shared.set_if(AttributeName::Correlation, (correlation != 0).then_some(correlation.into()));
        shared.set_if(AttributeName::LaunchStack, stack);
        if let Some(Name::RangePath(path)) = ranges.and_then(|it| self.names.get(it as usize)) {
            shared.set([AttributeName::Ranges], [path.0]);
        }
        shared.set_if(AttributeName::NcclGroup, (nccl_group != 0).then_some(nccl_group.into()));
    }

    fn time(&self, own: u64) -> Time {
        Time::from_raw(own.saturating_add_signed(self.clock_offset))
    }

    fn own_time(&self, time: Time) -> u64 {
        let own_now = nix::time::ClockId::CLOCK_MONOTONIC_RAW.now().map(Duration::from);
        let own_now = clock::nanoseconds(own_now.unwrap_or_default())
            .saturating_sub_signed(self.clock_offset);
        own_now.saturating_sub(Time::now().since(time))
    }

    fn fail(&mut self, sink: &mut Sink, reason: &str) {
        if !std::mem::replace(&mut self.has_failed, true) {
            sink.incomplete(format_args!("GPU work of {self} is missing: {reason}"));
        }
    }

    /// Writes a span with the attributes that were set for it.
    fn span(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        key: TrackKey,
        work: Work,
        activity: ActivityId,
    ) {
        shared.flag(AttributeName::LaunchOnly, work.nanoseconds.is_none());
        if let TrackKey::Stream(_) = key {
            self.set_origin(shared, sink, work.origin);
        }
        let nanoseconds = work.nanoseconds.unwrap_or(0);
        let track = self.track(shared, sink, work.device, key);
        if shared.span(sink, track, activity, self.time(work.start), nanoseconds) {
            self.last_heard = self.last_heard.max(Some(work.start.saturating_add(nanoseconds)));
        }
    }

    fn track(
        &mut self,
        shared: &SharedState,
        sink: &mut Sink,
        device: u32,
        key: TrackKey,
    ) -> Option<TrackId> {
        if let Some(&track) = self.tracks.get(&(device, key)) {
            return Some(track);
        }
        let Some(gpu) = self.gpu(shared, device) else {
            self.fail(sink, &format!("its device {device} is none of the GPUs that NVML lists"));
            return None;
        };
        let gpu = Some(gpu).filter(|_| self.tracks.len() < MAX_TRACKS)?;
        let (pid, program) = (self.pid, self.name.clone());
        let part = |rank| Owner::Part { device: gpu.id, pid, program: program.clone(), rank };
        let whole = Owner::Process { device: gpu.id, pid, program: program.clone() };
        let (name, owner) = match key {
            TrackKey::Stream(id) => (TrackName::Stream(&gpu.name, id), whole),
            TrackKey::Migrations => (TrackName::Migrations(&gpu.name), whole),
            TrackKey::Windows => (TrackName::SmWindows(&gpu.name), part(0)),
            TrackKey::Sm(sm) => (TrackName::Sm(&gpu.name, sm), part(sm.saturating_add(1))),
            TrackKey::Warps => (TrackName::Warps(&gpu.name), part(u32::MAX)),
            TrackKey::PcSamples => (TrackName::DeviceSamples(&gpu.name), whole),
            TrackKey::Gaps => (TrackName::NotRecorded(&gpu.name), whole),
        };
        let track = sink.track(name, owner);
        self.tracks.insert((device, key), track);
        Some(track)
    }
}

/// An interval on a device that is not a kernel or a copy.
fn interval_on(device: u32, start: u64, end: u64) -> Work {
    let nanoseconds = Some(end.saturating_sub(start));
    Work { device, stream: 0, start, nanoseconds, origin: Origin::default() }
}

fn activity_kind(kind: NameKind) -> Option<ActivityKind> {
    match kind {
        NameKind::Kernel => Some(ActivityKind::Kernel),
        NameKind::Graph => Some(ActivityKind::Graph),
        NameKind::Call => Some(ActivityKind::CudaCall),
        NameKind::Annotation => Some(ActivityKind::Annotation),
        NameKind::RangePath => None,
    }
}

fn define_limits(sink: &mut Sink, gpu: DeviceId, limits: SmLimits) {
    for (property, value) in [
        (NodeProperty::SmThreads, limits.threads),
        (NodeProperty::SmBlocks, limits.blocks),
        (NodeProperty::SmRegisters, limits.registers),
        (NodeProperty::SmSharedMemory, limits.shared_memory),
        (NodeProperty::ReservedSharedMemory, limits.reserved_shared_memory),
    ] {
        sink.define(Definition::DeviceProperty(gpu, property.to_string(), value.to_string()));
    }
}

/// The text of the definition with this number, if both are within the agent's limits.
fn text(bytes: &[u8], number: usize) -> Result<String, Corrupt> {
    let is_within_limits = bytes.len() <= MAX_NAME_LEN && number < MAX_DEFINITIONS;
    is_within_limits.then(|| String::from_utf8_lossy(bytes).into()).ok_or(Corrupt)
}
