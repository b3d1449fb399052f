//! Schedules the windows in which the SMs are watched. Times are nanoseconds.

/// How long a window stays open for new launches.
const WINDOW: u64 = 50_000_000;
/// The share of the time that windows may cost, unless the user gives a budget.
pub const DEFAULT_BUDGET: f64 = 0.025;
const SHORTEST_PAUSE: u64 = 100_000_000;

pub struct Schedule {
    /// The mean pause, if the user chose one. With 0 the first window never ends.
    interval: Option<u64>,
    /// Otherwise a pause is as long as it takes to keep the cost to this share of the time.
    budget: f64,
    state: State,
    /// The delay that tracing has caused the program since the last window opened.
    cost: u64,
    rng: fastrand::Rng,
}

/// A pause has two phases. `Waiting` lasts about half of the pause, and counts the launches.
/// `Skipping` then skips a random number of launches, up to twice that count. If pauses went by
/// time alone, every window would open at the first launch after a long wait.
#[derive(Clone, Copy)]
enum State {
    Open { until: u64 },
    Waiting { until: u64, launches: u64 },
    Skipping { launches: u64, at_most_until: u64 },
}

impl Schedule {
    pub fn new(interval: Option<u64>, budget: f64, rng: fastrand::Rng) -> Self {
        let state = State::Skipping { launches: 0, at_most_until: 0 };
        Self { interval, budget, state, cost: 0, rng }
    }

    pub fn traces_everything(&self) -> bool {
        self.interval == Some(0)
    }

    /// Whether the launch that comes `now` should be in a window.
    pub fn wants(&mut self, now: u64) -> bool {
        self.state = match self.state {
            State::Open { until } => return now < until,
            State::Waiting { until, launches } if now < until => {
                State::Waiting { until, launches: launches + 1 }
            }
            State::Waiting { launches, .. } => {
                // The limit is for a program that has slowed down since.
                State::Skipping {
                    launches: self.rng.u64(..=2 * launches),
                    at_most_until: now + 4 * self.pause(),
                }
            }
            State::Skipping { launches, at_most_until } if launches == 0 || now > at_most_until => {
                return true;
            }
            State::Skipping { launches, at_most_until } => {
                State::Skipping { launches: launches - 1, at_most_until }
            }
        };
        false
    }

    pub fn open(&mut self, now: u64) {
        self.cost = 0;
        self.state =
            State::Open { until: if self.traces_everything() { u64::MAX } else { now + WINDOW } };
    }

    pub fn charge(&mut self, nanoseconds: u64) {
        self.cost = self.cost.saturating_add(nanoseconds);
    }

    pub fn close(&mut self, now: u64) {
        let pause = self.pause();
        self.state =
            State::Waiting { until: now + self.rng.u64(pause / 4..=pause / 4 * 3), launches: 0 };
    }

    fn pause(&self) -> u64 {
        self.interval.unwrap_or((self.cost as f64 / self.budget).min(1e15) as u64 + SHORTEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of the traced launches, among launches at `times` that each cost `cost`.
    fn traced(interval: Option<u64>, cost: u64, times: impl Iterator<Item = u64>) -> Vec<usize> {
        let (mut schedule, mut is_open) =
            (Schedule::new(interval, DEFAULT_BUDGET, fastrand::Rng::with_seed(1)), false);
        let mut step = |now| {
            match (is_open, schedule.wants(now)) {
                (false, true) => (is_open, ()) = (true, schedule.open(now)),
                (true, false) => (is_open, ()) = (false, schedule.close(now)),
                _ => {}
            }
            schedule.charge(if is_open { cost } else { 0 });
            is_open
        };
        times.enumerate().filter(|&(_, now)| step(now)).map(|(index, _)| index).collect()
    }

    fn each_millisecond() -> impl Iterator<Item = u64> {
        (0..1_000_000).map(|launch| launch * 1_000_000)
    }

    #[test]
    fn the_interval_is_the_mean_pause_and_zero_leaves_none() {
        let share = traced(Some(450_000_000), 0, each_millisecond()).len() as f64 / 1e6;
        assert!((0.09..0.11).contains(&share), "{share}");
        assert_eq!(traced(Some(0), 0, each_millisecond()).len(), 1_000_000);
    }

    #[test]
    fn left_to_itself_it_keeps_the_cost_low() {
        for cost in [100_000, 3_000_000] {
            let share = (traced(None, cost, each_millisecond()).len() as u64 * cost) as f64 / 1e12;
            assert!((0.01..0.035).contains(&share), "{share}");
        }
    }

    #[test]
    fn windows_do_not_lock_onto_the_start_of_a_burst() {
        // In each second, 200 launches within the first fifth.
        let times = (0..400_000).map(|launch| (launch / 200 * 1000 + launch % 200) * 1_000_000);
        let traced = traced(Some(1_000_000_000), 0, times);
        let late = traced.iter().filter(|&launch| launch % 200 >= 100).count() as f64;
        assert!(late / traced.len() as f64 > 0.3, "{late} of {}", traced.len());
    }
}
