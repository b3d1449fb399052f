//! The supervisor: the process that the user started. It starts the command and the recorder,
//! forwards signals to the command, and exits with the command's status.

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::Pid;

use super::event_loop::{STOP, STOP_AFTER_FAILURE};
use super::signal_forwarder::SignalForwarder;
use super::signal_probe::SignalProbe;
use super::{Config, InheritedState, User, command, job_control, process, query, recorder};
use crate::message::{self, advice, quoted};
use crate::process_memory;
use crate::{FAILED, event};

/// The most signals that are read at once, so that a flood of them does not delay other work.
const BATCH_LEN: usize = 256;

struct Supervisor {
    /// `None` once it has exited.
    command: Option<Pid>,
    forwarder: Option<SignalForwarder>,
    /// The helper process of the command's last stop. See [`job_control::stop_with`].
    watcher: Option<Pid>,
    /// `None` once it has exited.
    recorder: Option<Pid>,
    /// Writing a byte stops the recording. If the socket closes without one, the recorder knows
    /// that the supervisor was killed.
    control: Option<UnixStream>,
    is_stopping: bool,
    interrupts: u32,
}

/// Runs a recording to its end, and returns the exit status.
pub fn supervise(config: &Config, inherited: &InheritedState) -> Result<u8> {
    if let Some(question) = config.query {
        return query::answer(question, config).map(|()| 0);
    }
    config.user.iter().try_for_each(User::check)?;
    if let Some(status) =
        config.command.first().and_then(|program| command::report_if_not_runnable(program))
    {
        return Ok(status);
    }
    config.output.check()?;
    let has_command = !config.command.is_empty();
    if has_command {
        // Only the command's own handling of these signals decides whether the job stops.
        job_control::terminal_stops().thread_block()?;
    }
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    let signals = SignalFd::with_flags(&SigSet::thread_get_mask()?, flags)?;
    let (command, start_sender) =
        has_command.then(|| command::spawn(config, inherited)).transpose()?.unzip();
    // Being an ancestor of the command's processes can give the right to read their memory.
    let (mut memory_requests, recorders_end) =
        command.and_then(|_| UnixStream::pair().ok()).unzip();
    let started = UnixStream::pair().map_err(Into::into).and_then(|(control, theirs)| {
        process::fork(control, || {
            inherited.release_descriptors();
            memory_requests = None;
            let command = command.map(|pid| event::Pid(pid.as_raw() as u32));
            recorder::run(config, theirs, recorders_end, command, start_sender)
        })
    });
    let (recorder, control) = match started {
        // In a job, the command must run even without a recorder.
        Err(error) if config.part.runs_anyway => {
            message::error(&error);
            (None, None)
        }
        started => Some(started?).unzip(),
    };
    let forwarder =
        command.map(|command| SignalForwarder::new(command, SignalProbe::spawn(inherited).ok()));
    inherited.release_descriptors();

    let mut supervisor = Supervisor {
        command,
        forwarder,
        watcher: None,
        recorder,
        control,
        is_stopping: false,
        interrupts: 0,
    };
    let mut status = FAILED;
    while supervisor.command.is_some() || supervisor.recorder.is_some() {
        let timeout =
            supervisor.forwarder.as_ref().and_then(SignalForwarder::next_step).map(Into::into);
        let inputs = [signals.as_fd()].into_iter().chain(memory_requests.iter().map(AsFd::as_fd));
        let mut inputs = Vec::from_iter(inputs.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        let _ = ppoll(&mut inputs, timeout, None);
        if inputs.get(1).and_then(PollFd::any) == Some(true) {
            memory_requests = memory_requests.filter(process_memory::serve);
        }
        let pending = std::iter::from_fn(|| signals.read_signal().ok()?);
        pending.take(BATCH_LEN).for_each(|signal| supervisor.on_signal(signal, inherited));
        supervisor.forwarder.iter_mut().for_each(SignalForwarder::advance);
        if let Some(ended) = reap(&mut supervisor.command) {
            status = ended;
            supervisor.stop(status != 0);
            supervisor.forwarder = None;
            let _ = job_control::terminal_stops().thread_unblock();
        }
        supervisor.follow_stop();
        if let Some(ended) = reap(&mut supervisor.recorder) {
            if ended > 128 && config.part.is_in_job() {
                let signal = ended - 128;
                message::notice(&format!(
                    "the recorder was killed by signal {signal}; the job keeps running"
                ));
            } else if ended > 128 {
                message::error(&advice(
                    format!("the recorder was killed by signal {}", ended - 128),
                    format!(
                        "run `vesper recover {}` to get a trace of what was recorded",
                        quoted(&config.output.directory)
                    ),
                ));
            }
            status = if has_command { status } else { ended.min(FAILED) };
        }
    }
    Ok(status)
}

fn reap(child: &mut Option<Pid>) -> Option<u8> {
    let status = process::exit_status((*child)?, false)?;
    *child = None;
    Some(status)
}

impl Supervisor {
    /// Stops this process too if the command has stopped, unless a SIGCONT may still have to be
    /// forwarded.
    fn follow_stop(&mut self) {
        if let Some(command) = self.command
            && self.forwarder.as_ref().is_some_and(SignalForwarder::is_settled)
            && let Some(signal) = process::stop_signal(command)
        {
            self.watcher = job_control::stop_with(command, signal);
        }
    }

    fn on_signal(&mut self, info: siginfo, inherited: &InheritedState) {
        let signal = info.ssi_signo as i32;
        let is_of_child = signal == libc::SIGCHLD && info.ssi_code > 0;
        // Printing a message can raise SIGPIPE or SIGXFSZ. The command must not get those.
        let is_own = info.ssi_pid == std::process::id();
        if is_of_child || is_own || self.watcher == Some(Pid::from_raw(info.ssi_pid as i32)) {
            return;
        }
        if let Some(forwarder) = &mut self.forwarder {
            forwarder.add(info);
        } else if self.is_stopping && signal == libc::SIGINT && info.ssi_code == libc::SI_KERNEL {
            self.interrupts += 1;
            match self.recorder {
                Some(recorder) if self.interrupts > 1 => process::kill(recorder, libc::SIGKILL),
                _ => message::notice(
                    "writing the trace; press Ctrl-C again to skip that, and run `vesper recover` later",
                ),
            }
        } else if matches!(signal, libc::SIGINT | libc::SIGTERM | libc::SIGQUIT)
            || signal == libc::SIGHUP && !inherited.ignores_hangup
        {
            self.stop(false);
        }
    }

    fn stop(&mut self, has_failed: bool) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            // The recorder may have finished by itself.
            let byte = if has_failed { STOP_AFTER_FAILURE } else { STOP };
            self.control.iter_mut().for_each(|control| _ = control.write_all(&[byte]));
        }
    }
}
