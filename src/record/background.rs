//! A further recorder process, which a rank of a job starts for the node-wide sources.

use std::io::Write;
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail};
use nix::unistd::Pid;

use super::event_loop::STOP;
use super::{Config, InheritedState, process, recorder, start_pipe};
use crate::{FAILED, message};

/// A recorder without a command. It runs until it is stopped or its parent is killed.
pub struct BackgroundRecorder {
    pid: Pid,
    control: UnixStream,
}

impl BackgroundRecorder {
    /// Forks the recorder, and returns once it records or `choose` has called its second argument.
    ///
    /// `choose` runs in the new process. Its first argument becomes readable when the recorder
    /// should stop. It returns what to record, if anything, and a value to keep alive while
    /// recording.
    pub fn spawn<T>(
        inherited: &InheritedState,
        choose: impl FnOnce(&UnixStream, &mut dyn FnMut()) -> Result<Option<(Config, T)>>,
    ) -> Result<Self> {
        let ((control, theirs), (start_receiver, start_sender)) =
            (UnixStream::pair()?, start_pipe::new()?);
        let (pid, control) = process::fork(control, || {
            inherited.release_descriptors();
            let mut start_sender = Some(start_sender);
            match choose(&theirs, &mut || {
                start_sender.take().into_iter().for_each(|start_sender| start_sender.send(&[]))
            }) {
                Ok(Some((config, _held))) => {
                    recorder::run(&config, theirs, None, None, start_sender)
                }
                Ok(None) => 0,
                Err(error) => {
                    message::error(&error);
                    FAILED
                }
            }
        })?;
        if start_receiver.wait(true).is_none() {
            process::kill(pid, libc::SIGKILL);
            process::exit_status(pid, true);
            bail!("the recorder for them did not start");
        }
        Ok(Self { pid, control })
    }

    pub fn stop_all(mut all: Vec<Self>) {
        // The write fails for one that has already exited.
        all.iter_mut().for_each(|recorder| _ = recorder.control.write_all(&[STOP]));
        all.iter().for_each(|recorder| _ = process::exit_status(recorder.pid, true));
    }
}
