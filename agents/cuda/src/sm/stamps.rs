//! Times some of the launches between the windows, since probes can make a short kernel several
//! times as long. Times are nanoseconds.
//!
//! The stream gets four kernels: one that holds it until all four are queued, a stamp, the
//! program's kernel, and another stamp. The first two show how far apart any two kernels are.

use cuda_protocol::{Launch, Message, Work};
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::table::{PASSED_OFFSET, u64_at};
use crate::calls::LaunchShape;

/// Where the first two kernels write their times. The last writes at [`PASSED_OFFSET`].
pub const HELD_OFFSET: usize = 0;
pub const BEFORE_OFFSET: usize = 8;
pub const LEN: usize = 64;
/// How much of the distance between two kernels CUPTI counts as their own time. It was fitted to
/// PyTorch's kernels of 1 to 7 µs on an H200.
const START_AND_END: u64 = 1120;

/// How much may be spent at once, after a time without launches.
const ALLOWANCE: f64 = 1e7;
const MOST_SKIPPED: u32 = 400;
const MAX_SHAPES: usize = 1 << 16;

/// Chooses the launches: the first few of each shape, and then fewer and fewer.
pub struct StampSchedule {
    /// The share of the time that stamps may cost.
    budget: f64,
    /// When the budget will have paid for all stamps so far.
    paid_at: f64,
    /// By function and blocks: how many launches there were, and which is the next to be timed.
    shapes: FxHashMap<(usize, u64), (u32, u32)>,
    rng: fastrand::Rng,
}

impl StampSchedule {
    pub fn new(budget: f64, seed: u64) -> Self {
        Self {
            budget,
            paid_at: 0.0,
            shapes: FxHashMap::default(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// A shape's first launch is never chosen, because it may load the kernel's code.
    pub fn is_due(&mut self, shape: &LaunchShape, now: u64) -> bool {
        if self.shapes.len() >= MAX_SHAPES {
            self.shapes.clear();
        }
        let (count, next) =
            self.shapes.entry((shape.function.addr(), shape.blocks())).or_insert((0, 2));
        *count = count.saturating_add(1);
        let is_due = count >= next && (self.paid_at - now as f64) * self.budget < ALLOWANCE;
        if count >= next {
            *next = count.saturating_add(self.rng.u32(1..=(*count / 2).clamp(1, MOST_SKIPPED)));
        }
        is_due
    }

    pub fn charge(&mut self, nanoseconds: u64, now: u64) {
        self.paid_at = self.paid_at.max(now as f64) + nanoseconds as f64 / self.budget;
    }
}

/// The message for a launch whose last stamp is written. It has no time if the hold gave up.
pub fn report(work: Work, launch: Launch, bytes: &[u8], clock: &Clock) -> Message<'static> {
    let [held, before, after] =
        [HELD_OFFSET, BEFORE_OFFSET, PASSED_OFFSET].map(|at| u64_at(bytes, at));
    let (apart, between) = (before.wrapping_sub(held), after.saturating_sub(before));
    // Other work, or another process, can come between the first two kernels.
    if held == 0 || apart > 10_000 {
        return Message::Kernel(work, launch);
    }
    let nanoseconds = (between + START_AND_END).saturating_sub(2 * apart).min(between);
    let start = clock.host_time(before + (between - nanoseconds) / 2);
    Message::Stamped(Work { start, nanoseconds: Some(nanoseconds), ..work }, launch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_is_timed_early_and_all_stay_within_the_budget() {
        let (mut schedule, mut timed) = (StampSchedule::new(0.01, 1), vec![0; 2000]);
        for launch in 0..2_000_000 {
            let (blocks, now) = (launch % 2000, launch as u64 * 10_000);
            let grid = [blocks as u32, 1, 1];
            let shape = LaunchShape {
                function: std::ptr::null_mut(),
                grid,
                block: [1; 3],
                dynamic_shared_memory: 0,
            };
            if schedule.is_due(&shape, now) {
                schedule.charge(20_000, now);
                timed[blocks] += 1;
            }
        }
        let share = f64::from(timed.iter().sum::<u32>()) * 20_000.0 / 2e10;
        assert!(
            share < 0.011 && timed.iter().filter(|&&count| count == 0).count() < 100,
            "{share}"
        );
    }
}
