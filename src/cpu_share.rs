//! Keeps periodic work within a share of one CPU.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// A share that was not used for this long is forfeited. It lets a single slow round pass.
const LONGEST_CREDIT: Duration = Duration::from_secs(2);

/// Only CPU time counts. On a busy host the work is often preempted, which costs the program
/// nothing.
pub struct CpuShare {
    divisor: u32,
    /// The time by which all work so far is within the share.
    paid_by: Option<Instant>,
}

/// The start of some work.
#[derive(Clone, Copy)]
pub struct Began {
    pub time: Instant,
    cpu_time: Duration,
}

impl Began {
    pub fn now() -> Self {
        Self { time: Instant::now(), cpu_time: thread_cpu_time() }
    }
}

impl CpuShare {
    pub fn one_in(divisor: u32) -> Self {
        Self { divisor, paid_by: None }
    }

    /// Counts this thread's work since `began`, and returns the time before which there should be
    /// no more.
    pub fn charge(&mut self, began: Began) -> Instant {
        let cost = thread_cpu_time().saturating_sub(began.cpu_time) * self.divisor;
        let earliest = began.time.checked_sub(LONGEST_CREDIT).unwrap_or(began.time);
        let start = self.paid_by.map_or(earliest, |time| time.max(earliest));
        *self.paid_by.insert(start + cost)
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_without_a_cpu_is_free() {
        let began = Began::now();
        std::thread::sleep(LONGEST_CREDIT / 20);
        assert!(CpuShare::one_in(100).charge(began) <= Instant::now());
    }

    #[test]
    fn work_beyond_the_credit_adds_up() {
        let (mut share, start) = (CpuShare::one_in(1000), Instant::now());
        let [_, second] = [(); 2].map(|()| {
            let began = Began::now();
            while thread_cpu_time() < began.cpu_time + Duration::from_millis(5) {}
            share.charge(began)
        });
        assert!(second + LONGEST_CREDIT >= start + Duration::from_secs(10));
    }
}
