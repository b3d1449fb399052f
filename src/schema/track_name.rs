//! The names of tracks. They are for people: programs read the location properties instead.

use std::fmt;

use super::api::Api;
use super::track::{TrackInfo, TrackKind};

/// `Display` gives the location's name. A leading `&str` is a device's name, unless stated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrackName<'a> {
    /// By name and tid.
    Thread(&'a str, u32),
    Cpu(u32),
    Marks,
    /// By tid, which is unknown if the thread has ended.
    Ranges(Api, Option<u32>),
    ApiCalls(Api, Option<u32>),
    /// These five are by tid.
    Syscalls(u32),
    Waits(u32),
    Gil(u32),
    PosixIo(u32),
    ThreadMetrics(u32),
    /// These three are by pid.
    Resources(u32),
    Allocations(u32),
    PageFaults(u32),
    BlockIo(&'a str),
    /// By device, program and tid.
    DeviceThread(&'a str, &'a str, u32),
    Stream(&'a str, u32),
    Migrations(&'a str),
    DeviceSamples(&'a str),
    SmWindows(&'a str),
    Sm(&'a str, u32),
    Warps(&'a str),
    NotRecorded(&'a str),
    /// These two are by CPU.
    CpuMetrics(u32),
    Tracepoints(u32),
    Sensors,
    Energy,
    Health,
    /// By the plugin's name, and the metric's.
    Plugin(&'a str, &'a str),
    DeviceMetrics(&'a str),
    /// By device, and the counters that replaced the first ones.
    DeviceMetricsBy(&'a str, &'a str),
    /// By device and pid.
    DeviceProcessMetrics(&'a str, u32),
    DeviceSensors(&'a str),
    DeviceHealth(&'a str),
    Pauses,
    /// By source.
    LostRecords(&'a str),
    /// The one location of an empty trace.
    Nothing,
}

impl TrackName<'_> {
    pub fn info(self) -> TrackInfo {
        use TrackKind as Kind;
        let of_thread = |kind: Kind, tid| TrackInfo { tid: Some(tid), ..kind.into() };
        let numbered = |kind: Kind, index| TrackInfo { index: Some(index), ..kind.into() };
        let of_api = |kind: Kind, api, tid| TrackInfo { api: Some(api), tid, ..kind.into() };
        match self {
            Self::Thread(_, tid) => of_thread(Kind::Thread, tid),
            Self::Cpu(cpu) => numbered(Kind::Cpu, cpu),
            Self::Marks => Kind::Marks.into(),
            Self::Ranges(api, tid) => of_api(Kind::Ranges, api, tid),
            Self::ApiCalls(api, tid) => of_api(Kind::ApiCalls, api, tid),
            Self::Syscalls(tid) => of_thread(Kind::Syscalls, tid),
            Self::Waits(tid) => of_thread(Kind::Waits, tid),
            Self::Gil(tid) => of_thread(Kind::Gil, tid),
            Self::PosixIo(tid) => of_thread(Kind::Io, tid),
            Self::ThreadMetrics(tid) => of_thread(Kind::Metrics, tid),
            Self::Resources(pid) | Self::Allocations(pid) | Self::PageFaults(pid) => {
                of_thread(Kind::Metrics, pid)
            }
            Self::BlockIo(_) => Kind::Io.into(),
            Self::DeviceThread(_, _, tid) => of_thread(Kind::DeviceThread, tid),
            Self::Stream(_, id) => numbered(Kind::Stream, id),
            Self::Migrations(_) => Kind::Stream.into(),
            Self::DeviceSamples(_) => Kind::DeviceSamples.into(),
            Self::SmWindows(_) => Kind::SmWindows.into(),
            Self::Sm(_, sm) => numbered(Kind::Sm, sm),
            Self::Warps(_) => Kind::Warps.into(),
            Self::NotRecorded(_) => Kind::NotRecorded.into(),
            Self::CpuMetrics(cpu) | Self::Tracepoints(cpu) => numbered(Kind::Metrics, cpu),
            Self::Sensors
            | Self::Energy
            | Self::Health
            | Self::Plugin(..)
            | Self::DeviceHealth(_)
            | Self::DeviceMetrics(_)
            | Self::DeviceMetricsBy(..)
            | Self::DeviceProcessMetrics(..)
            | Self::DeviceSensors(_)
            | Self::Nothing => Kind::Metrics.into(),
            Self::Pauses => Kind::Pauses.into(),
            Self::LostRecords(_) => Kind::LostRecords.into(),
        }
    }
}

impl fmt::Display for TrackName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let thread = |tid: Option<u32>| match tid {
            Some(tid) => format!("thread {tid}"),
            None => "a thread that has ended".into(),
        };
        match *self {
            Self::Thread(name, tid) => write!(f, "{name} ({tid})"),
            Self::Cpu(cpu) => write!(f, "samples for cpu {cpu}"),
            Self::Marks => write!(f, "marks of the recording"),
            Self::Ranges(api, tid) => write!(f, "{api} ranges of {}", thread(tid)),
            Self::ApiCalls(api, tid) => write!(f, "{api} calls of {}", thread(tid)),
            Self::Syscalls(tid) => write!(f, "syscall events for thread {tid}"),
            Self::Waits(tid) => write!(f, "waits of thread {tid}"),
            Self::Gil(tid) => write!(f, "GIL of thread {tid}"),
            Self::PosixIo(tid) => write!(f, "POSIX I/O events for thread {tid}"),
            Self::ThreadMetrics(tid) => write!(f, "metrics for thread {tid}"),
            Self::Resources(pid) => write!(f, "resource usage of process {pid}"),
            Self::Allocations(pid) => write!(f, "CUDA allocations of process {pid}"),
            Self::PageFaults(pid) => write!(f, "managed memory faults of process {pid}"),
            Self::BlockIo(device) => write!(f, "block I/O events for {device}"),
            Self::DeviceThread(device, program, tid) => write!(f, "{device} {program} ({tid})"),
            Self::Stream(device, id) => write!(f, "{device} stream {id}"),
            Self::Migrations(device) => write!(f, "{device} migrations"),
            Self::DeviceSamples(device) => write!(f, "{device} PC samples"),
            Self::SmWindows(device) => write!(f, "{device} SM windows"),
            Self::Sm(device, sm) => write!(f, "{device} SM {sm}"),
            Self::Warps(device) => write!(f, "{device} warps"),
            Self::NotRecorded(device) => write!(f, "{device} not recorded"),
            Self::CpuMetrics(cpu) => write!(f, "metrics for cpu {cpu}"),
            Self::Tracepoints(cpu) => write!(f, "tracepoint metrics for cpu {cpu}"),
            Self::Sensors => write!(f, "sensors"),
            Self::Energy => write!(f, "energy"),
            Self::Health => write!(f, "health of the node"),
            Self::Plugin(plugin, metric) => write!(f, "{metric} from {plugin}"),
            Self::DeviceHealth(device) => write!(f, "health of {device}"),
            Self::DeviceMetrics(device) => write!(f, "metrics for {device}"),
            Self::DeviceMetricsBy(device, source) => write!(f, "metrics for {device} by {source}"),
            Self::DeviceProcessMetrics(device, pid) => {
                write!(f, "metrics for {device} process {pid}")
            }
            Self::DeviceSensors(device) => write!(f, "sensors for {device}"),
            Self::Pauses => write!(f, "pauses"),
            Self::LostRecords(source) => write!(f, "lost records of {source}"),
            Self::Nothing => write!(f, "nothing was recorded"),
        }
    }
}
