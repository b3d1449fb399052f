//! Accepts the agents of the command's processes, and drains their rings.

use std::time::Duration;

use agent_channel::{Consumer, Incoming};

use super::program::Program;
use super::shared::SharedState;
use crate::clock::Time;
use crate::event::Pid;
use crate::procfs::Process;
use crate::schema::Api;
use crate::source::agent::AgentDirectory;
use crate::source::{Stop, Ticker};
use crate::spool::Sink;

const DRAIN_INTERVAL: Duration = Duration::from_millis(20);
/// What a message costs its sender, in nanoseconds. A call makes two.
const MESSAGE_COST: f64 = 60.0;

struct Agent {
    ring: Consumer,
    program: Program,
    /// `None` once the process has ended, or has called exec.
    process: Option<Process>,
    messages: u64,
}

pub fn run(directory: &AgentDirectory, mut shared: SharedState, sink: &mut Sink, stop: &Stop) {
    let (mut drain, mut watch) = (Ticker::new(DRAIN_INTERVAL), Ticker::new(DRAIN_INTERVAL * 5));
    let (mut agents, mut scratch, mut goes_on) = (Vec::<Agent>::new(), Vec::new(), true);
    let (start, mut most_messages) = (Time::now(), 0);
    while goes_on {
        goes_on = drain.wait(stop, sink);
        accept(directory, &mut agents, sink);
        let is_due = watch.due().is_some();
        agents.retain_mut(|agent| {
            // In this order, whatever an agent wrote before its end is seen.
            agent.process.take_if(|process| !goes_on || is_due && !process.is_running());
            let has_more = agent.drain(&mut scratch, &mut shared, sink);
            most_messages = most_messages.max(agent.messages);
            has_more
        });
    }
    let share = most_messages as f64 * MESSAGE_COST / Time::now().since(start).max(1) as f64;
    sink.cost("CALLS", share, share);
    shared.explain_absences(sink);
}

fn accept(directory: &AgentDirectory, agents: &mut Vec<Agent>, sink: &mut Sink) {
    // A flood of messages must not keep the rings from being drained.
    for Incoming { pid, ring } in std::iter::from_fn(|| directory.listener.accept()).take(256) {
        let program = Program::new(Pid(pid));
        for earlier in agents.iter_mut().filter(|agent| agent.program.pid == program.pid) {
            earlier.process = None;
        }
        match ring {
            Ok(ring) => agents.push(Agent {
                ring,
                process: Process::find(program.pid),
                program,
                messages: 0,
            }),
            Err(error) => {
                sink.incomplete(format_args!("the calls of {program} are not traced: {error}"))
            }
        }
    }
}

impl Agent {
    /// False if it will get no more.
    fn drain(&mut self, scratch: &mut Vec<u8>, shared: &mut SharedState, sink: &mut Sink) -> bool {
        let Self { ring, program, process, messages } = self;
        let before = Time::now();
        shared.begin_round(before, sink);
        let drained = ring.drain(scratch, |message| {
            *messages += 1;
            program.handle(message, shared, sink)
        });
        let lost = ring.take_lost();
        if lost > 0 {
            // What was pushed after the loss was pushed after this time.
            sink.lost(before, if program.is_rank() { Api::Mpi } else { Api::OpenMp }.name(), lost);
            program.forget_open_calls(sink);
        }
        if drained.is_err() {
            sink.incomplete(format_args!(
                "{program} overwrote the agent's memory, so its calls are no longer traced"
            ));
        }
        let goes_on = drained.is_ok() && process.is_some();
        program.end_round(goes_on, shared, sink);
        goes_on
    }
}
