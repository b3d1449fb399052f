//! Accepts the agents of the command's processes, and drains their rings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_channel::{Consumer, Incoming};

use super::counters::Reservation;
use super::installation::Installation;
use super::work::{Program, SharedState};
use crate::clock::Time;
use crate::event::Pid;
use crate::procfs::Process;
use crate::source::{Stop, Ticker};
use crate::spool::Sink;
use crate::symbols::MapsCheck;

const DRAIN_INTERVAL: Duration = Duration::from_millis(20);
/// How long agents that outlive the recording get to hand over what they hold.
const FINAL_FLUSH_TIMEOUT: Duration = Duration::from_millis(600);

struct Agent {
    ring: Consumer,
    program: Program,
    /// `None` once the process has ended, or has called exec.
    process: Option<Process>,
}

pub struct Agents {
    all: Vec<Agent>,
    installation: Installation,
    reservation: Arc<Reservation>,
    shared: SharedState,
    scratch: Vec<u8>,
    is_over: bool,
}

impl Agents {
    pub fn new(
        installation: Installation,
        reservation: Arc<Reservation>,
        shared: SharedState,
    ) -> Self {
        Self {
            all: Vec::new(),
            installation,
            reservation,
            shared,
            scratch: Vec::new(),
            is_over: false,
        }
    }

    pub fn run(mut self, sink: &mut Sink, stop: &Stop) {
        let (mut drain, mut watch) = (Ticker::new(DRAIN_INTERVAL), Ticker::new(DRAIN_INTERVAL * 5));
        let mut maps_check = MapsCheck::default();
        while drain.wait(stop, sink) {
            self.accept(sink);
            self.drain(sink, watch.due().is_some());
            let programs = self.all.iter_mut().map(|agent| &mut agent.program);
            self.shared.release_deleted(&mut maps_check, programs);
            if self.shared.are_counters_wanted && self.reservation.revoke() {
                self.all.iter().for_each(|agent| agent.ring.acknowledge());
            }
        }
        (self.is_over, self.shared.end) = (true, Time::now());
        self.accept(sink);
        self.all.iter().for_each(|agent| agent.ring.close());
        let deadline = Instant::now() + FINAL_FLUSH_TIMEOUT;
        loop {
            if Instant::now() > deadline {
                self.all.iter_mut().for_each(|agent| agent.process = None);
            }
            self.drain(sink, true);
            if self.all.is_empty() {
                break;
            }
            std::thread::sleep(DRAIN_INTERVAL);
        }
        self.shared.capture_range.iter().for_each(|capture_range| capture_range.finish(sink));
        self.shared.report_cost(sink);
        if !self.shared.has_seen_cuda {
            sink.notice("no process of the command started CUDA with Vesper's agent in it");
        }
    }

    fn accept(&mut self, sink: &mut Sink) {
        // A flood of messages must not keep the rings from being drained.
        for Incoming { pid, ring } in
            std::iter::from_fn(|| self.installation.0.listener.accept()).take(256)
        {
            let program = Program::new(Pid(pid));
            for earlier in self.all.iter_mut().filter(|agent| agent.program.pid == program.pid) {
                earlier.process = None;
            }
            match ring {
                Ok(ring) => {
                    self.all.push(Agent { ring, process: Process::find(program.pid), program })
                }
                Err(error) => sink
                    .incomplete(format_args!("the GPU work of {program} is not recorded: {error}")),
            }
        }
    }

    /// Drains every ring, and lets go of those that will get no more.
    fn drain(&mut self, sink: &mut Sink, check_processes: bool) {
        self.all.retain_mut(|Agent { ring, program, process }| {
            // In this order, whatever an agent wrote before its end is seen.
            process.take_if(|process| check_processes && !process.is_running());
            let has_pending = ring.has_pending();
            let drained = ring.drain(&mut self.scratch, |message| {
                program.handle(message, &mut self.shared, sink)
            });
            if drained.is_err() {
                ring.close();
                sink.incomplete(format_args!(
                    "{program} overwrote the agent's memory, so its GPU work is no longer recorded"
                ));
                program.end(false, &mut self.shared, sink);
                return false;
            }
            sink.lost(Time::now(), "CUDA", ring.take_lost());
            if process.is_none() && has_pending {
                sink.incomplete(format_args!(
                    "{program} did not exit in order, so its last GPU work may be missing"
                ));
            }
            let goes_on = process.is_some() && (has_pending || !self.is_over);
            if !goes_on {
                program.end(!has_pending, &mut self.shared, sink);
            }
            goes_on
        });
    }
}
