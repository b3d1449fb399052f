//! Polls the resource usage of the followed processes and threads, and the limits that they have.
//!
//! It runs on the thread that drains the rings, which knows the threads that have run since their
//! last reading. A round of readings is spread over several drains, so that no ring overflows.

mod counts;
mod limits;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use self::counts::{ProcessCounts, ThreadCounts};
use self::limits::{CgroupId, Limits};
use super::tasks::{Tasks, Thread};
use crate::clock::Time;
use crate::cpu_share::{Began, CpuShare};
use crate::event::{Definition, Event, MetricSetId, Owner, Pid, TextId, ThreadUsage, Tid, TrackId};
use crate::machine::ranges;
use crate::schema::{MetricName, TrackName};
use crate::spool::Sink;

/// The time between rounds is one part in so many of the recording so far, within these bounds.
const INTERVAL: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
const INTERVAL_DIVISOR: u32 = 100;
/// Reading takes at most one part in so many of a CPU, and at most this long between two drains.
const COST_DIVISOR: u32 = 200;
const LONGEST_TURN: Duration = Duration::from_millis(2);
/// A process gets a track once it has run for this long.
const LEAST_CPU_NS: u64 = 50_000_000;
/// Each track is a location, for which other readers keep a file open.
const MOST_TRACKS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Process(Pid),
    Thread(Tid),
}

#[derive(Default)]
struct KnownThread {
    started: Time,
    /// Its time on a CPU at the last reading, by perf's records.
    ran: u64,
    /// What it had used before it was followed.
    baseline: Option<ThreadCounts>,
    runnable_ns: u64,
}

#[derive(Default)]
struct KnownProcess {
    started: Time,
    was_found: bool,
    baseline: Option<ProcessCounts>,
    /// The sums over its threads, including those that have ended.
    cpu_ns: u64,
    runnable_ns: u64,
    track: Option<(TrackId, CgroupId)>,
    throttled_before: Option<u64>,
}

pub struct Resources {
    start: Instant,
    next_round: Instant,
    share: CpuShare,
    /// What this round has yet to read.
    pending: Vec<Item>,
    threads: FxHashMap<Tid, KnownThread>,
    processes: FxHashMap<Pid, KnownProcess>,
    tracks: usize,
    limits: Limits,
    cpu_lists: FxHashMap<Vec<u32>, TextId>,
    metric_sets: FxHashMap<&'static [MetricName], MetricSetId>,
}

impl Resources {
    pub fn new() -> Self {
        let (pending, threads, processes, tracks, limits, cpu_lists, metric_sets) =
            Default::default();
        Self {
            start: Instant::now(),
            next_round: Instant::now(),
            share: CpuShare::one_in(COST_DIVISOR),
            pending,
            threads,
            processes,
            tracks,
            limits,
            cpu_lists,
            metric_sets,
        }
    }

    /// To be called after each drain. `horizon` is the time up to which `tasks` is current.
    pub fn poll(&mut self, tasks: &Tasks, sink: &mut Sink, horizon: Time) {
        if self.pending.is_empty() && Instant::now() < self.next_round {
            return;
        }
        let began = Began::now();
        if self.pending.is_empty() {
            self.begin_round(tasks);
        }
        while began.time.elapsed() < LONGEST_TURN
            && let Some(item) = self.pending.pop()
        {
            self.read(item, tasks, sink, horizon);
        }
        let usual = (self.start.elapsed() / INTERVAL_DIVISOR).clamp(INTERVAL.0, INTERVAL.1);
        // The drains are 50 ms apart, and a round should not miss one by a moment.
        self.next_round = self.share.charge(began).max(began.time + usual.mul_f32(0.9));
    }

    /// Reads all that is still running.
    pub fn finish(mut self, tasks: &Tasks, sink: &mut Sink) {
        self.begin_round(tasks);
        while let Some(item) = self.pending.pop() {
            self.read(item, tasks, sink, Time::now());
        }
    }

    /// Threads are read before their processes, whose sums they add to.
    fn begin_round(&mut self, tasks: &Tasks) {
        let is_same = |tid, started| tasks.threads.get(&tid).is_some_and(|t| t.started == started);
        self.threads.retain(|&tid, known| is_same(tid, known.started));
        self.processes.retain(|pid, known| {
            let main = tasks.threads.get(&pid.main_thread());
            tasks.processes.contains_key(pid) && main.is_none_or(|t| t.started == known.started)
        });
        let has_run = |(tid, thread): &(&Tid, &Thread)| {
            let ran = self.threads.get(tid).map(|known| known.ran);
            ran != Some(thread.usage.total) || thread.usage.away_since.is_none()
        };
        let threads = tasks.threads.iter().filter(has_run);
        let items = threads.flat_map(|(&tid, t)| [Item::Process(t.pid), Item::Thread(tid)]);
        self.pending = Vec::from_iter(BTreeSet::from_iter(items));
        self.limits.forget_readings();
    }

    fn read(&mut self, item: Item, tasks: &Tasks, sink: &mut Sink, horizon: Time) {
        // What has ended meanwhile cannot be read.
        let _ = match item {
            Item::Thread(tid) => self.read_thread(tid, tasks, sink, horizon),
            Item::Process(pid) => self.read_process(pid, tasks, sink),
        };
    }

    fn read_thread(&mut self, tid: Tid, tasks: &Tasks, sink: &mut Sink, time: Time) -> Option<()> {
        let thread = tasks.threads.get(&tid)?;
        let (counts, cpus) = ThreadCounts::read(tid, thread)?;
        let new = || KnownThread { started: thread.started, ..KnownThread::default() };
        let known = self.threads.entry(tid).or_insert_with(new);
        let before = if thread.was_found() { counts } else { ThreadCounts::default() };
        let [cpu_ns, runnable_ns, user_ns, system_ns] =
            counts.since(known.baseline.get_or_insert(before));
        let main = tasks.threads.get(&thread.pid.main_thread()).unwrap_or(thread);
        let process = self.processes.entry(thread.pid).or_insert_with(|| KnownProcess {
            started: main.started,
            was_found: main.was_found(),
            ..KnownProcess::default()
        });
        process.runnable_ns += runnable_ns.saturating_sub(known.runnable_ns);
        process.cpu_ns += thread.usage.total.saturating_sub(known.ran);
        (known.ran, known.runnable_ns) = (thread.usage.total, runnable_ns);
        let allowed_cpus = *self.cpu_lists.entry(cpus).or_insert_with_key(|cpus| {
            let id = TextId::fresh();
            sink.define(Definition::Text(id, ranges(&cpus.iter().copied().collect())));
            id
        });
        let usage = ThreadUsage { allowed_cpus, cpu_ns, runnable_ns, user_ns, system_ns };
        sink.event(time, Event::ThreadUsage { tid, usage });
        Some(())
    }

    fn read_process(&mut self, pid: Pid, tasks: &Tasks, sink: &mut Sink) -> Option<()> {
        let known = self.processes.get_mut(&pid)?;
        let needs_baseline = known.was_found && known.baseline.is_none();
        if known.cpu_ns < LEAST_CPU_NS && !needs_baseline {
            return None;
        }
        let (counts, now) = (ProcessCounts::read(pid)?, Time::now());
        if needs_baseline {
            known.baseline = Some(counts);
            return None;
        }
        let is_first = known.track.is_none();
        if is_first {
            self.tracks += 1;
            if self.tracks == MOST_TRACKS + 1 {
                sink.notice(format_args!(
                    "only the first {MOST_TRACKS} busy processes have their memory, faults and I/O \
                     totals recorded"
                ));
            }
            (self.tracks <= MOST_TRACKS).then_some(())?;
            let program = tasks.threads.get(&pid.main_thread()).map_or("<unknown>", |t| &t.name);
            let owner = Owner::ThreadMetrics { pid, program: program.into() };
            known.track =
                Some((sink.track(TrackName::Resources(pid.0), owner), self.limits.of(pid)));
        }
        let (track, cgroup) = known.track?;
        let mut write = |time, names: &'static [MetricName], values: &[u64]| {
            let define = || sink.metric_set(names.iter().copied());
            let set = *self.metric_sets.entry(names).or_insert_with(define);
            sink.event(time, Event::Metric { track, set, values: values.into() });
        };
        use MetricName::*;
        const TIMES: &[MetricName] =
            &[UserTime, SystemTime, MinorFaults, MajorFaults, RunnableTime];
        const IO: &[MetricName] = &[ReadBytes, WrittenBytes, IoCalls];
        let (totals, io) = counts.since(&known.baseline.unwrap_or_default());
        if is_first {
            write(known.started, TIMES, &[0; 5]);
            io.inspect(|_| write(known.started, IO, &[0; 3]));
        }
        write(now, TIMES, &[&totals[..], &[known.runnable_ns]].concat());
        io.inspect(|io| write(now, IO, io));
        write(now, &[ResidentMemory], &[counts.resident_bytes]);
        let reading = self.limits.read(cgroup);
        if let Some(memory) = reading.memory {
            write(now, &[MemoryLimit, MemoryAvailable], &[memory.limit, memory.available]);
        }
        if let Some(cpu) = reading.cpu {
            let before = *known.throttled_before.get_or_insert(cpu.throttled_ns);
            let throttled = cpu.throttled_ns.saturating_sub(before);
            write(now, &[CpuLimit, ThrottledTime], &[cpu.cpus.to_bits(), throttled]);
        }
        Some(())
    }
}
