//! Polls `/proc/PID/maps` for the changes that perf has no record for: `munmap` and `mremap`.
//!
//! Libraries that were unloaded and deleted are closed, which frees their disk space. Code that was
//! moved is found at its new address. Only processes with a sign of either are read.

use std::time::{Duration, Instant};

use super::address_space::AddressSpace;
use super::mapped_files::Files;
use crate::clock::Time;
use crate::cpu_share::{Began, CpuShare};
use crate::event::Pid;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Checking takes at most one part in so many of a CPU, within those pauses.
const COST_DIVISOR: u32 = 500;

pub struct MapsCheck {
    next: Instant,
    share: CpuShare,
}

impl Default for MapsCheck {
    fn default() -> Self {
        Self { next: Instant::now(), share: CpuShare::one_in(COST_DIVISOR) }
    }
}

impl MapsCheck {
    /// Runs the check if it is due. All samples up to `time` must have been processed.
    pub fn poll<'a>(
        &mut self,
        files: &mut Files,
        spaces: impl Iterator<Item = (Pid, &'a mut AddressSpace)>,
        time: Time,
    ) {
        if Instant::now() < self.next {
            return;
        }
        let began = Began::now();
        let has_deleted = files.look_for_deleted();
        for (pid, space) in spaces {
            space.find_missed(files, pid.main_thread());
            if has_deleted {
                space.release_deleted(pid.main_thread(), time);
            }
        }
        self.next =
            self.share.charge(began).clamp(began.time + SHORTEST_PAUSE, began.time + LONGEST_PAUSE);
    }
}
