//! Follows the threads of one card, and reads each at every interval.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use nec_sys::{Card, Client, Error, Generation};

use super::halts::Halts;
use super::metrics::MetricSets;
use super::programs::{self, Programs};
use super::thread::Followed;
use super::{Config, TIMEOUT};
use crate::clock::Time;
use crate::event::*;
use crate::procfs;
use crate::schema::{ArchiveProperty, DeviceKind, MetricName, NodeProperty, TrackName};
use crate::source::{Members, Stop, Ticker};
use crate::spool::Sink;

/// The sensors are cached values, which change no faster.
const POWER_INTERVAL: Duration = Duration::from_millis(100);
const TEMPERATURE_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);
/// How often to look for the threads that the driver's truncated list omits. That takes a request
/// for each candidate.
const FILL_INTERVAL: Duration = Duration::from_secs(1);

/// The properties of a card, and the sysfs files that hold them.
const PROPERTIES: [(NodeProperty, &str); 5] = [
    (NodeProperty::VeModel, "model"),
    (NodeProperty::VeType, "type"),
    (NodeProperty::VeCores, "num_of_core"),
    (NodeProperty::VeMemorySize, "memory_size"),
    (NodeProperty::VeClock, "clock_chip"),
];

/// Notices that are printed once, however many cards they apply to.
pub struct Notices {
    other_users: Once,
    hidden: Once,
}

impl Default for Notices {
    fn default() -> Self {
        Self { other_users: Once::new(), hidden: Once::new() }
    }
}

enum Thread {
    New,
    Followed(Box<Followed>),
    /// It has ended, is another user's, or is no member. It is not asked about while it is listed.
    Ignored,
}

pub struct Monitor {
    card: Card,
    name: String,
    device: DeviceId,
    generation: Generation,
    clock: Option<f64>,
    /// `None` leaves instruction addresses alone.
    sampler: Option<(SamplerId, Halts)>,
    programs: Programs,
    /// With these, the card's power counts only once one of them has used it.
    members: Option<Members>,
    is_used: bool,
    notices: Arc<Notices>,
    threads: BTreeMap<Tid, Thread>,
    is_list_cut: bool,
    sets: MetricSets,
    /// Whether this round of readouts writes rows of counters.
    writes_rows: bool,
    has_failed: bool,
}

impl Monitor {
    pub fn new(
        card: Card,
        sampler: Option<(SamplerId, Halts)>,
        programs: Programs,
        members: Option<Members>,
        notices: Arc<Notices>,
        sink: &mut Sink,
    ) -> Self {
        let name = DeviceKind::VectorEngine.device_name(card.node);
        let properties = PROPERTIES
            .iter()
            .filter_map(|&(property, file)| Some((property, card.attribute(file)?)));
        if card.clock().is_none() {
            sink.notice(format_args!(
                "{name} does not tell its clock rate, so it has no MFLOPS or MOPS"
            ));
        }
        Self {
            device: sink.device(Device::new(DeviceKind::VectorEngine, &name, properties)),
            generation: card.generation(),
            clock: card.clock(),
            threads: BTreeMap::new(),
            is_list_cut: false,
            sets: MetricSets::default(),
            writes_rows: true,
            has_failed: false,
            card,
            name,
            sampler,
            programs,
            is_used: members.is_none(),
            members,
            notices,
        }
    }

    pub fn run(mut self, client: Client, config: &Config, sink: &mut Sink, stop: &Stop) {
        let intervals = [
            config.check_interval,
            config.readout_interval,
            config.readout_interval.max(POWER_INTERVAL),
            RECONNECT_INTERVAL,
            FILL_INTERVAL,
        ];
        let [mut check, mut readout, mut power, mut reconnect, mut fill] =
            intervals.map(Ticker::new);
        let track = sink.track(TrackName::DeviceMetrics(&self.name), Owner::Device(self.device));

        let set = sink.metric_set([MetricName::VePower]);
        let (mut heat, mut heat_set) = (Ticker::new(TEMPERATURE_INTERVAL), None);
        let (mut client, mut rounds, mut skipped) = (Some(client), 0u64, 0);
        let (mut rows, mut switches) = (config.metric_interval.map(Ticker::new), 0);
        let mut is_online = true;
        while stop.sleep_until(Instant::min(check.next, readout.next.min(power.next)), sink) {
            if switches != sink.schedule().count() {
                switches = sink.schedule().count();
                self.pause(sink);
            }
            if !sink.schedule().is_recording() {
                [&mut check, &mut readout, &mut power].into_iter().for_each(|t| _ = t.due());
                continue;
            }
            if check.due().is_some() {
                self.scan(sink);
            }
            if let Some(missed) = readout.due() {
                (rounds, skipped) = (rounds + 1 + u64::from(missed), skipped + u64::from(missed));
                self.writes_rows = rows.as_mut().is_none_or(|rows| rows.due().is_some());
                if client.is_none() && reconnect.due().is_some() {
                    client = Client::connect(&self.card.socket, TIMEOUT).ok();
                }
                let outcome = client.as_mut().map(|client| {
                    if self.is_list_cut && fill.due().is_some() {
                        self.find_unlisted_threads(client, stop)?;
                    }
                    self.read_all(client, sink, stop)
                });
                if let Some(Err(error)) = &outcome {
                    client = None;
                    self.fail(sink, format_args!("its daemon does not answer ({error})"));
                }
                if client.is_none() {
                    let threads =
                        self.threads.values().filter(|thread| !matches!(thread, Thread::Ignored));
                    let missed = 1 + u64::from(readout.due().map_or(0, |missed| missed + 1));
                    sink.lost(Time::now(), &self.name, missed * threads.count() as u64);
                }
            }
            if power.due().is_none() {
                continue;
            }
            if std::mem::replace(&mut is_online, self.card.is_online()) && !is_online {
                sink.incomplete(format_args!("{} went offline during the recording", self.name));
            }
            if self.is_used
                && heat.due().is_some()
                && let Some(degrees) = self.card.temperature(self.generation)
            {
                let define = || sink.metric_set([MetricName::VeTemperature]);
                let (set, values) = (*heat_set.get_or_insert_with(define), [degrees.to_bits()]);
                sink.event(Time::now(), Event::Metric { track, set, values: values[..].into() });
            }
            if let Some(watts) = self.card.power(self.generation).filter(|_| self.is_used) {
                sink.event(
                    Time::now(),
                    Event::Metric { track, set, values: [watts.to_bits()][..].into() },
                );
            }
        }
        let missed = u64::from(readout.due().unwrap_or(0));
        (rounds, skipped) = (rounds + missed, skipped + missed);
        self.pause(sink);
        sink.property_of(&self.name, ArchiveProperty::NecSkippedReadouts, skipped);
        self.sampler.iter().for_each(|(_, halts)| sink.cost(&self.name, halts.share(), 0.0));
        if skipped > rounds / 100 {
            let name = &self.name;
            sink.notice(format_args!("{name} had no time for {skipped} of {rounds} readouts; raise --nec-readout-interval"));
        }
    }

    fn pause(&mut self, sink: &mut Sink) {
        for thread in self.threads.values_mut() {
            if let Thread::Followed(thread) = thread {
                thread.pause(&mut self.sets, sink);
            }
        }
    }

    fn fail(&mut self, sink: &mut Sink, cause: impl std::fmt::Display) {
        if !std::mem::replace(&mut self.has_failed, true) {
            sink.notice(format_args!(
                "{}: {cause}; Vesper keeps trying, and counts what it misses as lost",
                self.name
            ));
        }
    }

    fn scan(&mut self, sink: &mut Sink) {
        let list = match self.card.tasks() {
            Ok(list) => list,
            Err(error) => {
                return self.fail(sink, format_args!("its threads cannot be listed ({error})"));
            }
        };
        if list.has_hidden {
            let text = "VE threads outside this pid namespace are not recorded";
            self.notices.hidden.call_once(|| sink.notice(text));
        }
        self.is_list_cut = list.may_be_cut;
        self.threads.retain(|&tid, thread| {
            let is_listed = list.tids.binary_search(&tid.0).is_ok();
            let stays = is_listed || list.may_be_cut && !matches!(thread, Thread::Ignored);
            if let (false, Thread::Followed(thread)) = (stays, thread) {
                thread.end(&mut self.sets, sink);
            }
            stays
        });
        // A thread can also have ended according to the daemon, or while the list was truncated.
        let pids = self.pids();
        self.programs.retain(|pid| pids.contains(&pid));
        for &tid in &list.tids {
            self.threads.entry(Tid(tid)).or_insert(Thread::New);
        }
    }

    fn pids(&self) -> rustc_hash::FxHashSet<Pid> {
        let pid = |thread: &Thread| {
            if let Thread::Followed(thread) = thread { Some(thread.pid) } else { None }
        };
        self.threads.values().filter_map(pid).collect()
    }

    /// Finds the threads that a truncated list omits, among those of `ve_exec` and of known
    /// processes.
    fn find_unlisted_threads(&mut self, client: &mut Client, stop: &Stop) -> io::Result<()> {
        let known = self.pids();
        let hosts = procfs::processes()
            .into_iter()
            .filter(|pid| known.contains(pid) || programs::name(pid.main_thread()).is_some());
        for tid in hosts.flat_map(procfs::threads).take_while(|_| !stop.is_requested()) {
            match (!self.threads.contains_key(&tid)).then(|| client.has_thread(tid.0)) {
                Some(Ok(true)) => _ = self.threads.insert(tid, Thread::New),
                Some(Err(Error::Connection(error))) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_all(&mut self, client: &mut Client, sink: &mut Sink, stop: &Stop) -> io::Result<()> {
        let mut threads = std::mem::take(&mut self.threads);
        let outcome = threads.iter_mut().take_while(|_| !stop.is_requested()).try_for_each(
            |(&tid, thread)| {
                sink.flush_if_due();
                let outcome = match thread {
                    Thread::New => {
                        self.follow(client, sink, tid).map(|new| *thread = Thread::Followed(new))
                    }
                    Thread::Followed(followed) => self.read(client, sink, tid, followed),
                    Thread::Ignored => Ok(()),
                };
                match outcome {
                    Ok(()) => return Ok(()),
                    Err(Error::Connection(error)) => return Err(error),
                    Err(Error::Failed(errno)) => {
                        self.fail(
                            sink,
                            format_args!("its daemon fails to read thread {tid} (error {errno})"),
                        );
                        sink.lost(Time::now(), &self.name, 1);
                        return Ok(());
                    }
                    Err(Error::NotPermitted) => {
                        let text =
                            "other users' VE threads are not recorded: only root may read them";
                        self.notices.other_users.call_once(|| sink.notice(text));
                    }
                    Err(Error::Gone) => {}
                }
                if let Thread::Followed(mut ended) = std::mem::replace(thread, Thread::Ignored) {
                    ended.end(&mut self.sets, sink);
                }
                Ok(())
            },
        );
        self.threads = threads;
        outcome
    }

    fn follow(
        &mut self,
        client: &mut Client,
        sink: &mut Sink,
        tid: Tid,
    ) -> Result<Box<Followed>, Error> {
        let pid = procfs::process_of(tid);
        if self.members.as_ref().is_some_and(|members| !pid.is_some_and(|pid| members.include(pid)))
        {
            return Err(Error::Gone);
        }
        let (first, pid) = (client.counters(tid.0, self.generation)?, pid.ok_or(Error::Gone)?);
        self.is_used = true;
        let program = match programs::name(tid).map_or_else(|| client.program_name(tid.0), Ok) {
            Err(Error::Failed(_) | Error::NotPermitted) => "<unknown>".into(),
            name => name?,
        };
        self.programs.identity_reader.identify(pid, Time::now());
        if self.sampler.is_some() {
            self.programs.open(pid, tid);
        }
        let owner = Owner::Process { device: self.device, pid, program: program.clone() };
        let track = sink.track(TrackName::DeviceThread(&self.name, &program, tid.0), owner);
        let mut thread = Followed::new(pid, track, self.clock);
        thread.take(&mut self.sets, sink, Time::now(), first);
        Ok(thread.into())
    }

    fn read(
        &mut self,
        client: &mut Client,
        sink: &mut Sink,
        tid: Tid,
        thread: &mut Followed,
    ) -> Result<(), Error> {
        let (counters, time) = (client.counters(tid.0, self.generation)?, Time::now());
        let is_running = thread.take(&mut self.sets, sink, time, counters);
        if self.writes_rows {
            thread.write(&mut self.sets, sink);
        }
        // Reading the address halts the core, which must not happen once a pause has begun.
        if let Some(&mut (sampler, ref mut halts)) = self.sampler.as_mut()
            && is_running
            && sink.schedule().is_recording()
            && let Some(count) = halts.next_weight()
        {
            let start = Instant::now();
            let (address, time) = (client.instruction_address(tid.0)?, Time::now());
            halts.add(start.elapsed());
            thread.note_sample(time);
            let stack = self.programs.stack(sink, time, (thread.pid, tid), address);
            let track = thread.track;
            match count {
                1 => sink.event(time, Event::TrackSample { track, sampler, stack }),
                _ => sink.event(time, Event::TrackSamples { track, sampler, stack, count }),
            }
        }
        Ok(())
    }
}
