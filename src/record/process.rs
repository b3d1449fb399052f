//! Forks, waits for and signals child processes.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::signalfd::siginfo;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{ForkResult, Pid};

/// Runs `child` in a new process, which exits with its result.
///
/// The parent drops what `child` captured. The child drops `parents_end` before it starts.
/// Only a process that has no other thread may call this, as the supervisor does.
pub fn fork<T>(parents_end: T, child: impl FnOnce() -> u8) -> Result<(Pid, T)> {
    // SAFETY: the caller has one thread, so the child finds no lock held.
    match unsafe { nix::unistd::fork() }.context("cannot start a process")? {
        ForkResult::Parent { child } => Ok((child, parents_end)),
        ForkResult::Child => {
            drop(parents_end);
            let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(crate::FAILED);
            // SAFETY: the child must not return into the supervisor's code.
            unsafe { libc::_exit(status.into()) }
        }
    }
}

/// Runs `work` in a child process and waits for it, so that a crash there does not end this
/// process. The child prints its own error.
pub fn run_in_child(work: impl FnOnce() -> Result<()>) {
    let run = || work().inspect_err(crate::message::error).map_or(crate::FAILED, |()| 0);
    if let Ok((child, ())) = fork((), run) {
        exit_status(child, true);
    }
}

/// A child's exit status as a shell reports it: 128 + N after signal N.
pub fn exit_status(child: Pid, wait: bool) -> Option<u8> {
    let mut status = 0;
    // SAFETY: the pointer is to a local. nix's wrapper fails for real-time signals.
    let ended =
        unsafe { libc::waitpid(child.as_raw(), &mut status, if wait { 0 } else { libc::WNOHANG }) };
    let code = if libc::WIFSIGNALED(status) {
        128 + libc::WTERMSIG(status)
    } else {
        libc::WEXITSTATUS(status)
    };
    (ended > 0).then_some(code as u8)
}

/// The signal that has stopped a child. Each stop is reported once.
pub fn stop_signal(child: Pid) -> Option<Signal> {
    match waitid(Id::Pid(child), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG) {
        Ok(WaitStatus::Stopped(_, signal)) => Some(signal),
        _ => None,
    }
}

/// The kernel's `siginfo_t` on a 64-bit machine, for a signal with a value.
#[repr(C)]
struct QueuedSignal {
    number: i32,
    errno: i32,
    code: i32,
    padding: i32,
    sender: u32,
    user: u32,
    value: u64,
    rest: [u64; 12],
}

const _: () = assert!(size_of::<QueuedSignal>() == size_of::<libc::siginfo_t>());

/// Forwards a signal that we received. One from `sigqueue` keeps its value and its sender. For any
/// other signal, the kernel does not let us set the sender.
pub fn pass_on(child: Pid, info: &siginfo) -> nix::Result<()> {
    let number = info.ssi_signo as i32;
    if info.ssi_code != libc::SI_QUEUE {
        kill(child, number);
        return Ok(());
    }
    let queued = QueuedSignal {
        number,
        errno: info.ssi_errno,
        code: info.ssi_code,
        padding: 0,
        sender: info.ssi_pid,
        user: info.ssi_uid,
        value: info.ssi_ptr,
        rest: [0; 12],
    };
    // SAFETY: the pointer is to a local of the size that the kernel reads.
    let sent = unsafe {
        libc::syscall(libc::SYS_rt_sigqueueinfo, child.as_raw(), number, &raw const queued)
    };
    Errno::result(sent).map(drop)
}

/// Sends a signal by its number, which may be that of a real-time signal.
pub fn kill(child: Pid, signal: i32) {
    // SAFETY: the call takes only numbers. A child that is not reaped yet keeps its pid.
    unsafe { libc::kill(child.as_raw(), signal) };
}

/// Changes the environment. Only a process that has one thread may call this.
pub fn set_variable(name: &std::ffi::OsStr, value: Option<&std::ffi::OsStr>) {
    // SAFETY: no other thread can be reading the environment.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}
