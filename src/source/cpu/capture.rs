//! Opens the perf events and their rings, and drains them.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use perf_event_open_sys::bindings::perf_event_attr;
use rustc_hash::FxHashMap;

use super::attributes::Attributes;
use super::calls::Points;
use super::extra_events::{self, ExtraEvent, Role};
use super::parallel_unwinding::Round;
use super::{Config, Scope};
use crate::clock::{Clock, Time};
use crate::event::{Cpu, Period, Pid, Tid};
use crate::message::counted;
use crate::schema::ArchiveProperty;
use crate::source::Stop;
use crate::source::perf::{
    Body, Buffered, Input, Merger, PerfEvent, Queue, RING_LEN, Record, Ring, RingWatcher,
    SharedRing, Target, open_failure,
};
use crate::spool::Sink;
use crate::{machine, procfs};

/// Stack copies and system calls fill rings fast. They get up to this for each CPU, and for all.
const LARGE_RING_LEN: (usize, usize) = (16 << 20, 256 << 20);
/// A ring that is not likely to be used is this much shorter.
const MINOR_DIVISOR: usize = 16;

/// If more rings than this hold more bytes than this, their records are read where they lie. That
/// is faster, but the rings cannot be emptied meanwhile.
const MOST_COPIED: (usize, usize) = (64, 64 << 20);

/// Which threads' records reach the rings.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// All threads on the CPUs.
    Cpus,
    /// Those of the threads that got events, and of all that they start.
    Inherited,
    /// The same, from one event for each thread, which is opened once the thread is seen.
    EachThread,
}

/// What gets the records of each drain.
pub trait Handler {
    fn begin_round(&mut self, round: &Round<'_, '_>);
    fn handle(&mut self, sink: &mut Sink, role: Role, record: Record<'_>);
    fn end_round(&mut self);
}

/// A ring, and the events that write to it. The first of them owns it.
pub struct Channel {
    ring: SharedRing,
    pub ring_len: usize,
    queue: Queue,
    pub events: Vec<PerfEvent>,
    /// The thread that has this ring to itself.
    thread: Option<Tid>,
}

pub struct Capture {
    pub attributes: Attributes,
    pub coverage: Coverage,
    pub extra_events: Vec<ExtraEvent>,
    /// The role of each extra event, by its id.
    roles: FxHashMap<u64, Role>,
    pub channels: Vec<Channel>,
    /// The length that rings should have, and the least that needs no notice.
    pub ring_len: (usize, usize),
    /// How much of a stack the kernel copies, if any event has it do so.
    pub stack_copy: Option<u32>,
    /// The time between two samples on a CPU, if samples may copy more than that.
    pub sample_nanoseconds: Option<u64>,
    /// Whether CPUs to which the command is not bound get short rings.
    spares_memory: bool,
    merger: Merger,
    watcher: Option<RingWatcher>,
    epoll: Epoll,
    pub starts_at_exec: bool,
    /// Lost by events that are closed.
    lost: u64,
    pub missed_threads: u64,
    is_sampling: bool,
}

impl Capture {
    pub fn open(
        config: &Config,
        call_points: Option<&Points>,
        command: Option<Pid>,
        sink: &mut Sink,
    ) -> Result<Self> {
        let cpus = match config.scope {
            Scope::Command => machine::permitted_cpus(),
            Scope::Process(_) | Scope::Members | Scope::System => machine::online_cpus(),
        }?;
        let attributes = Attributes::negotiate(config, &cpus, sink)?;
        let lacking = cpus.iter().filter(|&&cpu| attributes.lacks_event(cpu)).count();
        if lacking > 0 {
            sink.notice(format_args!("{lacking} of the CPUs lack the event, and give no samples"));
        }
        let mut capture = Self {
            coverage: if attributes.cpu_wide { Coverage::Cpus } else { Coverage::Inherited },
            extra_events: extra_events::negotiate(config, call_points, &attributes, cpus[0], sink)?,
            roles: FxHashMap::default(),
            channels: Vec::new(),
            ring_len: ring_len(config, cpus.len()),
            spares_memory: config.is_one_of_many && config.ring_bytes.is_none(),
            stack_copy: stack_copy(config),
            sample_nanoseconds: sample_nanoseconds(config, &attributes),
            merger: Merger::new(attributes.format, Clock::chosen().namespace_offset()),
            watcher: stack_copy(config).and_then(|_| RingWatcher::start(attributes.format)),
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            starts_at_exec: !attributes.cpu_wide && config.scope == Scope::Command,
            lost: 0,
            missed_threads: 0,
            is_sampling: true,
            attributes,
        };
        match config.scope {
            Scope::Process(pid) if capture.coverage != Coverage::Cpus => {
                capture.attach(pid, &cpus, sink)?
            }
            Scope::Members if capture.coverage != Coverage::Cpus => {
                capture.open_idle_rings(&cpus, sink)?
            }
            _ => {
                let tid = command.map_or(Tid(0), Pid::main_thread);
                capture.open_rings(Attributes::clone, tid, &cpus, sink)?;
                let attributes = capture.attributes.clone();
                for (index, &cpu) in cpus.iter().enumerate() {
                    capture
                        .add_extra_events(index, attributes.target(tid, cpu))
                        .map_err(open_failure)?;
                }
            }
        }
        sink.property(
            ArchiveProperty::Follow,
            if capture.coverage == Coverage::Cpus { "filter" } else { "inherit" },
        );
        let longest = capture.channels.iter().map(|channel| channel.ring_len).max();
        longest.inspect(|len| sink.property(ArchiveProperty::RingBytes, len));
        Ok(capture)
    }

    /// Opens an event and a ring on each CPU. `choose` derives the events' attributes.
    pub fn open_rings(
        &mut self,
        choose: fn(&Attributes) -> Attributes,
        tid: Tid,
        cpus: &[Cpu],
        sink: &mut Sink,
    ) -> Result<()> {
        let mut lens = self.ring_len;
        loop {
            let opened = self.try_rings(&choose(&self.attributes), (tid, cpus), lens, sink)?;
            let longest = opened.iter().map(|(_, ring)| ring.len()).max().unwrap_or_default();
            let copies_too_much = self.copy_len(longest) < self.copy_len(lens.0);
            if !self.fit_stacks(longest, sink) && !copies_too_much {
                let add = |((event, ring), &cpu)| self.add_channel(event, ring, cpu, None);
                return Ok(opened.into_iter().zip(cpus).try_for_each(add)?);
            }
            lens = (longest, longest);
        }
    }

    fn try_rings(
        &self,
        attributes: &Attributes,
        (tid, cpus): (Tid, &[Cpu]),
        lens: (usize, usize),
        sink: &mut Sink,
    ) -> Result<Vec<(PerfEvent, Ring)>> {
        let own_len = |index: usize, len: usize| {
            let is_minor = self.spares_memory && !machine::is_bound_to(cpus[index]);
            if is_minor {
                (len / MINOR_DIVISOR).max(self.shortest_ring() / 2).min(len)
            } else {
                len
            }
        };
        let open = |(index, &cpu): (usize, &Cpu)| {
            let target = attributes.target(tid, cpu);
            let attr = self.for_ring(attributes.attr(Some(cpu)), own_len(index, lens.0));
            self.open_event(attr, target).or_else(|errno| {
                let event = self.open_event(attributes.without_samples().attr(None), target)?;
                sink.incomplete(format_args!(
                    "CPU {cpu} gives no samples: it refuses the event ({errno})"
                ));
                Ok(event)
            })
        };
        let events = cpus
            .iter()
            .enumerate()
            .map(open)
            .collect::<nix::Result<Vec<_>>>()
            .map_err(open_failure)?;
        let rings = Ring::map_unequal(&events, own_len, lens, sink)?;
        Ok(events.into_iter().zip(rings).collect())
    }

    pub fn open_event(
        &self,
        mut attr: perf_event_attr,
        target: Target<'_>,
    ) -> nix::Result<PerfEvent> {
        attr.set_inherit((self.coverage == Coverage::Inherited).into());
        attr.set_enable_on_exec(self.starts_at_exec.into());
        // A thread that is born during an attach must inherit an event that is running.
        attr.set_disabled((self.coverage == Coverage::Cpus || self.starts_at_exec).into());
        PerfEvent::open(attr, target)
    }

    pub fn add_extra_events(&mut self, mut channel: usize, target: Target<'_>) -> nix::Result<()> {
        for index in 0..self.extra_events.len() {
            let extra_event = &self.extra_events[index];
            let event = self.open_event(extra_event.attr, target)?;
            extra_event.filter.iter().try_for_each(|filter| event.set_filter(filter))?;
            self.roles.insert(event.id()?, extra_event.role);
            match (event.share_ring(&self.channels[channel].events[0]), target) {
                (Ok(()), _) => self.channels[channel].events.push(event),
                // Some kernels before 6.2 keep a thread's software events out of the ring of its
                // hardware event. The other extra events can then share the ring of this one.
                (Err(Errno::EINVAL), Target::Thread(tid, None)) => {
                    channel = self.add_thread_channel(event, tid)?
                }
                (Err(errno), _) => return Err(errno),
            }
        }
        Ok(())
    }

    pub fn add_channel(
        &mut self,
        event: PerfEvent,
        ring: Ring,
        cpu: Cpu,
        thread: Option<Tid>,
    ) -> nix::Result<()> {
        // Edges only: an event whose threads have all ended stays hung up.
        self.epoll.add(&event, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))?;
        let (ring_len, ring) = (ring.len(), SharedRing::new(ring));
        self.watcher.iter().for_each(|watcher| watcher.add(&ring));
        let (queue, events) = (Queue::new(cpu), vec![event]);
        self.channels.push(Channel { ring, ring_len, queue, events, thread });
        Ok(())
    }

    pub fn enable(&self) -> Result<()> {
        if self.coverage == Coverage::Cpus {
            self.events()
                .try_for_each(|event| event.set_enabled(true))
                .context("cannot start perf events")?;
        }
        Ok(())
    }

    pub fn disable(&self) {
        // An event that cannot be disabled has ended already.
        self.events().for_each(|event| _ = event.set_enabled(false));
    }

    /// Enables or disables the sampling events, if sideband records have separate events.
    pub fn set_sampling(&mut self, is_on: bool) {
        if self.attributes.has_sideband_event && self.is_sampling != is_on {
            self.is_sampling = is_on;
            let is_extra =
                |event: &PerfEvent| event.id().is_ok_and(|id| self.roles.contains_key(&id));
            self.events().filter(|e| !is_extra(e)).for_each(|event| _ = event.set_enabled(is_on));
        }
    }

    fn events(&self) -> impl Iterator<Item = &PerfEvent> {
        self.channels.iter().flat_map(|channel| &channel.events)
    }

    /// The kernel's own count of lost records, which includes those that no ring could report.
    pub fn lost(&self) -> u64 {
        self.lost + self.events().map(PerfEvent::lost).sum::<u64>()
    }

    pub fn wake_on(&self, stop: &Stop) -> nix::Result<()> {
        self.epoll
            .add(stop.wakeups(), EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))?;
        self.epoll.add(stop, EpollEvent::new(EpollFlags::EPOLLIN, 0))
    }

    /// Waits until a ring is half full, but no longer than `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let timeout = EpollTimeout::try_from(timeout.max(Duration::from_millis(1)))
            .unwrap_or(EpollTimeout::ZERO);
        let _ = self.epoll.wait(&mut [EpollEvent::empty(); 256], timeout);
    }

    /// Empties the rings, and hands on the records from before `horizon` in time order.
    pub fn drain(&mut self, horizon: Time, sink: &mut Sink, handler: &mut impl Handler) {
        let unread = self.channels.iter().map(|channel| channel.ring.lock().ring.unread_len());
        let is_in_place = self.stack_copy.is_some()
            && self.channels.len() > MOST_COPIED.0
            && unread.sum::<usize>() > MOST_COPIED.1;
        let rings = self.channels.iter_mut().map(|Channel { ring, queue, .. }| {
            if self.watcher.is_some() {
                ring.take_backlog(&mut queue.bytes);
            }
            let mut buffered = ring.lock();
            let Buffered { ring, backlog } = &mut *buffered;
            queue.bytes.append(backlog);
            match self.stack_copy {
                _ if is_in_place => return (Some(buffered), queue),
                Some(_) => ring.compact_into(self.attributes.format, &mut queue.bytes),
                None => ring.drain_into(&mut queue.bytes),
            }
            (None, queue)
        });
        let mut rings: Vec<_> = rings.collect();
        let inputs = rings.iter_mut().map(|(locked, queue)| Input {
            queue,
            fresh: locked.as_mut().map_or([&[]; 2], |locked| locked.ring.unread()),
        });
        let mut inputs: Vec<_> = inputs.collect();
        let (mut born, mut ended) = (Vec::new(), Vec::new());
        handler.begin_round(&Round { merger: &self.merger, inputs: &inputs, horizon });
        self.merger.release(&mut inputs, horizon, |record| {
            match record.body {
                Body::Fork { tid, .. } if self.coverage == Coverage::EachThread => born.push(tid),
                Body::Exit { tid } if self.coverage == Coverage::EachThread => ended.push(tid),
                _ => {}
            }
            let role = self.roles.get(&record.event).copied().unwrap_or(Role::Sample);
            handler.handle(sink, role, record);
        });
        handler.end_round();
        rings.into_iter().filter_map(|ring| ring.0).for_each(|mut locked| locked.ring.free());
        for tid in ended {
            // A thread that calls exec takes over the main thread's id, and its ring goes on.
            let is_done = |c: &mut Channel| {
                c.thread == Some(tid) && procfs::stat(tid).is_none_or(|s| s.is_zombie)
            };
            self.lost += self
                .channels
                .extract_if(.., is_done)
                .flat_map(|c| c.events)
                .map(|e| e.lost())
                .sum::<u64>();
        }
        for tid in born {
            let is_attached = self.channels.iter().any(|channel| channel.thread == Some(tid));
            self.missed_threads += u64::from(!is_attached && self.attach_thread(tid, &[]).is_err());
        }
        if horizon == Time(u64::MAX) && self.missed_threads > 0 {
            sink.incomplete(counted(self.missed_threads, "thread") + " could not be followed");
        }
    }
}

fn stack_copy(config: &Config) -> Option<u32> {
    config.stack_copy().filter(|_| config.wants_stacks())
}

fn sample_nanoseconds(config: &Config, attributes: &Attributes) -> Option<u64> {
    // Waits copy stacks into the same rings, at a rate that is not known.
    match attributes.sampler().filter(|_| config.exceeds_stack_size && !config.off_cpu)?.period {
        Period::Nanoseconds(period) => Some(period.max(1)),
        Period::Events(_) => None,
    }
}

fn ring_len(config: &Config, cpus: usize) -> (usize, usize) {
    let is_busy = stack_copy(config).is_some() || config.wants_calls();
    let (each, all) = LARGE_RING_LEN;
    match config.ring_bytes {
        Some(len) => (len, len),
        None if is_busy => ((all / cpus.next_power_of_two()).clamp(RING_LEN, each), RING_LEN),
        None => (RING_LEN, RING_LEN),
    }
}
