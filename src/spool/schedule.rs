//! When the recording is on, and when it is paused.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::clock::Time;
use crate::event::AttributeId;

/// Shared by all sinks of a spool. The recording is on while it is wanted and within its window.
#[derive(Default)]
pub struct Schedule {
    state: Mutex<State>,
    /// The number of edges (starts and ends of pauses), including one that is being added.
    count: AtomicUsize,
    expects_pauses: AtomicBool,
    awaits_source: AtomicBool,
    turnovers: AtomicU64,
    /// The attribute of spans that a pause has cut, once there is one.
    pub(super) cut: OnceLock<AttributeId>,
}

#[derive(Default)]
struct State {
    /// The times at which pauses begin and end, alternately. They never decrease.
    edges: Vec<Time>,
    is_stopped: bool,
    is_between_windows: bool,
}

impl Schedule {
    /// Starts or stops the recording as of now.
    pub fn switch(&self, is_wanted: bool) {
        self.change(None, |state| state.is_stopped = !is_wanted);
    }

    /// The same as of `time`. That may be up to 200 ms ago, after [`Self::await_source`].
    pub fn switch_at(&self, time: Time, is_wanted: bool) {
        self.change(Some(time), |state| state.is_stopped = !is_wanted);
    }

    /// Opens or closes the window, as of `time` or else of now.
    pub fn set_window(&self, time: Option<Time>, is_open: bool) {
        self.change(time, |state| state.is_between_windows = !is_open);
    }

    /// Tells sources that pauses are planned, so that they can prepare to stop sampling in them.
    pub fn expect_pauses(&self) {
        self.expects_pauses.store(true, Ordering::Relaxed);
    }

    /// Whether pauses are planned, and samples taken in a pause are certain to be dropped.
    pub fn may_stop_sampling(&self) -> bool {
        self.expects_pauses.load(Ordering::Relaxed) && !self.awaits_source()
    }

    /// Pauses the recording from its beginning, for a source that reports starts and stops with a
    /// delay. Sinks then hold events back until any such report has arrived.
    pub fn await_source(&self) {
        self.awaits_source.store(true, Ordering::Relaxed);
        self.switch_at(Time(0), false);
    }

    /// Whether a start may be reported late, so that events from a pause may yet be kept.
    pub(super) fn awaits_source(&self) -> bool {
        self.awaits_source.load(Ordering::Relaxed)
    }

    /// A source needs this only to save effort: its sink drops what lies in a pause.
    pub fn is_recording(&self) -> bool {
        self.count().is_multiple_of(2)
    }

    /// It grows at each start and each stop.
    #[inline]
    pub fn count(&self) -> usize {
        self.count.load(Ordering::SeqCst)
    }

    /// How many segments a flight recorder has begun. 0 for any other recording.
    pub fn turnovers(&self) -> u64 {
        self.turnovers.load(Ordering::Relaxed)
    }

    pub(super) fn count_turnover(&self) {
        self.turnovers.fetch_add(1, Ordering::Relaxed);
    }

    /// Appends the edges that `known` lacks. Those at even positions begin a pause.
    pub fn update(&self, known: &mut Vec<Time>) {
        known.extend_from_slice(&self.lock().edges[known.len()..]);
    }

    fn change(&self, time: Option<Time>, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        if state.edges.len().is_multiple_of(2) == (state.is_stopped || state.is_between_windows) {
            // The clock is read second, so a sink with a later event sees the count and waits.
            self.count.fetch_add(1, Ordering::SeqCst);
            let time = time.unwrap_or(Time(u64::MAX)).min(Time::now());
            let time = time.max(state.edges.last().copied().unwrap_or_default());
            state.edges.push(time);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
