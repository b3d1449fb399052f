//! Turns perf records, in time order, into events.

use std::sync::Arc;

use super::capture::{Coverage, Handler};
use super::cost;
use super::extra_events::Role;
use super::parallel_unwinding::Round;
use super::privileged_execs::PrivilegedExecs;
use super::tasks::{self, Tasks};
use super::thread_tracers::ThreadTracers;
use super::thread_tracks::ThreadInfo;
use super::walker::Walker;
use super::{Config, SOURCE, Scope};
use crate::clock::Time;
use crate::event::{Event, Pid, SamplerId, Tid};
use crate::message::counted;
use crate::schema::{ArchiveProperty, names};
use crate::source::perf::{Body, Payload, Record};
use crate::spool::Sink;
use crate::symbols::{Program, is_python_file};
use crate::{machine, procfs};

/// After a loss `/proc` is read again, but no more often than this.
const RESCAN_NANOSECONDS: i64 = 250_000_000;

/// What the sampling event gives.
#[derive(Clone, Copy)]
pub struct Samples {
    pub sampler: SamplerId,
    /// Whether each sample tells its own period.
    pub has_periods: bool,
    /// See [`super::attributes::Attributes::longest_gap`].
    pub longest_gap: Option<u64>,
}

pub struct Interpreter {
    config: Config,
    coverage: Coverage,
    samples: Option<Samples>,
    privileged_execs: PrivilegedExecs,
    pub tasks: Tasks,
    /// Whether to record only the processes that `job_processes` finds, and their descendants.
    pub has_members: bool,
    pub walker: Walker,
    /// Stands for the code of a process that is not known.
    no_program: Program,
    /// The command, until it calls exec. Before that it runs Vesper's code.
    awaited: Option<Pid>,
    command: Option<Pid>,
    /// When `/proc` may be read again, and whether a loss calls for it.
    rescan: (Time, bool),
    lost: u64,
    throttled: u64,
    start: Time,
    records: cost::Records,
}

impl Handler for Interpreter {
    fn begin_round(&mut self, round: &Round<'_, '_>) {
        if self.config.wants_stacks() && round.is_worth_threads() {
            let processes = self.tasks.processes.iter();
            let spaces = processes.map(|(&pid, process)| (pid, process.program.space.clone()));
            self.walker.unwind_ahead(round, spaces.collect());
        }
    }

    #[inline]
    fn handle(&mut self, sink: &mut Sink, role: Role, record: Record<'_>) {
        self.interpret(sink, role, record);
    }

    fn end_round(&mut self) {
        self.walker.unwound = Default::default();
    }
}

impl Interpreter {
    pub fn new(
        config: Config,
        coverage: Coverage,
        samples: Option<Samples>,
        walker: Walker,
        tracers: ThreadTracers,
    ) -> Self {
        Self {
            tasks: Tasks::new(&config, tracers, samples.and_then(|samples| samples.longest_gap)),
            privileged_execs: PrivilegedExecs::new(&config, coverage),
            config,
            coverage,
            samples,
            walker,
            no_program: Program::default(),
            has_members: false,
            awaited: None,
            command: None,
            rescan: Default::default(),
            lost: 0,
            throttled: 0,
            start: Time::now(),
            records: cost::Records::default(),
        }
    }

    /// Finds the threads that are already running. The events must be enabled first, so that none
    /// is missed in between.
    pub fn begin(&mut self, sink: &mut Sink, start: Time, command: Option<Pid>) {
        self.command = command;
        match self.config.scope {
            Scope::Command => return self.awaited = command,
            Scope::Process(_) | Scope::Members => {}
            Scope::System => {
                machine::visit_cpus();
                let name =
                    if procfs::sees_all_processes() { names::IDLE } else { names::IDLE_OR_OUTSIDE };
                self.tasks.start(sink, start, (Pid(0), Tid::IDLE), None, name.into());
            }
        }
        self.scan(sink, start);
    }

    /// A whole machine has too many processes to give each a track.
    pub fn wants_resources(&self) -> bool {
        self.config.scope != Scope::System
    }

    /// False until the command has called exec.
    pub fn has_begun(&self) -> bool {
        self.awaited.is_none()
    }

    /// To be called before each drain.
    pub fn collect_python(&mut self, sink: &mut Sink) {
        let Tasks { python, tracers, .. } = &mut self.tasks;
        python.collect(sink, &mut self.walker.stacks, |sink| tracers.tid_attribute(sink));
    }

    /// Gives the waits that go on at `time` their Python frames.
    fn update_python_waits(&mut self, sink: &mut Sink, time: Time) {
        if let Some(waits) = &mut self.tasks.tracers.waits {
            self.tasks.python.update_waits(sink, &mut self.walker.stacks, time, waits);
        }
    }

    /// Spools where each blocked thread has been waiting until `time`.
    pub fn snapshot(&mut self, sink: &mut Sink, time: Time, receipt: Arc<()>) {
        self.update_python_waits(sink, time);
        // Most threads of a whole machine are blocked, and of no interest.
        let pids = match self.config.scope {
            Scope::System => tasks::family(self.command),
            _ => self.tasks.processes.keys().copied().collect(),
        };
        for pid in pids {
            self.tasks.learn_maps(pid);
            let Tasks { threads, processes, tracers, python, .. } = &mut self.tasks;
            let Some(process) = processes.get(&pid) else { continue };
            for tid in procfs::threads(pid) {
                let Some(thread) = threads.get_mut(&tid) else { continue };
                let mut stack = |sink: &mut Sink| {
                    let native = self.walker.stack_of_blocked((&process.program, time), (pid, tid));
                    python.stack_of_blocked(sink, tid, native)
                };
                if let Some(waits) = &mut tracers.waits {
                    waits.show_so_far(sink, (time, tid), stack);
                } else if procfs::stat(tid).is_some_and(|stat| stat.is_blocked) {
                    // Without switch records, the start of the wait is unknown.
                    let since = thread.usage.away_since.filter(|_| self.config.needs_switches());
                    let (stack, waits) = (stack(sink), tracers.snapshot_waits(sink));
                    stack.inspect(|&stack| waits.note_stack(tid, stack));
                    let thread_info = ThreadInfo { pid, tid, name: &thread.name };
                    waits.begin(sink, since.unwrap_or(time).min(time), thread_info, false);
                    waits.end(sink, time, tid);
                    thread.usage.away_since = since.map(|_| time);
                }
            }
        }
        self.walker.when_named(receipt);
    }

    fn scan(&mut self, sink: &mut Sink, time: Time) {
        let known = self.tasks.check_known_threads(sink, time).into_iter();
        let pids = match self.config.scope {
            Scope::Command => tasks::family(known.chain(self.awaited.take())),
            Scope::Process(pid) => tasks::family(known.chain([pid])),
            Scope::Members => known.collect(),
            Scope::System if self.has_members => known.collect(),
            // The members of a cgroup are found as they run.
            Scope::System if self.config.cgroup.is_some() => known.collect(),
            Scope::System => procfs::processes(),
        };
        for pid in pids {
            self.tasks.discover(sink, time, pid);
        }
        self.rescan = (Time::now().shifted(RESCAN_NANOSECONDS), false);
    }

    #[inline]
    fn interpret(&mut self, sink: &mut Sink, role: Role, record: Record<'_>) {
        let Record { time, pid, tid, cpu, .. } = record;
        if let Body::Lost { count, since } = record.body {
            sink.event(since, Event::SwitchOut { cpu });
            self.tasks.tracers.interrupt(sink, since);
            self.privileged_execs.forget_execs();
            sink.lost(time, SOURCE, count);
            (self.lost, self.rescan.1) = (self.lost.saturating_add(count), true);
            return;
        }
        if self.rescan.1 && time >= self.rescan.0 {
            self.scan(sink, time);
        }
        if !self.accept_record(sink, role, &record) {
            return;
        }
        self.records.all += 1;
        match record.body {
            Body::Sample { .. } if tid == Tid::IDLE => {}
            Body::Sample { address, in_kernel, payload } => {
                self.records.samples += u64::from(role == Role::Sample);
                self.records.waits += u64::from(role == Role::Wait);
                self.sample(sink, role, &record, (address, in_kernel), payload)
            }
            Body::SwitchIn => {
                self.schedule(sink, time, Event::SwitchIn { cpu, tid });
                let Tasks { python, tracers: ThreadTracers { waits, .. }, .. } = &mut self.tasks;
                python.switch_in(sink, &mut self.walker.stacks, (time, tid), waits.as_mut());
                waits.iter_mut().for_each(|waits| waits.end(sink, time, tid));
            }
            Body::SwitchOut { is_preempted } => {
                self.schedule(sink, time, Event::SwitchOut { cpu });
                self.tasks.python.switch_out((time, tid), is_preempted);
                if let Some(waits) = self.tasks.tracers.waits.as_mut().filter(|_| tid != Tid::IDLE)
                    && let Some(thread) = self.tasks.threads.get(&tid)
                {
                    waits.begin(
                        sink,
                        time,
                        ThreadInfo { pid, tid, name: &thread.name },
                        is_preempted,
                    );
                }
            }
            Body::Fork { tid: Tid::IDLE, .. }
            | Body::Exit { tid: Tid::IDLE }
            | Body::Comm { tid: Tid::IDLE, .. } => {}
            Body::Fork { pid: child, tid: thread } => {
                self.tasks.fork(sink, time, (pid, tid), (child, thread));
                if self.coverage == Coverage::EachThread && child != pid {
                    // It has no event yet, so what it maps meanwhile goes unreported.
                    self.rescan = (time, true);
                }
            }
            Body::Exit { tid } => {
                if !self.privileged_execs.is_still_followed(sink, tid, &self.tasks) {
                    self.tasks.end(sink, time, tid);
                }
            }
            Body::Comm { name, is_exec: true, .. } => {
                self.tasks.exec(sink, time, pid, String::from_utf8_lossy(name).into());
                self.privileged_execs.exec(tid);
                self.schedule(sink, time, Event::SwitchIn { cpu, tid });
                self.tasks.threads.entry(tid).and_modify(|thread| thread.usage.advance(time, true));
            }
            Body::Comm { tid, name, .. } => {
                self.tasks.rename(sink, time, tid, String::from_utf8_lossy(name).into())
            }
            Body::Map(map) => {
                self.privileged_execs.map(tid);
                if let Some(process) =
                    self.tasks.processes.get_mut(&pid).filter(|_| tid != Tid::IDLE)
                {
                    process.program.space.map(&map, &mut self.tasks.files, tid, time);
                    if is_python_file(map.file()) {
                        self.tasks.look_for_python(sink, time, pid);
                    }
                }
            }
            Body::Throttle => self.throttled += 1,
            Body::Lost { .. } | Body::Other => {}
        }
    }

    #[inline]
    fn schedule(&self, sink: &mut Sink, time: Time, switch: Event<'_>) {
        if self.config.scheduling {
            sink.event(time, switch);
        }
    }

    #[inline]
    fn sample(
        &mut self,
        sink: &mut Sink,
        role: Role,
        record: &Record<'_>,
        place: (u64, bool),
        payload: Payload<'_>,
    ) {
        let &Record { time, pid, tid, cpu, .. } = record;
        let Tasks { threads, processes, tracers, python, .. } = &mut self.tasks;
        let mut stack = |sink: &mut Sink, payload: Payload<'_>| {
            let program = processes.get(&pid).map_or(&self.no_program, |process| &process.program);
            let native = self.walker.stack((program, time), (pid, tid), place, &payload.stack());
            if role == Role::Sample {
                return python.stack_of_sample(sink, (time, tid), native);
            }
            python.begin_wait((time, tid), &native);
            native.id(sink)
        };
        match (role, self.samples, &mut tracers.waits, &mut tracers.calls) {
            (Role::Sample, Some(Samples { sampler, has_periods: true, .. }), ..) => {
                let Some((period, payload)) = payload.split_period() else {
                    return sink.lost(time, SOURCE, 1);
                };
                let (stack, is_lone) = (stack(sink, payload), !self.config.scheduling);
                sink.event(time, Event::PeriodSample { cpu, tid, sampler, stack, period, is_lone });
            }
            (Role::Sample, Some(Samples { sampler, .. }), ..) => {
                let event = match (stack(sink, payload), self.config.scheduling) {
                    (stack, true) => Event::Sample { cpu, tid, sampler, stack },
                    (stack, false) => Event::LoneSample { cpu, tid, sampler, stack },
                };
                sink.event(time, event);
            }
            (Role::Wait, _, Some(waits), _) if threads.contains_key(&tid) => {
                waits.note_stack(tid, stack(sink, payload))
            }
            (Role::CallEntry, .., Some(calls)) => {
                if let Some(thread) = threads.get(&tid) {
                    calls.enter(sink, time, ThreadInfo { pid, tid, name: &thread.name }, payload);
                }
            }
            (Role::CallExit, .., Some(calls)) => calls.exit(sink, time, tid, payload),
            _ => {}
        }
    }

    /// Whether to use a record: it belongs to a followed thread, and is not a duplicate.
    #[inline]
    fn accept_record(&mut self, sink: &mut Sink, role: Role, record: &Record<'_>) -> bool {
        let &Record { time, pid, tid, cpu, event, .. } = record;
        let thread = self.tasks.threads.get_mut(&tid);
        let Some(thread) = thread.filter(|thread| time < thread.gone_by) else {
            // If a followed thread's exit record was lost, another thread may have either id now.
            self.tasks.end(sink, time, tid);
            if let Body::Fork { tid: child, .. } = record.body
                && self.tasks.is_older(child, time)
            {
                self.tasks.end(sink, time, child);
            }
            if let Body::Comm { is_exec: true, .. } = record.body {
                let is_command = self.awaited.take_if(|awaited| *awaited == pid).is_some();
                if is_command || self.tasks.processes.contains_key(&pid) {
                    return true;
                }
            }
            // A thread that has events is followed, so its fork record was missed.
            if self.coverage != Coverage::Cpus
                && tid != Tid::GONE
                && !matches!(record.body, Body::Exit { .. })
            {
                self.tasks.discover(sink, time, pid);
                if !self.tasks.threads.contains_key(&tid) {
                    self.tasks.start(sink, time, (pid, tid), None, "<unknown>".into());
                }
                return true;
            }
            if self.config.cgroup.is_some()
                && !self.has_members
                && matches!(record.body, Body::SwitchIn | Body::Sample { .. })
                && tid != Tid::GONE
            {
                self.tasks.discover(sink, time, pid);
            }
            return self.config.scope == Scope::System && !self.has_members;
        };
        if event != 0 && self.coverage == Coverage::Inherited {
            match thread.events.iter().find(|known| known.0 == (cpu, role)) {
                Some(known) if known.1 != event => return false,
                Some(_) => {}
                None => thread.events.push(((cpu, role), event)),
            }
        }
        match record.body {
            Body::SwitchIn => thread.usage.resume(time),
            Body::SwitchOut { .. } => thread.usage.advance(time, false),
            Body::Sample { .. } if role == Role::Sample => {
                thread.usage.advance(time, true);
                thread.usage.after_last_sample = 0;
            }
            _ => {}
        }
        true
    }

    /// Accounts for what was missed. `lost` is the kernel's own count.
    pub fn finish(mut self, sink: &mut Sink, lost: u64) {
        sink.lost(Time::now(), SOURCE, lost.saturating_sub(self.lost));
        if let Some(command) = self.command.filter(|_| self.config.scope == Scope::Command) {
            self.tasks.report_remaining_processes(sink, command);
        }
        let threads = self.tasks.threads.iter().filter(|(tid, _)| **tid != Tid::IDLE);
        let total = threads.map(|(_, thread)| thread.usage.total);
        let total = total.fold(self.tasks.ended.total, u64::saturating_add);
        cost::report(&self.records, &self.config, (self.start, total), sink);
        self.update_python_waits(sink, Time::now());
        self.privileged_execs.finish(sink);
        self.walker.finish(sink);
        std::mem::take(&mut self.tasks.python).finish(sink);
        self.tasks.tracers.finish(sink);
        if self.throttled > 0 {
            let times = counted(self.throttled, "time");
            sink.incomplete(format_args!("the kernel paused sampling {times}; lower the rate"));
        }
        if self.coverage == Coverage::Cpus
            || self.samples.is_none_or(|samples| samples.longest_gap.is_none())
            || sink.schedule().count() > 0
            || !self.config.needs_switches()
        {
            return;
        }
        let unsampled = self.tasks.ended.after_last_sample;
        sink.property(ArchiveProperty::UnsampledNanoseconds, unsampled);
        if unsampled > 20_000_000 && unsampled > total / 50 {
            sink.notice(format_args!(
                "{} ms of CPU time ({}%) went unsampled, in threads that ended before their next sample; \
                 raise -F, or use `--follow filter`",
                unsampled / 1_000_000,
                unsampled / (total / 100).max(1)
            ));
        }
    }
}
