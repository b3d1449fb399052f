//! Keeps CUPTI's cost within a budget, by recording only in windows. Times are nanoseconds.

use cuda_protocol::SHORTEST_WATCH;

/// At least this share of the time is watched, even if the fixed cost alone passes the budget.
const LEAST_WATCHED: f64 = 0.04;
const SHORTEST_PAUSE: f64 = 1e8;

#[derive(Debug, PartialEq)]
pub enum Switch {
    Pause,
    /// With the fixed cost of the pause, as estimated from the window before it.
    Resume(u64),
}

pub struct Windows {
    budget: f64,
    /// When the measurement of the cost began, and the avoidable and the fixed cost by then.
    since: (u64, [u64; 2]),
    /// When the pause ends, and its fixed cost for each nanosecond.
    pause: Option<(u64, f64)>,
    /// Whether there may be no further pause.
    is_open_for_good: bool,
    rng: fastrand::Rng,
}

impl Windows {
    pub fn new(budget: f64, now: u64) -> Self {
        Self {
            budget,
            since: (now, [0; 2]),
            pause: None,
            is_open_for_good: false,
            rng: fastrand::Rng::with_seed(now),
        }
    }

    /// Ends the pause at the next step, and makes no more. Returns whether there is one.
    pub fn open_for_good(&mut self) -> bool {
        self.is_open_for_good = true;
        self.pause.iter_mut().for_each(|pause| pause.0 = 0);
        self.pause.is_some()
    }

    pub fn is_open_for_good(&self) -> bool {
        self.is_open_for_good
    }

    /// To be called regularly, with the avoidable and the fixed cost so far.
    pub fn step(&mut self, now: u64, cost: [u64; 2]) -> Option<Switch> {
        let (length, before) = ((now - self.since.0) as f64, self.since.1);
        if let Some((until, _)) = self.pause {
            let missed = self.unseen_cost(now, cost).filter(|_| now >= until)?;
            (self.pause, self.since) = (None, (now, [cost[0], cost[1] + missed]));
            return Some(Switch::Resume(missed));
        }
        if self.is_open_for_good || length < SHORTEST_WATCH as f64 {
            return None;
        }
        self.since = (now, cost);
        let [avoidable, fixed] = [0, 1].map(|part| (cost[part] - before[part]) as f64 / length);
        // A pause helps only with the avoidable part.
        if avoidable + fixed <= self.budget || avoidable < self.budget / 10.0 {
            return None;
        }
        let watched = ((self.budget - fixed) / avoidable).max(LEAST_WATCHED);
        // A random length keeps the windows from locking onto one phase of a loop.
        let pause = length * (1.0 / watched - 1.0) * (0.5 + self.rng.f64());
        self.pause = Some((now + pause.max(SHORTEST_PAUSE) as u64, fixed));
        Some(Switch::Pause)
    }

    /// The fixed cost of the current pause that `cost` does not hold, since its launches are not
    /// counted.
    pub fn unseen_cost(&self, now: u64, cost: [u64; 2]) -> Option<u64> {
        let all = self.pause?.1 * (now - self.since.0) as f64;
        Some((all as u64).saturating_sub(cost[1] - self.since.1[1]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The watched share and the cost of ten minutes, at these shares of avoidable and fixed cost.
    fn run(avoidable: f64, fixed: f64) -> (f64, f64) {
        const TICK: u64 = 50_000_000;
        let (mut windows, mut cost) = (Windows::new(0.01, 0), [0; 2]);
        let (mut is_on, mut watched) = (true, 0);
        for tick in 1..=12_000 {
            if is_on {
                watched += 1;
                cost[0] += (avoidable * TICK as f64) as u64;
                cost[1] += (fixed * TICK as f64) as u64;
            }
            match windows.step(tick * TICK, cost) {
                Some(Switch::Pause) => is_on = false,
                Some(Switch::Resume(missed)) => (is_on, cost[1]) = (true, cost[1] + missed),
                None => {}
            }
        }
        (f64::from(watched) / 12_000.0, (cost[0] + cost[1]) as f64 / 6e11)
    }

    #[test]
    fn what_is_cheap_is_watched_all_the_time() {
        assert_eq!(run(0.004, 0.005).0, 1.0);
    }

    #[test]
    fn the_rest_stays_within_the_budget_unless_its_fixed_cost_does_not() {
        let (watched, cost) = run(0.03, 0.004);
        assert!((0.17..0.22).contains(&watched) && (0.009..0.0105).contains(&cost), "{cost}");
        let (watched, cost) = run(0.05, 0.05);
        assert!((0.03..0.05).contains(&watched) && (0.05..0.053).contains(&cost), "{cost}");
    }
}
