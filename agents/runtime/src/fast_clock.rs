//! The trace's clock for a thread that reads it millions of times a second.
//!
//! Where the kernel keeps time by the processor's counter, `CLOCK_MONOTONIC_RAW` is a straight line
//! through that counter's values. Reading the counter takes less than half as long as the clock. So
//! the clock is read every 0.1 ms or so, and the line is followed in between.

use std::sync::LazyLock;

use crate::isolation;

/// For how many ticks the line is followed.
const REACH: u64 = 1 << 18;
/// A reading of the clock that takes more ticks was interrupted, and fixes no point of the line.
const LONGEST_READING: u64 = 256;
/// The slope is measured over at least this many ticks.
const BASELINE: u64 = 1 << 22;

static HAS_COUNTER: LazyLock<bool> = LazyLock::new(|| {
    let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    cfg!(target_arch = "x86_64") && std::fs::read(source).is_ok_and(|name| name == b"tsc\n")
});

/// Ticks and nanoseconds at one moment.
#[derive(Clone, Copy, Default)]
struct Point {
    ticks: u64,
    ns: u64,
}

/// Each thread has its own. Its readings never decrease.
#[derive(Default)]
pub struct FastClock {
    anchor: Point,
    /// It is 0 while the line is not known.
    reach: u64,
    /// Nanoseconds for 2^32 ticks.
    slope: u64,
    /// Where the next measurement of the slope starts, and whether the last two agree. They do not
    /// after the machine was suspended or moved.
    base: Point,
    is_steady: bool,
    last: u64,
}

#[inline(always)]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the kernel's own clock runs this instruction in the same process.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

impl FastClock {
    /// Within 50 ns of [`isolation::now`].
    #[inline(always)]
    pub fn now(&mut self) -> u64 {
        let passed = if self.reach > 0 { ticks().wrapping_sub(self.anchor.ticks) } else { 0 };
        let ns = match passed < self.reach {
            true => self.anchor.ns + (passed.wrapping_mul(self.slope) >> 32),
            false => self.read(),
        };
        self.last = self.last.max(ns);
        self.last
    }

    #[inline(never)]
    fn read(&mut self) -> u64 {
        if !*HAS_COUNTER {
            return isolation::now();
        }
        let (before, ns, after) = (ticks(), isolation::now(), ticks());
        self.reach = 0;
        if after.wrapping_sub(before) <= LONGEST_READING {
            self.add(Point { ticks: before.midpoint(after), ns });
        }
        ns
    }

    fn add(&mut self, point: Point) {
        let ticks = point.ticks.wrapping_sub(self.base.ticks);
        if ticks >= BASELINE {
            let ns = u128::from(point.ns.saturating_sub(self.base.ns));
            let slope = ((ns << 32) / u128::from(ticks)) as u64;
            self.is_steady = slope.abs_diff(self.slope) < slope >> 13;
            (self.base, self.slope) = (point, slope);
        }
        (self.anchor, self.reach) = (point, if self.is_steady { REACH } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_with_the_kernels_clock() {
        let (mut clock, mut last) = (FastClock::default(), 0);
        for _ in 0..500_000 {
            let (before, own, after) = (isolation::now(), clock.now(), isolation::now());
            assert!(own >= last && (before - 100..after + 100).contains(&own), "{before} {own}");
            last = own;
        }
    }

    #[test]
    fn the_line_is_followed_only_while_its_slope_holds() {
        let mut clock = FastClock::default();
        // The counter runs on through a suspension after the fourth point, and the clock does not.
        let steps = [(9, 100), (2, 1), (2, 1), (2, 1), (900, 1), (2, 1), (2, 1)];
        let mut point = Point::default();
        let is_followed = steps.map(|(ticks, ns)| {
            point = Point { ticks: point.ticks + ticks * BASELINE, ns: point.ns + ns * BASELINE };
            clock.add(point);
            clock.reach > 0
        });
        assert_eq!(is_followed, [false, false, true, true, false, false, true]);
        assert_eq!(clock.slope, 1 << 31);
    }
}
