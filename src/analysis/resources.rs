//! Sums up the resource usage of each process, and shares its waiting out among its threads.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::intervals::Interval;
use super::model::{ProcessUsage, ThreadUsage};
use super::pauses::Pauses;
use super::thread::Thread;
use crate::schema::MetricName;
use crate::trace::read::{Location, Selection};

/// A process's row of the report, and what findings need beyond it.
pub struct Process {
    pub usage: ProcessUsage,
    pub host: u32,
    /// Its recording and pid.
    id: (u32, Option<u32>),
    /// From its first reading to its last.
    pub read: Interval,
    /// Each reading of its resident memory, and the last of the memory that was left.
    pub resident: Vec<(u64, f64)>,
    pub available: Option<f64>,
}

#[derive(Clone, Copy)]
struct Series {
    time: u64,
    value: f64,
    increase: f64,
}

/// The readings of the location being read.
#[derive(Default)]
pub struct Resources {
    series: BTreeMap<MetricName, Series>,
    read: Option<Interval>,
    resident: Vec<(u64, f64)>,
}

impl Process {
    pub fn has(&self, thread: &Thread) -> bool {
        self.id == (thread.id.0, thread.pid)
            && thread.life.0 <= self.read.1
            && self.read.0 <= thread.life.1
    }
}

impl Resources {
    pub fn add(&mut self, pauses: &Pauses, at: (&Location, u64), name: MetricName, value: f64) {
        let (location, time) = at;
        let series = self.series.entry(name).or_insert(Series { time, value, increase: 0.0 });
        if !pauses.splits(location, (series.time, time)) {
            series.increase += (value - series.value).max(0.0);
        }
        (series.time, series.value) = (time, value);
        self.read = Some((self.read.map_or(time, |read| read.0), time));
        self.resident.extend((name == MetricName::ResidentMemory).then_some((time, value)));
    }

    pub fn end_location(
        &mut self,
        selection: &Selection<'_>,
        location: &Location,
    ) -> Option<Process> {
        use MetricName::*;
        let read = self.read.take()?;
        let (series, resident) =
            (std::mem::take(&mut self.series), std::mem::take(&mut self.resident));
        let increase = |name| series.get(&name).map(|series| series.increase as u64);
        let last = |name| series.get(&name).map(|series| series.value);
        let pid = location.pid.or(location.tid);
        let process = match (location.pid, pid) {
            (None, Some(pid)) => selection.in_recording(location, &format!("process {pid}")),
            _ => selection.process(location),
        };
        let usage = ProcessUsage {
            process,
            rank: location.rank,
            user_ns: increase(UserTime).unwrap_or(0),
            system_ns: increase(SystemTime).unwrap_or(0),
            runnable_ns: increase(RunnableTime).unwrap_or(0),
            max_resident_bytes: resident.iter().map(|reading| reading.1 as u64).max(),
            minor_faults: increase(MinorFaults).unwrap_or(0),
            major_faults: increase(MajorFaults).unwrap_or(0),
            read_bytes: increase(ReadBytes),
            written_bytes: increase(WrittenBytes),
            io_calls: increase(IoCalls),
            memory_limit_bytes: last(MemoryLimit).map(|bytes| bytes as u64),
            cpu_limit: last(CpuLimit),
            throttled_ns: increase(ThrottledTime),
            threads: Vec::new(),
        };
        let (host, id, available) =
            (location.host, (location.recording, pid), last(MemoryAvailable));
        Some(Process { usage, host, id, read, resident, available })
    }
}

/// The busiest process comes first.
///
/// A thread's totals are those of the whole recording. Its waiting within the selected time is
/// taken to be the same part of its process's.
pub fn with_threads(mut processes: Vec<Process>, threads: &mut [Thread]) -> Vec<Process> {
    let mut by_process = BTreeMap::<_, Vec<&mut Thread>>::new();
    for thread in threads.iter_mut().filter(|thread| thread.usage.is_some()) {
        by_process.entry((thread.id.0, thread.pid)).or_default().push(thread);
    }
    for process in &mut processes {
        let all = by_process.get_mut(&process.id).into_iter().flatten();
        let mut own: Vec<_> = all.filter(|thread| process.has(thread)).collect();
        let total = |thread: &Thread| thread.usage.as_ref().map_or(0, |u| u.runnable_ns) as f64;
        let sum: f64 = own.iter().map(|thread| total(thread)).sum();
        let part = (process.usage.runnable_ns as f64 / sum.max(1.0)).min(1.0);
        own.iter_mut().for_each(|thread| thread.runnable = Some(part * total(thread)));
        let rows = own.iter().filter_map(|thread| {
            let usage = thread.usage.as_ref()?;
            Some(ThreadUsage {
                thread: thread.name.clone(),
                allowed_cpus: usage.allowed_cpus.clone(),
                cpu_ns: usage.cpu_ns,
                runnable_ns: usage.runnable_ns,
                user_ns: usage.user_ns,
                system_ns: usage.system_ns,
            })
        });
        process.usage.threads = rows.collect();
        process.usage.threads.sort_by_key(|thread| Reverse(thread.cpu_ns));
    }
    processes.sort_by_key(|p| Reverse(p.usage.user_ns.saturating_add(p.usage.system_ns)));
    processes
}
