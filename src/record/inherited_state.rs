//! The signal state and the open descriptors that Vesper inherited. The command must get them
//! unchanged.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::{IntoRawFd, RawFd};

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

pub struct InheritedState {
    mask: SigSet,
    children: SigHandler,
    pub ignores_hangup: bool,
    /// The open descriptors above 2.
    descriptors: Vec<RawFd>,
}

impl InheritedState {
    /// Saves the state, and blocks every signal. The process must have only one thread.
    pub fn capture() -> nix::Result<Self> {
        // Open /dev/null in place of a closed standard stream. Otherwise one of our files would get
        // its number, and messages would be written into it. Like all our descriptors, it closes on
        // exec.
        let null = || File::options().read(true).write(true).open("/dev/null");
        while let Ok(fd) = null().map(IntoRawFd::into_raw_fd) {
            if fd > 2 {
                nix::unistd::close(fd)?;
                break;
            }
        }
        let listed = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let mut descriptors: Vec<RawFd> =
            listed.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
        // SAFETY: F_GETFD only asks. It weeds out the descriptor that read the directory.
        descriptors.retain(|&fd| fd > 2 && unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0);

        let mut blocked = SigSet::all();
        super::job_control::terminal_stops().iter().for_each(|stop| blocked.remove(stop));
        let mask = blocked.thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)?;
        // SAFETY: after an exec a handler is the default or "ignore", and neither runs our code.
        let (children, hangup) = unsafe {
            let hangup = signal(Signal::SIGHUP, SigHandler::SigDfl)?;
            signal(Signal::SIGHUP, hangup)?;
            (signal(Signal::SIGCHLD, SigHandler::SigDfl)?, hangup)
        };
        Ok(Self {
            mask,
            children,
            ignores_hangup: matches!(hangup, SigHandler::SigIgn),
            descriptors,
        })
    }

    /// In the command's process: puts the signal state back.
    pub(super) fn restore(&self) -> nix::Result<()> {
        // SAFETY: as in `capture`.
        unsafe { signal(Signal::SIGCHLD, self.children) }?;
        self.mask.thread_set_mask()
    }

    /// In Vesper's own processes: closes every inherited descriptor but standard error, so that the
    /// other end of a pipe sees when the command closes it.
    pub fn release_descriptors(&self) {
        for &fd in &self.descriptors {
            let _ = nix::unistd::close(fd);
        }
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            let _ = nix::unistd::dup2_stdin(&null).and(nix::unistd::dup2_stdout(&null));
        }
    }
}
