//! The trace clock, and how other clocks relate to it.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// How long a measured offset between two clocks is reused. They drift by at most 0.05%.
const OFFSET_LIFETIME: u64 = 100_000_000;

static TRACE_CLOCK: OnceLock<Clock> = OnceLock::new();

/// The clocks with which perf can stamp records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    #[default]
    MonotonicRaw,
    Monotonic,
    Boottime,
    Realtime,
    Tai,
}

impl Clock {
    /// The trace clock.
    pub fn chosen() -> Self {
        TRACE_CLOCK.get().copied().unwrap_or_default()
    }

    /// Makes this the trace clock. The recorder does so once, before it reads a time.
    pub fn choose(self) {
        TRACE_CLOCK.get_or_init(|| self);
    }

    pub fn id(self) -> ClockId {
        match self {
            Self::MonotonicRaw => ClockId::CLOCK_MONOTONIC_RAW,
            Self::Monotonic => ClockId::CLOCK_MONOTONIC,
            Self::Boottime => ClockId::CLOCK_BOOTTIME,
            Self::Realtime => ClockId::CLOCK_REALTIME,
            Self::Tai => ClockId::CLOCK_TAI,
        }
    }

    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map_or_else(String::new, |v| v.get_name().into())
    }

    /// How far our time namespace has this clock ahead of the kernel's own.
    pub fn namespace_offset(self) -> i64 {
        let offset = match self {
            Self::MonotonicRaw | Self::Monotonic => namespace_offset("self"),
            Self::Boottime => offset_of("self", "boottime"),
            Self::Realtime | Self::Tai => None,
        };
        offset.unwrap_or(0)
    }
}

/// Nanoseconds on the trace clock, as the recorder's time namespace shows it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(pub u64);

impl Time {
    pub fn now() -> Self {
        Self(read(Clock::chosen().id()))
    }

    /// The time of a recent reading of `CLOCK_MONOTONIC_RAW`, in the recorder's time namespace.
    pub fn from_raw(nanoseconds: u64) -> Self {
        thread_local!(static OFFSET: Cell<(u64, i64)> = const { Cell::new((0, 0)) });
        if Clock::chosen() == Clock::MonotonicRaw {
            return Self(nanoseconds);
        }
        if nanoseconds >= OFFSET.get().0 {
            let (time, raw) = read_together(ClockId::CLOCK_MONOTONIC_RAW);
            OFFSET.set((raw + OFFSET_LIFETIME, time.0.wrapping_sub(raw) as i64));
        }
        Self(nanoseconds).shifted(OFFSET.get().1)
    }

    /// Nanoseconds since `earlier`, or 0 if that is later.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn shifted(self, nanoseconds: i64) -> Self {
        Self(self.0.saturating_add_signed(nanoseconds))
    }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn read(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| nanoseconds(time.into()))
}

/// Reads the trace clock and another clock at the same moment.
fn read_together(other: ClockId) -> (Time, u64) {
    // Of a few tries, the quickest is the one that was not interrupted.
    let tries = [(); 3].map(|()| {
        let (before, reading) = (Time::now(), read(other));
        let took = Time::now().since(before);
        (took, Time(before.0 + took / 2), reading)
    });
    let (_, time, reading) = tries.into_iter().fold(tries[0], Ord::min);
    (time, reading)
}

/// The trace clock and real time, read together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub time: Time,
    /// Nanoseconds since 1970.
    pub real: u64,
    /// The kernel's bound on the error of `real`, in nanoseconds, if something steers that clock.
    pub error: Option<u64>,
}

impl Reading {
    pub fn now() -> Self {
        let (time, real) = read_together(ClockId::CLOCK_REALTIME);
        Self { time, real, error: real_time_error() }
    }

    pub fn time_of(&self, real: u64) -> Time {
        self.time.shifted(real.wrapping_sub(self.real) as i64)
    }

    pub fn real_of(&self, time: Time) -> u64 {
        self.real.saturating_add_signed(time.0.wrapping_sub(self.time.0) as i64)
    }
}

#[allow(unsafe_code)]
fn real_time_error() -> Option<u64> {
    // SAFETY: all zeros is a valid `timex`, and its zero `modes` makes the call only read.
    let (state, timex) = unsafe {
        let mut timex: libc::timex = std::mem::zeroed();
        (libc::adjtimex(&mut timex), timex)
    };
    (state >= 0 && state != libc::TIME_ERROR).then_some(timex.maxerror.unsigned_abs() * 1000)
}

/// How far the monotonic clocks of `process` (a pid, or `self`) are ahead of the kernel's own.
pub fn namespace_offset(process: impl std::fmt::Display) -> Option<i64> {
    offset_of(process, "monotonic")
}

fn offset_of(process: impl std::fmt::Display, clock: &str) -> Option<i64> {
    parse_offset(&std::fs::read_to_string(format!("/proc/{process}/timens_offsets")).ok()?, clock)
}

fn parse_offset(text: &str, clock: &str) -> Option<i64> {
    let line = text.lines().find_map(|line| line.strip_prefix(clock))?;
    let mut numbers = line.split_whitespace().map(|n| n.parse::<i64>().ok());
    numbers.next()??.checked_mul(1_000_000_000)?.checked_add(numbers.next()??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_offset_has_positive_nanoseconds() {
        let text = "monotonic   -2   500000000\nboottime 7 0\n";
        assert_eq!(parse_offset(text, "monotonic"), Some(-1_500_000_000));
        assert_eq!(parse_offset(text, "boottime"), Some(7_000_000_000));
        assert_eq!(parse_offset("monotonic x", "monotonic"), None);
    }

    #[test]
    fn a_reading_converts_both_ways() {
        let reading = Reading { time: Time(1000), real: 50_000, error: None };
        assert_eq!(reading.time_of(49_900), Time(900));
        assert_eq!(reading.real_of(Time(900)), 49_900);
    }
}
