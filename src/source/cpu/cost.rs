//! Estimates the time that perf events take from the program, and fits the rate to a budget.

use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::{Config, Rate, SOURCE};
use crate::clock::Time;
use crate::event::Tid;
use crate::source::perf::{Format, NamedEvent, PerfEvent, Target};
use crate::spool::Sink;

/// The kernel's nanoseconds for writing one record, and for each byte of stack that it copies.
const RECORD: f64 = 150.0;
const STACK_BYTE: f64 = 0.4;
/// A sampling interrupt where it cannot be measured, as on a usual server.
const USUAL_INTERRUPT: f64 = 2000.0;
/// With this share of the CPUs in use, the recorder's own time is taken from the program.
const FULL_LOAD: f64 = 0.9;

/// Counts the records of the followed threads.
#[derive(Default)]
pub struct Records {
    pub all: u64,
    pub samples: u64,
    /// Those that come with a stack, and are no samples.
    pub waits: u64,
}

/// The nanoseconds of a sampling interrupt. They differ tenfold between machines, so they are
/// measured: this thread is sampled for 2 ms, and looks for the gaps in its own running.
fn interrupt() -> Option<f64> {
    const INTERRUPTS: u32 = 20;
    const PERIOD: Duration = Duration::from_micros(100);
    let mut attr = Format::default().attr();
    NamedEvent::cpu_clock().on(None)?.apply(&mut attr);
    Rate::Period(PERIOD.as_nanos() as u64).apply(&mut attr);
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    attr.set_disabled(0);
    let _event = PerfEvent::open(attr, Target::Thread(Tid(0), None)).ok()?;
    let (mut longest, mut last) = ([Duration::ZERO; INTERRUPTS as usize / 2], Instant::now());
    let mut left = PERIOD * INTERRUPTS;
    while !left.is_zero() {
        let gap = last.elapsed();
        // A long gap is time without a CPU, in which the event does not count.
        (last, left) = (last + gap, left.saturating_sub(gap.min(PERIOD)));
        if gap > longest[0] && gap < PERIOD {
            longest[0] = gap;
            longest.sort_unstable();
        }
    }
    Some(longest[0].as_nanos() as f64)
}

fn stack_copy(config: &Config) -> f64 {
    STACK_BYTE * f64::from(config.stack_copy().unwrap_or(0))
}

/// The nanoseconds of one sample.
fn sample(config: &Config) -> f64 {
    let stack = if config.samples_stacks() { stack_copy(config) } else { 0.0 };
    interrupt().unwrap_or(USUAL_INTERRUPT) + RECORD + stack
}

/// Lowers the sampling rate to what the budget allows.
pub fn within_budget(config: &Config) -> Config {
    let mut fitted = config.clone();
    if let (Some(budget), Some(sampling)) = (config.budget, &mut fitted.sampling)
        && let Rate::Frequency(hertz) = &mut sampling.rate
    {
        // An odd rate stays out of step with most timers.
        *hertz = ((budget * 1e9 / sample(config)) as u64 | 1).min(*hertz);
    }
    fitted
}

/// `busy` is the CPU time of the followed threads since `start`.
pub fn report(records: &Records, config: &Config, (start, busy): (Time, u64), sink: &mut Sink) {
    let (wall, busy) = (Time::now().since(start) as f64, busy as f64);
    let own = getrusage(UsageWho::RUSAGE_SELF)
        .map_or(0.0, |usage| (usage.user_time() + usage.system_time()).num_nanoseconds() as f64);
    let cpus = std::thread::available_parallelism().map_or(1.0, |count| count.get() as f64);
    let displaced = if busy + own >= FULL_LOAD * cpus * wall { own } else { 0.0 };
    let samples = if records.samples > 0 { records.samples as f64 * sample(config) } else { 0.0 };
    let fixed =
        (records.all - records.samples) as f64 * RECORD + records.waits as f64 * stack_copy(config);
    let whole = busy.max(wall).max(1.0);
    sink.cost(SOURCE, (samples + displaced + fixed) / whole, fixed / whole);
}
