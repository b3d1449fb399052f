//! The signal that stops all sources, and the timers that they wait on.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::spool::Sink;

/// Its descriptor becomes readable when the stop is requested, and stays so.
pub struct Stop {
    requested: AtomicBool,
    event: EventFd,
    wakeups: EventFd,
    snapshot: Mutex<Option<Arc<()>>>,
}

impl Stop {
    pub fn new() -> nix::Result<Self> {
        let event = || EventFd::from_flags(EfdFlags::EFD_CLOEXEC);
        Ok(Self {
            requested: false.into(),
            event: event()?,
            wakeups: event()?,
            snapshot: None.into(),
        })
    }

    /// Wakes the sources that wait for [`Self::wakeups`], since the recording has started or paused.
    pub fn wake_sources(&self) {
        let _ = self.wakeups.write(1);
    }

    /// An eventfd for edge-triggered epoll. Each [`Self::wake_sources`] makes an edge.
    pub fn wakeups(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
    }

    /// Asks the CPU source to spool the waits that are still open. The result can be upgraded until
    /// that is done.
    pub fn ask_for_snapshot(&self) -> Weak<()> {
        self.snapshot
            .lock()
            .map_or(Weak::new(), |mut it| Arc::downgrade(it.get_or_insert_default()))
    }

    pub fn take_snapshot_request(&self) -> Option<Arc<()>> {
        self.snapshot.lock().ok()?.take()
    }

    pub fn request(&self) {
        self.requested.store(true, Ordering::Release);
        // This fails only when the counter is full, and then it is readable.
        let _ = self.event.write(1);
    }

    pub fn is_requested(&self) -> bool {
        self.requested.load(Ordering::Acquire)
    }

    /// Sleeps until `deadline`, and keeps `sink` flushed meanwhile. False at the stop.
    pub fn sleep_until(&self, deadline: Instant, sink: &mut Sink) -> bool {
        while !self.is_requested() {
            sink.flush_if_due();
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return true;
            }
            let nap = left.min(Duration::from_millis(200));
            let _ =
                ppoll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], Some(nap.into()), None);
        }
        false
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

/// Deadlines at a fixed interval, which do not drift. The first is at once.
pub struct Ticker {
    pub next: Instant,
    interval: Duration,
}

impl Ticker {
    pub fn new(interval: Duration) -> Self {
        Self { next: Instant::now(), interval }
    }

    /// If the deadline has come, moves it on, and tells how many whole intervals were missed.
    pub fn due(&mut self) -> Option<u32> {
        let late = Instant::now().checked_duration_since(self.next)?;
        let missed =
            (late.as_nanos() / self.interval.as_nanos()).min(u128::from(u32::MAX - 1)) as u32;
        self.next += self.interval * (missed + 1);
        Some(missed)
    }

    /// Sleeps until the next deadline. False at the stop.
    pub fn wait(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        stop.sleep_until(self.next, sink) && self.due().is_some()
    }
}
