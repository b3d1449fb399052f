//! Estimates the time that the agent and CUPTI take from the program.
//!
//! What the agent does itself is timed where that is cheap. The rest is counted, and multiplied by
//! the nanoseconds below, which `benches/cuda/run.py` measured on an H100.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use agent_runtime::isolation;
use cuda_protocol::Message;

use crate::outbox::Outbox;

/// A kernel, copy or graph that CUPTI records.
pub const RECORD: u64 = 1200;
/// The part of that which stays while CUPTI is attached, even if it records nothing.
pub const FIXED_PART_OF_RECORD: u64 = 650;
/// The callbacks around one call.
pub const CALLBACKS: u64 = 300;
/// The start and the end of an NVTX range.
pub const RANGE: u64 = 200;
/// A launch under the Sanitizer, outside a window.
pub const UNTIMED_LAUNCH: u64 = 1500;

const REPORT_INTERVAL: u64 = 1_000_000_000;

/// In nanoseconds.
#[derive(Default)]
pub struct Cost {
    avoidable: AtomicU64,
    fixed: AtomicU64,
    reported: AtomicU64,
    is_all_fixed: AtomicBool,
}

impl Cost {
    /// Adds a cost that arises only while GPU work is watched.
    pub fn add(&self, nanoseconds: u64) {
        let part = if self.is_all_fixed.load(Relaxed) { &self.fixed } else { &self.avoidable };
        part.fetch_add(nanoseconds, Relaxed);
    }

    /// For when there can be no more windows.
    pub fn make_all_fixed(&self) {
        self.is_all_fixed.store(true, Relaxed);
    }

    /// Adds a cost that arises between windows too.
    pub fn add_fixed(&self, nanoseconds: u64) {
        self.fixed.fetch_add(nanoseconds, Relaxed);
    }

    /// The avoidable and the fixed cost so far.
    pub fn parts(&self) -> [u64; 2] {
        [self.avoidable.load(Relaxed), self.fixed.load(Relaxed)]
    }

    pub fn report_if_due(&self, outbox: &Outbox) {
        if isolation::now().saturating_sub(self.reported.load(Relaxed)) >= REPORT_INTERVAL {
            self.report(outbox);
        }
    }

    pub fn report(&self, outbox: &Outbox) {
        let [avoidable, fixed] = self.parts();
        if outbox.sender().try_send(&Message::Cost { total: avoidable + fixed, fixed }) {
            self.reported.store(isolation::now(), Relaxed);
        }
    }
}
