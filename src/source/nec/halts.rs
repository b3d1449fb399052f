//! Reading a thread's instruction address halts its core. This keeps those halts within a budget,
//! and estimates their cost. The time of the whole request stands for the halt, which is shorter.

use std::time::Duration;

/// A thread is sampled at least at every so many readouts, on average.
const MOST_WEIGHT: f64 = 1000.0;

pub struct Halts {
    /// Between readouts, in seconds.
    interval: f64,
    budget: Option<f64>,
    /// How often a running thread was read, how often it was halted, and for how many seconds.
    readouts: u64,
    halts: u64,
    halted: f64,
}

impl Halts {
    pub fn new(interval: Duration, budget: Option<f64>) -> Self {
        Self { interval: interval.as_secs_f64(), budget, readouts: 0, halts: 0, halted: 0.0 }
    }

    /// Whether to sample at this readout of a running thread, and if so, for how many readouts the
    /// sample stands. The choice is random, so that it favours no thread and no phase of a loop.
    pub fn next_weight(&mut self) -> Option<u64> {
        self.readouts += 1;
        let cost_of_all = self.halted / self.halts.max(1) as f64 / self.interval;
        let weight = self.budget.map_or(1.0, |budget| (cost_of_all / budget).ceil());
        Some(weight.clamp(1.0, MOST_WEIGHT) as u64).filter(|&weight| fastrand::u64(..weight) == 0)
    }

    pub fn add(&mut self, halt: Duration) {
        (self.halts, self.halted) = (self.halts + 1, self.halted + halt.as_secs_f64());
    }

    /// The share of their running time for which threads were halted.
    pub fn share(&self) -> f64 {
        self.halted / (self.readouts.max(1) as f64 * self.interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sum of the weights, and the cost, of 100,000 readouts whose halts take 5%.
    fn run(budget: Option<f64>) -> (u64, f64) {
        fastrand::seed(1);
        let (mut halts, mut sum) = (Halts::new(Duration::from_millis(10), budget), 0);
        for _ in 0..100_000 {
            if let Some(weight) = halts.next_weight() {
                sum += weight;
                halts.add(Duration::from_micros(500));
            }
        }
        (sum, halts.share())
    }

    #[test]
    fn fewer_samples_keep_the_budget_and_still_stand_for_all_readouts() {
        let ((all, cost), (sum, share)) = (run(None), run(Some(0.012)));
        assert!(all == 100_000 && (cost - 0.05).abs() < 1e-6);
        assert!((97_000..103_000).contains(&sum) && (0.009..0.012).contains(&share), "{share}");
    }
}
