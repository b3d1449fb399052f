//! The thread that reads the stacks of all Python processes, on a timer of its own.
//!
//! perf does not copy Python's frames, which are on the heap. The moments at which they are read
//! are random, and depend on nothing that the program does, so each function gets its fair share.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cpython_reader::Version;
use rustc_hash::FxHashMap;

use super::process::Process;
use super::reading::{Reading, VALID_PERIODS};
use super::thread::Tools;
use crate::clock::{Time, nanoseconds};
use crate::event::Pid;
use crate::process_memory;
use crate::spool::Sink;

/// The thread sleeps for at least this many times as long as it works.
const SLEEP_PER_WORK: u32 = 3;
/// Between passes in a pause.
const PAUSED_PERIOD: Duration = Duration::from_millis(20);
/// Readings are dropped while this many are uncollected.
const MAX_UNCOLLECTED: usize = 1 << 18;
/// A process that may not be read gets a notice after this long. Until then it may be about to
/// end, or be a child on its way to another program.
const NOTICE_DELAY: Duration = Duration::from_millis(200);

pub enum Request {
    /// With the address of `_PyRuntime`.
    Follow(Pid, u64, Version),
    Forget(Pid),
}

pub struct Settings {
    pub period: Duration,
    pub whole_stacks: bool,
}

pub struct Reader {
    requests: Sender<Request>,
    readings: Arc<Mutex<Vec<Reading>>>,
    thread: JoinHandle<()>,
}

impl Reader {
    pub fn start(settings: Settings, sink: Sink) -> io::Result<Self> {
        let ((requests, receiver), readings) = (channel(), Arc::<Mutex<_>>::default());
        let (names, pages, due, processes, refused) = Default::default();
        let tools = Tools { sink, names, pages, pass: 0, due, validity: 0 };
        let worker = Worker {
            settings,
            tools,
            processes,
            refused,
            has_told: false,
            readings: readings.clone(),
        };
        let thread = std::thread::Builder::new().name("vesper-python".into());
        Ok(Self { requests, readings, thread: thread.spawn(move || worker.run(&receiver))? })
    }

    pub fn request(&self, request: Request) {
        // `finish` reports the thread's death.
        let _ = self.requests.send(request);
    }

    /// The readings since the last call, oldest first.
    pub fn collect(&self) -> Vec<Reading> {
        self.readings.lock().map(|mut readings| std::mem::take(&mut *readings)).unwrap_or_default()
    }

    pub fn finish(self, sink: &mut Sink) {
        drop(self.requests);
        if self.thread.join().is_err() {
            sink.incomplete("reading Python's stacks failed: a bug in Vesper");
        }
    }
}

struct Worker {
    settings: Settings,
    tools: Tools,
    processes: FxHashMap<Pid, Process>,
    /// The processes whose memory could not be opened, with when and why.
    refused: FxHashMap<Pid, (Instant, io::Error)>,
    has_told: bool,
    readings: Arc<Mutex<Vec<Reading>>>,
}

impl Worker {
    fn run(mut self, requests: &Receiver<Request>) {
        super::punctuality::request();
        let (mut due, mut mean_work, mut fresh) = (Instant::now(), Duration::ZERO, Vec::new());
        loop {
            let request = match self.processes.is_empty() && self.refused.is_empty() {
                true => requests.recv().map_err(Into::into),
                false => requests.recv_timeout(due.saturating_duration_since(Instant::now())),
            };
            match request {
                Ok(request) => self.handle(request),
                Err(RecvTimeoutError::Disconnected) => return self.tools.sink.close(),
                Err(RecvTimeoutError::Timeout) => {
                    let period = match self.tools.sink.schedule().is_recording() {
                        true => self.settings.period,
                        false => PAUSED_PERIOD,
                    };
                    let period = period.max((SLEEP_PER_WORK + 1) * mean_work);
                    let start = Instant::now();
                    self.tools.due = Time::now().shifted(-(nanoseconds(start - due) as i64));
                    self.tools.validity = nanoseconds(VALID_PERIODS * period) as i64;
                    self.pass(&mut fresh);
                    // A pass that was preempted says nothing of how much work there is.
                    let work = start.elapsed().min(2 * mean_work + self.settings.period / 8);
                    mean_work = (15 * mean_work + work) / 16;
                    due = start + period.mul_f64(0.5 + fastrand::f64());
                }
            }
        }
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::Follow(pid, address, version) => match process_memory::open(pid) {
                Ok(file) => {
                    _ = self.processes.insert(pid, Process::new(pid, file, address, version))
                }
                Err(error) if !self.has_told && !has_ended(&error) => {
                    _ = self.refused.insert(pid, (Instant::now(), error))
                }
                Err(_) => {}
            },
            Request::Forget(pid) => {
                self.processes.remove(&pid);
                self.refused.remove(&pid);
                if self.processes.is_empty() {
                    self.tools.sink.flush();
                }
            }
        }
    }

    fn pass(&mut self, fresh: &mut Vec<Reading>) {
        self.tools.pass += 1;
        for process in self.processes.values_mut() {
            process.read(&mut self.tools, self.settings.whole_stacks, fresh);
        }
        if let Ok(mut readings) = self.readings.lock()
            && readings.len() < MAX_UNCOLLECTED
        {
            readings.append(fresh);
        }
        fresh.clear();
        let is_due = |(_, (since, _)): &(_, &(Instant, _))| since.elapsed() > NOTICE_DELAY;
        if let Some((pid, (_, error))) = self.refused.iter().find(is_due) {
            self.tools.sink.notice(format_args!(
                "Python's functions are not shown for process {pid}, whose memory cannot be read: \
                 {error}{}",
                remedy(error)
            ));
            self.refused.clear();
            self.has_told = true;
        }
        self.tools.sink.flush_if_due();
    }
}

fn has_ended(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

fn remedy(error: &io::Error) -> &'static str {
    match crate::procfs::number("/proc/sys/kernel/yama/ptrace_scope").unwrap_or(0) {
        _ if error.kind() != io::ErrorKind::PermissionDenied => "",
        0u64 => "; record it as its own user, or as root",
        1 => "; kernel.yama.ptrace_scope is 1, so have Vesper start it, or record as root",
        _ => "; kernel.yama.ptrace_scope must be below 2",
    }
}
