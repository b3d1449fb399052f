//! A process that restores the terminal if the screen is killed.
//!
//! It has a session of its own, so a signal to the job does not reach it. It wakes when the screen's
//! end of a pipe closes.

use std::io::{self, PipeWriter, Read, Write};

use nix::unistd::{Pid, setsid};

use crate::record;

pub struct Guard {
    pid: Pid,
    pipe: Option<PipeWriter>,
}

impl Guard {
    /// `restore` gets the last state that was [noted](Self::note). The caller has one thread.
    pub fn start(restore: impl FnOnce(u8)) -> Option<Self> {
        let (mut reader, writer) = io::pipe().ok()?;
        let (pid, pipe) = record::fork(writer, move || {
            let _ = (setsid(), nix::sys::prctl::set_name(c"vesper-guard"));
            let mut state = [0];
            while matches!(reader.read(&mut state), Ok(1)) {}
            restore(state[0]);
            0
        })
        .ok()?;
        Some(Self { pid, pipe: Some(pipe) })
    }

    pub fn note(&mut self, state: u8) {
        // Without its guard, the screen still restores the terminal in all other cases.
        self.pipe.iter_mut().for_each(|pipe| _ = pipe.write_all(&[state]));
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.pipe = None;
        record::exit_status(self.pid, true);
    }
}
