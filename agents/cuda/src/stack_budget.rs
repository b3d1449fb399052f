//! Decides at which of a thread's calls its stack is read. Times are nanoseconds.
//!
//! All are read until that has cost `ALLOWANCE`. From then on, a random number of calls is skipped
//! between two readings. It does not depend on what is called or when, so each stack is read in
//! proportion to how often it occurs.

const ALLOWANCE: u64 = 20_000_000;
/// The rate is adapted after this long, or once reading has cost `ALLOWANCE` again.
const PERIOD: u64 = 500_000_000;
/// A longer reading met a new stack, or was interrupted. It says little of the next ones.
const LONGEST_READING: u64 = 50_000;
const MOST_SKIPPED: f64 = 2000.0;

pub struct StackBudget {
    /// The share of the thread's time that reading may take.
    share: f64,
    is_sampling: bool,
    mean_skipped: f64,
    left_to_skip: u64,
    /// The start of this period, and its calls, its readings and their cost.
    since: u64,
    calls: u64,
    readings: u64,
    spent: u64,
    rng: fastrand::Rng,
}

impl StackBudget {
    pub fn new(share: f64, now: u64) -> Self {
        Self {
            share,
            is_sampling: false,
            mean_skipped: 0.0,
            left_to_skip: 0,
            since: now,
            calls: 0,
            readings: 0,
            spent: 0,
            rng: fastrand::Rng::with_seed(now),
        }
    }

    /// Whether the stack of this call should be read.
    pub fn is_due(&mut self) -> bool {
        self.calls += 1;
        let is_due = self.left_to_skip == 0;
        self.left_to_skip = match is_due {
            true => (self.rng.f64() * 2.0 * self.mean_skipped + self.rng.f64()) as u64,
            false => self.left_to_skip - 1,
        };
        is_due
    }

    pub fn charge(&mut self, start: u64, end: u64) {
        self.readings += 1;
        self.spent += (end - start).min(LONGEST_READING);
        if self.spent >= ALLOWANCE || self.is_sampling && end - self.since >= PERIOD {
            let cost_of_all = self.spent as f64 / self.readings as f64 * self.calls as f64;
            let affordable = self.share * (end - self.since).saturating_sub(self.spent) as f64;
            self.mean_skipped = (cost_of_all / affordable.max(1.0) - 1.0).clamp(0.0, MOST_SKIPPED);
            (self.is_sampling, self.since) = (true, end);
            (self.calls, self.readings, self.spent) = (0, 0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of the calls that are read, if each reading takes 5 µs.
    fn read(calls: u64, spacing: u64) -> Vec<u64> {
        let (mut budget, mut now) = (StackBudget::new(0.005, 0), 0);
        let mut call = || {
            now += spacing;
            budget.is_due().then(|| (budget.charge(now, now + 5000), now += 5000)).is_some()
        };
        (0..calls).filter(|_| call()).collect()
    }

    #[test]
    fn few_or_slow_calls_are_all_read() {
        assert_eq!((read(4000, 1000).len(), read(50_000, 2_000_000).len()), (4000, 50_000));
    }

    #[test]
    fn fast_calls_are_read_within_the_budget_and_without_favour() {
        let read = read(4_000_000, 10_000);
        let share = (read.len() - 4000) as f64 * 5000.0 / 40e9;
        assert!((0.004..0.006).contains(&share), "{share}");
        for phase in 0..10 {
            let hits = read.iter().filter(|&call| call % 10 == phase).count() as f64;
            assert!((0.09..0.11).contains(&(hits / read.len() as f64)), "{phase}: {hits}");
        }
    }
}
